//! Addresses are followed as values. Each wrong output here comes from a plausible guess about one.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::FindingKind::{Difference, Fault};

/// The same layout for every variant: `old` holds the original's code, and `moved` lies after it.
fn laid_out(code: &str) -> Vec<u8> {
    let (old, moved) = code.split_once(" | ").unwrap_or((code, ""));
    code_object(&lines(&format!(
        "KERNEL k / {old} / .org k + 0x200 / {moved} / .org k + 0x400 / END_KERNEL k \
         / .rodata / distances: .quad k + 0x100 - distances, k + 0x110 - distances"
    )))
}

/// Makes `pair` hold the address `to`.
fn point(pair: &str, to: &str) -> String {
    format!("s_get_pc_i64 {pair} / s_add_nc_u64 {pair}, {pair}, {to}@rel64+4")
}

/// The same for an address in the kernel. The assembler takes no expression for a 64-bit literal, so
/// the `s_add_nc_u64` is spelled out.
fn point_in_code(pair: &str, to: &str) -> String {
    let first: u32 = pair[2..pair.find(':').unwrap()].parse().unwrap();
    format!(
        "s_get_pc_i64 {pair} / 7: .long {:#x} / .quad {to} - 7b",
        0xa980_fe00 | first << 16 | first
    )
}

const SHOW: &str =
    "s_wait_kmcnt 0 / v_mov_b32 v1, s6 / global_store_b32 v[2:3], v1, off / s_endpgm";

#[test]
fn a_link_that_is_read_as_data_keeps_its_number() {
    let user = format!("s_add_nc_u64 s[4:5], s[4:5], 0x100 / s_load_b32 s6, s[4:5], 0 / {SHOW}");
    let data = ".org k + 0x104 / .long 0x1234";
    let imitation = point_in_code("s[4:5]", "k + 4");
    check_with(
        laid_out,
        &format!("s_call_i64 s[4:5], 1f / 1: {user} / {data}"),
        &format!("s_branch 2f / {data} | 2: {imitation} / s_branch 1f / 1: {user}"),
        &[
            (
                &format!("{imitation} / s_branch 1f"),
                "s_call_i64 s[4:5], 1f",
                Difference,
                "the address is",
            ),
            ("0x1234", "0x1235", Difference, "is 0x35 where the original has 0x34"),
        ],
    );
}

#[test]
fn an_address_that_is_offset_on_one_path_needs_both_targets_in_place() {
    let jump = "s_cbranch_scc0 1f / s_add_nc_u64 s[4:5], s[4:5], s[6:7] / 1: s_set_pc_i64 s[4:5]";
    let start = format!(
        "s_mov_b64 s[6:7], 16 / {} / {jump} / .org k + 0x100",
        point_in_code("s[4:5]", "k + 0x100")
    );
    let (first, second) = ("v_mov_b32 v1, 1 / s_endpgm", "v_mov_b32 v1, 2 / s_endpgm");
    check_with(
        laid_out,
        &format!("{start} / {first} / .org k + 0x110 / {second}"),
        &format!("{start} / s_branch 2f / .org k + 0x110 / s_branch 3f | 2: {first} / 3: {second}"),
        &[
            ("s_branch 3f", "s_branch 2f", Difference, "v1 lane"),
            ("k + 0x100 - 7b", "k + 0x200 - 7b", Difference, "no code runs in its place"),
        ],
    );
}

#[test]
fn a_relative_table_leads_to_code_without_a_symbol() {
    let call = format!(
        "{} / s_load_b64 s[6:7], s[4:5], 8 / s_wait_kmcnt 0 / s_add_nc_u64 s[4:5], s[4:5], s[6:7] \
         / s_swap_pc_i64 s[30:31], s[4:5] / s_endpgm / .org k + 0x110",
        point("s[4:5]", "distances")
    );
    let body = "v_mov_b32 v1, 2 / s_set_pc_i64 s[30:31]";
    let through = |pair| format!("{} / s_set_pc_i64 {pair}", point_in_code(pair, "k + 0x200"));
    let far_jump = through("s[8:9]");
    check_with(
        laid_out,
        &format!("{call} / {body}"),
        &format!("{call} / {far_jump} | {body}"),
        &[
            (&far_jump, "s_code_end", Difference, ""),
            (&far_jump, &through("s[30:31]"), Difference, "s30 is"),
        ],
    );
}

#[test]
fn a_jump_by_an_unknown_amount_can_land_on_any_instruction() {
    let jump = format!(
        "{} / s_add_nc_u64 s[4:5], s[4:5], s[0:1] / s_set_pc_i64 s[4:5]",
        point_in_code("s[4:5]", "k + 0x100")
    );
    let original = format!("{jump} / v_mov_b32 v1, 1 / v_mov_b32 v2, v1 / s_endpgm");
    check_with(
        laid_out,
        &original,
        &format!(
            "{jump} / s_branch 1f / 2: v_mov_b32 v2, v1 / s_endpgm | 1: v_mov_b32 v1, 1 / s_branch 2b"
        ),
        &[("s_branch 1f", "v_nop / s_branch 1f", Difference, "v2 lane")],
    );
}

#[test]
fn data_is_known_by_what_loads_it_through_lanes_and_copies() {
    let parked = "v_writelane_b32 v9, s4, 0 / v_writelane_b32 v9, s5, 1 / v_readlane_b32 s10, v9, 0 / v_readlane_b32 s11, v9, 1";
    for load in [
        "s_load_b32 s6, s[10:11], 0",
        "global_load_b32 v1, v0, s[10:11]",
        "v_mov_b64 v[4:5], s[10:11] / flat_load_b32 v1, v[4:5]",
    ] {
        // The float has the bits of an s_clause, and an s_endpgm follows it.
        let code = format!(
            "{} / {parked} / {load} / {SHOW} / .org k + 0x100 / .float -1.04 / .long 0xbfb00000",
            point_in_code("s[4:5]", "k + 0x100")
        );
        check_with(
            laid_out,
            &code,
            &code,
            &[(".float -1.04", "s_nop 0", Difference, "the byte at")],
        );
    }
}

#[test]
fn a_second_addition_may_give_back_the_old_pc() {
    let rest = format!(
        "s_add_co_u32 s4, s4, s0 / s_add_co_ci_u32 s5, s5, 0 / v_mov_b64 v[2:3], s[4:5] / {SHOW}"
    );
    check_with(
        laid_out,
        &format!("s_get_pc_i64 s[4:5] / {rest}"),
        &format!("s_branch 1f | 1: {} / {rest}", point_in_code("s[4:5]", "k + 4")),
        &[("k + 4 - 7b", "k + 8 - 7b", Difference, "the address is")],
    );
}

#[test]
fn an_address_that_is_only_called_may_follow_its_target() {
    let with = |first: &str, second: &str| {
        format!(
            "{} / {} / s_cselect_b64 s[34:35], s[4:5], s[6:7] / s_swap_pc_i64 s[30:31], s[34:35] \
             / s_swap_pc_i64 s[30:31], s[34:35] / USE / s_endpgm",
            point_in_code("s[4:5]", first),
            point_in_code("s[6:7]", second)
        )
    };
    // The second saves the pointer's registers, and puts them back.
    let functions = "v_mov_b32 v1, 1 / s_set_pc_i64 s[30:31] / .p2align 5 / v_writelane_b32 v40, s34, 0 \
                     / s_mov_b32 s34, 0 / v_readlane_b32 s34, v40, 0 / s_set_pc_i64 s[30:31]";
    let old = format!("{} / .org k + 0x100 / {functions}", with("k + 0x100", "k + 0x120"));
    let new = format!("{} | {functions}", with("k + 0x200", "k + 0x220"));
    let [old_alone, new_alone] = [&old, &new].map(|code| code.replace("USE", ""));
    check_with(laid_out, &old_alone, &new_alone, &[("k + 0x220", "k + 0x200", Difference, "")]);
    let [old, new] = [old, new].map(|code| laid_out(&code.replace("USE", "v_mov_b32 v2, s34")));
    assert_finds(&old, &new, Difference, "the address is");
}

#[test]
fn a_tensor_mask_may_be_proved_zero_or_left_cleared() {
    let load = "tensor_load_to_lds s[16:19], s[24:31]";
    let zero = format!(
        "s_lshl_b32 s24, s0, 16 / s_cbranch_scc0 1f / s_or_b32 s24, s24, 0x10000 / 1: {load}"
    );
    let object = kernel(&zero);
    assert_passes(&object, &object);
    let object = kernel(&zero.replace("0x10000", "0x8000"));
    assert_finds(&object, &object, hotswap::FindingKind::Fault, "multicast mask");

    let loads = format!("{load} / tensor_load_to_lds s[12:15], s[24:31]");
    let cleared = format!("s_pack_hh_b32_b16 s24, 0, s24 / {loads}");
    assert_passes(&kernel(&loads), &kernel(&cleared));
    let [old, new] = [loads, cleared].map(|code| kernel(&format!("{code} / v_mov_b32 v0, s24")));
    assert_finds(&old, &new, Difference, "s24 is");
}

#[test]
fn a_table_of_distances_with_an_unknown_index() {
    let jump = format!(
        "{} / s_and_b32 s0, s0, 4 / s_load_b32 s6, s[4:5], s0 / s_wait_kmcnt 0 / s_add_co_u32 s4, s4, s6 / s_add_co_ci_u32 s5, s5, 0 \
         / s_set_pc_i64 s[4:5] / .org k + 0x100 / .long 8, 0x20",
        point_in_code("s[4:5]", "k + 0x100")
    );
    let (first, second) = ("v_mov_b32 v1, 1 / s_endpgm", "v_mov_b32 v1, 2 / s_endpgm");
    check_with(
        laid_out,
        &format!("{jump} / {first} / .org k + 0x120 / {second}"),
        &format!("{jump} / s_branch 2f / .org k + 0x120 / s_branch 3f | 2: {first} / 3: {second}"),
        &[
            ("s_branch 3f", "s_branch 2f", Difference, "v1 lane"),
            ("8, 0x20", "8, 8", Difference, "the byte at"),
        ],
    );
}

#[test]
fn bytes_behind_a_pointer_are_code_only_if_a_jump_may_use_the_pointer() {
    let object = |jump: &str| {
        code_object(&lines(&format!(
            "KERNEL k / s_load_b64 s[4:5], s[0:1], 0 / s_wait_kmcnt 0 / {jump} / s_endpgm / END_KERNEL k \
             / .Lfirst: {} / s_load_b64 s[6:7], s[4:5], 0 / s_wait_kmcnt 0 / s_set_pc_i64 s[6:7] \
             / .Lsecond: ds_load_2addr_b32 v[2:3], v0 offset1:9 / s_endpgm \
             / .section .data.rel.ro,\"aw\" / .quad .Lfirst / second: .quad .Lsecond",
            point("s[4:5]", "second")
        )))
    };
    assert_passes(&object("s_nop 0"), &object("s_nop 0"));
    let jumps = object("s_set_pc_i64 s[4:5]");
    assert_finds(&jumps, &jumps, hotswap::FindingKind::Fault, "two-address");
}

#[test]
fn a_table_that_follows_a_conditional_branch_must_stay() {
    let load = format!(
        "{} / global_load_b32 v1, v0, s[4:5] scale_offset / s_wait_loadcnt 0",
        point_in_code("s[4:5]", "k + 0x104")
    );
    let table = "s_cbranch_execnz 1f / .float 1.0, 0.5 / 1: s_endpgm";
    let in_place = laid_out(&format!("{load} / s_branch 2f / .org k + 0x100 / 2: {table}"));
    assert_passes(&in_place, &in_place);
    let moved = laid_out(&format!("{load} / s_branch 2f | 2: {table}"));
    assert_finds(&in_place, &moved, Difference, "the byte at");
}

#[test]
fn a_pointer_from_memory_may_lead_to_any_compiled_function() {
    let call = "s_load_b64 s[4:5], s[0:1], 0 / s_wait_kmcnt 0 / s_swap_pc_i64 s[30:31], s[4:5] \
                / global_store_b32 v[2:3], v1, off / s_endpgm / .org k + 0x100";
    let function =
        "s_wait_loadcnt_dscnt 0 / s_wait_kmcnt 0 / v_mov_b32 v1, 1 / s_set_pc_i64 s[30:31]";
    check_with(
        laid_out,
        &format!("{call} / {function}"),
        &format!("{call} / s_branch 2f | 2: {function}"),
        &[
            ("s_branch 2f", "s_code_end", hotswap::FindingKind::NotVerified, "left no jump"),
            ("v1, 1", "v1, 2", Difference, "v1 lane"),
        ],
    );
}

#[test]
fn a_caller_in_another_object_keeps_the_disabled_lanes_of_every_register() {
    let function = |code: &str| {
        code_object(&lines(&format!(
            "FUNCTION f / {code} / s_set_pc_i64 s[30:31] / END_FUNCTION f"
        )))
    };
    check_with(
        function,
        "v_mov_b32 v1, 1",
        "v_mov_b32 v32, 1 / v_mov_b32 v1, v32",
        &[("v1, v32", "v1, v32 / v_writelane_b32 v32, 0, 5", Difference, "v32 lane 5")],
    );
}

#[test]
fn an_unknown_jump_does_not_land_in_a_table_that_is_loaded_only_after_it() {
    let object = |load: &str| {
        laid_out(&format!(
            "s_get_pc_i64 s[4:5] / s_add_nc_u64 s[4:5], s[4:5], s[0:1] / s_set_pc_i64 s[4:5] \
             / {} / {load} / s_endpgm / 1: s_monitor_sleep 0x8000 / s_endpgm",
            point_in_code("s[8:9]", "1f")
        ))
    };
    let [loads, jumps] = ["s_load_b32 s6, s[8:9], 0", "s_nop 0"].map(object);
    assert!(verify(&loads, &loads).passed(), "{}", findings(&verify(&loads, &loads)));
    assert_finds(&jumps, &jumps, hotswap::FindingKind::Fault, "may never end");
}

/// `inner` is called through a pointer, and either returns past a word or goes to s[44:45].
fn with_two_ways_out(kernel: &str, inner: &str, rest: &str) -> Vec<u8> {
    code_object(&lines(&format!(
        "KERNEL k / s_load_b128 s[8:11], s[0:1], 0 / s_wait_kmcnt 0 / {kernel} / END_KERNEL k \
         / .type inner,@function / inner: s_add_nc_u64 s[42:43], s[42:43], 4 / {inner} \
         / s_cmp_eq_u32 s0, 0 / s_cselect_b64 s[42:43], s[42:43], s[44:45] / s_set_pc_i64 s[42:43] \
         / .type other,@function / other: {rest} / .data / .quad inner, other"
    )))
}

const CALL_BY_POINTER: &str = "s_swap_pc_i64 s[42:43], s[8:9] / s_endpgm / s_endpgm";

#[test]
fn a_return_past_data_does_not_hide_a_jump_to_a_handler() {
    let inner =
        "s_mov_b64 s[44:45], s[10:11] / v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]";
    let object = with_two_ways_out(CALL_BY_POINTER, inner, "v_mov_b32 v30, v0 / s_endpgm");
    assert_finds(&object, &object, Fault, "A0 needs 8");
}

#[test]
fn a_return_past_data_does_not_hide_one_to_an_outer_caller() {
    let kernel = "s_call_i64 s[40:41], other / s_endpgm \
                  / v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0 / s_endpgm";
    let object = with_two_ways_out(kernel, "s_add_nc_u64 s[44:45], s[40:41], 4", CALL_BY_POINTER);
    assert_finds(&object, &object, Fault, "A0 lacks this WMMA");
}

#[test]
fn an_address_from_a_way_that_is_never_taken_leads_nowhere() {
    let counting_by = |step| {
        kernel(&format!(
            "s_get_pc_i64 s[6:7] / 0: s_add_nc_u64 s[6:7], s[6:7], 4f-0b / s_mov_b32 s4, 0 \
             / 1: s_cmp_eq_u32 s4, 9 / s_cbranch_scc1 2f / s_add_co_u32 s4, s4, {step} / s_cbranch_vccz 1b \
             / s_branch 3f / 2: s_add_nc_u64 s[6:7], s[6:7], 4 / 3: s_set_pc_i64 s[6:7] \
             / 4: s_endpgm / v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0"
        ))
    };
    assert_passes(&counting_by(0), &counting_by(0));
    assert_finds(&counting_by(1), &counting_by(1), Fault, "A0 lacks this WMMA");
}

#[test]
fn a_pointer_may_lead_to_a_compiled_function_under_another_s_symbol() {
    let original = kernel(
        "s_load_b64 s[4:5], s[0:1], 0 / s_wait_kmcnt 0 / s_swap_pc_i64 s[30:31], s[4:5] / s_endpgm \
         / s_wait_loadcnt_dscnt 0 / s_wait_kmcnt 0 / s_monitor_sleep 0x8000 / s_set_pc_i64 s[30:31]",
    );
    assert_finds(&original, &original, Fault, "no time limit");
    assert!(verify(&original, &rewrite(&original, &hotswap::Options::new())).passed());
}
