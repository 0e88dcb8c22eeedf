//! A wait is judged by what it guarantees. Each that is needed fails when it is one too weak.

use crate::judge::*;
use hotswap::FindingKind::{Difference, Fault};

const PAIR: &str = "ds_load_2addr_b32 v[2:3], v0 offset1:9";
const SPLIT: &str = "ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:36";

#[test]
fn a_recounted_wait_passes_up_to_the_least_count_of_all_paths() {
    let (older, other) = ("ds_load_b32 v9, v1", "ds_load_b32 v8, v1");
    for (code, youngest, most) in [
        (format!("{older} / SITE / WAIT"), 1, 2),
        (format!("{older} / SITE / {other} / SITE / WAIT"), 3, 5),
        (format!("SITE / {other} / SITE / WAIT"), 2, 3),
        (
            format!(
                "{older} / s_cbranch_scc0 1f / SITE / s_branch 2f / 1: {other} / 2: SITE / WAIT"
            ),
            2,
            3,
        ),
        (format!("{older} / {other} / {other} / 1: SITE / WAIT / s_cbranch_scc0 1b"), 2, 3),
        (format!("{older} / SITE / flat_load_b32 v7, v[4:5] / WAIT"), 1, 1),
    ] {
        for wait in ["s_wait_dscnt", "s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"] {
            let with = |site, count| {
                code.replace("SITE", site).replace("WAIT", &format!("{wait} {count}"))
            };
            let (right, weak) = (with(SPLIT, most), with(SPLIT, most + 1));
            check(
                &with(PAIR, youngest),
                &right,
                &[(&right, &weak, Difference, "does not stand for it")],
            );
        }
    }
}

#[test]
fn any_other_wait_may_only_become_stricter() {
    for (original, stricter, weaker) in [
        ("s_wait_loadcnt 2", "s_wait_loadcnt 1", "s_wait_loadcnt 3"),
        ("s_wait_storecnt 1", "s_wait_storecnt 0", "s_wait_storecnt 2"),
        ("s_wait_tensorcnt 10", "s_wait_tensorcnt 9", "s_wait_tensorcnt 11"),
        ("s_wait_xcnt 1", "s_wait_xcnt 0", "s_wait_xcnt 2"),
        ("s_wait_loadcnt_dscnt 0x201", "s_wait_loadcnt_dscnt 0x101", "s_wait_loadcnt_dscnt 0x301"),
        ("s_wait_alu 0xff9e", "s_wait_alu 0x2f9e", "s_wait_alu 0x2f9f"),
    ] {
        check(original, stricter, &[(stricter, weaker, Difference, "lacks")]);
    }
}

#[test]
fn a_narrow_wmma_must_complete_before_a_dependent_memory_operation() {
    let first = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7]";
    let plain = "v_wmma_f32_16x16x32_f16 v[40:47], v[48:55], v[56:63], 0";
    let scaled = "v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[48:63], v[48:63], 0, 0, 0";
    let wait = |count: u32| format!("s_wait_alu {:#x}", count << 12 | 0xf9f);
    for (between, count, user) in [
        (String::new(), 0, "ds_store_b32 v30, v7"),
        (format!("{plain} / v_mov_b32 v31, 0"), 1, "ds_load_b32 v8, v30"),
        (format!("{plain} / {scaled}"), 3, "global_load_b32 v0, v[30:31], off"),
        (format!("{plain} / s_cbranch_scc0 1f / {plain} / 1:"), 1, "ds_store_b32 v30, v0"),
    ] {
        let with = |wait: &str| format!("{MODE_2} / {first} / {between} / {wait} / {user}");
        check(
            &with(""),
            &with(&wait(count)),
            &[(&wait(count), &wait(count + 1), Fault, "before this WMMA is complete")],
        );
    }
    for harmless in [
        format!("{first} / ds_store_b32 v30, v7"),
        format!("{MODE_2} / {first} / ds_store_b32 v30, v8"),
    ] {
        assert_passes(&kernel(&harmless), &kernel(&harmless));
    }
}

#[test]
fn new_vector_code_under_sched_mode_2() {
    let address = "v_mbcnt_lo_u32_b32 v30, -1, 0 / v_lshl_add_u32 v30, v30, 2, m0 / v_and_b32 v30, 0xfffff, v30";
    let (sources, results) = ("s_wait_alu 0xff83", "s_wait_alu 0x0f9f");
    check(
        &format!("{MODE_2} / ds_store_b32 v1, v30 / ds_store_addtid_b32 v7"),
        &format!(
            "{MODE_2} / ds_store_b32 v1, v30 / {sources} / {address} / {results} / ds_store_b32 v30, v7"
        ),
        &[
            (results, "s_wait_alu 0x1f9f", Fault, "SCHED_MODE 2"),
            (sources, "s_wait_alu 0xff87", Fault, "SCHED_MODE 2"),
        ],
    );
}

#[test]
fn a_bank_switch_awaits_translations() {
    let before = "s_set_vgpr_msb 0x10 / s_cbranch_scc0 1f / global_load_b32 v9, v[4:5], off / 1:";
    check(
        &format!("{before} ds_store_2addr_b32 v1, v2, v3 offset1:1"),
        &format!(
            "{before} ds_store_b32 v1, v2 / s_wait_xcnt 0 / s_set_vgpr_msb 0x1014 / ds_store_b32 v1, v3 offset:4 / s_set_vgpr_msb 0x1410"
        ),
        &[("s_wait_xcnt 0", "s_wait_xcnt 1", Fault, "the banks change")],
    );
    // LLVM counts every branch as `s_wait_xcnt 0`.
    let before = "global_load_b32 v9, v[4:5], off / s_cbranch_scc0 1f / 1:";
    check(
        &format!("{before} s_endpgm"),
        &format!("{before} s_set_vgpr_msb 4 / s_set_vgpr_msb 0x400 / s_endpgm"),
        &[],
    );
}

#[test]
fn faults_of_both_steppings_that_a_rewrite_can_create() {
    let permute = "v_perm_pk16_b4_u4 v[2:3], v4, v5, v[6:7]";
    check(
        &format!("{permute} / v_mov_b32 v9, 0"),
        &format!("{permute} / v_nop / s_branch 1f / 1: v_mov_b32 v9, 0"),
        &[("v_nop", "", Fault, "v_perm_pk16")],
    );
    let write = "v_nop / v_nop / s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0";
    let expansion = "v_mbcnt_lo_u32_b32 v30, -1, 0 / v_lshl_add_u32 v30, v30, 2, m0 / v_and_b32 v30, 0xfffff, v30 / ds_store_b32 v30, v7";
    check(
        &format!("{write} / ds_store_addtid_b32 v7"),
        &format!("{write} / s_nop 0 / s_set_vgpr_msb 0 / {expansion}"),
        &[("s_nop 0", "", Fault, "may be lost")],
    );
    check(
        "ds_store_addtid_b32 v7 / v_nop / v_mov_b32 v1, 0",
        &format!("v_nop / {expansion} / v_nop / v_mov_b32 v1, 0"),
        &[("v_nop", "", Fault, "first vector ALU")],
    );
    check(
        "v_rcp_f32 v1, v30 / ds_store_addtid_b32 v7",
        &format!("v_rcp_f32 v1, v30 / v_nop / {expansion}"),
        &[("v_nop", "", Fault, "transcendental")],
    );
}

#[test]
fn the_third_source_of_a_scale_prefix() {
    let with = |word: &str| format!(".long 0xcc350000, {word}, 0xcc330000, 0x02024110");
    check(
        &with("0x00010080"),
        &with("0x04010080"),
        &[("0x04010080", "0x02010080", Fault, "third source")],
    );
}

/// Searches share what they have learnt of a branch target, which must hide no other register.
#[test]
fn a_hazard_behind_a_place_that_an_earlier_search_has_passed() {
    let wmma = |result| format!("v_wmma_f32_16x16x32_f16 v[{result}], v[48:55], v[56:63], 0");
    let [first, second] = ["0:7", "8:15"].map(wmma);
    let with = |pad: &str| {
        format!(
            "{first} / {second} / s_cbranch_scc0 1f / 1: v_nop / v_nop / v_nop / {pad} / v_mov_b32 v20, v8"
        )
    };
    check(&with(""), &with("v_nop"), &[("v_nop / v_mov", "v_mov", Fault, "A0 needs 4")]);
}

/// The count of writes is that of LLVM's hazard recognizer.
#[test]
fn a_new_write_to_s102_must_not_reach_a_read_of_the_scratch_base() {
    let write = "s_mov_b32 s102, 0";
    for read in ["s_mov_b32 s0, src_flat_scratch_base_lo", "s_getreg_b32 s0, hwreg(20)"] {
        let after =
            |count: usize| format!("{}{read}", "v_readfirstlane_b32 s1, v0 / ".repeat(count));
        assert_passes(&kernel(&after(10)), &kernel(&format!("{write} / {}", after(10))));
        check(
            &after(9),
            &format!("{write} / s_wait_alu 0xf19e / {}", after(9)),
            &[
                ("0xf19e", "0xf19f", Fault, "scratch base"),
                ("0xf19e", "0xf39e", Fault, "scratch base"),
            ],
        );
    }
}
