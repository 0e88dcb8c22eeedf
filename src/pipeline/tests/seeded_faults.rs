//! The output check must be able to fail: each of these damages a good output in one way.

use super::llvm::{code_object, disassemble};
use super::loader::load;
use crate::address::{Address, FileOffset};
use crate::elf::CodeObject;
use crate::options::Options;
use crate::pipeline::{Job, check, plan, write};

const SOURCE: &str = "
KERNEL moves
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:1
  v_mov_b32 v3, 1000
  s_cbranch_scc1 1b
  s_get_pc_i64 s[4:5]
  s_add_nc_u64 s[4:5], s[4:5], pointer@rel64+4
  s_load_b64 s[4:5], s[4:5]
  s_endpgm
END_KERNEL moves
KERNEL stays
  ds_store_2addr_b32 v0, v1, v2 offset1:1
  s_clause 0
  s_load_b32 s0, s[0:1]
  s_endpgm
END_KERNEL stays
.data
pointer: .quad moves
";

/// The check's complaint after `damage`, which gives a file offset and what to add to the dword there.
fn complaint(damage: impl Fn(&[u8], &dyn Fn(&str) -> usize) -> (usize, u32)) -> String {
    let (input, options) = (code_object(SOURCE), Options::new());
    let (job, object) = (Job::new(&input, &options).unwrap(), CodeObject::parse(&input).unwrap());
    let (survey, layout) = plan(&job, &object).unwrap();
    let mut output = write::object(&job, &object, &survey, &layout, &mut Vec::new())
        .unwrap()
        .unwrap()
        .into_vec();
    assert_eq!(check::output(&job, &object, &survey, &layout, &output), Ok(()));

    // The first instruction that starts with this text, or else the symbol of this name.
    let locate = |text: &str| {
        let instruction =
            disassemble(&output).into_iter().find(|(_, found)| found.starts_with(text));
        let address =
            instruction.map_or_else(|| load(&output).address(text), |(address, _)| address);
        FileOffset::of(
            CodeObject::parse(&output).unwrap().loaded(Address(address), 4).unwrap(),
            &output,
        )
        .0
    };
    let (offset, addend) = damage(&output, &locate);
    let dword = output[offset..].first_chunk_mut().unwrap();
    *dword = u32::from_le_bytes(*dword).wrapping_add(addend).to_le_bytes();
    check::output(&job, &object, &survey, &layout, &output).unwrap_err()
}

fn assert_says(complaint: &str, text: &str) {
    assert!(complaint.contains(text), "{complaint}");
}

#[test]
fn a_leftover() {
    assert_says(&complaint(|_, at| (at("s_load_b32") - 4, 0x5_0000)), "clause-nop still matches");
}

#[test]
fn a_branch_to_another_instruction() {
    assert_says(&complaint(|_, at| (at("s_cbranch_scc1"), 2)), "does not lead to");
}

#[test]
fn a_branch_into_an_instruction() {
    assert_says(&complaint(|_, at| (at("s_cbranch_scc1"), 1)), "decode still matches");
}

#[test]
fn a_site_that_misses_its_trampoline() {
    assert_says(&complaint(|_, at| (at("stays"), 2)), "does not lead to its trampoline");
}

#[test]
fn a_trampoline_that_returns_late() {
    assert_says(&complaint(|_, at| (at("ds_store_b32") + 20, 1)), "does not lead back");
}

#[test]
fn a_wrong_replacement() {
    assert_says(&complaint(|_, at| (at("ds_store_b32") + 4, 1)), "is not the planned one");
}

#[test]
fn a_wrong_data_address() {
    assert_says(&complaint(|_, at| (at("s_add_nc_u64") + 4, 8)), "the address made at");
}

#[test]
fn a_wrong_kernel_entry() {
    assert_says(&complaint(|_, at| (at("moves.kd") + 16, 8)), "does not start at its code");
}

#[test]
fn a_prefetch_past_the_image() {
    assert_says(&complaint(|_, at| (at("moves.kd") + 44, 0xff0)), "prefetches past the image");
}

#[test]
fn a_wrong_function_pointer() {
    let addend = |file: &[u8]| {
        FileOffset::of(&CodeObject::parse(file).unwrap().relocations[0].entry.r_addend, file).0
    };
    assert_says(&complaint(|file, _| (addend(file), 8)), "the pointer at");
}

#[test]
fn a_symbol_left_behind() {
    let value = |file: &[u8]| {
        let object = CodeObject::parse(file).unwrap();
        let (symbol, _) = object
            .code_symbols()
            .filter(|(s, names)| names.get(s.st_name.get(crate::elf::LE)) == b"stays")
            .last()
            .unwrap();
        FileOffset::of(&symbol.st_value, file).0
    };
    assert_says(&complaint(|file, _| (value(file), 8)), "has not followed its code");
}

#[test]
fn an_old_segment_that_changed() {
    let size = |file: &[u8]| {
        FileOffset::of(&CodeObject::parse(file).unwrap().loads().next().unwrap().p_memsz, file).0
    };
    assert_says(&complaint(|file, _| (size(file), 8)), "an old segment has moved");
}
