//! How the last executable section can get more room, and what that does to the loaded image.

use super::Input;
use crate::address::Address;
use crate::elf::{CodeObject, CodeSection, LE, Section, Segment};
use crate::expand::Fixup;
use object::elf;
use std::ops::Range;

/// The hardware fetches ahead of the last instruction, and faults outside the image.
const GUARD: u32 = 384;
const MIN_PAGE: u64 = 1 << 12;
const MAX_PAGE: u64 = 1 << 21;
/// More than any input can need.
const UNLIMITED: i64 = 1 << 48;

/// The output's loaded image.
pub struct LoadedImage {
    /// The last executable section.
    pub text: Range<Address>,
    /// By how much everything above it has moved up.
    pub push: u64,
    /// A second executable section, above everything. Mostly it is empty.
    pub annex: Range<Address>,
    pub end: Address,
    /// A segment's address and file offset must agree modulo this.
    pub page: u64,
}

pub(super) struct Room {
    old: LoadedImage,
    /// Where the next thing starts.
    ceiling: Address,
    /// Whether code can refer to nothing that lies above.
    can_push: bool,
    /// Whether all code lies in one section, which has a segment to itself.
    pub can_lift: bool,
}

impl LoadedImage {
    pub fn unchanged(object: &CodeObject) -> LoadedImage {
        let alignments =
            object.loads().map(|load| load.p_align.get(LE)).filter(|it| it.is_power_of_two());
        let (page, end) = (alignments.fold(MIN_PAGE, u64::max).min(MAX_PAGE), object.image_end());
        let text = object.code.last().map_or(end..end, |section| section.address..section.end());
        LoadedImage { text, push: 0, annex: end.align_up(page)..end.align_up(page), end, page }
    }
}

impl Room {
    pub fn new(input: Input) -> Room {
        let (object, old) = (input.object, LoadedImage::unchanged(input.object));
        let Some(own) = object.code.last().and_then(|section| segment_ending_with(object, section))
        else {
            return Room { ceiling: old.text.end, can_push: false, can_lift: false, old };
        };
        let above = object
            .loads()
            .map(|load| Address(load.p_vaddr.get(LE)))
            .filter(|&start| start >= old.text.end);
        let ceiling = above.min().unwrap_or(old.text.end);
        Room {
            ceiling,
            can_push: is_unreferenced(input, ceiling..old.end),
            can_lift: object.code.len() == 1 && own.p_vaddr.get(LE) == old.text.start.0,
            old,
        }
    }

    /// What the section can gain at its end.
    pub fn beyond_text(&self) -> Range<Address> {
        let end = self.old.text.end;
        end..if self.can_push {
            end.offset(UNLIMITED)
        } else {
            Address(self.ceiling.0.saturating_sub(GUARD.into()) & !3)
        }
    }

    /// Where a second section would start, if the first cannot grow without limit.
    pub fn annex(&self) -> Option<Address> {
        (!self.can_push).then_some(self.old.annex.start)
    }

    /// The section's room if it moves above everything else.
    pub fn lifted(&self) -> Range<Address> {
        let start = Address(self.old.annex.start.0 + self.old.text.start.0 % self.old.page);
        start..start.offset(UNLIMITED)
    }

    /// The image in which the section's new code ends at `used`, and the annex's at `annex_used`.
    pub fn image(self, is_lifted: bool, used: Address, annex_used: Option<Address>) -> LoadedImage {
        let (old, guarded) = (&self.old, used + GUARD);
        let (text, push) = match (is_lifted, self.can_push) {
            (true, _) => (
                self.lifted().start
                    ..guarded.max(self.lifted().start.offset(old.text.end - old.text.start)),
                0,
            ),
            (false, true) => (
                old.text.start..guarded.max(old.text.end),
                ((guarded - self.ceiling).max(0) as u64).next_multiple_of(old.page),
            ),
            (false, false) => (
                old.text.start
                    ..guarded.clamp(old.text.end, Address(self.ceiling.0 & !3).max(old.text.end)),
                0,
            ),
        };
        let end = text.end.max(Address(old.end.0 + if old.end > old.text.end { push } else { 0 }));
        let start = end.align_up(old.page);
        let annex =
            start..annex_used.filter(|&used| used > start).map_or(start, |used| used + GUARD);
        LoadedImage {
            text,
            push,
            end: if annex.is_empty() { end } else { annex.end },
            annex,
            page: old.page,
        }
    }
}

/// The one segment that loads the section, if it ends there and nothing else lies across that end.
fn segment_ending_with<'a>(object: &CodeObject<'a>, section: &CodeSection) -> Option<&'a Segment> {
    let end = section.end().0;
    let file_end = object.sections[section.index].sh_offset.get(LE) + section.bytes.len() as u64;
    let holds = |start: u64, size: u64, end: u64| start < end && end - start <= size;
    let mut around = object.segments.iter().filter(|it| {
        holds(it.p_vaddr.get(LE), it.p_memsz.get(LE), end)
            || holds(it.p_offset.get(LE), it.p_filesz.get(LE), file_end)
    });
    let own = around.next().filter(|_| around.next().is_none())?;
    let ends_there =
        [own.p_filesz, own.p_memsz].iter().all(|size| own.p_vaddr.get(LE) + size.get(LE) == end);
    ends_there.then_some(own)
}

/// Whether `range` holds only what the loader reads, and the byte that names a HIP compilation unit.
fn is_unreferenced(input: Input, range: Range<Address>) -> bool {
    let object = input.object;
    let unit_ids = |index: usize| {
        let Some(table) = object.symbol_tables.first() else { return 0 };
        let own =
            table.symbols.iter().filter(|symbol| usize::from(symbol.st_shndx.get(LE)) == index);
        let ids = own.filter(|symbol| {
            table
                .names
                .0
                .get(symbol.st_name.get(LE) as usize..)
                .is_some_and(|it| it.starts_with(b"__hip_cuid_"))
        });
        ids.count() as u64
    };
    let is_above = |section: &Section| {
        section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0
            && section.sh_size.get(LE) != 0
            && section.sh_addr.get(LE) >= range.start.0
    };
    let is_inert = |(index, section): (usize, &Section)| match (
        section.sh_type.get(LE),
        object.section_names.get(section.sh_name.get(LE)),
    ) {
        (elf::SHT_DYNAMIC, _) | (elf::SHT_NOBITS, b".relro_padding") => true,
        (elf::SHT_NOBITS, b".bss") => section.sh_size.get(LE) == unit_ids(index),
        _ => false,
    };
    let stored = object.relocations.iter().flat_map(|it| [Some(it.place), it.target]).flatten();
    let computed =
        input.fragments.iter().flat_map(|it| it.all_fixups()).filter_map(|fixup| match fixup {
            Fixup::Sum(pointer) => Some(pointer.old),
            _ => None,
        });
    object.sections.iter().enumerate().filter(|it| is_above(it.1)).all(is_inert)
        && !stored.chain(computed).any(|it| range.contains(&it))
}
