//! Changes to one bit of the headers, the tables or the metadata.

use super::{Mutant, Random};
use goblin::elf::{Elf, program_header, section_header, sym};
use std::ops::Range;

const SEGMENT_SIZE: usize = 56;
const SECTION_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;

fn headers(elf: &Elf) -> [Range<usize>; 3] {
    let (segments, sections) = (elf.header.e_phoff as usize, elf.header.e_shoff as usize);
    [
        0..64,
        segments..segments + SEGMENT_SIZE * elf.program_headers.len(),
        sections..sections + SECTION_SIZE * elf.section_headers.len(),
    ]
}

pub fn mutant(output: &[u8], kind: &str, random: &mut Random) -> Option<Mutant> {
    let elf = Elf::parse(output).unwrap();
    let is_wanted = |it: &&goblin::elf::SectionHeader| match kind {
        "metadata" => it.sh_type == section_header::SHT_NOTE,
        _ => {
            let is_table =
                it.is_alloc() && !it.is_executable() && it.sh_type != section_header::SHT_NOTE;
            let is_unwind_data = elf.shdr_strtab[it.sh_name].starts_with(".eh_frame");
            (is_table && !is_unwind_data) || it.sh_type == section_header::SHT_SYMTAB
        }
    };
    let mut ranges: Vec<_> = match kind {
        "header" => headers(&elf).into(),
        _ => {
            elf.section_headers.iter().filter(is_wanted).filter_map(|it| it.file_range()).collect()
        }
    };
    ranges.retain(|range| !range.is_empty());
    let range = random.pick(&ranges)?;
    let (offset, mut file) = (range.start + random.below(range.len()), output.to_vec());
    file[offset] ^= 1 << random.below(8);
    Some(Mutant { file, offset })
}

/// Why a change that has passed cannot matter, or else what it was.
pub fn excuse(output: &[u8], mutant: &Mutant) -> Result<&'static str, String> {
    const UNREAD: &str = "a field of a header that neither the loader nor a launch reads";
    let (elf, at) = (Elf::parse(output).unwrap(), mutant.offset);
    let [header, segments, sections] = headers(&elf);
    if header.contains(&at) {
        // The entry point.
        return matches!(at, 24..32)
            .then_some(UNREAD)
            .ok_or(format!("byte {at} of the file's header"));
    }
    if segments.contains(&at) {
        let (segment, field) = (
            &elf.program_headers[(at - segments.start) / SEGMENT_SIZE],
            (at - segments.start) % SEGMENT_SIZE,
        );
        return match (segment.p_type == program_header::PT_LOAD, field) {
            (false, _) | (true, 4..8 | 24..32 | 48..) => Ok(UNREAD),
            (true, 8..16) if segment.p_filesz == 0 => Ok(UNREAD),
            (true, 32..48) => Ok("a segment that became larger, or lost only padding"),
            _ => Err(format!("byte {field} of {segment:?}")),
        };
    }
    if sections.contains(&at) {
        let (section, field) = (
            &elf.section_headers[(at - sections.start) / SECTION_SIZE],
            (at - sections.start) % SECTION_SIZE,
        );
        let is_read = matches!(
            section.sh_type,
            section_header::SHT_SYMTAB
                | section_header::SHT_DYNSYM
                | section_header::SHT_RELA
                | section_header::SHT_NOTE
        );
        let name = &elf.shdr_strtab[section.sh_name];
        return match field {
            // The name, the flags, the link and its companion, the alignment and the size of an entry.
            0..4 | 8..16 | 40.. => Ok(UNREAD),
            _ if !is_read => {
                Ok("a header of a section that the loader takes from its segment, or not at all")
            }
            16..24 if !section.is_alloc() => Ok(UNREAD),
            32..40 if name == ".symtab" => Ok("a local symbol, or the size or value of a label"),
            _ => Err(format!("byte {field} of the header of {name}")),
        };
    }
    let section = elf
        .section_headers
        .iter()
        .find(|it| it.file_range().is_some_and(|it| it.contains(&at)))
        .unwrap();
    let (name, within) = (&elf.shdr_strtab[section.sh_name], at - section.sh_offset as usize);
    let symbol = match name {
        ".symtab" => elf.syms.get(within / SYMBOL_SIZE),
        ".dynsym" => elf.dynsyms.get(within / SYMBOL_SIZE),
        _ => None,
    };
    let descriptor = elf.dynsyms.iter().find(|it| {
        elf.dynstrtab[it.st_name].ends_with(".kd")
            && (it.st_value..it.st_value + 64).contains(&(section.sh_addr + within as u64))
    });
    let is_relocated = elf
        .dynrelas
        .iter()
        .any(|it| (it.r_offset..it.r_offset + 8).contains(&(section.sh_addr + within as u64)));
    match (symbol, descriptor.map(|it| section.sh_addr + within as u64 - it.st_value)) {
        (Some(symbol), _) if symbol.st_bind() == sym::STB_LOCAL => {
            Ok("a local symbol, or the size or value of a label")
        }
        (Some(symbol), _) if symbol.st_type() != sym::STT_OBJECT && within % SYMBOL_SIZE >= 8 => {
            Ok("a local symbol, or the size or value of a label")
        }
        (None, Some(4..8 | 44..46 | 48)) => {
            Ok("a launch with more registers or scratch memory, or another prefetch size")
        }
        (None, _) if is_relocated => Ok("bytes that the loader overwrites"),
        (None, _) if name == ".rela.dyn" && within % 24 / 4 == 3 => {
            Ok("the symbol of a relocation that uses none")
        }
        (None, _) if name == ".note" => note_excuse(
            &output[..=at],
            section.sh_offset as usize,
            &output[section.file_range().unwrap()],
        ),
        _ => Err(format!("byte {within} of {name}")),
    }
}

/// `before` is the file up to the changed byte.
fn note_excuse(before: &[u8], start: usize, note: &[u8]) -> Result<&'static str, String> {
    let follows = |key: &[u8]| (1..=3).any(|size| before[..before.len() - size].ends_with(key));
    let size = u32::from_le_bytes(note[4..8].try_into().unwrap()) as usize;
    match before.len() - 1 - start {
        _ if follows(b"gpr_count") => {
            Ok("a launch with more registers or scratch memory, or another prefetch size")
        }
        within if matches!(within, 0 | 4 | 19) || within >= 20 + size => {
            Ok("the padding of a note")
        }
        within => Err(format!("byte {within} of the note")),
    }
}
