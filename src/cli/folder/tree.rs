//! What a folder holds. It is listed whole before anything is written. Links are not followed.

use crate::console::shown;
use crate::interrupt::Temporary;

use anyhow::anyhow;

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Its paths are relative to `root`, and in order.
#[derive(Default)]
pub struct Tree {
    pub root: PathBuf,
    /// Each comes before those in it.
    pub folders: Vec<(PathBuf, Metadata)>,
    pub files: Vec<File>,
    pub links: Vec<PathBuf>,
    /// Pipes, sockets and devices.
    pub special: Vec<PathBuf>,
    /// The temporary files of a run that was killed.
    pub leftovers: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, anyhow::Error)>,
}

pub struct File {
    pub name: PathBuf,
    /// Its other names in the tree.
    pub hard_links: Vec<PathBuf>,
    pub metadata: Metadata,
}

impl Tree {
    pub fn list(root: &Path) -> Tree {
        let (mut tree, mut inodes) =
            (Tree { root: root.into(), ..Tree::default() }, HashMap::new());
        for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
            let entry = entry.and_then(|entry| Ok((entry.metadata()?, entry)));
            let (metadata, entry) = match entry {
                Ok(found) => found,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    let error = anyhow!("cannot read {}: {cause}", shown(&path));
                    tree.unreadable.push((path, error));
                    continue;
                }
            };
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
            if entry.depth() == 0 {
                // The root may be a link to a folder.
                tree.folders.push((name, root.metadata().unwrap_or(metadata)));
            } else if metadata.is_dir() {
                tree.folders.push((name, metadata));
            } else if Temporary::is_leftover(&name) {
                tree.leftovers.push(name);
            } else if metadata.is_symlink() {
                tree.links.push(name);
            } else if !metadata.is_file() {
                tree.special.push(name);
            } else {
                let first =
                    *inodes.entry((metadata.dev(), metadata.ino())).or_insert(tree.files.len());
                match tree.files.get_mut(first) {
                    Some(file) => file.hard_links.push(name),
                    None => tree.files.push(File { name, hard_links: Vec::new(), metadata }),
                }
            }
        }
        tree
    }

    /// Whether a file or a link has this name.
    pub fn holds(&self, name: &Path) -> bool {
        let files = self.files.iter().flat_map(|file| file.hard_links.iter().chain([&file.name]));
        files.chain(&self.links).any(|other| other == name)
    }
}
