//! No bytes may have two meanings. The writer changes code, descriptors and tables, each by itself,
//! so a change to one must not be a change to another.

use super::{CodeObject, Descriptor, Kernel, LE, Section};
use crate::error::{Result, malformed};
use object::elf;

fn has_flag(section: &Section, flag: u32) -> bool {
    section.sh_flags.get(LE) & u64::from(flag) != 0
}

pub fn check_sections(object: &CodeObject) -> Result<()> {
    let names = &object.sections[usize::from(object.header.e_shstrndx.get(LE))];
    if names.sh_type.get(LE) != elf::SHT_STRTAB || has_flag(names, elf::SHF_ALLOC) {
        return Err(malformed("its section names are not in a string table of their own"));
    }
    if !object.section_names.holds_names_of(object.sections) {
        return Err(malformed("its section names run past the end of their table"));
    }
    // The writer adds to the full symbol table, so that must be free to move.
    let is_loaded_symtab = |section: &Section| {
        section.sh_type.get(LE) == elf::SHT_SYMTAB && has_flag(section, elf::SHF_ALLOC)
    };
    if object.sections.iter().any(is_loaded_symtab) {
        return Err(malformed("a loaded symbol table is not marked as the dynamic one"));
    }
    let is_table_and_code = |section: &Section| {
        has_flag(section, elf::SHF_EXECINSTR)
            && !matches!(section.sh_type.get(LE), elf::SHT_PROGBITS | elf::SHT_NOBITS)
    };
    match object.sections.iter().position(is_table_and_code) {
        Some(index) => Err(malformed(format!("section {index} is a table, but marked as code"))),
        None => Ok(()),
    }
}

pub fn check_descriptors(object: &CodeObject) -> Result<()> {
    let is_data = |section: &&Section| {
        let name = object.section_names.get(section.sh_name.get(LE));
        let may_move = name.starts_with(b".debug_") || name.starts_with(b".eh_frame");
        section.sh_type.get(LE) == elf::SHT_PROGBITS
            && has_flag(section, elf::SHF_ALLOC)
            && section.sh_size.get(LE) != 0
            && !may_move
    };
    let mut data: Vec<_> = object.sections.iter().filter(is_data).collect();
    data.sort_by_cached_key(|section| section.sh_offset.get(LE));
    let mut kernels: Vec<_> = object.kernels.iter().collect();
    kernels.sort_by_cached_key(|kernel| kernel.offset.0 as u64);
    let (mut data, mut free) = (data.into_iter().peekable(), 0);
    for kernel in kernels {
        let start = kernel.offset.0 as u64;
        let end = start + size_of::<Descriptor>() as u64;
        while data.next_if(|it| it.sh_offset.get(LE) + it.sh_size.get(LE) < end).is_some() {}
        if start < free || data.peek().is_none_or(|section| start < section.sh_offset.get(LE)) {
            return Err(malformed(format!(
                "the kernel descriptor {} overlaps a table, a header or another descriptor",
                kernel.symbol.escape_ascii()
            )));
        }
        if object.code_section_at(kernel.address).is_some() && holds_entry(object, kernel) {
            return Err(malformed(format!(
                "a kernel starts inside the kernel descriptor {}",
                kernel.symbol.escape_ascii()
            )));
        }
        free = end;
    }
    Ok(())
}

fn holds_entry(object: &CodeObject, kernel: &Kernel) -> bool {
    let later = &object.kernels[object.kernels.partition_point(|it| it.entry < kernel.address)..];
    later.first().is_some_and(|it| it.entry < kernel.address + size_of::<Descriptor>() as u32)
}
