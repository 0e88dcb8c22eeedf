//! A unit's new abbreviations. An entry cannot change its size, but its abbreviation can give its
//! bytes another meaning.

use super::bytes::DwarfWriter;
use super::{DAMAGED, Obstacle, Result};
use gimli::{Abbreviation, DwAt, DwForm, Encoding};
use std::collections::BTreeMap;

/// Vendor attributes that nobody has claimed, and that readers therefore skip.
const UNCLAIMED: std::ops::RangeInclusive<u16> = 0x3f80..=0x3fdf;

#[derive(Default)]
pub struct NewTable<'a>(BTreeMap<u64, Changed<'a>>);

struct Changed<'a> {
    old: &'a Abbreviation,
    has_ranges: bool,
    hidden: Vec<DwAt>,
}

impl<'a> NewTable<'a> {
    pub fn keep(&mut self, old: &'a Abbreviation) {
        self.0.entry(old.code()).or_insert(Changed { old, has_ranges: false, hidden: Vec::new() });
    }

    /// Takes an attribute from every entry with the abbreviation `code`.
    pub fn hide(&mut self, code: u64, name: DwAt) -> Result<()> {
        let hidden = &mut self.0.get_mut(&code).ok_or(DAMAGED)?.hidden;
        if !hidden.contains(&name) {
            hidden.push(name);
        }
        if hidden.len() < UNCLAIMED.len() { Ok(()) } else { Err(DAMAGED) }
    }

    /// Makes the bytes of `DW_AT_high_pc` the offset of a range list, and `DW_AT_low_pc` the entry.
    pub fn give_ranges(&mut self, code: u64) {
        self.0.entry(code).and_modify(|changed| changed.has_ranges = true);
    }

    pub fn has_ranges(&self, code: u64) -> bool {
        self.0.get(&code).is_some_and(|changed| changed.has_ranges)
    }

    pub fn write(&self, encoding: Encoding, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.values().try_for_each(|changed| changed.write(encoding, bytes))?;
        bytes.push(0);
        Ok(())
    }
}

impl Changed<'_> {
    fn write(&self, encoding: Encoding, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.uleb(self.old.code());
        bytes.uleb(self.old.tag().0.into());
        bytes.push(self.old.has_children().into());
        let has_entry = self.old.attributes().iter().any(|old| old.name() == gimli::DW_AT_entry_pc);
        // A unit's low address is also the base of its lists.
        let is_unit = matches!(
            self.old.tag(),
            gimli::DW_TAG_compile_unit | gimli::DW_TAG_partial_unit | gimli::DW_TAG_skeleton_unit
        );
        let mut unclaimed = UNCLAIMED.map(DwAt);
        let mut filler = || unclaimed.next().ok_or(DAMAGED);
        for old in self.old.attributes() {
            let mut put = |name: DwAt, form: DwForm| {
                bytes.uleb(name.0.into());
                bytes.uleb(form.0.into());
            };
            match old.name() {
                name if self.hidden.contains(&name) => put(filler()?, old.form()),
                gimli::DW_AT_low_pc if self.has_ranges && !is_unit => {
                    put(if has_entry { filler()? } else { gimli::DW_AT_entry_pc }, old.form())
                }
                gimli::DW_AT_high_pc if self.has_ranges => {
                    let (form, is_longer) = offset_in_place_of(old.form(), encoding)?;
                    put(gimli::DW_AT_ranges, form);
                    if is_longer {
                        put(filler()?, gimli::DW_FORM_data4);
                    }
                }
                name => put(name, old.form()),
            }
            old.implicit_const_value().into_iter().for_each(|value| bytes.sleb(value));
        }
        bytes.extend_from_slice(&[0, 0]);
        Ok(())
    }
}

/// The form of a section offset, and whether `old` takes four bytes more.
fn offset_in_place_of(old: DwForm, encoding: Encoding) -> Result<(DwForm, bool)> {
    let form = match (encoding.version, encoding.format.word_size()) {
        (4.., _) => gimli::DW_FORM_sec_offset,
        (_, 4) => gimli::DW_FORM_data4,
        _ => gimli::DW_FORM_data8,
    };
    match (old, encoding.format.word_size()) {
        (gimli::DW_FORM_data4, 4) => Ok((form, false)),
        (gimli::DW_FORM_data8 | gimli::DW_FORM_addr, size) => Ok((form, size == 4)),
        _ => Err(Obstacle("a scope's `DW_AT_high_pc` is too short to become `DW_AT_ranges`")),
    }
}
