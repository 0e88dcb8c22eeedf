//! Code that a folder leads to without holding it: behind a link, or in a library's kpack archive.

use super::tree::Tree;
use super::triton;
use crate::console::{described, shown};
use crate::input::InputFile;
use crate::output::resolved;
use crate::task::Task;
use anyhow::{Result, ensure};
use hotswap::{SkippedCode, Verdict};
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use wildmatch::WildMatch;

/// The links and the Triton group files of `tree` that, in `root`, may lead to B0 code which a run
/// on `root` does not deal with; and why.
pub fn escapes<'t>(task: &Task, tree: &'t Tree, root: &Path) -> Vec<(&'t Path, String)> {
    let (root, mut problems) = (resolved(root), HashMap::new());
    let links = tree.links.iter().filter(|name| !tree.excludes(task.scope, name));
    let links = links.map(|name| (name, "link", root.join(name).read_link().into_iter().collect()));
    let groups = tree.files.iter().filter(|file| !file.is_excluded);
    let groups =
        groups.map(|file| (&file.name, "Triton cache entry", triton::listed(&root, &file.name)));
    let escape = |(name, what, paths): (&'t PathBuf, _, Vec<PathBuf>)| {
        let folder = root.join(name.parent()?);
        let targets = paths.iter().filter_map(|path| target(&root, &folder, path));
        targets.filter(|target| !target.starts_with(&root)).find_map(|target| {
            let problem = problems.entry(target.clone()).or_insert_with(|| problem(task, &target));
            let why = format!(
                "the {what} leads out of the folder, to {}: {}",
                problem.as_ref()?,
                shown(&target)
            );
            Some((name.as_path(), why))
        })
    };
    links.chain(groups).filter_map(escape).collect()
}

/// What `path` leads to from `folder`, which lies in `root`. Both have no links in them.
pub fn target(root: &Path, folder: &Path, path: &Path) -> Option<PathBuf> {
    let system_folders =
        |top: &Path| ["usr", "etc"].iter().filter(|it| top.join(it).is_dir()).count();
    for top in folder.ancestors().take_while(|top| top.starts_with(root)) {
        // A conda environment has one of the two, and its links mean what they say.
        match (system_folders(top), || resolve_below(top, &folder.join(path), path.is_absolute())) {
            (2, inside) => return inside(),
            (1, inside) if inside().is_some() => return inside(),
            _ => {}
        }
    }
    folder.join(path).canonicalize().ok()
}

/// Follows `path` as if `top` were the root of the file system. Unless it `is_absolute`, it
/// starts with `top`.
fn resolve_below(top: &Path, path: &Path, is_absolute: bool) -> Option<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut rest = if is_absolute { path } else { path.strip_prefix(top).ok()? }.to_owned();
    let (mut done, mut links) = (top.to_owned(), 0..MAX_LINKS);
    loop {
        let mut parts = rest.components();
        let (Some(part), mut after) = (parts.next(), parts.as_path().to_owned()) else {
            return Some(done);
        };
        match part {
            Component::RootDir | Component::Prefix(_) => done = top.into(),
            Component::ParentDir if done != top => _ = done.pop(),
            Component::ParentDir | Component::CurDir => {}
            Component::Normal(name) if done.join(name).symlink_metadata().ok()?.is_symlink() => {
                links.next()?;
                after = done.join(name).read_link().ok()?.join(after);
            }
            Component::Normal(name) => done.push(name),
        }
        rest = after;
    }
}

/// What is wrong with a file or a folder outside, if anything.
fn problem(task: &Task, target: &Path) -> Option<String> {
    let what = if target.is_dir() { "a folder" } else { "a file" };
    match is_safe(task, target) {
        Ok(true) => None,
        Ok(false) => Some(format!("{what} that is not safe on A0")),
        Err(error) => Some(format!("{what} that cannot be examined ({})", described(&error))),
    }
}

fn is_safe(task: &Task, target: &Path) -> Result<bool> {
    // A link can lead to the whole machine.
    const MAX_ENTRIES: usize = 10_000;
    let entries = walkdir::WalkDir::new(target).follow_links(true).same_file_system(true);
    let entries: Vec<_> = entries.into_iter().take(MAX_ENTRIES + 1).collect();
    ensure!(entries.len() <= MAX_ENTRIES, "it has over {MAX_ENTRIES} entries; give it as an input");
    for entry in entries {
        let entry = match entry {
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error)
                if error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            entry => entry?,
        };
        // Files with no size include those of the kernel, which may never end.
        if entry.file_type().is_file() && entry.metadata()?.len() != 0 {
            let report =
                InputFile::open(entry.path())?.with(|it| task.scope.check(it, &task.options))?;
            if report.verdict() != Verdict::Safe {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Whether `code`, in the file called `name`, has kpack archives, and all of them lie in `root`.
pub fn holds_archives(root: &Path, name: &Path, code: &SkippedCode) -> bool {
    let (mut is_found, folder) = (false, name.parent().unwrap_or(Path::new("")));
    for pattern in code.archives().iter().map(|archive| folder.join(archive)) {
        for archive in existing(root, &pattern) {
            // A path that leaves the root and comes back would not lead into a copy of it.
            if !archive.starts_with(resolved(root)) || !stays_inside(&pattern) {
                return false;
            }
            is_found = true;
        }
    }
    is_found
}

/// The files that `pattern` names for any processor, without links.
fn existing(root: &Path, pattern: &Path) -> Vec<PathBuf> {
    const PROCESSOR: &str = "@GFXARCH@";
    let mut paths = vec![root.to_owned()];
    for part in pattern.iter() {
        let text = part.to_string_lossy();
        if text.contains(PROCESSOR) {
            let wanted = WildMatch::new(&text.replace(PROCESSOR, "gfx*"));
            let entries = paths.iter().flat_map(|path| path.read_dir()).flatten().flatten();
            let entries = entries.filter(|it| wanted.matches(&it.file_name().to_string_lossy()));
            paths = entries.map(|entry| entry.path()).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
        // Many ways to one place must not multiply.
        paths = paths.iter().flat_map(|path| path.canonicalize()).collect();
        paths.sort();
        paths.dedup();
    }
    paths.retain(|path| path.is_file());
    paths
}

fn stays_inside(path: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    path.components().try_fold(0, step).is_some()
}
