//! Patches the entries of `.debug_info` and `.debug_types` where they lie.

use super::bytes::{ADDRESS_SIZE, DwarfWriter, reader};
use super::holders::{AddressField, AddressRange, HighValue, Holders};
use super::lines::LineOffsets;
use super::lists::{ListContext, ListKind, ListSections, UnitLists};
use super::sections::Name;
use super::units::{InfoHeader, Units};
use super::{Conversion, DAMAGED, Obstacle, Result};
use crate::address::Address;
use gimli::{Format, Reader as _};
use std::ops::Range;

/// A section that keeps its layout.
struct Patched<'a> {
    old: &'a [u8],
    new: Vec<u8>,
}

impl<'a> Patched<'a> {
    fn new(task: &Conversion<'a>, name: Name) -> Result<Self> {
        task.sections.get(name).map(|old| Patched { old, new: old.to_vec() })
    }
}

pub fn follow(task: &Conversion, line_offsets: &LineOffsets) -> Result<()> {
    let (mut info, mut types) = (Patched::new(task, Name::Info)?, Patched::new(task, Name::Types)?);
    let (mut pool, mut macros) =
        (Patched::new(task, Name::Addr)?, Patched::new(task, Name::Macro)?);
    let mut is_followed = vec![false; pool.old.len()];
    let mut lists = [ListKind::Ranges, ListKind::Locations].map(ListSections::new);
    let mut abbreviations = Vec::new();
    for (header, table) in Units::read(task.sections)?.iter() {
        let mut holders = Holders::find(task, header, table)?;
        let mut unit = Unit {
            task,
            header,
            entries: if header.debug_info_offset().is_some() { &mut info } else { &mut types },
            pool: &mut pool,
            pool_base: holders.pool_base,
            is_followed: &mut is_followed,
        };
        unit.follow_code(&mut holders, &mut lists)?;
        unit.follow_line_tables(&mut holders, line_offsets)?;
        unit.set_abbreviations(abbreviations.len())?;
        holders.abbreviations.write(header.encoding(), &mut abbreviations)?;
        for &offset in &holders.macro_tables {
            follow_macro_table(&mut macros, offset, line_offsets)?;
        }
    }
    task.draft.replace(Name::Abbrev, abbreviations);
    lists.into_iter().try_for_each(|lists| lists.finish(task))?;
    for (name, section) in
        [(Name::Info, info), (Name::Types, types), (Name::Addr, pool), (Name::Macro, macros)]
    {
        task.draft.replace(name, section.new);
    }
    Ok(())
}

struct Unit<'a, 'b> {
    task: &'a Conversion<'a>,
    header: &'a InfoHeader<'a>,
    entries: &'a mut Patched<'b>,
    pool: &'a mut Patched<'b>,
    pool_base: usize,
    /// By offset in the pool.
    is_followed: &'a mut [bool],
}

impl Unit<'_, '_> {
    fn follow_code(&mut self, holders: &mut Holders, lists: &mut [ListSections; 2]) -> Result<()> {
        let map = self.task.map;
        // A return address must be exact, so it has the first claim on a slot that is shared.
        for &slot in &holders.return_addresses {
            self.set(slot, map.return_address(self.old(slot)?))?;
        }
        for &slot in &holders.starts {
            self.set(slot, map.start(self.old(slot)?))?;
        }
        let mut ranges = Vec::new();
        for scope in &holders.scopes {
            let old = self.old_range(scope)?;
            let start = self.set(scope.low, map.start(old.start))?;
            map.ranges(old.clone(), &mut ranges, &self.task.budget)?;
            let is_set = match &ranges[..] {
                [] => self.set_end(scope, &old, start..start)?,
                [only] if only.start == start => self.set_end(scope, &old, only.clone())?,
                _ => false,
            };
            if !is_set {
                holders.abbreviations.give_ranges(scope.code);
            }
            if !ranges.is_empty() && !ranges.iter().any(|range| range.contains(&start)) {
                holders.abbreviations.give_ranges(scope.code);
                holders.abbreviations.hide(scope.code, gimli::DW_AT_low_pc)?;
            }
        }

        let base = holders.base.map_or(Ok(Address(0)), |slot| self.old(slot))?;
        let context =
            ListContext { encoding: self.header.encoding(), base, pool_base: self.pool_base };
        for (kind, sections) in lists.iter_mut().enumerate() {
            let (pointers, table) = (&holders.lists[kind], holders.list_bases[kind]);
            let mut lists = sections.convert_unit(
                self.task,
                context,
                pointers,
                table,
                &mut self.entries.new,
            )?;
            if kind == ListKind::Ranges as usize {
                self.list_scopes(holders, &mut lists)?;
            }
        }
        Ok(())
    }

    /// Once one entry needs a list of ranges, so do all that share its abbreviation.
    fn list_scopes(&mut self, holders: &Holders, lists: &mut UnitLists) -> Result<()> {
        let (mut ranges, word) = (Vec::new(), self.header.format().word_size());
        let needs_list = |scope: &&AddressRange| holders.abbreviations.has_ranges(scope.code);
        for scope in holders.scopes.iter().filter(needs_list) {
            self.task.map.ranges(self.old_range(scope)?, &mut ranges, &self.task.budget)?;
            self.entries.new.uint_at(scope.high.offset, lists.add(&ranges)? as u64, word)?;
        }
        Ok(())
    }

    fn follow_line_tables(&mut self, holders: &mut Holders, offsets: &LineOffsets) -> Result<()> {
        let word = self.header.format().word_size();
        for &(code, at, old) in &holders.line_tables {
            if let Some(new) = offsets.get(old) {
                self.entries.new.uint_at(at, new as u64, word)?;
            } else {
                self.task.draft.warn("a unit lost its line table", Obstacle("that cannot be read"));
                holders.abbreviations.hide(code, gimli::DW_AT_stmt_list)?;
            }
        }
        Ok(())
    }

    fn set_abbreviations(&mut self, offset: usize) -> Result<()> {
        let format = self.header.format();
        // The version comes before it, and from DWARF 5 on a type and an address size.
        let skip = format.initial_length_size() + if self.header.version() >= 5 { 4 } else { 2 };
        let at = self.header.offset().0 + usize::from(skip);
        self.entries.new.uint_at(at, offset as u64, format.word_size())
    }

    fn pool_offset(&self, index: usize) -> usize {
        self.pool_base.saturating_add(index.saturating_mul(ADDRESS_SIZE.into()))
    }

    fn old(&self, slot: AddressField) -> Result<Address> {
        match slot {
            AddressField::Direct(offset) => address_at(self.entries.old, offset),
            AddressField::Pooled(index) => address_at(self.pool.old, self.pool_offset(index)),
        }
    }

    fn old_range(&self, scope: &AddressRange) -> Result<Range<Address>> {
        let start = self.old(scope.low)?;
        match scope.high.value {
            HighValue::Address(slot) => Ok(start..self.old(slot)?),
            HighValue::Length(length) => Ok(start..Address(start.0.saturating_add(length))),
        }
    }

    /// Returns what the slot holds now, which is not `new` if it has been set before.
    fn set(&mut self, slot: AddressField, new: Address) -> Result<Address> {
        let (section, offset) = match slot {
            AddressField::Direct(offset) => (&mut self.entries.new, offset),
            AddressField::Pooled(index) => {
                let offset = self.pool_offset(index);
                if std::mem::replace(self.is_followed.get_mut(offset).ok_or(DAMAGED)?, true) {
                    return address_at(&self.pool.new, offset);
                }
                (&mut self.pool.new, offset)
            }
        };
        section.uint_at(offset, new.0, ADDRESS_SIZE).map(|()| new)
    }

    /// Whether `DW_AT_high_pc` can end the range `new`.
    fn set_end(
        &mut self,
        scope: &AddressRange,
        old: &Range<Address>,
        new: Range<Address>,
    ) -> Result<bool> {
        let length = new.end.0 - new.start.0;
        let size = match (scope.high.value, scope.high.form) {
            (HighValue::Address(slot), _) => return Ok(self.set(slot, new.end)? == new.end),
            _ if length == old.end.0 - old.start.0 => return Ok(true),
            (_, gimli::DW_FORM_data4) if u32::try_from(length).is_ok() => 4,
            (_, gimli::DW_FORM_data8) => 8,
            _ => return Ok(false),
        };
        self.entries.new.uint_at(scope.high.offset, length, size).map(|()| true)
    }
}

fn address_at(section: &[u8], offset: usize) -> Result<Address> {
    let bytes = section.get(offset..).and_then(<[u8]>::first_chunk).ok_or(DAMAGED)?;
    Ok(Address(u64::from_le_bytes(*bytes)))
}

/// The header of a macro table may point at a line table.
fn follow_macro_table(macros: &mut Patched, offset: usize, lines: &LineOffsets) -> Result<()> {
    const HAS_WIDE_OFFSETS: u8 = 1;
    const HAS_LINE_TABLE: u8 = 2;
    let mut header = reader(macros.old.get(offset..).ok_or(DAMAGED)?);
    let (_version, flags) = (header.read_u16()?, header.read_u8()?);
    if flags & HAS_LINE_TABLE == 0 {
        return Ok(());
    }
    let format = if flags & HAS_WIDE_OFFSETS == 0 { Format::Dwarf32 } else { Format::Dwarf64 };
    let at = macros.old.len() - header.len();
    let new = lines.get(header.read_offset(format)?).ok_or(DAMAGED)?;
    macros.new.uint_at(at, new as u64, format.word_size())
}
