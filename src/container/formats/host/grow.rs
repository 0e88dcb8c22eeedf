//! Adds a read-only segment to the end of a host file.

use super::file::{BUNDLE_SECTION, Host};
use crate::address::{Address, FileOffset};
use crate::container::span::BUNDLE_ALIGNMENT;
use crate::elf::{Header, LE, Section, Segment, segment};
use crate::error::{Error, Result};
use object::{U32, U64, elf, pod};

/// The largest page of any host. Some linkers align segments to far more.
const MAX_PAGE: u64 = 64 << 10;
/// The most zeros that we put in a file so that its offsets catch up with its addresses.
const MAX_PADDING: u64 = 1 << 30;

pub struct Growth {
    pub offset: FileOffset,
    pub address: Address,
    /// The index of the new section, if the file has section headers.
    pub section: Option<u16>,
    pub file_size: usize,
    /// The headers and tables that change, with their places.
    parts: Vec<(FileOffset, Vec<u8>)>,
}

impl Growth {
    /// Makes room for `size` bytes. The new section takes the name of one that is `emptied`, so
    /// that tools which look for `.hip_fatbin` still find the bundles.
    pub fn new(host: &Host, size: usize, emptied: Option<usize>) -> Result<Growth> {
        let too_large = || Error::TooLarge("the host file has no room for another segment".into());
        let page = host.loads().map(|load| load.p_align.get(LE)).max().unwrap_or(0);
        let page = page.clamp(BUNDLE_ALIGNMENT as u64, MAX_PAGE).next_power_of_two();
        let ends = host.loads().map(|load| {
            let size = load.p_memsz.get(LE).max(load.p_filesz.get(LE));
            load.p_vaddr.get(LE).saturating_add(size)
        });
        let image_end = ends.max().filter(|&end| end < 1 << 62).ok_or_else(too_large)?;
        let mut address = image_end.next_multiple_of(page);
        let mut offset = (host.bytes.len() as u64).next_multiple_of(page);

        let (mut header, mut segments) = (*host.header, host.segments.to_vec());
        let spare = spare_entry(&segments).map(|index| segments.remove(index));
        if let Some(first) =
            host.loads().next().filter(|_| spare.is_none() && is_program(&segments))
        {
            // Kernels before 5.18 take the table's offset for its distance from the image's start.
            let base = first.p_vaddr.get(LE).saturating_sub(first.p_offset.get(LE)) / page * page;
            if (address - base).saturating_sub(offset) > MAX_PADDING {
                return Err(too_large());
            }
            offset = offset.max(address - base);
            address = base + offset;
        }
        let table_size = (segments.len() + 1) * size_of::<Segment>();
        let table_start = size.next_multiple_of(8);
        let load_size = if spare.is_some() { size } else { table_start + table_size };
        if spare.is_none() {
            let (offset, address) = (offset + table_start as u64, address + table_start as u64);
            header.e_phoff.set(LE, offset);
            for entry in segments.iter_mut().filter(|it| it.p_type.get(LE) == elf::PT_PHDR) {
                *entry = read_only(elf::PT_PHDR, offset, address, table_size, 8);
            }
        }
        // Loaders need these in the order of their addresses.
        let last_load = segments.iter().rposition(|entry| entry.p_type.get(LE) == elf::PT_LOAD);
        let load = read_only(elf::PT_LOAD, offset, address, load_size, page);
        segments.insert(last_load.map_or(0, |last| last + 1), load);
        header.e_phnum.set(LE, segments.len() as u16);

        let table = (FileOffset(header.e_phoff.get(LE) as usize), pod::bytes_of_slice(&segments));
        let mut growth = Growth {
            offset: FileOffset(offset as usize),
            address: Address(address),
            section: None,
            file_size: offset as usize + load_size,
            parts: vec![(table.0, table.1.to_vec())],
        };
        growth.add_section(host, &mut header, size, emptied);
        growth.parts.push((FileOffset(0), pod::bytes_of(&header).to_vec()));
        Ok(growth)
    }

    fn add_section(&mut self, host: &Host, header: &mut Header, size: usize, old: Option<usize>) {
        let (mut sections, names) = (host.sections.to_vec(), header.e_shstrndx.get(LE).into());
        if !(1..sections.len()).contains(&names)
            || !host.names.holds_names_of(&sections)
            || sections.len() + 1 >= elf::SHN_LORESERVE.into()
        {
            return;
        }
        let mut name = U32::new(LE, host.names.0.len() as u32);
        let suffix = if old.is_some() { "unused" } else { "hotswap" };
        old.iter().for_each(|&old| std::mem::swap(&mut sections[old].sh_name, &mut name));
        let text = [host.names.0, format!("{BUNDLE_SECTION}.{suffix}\0").as_bytes()].concat();
        sections[names].sh_size.set(LE, text.len() as u64);
        sections[names].sh_offset.set(LE, self.append(text));

        self.section = Some(sections.len() as u16);
        sections.push(Section {
            sh_name: name,
            sh_type: U32::new(LE, elf::SHT_PROGBITS),
            sh_flags: U64::new(LE, elf::SHF_ALLOC.into()),
            sh_addr: U64::new(LE, self.address.0),
            sh_offset: U64::new(LE, self.offset.0 as u64),
            sh_size: U64::new(LE, size as u64),
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: U64::new(LE, BUNDLE_ALIGNMENT as u64),
            sh_entsize: U64::new(LE, 0),
        });
        header.e_shnum.set(LE, sections.len() as u16);
        header.e_shoff.set(LE, self.append(pod::bytes_of_slice(&sections).to_vec()));
    }

    /// Returns the part's offset.
    fn append(&mut self, part: Vec<u8>) -> u64 {
        let offset = self.file_size.next_multiple_of(8);
        self.file_size = offset + part.len();
        self.parts.push((FileOffset(offset), part));
        offset as u64
    }

    pub fn write(&self, file: &mut [u8]) {
        for (offset, part) in &self.parts {
            file[offset.0..][..part.len()].copy_from_slice(part);
        }
    }
}

fn is_program(segments: &[Segment]) -> bool {
    segments.iter().any(|entry| entry.p_type.get(LE) == elf::PT_INTERP)
}

/// An entry that the file can do without. The table cannot grow where it is, and GNU `strip`
/// ruins a file whose table has moved.
fn spare_entry(segments: &[Segment]) -> Option<usize> {
    let first = |kind| segments.iter().position(|entry| entry.p_type.get(LE) == kind);
    let repeats_properties = |entry: &Segment| {
        let properties = first(elf::PT_GNU_PROPERTY).map(|index| &segments[index]);
        entry.p_type.get(LE) == elf::PT_NOTE
            && properties
                .is_some_and(|it| (it.p_offset, it.p_filesz) == (entry.p_offset, entry.p_filesz))
    };
    first(elf::PT_NULL)
        .or_else(|| segments.iter().position(repeats_properties))
        // Only a program's interpreter reads this.
        .or_else(|| first(elf::PT_PHDR).filter(|_| !is_program(segments)))
        // The notes stay in their sections, where tools look first.
        .or_else(|| segments.iter().rposition(|entry| entry.p_type.get(LE) == elf::PT_NOTE))
}

fn read_only(kind: u32, offset: u64, address: u64, size: usize, alignment: u64) -> Segment {
    segment(kind, elf::PF_R, FileOffset(offset as usize), Address(address), size, alignment)
}
