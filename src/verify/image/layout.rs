//! The file's header, segments and sections, as the ROCm loader needs them.

use super::{Comparison, name_of, section_named};
use crate::address::Address;
use crate::elf::{CodeObject, LE, Section, Segment};
use object::{elf, pod};

/// What a well-formed object does, and the words for one that does not.
type Requirement = (fn(&CodeObject) -> bool, &'static str);

const DEMANDS: [Requirement; 10] = [
    (
        ends_with_the_highest_segment,
        "the last loaded segment is not the highest, so the loader allocates too little",
    ),
    (has_disjoint_segments, "two loaded segments overlap"),
    (
        |object| object.loads().all(|it| it.p_filesz.get(LE) <= it.p_memsz.get(LE)),
        "a segment holds more than it has room for",
    ),
    (
        |object| object.sections.iter().skip(1).all(|it| it.sh_type.get(LE) != elf::SHT_NULL),
        "a section has no type, which crashes the loader",
    ),
    (
        lies_within_its_computed_length,
        "part of the file lies after the section headers, where the runtime cuts it off",
    ),
    (has_sections_in_their_segments, "a section is not where its segment puts it"),
    (has_room_for_its_variables, "no segment makes room for `.bss`"),
    (
        |object| describes(object, elf::PT_NOTE, elf::SHT_NOTE),
        "the note's segment and section disagree",
    ),
    (
        |object| describes(object, elf::PT_DYNAMIC, elf::SHT_DYNAMIC),
        "the dynamic table's segment and section disagree",
    ),
    (has_executable_code, "code lies in a segment that is not executable"),
];

fn end(load: &Segment) -> u64 {
    load.p_vaddr.get(LE) + load.p_memsz.get(LE)
}

fn ends_with_the_highest_segment(object: &CodeObject) -> bool {
    object.loads().next_back().map(end) == object.loads().map(end).max()
}

fn has_disjoint_segments(object: &CodeObject) -> bool {
    let mut all: Vec<_> = object.loads().map(|it| (it.p_vaddr.get(LE), end(it))).collect();
    all.sort_unstable();
    all.windows(2).all(|pair| pair[0].1 <= pair[1].0)
}

fn holds_bytes(section: &Section) -> bool {
    section.sh_type.get(LE) != elf::SHT_NOBITS && section.sh_size.get(LE) != 0
}

fn is_loaded(section: &Section) -> bool {
    section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0
}

fn lies_within_its_computed_length(object: &CodeObject) -> bool {
    let header = object.header;
    let (table, table_size) = (header.e_shoff.get(LE), size_of_val(object.sections) as u64);
    let sections = object.sections.iter().filter(|it| holds_bytes(it));
    let extents = sections.map(|it| (it.sh_offset.get(LE), it.sh_size.get(LE)));
    let length = extents
        .chain([(table, table_size)])
        .max()
        .map_or(0, |(start, size)| start.saturating_add(size));
    let segments = object.loads().map(|it| (it.p_offset.get(LE), it.p_filesz.get(LE)));
    let mut needed =
        segments.chain([(header.e_phoff.get(LE), size_of_val(object.segments) as u64)]);
    needed.all(|(start, size)| size == 0 || start.saturating_add(size) <= length)
}

fn has_sections_in_their_segments(object: &CodeObject) -> bool {
    let mut loaded =
        object.sections.iter().enumerate().filter(|(_, it)| is_loaded(it) && holds_bytes(it));
    loaded.all(|(index, section)| {
        let bytes = object.contents(index);
        let copied = object.loaded(Address(section.sh_addr.get(LE)), bytes.len());
        copied.is_some_and(|copied| copied.as_ptr() == bytes.as_ptr())
    })
}

fn has_room_for_its_variables(object: &CodeObject) -> bool {
    let variables = section_named(object, b".bss").filter(|(_, it)| it.sh_size.get(LE) != 0);
    variables.is_none_or(|(_, it)| permissions(object, Address(it.sh_addr.get(LE))).is_some())
}

/// Whether each segment of a kind starts and ends with a section of the matching type.
fn describes(object: &CodeObject, kind: u32, section_type: u32) -> bool {
    let sections = || object.sections.iter().filter(|it| it.sh_type.get(LE) == section_type);
    object.segments.iter().filter(|it| it.p_type.get(LE) == kind).all(|segment| {
        let (start, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        let section_end = |it: &Section| it.sh_offset.get(LE).checked_add(it.sh_size.get(LE));
        sections().any(|it| it.sh_offset.get(LE) == start)
            && sections().any(|it| section_end(it) == start.checked_add(size))
    })
}

fn has_executable_code(object: &CodeObject) -> bool {
    object
        .code
        .iter()
        .all(|code| permissions(object, code.address).is_some_and(|it| it & elf::PF_X != 0))
}

pub fn permissions(object: &CodeObject, at: Address) -> Option<u32> {
    let load = object.loads().rev().find(|it| (it.p_vaddr.get(LE)..end(it)).contains(&at.0))?;
    Some(load.p_flags.get(LE))
}

impl Comparison<'_> {
    pub(super) fn layout(&mut self) {
        const NAME: &[u8] = b"the headers";
        let (old, new) = (self.old, self.new);
        let identity = |object: &CodeObject| {
            let header = object.header;
            let start = pod::bytes_of(header)[..24].to_vec();
            (start, header.e_ehsize.get(LE), object.loads().next().map(|it| it.p_vaddr.get(LE)))
        };
        if identity(old) != identity(new) {
            self.differ(NAME, Address(0), "the file's type, version or base address has changed");
        }
        for (holds, text) in DEMANDS {
            if holds(old) && !holds(new) {
                self.differ(NAME, Address(0), text);
            }
        }
        let has_note = |object: &CodeObject| {
            object.segments.iter().any(|it| it.p_type.get(LE) == elf::PT_NOTE)
        };
        if has_note(old) && !has_note(new) {
            self.differ(NAME, Address(0), "the note's segment is gone");
        }
        // Symbols keep their order and names, so the tables that look them up stay as they are.
        for (index, section) in old.sections.iter().enumerate().filter(|(_, it)| is_loaded(it)) {
            let (kind, name) = (section.sh_type.get(LE), name_of(old, section));
            let is_same = || {
                section_named(new, name).is_some_and(|(other, it)| {
                    it.sh_type.get(LE) == kind && new.contents(other) == old.contents(index)
                })
            };
            if matches!(
                kind,
                elf::SHT_HASH | elf::SHT_GNU_HASH | elf::SHT_STRTAB | elf::SHT_DYNAMIC
            ) && !is_same()
            {
                self.differ(name, Address(section.sh_addr.get(LE)), "the section has changed");
            }
        }
    }
}
