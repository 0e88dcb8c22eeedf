//! Generated control-flow graphs, with a branch so short that small inputs need islands and
//! veneers. The input and the output must take the same way.

use super::llvm::{code_object, disassemble};
use super::tracer::Program;
use crate::{Action, Options, Placement, rewrite};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::Cell;
use std::fmt::Write;

const REACH: u32 = 1024;

#[derive(Clone, Debug)]
struct Block {
    sites: u8,
    filler: u8,
    exit: Exit,
    target: prop::sample::Index,
}

#[derive(Clone, Copy, Debug)]
enum Exit {
    FallThrough,
    Branch,
    BranchIf,
    AddPc,
    Jump(Idiom),
    Call(Idiom),
    CallThroughTable,
    Load(Idiom),
}

#[derive(Clone, Copy, Debug)]
enum Idiom {
    Wide,
    Carry,
    Tensile,
}

#[derive(Clone, Debug)]
struct Function {
    blocks: Vec<Block>,
    takes_own_address: bool,
}

fn functions() -> impl Strategy<Value = Vec<Function>> {
    let idiom = || prop_oneof![Just(Idiom::Wide), Just(Idiom::Carry), Just(Idiom::Tensile)];
    let exit = prop_oneof![
        2 => Just(Exit::FallThrough),
        1 => Just(Exit::Branch),
        6 => Just(Exit::BranchIf),
        1 => Just(Exit::AddPc),
        1 => idiom().prop_map(Exit::Jump),
        2 => idiom().prop_map(Exit::Call),
        1 => Just(Exit::CallThroughTable),
        1 => idiom().prop_map(Exit::Load),
    ];
    let block = (0..4_u8, 0..60_u8, exit, any::<prop::sample::Index>());
    let block =
        block.prop_map(|(sites, filler, exit, target)| Block { sites, filler, exit, target });
    let function = (prop::collection::vec(block, 1..30), prop::bool::weighted(0.2));
    let function =
        function.prop_map(|(blocks, takes_own_address)| Function { blocks, takes_own_address });
    prop::collection::vec(function, 1..6)
}

/// Leaves the address of `label` in s[4:5], and runs `then`.
fn with_address(idiom: Idiom, label: &str, then: &str) -> String {
    match idiom {
        Idiom::Wide => {
            format!("s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], {label}@rel64+4\n{then}\n")
        }
        Idiom::Carry => format!(
            "s_get_pc_i64 s[4:5]\ns_add_co_u32 s4, s4, {label}@rel32@lo+4\ns_add_co_ci_u32 s5, s5, {label}@rel32@hi+12\n{then}\n"
        ),
        Idiom::Tensile => format!(
            "s_get_pc_i64 s[4:5]\ns_add_co_i32 s6, {label}@rel32@lo, 4\ns_cmp_ge_i32 s6, 0\ns_cbranch_scc1 1f\n\
             s_abs_i32 s6, s6\ns_sub_co_u32 s4, s4, s6\ns_sub_co_ci_u32 s5, s5, 0\n{then}\ns_branch 2f\n\
             1:\ns_add_co_u32 s4, s4, s6\ns_add_co_ci_u32 s5, s5, 0\n{then}\n2:\n"
        ),
    }
}

/// Function 0 is the kernel. Calls go only to later functions, and each keeps its return address in a pair of its own.
fn source(functions: &[Function]) -> String {
    let (mut text, mut table) = (String::new(), String::new());
    for (number, function) in functions.iter().enumerate() {
        writeln!(text, "{} f{number}", if number == 0 { "KERNEL" } else { "FUNCTION" }).unwrap();
        let link = format!("s[{}:{}]", 40 + 2 * number, 41 + 2 * number);
        writeln!(text, "s_mov_b64 {link}, s[30:31]").unwrap();
        if function.takes_own_address {
            text += "s_get_pc_i64 s[8:9]\ns_cmp_eq_u64 s[8:9], 0\n";
        }
        for (index, block) in function.blocks.iter().enumerate() {
            writeln!(text, ".Lb{number}_{index}:\ns_mov_b32 s90, {}", 100 * number + index)
                .unwrap();
            (0..block.sites).for_each(|site| {
                writeln!(text, "ds_load_2addr_b32 v[0:1], v2 offset0:{site} offset1:{}", 9 + index)
                    .unwrap()
            });
            text += &"v_mov_b32 v3, 0\n".repeat(block.filler.into());
            let label = format!(".Lb{number}_{}", block.target.index(function.blocks.len() + 1));
            let later = functions.len() - number - 1;
            let callee = (later != 0).then(|| number + 1 + block.target.index(later));
            let call = "s_swap_pc_i64 s[30:31], s[4:5]";
            text += &match (block.exit, callee) {
                (Exit::Branch, _) => format!("s_branch {label}\n"),
                (Exit::BranchIf, _) => format!("s_cbranch_vccz {label}\n"),
                (Exit::AddPc, _) => format!("s_add_pc_i64 {label} - 1f\n1:\n"),
                (Exit::Jump(idiom), _) => with_address(idiom, &label, "s_set_pc_i64 s[4:5]"),
                (Exit::Call(idiom), Some(callee)) => {
                    with_address(idiom, &format!("f{callee}"), call)
                }
                (Exit::CallThroughTable, Some(callee)) => with_address(
                    Idiom::Wide,
                    "table",
                    &format!("s_load_b64 s[4:5], s[4:5], {}\n{}", 8 * callee, call),
                ),
                (Exit::Load(idiom), _) => with_address(
                    idiom,
                    ["constant", "variable"][index % 2],
                    "s_load_b32 s7, s[4:5], 0",
                ),
                _ => String::new(),
            };
        }
        writeln!(text, ".Lb{number}_{}:", function.blocks.len()).unwrap();
        text += &match number {
            0 => "s_endpgm\nEND_KERNEL f0\n".into(),
            _ => format!(
                "s_mov_b64 s[30:31], {link}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f{number}\n"
            ),
        };
        writeln!(table, ".quad f{number}").unwrap();
    }
    format!(
        "{text}.rodata\nconstant: .long 1234\n.data\nvariable: .long 5678\n.p2align 3\ntable:\n{table}"
    )
}

#[test]
fn generated_programs_take_the_same_way() {
    let (with_hops, placed) = (Cell::new(0), Cell::new([0; 2]));
    let config = Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(1250),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(
        &(functions(), any::<u64>(), any::<bool>()),
        |(functions, choices, has_prefix)| {
            let input = code_object(&source(&functions));
            let original = Program::new(&input);
            for placement in [Placement::Auto, Placement::Trampoline, Placement::Inline] {
                let mut options = Options::new().placement(placement).entry_trampolines(has_prefix);
                options.branch_reach = REACH;
                let output = rewrite(&input, &options)
                    .map_err(|error| TestCaseError::fail(format!("{placement:?}: {error:?}")))?;
                let rewritten = Program::new(output.bytes()).on_a0();
                for choices in [choices, !choices, choices >> 1] {
                    prop_assert_eq!(
                        rewritten.trace("f0", choices, 400),
                        original.trace("f0", choices, 400)
                    );
                }
                prop_assert!(!rewrite(output.bytes(), &options).unwrap().is_changed());

                let listing = disassemble(output.bytes());
                let jumps_over_hop = |pair: &[(u64, String)]| {
                    pair[0].1 == "s_branch 1" && pair[1].1.starts_with("s_branch")
                };
                with_hops
                    .update(|count| count + usize::from(listing.windows(2).any(jumps_over_hop)));
                let count = |action| {
                    output.report().objects()[0]
                        .sites()
                        .iter()
                        .filter(|site| site.action() == action)
                        .count()
                };
                placed.update(|[by_trampoline, inline]| {
                    [by_trampoline + count(Action::Trampoline), inline + count(Action::Inline)]
                });
            }
            Ok(())
        },
    );
    result.unwrap_or_else(|error| panic!("{error}"));
    assert!(
        with_hops.get() >= 30 && placed.get().iter().all(|&count| count >= 1000),
        "{with_hops:?} {placed:?}"
    );
}
