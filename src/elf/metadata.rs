//! The MessagePack note that describes each kernel to the runtime. It can be a third of the file,
//! so it is walked in place, and values are remembered by where they stand.

use super::{CodeObject, LE, limits};
use crate::address::FileOffset;
use crate::error::{Result, malformed};
use object::elf;
use object::read::elf::SectionHeader;
use rmp::Marker;

const NT_AMDGPU_METADATA: u32 = 32;

/// What the metadata says of one kernel.
#[derive(Default)]
pub struct Record<'a> {
    /// The name of the kernel's descriptor.
    pub symbol: &'a [u8],
    /// The text of `.gfx1250_revision`, borrowed from the file.
    pub revision: Option<&'a [u8]>,
    pub vgpr_count: Option<Count>,
    pub sgpr_count: Option<Count>,
    pub scratch_size: Option<Count>,
    pub max_workgroup_size: Option<u32>,
    pub workgroups_per_cluster: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub value: u32,
    pub offset: FileOffset,
    pub encoded_size: usize,
}

/// One metadata note: its section, and its MessagePack bytes.
pub struct Note<'a> {
    pub section: usize,
    pub contents: &'a [u8],
    /// Where the note's header gives the size of `contents`.
    pub size_field: FileOffset,
    /// What `contents` is padded to.
    pub alignment: usize,
}

pub fn notes<'a>(object: &CodeObject<'a>) -> Result<Vec<Note<'a>>> {
    let mut found = Vec::new();
    let is_note = |(_, header): &(usize, &super::Section)| header.sh_type.get(LE) == elf::SHT_NOTE;
    for (section, header) in object.sections.iter().enumerate().filter(is_note) {
        let invalid = |_| malformed(format!("the notes in section {section} are invalid"));
        for note in header.notes(LE, object.bytes).map_err(invalid)?.into_iter().flatten() {
            let note = note.map_err(invalid)?;
            if note.name() == b"AMDGPU" && note.n_type(LE) == NT_AMDGPU_METADATA {
                let alignment = if header.sh_addralign.get(LE) == 8 { 8 } else { 4 };
                // The header is three words, of which this is the second; the name follows it.
                let size_field = FileOffset(FileOffset::of(note.name(), object.bytes).0 - 8);
                found.push(Note { section, contents: note.desc(), size_field, alignment });
            }
        }
    }
    Ok(found)
}

pub fn records<'a>(object: &CodeObject<'a>) -> Result<Vec<Record<'a>>> {
    let mut records = Vec::new();
    for note in notes(object)? {
        let mut reader = NoteReader { file: object.bytes, rest: note.contents };
        let document = reader.document(&mut records);
        limits::ensure(records.len(), limits::KERNEL_RECORDS, "kernels in its metadata")?;
        document.ok_or_else(|| malformed("the kernel metadata is not valid MessagePack"))?;
    }
    Ok(records)
}

/// The value of `amdhsa.target`.
pub struct Target<'a> {
    pub text: &'a str,
    pub encoded: &'a [u8],
}

/// One for each note that has it.
pub fn targets<'a>(object: &CodeObject<'a>) -> Result<Vec<Target<'a>>> {
    let target = |note: Note<'a>| NoteReader { file: object.bytes, rest: note.contents }.target();
    Ok(notes(object)?.into_iter().filter_map(target).collect())
}

struct NoteReader<'a> {
    file: &'a [u8],
    rest: &'a [u8],
}

impl<'a> NoteReader<'a> {
    fn document(&mut self, records: &mut Vec<Record<'a>>) -> Option<()> {
        for _ in 0..rmp::decode::read_map_len(&mut self.rest).ok()? {
            if self.string()? != b"amdhsa.kernels" {
                self.skip()?;
                continue;
            }
            for _ in 0..rmp::decode::read_array_len(&mut self.rest).ok()? {
                records.extend(
                    Some(self.record()?).filter(|r| !r.symbol.is_empty() || r.revision.is_some()),
                );
                if records.len() > limits::KERNEL_RECORDS {
                    return None;
                }
            }
        }
        Some(())
    }

    fn target(&mut self) -> Option<Target<'a>> {
        for _ in 0..rmp::decode::read_map_len(&mut self.rest).ok()? {
            if self.string()? == b"amdhsa.target" {
                let (start, text) = (self.rest, str::from_utf8(self.string()?).ok()?);
                return Some(Target { text, encoded: &start[..start.len() - self.rest.len()] });
            }
            self.skip()?;
        }
        None
    }

    fn record(&mut self) -> Option<Record<'a>> {
        let mut record = Record::default();
        for _ in 0..rmp::decode::read_map_len(&mut self.rest).ok()? {
            match self.string()? {
                b".symbol" => record.symbol = self.string()?,
                b".gfx1250_revision" => record.revision = Some(self.string()?),
                b".vgpr_count" => record.vgpr_count = Some(self.count()?),
                b".sgpr_count" => record.sgpr_count = Some(self.count()?),
                b".private_segment_fixed_size" => record.scratch_size = Some(self.count()?),
                b".max_flat_workgroup_size" => record.max_workgroup_size = Some(self.number()?),
                b".cluster_dims" => {
                    let mut dimensions = 0..rmp::decode::read_array_len(&mut self.rest).ok()?;
                    let product = dimensions
                        .try_fold(1, |all: u32, _| Some(all.saturating_mul(self.number()?)));
                    record.workgroups_per_cluster = Some(product?);
                }
                _ => self.skip()?,
            }
        }
        Some(record)
    }

    fn number(&mut self) -> Option<u32> {
        rmp::decode::read_int(&mut self.rest).ok()
    }

    fn count(&mut self) -> Option<Count> {
        let start = self.rest;
        let value = self.number()?;
        Some(Count {
            value,
            offset: FileOffset::of(start, self.file),
            encoded_size: start.len() - self.rest.len(),
        })
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = rmp::decode::read_str_len(&mut self.rest).ok()?;
        self.rest.split_off(..length as usize)
    }

    fn big_endian(&mut self, size: usize) -> Option<usize> {
        Some(
            self.rest
                .split_off(..size)?
                .iter()
                .fold(0, |value, &byte| value << 8 | usize::from(byte)),
        )
    }

    /// Passes over one value. Counting what is owed, instead of recursing, bounds the stack.
    fn skip(&mut self) -> Option<()> {
        let mut owed: usize = 1;
        while owed != 0 {
            let first = *self.rest.split_off_first()?;
            let (bytes, values) = match first {
                // Short strings and small numbers are nearly all of it.
                0xa0..=0xbf => (usize::from(first & 31), 0),
                ..0x80 => (0, 0),
                _ => self.extent(Marker::from_u8(first))?,
            };
            self.rest = self.rest.get(bytes..)?;
            owed = (owed - 1).checked_add(values)?;
        }
        Some(())
    }

    /// How many bytes, and how many nested values, follow a marker and its length.
    fn extent(&mut self, marker: Marker) -> Option<(usize, usize)> {
        use Marker::*;
        Some(match marker {
            FixPos(_) | FixNeg(_) | Null | True | False => (0, 0),
            FixStr(length) => (length.into(), 0),
            FixArray(length) => (0, length.into()),
            FixMap(length) => (0, 2 * usize::from(length)),
            U8 | I8 => (1, 0),
            U16 | I16 | FixExt1 => (2, 0),
            FixExt2 => (3, 0),
            U32 | I32 | F32 => (4, 0),
            FixExt4 => (5, 0),
            U64 | I64 | F64 => (8, 0),
            FixExt8 => (9, 0),
            FixExt16 => (17, 0),
            Str8 | Bin8 => (self.big_endian(1)?, 0),
            Str16 | Bin16 => (self.big_endian(2)?, 0),
            Str32 | Bin32 => (self.big_endian(4)?, 0),
            Ext8 => (self.big_endian(1)? + 1, 0),
            Ext16 => (self.big_endian(2)? + 1, 0),
            Ext32 => (self.big_endian(4)?.checked_add(1)?, 0),
            Array16 => (0, self.big_endian(2)?),
            Array32 => (0, self.big_endian(4)?),
            Map16 => (0, self.big_endian(2)? * 2),
            Map32 => (0, self.big_endian(4)?.checked_mul(2)?),
            Reserved => return None,
        })
    }
}
