//! The phases of a rewrite, in order. Each only reads what the earlier ones produced.

mod buffer;
mod call_graph;
mod check;
mod details;
mod dispatch;
mod edit;
mod entry_prefix;
mod examine;
mod finding;
mod follow_up;
mod kernels;
mod names;
mod owners;
mod place;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod workers;
mod write;

pub use buffer::Buffer;

use crate::elf::{self, CodeObject};
use crate::error::{Error, Result};
use crate::options::{Detail, OnFailure, Options};
use crate::report::{Action, ObjectReport};
use dispatch::Dispatcher;
use place::Layout;
use std::collections::BTreeSet;
use survey::Survey;
use workers::Workers;

/// Each attempt to place the patches surveys the object anew.
const MAX_ATTEMPTS: usize = 32;

/// What every phase may read.
struct Job<'a> {
    options: &'a Options,
    converts_to_a0: bool,
    dispatcher: Dispatcher,
    workers: Workers,
}

/// The output, unless it equals the input, and the report.
pub fn run(input: &[u8], options: &Options) -> Result<(Option<Buffer>, ObjectReport)> {
    let job = Job::new(input, options)?;
    job.workers.enter(|| run_phases(&job, input))
}

fn run_phases(job: &Job, input: &[u8]) -> Result<(Option<Buffer>, ObjectReport)> {
    let object = CodeObject::parse(input)?;
    let (survey, layout) = plan(job, &object)?;
    let mut warnings = Vec::new();
    let output = write::object(job, &object, &survey, &layout, &mut warnings)?;
    let (checked, mut report) = job.workers.join(
        || {
            output
                .iter()
                .try_for_each(|output| check::output(job, &object, &survey, &layout, output))
        },
        || {
            let mut report = summary::report(&object, &survey, &layout, job.options.detail);
            if job.options.detail >= Detail::Sites {
                report.sites = details::sites(&object, &survey, &layout);
                report.address_map = Some(details::address_map(&survey, &layout));
            }
            report
        },
    );
    checked.map_err(Error::Internal)?;
    report.warnings.append(&mut warnings);
    report.is_changed = output.is_some();
    report.size = (input.len() as u64, Some(output.as_deref().unwrap_or(input).len() as u64));
    if job.options.detail >= Detail::Code {
        details::add_code(&object, &survey, &layout, output.as_deref(), &mut report)?;
    }
    job.workers.join(|| drop(survey), || drop(layout));
    Ok((output, report))
}

/// The report alone. With failures, it has what could be done for the other sites.
pub fn dry_run(input: &[u8], options: &Options) -> Result<ObjectReport> {
    let failures = match run(input, options) {
        Err(Error::Unfixable(failures)) => failures,
        result => return Ok(result?.1),
    };
    let empty = || ObjectReport::empty(options.detail);
    let trapping = run(input, &options.clone().on_failure(OnFailure::Trap));
    let ObjectReport { mut counts, mut sites, kernels, .. } =
        trapping.map_or_else(|_| empty(), |run| run.1);
    counts.retain(|sites| sites.action != Action::Trapped);
    sites.retain(|site| site.action != Action::Trapped);
    let size = (input.len() as u64, None);
    Ok(ObjectReport { size, counts, sites, kernels, failures, ..empty() })
}

/// Finds the patches and a place for each.
fn plan<'a>(job: &Job, object: &CodeObject<'a>) -> Result<(Survey<'a>, Layout)> {
    let (mut unplaceable, mut attempts) = (BTreeSet::new(), 1..MAX_ATTEMPTS);
    loop {
        let survey = Survey::take(job, object, &unplaceable)?;
        let placed = place::all(job, object, &survey);
        let homeless = placed.as_ref().err().map_or(&[][..], Vec::as_slice);
        let known = unplaceable.len();
        unplaceable.extend(homeless.iter().map(|site| site.address));
        // A trap needs no room, so the next round can place what is left.
        if job.options.on_failure == OnFailure::Trap
            && unplaceable.len() > known
            && attempts.next().is_some()
        {
            continue;
        }
        let failures = summary::failures(object, &survey, homeless);
        return match placed {
            Ok(layout) if failures.is_empty() => Ok((survey, layout)),
            _ => Err(Error::Unfixable(failures)),
        };
    }
}

impl<'a> Job<'a> {
    fn new(input: &[u8], options: &'a Options) -> Result<Self> {
        let (_, processor) = elf::identify(input)?;
        if let Some(what) = options.mismatch(processor) {
            return Err(Error::WrongInput(format!("the input is {what}")));
        }
        Ok(Job {
            options,
            converts_to_a0: options.converts_to_a0(processor),
            dispatcher: Dispatcher::new(options.rules_for(processor), options.on_failure),
            workers: Workers::new(options.jobs, input.len()),
        })
    }
}
