//! Code that a folder leads to without holding it: behind a link, or in a library's kpack archive.

use crate::console::{described, shown};
use crate::input;
use crate::output::resolved;
use hotswap::{Options, SkippedCode, Verdict};
use std::path::{Component, Path, PathBuf};
use wildmatch::WildMatch;

/// Why the link called `name` may lead to B0 code that a run on `root` does not deal with.
pub fn escape(root: &Path, name: &Path, options: &Options) -> Option<String> {
    let target = root.join(name).canonicalize().ok()?;
    if target.starts_with(resolved(root)) {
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
