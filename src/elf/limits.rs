//! Limits, each far above anything real, that keep work and memory proportional to the file's size.

use super::Strings;
use crate::error::{Error, Result};

/// Keeps sizes within 32 bits. The largest known object has 745 MB.
pub const FILE_SIZE: usize = 1 << 31;
/// Looking up an address goes through them all. Linkers make about ten.
pub const SEGMENTS: usize = 256;
/// In one table.
pub const SYMBOLS: usize = 1 << 22;
pub const KERNEL_RECORDS: usize = 1 << 20;
/// Names can share the bytes of a string table, so together they could be far longer than the file.
const NAME_BYTES_PER_FILE_BYTE: usize = 4;

pub fn ensure(count: usize, limit: usize, what: &str) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::TooLarge(format!("the code object has more than {limit} {what}")))
}

/// Reads names until they add up to more than a file of this size should have.
pub struct NameReader {
    left: usize,
}

impl NameReader {
    pub fn new(file: &[u8]) -> NameReader {
        NameReader { left: file.len().saturating_mul(NAME_BYTES_PER_FILE_BYTE) }
    }

    /// Like [`Strings::get`].
    pub fn get<'a>(&mut self, names: Strings<'a>, offset: u32) -> Result<&'a [u8]> {
        let rest = names.0.get(offset as usize..).unwrap_or_default();
        let end = memchr::memchr(0, &rest[..rest.len().min(self.left)]);
        let read = end.unwrap_or(rest.len());
        let left = self.left.checked_sub(read);
        self.left = left.unwrap_or(0);
        left.map(|_| &rest[..end.unwrap_or(0)]).ok_or_else(|| {
            Error::TooLarge(format!(
                "the code object's names add up to more than {NAME_BYTES_PER_FILE_BYTE} times its size"
            ))
        })
    }
}
