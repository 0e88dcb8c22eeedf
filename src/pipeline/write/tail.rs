//! The end of a file that grows: the new segment, the debug, symbol and string tables, the
//! program headers, and last the section headers, since the ROCm loader takes their end for the file's.

use super::launch::Metadata;
use super::symbols::{NewSymbols, followed};
use super::{Plan, put};
use crate::address::{Address, FileOffset};
use crate::debug::NewSection;
use crate::elf::{Descriptor, Header, LE, Section, Segment, Symbol, limits, segment};
use crate::error::{Error, Result};
use crate::pipeline::place::PAGE;
use object::read::elf::SectionHeader;
use object::{LittleEndian, U32, U64, elf, pod};
use std::borrow::Cow;
use std::collections::BTreeMap;

const CODE_SECTION_NAME: &str = ".text.hotswap";
const TABLE_ALIGNMENT: u64 = 8;

pub struct Tail<'a> {
    plan: Plan<'a>,
    /// How much of the input comes first. The tables that usually end it are written anew.
    pub kept_size: usize,
    pub segment_offset: FileOffset,
    pub file_size: usize,
    /// The index of the new code's section.
    pub code_section: u16,
    header: Header,
    sections: Vec<Section>,
    /// The contents, in parts, of each unloaded section that is written anew.
    tables: BTreeMap<usize, Vec<Cow<'a, [u8]>>>,
    /// Everything after the new code, with its place in the file.
    parts: Vec<(FileOffset, Cow<'a, [u8]>)>,
    /// Where `.symtab` takes in new symbols, and how many.
    inserted_symbols: (u32, u32),
}

impl<'a> Tail<'a> {
    /// `None` if the file keeps its size and layout.
    pub fn new(
        plan: Plan<'a>,
        metadata: &'a Metadata,
        debug: &'a [NewSection],
    ) -> Result<Option<Self>> {
        let (object, segment) = (plan.object, &plan.layout.segment);
        let code_section = object.sections.len() as u16;
        let new_symbols = NewSymbols::new(plan, code_section);
        if segment.is_empty()
            && new_symbols.symbols.is_empty()
            && metadata.regrown.is_empty()
            && debug.is_empty()
        {
            return Ok(None);
        }
        if object.sections.len() + 3 >= elf::SHN_LORESERVE.into()
            || object.segments.len() >= limits::SEGMENTS
        {
            return Err(Error::TooLarge(
                "the object has too many sections or segments to take one more".into(),
            ));
        }
        let mut tail = Tail {
            plan,
            kept_size: 0,
            segment_offset: FileOffset(0),
            file_size: 0,
            code_section,
            header: *object.header,
            sections: object.sections.to_vec(),
            tables: BTreeMap::new(),
            parts: Vec::new(),
            inserted_symbols: (0, 0),
        };
        if !segment.is_empty() {
            let section = tail.add_section(CODE_SECTION_NAME, elf::SHT_PROGBITS);
            section.sh_flags.set(LE, (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into());
            section.sh_addr.set(LE, segment.start.0);
            section.sh_size.set(LE, (segment.end - segment.start) as u64);
            section.sh_addralign.set(LE, Descriptor::ENTRY_ALIGNMENT.into());
        }
        tail.rebuild_symtab(new_symbols);
        let mut reloaded = tail.replace_debug_sections(debug);
        reloaded.extend(metadata.regrown.iter().map(|(&index, bytes)| (index, &bytes[..])));
        tail.lay_out(&reloaded);
        Ok(Some(tail))
    }

    /// Returns the offset at which `bytes` will stand in the table.
    fn append(&mut self, table: usize, bytes: Cow<'a, [u8]>) -> u32 {
        let parts = self
            .tables
            .entry(table)
            .or_insert_with(|| vec![self.plan.object.contents(table).into()]);
        let offset = parts.iter().map(|part| part.len()).sum::<usize>() as u32;
        parts.push(bytes);
        offset
    }

    fn add_section(&mut self, name: &str, kind: u32) -> &mut Section {
        let name = self
            .append(self.header.e_shstrndx.get(LE).into(), format!("{name}\0").into_bytes().into());
        let (zero, one) = (U64::new(LE, 0), U64::new(LE, 1));
        self.sections.push_mut(Section {
            sh_name: U32::new(LE, name),
            sh_type: U32::new(LE, kind),
            sh_flags: zero,
            sh_addr: zero,
            sh_offset: zero,
            sh_size: zero,
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: one,
            sh_entsize: zero,
        })
    }

    /// A stripped object gets a `.symtab` with what `.dynsym` has, as the loader would prefer it.
    fn rebuild_symtab(&mut self, mut new: NewSymbols) {
        let object = self.plan.object;
        let old = object.symbol_tables.first();
        let own = old
            .map(|table| table.index)
            .filter(|&index| self.sections[index].sh_type.get(LE) == elf::SHT_SYMTAB);
        let index = own.unwrap_or_else(|| {
            let section = self.add_section(".symtab", elf::SHT_SYMTAB);
            section.sh_entsize.set(LE, size_of::<Symbol>() as u64);
            section.sh_addralign.set(LE, 8);
            self.sections.len() - 1
        });
        // A loaded string table cannot grow.
        let names = own.map(|own| self.sections[own].sh_link.get(LE) as usize);
        let names = names.filter(|&names| {
            self.sections[names].sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) == 0
        });
        let names = names.unwrap_or_else(|| {
            self.add_section(".strtab", elf::SHT_STRTAB);
            self.append(
                self.sections.len() - 1,
                old.map_or(&[0][..], |table| table.names.0).into(),
            );
            self.sections.len() - 1
        });
        let first_name = self.append(names, new.names.into());
        new.symbols
            .iter_mut()
            .for_each(|symbol| symbol.st_name.set(LE, first_name + symbol.st_name.get(LE)));

        let old = old.map_or(&[][..], |table| table.symbols).iter();
        let mut symbols: Vec<_> =
            old.map(|symbol| followed(self.plan, symbol, self.code_section)).collect();
        symbols.resize(symbols.len().max(1), Symbol::default());
        let locals =
            1 + symbols[1..].iter().take_while(|symbol| symbol.st_bind() == elf::STB_LOCAL).count();
        self.inserted_symbols = (locals as u32, new.symbols.len() as u32);
        self.sections[index].sh_info.set(LE, (locals + new.symbols.len()) as u32);
        self.sections[index].sh_link.set(LE, names as u32);
        let parts = [&symbols[..locals], &new.symbols, &symbols[locals..]];
        self.tables
            .insert(index, parts.map(|part| pod::bytes_of_slice(part).to_vec().into()).into());
    }

    /// Returns those that are loaded. They expect to be the first to follow the new code.
    fn replace_debug_sections(&mut self, debug: &'a [NewSection]) -> Vec<(usize, &'a [u8])> {
        let (object, mut loaded) = (self.plan.object, Vec::new());
        let (mut is_replaced, mut first_gap) = (vec![false; object.sections.len()], u64::MAX);
        for new in debug {
            new.index.into_iter().for_each(|index| is_replaced[index] = true);
            let index = new.index.unwrap_or_else(|| {
                self.add_section(new.name, elf::SHT_PROGBITS);
                self.sections.len() - 1
            });
            let section = &mut self.sections[index];
            section.sh_flags.set(LE, section.sh_flags.get(LE) & !u64::from(elf::SHF_COMPRESSED));
            section.sh_addralign.set(LE, section.sh_addralign.get(LE).min(TABLE_ALIGNMENT));
            if new.is_loaded {
                loaded.push((index, &new.bytes[..]));
            } else {
                first_gap =
                    first_gap.min(new.index.map_or(u64::MAX, |_| section.sh_offset.get(LE)));
                self.tables.insert(index, vec![(&new.bytes[..]).into()]);
            }
        }
        for (index, section) in object.sections.iter().enumerate().filter(|_| !debug.is_empty()) {
            let contents = match section.sh_type.get(LE) {
                _ if section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0 => continue,
                // What `--emit-relocs` left describes the old contents.
                elf::SHT_RELA
                    if section.sh_info.get(LE) != 0
                        && is_replaced.get(section.sh_info.get(LE) as usize) == Some(&true) =>
                {
                    &[]
                }
                // These close up, or the file would keep the old debug data as well.
                elf::SHT_PROGBITS
                    if section.sh_offset.get(LE) > first_gap
                        && section.sh_addralign.get(LE) <= TABLE_ALIGNMENT =>
                {
                    object.contents(index)
                }
                _ => continue,
            };
            self.tables.entry(index).or_insert_with(|| vec![contents.into()]);
        }
        loaded
    }

    /// `reloaded` are the sections that move to the new segment, by index and with their contents.
    fn lay_out(&mut self, reloaded: &[(usize, &'a [u8])]) {
        let (object, code) = (self.plan.object, &self.plan.layout.segment);
        let kept_sections = object
            .sections
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.tables.contains_key(index));
        let extents = kept_sections.filter_map(|(_, section)| section.file_range(LE));
        let extents = extents.chain(
            object
                .segments
                .iter()
                .map(|segment| (segment.p_offset.get(LE), segment.p_filesz.get(LE))),
        );
        let ends =
            extents.filter(|&(_, size)| size != 0).map(|(offset, size)| (offset + size) as usize);
        self.kept_size = ends.fold(size_of::<Header>(), usize::max);
        let has_segment = !code.is_empty() || !reloaded.is_empty();
        self.segment_offset = FileOffset(self.kept_size.next_multiple_of(if has_segment {
            PAGE as usize
        } else {
            1
        }));
        self.file_size = self.segment_offset.0 + (code.end - code.start) as usize;
        if !code.is_empty() {
            self.sections[usize::from(self.code_section)]
                .sh_offset
                .set(LE, self.segment_offset.0 as u64);
        }

        // The table of program headers moves out of the image, so the entry for it goes.
        let mut segments: Vec<_> =
            object.segments.iter().copied().filter(|s| s.p_type.get(LE) != elf::PT_PHDR).collect();
        for &(index, bytes) in reloaded {
            let old_offset = self.sections[index].sh_offset.get(LE);
            let offset = self.place_section(index, vec![bytes.into()]);
            let address = code.start + (offset.0 - self.segment_offset.0) as u32;
            self.sections[index].sh_addr.set(LE, address.0);
            let locates_it = |segment: &&mut Segment| {
                matches!(segment.p_type.get(LE), elf::PT_NOTE | elf::PT_GNU_EH_FRAME)
                    && old_offset.wrapping_sub(segment.p_offset.get(LE)) < segment.p_filesz.get(LE)
            };
            for old in segments.iter_mut().filter(locates_it) {
                let (kind, alignment) = (old.p_type.get(LE), old.p_align.get(LE));
                *old = segment(kind, elf::PF_R, offset, address, bytes.len(), alignment);
            }
        }
        if has_segment {
            // The loader sizes the image by the last PT_LOAD in the table.
            let after = segments
                .iter()
                .rposition(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
                .map_or(0, |last| last + 1);
            let size = self.file_size - self.segment_offset.0;
            segments.insert(
                after,
                segment(
                    elf::PT_LOAD,
                    elf::PF_R | elf::PF_X,
                    self.segment_offset,
                    code.start,
                    size,
                    PAGE,
                ),
            );
        }

        for (index, parts) in std::mem::take(&mut self.tables) {
            self.place_section(index, parts);
        }
        let offset = self.place(vec![pod::bytes_of_slice(&segments).to_vec().into()]);
        self.header.e_phoff.set(LE, offset.0 as u64);
        self.header.e_phnum.set(LE, segments.len() as u16);
        let offset = self.place(vec![pod::bytes_of_slice(&self.sections).to_vec().into()]);
        self.header.e_shoff.set(LE, offset.0 as u64);
        self.header.e_shnum.set(LE, self.sections.len() as u16);
    }

    fn place(&mut self, parts: Vec<Cow<'a, [u8]>>) -> FileOffset {
        self.file_size = self.file_size.next_multiple_of(TABLE_ALIGNMENT as usize);
        let start = FileOffset(self.file_size);
        for part in parts {
            self.file_size += part.len();
            self.parts.push((FileOffset(self.file_size - part.len()), part));
        }
        start
    }

    fn place_section(&mut self, index: usize, parts: Vec<Cow<'a, [u8]>>) -> FileOffset {
        let offset = self.place(parts);
        self.sections[index].sh_offset.set(LE, offset.0 as u64);
        self.sections[index].sh_size.set(LE, (self.file_size - offset.0) as u64);
        offset
    }

    /// `rest` is the end of the file, from the end of the new code.
    pub fn write(&self, rest: &mut [u8]) {
        let start = self.file_size - rest.len();
        self.parts.iter().for_each(|(offset, part)| put(rest, FileOffset(offset.0 - start), part));
    }

    /// Writes the ELF header, and renumbers the symbols of relocations that use `.symtab`.
    pub fn patch_headers(&self, file: &mut [u8]) {
        let (object, mut header) = (self.plan.object, self.header);
        header.e_entry.set(
            LE,
            self.plan.layout.new_address(self.plan.survey, Address(header.e_entry.get(LE))).0,
        );
        put(file, FileOffset(0), pod::bytes_of(&header));

        let uses_symtab = |section: &&Section| {
            let table = object.sections.get(section.sh_link.get(LE) as usize);
            section.sh_type.get(LE) == elf::SHT_RELA
                && table.is_some_and(|table| table.sh_type.get(LE) == elf::SHT_SYMTAB)
        };
        let (first_shifted, shift) = self.inserted_symbols;
        for (offset, size) in
            object.sections.iter().filter(uses_symtab).filter_map(|section| section.file_range(LE))
        {
            let bytes = file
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
