//! Range lists and location lists. They are written anew, with absolute addresses, so that they
//! depend neither on their unit's base nor on `.debug_addr`.

use super::bytes::{ADDRESS_SIZE, OpenRecord, Reader, Writer, reader};
use super::sections::Name;
use super::{DAMAGED, Result, Task};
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
    bytes: [Vec<u8>; 2],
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
        ListSections { kind, bytes: Default::default() }
    }

    pub fn finish(self, task: &Task) {
        for (name, bytes) in self.kind.sections().into_iter().zip(self.bytes) {
            task.draft.replace(name, bytes);
        }
    }

    /// Converts the lists that a unit points at, and patches the pointers in `entries`. `table` is
    /// the offset of the attribute that locates the table of indices, and its old value.
    pub fn convert_unit<'a>(
        &'a mut self,
        task: &'a Task,
        context: ListContext,
        pointers: &[ListPointer],
        table: Option<(usize, usize)>,
        entries: &mut Vec<u8>,
    ) -> Result<UnitLists<'a>> {
        let (kind, encoding) = (self.kind, context.encoding);
        let (generation, word) = (usize::from(encoding.version >= 5), encoding.format.word_size());
        let old_section = task.sections.get(kind.sections()[generation])?;
        let bytes = &mut self.bytes[generation];
        let mut lists = UnitLists { task, kind, context, old_section, bytes, header: None };
        let indices = pointers.iter().filter_map(|pointer| match pointer {
            ListPointer::Index(index) => Some(index.saturating_add(1)),
            ListPointer::Offset { .. } => None,
        });
        match (table.filter(|_| encoding.version >= 5), indices.max()) {
            (Some((at, old)), count) => {
                let new = lists.convert_table(old, count.unwrap_or(0))?;
                entries.uint_at(at, new as u64, word)?;
            }
            (None, Some(_)) => return Err(DAMAGED),
            (None, None) => {}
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
    task: &'a Task<'a>,
    kind: ListKind,
    context: ListContext,
    old_section: &'a [u8],
    bytes: &'a mut Vec<u8>,
    header: Option<OpenRecord>,
}

impl UnitLists<'_> {
    /// Returns the offset of a new range list.
    pub fn add(&mut self, ranges: &[Range<Address>]) -> Result<usize> {
        let offset = self.open_list()?;
        ranges.iter().try_for_each(|range| self.entry(range, &[]))?;
        self.close_list();
        Ok(offset)
    }

    pub fn finish(self) -> Result<()> {
        self.header.map_or(Ok(()), |header| self.bytes.close_record(header))
    }

    fn has_tagged_entries(&self) -> bool {
        self.context.encoding.version >= 5
    }

    /// Converts the first `count` lists of the table of indices at `old`, and returns its new offset.
    /// They follow it in order and without a gap, which GNU `readelf` relies on.
    fn convert_table(&mut self, old: usize, count: usize) -> Result<usize> {
        let (format, table) = (self.context.encoding.format, self.write_header(count)?);
        let mut old_table = reader(self.old_section.get(old..).ok_or(DAMAGED)?);
        for slot in (table..).step_by(format.word_size().into()).take(count) {
            let list = self.convert(old.saturating_add(old_table.read_offset(format)?))?;
            self.bytes.uint_at(slot, (list - table) as u64, format.word_size())?;
        }
        Ok(table)
    }

    /// Returns the offset of the table of indices, which is still to be filled.
    fn write_header(&mut self, index_count: usize) -> Result<usize> {
        let Encoding { format, version, .. } = self.context.encoding;
        let table_size = index_count.saturating_mul(format.word_size().into());
        self.task.budget.spend(table_size)?;
        self.header = Some(self.bytes.open_record(format));
        self.bytes.uint(version.into(), 2);
        self.bytes.extend_from_slice(&[ADDRESS_SIZE, 0]);
        self.bytes.uint(index_count as u64, 4);
        let table = self.bytes.len();
        self.bytes.resize(table + table_size, 0);
        Ok(table)
    }

    fn open_list(&mut self) -> Result<usize> {
        const FRAMING: usize = 4 * ADDRESS_SIZE as usize;
        self.task.budget.spend(FRAMING)?;
        if self.has_tagged_entries() && self.header.is_none() {
            self.write_header(0)?;
        }
        let offset = self.bytes.len();
        if !self.has_tagged_entries() {
            // This selects the base address 0.
            self.bytes.uint(u64::MAX, ADDRESS_SIZE);
            self.bytes.uint(0, ADDRESS_SIZE);
        }
        Ok(offset)
    }

    fn close_list(&mut self) {
        let size = if self.has_tagged_entries() { 1 } else { 2 * usize::from(ADDRESS_SIZE) };
        self.bytes.resize(self.bytes.len() + size, 0);
    }

    fn entry(&mut self, range: &Range<Address>, expression: &[u8]) -> Result<()> {
        self.task.budget.spend(2 * usize::from(ADDRESS_SIZE) + expression.len())?;
        if self.has_tagged_entries() {
            self.bytes.push(match self.kind {
                ListKind::Ranges => gimli::DW_RLE_start_length.0,
                ListKind::Locations => gimli::DW_LLE_start_length.0,
            });
            self.bytes.uint(range.start.0, ADDRESS_SIZE);
            self.bytes.uleb(range.end.0 - range.start.0);
        } else {
            self.bytes.uint(range.start.0, ADDRESS_SIZE);
            self.bytes.uint(range.end.0, ADDRESS_SIZE);
        }
        if self.kind == ListKind::Locations {
            self.expression(expression);
        }
        Ok(())
    }

    fn expression(&mut self, expression: &[u8]) {
        if self.has_tagged_entries() {
            self.bytes.uleb(expression.len() as u64);
        } else {
            self.bytes.uint(expression.len() as u64, 2);
        }
        self.bytes.extend_from_slice(expression);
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
            let mut list = gimli::RangeLists::<Reader>::new(section.into(), section.into())
                .ranges(offset, encoding, base.0, &pool, pool_base)?;
            while let Some(raw) = list.next_raw()? {
                task.budget.spend(1)?;
                list.convert_raw(raw)?.map_or(Ok(()), |range| follow(self, range, &[]))?;
            }
            return Ok(());
        }
        let offset = gimli::LocationListsOffset(offset);
        let mut list = gimli::LocationLists::<Reader>::new(section.into(), section.into())
            .locations(offset, encoding, base.0, &pool, pool_base)?;
        while let Some(raw) = list.next_raw()? {
            task.budget.spend(1)?;
            if let gimli::RawLocListEntry::DefaultLocation { data } = raw {
                task.budget.spend(data.0.len())?;
                self.bytes.push(gimli::DW_LLE_default_location.0);
                self.expression(&data.0);
            } else if let Some(entry) = list.convert_raw(raw)? {
                follow(self, entry.range, &entry.data.0)?;
            }
        }
        Ok(())
    }
}
