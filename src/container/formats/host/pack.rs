//! Finds room for the new bundles. No section of the host moves.
//!
//! If each fits where it was, it stays there. Otherwise the bundles of a section close ranks. If
//! they still do not fit, all go to a new segment: tools that read bundles know only one section.

use super::file::{BUNDLE_SECTION, Host};
use super::grow::Growth;
use super::overlap;
use super::slots::BundleSlot;
use crate::address::Address;
use crate::container::content::Loaded;
use crate::container::span::BUNDLE_ALIGNMENT;
use crate::elf::{LE, Symbol};
use crate::error::{Error, Result};
use crate::pipeline::Buffer;
use object::{elf, pod};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
enum Spot {
    /// This offset of the file, in the bundle's old section.
    Home(usize),
    /// This offset of the new segment.
    Spilled(usize),
}

struct SlotContents<'a> {
    slot: &'a BundleSlot,
    bytes: &'a [u8],
    is_new: bool,
    spot: Spot,
}

impl SlotContents<'_> {
    fn old(&self) -> Range<usize> {
        self.slot.span.range.clone()
    }

    fn can_move(&self) -> bool {
        self.slot.span.is_known() && !self.slot.wrappers.is_empty()
    }

    /// Whether it can go along with all the rest. One of a later version takes its padding with it.
    fn can_follow(&self) -> bool {
        self.can_move() || !self.slot.wrappers.is_empty() && self.slot.home.is_some()
    }

    fn has_moved(&self) -> bool {
        self.spot != Spot::Home(self.old().start)
    }
}

pub fn bundles(host: &Host, slots: &[BundleSlot], outputs: &[Option<Loaded>]) -> Result<Buffer> {
    overlap::require_none(host, slots, outputs.iter().map(Option::is_some))?;
    let bundles = slots.iter().zip(outputs).map(|(slot, new)| SlotContents {
        slot,
        bytes: new.as_deref().unwrap_or(&host.bytes[slot.span.range.clone()]),
        is_new: new.is_some(),
        spot: Spot::Home(slot.span.range.start),
    });
    let mut bundles: Vec<_> = bundles.collect();
    bundles.sort_by_key(|bundle| bundle.old().start);

    let (mut spilled, mut emptied) = (0, None);
    let share_a_home =
        |a: &SlotContents, b: &SlotContents| a.slot.home.is_some() && a.slot.home == b.slot.home;
    let starts: Vec<_> = bundles.iter().map(|bundle| bundle.old().start).collect();
    for group in bundles.chunk_by_mut(share_a_home) {
        let (home, last) = (group[0].slot.home, group[group.len() - 1].old());
        let end = home.map_or(Ok(last.clone()), |home| host.extent(&host.sections[home]))?.end;
        let next = starts.get(starts.partition_point(|&start| start <= last.start));
        arrange(group, next.map_or(end, |&next| next.min(end)), &mut spilled)?;
    }
    // The first release left some files with their bundles in two sections.
    let is_split =
        bundles.chunk_by(share_a_home).filter(|it| it[0].slot.home.is_some()).count() > 1;
    if (spilled != 0 || is_split) && bundles.iter().all(SlotContents::can_follow) {
        emptied = host
            .sections
            .iter()
            .position(|it| host.names.get(it.sh_name.get(LE)) == BUNDLE_SECTION.as_bytes());
        spilled = 0;
        for bundle in &mut bundles {
            let start = spilled.next_multiple_of(BUNDLE_ALIGNMENT);
            (bundle.spot, spilled) = (Spot::Spilled(start), start + bundle.bytes.len());
        }
    }
    let growth = (spilled != 0).then(|| Growth::new(host, spilled, emptied)).transpose()?;
    write(host, &bundles, growth.as_ref())
}

/// Gives a spot to the bundles of one section, which ends at `end`.
fn arrange(group: &mut [SlotContents], end: usize, spilled: &mut usize) -> Result<()> {
    let next_starts = group.iter().skip(1).map(|bundle| bundle.old().start).chain([end]);
    if group.iter().zip(next_starts).all(|(it, next)| it.old().start + it.bytes.len() <= next) {
        return Ok(());
    }
    // Each bundle must end before the next one that cannot move.
    let mut limits = vec![end; group.len()];
    for index in (1..group.len()).rev() {
        let bundle = &group[index];
        limits[index - 1] = if bundle.can_move() { limits[index] } else { bundle.old().start };
    }
    let (first, mut used) = (group[0].old().start, 0usize);
    for (bundle, limit) in group.iter_mut().zip(limits) {
        let start = match bundle.can_move() {
            true => first + used.next_multiple_of(BUNDLE_ALIGNMENT),
            false => bundle.old().start,
        };
        if start + bundle.bytes.len() <= limit {
            (bundle.spot, used) = (Spot::Home(start), start + bundle.bytes.len() - first);
        } else if bundle.can_move() {
            let start = spilled.next_multiple_of(BUNDLE_ALIGNMENT);
            (bundle.spot, *spilled) = (Spot::Spilled(start), start + bundle.bytes.len());
        } else {
            return Err(Error::TooLarge(format!(
                "the bundle at offset {start:#x} outgrows its place, and cannot move since no \
                 HIP wrapper points at it; rewrite it before it is linked in"
            )));
        }
    }
    Ok(())
}

fn write(host: &Host, bundles: &[SlotContents], growth: Option<&Growth>) -> Result<Buffer> {
    let mut file = Buffer::zeroed(growth.map_or(host.bytes.len(), |growth| growth.file_size))?;
    file[..host.bytes.len()].copy_from_slice(host.bytes);
    let changed = || bundles.iter().filter(|bundle| bundle.is_new || bundle.has_moved());
    // No B0 code stays behind, for a tool or a stray pointer to find.
    changed().for_each(|bundle| file[bundle.old()].fill(0));
    let mut moves = BTreeMap::new();
    for bundle in changed() {
        let old = bundle.slot.wrappers.first().map_or(Address(0), |wrapper| wrapper.target);
        let (offset, address, section) = match (bundle.spot, growth) {
            (Spot::Spilled(start), Some(growth)) => {
                (growth.offset.0 + start, growth.address.offset(start as i64), growth.section)
            }
            (Spot::Home(start) | Spot::Spilled(start), _) => {
                (start, old.offset(start as i64 - bundle.old().start as i64), None)
            }
        };
        file[offset..][..bundle.bytes.len()].copy_from_slice(bundle.bytes);
        if bundle.has_moved() {
            bundle.slot.wrappers.iter().for_each(|wrapper| wrapper.aim(host, &mut file, address));
        }
        if let Some(home) = bundle.slot.home {
            moves.insert((home, old), (section, address, bundle.bytes.len()));
        }
    }
    follow_symbols(host, &mut file, &moves)?;
    growth.iter().for_each(|growth| growth.write(&mut file));
    Ok(file)
}

/// From a section and an address to the new section if it is another, the address and the size.
type Moves = BTreeMap<(usize, Address), (Option<u16>, Address, usize)>;

/// A bundle has a symbol such as `__hip_fatbin` if device code was linked across files.
fn follow_symbols(host: &Host, file: &mut [u8], moves: &Moves) -> Result<()> {
    for table in host.symbol_tables() {
        let symbols = pod::slice_from_all_bytes_mut::<Symbol>(&mut file[host.extent(table)?]);
        for symbol in symbols.unwrap_or_default() {
            let place = (symbol.st_shndx.get(LE).into(), Address(symbol.st_value.get(LE)));
            let moved = moves.get(&place).filter(|_| symbol.st_type() != elf::STT_SECTION);
            let Some(&(section, address, size)) = moved else { continue };
            symbol.st_value.set(LE, address.0);
            section.iter().for_each(|&section| symbol.st_shndx.set(LE, section));
            if symbol.st_size.get(LE) != 0 {
                symbol.st_size.set(LE, size as u64);
            }
        }
    }
    Ok(())
}
