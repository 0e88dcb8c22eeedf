//! Contents that lie in files: the user's, and unnamed temporary ones for what memory should not hold.

use super::content::{BLOCK, Content, Disk, Store};
use crate::error::{Error, Result};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, PoisonError};

/// A spool goes to the disk once it has this much.
const MAX_IN_MEMORY: usize = 32 << 20;

impl Disk for File {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::Io("it changed while it was in use".into()),
            _ => Error::Io(format!("cannot read it: {error}")),
        })
    }
}

pub fn temporary_failed(error: impl std::fmt::Display) -> Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    Error::Io(format!("cannot use a temporary file in {folder} (TMPDIR moves it): {error}"))
}

/// A regular file's bytes. Its holes are never read.
pub fn file_content(file: File) -> io::Result<Content<'static>> {
    let (metadata, file) = (file.metadata()?, Arc::new(file));
    let (mut content, size) = (Content::default(), metadata.len());
    #[cfg(target_os = "linux")]
    while metadata.blocks() * 512 < size && content.size() < size {
        use rustix::fs::{SeekFrom, seek};
        let start = match seek(&file, SeekFrom::Data(content.size())) {
            Err(rustix::io::Errno::NXIO) => size,
            Ok(start) => start.min(size),
            Err(_) => break,
        };
        let end = seek(&file, SeekFrom::Hole(start)).ok().filter(|&end| end > start);
        content.push(Store::Zeros, content.size()..start);
        content.push(Store::Disk(file.clone()), start..end.map_or(size, |end| end.min(size)));
    }
    content.push(Store::Disk(file), content.size()..size);
    Ok(content)
}

/// Collects a stream of any size.
#[derive(Default)]
pub struct Spool {
    pending: Vec<u8>,
    file: Option<Arc<File>>,
    written: Content<'static>,
}

impl Spool {
    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        for block in self.pending.chunks(BLOCK) {
            let range = self.written.size()..self.written.size() + block.len() as u64;
            if is_zeros(block) {
                self.written.push(Store::Zeros, range);
            } else {
                file.write_all_at(block, range.start)?;
                self.written.push(Store::Disk(file.clone()), range);
            }
        }
        self.pending.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Content<'static>> {
        if self.file.is_none() {
            self.pending.shrink_to_fit();
            return Ok(self.pending.into());
        }
        self.spill().map_err(temporary_failed)?;
        Ok(self.written)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = if self.file.is_some() { 8 * BLOCK } else { MAX_IN_MEMORY };
        if self.pending.len() >= room {
            self.spill().map_err(|error| io::Error::other(temporary_failed(error)))?;
            return self.write(bytes);
        }
        let bytes = &bytes[..bytes.len().min(room - self.pending.len())];
        let no_memory = |_| io::Error::other(Error::OutOfMemory(room));
        self.pending.try_reserve(bytes.len()).map_err(no_memory)?;
        self.pending.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn is_zeros(bytes: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| chunk == &ZEROS[..chunk.len()])
}

/// One file for all the new members that wait for their archive to be rebuilt.
#[derive(Default)]
pub struct Shelf(Mutex<Option<Arc<File>>>);

impl Shelf {
    pub fn put(&self, content: &Content) -> Result<Content<'static>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut put = || {
            let file = match &*file {
                Some(file) => file,
                None => file.insert(Arc::new(tempfile::tempfile()?)),
            };
            let start = file.metadata()?.len();
            content.write_to(&mut &**file)?;
            io::Result::Ok(Content::new(Store::Disk(file.clone()), start..start + content.size()))
        };
        put().map_err(|error| error.downcast().unwrap_or_else(temporary_failed))
    }
}
