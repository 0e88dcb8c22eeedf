//! Shows by execution on a model that a rewritten code object behaves like its original.
//!
//! This shares the decoder and the ELF reader with the rewriter and nothing else, so that a mistake
//! in a rule, an analysis or placement cannot vouch for itself.

mod addresses;
mod banks;
mod code;
mod counterpart;
mod counters;
mod experiment;
mod finding;
mod graph;
mod image;
mod inputs;
mod launch;
mod legality;
mod model;
mod notebook;
mod pc_sum;
mod readers;
mod registers;
mod run;
mod site;
mod threads;
mod timing;
mod values;
mod waits;
mod walk;
mod walks;

pub use finding::{Finding, FindingKind, Verification};

use crate::elf::{self, CodeObject, LE};
use crate::error::Error;
use crate::processor::{IsaName, Processor, Stepping};
use crate::workers::StopFlag;
use code::Code;
use graph::Graph;
use image::Comparison;
use model::Chip;
use notebook::Notebook;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use threads::Threads;
use timing::Timing;
use walk::Pair;

/// How to verify. The default takes the original for B0 code and the rewritten object for A0 code.
///
/// The options and their clones remember the replacements that they have executed, so it is faster
/// to verify many objects with the same ones.
#[derive(Clone, Default)]
pub struct VerifyOptions {
    pub(crate) processor: Option<Processor>,
    source: Option<Stepping>,
    target: Option<Stepping>,
    strict_mode: bool,
    run_kernels: bool,
    pub(crate) jobs: usize,
    pub(crate) stop: StopFlag,
    progress: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    notebook: Arc<Notebook>,
}

impl VerifyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the steppings, as [`Options::isa`](crate::Options::isa) does. A0's faults are modelled
    /// only for a rewrite from B0 to A0.
    pub fn isa(self, source: &str, target: &str) -> Result<Self, Error> {
        let (source, target) = (IsaName::parse(source)?, IsaName::parse(target)?);
        if source.processor != target.processor {
            return Err(Error::InvalidOption("source and target name different processors".into()));
        }
        Ok(VerifyOptions {
            processor: Some(source.processor),
            source: source.stepping,
            target: target.stepping,
            ..self
        })
    }

    /// For a B0 target, demands that no tensor load multicasts outside a cluster.
    pub fn strict_mode(self, strict_mode: bool) -> Self {
        VerifyOptions { strict_mode, ..self }
    }

    /// Also runs every kernel of both objects from its entry, and compares what they store and the
    /// path that they take. That is slower, and shows whether the other checks assume too much.
    pub fn run_kernels(self, run_kernels: bool) -> Self {
        VerifyOptions { run_kernels, ..self }
    }

    /// The most threads to use, as for [`Options::jobs`](crate::Options::jobs).
    pub fn jobs(self, jobs: usize) -> Self {
        VerifyOptions { jobs, ..self }
    }

    /// Ends the work with [`Error::Stopped`] soon after another thread sets `flag`.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        VerifyOptions { stop: StopFlag(Some(flag)), ..self }
    }

    /// Has `report` called now and then, on the calling thread, with the fraction that is done.
    pub fn progress(self, report: impl Fn(f64) + Send + Sync + 'static) -> Self {
        VerifyOptions { progress: Some(Arc::new(report)), ..self }
    }

    /// For one object of many, whose work is this share of the whole.
    pub(crate) fn for_share(&self, share: std::ops::Range<f64>) -> Self {
        let Some(report) = self.progress.clone() else { return self.clone() };
        self.clone().progress(move |done| report(share.start + done * (share.end - share.start)))
    }

    fn chip(&self, processor: Processor) -> Chip {
        match (self.source.unwrap_or(Stepping::B0), self.target.unwrap_or(Stepping::A0)) {
            _ if processor != Processor::Gfx1250 => Chip::B0,
            (Stepping::B0, Stepping::A0) => Chip::A0,
            (_, Stepping::B0) if self.strict_mode => Chip::StrictB0,
            _ => Chip::B0,
        }
    }
}

impl fmt::Debug for VerifyOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("VerifyOptions")
            .field("source", &self.source)
            .field("target", &self.target)
            .field("strict_mode", &self.strict_mode)
            .field("run_kernels", &self.run_kernels)
            .field("jobs", &self.jobs)
            .finish_non_exhaustive()
    }
}

/// Compares two bare code objects.
pub fn verify(
    original: &[u8],
    rewritten: &[u8],
    options: &VerifyOptions,
) -> Result<Verification, Error> {
    let (old, new) = (parse(original, "the original")?, parse(rewritten, "the rewritten object")?);
    let (chip, processor) = (options.chip(elf::identify(original)?.1), elf::identify(rewritten)?.1);
    let changed_flags = old.header.e_flags.get(LE) ^ new.header.e_flags.get(LE);
    let is_retagged = chip == Chip::A0 && processor == Processor::Gfx1250Strict;
    if changed_flags & if is_retagged { !0xff } else { !0 } != 0 {
        return Err(Error::WrongInput("the two objects are for different targets".into()));
    }
    Error::if_stopped(&options.stop)?;
    let threads = Threads::new(options.jobs, original.len());
    let mut image = Comparison::of_tables(&old, &new);
    let (old_entries, new_entries): (Vec<_>, Vec<_>) = image.entries.iter().copied().unzip();
    let (old, mut new_graph) = threads.join(
        || Graph::new(Code::new(&old), &old_entries, None),
        || Graph::new(Code::new(&new), &new_entries, Some(&[])),
    );
    image.add_contents(&old, &new_graph);
    let entries: Vec<_> = image.entries.iter().copied().collect();
    let is_unexplored = |&(_, entry): &Pair| !new_graph.context(entry).banks.is_reached();
    if !old.facts.landings.is_empty() || entries.iter().any(is_unexplored) {
        let new_entries: Vec<_> = entries.iter().map(|&(_, entry)| entry).collect();
        new_graph = Graph::new(Code::new(&new), &new_entries, Some(&old.facts.landings));
    }
    let new = new_graph;

    if old.facts.is_incomplete || new.facts.is_incomplete {
        let mut result = Verification::empty();
        result.add(
            FindingKind::NotVerified,
            "",
            "the code's addresses are too tangled to follow".into(),
        );
        return Ok(result);
    }
    Error::if_stopped(&options.stop)?;
    let progress = |done| options.progress.iter().for_each(|report| report(done));
    let model = (chip, &*options.notebook);
    let walked = walks::compare([&old, &new], &entries, model, &threads, &progress);
    Error::if_stopped(&options.stop)?;
    let kernels = kernel_entries(&old, &new);
    let hazards = Timing::new([&old, &new], &walked, chip).findings(&kernels, &threads);
    let mut result = walked.verification;
    result.findings.extend(image.findings.into_iter().chain(hazards));
    if options.run_kernels {
        let runs = run::KernelRuns::new(&old, &new, chip);
        for outcome in threads.map(&kernels, |&entries| runs.kernel(entries)) {
            match outcome {
                Ok(finished) => result.finished_runs += finished,
                Err(finding) => result.findings.push(*finding),
            }
        }
    }
    progress(1.0);
    Ok(result.sorted())
}

fn kernel_entries(old: &Graph, new: &Graph) -> Vec<Pair> {
    let entries: HashMap<_, _> =
        new.object.kernels.iter().map(|it| (it.address, it.entry)).collect();
    let kernels = old.object.kernels.iter();
    kernels.filter_map(|kernel| Some((kernel.entry, *entries.get(&kernel.address)?))).collect()
}

/// Says in any error which of the two objects is meant.
fn parse<'a>(bytes: &'a [u8], name: &str) -> Result<CodeObject<'a>, Error> {
    let checked = CodeObject::parse(bytes).and_then(|it| it.check_symbol_names().map(|()| it));
    checked.map_err(|error| error.within(name))
}
