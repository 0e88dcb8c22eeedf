//! Tables that would multiply the work are refused at once.

use super::llvm::code_object;
use crate::address::FileOffset;
use crate::elf::{CodeObject, LE, Section, Segment, Symbol, limits};
use crate::{Error, Options, VerifyOptions, rewrite, verify};
use object::{elf, pod};

const KERNEL: &str = "KERNEL k\ns_clause 0\ns_load_b32 s0, s[0:1]\ns_endpgm\nEND_KERNEL k\n";

fn assert_too_large<T: std::fmt::Debug>(result: Result<T, Error>, text: &str) {
    assert!(matches!(&result, Err(Error::TooLarge(why)) if why.contains(text)), "{result:?}");
}

/// Appends `bytes`, and returns their offset.
fn append(file: &mut Vec<u8>, bytes: &[u8]) -> u64 {
    file.resize(file.len().next_multiple_of(8), 0);
    file.extend_from_slice(bytes);
    (file.len() - bytes.len()) as u64
}

/// Gives `.symtab`, or its strings, new contents at the end of the file.
fn replace_table(file: &mut Vec<u8>, is_strings: bool, contents: &[u8]) {
    let object = CodeObject::parse(file).unwrap();
    let symbols = &object.sections[object.symbol_tables[0].index];
    let section =
        if is_strings { &object.sections[symbols.sh_link.get(LE) as usize] } else { symbols };
    let header = FileOffset::of(section, file).0;
    let offset = append(file, contents);
    let (section, _) = pod::from_bytes_mut::<Section>(&mut file[header..]).unwrap();
    section.sh_offset.set(LE, offset);
    section.sh_size.set(LE, contents.len() as u64);
}

/// An object in which a thousand symbols of this type share one long name.
fn with_shared_names(body: &str, kind: u8) -> Vec<u8> {
    let mut file = code_object(&format!("FUNCTION f\n.rept 1000\n{body}\n.endr\nEND_FUNCTION f"));
    let object = CodeObject::parse(&file).unwrap();
    let (&function, _) = object.code_symbols().next().unwrap();
    let symbol = |index: u64| {
        let mut symbol = Symbol { st_info: kind, ..function };
        symbol.st_value.set(LE, function.st_value.get(LE) + 8 * index);
        symbol.st_size.set(LE, 8);
        symbol
    };
    let symbols: Vec<_> = (0..1000).map(symbol).collect();
    replace_table(&mut file, true, &[&[b'x'; 100_000][..], &[0]].concat());
    replace_table(&mut file, false, pod::bytes_of_slice(&symbols));
    file
}

#[test]
fn names_of_data_that_overlap() {
    let file = with_shared_names(".quad 0", elf::STT_OBJECT);
    assert_too_large(rewrite(&file, &Options::new()), "names add up");
}

#[test]
fn names_of_functions_that_overlap() {
    let file = with_shared_names("s_clause 0\ns_endpgm", elf::STT_FUNC);
    let rewritten = rewrite(&file, &Options::new()).unwrap();
    let sites = rewritten.report().objects()[0].sites();
    assert_eq!(sites.len(), 1000);
    assert!(sites.iter().map(|site| site.function().len()).sum::<usize>() < 5 * file.len());
    assert_too_large(verify(&file, &file, &VerifyOptions::new()), "names add up");
}

#[test]
fn too_many_symbols() {
    let mut file = code_object(KERNEL);
    replace_table(&mut file, false, &vec![0; (limits::SYMBOLS + 1) * size_of::<Symbol>()]);
    assert_too_large(rewrite(&file, &Options::new()), "symbols");
}

#[test]
fn too_many_segments() {
    let mut file = code_object(KERNEL);
    let old = CodeObject::parse(&file).unwrap().segments.iter().copied();
    let segments: Vec<Segment> = old.cycle().take(limits::SEGMENTS + 1).collect();
    let offset = append(&mut file, pod::bytes_of_slice(&segments));
    let (header, _) = pod::from_bytes_mut::<crate::elf::Header>(&mut file).unwrap();
    header.e_phoff.set(LE, offset);
    header.e_phnum.set(LE, segments.len() as u16);
    assert_too_large(rewrite(&file, &Options::new()), "segments");
}

/// A kernel, and a note whose MessagePack is `{"amdhsa.kernels": ...}`.
fn with_metadata(value: &str) -> Vec<u8> {
    code_object(&format!(
        "{KERNEL}.section .note,\"a\",@note\n.p2align 2\n.long 7, 2f - 1f, 32\n.asciz \"AMDGPU\"
         .p2align 2\n1: .byte 0x81, 0xae\n.ascii \"amdhsa.kernels\"\n{value}\n2: .p2align 2"
    ))
}

#[test]
fn too_many_kernel_records() {
    let count = limits::KERNEL_RECORDS as u32 + 1;
    let [a, b, c, d] = count.to_be_bytes();
    let record = r#".ascii "\x81\xa7.symbol\xa1k""#;
    let file =
        with_metadata(&format!(".byte 0xdd, {a}, {b}, {c}, {d}\n.rept {count}\n{record}\n.endr"));
    assert_too_large(rewrite(&file, &Options::new()), "kernels in its metadata");
}

#[test]
fn metadata_may_nest_to_any_depth() {
    let file = with_metadata(".byte 0x91, 0x81, 0xa1, 'x'\n.fill 1000000, 1, 0x91\n.byte 0");
    assert!(rewrite(&file, &Options::new()).unwrap().is_changed());
}
