//! A folder as an input. A file that fails is listed at the end, and stops no other.

mod destination;
mod jit;
pub mod reach;
pub mod records;
mod tree;
pub mod triton;

pub use destination::Modes;
pub use tree::Tree;

use crate::args::Args;
use crate::console::{complain, shown};
use crate::input::InputFile;
use crate::output::resolved;
use crate::results::Results;
use crate::task::{FileOutcome, Task};
use crate::{database, lock, twin};
use anyhow::{Result, ensure};
use destination::Destination;
use hotswap::Error;
use hotswap::files::Image;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tree::TreeFile;

/// Smaller files are rewritten side by side. A larger one has all the threads, and the memory.
const SMALL_FILE: u64 = 1 << 20;
const BATCH: usize = 256;

pub struct Job<'a> {
    task: &'a Task<'a>,
    tree: Tree,
    destination: Option<Destination>,
    /// The files that a signature covers, and its path.
    signed: HashMap<PathBuf, PathBuf>,
    _lock: Option<std::fs::File>,
}

/// Refuses an output or a report that would land in the way of the input.
pub fn require_apart(args: &Args, input: &Path, output: &Path) -> Result<()> {
    let (from, to) = (resolved(input), resolved(output));
    let is_nested = from != to && (to.starts_with(&from) || from.starts_with(&to));
    ensure!(!is_nested, "the input and the output folder must not lie inside each other");
    let report = args.report.as_deref().map(resolved);
    let name = report.as_deref().and_then(|report| report.strip_prefix(&to).ok());
    let is_taken = name.is_some_and(|name| {
        name.as_os_str().is_empty() || from != to && input.join(name).symlink_metadata().is_ok()
    });
    ensure!(!is_taken, crate::args::REPORT_CLASH);
    Ok(())
}

impl<'a> Job<'a> {
    /// `to` is `root` itself for a run in place, and `None` if nothing is written.
    pub fn prepare(task: &'a Task<'a>, root: &Path, to: Option<&Path>) -> Result<Job<'a>> {
        to.map_or(Ok(()), destination::make_root)?;
        let _lock = to.and_then(lock::take);
        let mut tree = Tree::list(root, task.scope);
        let destination = to.map(|to| Destination::prepare(&tree, to)).transpose()?;
        tree.find_images();
        let signed = records::signed_files(&tree);
        Ok(Job { task, tree, destination, signed, _lock })
    }

    /// Returns the modes that the new folders must still get.
    pub fn run(self, results: &mut Results) -> Result<Option<Modes>> {
        let (tree, root) = (&self.tree, &self.tree.root);
        tree.unreadable.iter().try_for_each(|(path, error)| results.error(path, error))?;
        results.excluded(tree.files.iter().filter(|file| file.is_excluded).count());
        let with_code = self.files(results)?;
        for (name, image, files) in &tree.images {
            match self.image(name, image, files) {
                Ok(outcome) => results.report(&root.join(name), &outcome, |_| false)?,
                Err(error) => results.error(&root.join(name), &error)?,
            }
        }
        if let Some(destination) = &self.destination {
            for file in tree.files.iter().filter(|file| !file.is_excluded) {
                let follow = || {
                    let new = match records::updated(tree, &destination.root, file, &with_code)? {
                        None => triton::repointed(&destination.root, &tree.root, &file.name)?,
                        new => new,
                    };
                    let Some(new) = new else { return Ok(()) };
                    destination.file(
                        file,
                        &InputFile::open(&root.join(&file.name))?,
                        Some(&new.into()),
                    )
                };
                follow().or_else(|error| results.error(&root.join(&file.name), &error))?;
            }
        }
        self.links(results)?;
        jit::notes(tree).iter().for_each(|note| results.note(note));
        Ok(self.destination.and_then(|destination| destination.into_modes(self.tree)))
    }

    /// Returns the names of those that hold gfx1250 code, and were written.
    fn files(&self, results: &mut Results) -> Result<HashSet<PathBuf>> {
        let (args, root) = (self.task.args, &self.tree.root);
        let (bar, mut with_code) = (progress_bar(args, &self.tree), HashSet::new());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = args.jobs.filter(|&jobs| jobs != 0).unwrap_or(cores).min(cores);
        let pool =
            (jobs > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(jobs).build().ok());
        let (pool, is_small) = (pool.flatten(), |file: &TreeFile| file.metadata.len() < SMALL_FILE);
        let batches = self.tree.files.chunk_by(|a, b| is_small(a) && is_small(b));
        for batch in batches.flat_map(|run| run.chunks(BATCH)) {
            let jobs = if batch.len() > 1 { 1 } else { args.jobs.unwrap_or(0) };
            let task = Task { options: self.task.options.clone().jobs(jobs), ..*self.task };
            let process = |file: &TreeFile| {
                bar.set_message(shown(&file.name));
                let result = self.file(&task, file);
                bar.inc(file.metadata.len());
                result
            };
            let outcomes: Vec<_> = match pool.as_ref().filter(|_| batch.len() > 1) {
                Some(pool) => pool.install(|| batch.par_iter().map(process).collect()),
                None => batch.iter().map(process).collect(),
            };
            bar.suspend(|| {
                batch.iter().zip(outcomes).try_for_each(|(file, outcome)| match outcome {
                    Ok(None) => Ok(()),
                    Ok(Some(outcome)) => {
                        if outcome.is_written && !outcome.report.objects().is_empty() {
                            with_code.extend(file.names().cloned());
                            let twins = file.names().filter_map(|name| twin::of(name));
                            let written = self.destination.as_ref().map_or(root, |it| &it.root);
                            with_code.extend(twins.filter(|twin| written.join(twin).exists()));
                        }
                        let is_covered = |code: &_| reach::holds_archives(root, &file.name, code);
                        results.report(&root.join(&file.name), &outcome, is_covered)
                    }
                    Err(error) => results.error(&root.join(&file.name), &error),
                })
            })?;
        }
        Ok(with_code)
    }

    /// `None` if the file is excluded.
    fn file(&self, task: &Task, file: &TreeFile) -> Result<Option<FileOutcome>> {
        if file.is_excluded {
            return self.copy(file).map(|()| None);
        }
        let path = self.tree.root.join(&file.name);
        if self.destination.as_ref().is_some_and(|it| it.is_in_place) && database::has_log(&path) {
            database::merge_log(&path)?;
        }
        let input = InputFile::open(&path)?;
        let Some(destination) = &self.destination else { return task.check(&input).map(Some) };
        let outcome = task.rewrite(&input, |new, report| {
            let signature = file.names().find_map(|name| self.signed.get(name));
            records::require_unsigned(&path, signature.filter(|_| new.is_some()))?;
            destination.file(file, &input, new)?;
            let lacks_twin = |name: &&PathBuf| {
                twin::lacking(task.args, &self.tree.root.join(name), report).is_some()
            };
            file.names().filter(lacks_twin).try_for_each(|name| destination.twin(name))?;
            Ok(true)
        });
        outcome.map(Some)
    }

    fn copy(&self, file: &TreeFile) -> Result<()> {
        match self.destination.as_ref().filter(|destination| !destination.is_in_place) {
            Some(to) => to.file(file, &InputFile::open(&self.tree.root.join(&file.name))?, None),
            None => Ok(()),
        }
    }

    fn image(&self, name: &Path, image: &Image, files: &[TreeFile]) -> Result<FileOutcome> {
        let Task { scope, options, .. } = self.task;
        let check = || Ok(FileOutcome::new(scope.check_image(image, options)?, false));
        let Some(destination) = &self.destination else { return check() };
        let (new_files, report) = match scope.rewrite_image(image, options) {
            Err(Error::Unfixable(_)) => return check(),
            result => result?,
        };
        let replaced: HashSet<_> = new_files.iter().map(|new| name.join(&new.old_name)).collect();
        let kept = |file: &&TreeFile| !file.names().all(|name| replaced.contains(name));
        files.iter().filter(kept).try_for_each(|file| self.copy(file))?;
        destination.image(name, &new_files)?;
        Ok(FileOutcome::new(report, true))
    }

    fn links(&self, results: &mut Results) -> Result<()> {
        let (tree, root) = (&self.tree, &self.tree.root);
        let copy = self.destination.as_ref().filter(|destination| !destination.is_in_place);
        for name in &tree.links {
            let is_in_image = tree.images.iter().any(|(image, ..)| name.starts_with(image));
            if let Some(Err(error)) = copy.map(|destination| destination.link(name, is_in_image)) {
                results.error(&root.join(name), &error)?;
            }
        }
        // A link may lead elsewhere from a copy, so they are followed there, once all are made.
        let followed = copy.map_or(root, |destination| &destination.root);
        for (name, why) in reach::escapes(self.task, tree, followed) {
            results.out_of_reach(&followed.join(name), &why)?;
        }
        for name in tree.special.iter().filter(|_| copy.is_some()) {
            let path = shown(&root.join(name));
            complain(&format!("warning: {path}: a pipe, socket or device is not copied"));
        }
        Ok(())
    }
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
