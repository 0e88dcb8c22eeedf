//! Faults planted in what the loader and the runtime read.

use crate::judge::*;
use crate::support::fixture;
use crate::support::llvm::code_object;
use goblin::elf::{Elf, program_header, section_header};
use hotswap::FindingKind::{Difference, Fault};
use hotswap::Options;

fn put(file: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[at..at + bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn headers_segments_and_symbols() {
    let original = fixture("calls");
    let rewritten = rewrite(&original, &Options::new());
    let elf = Elf::parse(&rewritten).unwrap();
    let segment = |index: usize| elf.header.e_phoff as usize + 56 * index;
    let loads: Vec<_> = (0..elf.program_headers.len())
        .filter(|&it| elf.program_headers[it].p_type == program_header::PT_LOAD)
        .collect();
    let (first, last) = (segment(loads[0]), segment(loads[loads.len() - 1]));
    let swapped = put(
        &put(&rewritten, first, &rewritten[last..last + 56]),
        last,
        &rewritten[first..first + 56],
    );
    let section = |kind| elf.section_headers.iter().position(|it| it.sh_type == kind).unwrap();
    let header = |kind| elf.header.e_shoff as usize + 64 * section(kind);
    let symbol = |kind, table: &goblin::elf::Symtab, wanted| {
        let index =
            table.iter().position(|it| it.st_type() == wanted && it.st_bind() != 0).unwrap();
        elf.section_headers[section(kind)].sh_offset as usize + 24 * index
    };
    let object = symbol(section_header::SHT_SYMTAB, &elf.syms, goblin::elf::sym::STT_OBJECT);
    let function = symbol(section_header::SHT_DYNSYM, &elf.dynsyms, goblin::elf::sym::STT_FUNC);
    for (file, detail) in [
        (put(&rewritten, 8, &[1]), "type, version or base address"),
        (swapped, "not the highest"),
        (put(&rewritten, header(section_header::SHT_HASH) + 4, &[0]), "has no type"),
        (put(&rewritten, object + 16, &[1]), "another address, size or section"),
        (put(&rewritten, object + 4, &[1]), "the symbol is gone"),
        (put(&rewritten, function + 12, &[1]), "outside its section"),
    ] {
        assert_finds(&original, &file, Difference, detail);
    }
}

#[test]
fn only_some_fields_of_the_metadata_may_change() {
    let build = |code: &str| {
        let (body, fields) = code.split_once(" | ").unwrap();
        let (vgprs, body) = body.split_once(": ").unwrap();
        let source = kernel_source("k", body, vgprs.parse().unwrap());
        code_object(&(source + &crate::support::metadata(&[("k", fields)])))
    };
    let rest = ".max_flat_workgroup_size: 1024, .gfx1250_revision";
    let expansion = "v_mbcnt_lo_u32_b32 v20, -1, 0 / v_lshl_add_u32 v20, v20, 2, m0 / v_and_b32 v20, 0xfffff, v20 / ds_store_b32 v20, v7";
    check_with(
        build,
        &format!("16: ds_store_addtid_b32 v7 | .vgpr_count: 8, .sgpr_count: 4, {rest}: B0"),
        &format!("32: {expansion} | .vgpr_count: 21, .sgpr_count: 4, {rest}: A0"),
        &[
            (".vgpr_count: 21", ".vgpr_count: 0", Difference, ".vgpr_count is wrong"),
            (".vgpr_count: 21", ".vgpr_count: 20", Difference, "metadata counts only 20"),
            (".vgpr_count: 21", ".vgpr_count: 33", Difference, ".vgpr_count is wrong"),
            (".sgpr_count: 4", ".sgpr_count: 3", Difference, ".sgpr_count is wrong"),
            ("1024", "1023", Difference, ".max_flat_workgroup_size is wrong"),
            (": A0", ": C0", Difference, ".gfx1250_revision is wrong"),
            ("32: ", "144: ", Difference, "cannot be launched"),
        ],
    );
}

#[test]
fn code_too_near_the_end_of_the_image() {
    let original = code_object(&(kernel_source("k", "s_nop 0", 16) + ".fill 96, 4, 0xbf9f0000"));
    let elf = Elf::parse(&original).unwrap();
    let code = elf.program_headers.iter().position(|it| it.is_executable()).unwrap();
    // Without the segments after the code, the filler is all that the prefetch has.
    let mut cut = original.clone();
    for index in code + 1..elf.program_headers.len() {
        cut = put(&cut, elf.header.e_phoff as usize + 56 * index, &[0; 4]);
    }
    let start = elf.program_headers[code].p_offset as usize;
    let late = put(&cut, start, &[0x4f, 0, 0xa0, 0xbf]);
    let late = put(&late, start + 4 * 0x50, &[0, 0, 0x80, 0xbf, 0, 0, 0xb0, 0xbf]);
    assert_passes(&cut, &cut);
    assert_finds(&cut, &late, Fault, "prefetches beyond it");
}

#[test]
fn a_bss_that_has_left_the_image() {
    let original = fixture("calls");
    let rewritten = rewrite(&original, &Options::new());
    let elf = Elf::parse(&rewritten).unwrap();
    let mut loads = elf.program_headers.iter();
    let last = loads.rposition(|it| it.p_type == program_header::PT_LOAD).unwrap();
    let memory_size = elf.header.e_phoff as usize + 56 * last + 40;
    let cut = put(&rewritten, memory_size, &elf.program_headers[last].p_filesz.to_le_bytes());
    assert_finds(&original, &cut, Difference, "starts out as zeros");
}
