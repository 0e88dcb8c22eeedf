//! Opening a file. It is read, not mapped: a mapped file that shrinks would kill the process.

use crate::console::shown;
use crate::database;
use anyhow::{Context, Result, ensure};
use hotswap::files::Contents;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const CHANGED: &str = "it changed while it was in use; try again when nothing writes to it";

pub struct InputFile {
    pub contents: Contents,
    /// For a regular file, its path and its state when it was opened.
    file: Option<(PathBuf, Metadata)>,
}

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

impl InputFile {
    pub fn open(path: &Path) -> Result<InputFile> {
        let open = || {
            if is_dash(path) {
                return Ok(InputFile { contents: Contents::read(std::io::stdin())?, file: None });
            }
            let metadata = fs::metadata(path)?;
            ensure!(!metadata.is_dir(), "it is a folder");
            let is_logged = metadata.is_file() && database::has_log(path);
            let contents =
                if is_logged { database::merged_copy(path)? } else { Contents::open(path)? };
            Ok(InputFile { contents, file: metadata.is_file().then(|| (path.into(), metadata)) })
        };
        open().with_context(|| format!("cannot read {}", shown(path)))
    }

    pub fn metadata(&self) -> Option<&Metadata> {
        self.file.as_ref().map(|(_, metadata)| metadata)
    }

    pub fn is_sparse(&self) -> bool {
        self.metadata().is_some_and(|metadata| metadata.blocks() * 512 < metadata.len())
    }

    pub fn require_unchanged(&self) -> Result<()> {
        let Some((path, before)) = &self.file else { return Ok(()) };
        let state = |it: &Metadata| (it.ino(), it.len(), it.mtime(), it.mtime_nsec());
        let is_unchanged = fs::metadata(path).is_ok_and(|now| state(before) == state(&now));
        ensure!(is_unchanged, "cannot use {}: {CHANGED}", shown(path));
        Ok(())
    }

    /// The result of `work`, which means nothing if the file has changed meanwhile.
    pub fn with<R>(&self, work: impl FnOnce(&Contents) -> Result<R, hotswap::Error>) -> Result<R> {
        let result = work(&self.contents);
        self.require_unchanged()?;
        Ok(result?)
    }
}
