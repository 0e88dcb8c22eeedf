//! Replacements that save registers, read the banks at run time, share bank switches, or lower a
//! conversion.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::FindingKind::{Difference, Fault};

const ADDTID: &str = "ds_store_addtid_b32 v7 offset:64";
const THROUGH_V3: &str = "v_mbcnt_lo_u32_b32 v3, -1, 0 / v_lshl_add_u32 v3, v3, 2, m0 \
                          / v_and_b32 v3, 0xfffff, v3 / ds_store_b32 v3, v7 offset:64";
const USER: &str = "global_store_b32 v[0:1], v3, off / s_cbranch_scc0 1f / 1:";

#[test]
fn a_vgpr_saved_in_sgprs_half_a_wave_at_a_time() {
    let group = |first: u32| {
        let each = |line: &dyn Fn(u32, u32) -> String| {
            (0..16).map(|n| line(50 + n, first + n)).collect::<Vec<_>>().join(" / ")
        };
        format!(
            "{} / s_and_b32 exec_lo, s40, {:#x} / {THROUGH_V3} / {}",
            each(&|sgpr, lane| format!("v_readlane_b32 s{sgpr}, v3, {lane}")),
            0xffff_u32 << first,
            each(&|sgpr, lane| format!("v_writelane_b32 v3, s{sgpr}, {lane}")),
        )
    };
    check(
        &format!("{ADDTID} / {USER}"),
        &format!(
            "s_cselect_b32 s41, 1, 0 / s_mov_b32 s40, exec_lo / {} / {} / s_mov_b32 exec_lo, s40 / s_cmp_lg_u32 s41, 0 / {USER}",
            group(0),
            group(16)
        ),
        &[
            ("v_writelane_b32 v3, s52, 18", "", Difference, "v3 lane 18"),
            ("s_cmp_lg_u32 s41, 0", "", Difference, "scc is"),
            ("s_mov_b32 exec_lo, s40", "", Difference, "exec_lo is"),
        ],
    );
}

/// `SIZE n` in the code gives the kernel's scratch memory.
fn with_scratch(code: &str) -> Vec<u8> {
    let (size, code) = code.strip_prefix("SIZE ").unwrap().split_once(" / ").unwrap();
    code_object(&lines(&format!(
        "KERNEL k / {code} / s_endpgm / END_FUNCTION k / .rodata / .p2align 6 / .amdhsa_kernel k \
         / .amdhsa_next_free_vgpr 16 / .amdhsa_next_free_sgpr 106 / .amdhsa_private_segment_fixed_size {size} \
         / .amdhsa_enable_private_segment 1 / .end_amdhsa_kernel"
    )))
}

#[test]
fn a_vgpr_saved_in_scratch_memory() {
    let spill = |offset| {
        format!(
            "scratch_store_b32 off, v3, off offset:{offset} / s_wait_xcnt 0 / {THROUGH_V3} \
             / scratch_load_b32 v3, off, off offset:{offset} / s_wait_loadcnt 0"
        )
    };
    check_with(
        with_scratch,
        &format!("SIZE 16 / {ADDTID} / {USER}"),
        &format!("SIZE 20 / {} / {USER}", spill(16)),
        &[
            ("SIZE 20", "SIZE 16", Fault, "has only 16 bytes"),
            (&spill(16), &spill(12), Difference, "overwrites scratch memory at offset 12"),
            ("s_wait_loadcnt 0", "", Fault, "left under way"),
            ("s_wait_xcnt 0", "", Fault, "may be replayed"),
        ],
    );
}

#[test]
fn banks_read_and_restored_at_run_time() {
    let set = |sgpr| format!("v_nop / v_nop / s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), {sgpr}");
    // The second datum's bank, in bits 19:18, moves to the first one's place.
    let moved = "s_getreg_b32 s40, hwreg(HW_REG_WAVE_MODE, 0, 20) / s_bfe_u32 s41, s40, 0x20012 / s_lshl_b32 s41, s41, 16 \
                 / s_and_b32 s42, s40, 0xcffff / s_or_b32 s41, s41, s42";
    check(
        &format!("{} / ds_store_2addr_b32 v1, v2, v3 offset1:3 / s_mov_b32 s1, 0", set("s0")),
        &format!(
            "{} / ds_store_b32 v1, v2 / {moved} / {} / ds_store_b32 v1, v3 offset:12 / {} / s_mov_b32 s1, 0",
            set("s0"),
            set("s41"),
            set("s40")
        ),
        &[
            ("0x20012", "0x20010", Difference, "LDS at byte"),
            (&set("s40"), "", Difference, "the banks"),
        ],
    );
}

#[test]
fn neighbours_share_their_bank_switches() {
    let (store, user) = ("ds_store_2addr_b32 v1, v2, v3 offset1:3", "v_add_nc_u32 v0, v1, v2");
    let (first, second) = ("ds_store_b32 v1, v2", "ds_store_b32 v1, v3 offset:12");
    let addtid = format!("{THROUGH_V3} / {THROUGH_V3}").replace("v3", "v30");
    check(
        &format!("s_set_vgpr_msb 0x40 / {ADDTID} / {ADDTID} / {user}"),
        &format!(
            "s_set_vgpr_msb 0x40 / s_set_vgpr_msb 0x4000 / {addtid} / s_set_vgpr_msb 0x40 / {user}"
        ),
        &[("offset:64 / s_set_vgpr_msb 0x40", "offset:64", Difference, "the banks")],
    );
    check(
        &format!("s_set_vgpr_msb 0x10 / {store} / s_set_vgpr_msb 0x1000 / {user}"),
        &format!(
            "s_set_vgpr_msb 0x10 / {first} / s_set_vgpr_msb 0x1014 / {second} / s_set_vgpr_msb 0x1400 / {user}"
        ),
        &[
            ("0x1400", "0x1000", Fault, "wrong previous mode"),
            ("0x1400", "0x1401", Difference, "the banks"),
        ],
    );
}

#[test]
fn adjacent_halves_merged() {
    check(
        "ds_load_2addr_b64 v[4:7], v0 offset0:2 offset1:3 / ds_store_2addr_b32 v1, v2, v3 offset0:1 offset1:2",
        "ds_load_b128 v[4:7], v0 offset:16 / ds_store_b64 v1, v[2:3] offset:4",
        &[
            ("offset:16", "offset:8", Difference, "v4 lane"),
            ("v[2:3]", "v[4:5]", Difference, "LDS at byte"),
        ],
    );
}

#[test]
fn conversions_with_blocks_of_16_lowered() {
    let eight = "v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel";
    check(
        &format!("{eight}:8"),
        &format!(
            "{eight}:4 / s_mov_b32 s9, exec_lo / s_pack_ll_b32_b16 exec_lo, exec_lo, 0 / {eight}:0 / s_mov_b32 exec_lo, s9"
        ),
        &[
            ("sel:4", "sel:2", Difference, "v0 lane 16"),
            ("sel:0", "sel:1", Difference, "v0 lane 0"),
        ],
    );
    let four =
        |scale, select| format!("v_cvt_scale_pk8_f16_fp4 v[0:3], v4, {scale} scale_sel:{select}");
    check(
        &four("v6", 7),
        &format!(
            "s_mov_b32 s9, exec_lo / s_mov_b32 exec_lo, -1 / v_perm_b32 v8, v6, v6, 0x03010200 / s_mov_b32 exec_lo, s9 / {}",
            four("v8", 3)
        ),
        &[
            ("s_mov_b32 exec_lo, -1", "", Difference, "v0 lane"),
            ("0x03010200", "0x03020100", Difference, "v0 lane"),
        ],
    );
}

#[test]
fn a_borrowed_vgpr_that_is_rewritten_under_a_narrower_exec() {
    let narrowed = "s_and_saveexec_b32 s9, s0 / v_mov_b32 v3, 0 / v_mov_b32 v4, v3 / s_or_b32 exec_lo, exec_lo, s9";
    let both = |after: &str| {
        [ADDTID, THROUGH_V3].map(|site| kernel(&format!("{site} / {narrowed} / {after}")))
    };
    let [old, new] = both("v_mov_b32 v5, v4");
    assert_passes(&old, &new);
    let [old, new] = both("v_mov_b32 v5, v3");
    assert_finds(&old, &new, Difference, "v3 lane");
}

#[test]
fn the_high_half_of_exec_is_spare_unless_it_is_read() {
    let (original, borrowing) = ("v_mov_b32 v1, 1", "s_mov_b32 exec_hi, 1 / v_mov_b32 v1, exec_hi");
    assert_passes(&kernel(original), &kernel(borrowing));
    let [original, borrowing] =
        [original, borrowing].map(|it| kernel(&format!("{it} / s_mov_b64 s[0:1], exec")));
    assert_finds(&original, &borrowing, Difference, "exec_hi");
}
