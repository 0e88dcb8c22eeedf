//! Puts the fuzzer's bytes into a valid object, so that they reach the parser under test.

use object::elf::{FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, pod};

/// The object, with these bytes at its end as the section called `name`, if it has one.
pub fn with_section(object: &[u8], name: &str, contents: &[u8]) -> Vec<u8> {
    let header = FileHeader64::<LE>::parse(object).expect("a valid fixture");
    let sections = header.sections(LE, object).expect("a valid fixture");
    let mut result = object.to_vec();
    let Some((index, old)) = sections.section_by_name(LE, name.as_bytes()) else { return result };
    result.resize(object.len().next_multiple_of(8), 0);
    let (offset, size) = (result.len() as u64, contents.len() as u64);
    result.extend(contents);

    let table = &mut result[header.e_shoff.get(LE) as usize..];
    let (table, _) = pod::slice_from_bytes_mut::<SectionHeader64<LE>>(table, sections.len())
        .expect("a valid fixture");
    table[index.0].sh_offset.set(LE, offset);
    table[index.0].sh_size.set(LE, size);

    let table = &mut result[header.e_phoff.get(LE) as usize..];
    let count = header.e_phnum.get(LE).into();
    let (table, _) =
        pod::slice_from_bytes_mut::<ProgramHeader64<LE>>(table, count).expect("a valid fixture");
    for segment in table.iter_mut().filter(|segment| segment.p_offset == old.sh_offset) {
        segment.p_offset.set(LE, offset);
        segment.p_filesz.set(LE, size);
        segment.p_memsz.set(LE, size);
    }
    result
}
