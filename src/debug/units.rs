//! The units of `.debug_info` and `.debug_types`, and their abbreviations.

use super::bytes::{ADDRESS_SIZE, DwarfReader, reader};
use super::sections::{Name, Sections};
use super::{DAMAGED, Result};
use gimli::{Abbreviations, DebugAbbrev, DebugAbbrevOffset, DebugInfo, DebugTypes, UnitHeader};

pub type InfoHeader<'a> = UnitHeader<DwarfReader<'a>>;

pub struct Units<'a> {
    headers: Vec<InfoHeader<'a>>,
    /// The distinct offsets of the tables, in order, and the table at each.
    offsets: Vec<usize>,
    tables: Vec<Abbreviations>,
}

impl<'a> Units<'a> {
    pub fn read(sections: &'a Sections) -> Result<Self> {
        let info = DebugInfo::from(reader(sections.get(Name::Info)?)).units();
        let types = DebugTypes::from(reader(sections.get(Name::Types)?)).units();
        let headers = info.chain(types).collect::<gimli::Result<Vec<_>>>()?;
        if headers.iter().any(|header| header.address_size() != ADDRESS_SIZE) {
            return Err(DAMAGED);
        }
        let mut offsets: Vec<_> =
            headers.iter().map(|header| header.debug_abbrev_offset().0).collect();
        offsets.sort_unstable();
        offsets.dedup();

        // A table ends where the next begins, so that no byte is read twice.
        let section = sections.get(Name::Abbrev)?;
        let ends = offsets.iter().copied().skip(1).chain([section.len()]);
        let tables = offsets.iter().zip(ends).map(|(&start, end)| {
            let table = DebugAbbrev::from(reader(section.get(start..end).ok_or(DAMAGED)?));
            Ok(table.abbreviations(DebugAbbrevOffset(0))?)
        });
        Ok(Units { tables: tables.collect::<Result<_>>()?, headers, offsets })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&InfoHeader<'a>, &Abbreviations)> {
        self.headers.iter().map(|header| {
            let offset = header.debug_abbrev_offset().0;
            (header, &self.tables[self.offsets.partition_point(|&other| other < offset)])
        })
    }
}
