//! What the fuzzer found, as small as it can be said.

use crate::support::llvm::code_object;
use crate::support::{fixture, loader, section_header};
use crate::{PLACEMENTS, SITE, rewritten};
use goblin::elf::Elf;
use hotswap::{Error, Options, VerifyOptions};

/// Offsets in a section header.
const NAME: usize = 0;
const TYPE: usize = 4;
const FLAGS: usize = 8;
const ALLOC_AND_CODE: u8 = 6;

fn with_header_byte(section: &str, field: usize, value: u8) -> Vec<u8> {
    let mut object = fixture("in_place");
    let (_, start) = section_header(&object, section);
    object[start + field] = value;
    object
}

#[track_caller]
fn assert_damaged(input: &[u8], cause: &str) {
    let error = hotswap::rewrite(input, &Options::new()).unwrap_err();
    assert!(matches!(&error, Error::Malformed(why) if why.contains(cause)), "{error}");
}

#[test]
fn a_table_is_never_taken_for_code() {
    for table in [".note", ".dynsym", ".dynstr", ".dynamic"] {
        assert_damaged(&with_header_byte(table, FLAGS, ALLOC_AND_CODE), "marked as code");
    }
}

#[test]
fn a_loaded_symbol_table_is_never_added_to() {
    assert_damaged(&with_header_byte(".dynsym", TYPE, 2), "loaded symbol table");
}

#[test]
fn section_names_are_only_added_to_a_string_table() {
    assert_damaged(&with_header_byte(".shstrtab", TYPE, 0), "section names");
    assert_damaged(&with_header_byte(".shstrtab", FLAGS, 2), "section names");
}

#[test]
fn a_new_name_never_completes_an_old_one() {
    assert_damaged(&with_header_byte(".rodata", NAME + 1, 0x10), "past the end");
    for (table, cause) in [(".shstrtab", "past the end"), (".strtab", "symbol table")] {
        let mut object = fixture("in_place");
        let end = section_header(&object, table).0.file_range().unwrap().end;
        object[end - 1] = b'x';
        assert_damaged(&object, cause);
    }
}

#[test]
fn a_descriptor_is_never_written_over_something_else() {
    assert_damaged(&with_header_byte(".rodata", TYPE, 7), "overlaps");
    assert_damaged(&with_header_byte(".rodata", FLAGS, 0), "overlaps");
    let second = ".rodata\n.type b.kd, @object\n.p2align 6\nb.kd = . - 32\n.fill 64";
    let mut input = code_object(&format!("KERNEL k\ns_endpgm\nEND_KERNEL k\n{second}"));
    // The second one, which starts inside the first, is aimed at the same code.
    let elf = Elf::parse(&input).unwrap();
    let start = elf.syms.iter().find(|it| &elf.strtab[it.st_name] == "b.kd").unwrap().st_value;
    let distance = loader::load(&input).entry("k") - start;
    input[start as usize + 16..][..8].copy_from_slice(&distance.to_le_bytes());
    assert_damaged(&input, "b.kd overlaps");
}

#[test]
fn a_descriptor_may_lie_among_the_code() {
    let input = code_object(&format!(
        ".text\n.globl k\n.p2align 8\n.type k, @function\nk: {SITE}\ns_endpgm\n.size k, . - k\n\
         .p2align 6\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel"
    ));
    for placement in PLACEMENTS {
        let options = Options::new().placement(placement).entry_trampolines(true);
        let (output, _) = rewritten(&input, &options);
        assert_ne!(loader::load(&output).entry("k"), loader::load(&input).entry("k"));
        let verification = hotswap::verify(&input, &output, &VerifyOptions::new()).unwrap();
        assert!(verification.passed(), "{verification:?}");
    }
}

/// Its first bytes are an instruction that needs a fix, and then the end of the wave.
#[test]
fn a_descriptor_is_never_patched_as_code() {
    let object = |site: &str, entry: &str| {
        code_object(&format!(
            ".text\n.p2align 8\n.Lstart: .fill 16, 4, 0xbf800000\n.globl k.kd\n.type k.kd, @object
             k.kd: {site}\ns_endpgm\n.p2align 4\n.quad {entry} - k.kd\n.fill 40\n.size k.kd, 64"
        ))
    };
    for site in [SITE, "s_clause 0\ns_nop 0"] {
        let result = hotswap::rewrite(&object(site, ".Lstart"), &Options::new()).map(drop);
        let Err(hotswap::Error::Unfixable(sites)) = result else { panic!("{result:?}") };
        assert!(sites[0].reason().contains("also data"), "{sites:?}");
    }
    assert_damaged(&object("s_nop 0", "k.kd + 4"), "starts inside");
}

/// The last word of the table is the first half of an instruction that needs a fix. Read as one, it
/// leads past the end of `f`, to bytes that nothing runs.
#[test]
fn a_table_that_may_be_code_never_reaches_into_a_function() {
    let input = code_object(&format!(
        "KERNEL k\ns_load_b64 s[4:5], s[0:1], 0\ns_wait_kmcnt 0\n{SITE}\ns_set_pc_i64 s[4:5]\nEND_KERNEL k
         .text\n.Ltable: s_cbranch_scc0 1f\ns_endpgm\n1: .long 0xd8dc0900
         .type f, @function\nf: s_endpgm\ns_get_pc_i64 s[6:7]\ns_load_b32 s8, s[6:7], 0\ns_endpgm
         .size f, . - f\n.data\n.quad .Ltable"
    ));
    let output = hotswap::rewrite(&input, &Options::new()).unwrap();
    assert_eq!(output.report().objects()[0].sites().len(), 1);
}
