//! The bytes of one file.

use crate::container::content::Content;
use crate::container::disk::{Spool, file_content, is_zeros};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The bytes of a file, which are read only as they are needed. A clone shares them.
#[derive(Clone)]
pub struct Contents(pub(super) Content<'static>);

impl Contents {
    /// A regular file stays open, and must not change. Any other is read to its end.
    pub fn open(path: &Path) -> io::Result<Contents> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            file_content(file).map(Contents)
        } else {
            Contents::read(file)
        }
    }

    /// Reads a stream of up to 16 GiB, which goes to a temporary file if it is large.
    pub fn read(stream: impl Read) -> io::Result<Contents> {
        const MAX_SIZE: u64 = 16 << 30;
        let mut spool = Spool::default();
        if io::copy(&mut stream.take(MAX_SIZE + 1), &mut spool)? > MAX_SIZE {
            return Err(io::Error::other("it is larger than the limit of 16 GiB for a stream"));
        }
        spool.finish().map(Contents).map_err(io::Error::other)
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// In lower-case hexadecimal.
    pub fn sha256(&self) -> Result<String, crate::error::Error> {
        Ok(crate::container::fields::hex(&self.0.sha256()?))
    }

    /// Writes all of it.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.0.write_to(out)
    }

    /// Writes it to an empty regular file, with a hole for each page of zeros.
    pub fn write_sparse(&self, file: &File) -> io::Result<()> {
        const PAGE: usize = 4096;
        let mut block = vec![0; 32 * PAGE];
        for range in self.0.filled_ranges() {
            for start in range.step_by(block.len()) {
                let size = self.0.read_at(&mut block, start).map_err(io::Error::other)?;
                let pages = block[..size].chunks(PAGE).zip((start..).step_by(PAGE));
                pages
                    .filter(|(page, _)| !is_zeros(page))
                    .try_for_each(|(page, at)| file.write_all_at(page, at))?;
            }
        }
        file.set_len(self.size())
    }
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Contents {
        Contents(bytes.into())
    }
}

impl std::fmt::Debug for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Contents").field("size", &self.size()).finish()
    }
}
