//! A container image that lies in a folder. Its files depend on each other, so they are one input.

use super::contents::Contents;
use crate::container::content::Content;
use crate::container::format::{Container, Member, NewMember, Opened, Role};
use crate::container::inventories::image::{TOP_DOCUMENTS, is_top_document};
use crate::container::position::{Exclusion, Found, Purpose};
use crate::container::workspace::Workspace;
use crate::container::{run, walk};
use crate::error::{Error, Result};
use crate::options::Options;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// An OCI layout, or an unpacked `docker save` archive.
#[derive(Debug)]
pub struct Image {
    folder: PathBuf,
    files: Vec<ImageFile>,
}

#[derive(Debug)]
struct ImageFile {
    name: PathBuf,
    size: u64,
    link: Option<String>,
}

/// A file that a rewrite of an [`Image`] changes. Its paths are relative to the image's folder.
#[derive(Debug)]
#[non_exhaustive]
pub struct NewFile {
    /// The file that it replaces.
    pub old_name: PathBuf,
    /// Its own name, which differs if it is named after its digest.
    pub name: PathBuf,
    /// What it holds; nothing, if it is a link.
    pub contents: Contents,
    /// For a symbolic link, its new target.
    pub link: Option<PathBuf>,
}

impl Image {
    /// `None` if `folder` is no image.
    pub fn open(folder: &Path) -> io::Result<Option<Image>> {
        const MAX_TOP_SIZE: u64 = 16 << 20;
        let is_top = |name: &&str| {
            let (path, mut bytes) = (folder.join(name), Vec::new());
            let mut read = || fs::File::open(&path)?.take(MAX_TOP_SIZE).read_to_end(&mut bytes);
            path.is_file() && read().is_ok() && is_top_document(&bytes)
        };
        if !TOP_DOCUMENTS[..2].iter().any(is_top) {
            return Ok(None);
        }
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).into();
            if entry.path_is_symlink() {
                let link = Some(fs::read_link(entry.path())?.to_string_lossy().into());
                files.push(ImageFile { name, size: 0, link });
            } else if entry.file_type().is_file() {
                files.push(ImageFile { name, size: entry.metadata()?.len(), link: None });
            }
        }
        Ok(Some(Image { folder: folder.into(), files }))
    }

    pub(super) fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    pub(super) fn walk(
        &self,
        options: &Options,
        purpose: Purpose,
        is_excluded: Exclusion,
    ) -> Result<(Vec<Option<NewMember>>, Found)> {
        let member = |file: &ImageFile| {
            let role = if file.link.is_some() { Role::Fixed } else { Role::File };
            Member {
                link: file.link.clone(),
                ..Member::compressed(file.name.to_string_lossy(), role, file.size)
            }
        };
        let mut opened = Opened::new(self.files.iter().map(member).collect(), self);
        run::from_top(self.size(), options, purpose, is_excluded, |top, found| {
            walk::edits(top, &mut opened, found)
        })
    }

    /// With the size that the image then has.
    pub(super) fn new_files(&self, edits: Vec<Option<NewMember>>) -> (Vec<NewFile>, u64) {
        let (mut new, mut size) = (Vec::new(), self.size());
        for (file, edit) in self.files.iter().zip(edits) {
            let Some(NewMember { content, renamed, .. }) = edit else { continue };
            let rename =
                |text: &str| renamed.as_ref().map(|(old, new)| text.replace(old, new).into());
            size = size - file.size + content.size();
            new.push(NewFile {
                old_name: file.name.clone(),
                name: file.name.to_str().and_then(rename).unwrap_or_else(|| file.name.clone()),
                contents: Contents(content),
                link: file.link.as_deref().and_then(rename),
            });
        }
        // Nothing refers to a file with a new name until the files that keep theirs are replaced.
        new.sort_by_key(|file| file.name == file.old_name);
        (new, size)
    }
}

impl Container for &Image {
    fn expand(&self, index: usize, _: &Workspace) -> Result<Option<Content<'static>>> {
        let contents = Contents::open(&self.folder.join(&self.files[index].name));
        contents.map(|it| Some(it.0)).map_err(|error| Error::Io(format!("cannot read it: {error}")))
    }
}
