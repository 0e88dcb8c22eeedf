//! The output check must be able to fail: each of these damages a good output in one way.

use super::llvm::{code_object, disassemble};
use super::loader::load;
use crate::address::{Address, FileOffset};
use crate::elf::{CodeObject, metadata};
use crate::inst::{HwReg, Inst, Op, Sgpr};
use crate::options::{OnFailure, Options};
use crate::patch::{Change, Patch};
use crate::pipeline::dispatch::Dispatcher;
use crate::pipeline::finding::Finding;
use crate::pipeline::place::{Moved, Placed};
use crate::pipeline::{Job, check, plan, write};
use crate::processor::Processor;
use crate::rules::Apply;

const SOURCE: &str = "
KERNEL moves
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:1
  v_mov_b32 v3, 1000
  s_cbranch_scc1 1b
  s_get_pc_i64 s[4:5]
  s_add_nc_u64 s[4:5], s[4:5], pointer@rel64+4
  s_load_b64 s[4:5], s[4:5]
  s_prefetch_inst_pc_rel 0, null, 0
  s_endpgm
END_KERNEL moves
KERNEL stays
  ds_store_2addr_b32 v0, v1, v2 offset1:1
  s_clause 0
  s_load_b32 s0, s[0:1]
  s_endpgm
END_KERNEL stays
FUNCTION helper
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:1
  v_not_b32 v3, v3
  s_cbranch_scc0 1b
  s_set_pc_i64 s[30:31]
END_FUNCTION helper
.data
pointer: .quad moves
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels: []
...
.end_amdgpu_metadata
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
    assert_says(&complaint(|_, at| (at("s_load_b32") - 4, 0x5_0000)), "is not the planned one");
}

/// The check's complaint if the rule with this id has the fault of `apply`.
fn complaint_of_rule(id: &str, apply: Apply, body: &str) -> String {
    let (input, options) =
        (code_object(&format!("KERNEL k\n{body}\ns_endpgm\nEND_KERNEL k")), Options::new());
    let mut rules = options.rules_for(Processor::Gfx1250);
    rules.iter_mut().find(|chosen| chosen.rule.id == id).unwrap().apply = apply;
    let dispatcher = Dispatcher::new(rules, OnFailure::Error);
    let job = Job { dispatcher, ..Job::new(&input, &options).unwrap() };
    let object = CodeObject::parse(&input).unwrap();
    let (survey, layout) = plan(&job, &object).unwrap();
    let output = write::object(&job, &object, &survey, &layout, &mut Vec::new()).unwrap().unwrap();
    check::output(&job, &object, &survey, &layout, &output).unwrap_err()
}

#[test]
fn a_rule_that_leaves_work_for_another() {
    let apply: Apply = |_| Patch::replace([Inst::sopp(Op::S_CLAUSE, 0)]).into();
    let complaint = complaint_of_rule("monitor-sleep", apply, "s_monitor_sleep 1");
    assert_says(&complaint, "clause-nop still matches");
}

#[test]
fn a_rule_whose_code_lacks_a_guard() {
    let apply: Apply = |_| {
        Patch::replace([Inst::new(
            Op::S_SETREG_B32,
            &[HwReg::FP16_OVERFLOW.into(), Sgpr(0).into()],
        )
        .unwrap()])
        .into()
    };
    let complaint = complaint_of_rule("monitor-sleep", apply, "v_nop\ns_monitor_sleep 1");
    assert_says(&complaint, "setreg-mode-nops still matches");
}

#[test]
fn a_hazard_rule_that_is_never_content() {
    let apply: Apply = |_| Patch::from(Change::Append(vec![Inst::v_nop()])).into();
    let body = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]";
    assert_says(&complaint_of_rule("wmma-spacing", apply, body), "wmma-spacing still matches");
}

/// The check's complaint if the plan for the first function, which moves, has this fault.
fn complaint_of_plan(damage: impl Fn(&mut Finding, &mut Moved)) -> String {
    let (input, options) = (code_object(SOURCE), Options::new());
    let (job, object) = (Job::new(&input, &options).unwrap(), CodeObject::parse(&input).unwrap());
    let (mut survey, mut layout) = plan(&job, &object).unwrap();
    let Placed::Moves(moved) = &mut layout.units[0] else { panic!("it stays") };
    damage(&mut survey.findings[0], moved);
    let output = write::object(&job, &object, &survey, &layout, &mut Vec::new()).unwrap().unwrap();
    check::output(&job, &object, &survey, &layout, &output).unwrap_err()
}

#[test]
fn a_plan_that_drops_the_last_instruction() {
    let complaint = complaint_of_plan(|_, moved| {
        let last = moved.chunks.last_mut().unwrap();
        (last.old_size, last.size) = (last.old_size - 4, last.size - 4);
    });
    assert_says(&complaint, "the moved code ends early");
}

#[test]
fn a_plan_with_a_gap() {
    let complaint = complaint_of_plan(|_, moved| {
        let last = moved.chunks.last_mut().unwrap();
        (last.old, last.offset) = (last.old + 8, last.offset + 8);
        (last.old_size, last.size) = (last.old_size - 8, last.size - 8);
    });
    assert_says(&complaint, "is out of order");
}

#[test]
fn a_plan_that_parts_a_guard() {
    let complaint = complaint_of_plan(|finding, _| {
        finding.inseparable.push(finding.extents[0].start..finding.extents[0].end);
    });
    assert_says(&complaint, "is parted from what it guards");
}

#[test]
fn a_prefetch_instruction_that_leaves_the_image() {
    let complaint = complaint(|_, at| (at("s_prefetch_inst_pc_rel") + 4, 0x40_0000));
    assert_says(&complaint, "leaves the image");
}

#[test]
fn damaged_metadata() {
    let start = |file: &[u8]| {
        FileOffset::of(
            metadata::notes(&CodeObject::parse(file).unwrap()).unwrap()[0].contents,
            file,
        )
        .0
    };
    assert_says(&complaint(|file, _| (start(file), 1)), "not valid MessagePack");
}

#[test]
fn a_wrong_copy() {
    for text in ["v_not_b32", "s_load_b32"] {
        assert_says(&complaint(|_, at| (at(text), 1)), "is not the input's");
    }
}

#[test]
fn a_branch_of_another_kind() {
    assert_says(&complaint(|_, at| (at("s_cbranch_scc0"), 0x1_0000)), "is not the input's");
}

#[test]
fn an_address_in_another_register() {
    assert_says(&complaint(|_, at| (at("s_add_nc_u64 s[4:5]"), 0x2_0000)), "the address made at");
}

#[test]
fn code_left_in_a_vacated_function() {
    assert_says(&complaint(|_, at| (at("s_code_end"), 1)), "old code is left");
}

#[test]
fn a_forwarder_that_misses() {
    let complaint = complaint(|_, at| (at("s_add_nc_u64 vcc") + 4, 4));
    assert_says(&complaint, "does not lead to the moved function");
}

#[test]
fn a_branch_to_another_instruction() {
    assert_says(&complaint(|_, at| (at("s_cbranch_scc1"), 2)), "does not lead to");
}

#[test]
fn a_branch_into_an_instruction() {
    assert_says(&complaint(|_, at| (at("s_cbranch_scc1"), 1)), "does not lead to");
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
    assert_says(&complaint(|_, at| (at("s_add_nc_u64 s[4:5]") + 4, 8)), "the address made at");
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
