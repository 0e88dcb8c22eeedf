//! What a folder holds. It is listed whole before anything is written. Links are not followed.

use crate::console::shown;
use crate::database;
use crate::interrupt::Temporary;
use crate::output::resolved;
use anyhow::anyhow;
use hotswap::files::{Image, Scope};
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Its paths are relative to `root`, and in order.
#[derive(Default)]
pub struct Tree {
    pub root: PathBuf,
    pub resolved_root: PathBuf,
    /// Each comes before those in it.
    pub folders: Vec<(PathBuf, Metadata)>,
    pub files: Vec<TreeFile>,
    /// Each folder that is a container image, and its files, which are then not in `files`.
    pub images: Vec<(PathBuf, Image, Vec<TreeFile>)>,
    pub links: Vec<PathBuf>,
    /// Pipes, sockets and devices.
    pub special: Vec<PathBuf>,
    /// The temporary files of a run that was killed.
    pub leftovers: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, anyhow::Error)>,
}

pub struct TreeFile {
    pub name: PathBuf,
    /// Its other names in the tree.
    pub hard_links: Vec<PathBuf>,
    pub metadata: Metadata,
    /// By all its names. It is copied, but not examined.
    pub is_excluded: bool,
}

impl TreeFile {
    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.name).chain(&self.hard_links)
    }
}

impl Tree {
    pub fn list(root: &Path, scope: &Scope) -> Tree {
        let (mut tree, mut inodes) = (
            Tree { root: root.into(), resolved_root: resolved(root), ..Tree::default() },
            HashMap::new(),
        );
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
            } else if tree.excludes(scope, &name) || !database::is_log(entry.path()) {
                let is_excluded = tree.excludes(scope, &name);
                let first =
                    *inodes.entry((metadata.dev(), metadata.ino())).or_insert(tree.files.len());
                match tree.files.get_mut(first) {
                    Some(file) => {
                        file.hard_links.push(name);
                        file.is_excluded &= is_excluded;
                    }
                    None => tree.files.push(TreeFile {
                        name,
                        hard_links: Vec::new(),
                        metadata,
                        is_excluded,
                    }),
                }
            }
        }
        tree
    }

    /// A glob may also start with the folder as the user spelled it, as the shell completes it.
    pub fn excludes(&self, scope: &Scope, name: &Path) -> bool {
        let is_named_below_root =
            scope.excludes(self.root.join(name)) && !scope.excludes(&self.root);
        scope.excludes(name) || is_named_below_root
    }

    /// Moves the files of container images from `files` to `images`.
    pub fn find_images(&mut self) {
        let is_top = |file: &&TreeFile| {
            !file.is_excluded
                && ["index.json", "manifest.json"].iter().any(|it| file.name.ends_with(it))
        };
        let mut folders: Vec<PathBuf> = self
            .files
            .iter()
            .filter(is_top)
            .filter_map(|file| Some(file.name.parent()?.into()))
            .collect();
        folders.sort();
        for name in folders {
            if self.images.iter().any(|(outer, ..)| name.starts_with(outer)) {
                continue;
            }
            let path = self.root.join(&name);
            match Image::open(&path) {
                Ok(None) => {}
                Ok(Some(image)) => {
                    let is_inside =
                        |file: &mut TreeFile| file.names().all(|it| it.starts_with(&name));
                    let files = self.files.extract_if(.., is_inside).collect();
                    self.images.push((name, image, files));
                }
                Err(error) => {
                    let error = anyhow!("cannot read {}: {error}", shown(&path));
                    self.unreadable.push((path, error));
                }
            }
        }
    }
}
