//! Correct replacements, written here from the instructions' definitions, pass. Their mutants, which
//! include the defects of AMD's comgr rewriter, do not.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::FindingKind::{Difference, Fault, NotVerified};
use hotswap::{OnFailure, Options, VerifyOptions};

fn nops(count: usize) -> String {
    vec!["v_nop"; count].join(" / ")
}

#[test]
fn wrong_register_offset_or_order_in_a_split_load() {
    let (high, low) = ("ds_load_b32 v11, v10 offset:36", "ds_load_b32 v10, v10 offset:12");
    let (halves, reversed) =
        (format!("{high} / {low}"), format!("{low} / s_wait_dscnt 0 / {high}"));
    let original = "ds_load_2addr_b32 v[10:11], v10 offset0:3 offset1:9";
    check(
        &format!("{original} / s_mov_b32 s0, 0"),
        &format!("{halves} / s_mov_b32 s0, 0"),
        &[
            ("v11, v10", "v12, v10", Difference, "v11 lane 0"),
            ("v11, v10", "v11, v9", Difference, "v11 lane 0"),
            ("offset:36", "offset:40", Difference, "v11 lane 0"),
            (&halves, &reversed, Difference, "v11 lane 0"),
            (&halves, original, Fault, "not aligned"),
        ],
    );
}

/// comgr stores the second datum from the first one's bank.
#[test]
fn wrong_bank_operand_order_or_dropped_bank_restore_in_a_split_store() {
    check(
        "s_set_vgpr_msb 0x10 / ds_store_2addr_b32 v1, v2, v3 offset1:1 / s_mov_b32 s0, 0",
        "s_set_vgpr_msb 0x10 / ds_store_b32 v1, v2 / s_set_vgpr_msb 0x1014 / ds_store_b32 v1, v3 offset:4 \
         / s_set_vgpr_msb 0x1410 / s_mov_b32 s0, 0",
        &[
            ("s_set_vgpr_msb 0x1014", "", Difference, "LDS at byte"),
            ("ds_store_b32 v1, v2", "ds_store_b32 v2, v1", Difference, "LDS at byte"),
            ("s_set_vgpr_msb 0x1410", "", Difference, "the banks"),
        ],
    );
}

/// comgr once raised the counts of the waits after a split.
#[test]
fn raised_or_dropped_wait() {
    let rest = "ds_load_b32 v4, v1 / s_wait_dscnt 1 / v_mov_b32 v5, v3";
    check(
        &format!("ds_load_2addr_b32 v[2:3], v0 offset1:9 / {rest}"),
        &format!("ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:36 / {rest}"),
        &[
            ("s_wait_dscnt 1", "s_wait_dscnt 2", Difference, "lacks `s_wait_dscnt 0x1`"),
            ("s_wait_dscnt 1", "s_nop 0", Difference, "lacks `s_wait_dscnt 0x1`"),
        ],
    );
}

#[test]
fn result_read_before_its_wait() {
    check(
        "ds_storexchg_2addr_rtn_b32 v[4:5], v1, v5, v4 offset1:2",
        "ds_storexchg_rtn_b32 v9, v1, v5 / ds_storexchg_rtn_b32 v5, v1, v4 offset:8 / s_wait_dscnt 1 / v_mov_b32 v4, v9",
        &[(
            "s_wait_dscnt 1",
            "s_wait_dscnt 2",
            Fault,
            "uses v9 before the load into it is awaited",
        )],
    );
}

const ADDTID: &str = "ds_store_addtid_b32 v7 offset:64";

fn addtid_through(vgpr: &str) -> String {
    format!(
        "v_mbcnt_lo_u32_b32 {vgpr}, -1, 0 / v_lshl_add_u32 {vgpr}, {vgpr}, 2, m0 \
         / v_and_b32 {vgpr}, 0xfffff, {vgpr} / ds_store_b32 {vgpr}, v7 offset:64"
    )
}

/// comgr ignores the banks, and keeps the instruction when it has no register.
#[test]
fn addtid_kept_or_expanded_without_regard_to_banks() {
    let expansion = addtid_through("v30");
    let (start, end) = ("s_set_vgpr_msb 0x40", "s_mov_b32 s0, 0");
    let switched = format!("s_set_vgpr_msb 0x4000 / {expansion} / s_set_vgpr_msb 0x40");
    check(
        &format!("{start} / {ADDTID} / {end}"),
        &format!("{start} / {switched} / {end}"),
        &[
            (&switched, &expansion, Difference, "LDS at byte"),
            (&switched, ADDTID, Difference, "LDS at byte"),
            ("-1, 0", "exec_lo, 0", Difference, "LDS at byte"),
        ],
    );
}

#[test]
fn clobbered_vgpr_that_some_path_or_lane_still_reads() {
    let read = "v_cmp_eq_u32 vcc_lo, 0, v30";
    for (before, after, is_live) in [
        ("", format!("v_mov_b32 v30, 0 / {read}"), false),
        ("", read.to_owned(), true),
        ("", format!("s_cbranch_scc1 1f / v_mov_b32 v30, 0 / 1: {read}"), true),
        (&format!("1: {read}"), "s_cbranch_scc1 1b".to_owned(), true),
        (
            "",
            format!("s_mov_b32 exec_lo, 1 / v_mov_b32 v30, 0 / s_mov_b32 exec_lo, -1 / {read}"),
            true,
        ),
        ("", "v_movrels_b32 v0, v1".to_owned(), true),
        ("", format!("v_mov_b16 v30.l, 0 / {read}"), true),
        ("", format!("s_set_vgpr_msb 0x40 / v_mov_b32 v30, 0 / {read}"), true),
        (
            "",
            format!("s_call_i64 s[30:31], 1f / s_endpgm / 1: {read} / s_set_pc_i64 s[30:31]"),
            true,
        ),
        (
            &format!("s_call_i64 s[30:31], 1f / {read} / s_endpgm / 1:"),
            "s_set_pc_i64 s[30:31]".into(),
            true,
        ),
    ] {
        let [old, new] = [ADDTID, &addtid_through("v30")]
            .map(|site| kernel(&format!("{before} / {site} / s_mov_b32 s0, 0 / {after}")));
        println!("{before} ... {after}");
        if is_live {
            assert_finds(&old, &new, Difference, "v30 lane");
        } else {
            assert_passes(&old, &new);
        }
    }
}

#[test]
fn borrowed_vgpr_outside_the_allocation_or_with_a_load_under_way() {
    let (load, end) = ("global_load_b32 v30, v[0:1], off", "s_mov_b32 s0, 0");
    let (inside, outside) = (addtid_through("v30"), addtid_through("v32"));
    check_with(
        |body| code_object(&kernel_source("k", body, 32)),
        &format!("{load} / {ADDTID} / {end}"),
        &format!("{load} / s_wait_loadcnt 0 / {inside} / {end}"),
        &[
            (&inside, &outside, Fault, "uses v32, but a kernel has only 32 VGPRs"),
            ("s_wait_loadcnt 0", "s_wait_loadcnt 1", Fault, "v30 is overwritten while the load"),
        ],
    );
}

#[test]
fn tensor_mask_left_or_not_restored() {
    let (load, rest) = ("tensor_load_to_lds s[16:19], s[24:31]", "s_add_co_ci_u32 s2, s24, s41");
    let clear = "s_pack_hh_b32_b16 s24, 0, s24";
    let through =
        |saved| format!("s_mov_b32 {saved}, s24 / {clear} / {load} / s_mov_b32 s24, {saved}");
    check(
        &format!("{load} / {rest}"),
        &format!("{} / {rest}", through("s40")),
        &[
            ("s_mov_b32 s24, s40", "", Difference, "s24 is"),
            (&through("s40"), &through("s41"), Difference, "s41 is"),
            (&through("s40"), &through("ttmp4"), Difference, "ttmp4 is"),
            (clear, "s_and_b32 s24, s24, 0xffff0000", Difference, "scc is"),
            (clear, "s_mov_b32 s24, 0", Difference, "word 4 of a tensor load"),
            (clear, "", Fault, "multicast mask"),
            (&through("s40"), load, Fault, "multicast mask"),
        ],
    );
    let guarded = kernel(&format!("{clear} / s_wait_alu 0xff9e / {load}"));
    assert_passes(&guarded, &guarded);
    let bypassed = kernel(&format!("s_cbranch_scc0 1f / {clear} / 1: {load}"));
    assert_finds(&bypassed, &bypassed, Fault, "multicast mask");
}

#[test]
fn tensor_mask_left_outside_a_cluster_on_strict_b0() {
    let object = kernel("tensor_load_to_lds s[16:19], s[24:31]");
    let passes = |is_strict| {
        let options = VerifyOptions::new().isa(B0, B0).unwrap().strict_mode(is_strict);
        hotswap::verify(&object, &object, &options).unwrap().passed()
    };
    assert_eq!([passes(false), passes(true)], [true, false]);
}

#[test]
fn cluster_load_with_a_mask_or_other_operands() {
    let (load, rest) = ("cluster_load_b32 v1, v2, s[4:5] offset:16", "s_mov_b32 s6, m0");
    let masked =
        format!("s_mov_b32 s40, m0 / s_mov_b32 m0, 0 / {load} / s_wait_xcnt 0 / s_mov_b32 m0, s40");
    check(
        &format!("{load} / {rest}"),
        &format!("{masked} / {rest}"),
        &[
            ("s_mov_b32 m0, s40", "", Difference, "m0 is"),
            ("s_mov_b32 m0, 0", "", Fault, "multicast mask"),
            ("s_wait_xcnt 0", "", Fault, "may be replayed"),
            (&masked, "global_load_b32 v1, v2, s[4:5] offset:20", Difference, "a global load"),
            (
                &masked,
                "global_load_b32 v1, v2, s[4:5] offset:16 scope:SCOPE_SYS",
                Difference,
                "a global load",
            ),
        ],
    );
}

/// comgr drops "isfirst" even where its answer is read.
#[test]
fn differences_that_the_user_asked_for() {
    let elects = kernel("s_barrier_signal_isfirst -1 / s_barrier_wait -1 / s_cselect_b32 s2, 1, 0");
    let always = Options::new().rule("barrier-isfirst", "always").unwrap();
    assert_finds(&elects, &rewrite(&elects, &always), Difference, "scc is");

    let halts = kernel("s_sethalt 1");
    let no_halts = Options::new().rule("sethalt-nop", "on").unwrap();
    assert_finds(&halts, &rewrite(&halts, &no_halts), Difference, "a halt");

    for unfixable in [
        "v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:12",
        "s_barrier_signal_isfirst -3 / s_cselect_b32 s2, 1, 0",
    ] {
        let original = kernel(unfixable);
        let trapped = rewrite(&original, &Options::new().on_failure(OnFailure::Trap));
        assert_finds(&original, &trapped, Difference, "a trap");
    }
}

/// comgr leaves several of these in its output, and once emitted `s_add_pc_i64`.
#[test]
fn instructions_that_a0_cannot_run() {
    for (code, why) in [
        ("v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0", "lacks this WMMA"),
        (
            "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, v60, v61",
            "lacks this WMMA",
        ),
        ("v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], 0", "without a scale prefix"),
        ("v_cvt_f32_fp8_e64 v2, v3 clamp", "ignores the clamp bit"),
        ("v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:8", "blocks of 16"),
        ("v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[4:5]", "scratch base"),
        ("s_mov_b64 s[2:3], src_flat_scratch_base_hi", "scratch base"),
        ("s_barrier_signal_isfirst -3", "cluster barrier"),
        ("s_monitor_sleep 0x8000", "no time limit"),
        ("s_add_pc_i64 0", "s_add_pc_i64"),
    ] {
        let object = kernel(code);
        assert_finds(&object, &object, Fault, why);
    }
}

#[test]
fn wrong_operands_or_modifiers_in_a_split_over_k() {
    let op = "v_wmma_f32_16x16x64_fp8_bf8";
    let original =
        "v_wmma_f32_16x16x128_fp8_bf8 v[40:47], v[0:15], v[16:31], v[48:55] neg_lo:[0,0,1]";
    let wrong = |from, to| (from, to, Difference, "lane");
    check(
        &format!("{original} / s_mov_b32 s0, 0"),
        &format!(
            "{op} v[40:47], v[0:7], v[16:23], v[48:55] neg_lo:[0,0,1] \
             / {op} v[40:47], v[8:15], v[24:31], v[40:47] / s_mov_b32 s0, 0"
        ),
        &[
            wrong("v[8:15], v[24:31]", "v[24:31], v[8:15]"),
            wrong("v[24:31], v[40:47]", "v[24:31], v[48:55]"),
            wrong("v[24:31], v[40:47]", "v[24:31], v[40:47] neg_lo:[0,0,1]"),
            wrong("v[16:23]", "v[24:31]"),
            wrong("neg_lo", "neg_hi"),
            wrong("fp8_bf8", "fp8_fp8"),
        ],
    );
}

/// comgr never tests whether the first half overwrites an input of the second.
#[test]
fn split_over_k_with_an_overlap() {
    let op = "v_wmma_f32_16x16x64_fp8_fp8";
    let scaled = "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[0:15], v[16:31], 1.0, 0, 0";
    let split = format!(
        "{op} v[8:15], v[0:7], v[16:23], 1.0 / {} / {op} v[8:15], v[8:15], v[24:31], v[8:15]",
        nops(5)
    );
    check(
        "v_wmma_f32_16x16x128_fp8_fp8 v[8:15], v[0:15], v[16:31], 1.0",
        scaled,
        &[(scaled, &split, Difference, "v8 lane"), ("0, 0, 0", "0, s0, 0", Difference, "v8 lane")],
    );
}

/// comgr always splits an f16 result, which rounds it twice.
#[test]
fn rounding_of_a_split_is_measured() {
    let measure = |code, mode| {
        let (original, options) = (kernel(code), Options::new().rule("wmma-k128", mode).unwrap());
        assert_passes(&original, &rewrite(&original, &options)).rounding_difference()
    };
    let half = "v_wmma_f16_16x16x128_fp8_fp8 v[40:43], v[0:15], v[16:31], v[40:43]";
    // Two roundings move the result by about one unit of f16's last place, which is at most 2^-10.
    let twice = measure(half, "split").unwrap();
    assert!((2_f64.powi(-14)..2_f64.powi(-9)).contains(&twice), "{twice}");
    assert!(measure(half, "scaled").unwrap() < twice);
    let single =
        measure("v_wmma_f32_16x16x128_bf8_bf8 v[40:47], v[0:15], v[16:31], v[40:47]", "split");
    assert!((2_f64.powi(-27)..2_f64.powi(-22)).contains(&single.unwrap()), "{single:?}");
    assert_eq!(measure("v_wmma_f32_32x16x128_f4 v[32:47], v[0:15], v[16:23], 0", "split"), None);
}

/// comgr splits into unprefixed halves, in a fixed order.
#[test]
fn wrong_scales_order_or_prefix_in_a_split_over_rows() {
    let formats = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4";
    let op = "v_wmma_scale_f32_16x16x128_f8f6f4";
    let lower = format!("{op} v[8:15], v[0:7], v[32:39], 2.0, v70, v71 {formats}");
    let upper = format!(
        "{op} v[16:23], v[8:15], v[32:39], 2.0, v70, v71 {formats} matrix_a_scale:MATRIX_SCALE_ROW1"
    );
    let (halves, reversed) =
        (format!("{upper} / {lower}"), format!("{lower} / {} / {upper}", nops(5)));
    let bare = format!("v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[0:7], v[32:39], 2.0 {formats}");
    check(
        "v_wmma_scale_f32_32x16x128_f4 v[8:23], v[0:15], v[32:39], 2.0, v70, v71",
        &halves,
        &[
            (&halves, &reversed, Difference, "v16 lane"),
            ("matrix_a_scale:MATRIX_SCALE_ROW1", "", Difference, "v16 lane"),
            ("v70, v71", "v71, v70", Difference, "v16 lane"),
            ("2.0", "0", Difference, "v16 lane"),
            (&lower, &bare, Fault, "without a scale prefix"),
        ],
    );
}

/// An early comgr gave each pair of 16-value blocks one scale.
#[test]
fn scales_of_neighbouring_blocks_merged() {
    let operands = "f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], 0";
    let original = kernel(&format!("v_wmma_scale16_{operands}, v[60:61], v[62:63]"));
    assert_finds(
        &original,
        &kernel(&format!("v_wmma_scale_{operands}, v60, v62")),
        Difference,
        "v0 lane",
    );
}

/// comgr pads only the integer forms, and looks past neither a branch nor another WMMA.
#[test]
fn dropped_pad_after_a_wmma() {
    let integer = "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]";
    let scaled = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 0, v50, v51";
    let half = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]";
    let sparse = "v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32";
    for (code, needed) in [
        (format!("{integer} / PAD / v_mov_b32 v40, v7"), 8),
        (format!("{scaled} / PAD / v_mov_b32 v51, 0"), 8),
        (format!("{half} / PAD / s_mov_b32 s0, 0 / v_mov_b32 v8, 0"), 4),
        (format!("{sparse} / PAD / v_mov_b32 v0, 0"), 2),
        (format!("{integer} / PAD / v_wmma_i32_16x16x64_iu8 v[40:47], v[0:7], v[16:23], 0"), 9),
        (format!("1: v_mov_b32 v40, v0 / {integer} / PAD / s_cbranch_scc1 1b"), 8),
    ] {
        let padded = code.replace("PAD", &nops(needed));
        check(
            &code.replace("PAD", ""),
            &padded,
            &[("v_nop", "s_nop 0", Fault, &format!("A0 needs {needed}"))],
        );
    }
}

/// comgr has no rule for this.
#[test]
fn dropped_pad_before_a_write_to_mode() {
    let write = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1";
    check(
        &format!("s_cbranch_scc0 1f / 1: {write}"),
        &format!("s_cbranch_scc0 1f / 1: v_nop / v_nop / {write}"),
        &[
            ("v_nop", "s_nop 0", Fault, "two v_nop"),
            ("1: v_nop /", "v_nop / 1:", Fault, "two v_nop"),
        ],
    );
}

#[test]
fn wrong_operand_order_or_modifier_with_the_scratch_base() {
    check(
        "v_sub_nc_u64_e64 v[2:3], src_flat_scratch_base_hi, v[4:5]",
        "s_mov_b64 s[40:41], src_flat_scratch_base_lo / v_sub_nc_u64_e64 v[2:3], s[40:41], v[4:5]",
        &[
            ("s[40:41], v[4:5]", "v[4:5], s[40:41]", Difference, "v2 lane"),
            ("v[4:5]", "v[4:5] clamp", Difference, "v2 lane"),
            ("src_flat_scratch_base_lo", "src_shared_base", Difference, "v2 lane"),
        ],
    );
}

#[test]
fn wrong_branch_target_or_condition() {
    let code = "s_cbranch_scc1 2f / s_mov_b32 s0, 1 / 1: s_mov_b32 s0, 2 / 2: s_mov_b32 s1, s0";
    check(
        code,
        &format!("{} / s_endpgm / 3: s_branch 2b", code.replacen("2f", "3f", 1)),
        &[
            ("s_branch 2b", "s_branch 1b", Difference, "s1 is"),
            ("scc1", "scc0", Difference, "lacks `s_cbranch_scc1"),
        ],
    );
}

#[test]
fn a_patch_inside_a_kept_clause() {
    let first = "ds_load_b32 v4, v1";
    check(
        &format!("s_clause 1 / {first} / ds_load_2addr_b32 v[2:3], v0 offset1:9"),
        &format!(
            "s_nop 0 / {first} / s_wait_dscnt 0 / ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:36"
        ),
        &[("s_nop 0", "s_clause 1", Fault, "the clause")],
    );
}

#[test]
fn what_the_model_lacks_never_passes() {
    let original = kernel("v_fma_f32 v0, v1, v2, v3");
    assert_finds(
        &original,
        &kernel("v_fma_f32 v0, v2, v1, v3"),
        NotVerified,
        "the model lacks `v_fma_f32",
    );
    let undecodable = kernel(".long 0xffffffff");
    assert_finds(&undecodable, &undecodable, NotVerified, "does not decode");
    let inserted = kernel("v_rcp_f32 v9, v9 / v_fma_f32 v0, v1, v2, v3");
    assert!(!verify(&original, &inserted).passed());
}

#[test]
fn reuse_hint_left_beside_a_split() {
    let op = "v_wmma_f32_16x16x64_fp8_fp8";
    let [before, after] =
        ["v[48:55]", "v[56:63]"].map(|d| format!("{op} {d}, v[0:7], v[16:23], 0"));
    let [hinted_before, hinted_after] =
        [&before, &after].map(|code| format!("{code} matrix_a_reuse"));
    let whole = "v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[0:15], v[16:31], 0";
    let split =
        format!("{op} v[40:47], v[0:7], v[16:23], 0 / {op} v[40:47], v[8:15], v[24:31], v[40:47]");
    check(
        &format!("{hinted_before} / {whole} / s_cbranch_scc0 1f / 1: {hinted_after}"),
        &format!("{before} / {split} / s_cbranch_scc0 1f / 1: {after}"),
        &[
            (&before, &hinted_before, Fault, "reuse hint"),
            (&after, &hinted_after, Fault, "reuse hint"),
        ],
    );
}

#[test]
fn a_comparison_that_differs_only_for_equal_numbers() {
    let code =
        "s_cmp_lt_i32 s4, 1 / s_cselect_b32 s5, 7, 9 / s_cmp_eq_u32 s5, 0 / s_cbranch_scc1 0";
    let detail = "cannot tell comparisons apart";
    check(
        code,
        code,
        &[("_lt_", "_le_", NotVerified, detail), ("s5, 0", "s5, 2", NotVerified, detail)],
    );
}

#[test]
fn a_change_in_the_second_half_of_a_dual_instruction() {
    let code = "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v6";
    check(code, code, &[("v3, v6", "v3, v10", NotVerified, "model")]);
}
