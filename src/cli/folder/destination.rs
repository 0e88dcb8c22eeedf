//! Writes a tree's files: over themselves, or into another folder. Each step is one rename.

use super::tree::{Tree, TreeFile};
use crate::input::InputFile;
use crate::interrupt::Temporary;
use crate::output::{Output, cannot_write, give_away, resolved};
use anyhow::{Context, Result, ensure};
use hotswap::files::{Contents, NewFile, Scope};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// The owner may enter, list and write.
const OWNER_ALL: u32 = 0o700;

pub struct Destination {
    source: PathBuf,
    pub root: PathBuf,
    pub is_in_place: bool,
}

/// The folders of a copy, and their models.
pub struct Modes(PathBuf, Vec<(PathBuf, Metadata)>);

pub fn make_root(root: &Path) -> Result<()> {
    ensure!(!root.exists() || root.is_dir(), "{}: it is not a folder", cannot_write(root));
    fs::create_dir_all(root).with_context(|| cannot_write(root))
}

impl Destination {
    /// Makes the folders, and clears away what a killed run left.
    pub fn prepare(tree: &Tree, root: &Path) -> Result<Self> {
        let is_in_place = tree.resolved_root == resolved(root);
        let destination = Destination { source: tree.root.clone(), root: root.into(), is_in_place };
        if is_in_place {
            remove_leftovers(tree);
            return Ok(destination);
        }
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
        remove_leftovers(&Tree::list(root, &Scope::default()));
        Ok(destination)
    }

    /// `new` are its new contents, if they differ from the input's.
    pub fn file(&self, file: &TreeFile, input: &InputFile, new: Option<&Contents>) -> Result<()> {
        if self.is_in_place && new.is_none() {
            return Ok(());
        }
        let (source, path) = (self.source.join(&file.name), self.root.join(&file.name));
        let write = || {
            let mut output = Output::like(&path, &source, file.metadata.clone())?;
            output.fill(new.unwrap_or(&input.contents), input.is_sparse())?;
            if new.is_none() {
                // Python takes its compiled files for stale if a source's time changes.
                output.file.set_modified(file.metadata.modified()?)?;
            }
            if self.is_in_place {
                output.file.sync_data()?;
            }
            input.require_unchanged()?;
            anyhow::Ok(output.commit()?)
        };
        write().with_context(|| cannot_write(&path))?;
        let link = |name| self.put(name, |temporary| fs::hard_link(&path, temporary));
        file.hard_links.iter().map(PathBuf::as_path).try_for_each(link)
    }

    /// Gives a file that has been written its second name.
    pub fn twin(&self, name: &Path) -> Result<()> {
        let link = |twin: PathBuf| self.put(&twin, |it| fs::hard_link(self.root.join(name), it));
        crate::twin::of(name).map_or(Ok(()), link)
    }

    /// Writes the new files of the image in the folder `name`, and then removes those they replace.
    pub fn image(&self, name: &Path, files: &[NewFile]) -> Result<()> {
        for new in files {
            let (model, name) = (self.source.join(name).join(&new.old_name), name.join(&new.name));
            if let Some(target) = &new.link {
                self.put(&name, |temporary| symlink(target, temporary))?;
                continue;
            }
            let path = self.root.join(name);
            let write = || {
                let mut output = Output::like(&path, &model, model.metadata()?)?;
                output.fill(&new.contents, false)?;
                output.file.sync_data()?;
                output.commit()
            };
            write().with_context(|| cannot_write(&path))?;
        }
        for new in files.iter().filter(|new| self.is_in_place && new.name != new.old_name) {
            let old = self.root.join(name).join(&new.old_name);
            fs::remove_file(&old).with_context(|| cannot_write(&old))?;
        }
        Ok(())
    }

    /// A link to a layer of an image may have been made already, with the layer's new name.
    pub fn link(&self, name: &Path, is_in_image: bool) -> Result<()> {
        let (source, copy) = (self.source.join(name), self.root.join(name));
        if is_in_image && copy.is_symlink() && copy.exists() {
            return Ok(());
        }
        self.put(name, |temporary| symlink(fs::read_link(&source)?, temporary))
    }

    fn put(&self, name: &Path, create: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.root.join(name);
        let put = Temporary::beside(&path, create).and_then(|((), made)| made.rename(&path));
        put.with_context(|| cannot_write(&path))
    }

    pub fn into_modes(self, tree: Tree) -> Option<Modes> {
        (!self.is_in_place).then_some(Modes(self.root, tree.folders))
    }
}

impl Modes {
    /// Gives the folders their modes, which may forbid writing. A root that others own keeps its own.
    pub fn apply(&self) -> Result<()> {
        for (name, metadata) in self.1.iter().rev() {
            let path = self.0.join(name);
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
    let others = tree.leftovers.iter().filter(|name| !Temporary::is_own(name));
    others.for_each(|name| _ = fs::remove_file(tree.root.join(name)));
}
