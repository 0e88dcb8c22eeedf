//! A folder as the input. A file that fails is listed at the end, and stops no other.

mod destination;
pub mod reach;
mod tree;

pub use tree::Tree;

use crate::args::Args;
use crate::console::{complain, shown};
use crate::exit::Exit;
use crate::output::{is_stdout, resolved};
use crate::results::Results;
use crate::{input, single};
use anyhow::{Result, ensure};
use destination::Destination;
use hotswap::{Options, Report};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use std::path::Path;
use std::time::Duration;
use tree::File;

/// Smaller files are rewritten side by side. A larger one has all the threads, and the memory.
const SMALL_FILE: u64 = 1 << 20;
const BATCH: usize = 256;

pub fn run(args: &Args, root: &Path) -> Result<Exit> {
    ensure!(
        args.dump.is_none() && !args.check_idempotent && args.expect_status.is_none(),
        "--dump, --check-idempotent and --expect-status take a file, and {} is a folder",
        shown(root)
    );
    ensure!(!args.outputs().any(is_stdout), "a folder cannot be written to standard output");
    let (options, tree) = (args.options()?.pass_through(true), Tree::list(root));
    let to = args.output.as_deref().or(args.in_place.then_some(root));
    if let Some((report, to)) = args.report.as_deref().zip(args.output.as_deref()) {
        let is_taken =
            resolved(report).strip_prefix(resolved(to)).is_ok_and(|name| tree.holds(name));
        ensure!(!is_taken || resolved(to) == resolved(root), crate::REPORT_CLASH);
    }
    let destination = to.map(|to| Destination::prepare(&tree, to)).transpose()?;
    let mut results = Results::new(args, true)?;
    tree.unreadable.iter().try_for_each(|(path, error)| results.error(path, error))?;

    let bar = progress_bar(args, &tree);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(args.jobs.unwrap_or(0).min(cores)).build().ok();
    let is_small = |file: &File| file.metadata.len() < SMALL_FILE;
    let batches = tree.files.chunk_by(|a, b| is_small(a) && is_small(b));
    for batch in batches.flat_map(|run| run.chunks(BATCH)) {
        let options =
            options.clone().jobs(if batch.len() > 1 { 1 } else { args.jobs.unwrap_or(0) });
        let process = |file: &File| {
            bar.set_message(shown(&file.name));
            let result = process(args, &root.join(&file.name), file, &options, &destination);
            bar.inc(file.metadata.len());
            result
        };
        let reports: Vec<_> = match pool.as_ref().filter(|_| batch.len() > 1) {
            Some(pool) => pool.install(|| batch.par_iter().map(process).collect()),
            None => batch.iter().map(process).collect(),
        };
        bar.suspend(|| {
            batch.iter().zip(reports).try_for_each(|(file, report)| {
                let path = root.join(&file.name);
                match report {
                    Ok(report) => results.report(&path, &report, |code| {
                        reach::holds_archives(root, &file.name, code)
                    }),
                    Err(error) => results.error(&path, &error),
                }
            })
        })?;
    }
    drop(bar);

    let is_copy = destination.as_ref().is_some_and(|destination| !destination.is_in_place);
    for name in &tree.links {
        if let Some(Err(error)) = destination.as_ref().map(|destination| destination.link(name)) {
            results.error(&root.join(name), &error)?;
        }
    }
    // A link may lead elsewhere from a copy, so they are followed there, once all are made.
    for name in &tree.links {
        if let Some(why) = reach::escape(to.unwrap_or(root), name, &options) {
            results.out_of_reach(&to.unwrap_or(root).join(name), &why)?;
        }
    }
    for name in tree.special.iter().filter(|_| is_copy) {
        complain(&format!(
            "warning: {}: a pipe, socket or device is not copied",
            shown(&root.join(name))
        ));
    }
    // The report may go into a folder that is about to become read-only.
    let exit = results.finish();
    destination.map_or(Ok(()), |destination| destination.finish()).and(exit)
}

fn process(
    args: &Args,
    path: &Path,
    file: &File,
    options: &Options,
    destination: &Option<Destination>,
) -> Result<Report> {
    let input = input::read(path, args.jobs != Some(1))?;
    let Some(destination) = destination else { return Ok(hotswap::check(&input, options)?) };
    single::rewrite(input, options, |rewritten| destination.file(file, rewritten))
}

/// It draws only on a terminal.
pub fn progress_bar(args: &Args, tree: &Tree) -> ProgressBar {
    let bar = ProgressBar::new(tree.files.iter().map(|file| file.metadata.len()).sum());
    if args.quiet || bar.is_hidden() {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{spinner} [{bar:24}] {bytes}/{total_bytes} {wide_msg}");
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar.with_finish(ProgressFinish::AndClear)
}
