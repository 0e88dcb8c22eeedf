//! A folder as the input. A file that fails is listed at the end, and stops no other.

mod destination;
mod tree;

pub use tree::Tree;

use crate::args::Args;
use crate::console::{described, shown};
use crate::exit::Exit;
use crate::output::{is_stdout, resolved};
use crate::results::Results;
use crate::{input, single};
use anyhow::{Result, ensure};
use destination::Destination;
use hotswap::{Options, Report, Verdict};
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
    let destination = args.output.as_deref().or(args.in_place.then_some(root));
    let destination = destination.map(|to| Destination::prepare(&tree, to)).transpose()?;
    let mut results = Results::new(args, true)?;
    tree.unreadable.iter().try_for_each(|(path, error)| results.error(path, error))?;

    let bar = progress_bar(args, &tree);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.jobs.unwrap_or(0)).build().ok();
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
                    Ok(report) => results
                        .report(&path, &report, |code| tree.holds_archive_of(&file.name, code)),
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
        if let Some(why) = escape(&tree, name, is_copy, &options) {
            results.out_of_reach(&root.join(name), &why, Verdict::Unknown);
        }
    }
    for name in tree.special.iter().filter(|_| is_copy) {
        let why = "a pipe, socket or device is not copied";
        results.out_of_reach(&root.join(name), why, Verdict::Safe);
    }
    if let Some(Err(error)) = destination.map(|destination| destination.finish()) {
        results.error(root, &error)?;
    }
    results.finish()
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
    single::rewrite(&input, options, |rewritten| destination.file(file, rewritten))
}

/// Why the link called `name` may lead to B0 code that this run does not deal with.
fn escape(tree: &Tree, name: &Path, is_copy: bool, options: &Options) -> Option<String> {
    let (root, link) = (resolved(&tree.root), tree.root.join(name));
    let target = link.canonicalize().ok()?;
    // In a copy, an absolute link still leads to the original.
    let leads_back = is_copy && link.read_link().ok()?.is_absolute();
    if target.starts_with(&root) && !leads_back {
        return None;
    }
    let problem = if target.is_dir() {
        "a folder, which is not searched".into()
    } else {
        let input = input::read(Some(&target).filter(|target| target.is_file())?, false);
        match input.and_then(|input| Ok(hotswap::check(&input, options)?.verdict())) {
            Ok(Verdict::Safe) => return None,
            Ok(_) => "a file that is not safe on A0".into(),
            Err(error) => format!("a file that cannot be examined ({})", described(&error)),
        }
    };
    Some(format!("the link leads out of the folder, to {problem}: {}", shown(&target)))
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
