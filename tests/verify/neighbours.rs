//! Sites whose fix, or whose verification, depends on the code beside them.

use crate::judge::*;
use crate::support::llvm::code_object;
use crate::support::rewriting::PLACEMENTS;
use hotswap::{Options, Preset};

/// Each way of rewriting it verifies, and leaves nothing for a second rewrite.
#[track_caller]
fn holds(body: &str, vgprs: u32) {
    let original = code_object(&kernel_source("k", body, vgprs));
    let others = [
        Options::new().preset(Preset::Cautious),
        Options::new().rule("wmma-k128", "scaled").unwrap(),
        Options::new().entry_trampolines(true),
    ];
    for options in PLACEMENTS.map(|it| Options::new().placement(it)).into_iter().chain(others) {
        let output = rewrite(&original, &options);
        assert_passes(&original, &output);
        assert!(!hotswap::rewrite(&output, &options).unwrap().is_changed(), "{body}: {options:?}");
    }
}

#[test]
fn with_no_interlock_a_spare_vgpr_is_kept_apart_from_its_other_uses() {
    holds(&format!("{MODE_2} / v_cvt_f32_fp8_e64 v5, v4 clamp / ds_load_b128 v[0:3], v6"), 16);
    let exchange = "ds_storexchg_2addr_rtn_b32 v[2:3], v4, v3, v2 offset1:1";
    holds(&format!("{MODE_2} / v_cmp_eq_u32 vcc_lo, v0, v1 / {exchange}"), 16);
}

#[test]
fn an_address_is_changed_only_once_no_earlier_operation_needs_it() {
    let store = "ds_store_2addr_stride64_b64 v0, v[2:3], v[4:5] offset0:1 offset1:200";
    holds(
        &format!("global_load_b32 v8, v0, s[0:1] / {store} / s_wait_loadcnt 0 / READ_VGPRS 0, 127"),
        128,
    );
}

#[test]
fn a_tensor_load_gets_one_guard_and_one_count_wait() {
    let load = "tensor_load_to_lds s[0:3], s[4:11]";
    holds(load, 16);
    holds(
        &format!("1: s_pack_hh_b32_b16 s4, 0, s4 / s_wait_alu 0xff9e / {load} / s_cbranch_scc1 1b"),
        16,
    );
}

#[test]
fn the_verifier_tells_where_one_replacement_ends_and_the_next_begins() {
    let block_16 = |operands| format!("v_cvt_scale_pk8_f16_fp4 {operands} scale_sel:5");
    let [first, second] = ["v[38:41], v37, v4", "v[4:7], v142, v255"].map(block_16);
    holds(&format!("s_set_vgpr_msb 42 / {first} / {second}"), 1024);
    let sum = "v_add_nc_u64 v[254:255], src_flat_scratch_base_lo, v[46:47]";
    holds(&format!("s_set_vgpr_msb 249 / ds_load_addtid_b32 v255 / {sum}"), 1024);
    let product = "v_wmma_f16_16x16x128_fp8_fp8 v[18:21], v[168:183], v[10:25], v[162:165]";
    holds(
        &format!("s_cbranch_execz 1f / s_set_vgpr_msb 73 / {product} / 1: v_mov_b32 v0, 0"),
        1024,
    );
    let saving = "v_cvt_sr_fp8_f32 v79, v47, v2 byte_sel:2 clamp / ds_store_addtid_b32 v0";
    holds(&format!("{saving} / READ_VGPRS 0, 255"), 256);
}

/// These overwrite their inputs, so their fixes go by way of spare VGPRs.
const PRODUCTS: [&str; 2] = [
    "v_wmma_f16_16x16x128_fp8_fp8 v[4:7], v[0:15], v[16:31], 0",
    "v_wmma_f32_32x16x128_f4 v[0:15], v[0:15], v[4:11], 0",
];

#[test]
fn a_counted_wait_still_covers_a_product_that_the_vector_alu_finishes() {
    let other = "v_wmma_f32_16x16x32_f16 v[64:71], v[72:79], v[80:87], v[64:71]";
    for product in PRODUCTS {
        let store = "s_wait_alu depctr_va_vdst(1) / ds_store_b128 v100, v[4:7]";
        holds(&format!("{MODE_2} / {product} / {other} / {store}"), 128);
    }
}

#[test]
fn a_transcendental_gets_its_slot_before_a_spare_vgpr_is_written() {
    for product in PRODUCTS {
        holds(&format!("v_nop / v_exp_f32 v60, v32 / {product} / READ_VGPRS 0, 31"), 64);
    }
    let callee = "1: v_exp_f32 v2, v1 / s_set_pc_i64 s[30:31]";
    let kernel = "v_nop / s_get_pc_i64 s[4:5] / 0: s_add_nc_u64 s[4:5], s[4:5], 1f-0b \
                  / s_swap_pc_i64 s[30:31], s[4:5] / ds_load_addtid_b32 v1 / s_endpgm";
    holds(&format!("{kernel} / .fill 8, 4, 0xbf9f0000 / FUNCTION f / {callee}"), 16);
}

#[test]
fn a_kernel_behind_a_stub_is_fresh_unless_it_is_called() {
    let store = "tensor_store_from_lds s[0:3], s[4:11]";
    for distance in [0, 40_000] {
        let with = |caller: &str| {
            let long = format!("{store} / .fill {distance}, 4, 0xbf800000");
            let original =
                code_object(&(kernel_source("k", &long, 16) + &kernel_source("m", caller, 16)));
            let only_stubs = Options::new().rule("tensor-count-wait", "off").unwrap();
            let output = rewrite(&original, &only_stubs.entry_trampolines(true));
            hotswap::rewrite(&output, &Options::new()).unwrap().is_changed()
        };
        assert!(!with(""));
        assert!(with(&format!(
            ".rept 11 / {store} / .endr / s_get_pc_i64 s[20:21] / s_add_nc_u64 s[20:21], s[20:21], k@rel64+4 \
             / s_swap_pc_i64 s[30:31], s[20:21]"
        )));
    }
}
