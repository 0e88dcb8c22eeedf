//! The output check must be able to fail: each of these damages a good output in one way.

use super::llvm::{code_object, disassemble};
use super::loader::load;
use crate::address::{Address, FileOffset};
use crate::elf::{CodeObject, metadata};
use crate::emit::Plan;
use crate::expand::Dispatcher;
use crate::inst::{HwReg, Inst, Op, Sgpr};
use crate::layout::{Body, Layout, Place, Splice, SpliceKind};
use crate::options::Options;
use crate::patch::Patch;
use crate::pipeline::{carry_out, dispatcher, with_plan};
use crate::processor::Processor;
use crate::program::InstId;
use crate::rules::Apply;
use crate::workers::Workers;
use crate::{check, emit, layout};

const SOURCE: &str = "
KERNEL moves
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:5
  v_mov_b32 v3, 1000
  .rept 24
  ds_load_2addr_b32 v[4:5], v2 offset1:5
  .endr
  s_cbranch_scc1 1b
  s_get_pc_i64 s[4:5]
  s_add_nc_u64 s[4:5], s[4:5], pointer@rel64+4
  s_load_b64 s[4:5], s[4:5]
  s_get_pc_i64 s[6:7]
  s_add_nc_u64 s[6:7], s[6:7], helper@rel64+4
  s_cmp_eq_u64 s[4:5], s[6:7]
  s_swap_pc_i64 s[30:31], s[4:5]
  s_prefetch_inst_pc_rel 0, null, 0
  s_endpgm
END_KERNEL moves
KERNEL stays
  ds_store_2addr_b32 v0, v1, v2 offset1:5
  s_clause 0
  s_load_b32 s0, s[0:1]
  s_endpgm
END_KERNEL stays
FUNCTION helper
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:5
  v_not_b32 v3, v3
  s_cbranch_scc0 1b
  s_set_pc_i64 s[30:31]
END_FUNCTION helper
.type table,@object
table: .long 77
.size table, 4
.data
pointer: .quad moves
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels: []
...
.end_amdgpu_metadata
";

/// What `judge` makes of the plan for `input`.
fn planned<T>(
    input: &[u8],
    dispatcher: &Dispatcher,
    judge: impl FnOnce(Plan, &[crate::expand::Outcomes], &Workers) -> T,
) -> T {
    let workers = Workers::new(1, 0);
    with_plan(input, &Options::new(), dispatcher, &workers, |plan, outcomes| {
        Ok(judge(plan, outcomes, &workers))
    })
    .unwrap()
}

fn emitted(plan: Plan, workers: &Workers) -> Vec<u8> {
    emit::object(plan, workers).unwrap().0.unwrap().into_vec()
}

/// The check's complaint after `damage`, which gives a file offset and what to add to the dword there.
fn complaint(damage: impl Fn(&[u8], &dyn Fn(&str) -> usize) -> (usize, u32)) -> String {
    let input = code_object(SOURCE);
    planned(&input, &dispatcher(&input, &Options::new()).unwrap(), |plan, _, workers| {
        let mut output = emitted(plan, workers);
        assert_eq!(check::output(plan, &output, workers), Ok(()));
        apply(damage, &mut output);
        check::output(plan, &output, workers).unwrap_err()
    })
}

fn apply(damage: impl Fn(&[u8], &dyn Fn(&str) -> usize) -> (usize, u32), output: &mut [u8]) {
    // The first instruction that starts with this text, or else the symbol of this name.
    let locate = |text: &str| {
        let instruction =
            disassemble(output).into_iter().find(|(_, found)| found.starts_with(text));
        let address =
            instruction.map_or_else(|| load(output).address(text), |(address, _)| address);
        FileOffset::of(
            CodeObject::parse(output).unwrap().loaded(Address(address), 4).unwrap(),
            output,
        )
        .0
    };
    let (offset, addend) = damage(output, &locate);
    let dword = output[offset..].first_chunk_mut().unwrap();
    *dword = u32::from_le_bytes(*dword).wrapping_add(addend).to_le_bytes();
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
    let fail =
        |plan: Plan, outcomes: &[_], workers: &Workers| carry_out(plan, outcomes, workers).err();
    planned(&input, &Dispatcher::new(rules, &options), fail).unwrap().to_string()
}

#[test]
fn a_rule_that_leaves_work_for_another() {
    let apply: Apply = |_| Patch::replace(Inst::sopp(Op::S_CLAUSE, 0)).into();
    let complaint = complaint_of_rule("monitor-sleep", apply, "s_monitor_sleep 1");
    assert_says(&complaint, "clause-nop still matches");
}

#[test]
fn a_rule_whose_code_lacks_a_guard() {
    let apply: Apply = |_| {
        Patch::replace(
            Inst::new(Op::S_SETREG_B32, &[HwReg::FP16_OVERFLOW.into(), Sgpr(0).into()]).unwrap(),
        )
        .into()
    };
    let complaint = complaint_of_rule("monitor-sleep", apply, "v_nop\ns_monitor_sleep 1");
    assert_says(&complaint, "setreg-mode-nops still matches");
}

/// The check's complaint if the body of the first function has this fault.
fn complaint_of_plan(damage: impl Fn(&mut Body)) -> String {
    let input = code_object(SOURCE);
    planned(&input, &dispatcher(&input, &Options::new()).unwrap(), |plan, _, workers| {
        let output = emitted(plan, workers);
        let mut layout: Layout = layout::lay_out(plan.layout.input, workers);
        let Place::Moves(body) = &mut layout.places[0] else { panic!("it stays") };
        damage(body);
        check::output(Plan { layout: &layout, ..plan }, &output, workers).unwrap_err()
    })
}

#[test]
fn a_plan_that_drops_the_last_instruction() {
    let complaint = complaint_of_plan(|body| {
        let last = InstId(body.span.end.0 - 4)..body.span.end;
        body.splices.push(Splice::new(last, 4, SpliceKind::Stop));
    });
    assert_says(&complaint, "is missing");
}

#[test]
fn a_plan_in_which_two_functions_overlap() {
    assert_says(&complaint_of_plan(|body| body.size += 512), "two pieces of code share");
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
    assert_says(
        &complaint(|_, at| (at("s_add_nc_u64 s[4:5]"), 0x2_0000)),
        "is not the planned one",
    );
}

#[test]
fn code_left_between_functions() {
    assert_says(&complaint(|_, at| (at("stays") - 4, 1)), "old code is left");
}

#[test]
fn a_veneer_that_misses() {
    let complaint = complaint(|file, at| {
        let object = CodeObject::parse(file).unwrap();
        let mut names = object
            .code_symbols()
            .map(|(symbol, names)| names.get(symbol.st_name.get(crate::elf::LE)));
        let name = names.find(|name| name.starts_with(b"__hotswap_veneer_")).unwrap();
        (at(std::str::from_utf8(name).unwrap()), 1)
    });
    assert_says(&complaint, "does not lead to the moved code");
}

#[test]
fn data_that_changed() {
    assert_says(&complaint(|_, at| (at("table"), 1)), "the data at");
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
    assert_says(&complaint(|_, at| (at("ds_store_b32") + 16, 1)), "does not lead back");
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
    assert_says(&complaint(|_, at| (at("stays.kd") + 44, 0xff0)), "prefetches past the image");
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
fn a_segment_that_loads_elsewhere() {
    let address = |file: &[u8]| {
        FileOffset::of(&CodeObject::parse(file).unwrap().loads().last().unwrap().p_vaddr, file).0
    };
    assert_says(&complaint(|file, _| (address(file), 8)), "is not loaded where it should be");
}
