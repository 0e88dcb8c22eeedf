//! Wrong outputs that compute the right values on the model, or nearly always do.

use crate::judge::*;
use crate::support::llvm::{code_object, linked_with};
use hotswap::FindingKind::{Difference, Fault, NotVerified};

const ADDTID: &str = "ds_store_addtid_b32 v7";
const EXPANSION: &str = "v_mbcnt_lo_u32_b32 v30, -1, 0 / v_lshl_add_u32 v30, v30, 2, m0 \
                         / v_and_b32 v30, 0xfffff, v30 / ds_store_b32 v30, v7";
const HALF: &str = "v_wmma_f32_16x16x64_fp8_fp8";
const PRODUCT: &str = "v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[8:23], v[24:39], v[48:55]";
const BY_WAY_OF_V56: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[56:63], v[8:15], v[24:31], v[48:55] \
                             / v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[16:23], v[32:39], v[56:63]";
const SUM: &str = "v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[4:5]";
const SUM_BY_WAY_OF_S4: &str =
    "s_mov_b64 s[4:5], src_flat_scratch_base_lo / v_add_nc_u64 v[2:3], s[4:5], v[4:5]";

#[test]
fn what_the_model_runs_as_nothing_must_stay() {
    for (original, changed) in [
        ("global_wb scope:SCOPE_SYS", "s_nop 0"),
        ("global_wb scope:SCOPE_SYS", "global_wb"),
        ("global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE", "s_nop 0"),
        ("scratch_store_b32 off, v1, off offset:4", "s_wait_storecnt 0"),
    ] {
        check(original, original, &[(original, changed, NotVerified, "has changed")]);
    }
}

/// LLVM refuses to assemble each of these.
#[test]
fn operands_that_the_hardware_does_not_allow() {
    let odd_pair = kernel(".long 0xd9340000, 0x00000300");
    assert_finds(
        &kernel("ds_store_2addr_b32 v0, v3, v4 offset1:1"),
        &odd_pair,
        Fault,
        "misaligned",
    );
    check(
        SUM,
        SUM_BY_WAY_OF_S4,
        &[(SUM_BY_WAY_OF_S4, ".long 0xbea901e6, 0x50040829", Fault, "misaligned")],
    );
    let dead_sum = "v_lshl_add_u32 v31, s42, s42, m0";
    let with_s40 = ".long 0xd646001f, 0x01f4502a";
    check(
        ADDTID,
        &format!("{dead_sum} / {EXPANSION}"),
        &[(dead_sum, with_s40, Fault, "too many scalar")],
    );
}

#[test]
fn a_spoilt_scc_shows_whatever_the_seed() {
    for first in (32..112).step_by(2) {
        let sum = format!("v[{first}:{}]", first + 7);
        let around = |code: String| format!("s_cmp_eq_u32 s0, 0 / {code} / s_cselect_b32 s1, 1, 2");
        let original =
            around(format!("v_wmma_f32_16x16x128_fp8_fp8 {sum}, v[0:15], v[16:31], {sum}"));
        let split = around(format!(
            "s_and_b32 s40, exec_lo, -1 / {HALF} {sum}, v[0:7], v[16:23], {sum} / {HALF} {sum}, v[8:15], v[24:31], {sum}"
        ));
        assert_finds(&kernel(&original), &kernel(&split), Difference, "scc is");
    }
}

#[test]
fn borrowed_registers_that_memory_still_uses() {
    let store = format!("{MODE_2} / ds_store_b128 v0, v[56:59]");
    for (before, original, replacement, [enough, too_weak], detail) in [
        (&store[..], PRODUCT, BY_WAY_OF_V56, ["s_wait_alu 0xff83", "s_nop 0"], "SCHED_MODE 2"),
        (
            "flat_load_b64 v[30:31], v[2:3]",
            ADDTID,
            EXPANSION,
            ["s_wait_loadcnt_dscnt 0", "s_wait_loadcnt 0"],
            "may be under way",
        ),
        (
            "s_load_b32 s10, s[4:5], 0 / s_load_b32 s11, s[6:7], 0",
            SUM,
            SUM_BY_WAY_OF_S4,
            ["s_wait_xcnt 0", "s_wait_xcnt 1"],
            "may be replayed",
        ),
    ] {
        check(
            &format!("{before} / {original}"),
            &format!("{before} / {enough} / {replacement}"),
            &[(enough, too_weak, Fault, detail)],
        );
    }
}

#[test]
fn a_branch_may_go_only_if_no_replay_needs_it() {
    let with = |it: &str| format!("global_load_b32 v1, v[2:3], off / {it} / 1: v_mov_b32 v2, 0");
    check(
        &with("s_branch 1f"),
        &with("s_wait_xcnt 0"),
        &[("xcnt 0", "xcnt 1", Fault, "without this jump")],
    );
}

#[test]
fn a_reuse_hint_cannot_be_added() {
    let first = format!("{HALF} v[0:7], v[8:15], v[16:23], v[0:7]");
    let original = format!("{first} / {HALF} v[40:47], v[24:31], v[32:39], v[40:47]");
    check(
        &original,
        &original,
        &[(&first, &format!("{first} matrix_a_reuse"), Fault, "reuse hint")],
    );
}

#[test]
fn an_instruction_stays_under_its_relocation() {
    let source = kernel_source("k", "s_mov_b64 s[0:1], g@abs64 / s_nop 1", 16)
        + ".data\n.globl g\ng: .long 0";
    let original = linked_with(&["-shared", "-z", "notext"], &source);
    let start = crate::support::section_header(&original, ".text").0.sh_offset as usize;
    let mut moved = original.clone();
    moved[start..start + 16].rotate_right(4);
    moved[start + 16..start + 20].copy_from_slice(&original[start + 12..start + 16]);
    assert_passes(&original, &original);
    assert_finds(&original, &moved, Difference, "the loader writes into");
}

#[test]
fn with_no_metadata_the_largest_workgroup_must_fit() {
    let with = |vgprs| code_object(&kernel_source("k", "s_nop 0", vgprs));
    assert_passes(&with(64), &with(128));
    assert_finds(&with(64), &with(144), Difference, "cannot be launched");
}

#[test]
fn another_kernel_s_registers_do_not_excuse_a_low_count() {
    let build = |code: &str| {
        let (count, body) = code.split_once(": ").unwrap();
        let fields = |count: &str| {
            format!(".vgpr_count: {count}, .sgpr_count: 32, .max_flat_workgroup_size: 128")
        };
        let source = kernel_source("k", "s_call_i64 s[30:31], f", 64)
            + &lines(&format!("FUNCTION f / {body} / s_set_pc_i64 s[30:31] / END_FUNCTION f / "))
            + &kernel_source("large", "v_mov_b32 v60, 0", 64);
        code_object(
            &(source
                + &crate::support::metadata(&[("k", &fields(count)), ("large", &fields("61"))])),
        )
    };
    let mutation = ("31: ", "30: ", Difference, "metadata counts only 30");
    check_with(build, &format!("8: {ADDTID}"), &format!("31: {EXPANSION}"), &[mutation]);
}
