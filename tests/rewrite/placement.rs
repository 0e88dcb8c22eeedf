//! Code that jumps, calls and computes addresses still goes the same way, wherever it is put.

use crate::support::llvm::{code_object, disassemble};
use crate::support::loader::load;
use crate::support::tracer::{Event, Program, number};
use crate::{PLACEMENTS, SITE, rewritten};
use hotswap::{Action, Error, ObjectReport, OnFailure, Options, Placement};

const V_MOV: &str = "0x7e060280";
/// A jump by an unknown distance, which the tracer never takes.
const PIN: &str = "s_cmp_eq_u32 s0, 77\ns_cbranch_scc0 9f\ns_get_pc_i64 s[8:9]\ns_add_nc_u64 s[8:9], s[8:9], s[2:3]\ns_set_pc_i64 s[8:9]\n9:";

/// Runs the kernel `k` before and after, in each placement. Returns the inline result.
fn same_way(source: &str) -> (Vec<u8>, ObjectReport) {
    let input = code_object(source);
    let original = Program::new(&input);
    let results = PLACEMENTS.map(|placement| {
        let (output, report) = rewritten(&input, &Options::new().placement(placement));
        let program = Program::new(&output).on_a0();
        for choices in 0..4 {
            let choices = choices * 0x1234_5678_9abc_def1;
            let way = original.trace("k", choices, 100_000);
            assert!(
                way.iter().any(|event| matches!(event, Event::Lds(_))),
                "the test reaches no site"
            );
            assert!(program.trace("k", choices, 100_000) == way, "{placement:?}");
        }
        (output, report)
    });
    results.into_iter().last().unwrap()
}

fn kernel(body: &str) -> String {
    format!("KERNEL k\n{body}\ns_endpgm\nEND_KERNEL k\n")
}

fn actions(report: &ObjectReport) -> Vec<Action> {
    report.sites().iter().map(|site| site.action()).collect()
}

fn assert_moves(source: &str) {
    assert!(actions(&same_way(source).1).iter().all(|&action| action == Action::Inline));
}

#[test]
fn auto_moves_only_what_grows_in_a_loop() {
    let cold_block = format!("s_cbranch_vccz 2f\n1:\ns_endpgm\n2:\n{SITE}\ns_branch 1b");
    for (body, action) in [
        (format!("{SITE}\n1:\ns_cbranch_vccz 1b"), Action::Trampoline),
        (cold_block, Action::Trampoline),
        (format!("1:\n{SITE}\ns_cbranch_vccz 1b"), Action::Inline),
    ] {
        assert_eq!(
            actions(&rewritten(&code_object(&kernel(&body)), &Options::new()).1),
            [action],
            "{body}"
        );
    }
}

#[test]
fn a_site_far_from_the_end_of_its_function() {
    same_way(&kernel(&format!("{SITE}\n.fill 70000, 4, {V_MOV}")));
}

#[test]
fn thirty_thousand_sites_with_every_sgpr_live() {
    let (_, report) = same_way(&kernel(&format!(".rept 30000\n{SITE}\n.endr\nREAD_SGPRS")));
    assert_eq!(report.sites().len(), 30_000);
}

#[test]
fn a_jump_between_adjacent_sites() {
    same_way(&kernel(&format!(
        "s_cbranch_vccz 1f\n{SITE}\n1:\nds_load_2addr_b32 v[0:1], v2 offset0:7"
    )));
}

#[test]
fn growth_pushes_branches_out_of_range() {
    assert_moves(&kernel(&format!(
        "1:\ns_cbranch_vccz 2f\n.rept 16000\n{SITE}\n.endr\n2:\n{SITE}\ns_cbranch_vccz 1b"
    )));
}

#[test]
fn nops_that_run_or_are_claimed_are_no_free_space() {
    let far =
        format!("FUNCTION far\n.fill 40000, 4, {V_MOV}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION far");
    let nops = ".fill 16, 4, 0xbf800000";
    let source = format!(
        "KERNEL k\n{SITE}\n{nops}\ns_cbranch_vccz 1f\ns_endpgm\n{nops}\n1:\n{nops}\nEND_KERNEL k\n\
         FUNCTION next\ns_mov_b32 s90, 1\ns_endpgm\n{nops}\nEND_FUNCTION next\n{far}"
    );
    same_way(&source);
}

#[test]
fn unreachable_padding_is_free_space() {
    let far = format!("KERNEL far\n.fill 40000, 4, {V_MOV}\ns_endpgm\nEND_KERNEL far");
    let input = code_object(&format!("{}{far}", kernel(SITE)));
    let (output, report) = rewritten(&input, &Options::new());
    assert_eq!(actions(&report), [Action::Trampoline]);
    assert_eq!(load(&output).memory.len(), load(&input).memory.len());
}

#[test]
fn a_jump_by_an_unknown_distance_keeps_every_function_in_place() {
    let neighbour = format!("FUNCTION f\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f");
    let source = format!("{}{neighbour}", kernel(&format!("{PIN}\n{SITE}")));
    let (before, (output, report)) = (load(&code_object(&source)), same_way(&source));
    assert_eq!(actions(&report), [Action::Trampoline; 2]);
    assert_eq!(
        ["k", "f"].map(|it| load(&output).address(it)),
        ["k", "f"].map(|it| before.address(it))
    );
}

#[test]
fn the_output_has_one_executable_section_unless_pins_leave_no_other_way() {
    let sites = format!(".rept 1000\n{SITE}\n.endr");
    let data = ".data\nvariable: .long 77";
    for (pin, above, sections) in [("", "", 1), ("", data, 1), (PIN, "", 1), (PIN, data, 2)] {
        let source = kernel(&format!("{pin}\n{sites}")) + above;
        let (before, (output, report)) = (load(&code_object(&source)), same_way(&source));
        assert_eq!(load(&output).code_sections.len(), sections, "{pin} {above}");
        assert_eq!(load(&output).symbols.get("variable"), before.symbols.get("variable"));
        let names_the_hook =
            report.warnings().iter().any(|it| it.message().contains("HotSwap hook"));
        assert_eq!(names_the_hook, sections == 2);
    }
}

#[test]
fn a_site_that_cannot_be_placed_names_its_function() {
    let input = code_object(&kernel(&format!("{PIN}\n{SITE}\n.fill 40000, 4, {V_MOV}")));
    let Err(Error::Unfixable(sites)) = hotswap::rewrite(&input, &Options::new()) else {
        panic!("it was placed")
    };
    assert_eq!((sites.len(), sites[0].function(), sites[0].instruction()), (1, "k", SITE));
    assert!(sites[0].reason().contains("no room for a trampoline"));
    assert_eq!(
        actions(&rewritten(&input, &Options::new().on_failure(OnFailure::Trap)).1),
        [Action::Trapped]
    );
}

#[test]
fn a_long_jump_with_other_instructions_inside() {
    assert_moves(&kernel(&format!(
        "s_get_pc_i64 s[4:5]\n{SITE}\ns_add_nc_u64 s[4:5], s[4:5], 32\ns_wait_xcnt 0\ns_set_pc_i64 s[4:5]\n\
         {SITE}\ns_mov_b32 s90, 1\ns_mov_b32 s90, 2"
    )));
}

#[test]
fn a_return_address_parked_in_lanes() {
    let call = |name| {
        format!(
            "s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], {name}@rel64+4\ns_swap_pc_i64 s[30:31], s[4:5]"
        )
    };
    assert_moves(&format!(
        "FUNCTION outer\nv_writelane_b32 v40, s30, 0\nv_writelane_b32 v40, s31, 1\n{SITE}\n{}\n\
         v_readlane_b32 s30, v40, 0\nv_readlane_b32 s31, v40, 1\ns_set_pc_i64 s[30:31]\nEND_FUNCTION outer\n\
         FUNCTION inner\ns_mov_b32 s90, 1\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION inner\n{}",
        call("inner"),
        kernel(&format!("{}\ns_mov_b32 s90, 2", call("outer")))
    ));
}

#[test]
fn short_and_one_way_idioms_follow_their_targets() {
    let function = |name: &str, mark| {
        format!(
            "FUNCTION {name}\ns_mov_b32 s90, {mark}\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION {name}\n"
        )
    };
    let tensile =
        |label: &str| format!("s_get_pc_i64 s[4:5]\ns_add_co_i32 s6, {label}@rel32@lo, 4");
    let (forward, call) =
        ("s_add_co_u32 s4, s4, s6\ns_add_co_ci_u32 s5, s5, 0", "s_swap_pc_i64 s[30:31], s[4:5]");
    let backward = "s_abs_i32 s6, s6\ns_sub_co_u32 s4, s4, s6\ns_sub_co_ci_u32 s5, s5, 0";
    for body in [
        format!("{}\n{backward}\n{call}", tensile("early")),
        format!("{}\n{forward}\n{call}", tensile("late")),
        // The kernel moves above data that it reached forward.
        format!("{SITE}\n{}\n{forward}\ns_load_b32 s7, s[4:5], 0", tensile("variable")),
        // An inline constant: the next function is 12 bytes on.
        format!("s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], 12\n{call}"),
    ] {
        assert_moves(&format!(
            "{}{}{}.data\nvariable: .long 77",
            function("early", 1),
            kernel(&body),
            function("late", 2)
        ));
    }
}

#[test]
fn an_idiom_whose_distance_is_read_keeps_it() {
    let (_, report) = same_way(&format!(
        "{}FUNCTION f\ns_mov_b32 s90, 1\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f",
        kernel(&format!(
            "s_get_pc_i64 s[4:5]\ns_add_co_i32 s6, f@rel32@lo, 4\ns_add_co_u32 s4, s4, s6\n\
        s_add_co_ci_u32 s5, s5, 0\ns_swap_pc_i64 s[30:31], s[4:5]\n{SITE}\ns_mov_b32 s90, s6"
        ))
    ));
    assert_eq!(actions(&report), [Action::Inline; 2]);
}

#[test]
fn an_address_whose_distance_is_in_a_register_follows_its_function() {
    let (_, report) = same_way(&format!(
        "{}FUNCTION f\ns_mov_b32 s90, 1\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f",
        kernel(
            "s_mov_b64 s[6:7], 12\ns_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], s[6:7]\ns_swap_pc_i64 s[30:31], s[4:5]"
        )
    ));
    assert_eq!(actions(&report), [Action::Inline]);
}

#[test]
fn a_jump_by_a_known_distance_lets_its_function_move() {
    let cases = format!("2:\n{SITE}\ns_mov_b32 s90, 1\n3:\n{SITE}\ns_mov_b32 s90, 2");
    let base =
        |label: &str| format!("s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], {label}@rel64+4");
    let jump = "s_add_nc_u64 s[4:5], s[4:5], s[6:7]\ns_set_pc_i64 s[4:5]";
    for body in [
        format!("s_mov_b64 s[6:7], 12\n{}\n{jump}\n.Lfirst:\n{cases}", base(".Lfirst")),
        format!(
            "{}\ns_load_b64 s[6:7], s[4:5], 0\n{jump}\n{cases}\n.rodata\ntable: .quad 3b - .\n.text",
            base("table")
        ),
    ] {
        assert_moves(&kernel(&body));
    }
}

#[test]
fn jump_tables_of_other_shapes_are_followed_too() {
    let table = "s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], .Ltable@rel64+4\ns_load_b64 s[6:7], s[4:5], 0";
    let carry =
        "s_add_co_u32 s4, s4, s6\ns_delay_alu instid0(SALU_CYCLE_1)\ns_add_co_ci_u32 s5, s5, s7";
    let elsewhere = "s_add_nc_u64 s[4:5], s[4:5], s[6:7]\ns_cbranch_vccz 1f\n1:";
    for (sum, label, section) in [
        (carry, ".Lcase", ".rodata"),
        (carry, "named", ".rodata"),
        (elsewhere, ".Lcase", ".rodata"),
        (carry, ".Lcase", ".text"),
    ] {
        let (_, report) = same_way(&format!(
            "KERNEL k\n{table}\n{sum}\ns_set_pc_i64 s[4:5]\n{label}:\n{SITE}\ns_mov_b32 s90, 1\ns_endpgm\n\
             {section}\n.Ltable: .quad {label} - .\n.text\nEND_KERNEL k"
        ));
        assert_eq!(actions(&report), [Action::Inline], "{sum} {label} {section}");
    }
}

#[test]
fn an_array_base_that_happens_to_lie_in_code_is_kept() {
    // LLVM folds the constant of `array[i - N]` into the address. Try every dword of the kernel.
    for offset in (0..64).step_by(4) {
        let source = format!(
            "KERNEL k\n1:\ns_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], k@rel64+4+{offset}\n\
             s_mov_b64 s[6:7], s[4:5]\ns_mov_b32 s90, s6\n{SITE}\nv_mov_b32 v0, 0x12345678\ns_cbranch_vccz 1b\ns_endpgm\nEND_KERNEL k\n.fill 8, 4, 0"
        );
        let (output, _) = same_way(&source);
        let verification =
            hotswap::verify(&code_object(&source), &output, &Default::default()).unwrap();
        assert!(verification.findings().is_empty(), "{offset}: {:?}", verification.findings());
    }
}

#[test]
fn packed_functions_of_16_bytes_keep_a_way_in_when_they_move_far() {
    const COUNT: usize = 18_000;
    const MIDDLE: usize = COUNT / 2;
    let function = |i| {
        format!(
            "FUNCTION f{i}\ns_movk_i32 s90, {i}\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f{i}\n"
        )
    };
    let functions: String = (0..COUNT).map(function).collect();
    let caller = kernel(
        "s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], pointer@rel64+4\n\
         s_load_b64 s[4:5], s[4:5], 0\ns_wait_kmcnt 0\ns_swap_pc_i64 s[30:31], s[4:5]",
    );
    // With padding before them they move down, and without it up.
    for (padding, sum) in [(0, "s_add_nc_u64"), (100_000, "s_sub_nc_u64")] {
        let source = format!(
            "{caller}.fill {padding}, 4, 0xbf9f0000\n{functions}.data\npointer: .quad f{MIDDLE}"
        );
        let (input, (output, _)) = (code_object(&source), same_way(&source));
        let old = load(&input).address(&format!("f{MIDDLE}"));
        let second = disassemble(&output).into_iter().find(|it| it.0 == old + 4).unwrap().1;
        assert!(second.starts_with(sum), "{second}");
        let verification = hotswap::verify(&input, &output, &Default::default()).unwrap();
        assert!(verification.findings().is_empty(), "{:?}", verification.findings().first());
    }
}

#[test]
fn a_callee_whose_address_is_made_before_a_loop_still_moves() {
    assert_moves(&format!(
        "FUNCTION f\ns_mov_b32 s90, 1\n{SITE}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f\n{}",
        kernel(
            "s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], f@rel64+4\n1:\ns_swap_pc_i64 s[30:31], s[4:5]\ns_cbranch_vccz 1b"
        )
    ));
}

#[test]
fn awkward_surroundings_pass_the_output_check() {
    let dead = "s_branch label\nv_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15]\ns_nop 0\nlabel:";
    let data = ".rept 40\ns_branch 1f\n.long 0xbe8000ff\n1:\n.endr";
    let trap = "s_barrier_signal_isfirst -1\n.long 0xffffffff";
    let astray = "s_branch 30000\n.long 0xffffffff";
    let dead_banks = format!(
        "s_endpgm\ns_set_vgpr_msb 0x50\n{SITE}\n.rept 2\nv_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0\n.endr"
    );
    // As a branch to a trampoline and its filler, this site ends where a preload header would.
    let like_header = format!(
        "KERNEL k\ns_set_vgpr_msb 0x44\n.fill 61, 4, {V_MOV}\n{SITE}\nv_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0\n\
         v_mov_b32 v40, v0\ns_endpgm\nEND_KERNEL k, 512, 0, 2"
    );
    for (source, traps) in [
        (kernel(dead), 0),
        (kernel(data), 0),
        (kernel(trap), 1),
        (kernel(astray), 1),
        (kernel(&dead_banks), 0),
        (like_header, 0),
    ] {
        for placement in PLACEMENTS {
            let (_, report) = rewritten(
                &code_object(&source),
                &Options::new().placement(placement).on_failure(OnFailure::Trap),
            );
            assert_eq!(
                actions(&report).iter().filter(|&&action| action == Action::Trapped).count(),
                traps
            );
        }
    }
}

#[test]
fn direct_calls_and_shared_tails_move_together() {
    assert_moves(&format!(
        "FUNCTION helper\ns_mov_b32 s90, 1\n{SITE}\ns_set_pc_i64 s[30:31]\n.Ltail:\n{SITE}\ns_endpgm\nEND_FUNCTION helper\n{}",
        kernel("s_call_i64 s[30:31], helper\ns_branch .Ltail")
    ));
}

#[test]
fn a_function_with_no_terminator() {
    for end in [".fill 8, 4, 0", ""] {
        let input = code_object(&format!("KERNEL k\nv_mov_b32 v0, 1\n{SITE}\nEND_KERNEL k\n{end}"));
        for placement in PLACEMENTS {
            assert_eq!(rewritten(&input, &Options::new().placement(placement)).1.sites().len(), 1);
        }
    }
}

#[test]
fn a_preloading_kernel_keeps_its_second_entry() {
    let input = code_object(&format!(
        "KERNEL k\n{SITE}\ns_branch 1f\n.p2align 8\n1:\ns_mov_b32 s90, 1\n{SITE}\ns_endpgm\nEND_KERNEL k, 64, 0, 0\n"
    ));
    // The assembler checks the preload length against the user SGPRs, so it is set afterwards.
    let (mut input, descriptor) = (input.clone(), load(&input).address("k.kd") as usize);
    input[descriptor + 58] = 2;
    let (output, _) = rewritten(&input, &Options::new().placement(Placement::Inline));
    let second = load(&output).entry("k") + 256;
    assert!(disassemble(&output).contains(&(second, "s_mov_b32 s90, 1".into())));
}

#[test]
fn launches_and_prefetches_stay_inside_the_image() {
    let parked = "v_writelane_b32 v9, s4, 0\nv_writelane_b32 v9, s5, 1\nv_readlane_b32 s6, v9, 0\nv_readlane_b32 s7, v9, 1";
    let input = code_object(&format!(
        "KERNEL k\ns_get_pc_i64 s[4:5]\n{parked}\ns_prefetch_inst s[6:7], 48, null, 0\n\
         {SITE}\ns_mov_b32 s90, 1\ns_prefetch_inst_pc_rel 0x7000, null, 31\ns_endpgm\nEND_KERNEL k, 64, 200"
    ));
    let (output, report) = rewritten(&input, &Options::new().placement(Placement::Inline));
    assert_eq!(actions(&report), [Action::Inline]);
    let (image, listing) = (load(&output), disassemble(&output));
    let find = |start: &str| listing.iter().find(|(_, text)| text.starts_with(start)).unwrap();
    let offset = |start: &str, index| {
        number(find(start).1.split([' ', ',']).filter(|w| !w.is_empty()).nth(index).unwrap())
    };
    assert_eq!(image.entry("k") + 4 + offset("s_prefetch_inst s", 2), find("s_mov_b32 s90").0);
    let end = image.memory.len() as u64;
    assert!(find("s_prefetch_inst_pc_rel").0 + 8 + offset("s_prefetch_inst_pc_rel", 1) < end);
    assert!(image.prefetched("k") != 0 && image.entry("k") + image.prefetched("k") <= end);

    let stubbed = load(&rewritten(&input, &Options::new().entry_trampolines(true)).0);
    assert_eq!((stubbed.entry("k"), stubbed.prefetched("k")), (stubbed.address("k.stub"), 128));
}

#[test]
fn the_address_map_leads_to_each_instruction() {
    let input = crate::support::fixture("calls");
    for placement in PLACEMENTS {
        let (output, report) = rewritten(&input, &Options::new().placement(placement));
        let new: std::collections::HashMap<_, _> = disassemble(&output).into_iter().collect();
        let code = disassemble(&input)
            .into_iter()
            .filter(|(_, text)| !["s_nop 0", "s_code_end"].contains(&text.as_str()));
        for (address, text) in
            code.filter(|(address, _)| report.sites().iter().all(|site| site.address() != *address))
        {
            assert_eq!(
                new[&report.new_address(address).unwrap()].split(' ').next(),
                text.split(' ').next()
            );
        }
        for site in report.sites().iter().filter(|site| site.rule() == "ds-2addr-split") {
            assert!(new[&report.new_address(site.address()).unwrap()].starts_with("ds_load_b"));
        }
    }
}
