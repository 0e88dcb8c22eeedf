//! Range lists and location lists. They are written anew, with absolute addresses, so that they
//! depend neither on their unit's base nor on `.debug_addr`.

use super::bytes::{ADDRESS_SIZE, DwarfReader, DwarfWriter, reader};
use super::list_section::{IndexTable, ListSection};
use super::sections::Name;
use super::{Conversion, DAMAGED, Result};
use crate::address::Address;
use gimli::{DebugAddr, DebugAddrBase, Encoding, Reader as _};
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Ranges,
    Locations,
}

#[derive(Clone, Copy)]
pub enum ListPointer {
    /// The attribute at `at` holds the offset `old`.
    Offset {
        at: usize,
        old: usize,
    },
    Index(usize),
}

/// What the lists of one unit depend on.
#[derive(Clone, Copy)]
pub struct ListContext {
    pub encoding: Encoding,
    pub base: Address,
    pub pool_base: usize,
}

/// The two sections of one kind: that of DWARF 4 and earlier, and that of DWARF 5.
pub struct ListSections {
    kind: ListKind,
    sections: [ListSection; 2],
}

impl ListKind {
    fn sections(self) -> [Name; 2] {
        match self {
            ListKind::Ranges => [Name::Ranges, Name::RngLists],
            ListKind::Locations => [Name::Loc, Name::LocLists],
        }
    }
}

impl ListSections {
    pub fn new(kind: ListKind) -> Self {
        ListSections { kind, sections: Default::default() }
    }

    pub fn finish(self, task: &Conversion) -> Result<()> {
        for (name, section) in self.kind.sections().into_iter().zip(self.sections) {
            task.draft.replace(name, section.finish()?);
        }
        Ok(())
    }

    /// Converts the lists that a unit points at, and patches the pointers in `entries`. `table` is
    /// the offset of the attribute that locates the table of indices, and its old value.
    pub fn convert_unit<'a>(
        &'a mut self,
        task: &'a Conversion,
        context: ListContext,
        pointers: &[ListPointer],
        table: Option<(usize, usize)>,
        entries: &mut Vec<u8>,
    ) -> Result<UnitLists<'a>> {
        let (kind, encoding) = (self.kind, context.encoding);
        let (generation, word) = (usize::from(encoding.version >= 5), encoding.format.word_size());
        let old_section = task.sections.get(kind.sections()[generation])?;
        let section = &mut self.sections[generation];
        let mut lists = UnitLists { task, kind, context, old_section, section };
        let indices = pointers.iter().filter_map(|pointer| match *pointer {
            ListPointer::Index(index) => Some(index),
            ListPointer::Offset { .. } => None,
        });
        let mut indices: Vec<_> = indices.collect();
        indices.sort_unstable();
        indices.dedup();
        match table.filter(|_| encoding.version >= 5) {
            Some((at, old)) => {
                entries.uint_at(at, lists.convert_table(old, &indices)? as u64, word)?
            }
            None if indices.is_empty() => {}
            None => return Err(DAMAGED),
        }
        let mut converted = BTreeMap::new();
        for &pointer in pointers {
            let ListPointer::Offset { at, old } = pointer else { continue };
            let new = match converted.entry(old) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => *unknown.insert(lists.convert(old)?),
            };
            entries.uint_at(at, new as u64, word)?;
        }
        Ok(lists)
    }
}

/// One unit's part of a section of lists.
pub struct UnitLists<'a> {
    task: &'a Conversion<'a>,
    kind: ListKind,
    context: ListContext,
    old_section: &'a [u8],
    section: &'a mut ListSection,
}

impl UnitLists<'_> {
    /// Returns the offset of a new range list.
    pub fn add(&mut self, ranges: &[Range<Address>]) -> Result<usize> {
        let offset = self.open_list()?;
        ranges.iter().try_for_each(|range| self.entry(range, &[]))?;
        self.close_list();
        Ok(offset)
    }

    fn has_tagged_entries(&self) -> bool {
        self.context.encoding.version >= 5
    }

    /// Converts these lists of the table of indices at `offset`, and returns its new offset. They
    /// follow it in order and without a gap, which GNU `readelf` relies on.
    fn convert_table(&mut self, offset: usize, indices: &[usize]) -> Result<usize> {
        let format = self.context.encoding.format;
        let (header, slots) = self.old_section.split_at_checked(offset).ok_or(DAMAGED)?;
        let count = u32::from_le_bytes(*header.last_chunk().ok_or(DAMAGED)?) as usize;
        let word = usize::from(format.word_size());
        let old = IndexTable { offset, count: count.min(slots.len() / word), format };
        let table = self.section.table_for(old, indices, &self.task.budget)?;
        for &index in indices {
            let distance = reader(&slots[index * word..]).read_offset(format)?;
            let list = self.convert(offset.saturating_add(distance))?;
            self.section.set_index(index, list)?;
        }
        Ok(table)
    }

    fn open_list(&mut self) -> Result<usize> {
        const FRAMING: usize = 4 * ADDRESS_SIZE as usize;
        self.task.budget.spend(FRAMING)?;
        if self.has_tagged_entries() {
            self.section.ensure_header(self.context.encoding.format, &self.task.budget)?;
        }
        let offset = self.section.bytes.len();
        if !self.has_tagged_entries() {
            // This selects the base address 0.
            self.section.bytes.uint(u64::MAX, ADDRESS_SIZE);
            self.section.bytes.uint(0, ADDRESS_SIZE);
        }
        Ok(offset)
    }

    fn close_list(&mut self) {
        let size = if self.has_tagged_entries() { 1 } else { 2 * usize::from(ADDRESS_SIZE) };
        self.section.bytes.resize(self.section.bytes.len() + size, 0);
    }

    fn entry(&mut self, range: &Range<Address>, expression: &[u8]) -> Result<()> {
        self.task.budget.spend(2 * usize::from(ADDRESS_SIZE) + expression.len())?;
        if self.has_tagged_entries() {
            self.section.bytes.push(match self.kind {
                ListKind::Ranges => gimli::DW_RLE_start_length.0,
                ListKind::Locations => gimli::DW_LLE_start_length.0,
            });
            self.section.bytes.uint(range.start.0, ADDRESS_SIZE);
            self.section.bytes.uleb(range.end.0 - range.start.0);
        } else {
            self.section.bytes.uint(range.start.0, ADDRESS_SIZE);
            self.section.bytes.uint(range.end.0, ADDRESS_SIZE);
        }
        if self.kind == ListKind::Locations {
            self.expression(expression);
        }
        Ok(())
    }

    fn expression(&mut self, expression: &[u8]) {
        if self.has_tagged_entries() {
            self.section.bytes.uleb(expression.len() as u64);
        } else {
            self.section.bytes.uint(expression.len() as u64, 2);
        }
        self.section.bytes.extend_from_slice(expression);
    }

    /// Returns the new offset of the list at `old`.
    fn convert(&mut self, old: usize) -> Result<usize> {
        let offset = self.open_list()?;
        if let Err(problem) = self.convert_entries(old) {
            self.task.budget.check()?;
            self.task.draft.warn("a list of ranges or locations was cut short", problem);
        }
        self.close_list();
        Ok(offset)
    }

    fn convert_entries(&mut self, offset: usize) -> Result<()> {
        let (task, ListContext { encoding, base, pool_base }) = (self.task, self.context);
        let pool = DebugAddr::from(reader(task.sections.get(Name::Addr)?));
        let (section, pool_base) = (reader(self.old_section), DebugAddrBase(pool_base));
        let mut ranges = Vec::new();
        let mut follow = |lists: &mut Self, old: gimli::Range, expression: &[u8]| {
            task.map.ranges(Address(old.begin)..Address(old.end), &mut ranges, &task.budget)?;
            ranges.iter().try_for_each(|range| lists.entry(range, expression))
        };
        // Entries are taken raw, since those that yield nothing must be paid for too.
        if self.kind == ListKind::Ranges {
            let offset = gimli::RangeListsOffset(offset);
            let mut list = gimli::RangeLists::<DwarfReader>::new(section.into(), section.into())
                .ranges(offset, encoding, base.0, &pool, pool_base)?;
            while let Some(raw) = list.next_raw()? {
                task.budget.spend(1)?;
                list.convert_raw(raw)?.map_or(Ok(()), |range| follow(self, range, &[]))?;
            }
            return Ok(());
        }
        let offset = gimli::LocationListsOffset(offset);
        let mut list = gimli::LocationLists::<DwarfReader>::new(section.into(), section.into())
            .locations(offset, encoding, base.0, &pool, pool_base)?;
        while let Some(raw) = list.next_raw()? {
            task.budget.spend(1)?;
            if let gimli::RawLocListEntry::DefaultLocation { data } = raw {
                task.budget.spend(data.0.len())?;
                self.section.bytes.push(gimli::DW_LLE_default_location.0);
                self.expression(&data.0);
            } else if let Some(entry) = list.convert_raw(raw)? {
                follow(self, entry.range, &entry.data.0)?;
            }
        }
        Ok(())
    }
}
