//! A read-only view of a host file's headers.

use crate::address::Address;
use crate::container::fields::Fields;
use crate::elf::{Header, LE, Section, Segment, Strings};
use crate::error::{Result, malformed};
use object::read::elf::{FileHeader, SectionHeader};
use object::{elf, pod};
use std::ops::Range;

/// The section of the bundles, and the start of the name of any that we add.
pub const BUNDLE_SECTION: &str = ".hip_fatbin";
/// Real files have about a dozen. Every address is looked up in all of them.
const MAX_SEGMENTS: usize = 1024;

pub struct Host<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub segments: &'a [Segment],
    /// A file that runs need have none.
    pub sections: &'a [Section],
    pub names: Strings<'a>,
}

impl<'a> Host<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let invalid =
            |what| malformed(format!("the host file is truncated, or its {what} invalid"));
        let (header, _) = pod::from_bytes::<Header>(bytes).map_err(|()| invalid("header is"))?;
        let segments = header.program_headers(LE, bytes).ok();
        let segments = segments.filter(|segments| segments.len() <= MAX_SEGMENTS);
        let segments = segments.ok_or_else(|| invalid("program headers are"))?;
        let sections =
            header.section_headers(LE, bytes).map_err(|_| invalid("section headers are"))?;
        let names = header.shstrndx(LE, bytes).ok().and_then(|index| sections.get(index as usize));
        let names = Strings(names.and_then(|names| names.data(LE, bytes).ok()).unwrap_or_default());
        Ok(Host { bytes, header, segments, sections, names })
    }

    pub fn has_name(&self, section: &Section, start: &str) -> bool {
        let name = self.names.0.get(section.sh_name.get(LE) as usize..);
        name.is_some_and(|name| name.starts_with(start.as_bytes()))
    }

    /// Empty for a section with no bytes in the file.
    pub fn extent(&self, section: &Section) -> Result<Range<usize>> {
        let (offset, size) = section.file_range(LE).unwrap_or_default();
        self.fields().range(offset, size)
    }

    /// The sections whose names start so, by index. They do not overlap.
    pub fn extents(&self, name: &str) -> Result<Vec<(usize, Range<usize>)>> {
        let named = self.sections.iter().enumerate().filter(|(_, it)| self.has_name(it, name));
        let extents = named.map(|(index, section)| Ok((index, self.extent(section)?)));
        let extents = extents.collect::<Result<Vec<_>>>()?;
        self.fields().require_disjoint(extents.iter().map(|(_, extent)| extent.clone()))?;
        Ok(extents)
    }

    pub fn symbol_tables(&self) -> impl Iterator<Item = &'a Section> {
        let table = |kind| self.sections.iter().find(|section| section.sh_type.get(LE) == kind);
        [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(table)
    }

    pub fn fields(&self) -> Fields<'a> {
        Fields::new("host file", self.bytes)
    }

    pub fn loads(&self) -> impl Iterator<Item = &'a Segment> + use<'a> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }

    /// The bytes of the file from `address` to the end of its segment.
    pub fn loaded_from(&self, address: Address) -> Option<Range<usize>> {
        self.loads().find_map(|load| {
            let whole = self.fields().range(load.p_offset.get(LE), load.p_filesz.get(LE)).ok()?;
            let skip = address.0.checked_sub(load.p_vaddr.get(LE))?;
            (skip < whole.len() as u64).then(|| whole.start + skip as usize..whole.end)
        })
    }
}
