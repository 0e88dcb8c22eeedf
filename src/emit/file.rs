//! The output as a list of extents. The input keeps its order, with room made for `.text` to grow.
//! What is new follows: a last segment, tables, and then the section headers, since the ROCm loader
//! takes their end for the file's.

use super::launch::Metadata;
use super::symbols::NewSymbols;
use super::tables::{TABLE_ALIGNMENT, Tables};
use super::{Plan, put};
use crate::address::{Address, FileOffset};
use crate::debug::NewSection;
use crate::elf::{Descriptor, Header, LE, Segment, limits, segment};
use crate::error::{Error, Result};
use crate::program::gaps;
use object::read::elf::SectionHeader;
use object::{LittleEndian, elf, pod};
use std::borrow::Cow;
use std::ops::Range;

const ANNEX_NAME: &str = ".text.hotswap";

pub struct OutputFile<'a> {
    plan: Plan<'a>,
    pub size: usize,
    /// All but the code. Sorted.
    pub extents: Vec<(FileOffset, Cow<'a, [u8]>)>,
    /// The executable sections. Sorted by offset.
    pub code: Vec<(FileOffset, Range<Address>)>,
    header: Header,
    /// The program headers, if they stay where they were.
    segments: Vec<Segment>,
    pub tables: Tables<'a>,
}

impl<'a> OutputFile<'a> {
    pub fn new(plan: Plan<'a>, metadata: &'a Metadata, debug: &'a [NewSection]) -> Result<Self> {
        let (object, image) = (plan.object, &plan.layout.image);
        let mut tables = Tables::new(plan);
        if !image.annex.is_empty() {
            let section = tables.add_section(ANNEX_NAME, elf::SHT_PROGBITS);
            section.sh_flags.set(LE, (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into());
            section.sh_addr.set(LE, image.annex.start.0);
            section.sh_size.set(LE, (image.annex.end - image.annex.start) as u64);
            section.sh_addralign.set(LE, Descriptor::ENTRY_ALIGNMENT.into());
        }
        let new_symbols = NewSymbols::new(plan);
        // It follows the debug data, and in its old place it would keep the old data in the file.
        let has_symtab = object.sections.iter().any(|it| it.sh_type.get(LE) == elf::SHT_SYMTAB);
        if !new_symbols.symbols.is_empty() || (has_symtab && !debug.is_empty()) {
            tables.rebuild_symtab(new_symbols);
        }
        let mut reloaded = tables.replace_debug_sections(debug);
        reloaded.extend(metadata.regrown.iter().map(|(&index, bytes)| (index, &bytes[..])));
        if tables.sections.len() >= elf::SHN_LORESERVE.into()
            || object.segments.len() >= limits::SEGMENTS
        {
            return Err(Error::TooLarge(
                "the object has too many sections or segments to take one more".into(),
            ));
        }

        let mut file = OutputFile {
            plan,
            size: 0,
            extents: Vec::new(),
            code: Vec::new(),
            header: *object.header,
            segments: Vec::new(),
            tables,
        };
        let is_same_shape = file.tables.contents.is_empty()
            && reloaded.is_empty()
            && object.code.last().is_none_or(|it| (it.address..it.end()) == image.text);
        let kept_size = if is_same_shape { object.bytes.len() } else { file.kept_size() };
        file.keep(kept_size);
        if !is_same_shape {
            file.shift_headers();
            file.add_last_segment(&reloaded);
            file.add_tables(kept_size);
        }
        if file.size > limits::FILE_SIZE {
            return Err(Error::TooLarge(
                "the rewritten code object would be larger than 2 GiB".into(),
            ));
        }
        Ok(file)
    }

    /// How much of the input comes first. The tables that usually end it are written anew.
    fn kept_size(&self) -> usize {
        let object = self.plan.object;
        let sections = object
            .sections
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.tables.contents.contains_key(index));
        let segments = object
            .segments
            .iter()
            .map(|segment| (segment.p_offset.get(LE), segment.p_filesz.get(LE)));
        let extents = sections.filter_map(|(_, section)| section.file_range(LE)).chain(segments);
        extents
            .filter(|&(_, size)| size != 0)
            .map(|(offset, size)| (offset + size) as usize)
            .fold(size_of::<Header>(), usize::max)
    }

    fn keep(&mut self, kept_size: usize) {
        let Plan { object, layout, .. } = self.plan;
        let mut old: Vec<_> = object
            .code
            .iter()
            .map(|section| (FileOffset::of(section.bytes, object.bytes), section))
            .collect();
        old.sort_by_key(|it| it.0);
        let others = gaps(
            0..kept_size,
            old.iter().map(|(offset, section)| offset.0..offset.0 + section.bytes.len()),
        );
        self.extents = others
            .map(|range| (self.plan.offset(FileOffset(range.start)), object.bytes[range].into()))
            .collect();
        for (offset, section) in old {
            let is_last = object.code.last().is_some_and(|last| last.index == section.index);
            self.code.push((
                self.plan.offset(offset),
                if is_last { layout.image.text.clone() } else { section.address..section.end() },
            ));
        }
        let ends =
            self.code.iter().map(|(offset, range)| offset.0 + (range.end - range.start) as usize);
        self.size = ends
            .chain(self.extents.last().map(|(offset, bytes)| offset.0 + bytes.len()))
            .max()
            .unwrap_or(0);
    }

    fn shift_headers(&mut self) {
        let Plan { object, layout, .. } = self.plan;
        let moved = |offset: u64| self.plan.offset(FileOffset(offset as usize)).0 as u64;
        self.segments = object.segments.to_vec();
        let Some(text) = object.code.last() else { return };
        let growth =
            (layout.image.text.end - layout.image.text.start) as u64 - text.bytes.len() as u64;
        for (index, section) in self.tables.sections[..object.sections.len()].iter_mut().enumerate()
        {
            section.sh_offset.set(LE, moved(section.sh_offset.get(LE)));
            section
                .sh_addr
                .set(LE, section.sh_addr.get(LE).wrapping_add(layout.section_shift(index)));
            section
                .sh_size
                .set(LE, section.sh_size.get(LE) + if index == text.index { growth } else { 0 });
        }
        for segment in &mut self.segments {
            let start = Address(segment.p_vaddr.get(LE));
            let (shift, growth) = match start < text.end() {
                true if start.0 + segment.p_memsz.get(LE) == text.end().0 => {
                    (layout.section_shift(text.index), growth)
                }
                true => (0, 0),
                false => (layout.image.push, 0),
            };
            segment.p_offset.set(LE, moved(segment.p_offset.get(LE)));
            for (field, more) in [
                (&mut segment.p_vaddr, shift),
                (&mut segment.p_paddr, shift),
                (&mut segment.p_filesz, growth),
                (&mut segment.p_memsz, growth),
            ] {
                field.set(LE, field.get(LE).wrapping_add(more));
            }
        }
        if layout.section_shift(text.index) != 0 {
            // The loader sizes the image by the last PT_LOAD in the table.
            let loads: Vec<_> = (0..self.segments.len())
                .filter(|&it| is_kind(&self.segments[it], elf::PT_LOAD))
                .collect();
            let mut sorted: Vec<_> = loads.iter().map(|&it| self.segments[it]).collect();
            sorted.sort_by_key(|load| load.p_vaddr.get(LE));
            loads.into_iter().zip(sorted).for_each(|(index, load)| self.segments[index] = load);
        }
    }

    /// It holds the annex, and the loaded sections that have outgrown their place.
    fn add_last_segment(&mut self, reloaded: &[(usize, &'a [u8])]) {
        let (annex, page) = (&self.plan.layout.image.annex, self.plan.layout.image.page);
        if annex.is_empty() && reloaded.is_empty() {
            return;
        }
        let start = FileOffset(self.size.next_multiple_of(page as usize));
        self.size = start.0 + (annex.end - annex.start) as usize;
        if !annex.is_empty() {
            self.tables.sections[self.plan.object.sections.len()].sh_offset.set(LE, start.0 as u64);
            self.code.push((start, annex.clone()));
        }
        for &(index, bytes) in reloaded {
            let old_offset = self.tables.sections[index].sh_offset.get(LE);
            let offset = self.append_section(index, vec![bytes.into()]);
            let address = annex.start + (offset.0 - start.0) as u32;
            self.tables.sections[index].sh_addr.set(LE, address.0);
            let locates_it = |segment: &&mut Segment| {
                matches!(segment.p_type.get(LE), elf::PT_NOTE | elf::PT_GNU_EH_FRAME)
                    && old_offset.wrapping_sub(segment.p_offset.get(LE)) < segment.p_filesz.get(LE)
            };
            for old in self.segments.iter_mut().filter(locates_it) {
                *old = segment(
                    old.p_type.get(LE),
                    elf::PF_R,
                    offset,
                    address,
                    bytes.len(),
                    old.p_align.get(LE),
                );
            }
        }
        // A GPU has no use for this header, and without it the table need not move.
        if let Some(unused) = self.segments.iter().position(|it| is_kind(it, elf::PT_GNU_STACK)) {
            self.segments.remove(unused);
        }
        let after = self
            .segments
            .iter()
            .rposition(|it| is_kind(it, elf::PT_LOAD))
            .map_or(0, |last| last + 1);
        let flags = elf::PF_R | if annex.is_empty() { 0 } else { elf::PF_X };
        self.segments.insert(
            after,
            segment(elf::PT_LOAD, flags, start, annex.start, self.size - start.0, page),
        );
    }

    fn add_tables(&mut self, kept_size: usize) {
        for (index, parts) in std::mem::take(&mut self.tables.contents) {
            self.append_section(index, parts);
        }
        let (old, old_offset) = (self.plan.object.segments, self.header.e_phoff.get(LE) as usize);
        let offset =
            if self.segments.len() == old.len() && old_offset + size_of_val(old) <= kept_size {
                self.plan.offset(FileOffset(old_offset))
            } else {
                // The table moves out of the image, so the entry for it goes.
                self.segments.retain(|it| !is_kind(it, elf::PT_PHDR));
                self.append(vec![pod::bytes_of_slice(&self.segments).to_vec().into()])
            };
        self.header.e_phoff.set(LE, offset.0 as u64);
        self.header.e_phnum.set(LE, self.segments.len() as u16);
        let offset = self.append(vec![pod::bytes_of_slice(&self.tables.sections).to_vec().into()]);
        self.header.e_shoff.set(LE, offset.0 as u64);
        self.header.e_shnum.set(LE, self.tables.sections.len() as u16);
    }

    fn append(&mut self, parts: Vec<Cow<'a, [u8]>>) -> FileOffset {
        self.size = self.size.next_multiple_of(TABLE_ALIGNMENT as usize);
        let start = FileOffset(self.size);
        for part in parts {
            self.size += part.len();
            self.extents.push((FileOffset(self.size - part.len()), part));
        }
        start
    }

    fn append_section(&mut self, index: usize, parts: Vec<Cow<'a, [u8]>>) -> FileOffset {
        let offset = self.append(parts);
        self.tables.sections[index].sh_offset.set(LE, offset.0 as u64);
        self.tables.sections[index].sh_size.set(LE, (self.size - offset.0) as u64);
        offset
    }

    /// Writes the ELF and program headers, and renumbers the symbols of relocations that use `.symtab`.
    pub fn patch_headers(&self, output: &mut [u8]) {
        let (object, mut header) = (self.plan.object, self.header);
        header.e_entry.set(LE, self.plan.layout.code_address(Address(header.e_entry.get(LE))).0);
        header.e_flags.set(LE, self.plan.flags());
        put(output, FileOffset(0), pod::bytes_of(&header));
        if !self.segments.is_empty() {
            put(
                output,
                FileOffset(header.e_phoff.get(LE) as usize),
                pod::bytes_of_slice(&self.segments),
            );
        }
        let (first_shifted, shift) = self.tables.inserted_symbols.unwrap_or_default();
        let relocations = self.tables.sections.iter().filter(|section| {
            let table = object.sections.get(section.sh_link.get(LE) as usize);
            section.sh_type.get(LE) == elf::SHT_RELA
                && table.is_some_and(|table| table.sh_type.get(LE) == elf::SHT_SYMTAB)
        });
        for (offset, size) in relocations.filter_map(|section| section.file_range(LE)) {
            let bytes = output
                .get_mut(offset as usize..)
                .and_then(|rest| rest.get_mut(..size as usize))
                .unwrap_or_default();
            for entry in pod::slice_from_all_bytes_mut::<elf::Rela64<LittleEndian>>(bytes)
                .unwrap_or_default()
            {
                let symbol = entry.r_sym(LE, false);
                if symbol >= first_shifted {
                    entry.set_r_info(
                        LE,
                        false,
                        symbol.wrapping_add(shift),
                        entry.r_type(LE, false),
                    );
                }
            }
        }
    }
}

fn is_kind(segment: &Segment, kind: u32) -> bool {
    segment.p_type.get(LE) == kind
}
