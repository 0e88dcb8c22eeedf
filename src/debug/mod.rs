//! Debug and unwind data.

use crate::address::Address;
use crate::elf::CodeObject;
use crate::source_line::SourceLine;

/// The source line of each address, where the object has one.
pub fn source_lines(
    _object: &CodeObject,
    _addresses: impl ExactSizeIterator<Item = Address>,
) -> Vec<Option<SourceLine>> {
    Vec::new()
}
