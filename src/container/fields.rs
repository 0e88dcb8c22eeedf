//! Reads a container's little-endian fields. Nothing that it returns reaches outside the bytes.

use crate::error::{Error, Result, malformed};
use std::ops::Range;

/// The most entries in one container. Real ones have tens, and a kpack archive thousands.
const MAX_ENTRIES: u64 = 1 << 18;

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub bytes: &'a [u8],
    /// The format's name, for errors.
    name: &'static str,
}

impl<'a> Fields<'a> {
    pub fn new(name: &'static str, bytes: &'a [u8]) -> Self {
        Fields { bytes, name }
    }

    pub fn range(self, offset: u64, size: u64) -> Result<Range<usize>> {
        match offset.checked_add(size) {
            Some(end) if end <= self.bytes.len() as u64 => Ok(offset as usize..end as usize),
            _ => Err(malformed(format!(
                "the {} is truncated: it has {} bytes, and names {size} at offset {offset}",
                self.name,
                self.bytes.len()
            ))),
        }
    }

    /// The number in the `width` bytes at `offset`.
    pub fn number(self, offset: usize, width: usize) -> Result<u64> {
        let bytes = &self.bytes[self.range(offset as u64, width as u64)?];
        Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The bytes that the 64-bit offset and size at `offset` name.
    pub fn range_at(self, offset: usize) -> Result<Range<usize>> {
        self.range(self.number(offset, 8)?, self.number(offset + 8, 8)?)
    }

    pub fn count(self, count: u64) -> Result<usize> {
        if count > MAX_ENTRIES {
            let name = self.name;
            let message = format!("the {name} has {count} entries; the limit is {MAX_ENTRIES}");
            return Err(Error::TooLarge(message));
        }
        Ok(count as usize)
    }

    /// Shared bytes could not be changed for one of their users alone, and would multiply the work.
    pub fn require_disjoint(self, ranges: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        match ranges.windows(2).find(|pair| pair[0].end > pair[1].start) {
            Some(pair) => Err(malformed(format!(
                "two parts of the {} share the offset {}",
                self.name, pair[1].start
            ))),
            None => Ok(()),
        }
    }
}

/// Overwrites the 64-bit field at `offset`, which has been read before.
pub fn set(bytes: &mut [u8], offset: usize, number: usize) {
    bytes[offset..][..8].copy_from_slice(&(number as u64).to_le_bytes());
}

/// A name from the input, cut short so that many uses of a long one cannot fill the memory.
pub fn name(bytes: &[u8]) -> String {
    const MAX_NAME: usize = 512;
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME)]).into_owned()
}

/// For a 64-bit little-endian ELF file, its machine if the bytes reach that far.
pub fn elf_machine(start: &[u8]) -> Option<Option<u16>> {
    const MACHINE: usize = 18;
    let machine = start.get(MACHINE..).and_then(<[u8]>::first_chunk);
    start.starts_with(b"\x7fELF\x02\x01").then(|| machine.copied().map(u16::from_le_bytes))
}

/// Whether four letters and a small version follow. Text has no zero as the version's second byte.
pub fn has_versioned_magic(start: &[u8], magic: &[u8]) -> bool {
    start.starts_with(magic) && start.get(5).is_none_or(|&byte| byte == 0)
}

/// The path of an archive's member. No system takes a longer one.
pub fn path(bytes: &[u8]) -> String {
    const MAX_PATH: usize = 4096;
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_PATH)]).into_owned()
}

/// A layer of an image can have half a million.
pub fn require_few_files(count: usize) -> Result<()> {
    const MAX_FILES: usize = 1 << 21;
    if count <= MAX_FILES {
        return Ok(());
    }
    Err(Error::TooLarge(format!("the archive has more files than the limit of {MAX_FILES}")))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
