//! Finds the attributes of a unit that hold a code address, or an offset in a section that changes.

use super::abbreviations::NewTable;
use super::bytes::{ADDRESS_SIZE, DwarfReader};
use super::lists::{ListKind, ListPointer};
use super::units::InfoHeader;
use super::{Conversion, DAMAGED, Obstacle, Result};
use gimli::{Abbreviation, Abbreviations, Attribute, AttributeValue as Value, DwAt, DwForm};

/// From AMD's extensions for heterogeneous debugging. It may be a location list.
const DW_AT_LLVM_LANE_PC: DwAt = DwAt(0x3e12);

/// Where an address is stored.
#[derive(Clone, Copy)]
pub enum AddressField {
    /// At this offset in the unit's section.
    Direct(usize),
    /// At this index in the unit's part of `.debug_addr`, which other attributes may share.
    Pooled(usize),
}

/// An entry with `DW_AT_low_pc` and `DW_AT_high_pc`.
pub struct AddressRange {
    pub code: u64,
    pub low: AddressField,
    pub high: High,
}

#[derive(Clone, Copy)]
pub struct High {
    pub offset: usize,
    pub form: DwForm,
    pub value: HighValue,
}

#[derive(Clone, Copy)]
pub enum HighValue {
    Address(AddressField),
    Length(u64),
}

/// Each `usize` without a name is an attribute's offset in the unit's section.
#[derive(Default)]
pub struct Holders<'a> {
    pub abbreviations: NewTable<'a>,
    /// The unit's own low address, from which its lists count.
    pub base: Option<AddressField>,
    pub pool_base: usize,
    pub scopes: Vec<AddressRange>,
    pub starts: Vec<AddressField>,
    pub return_addresses: Vec<AddressField>,
    /// By `ListKind`.
    pub lists: [Vec<ListPointer>; 2],
    /// By `ListKind`, with the old base.
    pub list_bases: [Option<(usize, usize)>; 2],
    /// With the entry's abbreviation code before, and the table's old offset after.
    pub line_tables: Vec<(u64, usize, usize)>,
    /// The offsets in `.debug_macro`.
    pub macro_tables: Vec<usize>,
}

impl<'a> Holders<'a> {
    pub fn find(
        task: &Conversion,
        header: &InfoHeader,
        abbreviations: &'a Abbreviations,
    ) -> Result<Self> {
        let mut holders = Holders::default();
        let mut entries = header.entries_raw(abbreviations, None)?;
        let unit_start = header.offset().0;
        while !entries.is_empty() {
            let is_root = entries.next_offset() == header.root_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            // Attributes can take no bytes at all.
            task.budget.spend(abbreviation.attributes().len())?;
            holders.abbreviations.keep(abbreviation);
            let (mut low, mut high) = (None, None);
            for &specification in abbreviation.attributes() {
                let offset = unit_start + entries.next_offset().0;
                let attribute = entries.read_attribute(specification)?;
                let end = unit_start + entries.next_offset().0;
                match (attribute.name(), slot(&attribute, end)) {
                    (gimli::DW_AT_low_pc, slot) => low = Some(slot.ok_or(DAMAGED)?),
                    (gimli::DW_AT_high_pc, slot) => {
                        let length = || attribute.udata_value().map(HighValue::Length);
                        let value = slot.map(HighValue::Address).or_else(length).ok_or(DAMAGED)?;
                        high = Some(High { offset, form: specification.form(), value });
                    }
                    (gimli::DW_AT_call_return_pc, Some(slot)) => {
                        holders.return_addresses.push(slot)
                    }
                    (_, Some(slot)) => holders.starts.push(slot),
                    (_, None) => holders.note(task, header, abbreviation, &attribute, end)?,
                }
            }
            holders.base = if is_root { low } else { holders.base };
            match (low, high) {
                (Some(low), Some(high)) => {
                    holders.scopes.push(AddressRange { code: abbreviation.code(), low, high })
                }
                (Some(low), None) if abbreviation.tag() == gimli::DW_TAG_GNU_call_site => {
                    holders.return_addresses.push(low)
                }
                (low, _) => holders.starts.extend(low),
            }
        }
        Ok(holders)
    }

    /// Takes in an attribute that is no address, and ends at the offset `end`.
    fn note(
        &mut self,
        task: &Conversion,
        header: &InfoHeader,
        abbreviation: &Abbreviation,
        attribute: &Attribute<DwarfReader>,
        end: usize,
    ) -> Result<()> {
        use ListKind::{Locations, Ranges};
        let (code, name) = (abbreviation.code(), attribute.name());
        let at = end.saturating_sub(header.format().word_size().into());
        let mut list = |kind: ListKind, pointer| self.lists[kind as usize].push(pointer);
        let mut hide = |loss, why| {
            task.draft.warn(loss, Obstacle(why));
            self.abbreviations.hide(code, name)
        };
        match (name, attribute.raw_value()) {
            (_, Value::DebugRngListsIndex(index)) => list(Ranges, ListPointer::Index(index.0)),
            (_, Value::DebugLocListsIndex(index)) => list(Locations, ListPointer::Index(index.0)),
            (_, Value::SecOffset(old)) => match (name, attribute.value()) {
                (_, Value::RangeListsRef(_)) => list(Ranges, ListPointer::Offset { at, old }),
                (_, Value::LocationListsRef(_)) | (DW_AT_LLVM_LANE_PC, _) => {
                    list(Locations, ListPointer::Offset { at, old })
                }
                (gimli::DW_AT_rnglists_base, _) => {
                    self.list_bases[Ranges as usize] = Some((at, old))
                }
                (gimli::DW_AT_loclists_base, _) => {
                    self.list_bases[Locations as usize] = Some((at, old))
                }
                (gimli::DW_AT_addr_base | gimli::DW_AT_GNU_addr_base, _) => self.pool_base = old,
                (gimli::DW_AT_stmt_list, _) => self.line_tables.push((code, at, old)),
                (gimli::DW_AT_macros | gimli::DW_AT_GNU_macros, _) => self.macro_tables.push(old),
                (gimli::DW_AT_macro_info | gimli::DW_AT_str_offsets_base, _) => {}
                _ => hide("an attribute was dropped", "it points at data of an unknown kind")?,
            },
            (gimli::DW_AT_entry_pc | gimli::DW_AT_start_scope, _) => {
                hide("an attribute was dropped", "it is a distance in the old code")?
            }
            (gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name, _) => {
                hide("the link to a `.dwo` file was dropped", "that has the old addresses")?
            }
            _ => {}
        }
        Ok(())
    }
}

/// For an attribute that ends at the offset `end`.
fn slot(attribute: &Attribute<DwarfReader>, end: usize) -> Option<AddressField> {
    match attribute.raw_value() {
        Value::Addr(_) => Some(AddressField::Direct(end - usize::from(ADDRESS_SIZE))),
        Value::DebugAddrIndex(index) => Some(AddressField::Pooled(index.0)),
        _ => None,
    }
}
