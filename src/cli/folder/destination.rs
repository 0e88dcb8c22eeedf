//! Writes a tree's files: over themselves, or into another folder. Each step is one rename.

use super::tree::{File, Tree};
use crate::console::shown;
use crate::input::require_unchanged;
use crate::interrupt::Temporary;
use crate::output::{Output, cannot_write, give_away, resolved};
use anyhow::{Context, Result, ensure};
use hotswap::Rewritten;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// The owner may enter, list and write.
const OWNER_ALL: u32 = 0o700;

pub struct Destination<'a> {
    tree: &'a Tree,
    root: PathBuf,
    pub is_in_place: bool,
}

impl<'a> Destination<'a> {
    /// Makes the folders, and clears away what a killed run left.
    pub fn prepare(tree: &'a Tree, root: &Path) -> Result<Self> {
        let (from, to) = (resolved(&tree.root), resolved(root));
        let destination = Destination { tree, root: root.into(), is_in_place: from == to };
        if destination.is_in_place {
            remove_leftovers(tree);
            return Ok(destination);
        }
        ensure!(
            !to.starts_with(&from) && !from.starts_with(&to),
            "the input and the output folder must not lie inside each other"
        );
        ensure!(!root.exists() || root.is_dir(), "{}: it is not a folder", cannot_write(root));
        fs::create_dir_all(root).with_context(|| cannot_write(root))?;
        for (name, metadata) in &tree.folders {
            // The root's name is empty, so its path ends in a slash and a link there is followed.
            let path = root.join(name);
            let make = || match fs::symlink_metadata(&path) {
                // Writing through a link could land anywhere, even in the input.
                Ok(old) if !old.is_dir() => Err(io::Error::other("it is in the way of a folder")),
                Ok(old) if old.mode() & OWNER_ALL == OWNER_ALL => Ok(()),
                Ok(old) => {
                    fs::set_permissions(&path, Permissions::from_mode(old.mode() | OWNER_ALL))
                }
                Err(_) => fs::DirBuilder::new().mode(metadata.mode() | OWNER_ALL).create(&path),
            };
            make().with_context(|| cannot_write(&path))?;
        }
        remove_leftovers(&Tree::list(root));
        Ok(destination)
    }

    /// An unchanged file is copied from the disk, since only its start may have been read.
    pub fn file(&self, file: &File, rewritten: &Rewritten) -> Result<()> {
        let new = rewritten.is_changed().then_some(rewritten);
        if self.is_in_place && new.is_none() {
            return Ok(());
        }
        let (source, path) = (self.tree.root.join(&file.name), self.root.join(&file.name));
        let write = || {
            let mut output = Output::like(&path, &source, file.metadata.clone())?;
            match new {
                Some(new) => output.fill(new.bytes())?,
                None => {
                    io::copy(&mut fs::File::open(&source)?, &mut output.file)?;
                    // Python takes its compiled files for stale if a source's time changes.
                    output.file.set_modified(file.metadata.modified()?)?;
                }
            }
            if self.is_in_place {
                output.file.sync_data()?;
            }
            let unchanged = require_unchanged(&file.metadata, &fs::metadata(&source)?);
            unchanged.with_context(|| shown(&source))?;
            anyhow::Ok(output.commit()?)
        };
        write().with_context(|| cannot_write(&path))?;
        let link = |name| self.put(name, |temporary| fs::hard_link(&path, temporary));
        file.hard_links.iter().map(PathBuf::as_path).try_for_each(link)
    }

    pub fn link(&self, name: &Path) -> Result<()> {
        if self.is_in_place {
            return Ok(());
        }
        self.put(name, |temporary| symlink(fs::read_link(self.tree.root.join(name))?, temporary))
    }

    fn put(&self, name: &Path, create: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.root.join(name);
        let put = Temporary::beside(&path, create).and_then(|((), made)| made.rename(&path));
        put.with_context(|| cannot_write(&path))
    }

    /// Gives the folders their modes, which may forbid writing. A root that others own keeps its own.
    pub fn finish(&self) -> Result<()> {
        for (name, metadata) in self.tree.folders.iter().rev().filter(|_| !self.is_in_place) {
            let path = self.root.join(name);
            let _ = fs::File::open(&path).map(|folder| give_away(&folder, metadata));
            let set = fs::set_permissions(&path, metadata.permissions());
            if !name.as_os_str().is_empty() {
                set.with_context(|| cannot_write(&path))?;
            }
        }
        Ok(())
    }
}

fn remove_leftovers(tree: &Tree) {
    tree.leftovers.iter().for_each(|name| _ = fs::remove_file(tree.root.join(name)));
}
