//! DWARF's numbers and its records, which begin with their length.

use super::{DAMAGED, Result};
use gimli::{Format, LittleEndian, Reader as _, leb128};

pub type DwarfReader<'a> = gimli::EndianSlice<'a, LittleEndian>;

pub const ADDRESS_SIZE: u8 = 8;

pub fn reader(bytes: &[u8]) -> DwarfReader<'_> {
    DwarfReader::new(bytes, LittleEndian)
}

pub struct DwarfRecord<'a> {
    /// Of its length, in the section.
    pub offset: usize,
    pub format: Format,
    pub body: DwarfReader<'a>,
}

/// Ends after the first error.
pub fn records(section: &[u8]) -> impl Iterator<Item = Result<DwarfRecord<'_>>> {
    let mut rest = reader(section);
    std::iter::from_fn(move || {
        let offset = section.len() - Some(rest.len()).filter(|&left| left != 0)?;
        let record = rest.read_initial_length().and_then(|(length, format)| {
            Ok(DwarfRecord { offset, format, body: rest.split(length)? })
        });
        Some(record.inspect_err(|_| rest = reader(&[])).map_err(Into::into))
    })
}

/// A record whose length is still to be filled in.
#[derive(Clone, Copy)]
pub struct OpenRecord {
    pub offset: usize,
    format: Format,
}

pub trait DwarfWriter {
    fn uint(&mut self, value: u64, size: u8);
    /// Overwrites a number.
    fn uint_at(&mut self, offset: usize, value: u64, size: u8) -> Result<()>;
    fn uleb(&mut self, value: u64);
    fn sleb(&mut self, value: i64);
    fn open_record(&mut self, format: Format) -> OpenRecord;
    fn close_record(&mut self, record: OpenRecord) -> Result<()>;
}

impl DwarfWriter for Vec<u8> {
    fn uint(&mut self, value: u64, size: u8) {
        self.extend_from_slice(&value.to_le_bytes()[..size.into()]);
    }

    fn uint_at(&mut self, offset: usize, value: u64, size: u8) -> Result<()> {
        let field = self.get_mut(offset..).and_then(|rest| rest.get_mut(..size.into()));
        field.ok_or(DAMAGED)?.copy_from_slice(&value.to_le_bytes()[..size.into()]);
        Ok(())
    }

    fn uleb(&mut self, value: u64) {
        self.extend_from_slice(leb128::write::Leb128::unsigned(value).bytes());
    }

    fn sleb(&mut self, value: i64) {
        self.extend_from_slice(leb128::write::Leb128::signed(value).bytes());
    }

    fn open_record(&mut self, format: Format) -> OpenRecord {
        let offset = self.len();
        self.resize(offset + usize::from(format.initial_length_size()), 0xff);
        OpenRecord { offset, format }
    }

    fn close_record(&mut self, OpenRecord { offset, format }: OpenRecord) -> Result<()> {
        let (body, size) = (offset + usize::from(format.initial_length_size()), format.word_size());
        self.uint_at(body - usize::from(size), (self.len() - body) as u64, size)
    }
}
