//! A number is known only if nothing can have changed it. Each kernel here hands one to a tensor load
//! as its multicast mask, which A0 cannot take unless it is 0.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::FindingKind::Fault;
use hotswap::Options;

/// `body` sets s20.
fn masked_by(body: &str, rest: &str) -> Vec<u8> {
    let body = format!("{body} / s_mov_b32 s12, s20 / tensor_load_to_lds s[8:11], s[12:19]");
    code_object(&(kernel_source("k", &body, 512) + &lines(rest)))
}

#[track_caller]
fn assert_is_unknown(object: &[u8]) {
    assert_finds(object, object, Fault, "multicast");
    assert_passes(object, &rewrite(object, &Options::new()));
}

#[test]
fn the_host_can_write_to_an_exported_constant() {
    let load = "s_get_pc_i64 s[4:5] / s_add_nc_u64 s[4:5], s[4:5], mask@rel64+4 \
                / s_load_b32 s20, s[4:5], 0 / s_wait_kmcnt 0";
    let with = |binding: &str| {
        let data = "outer: .long 0 / mask: .long 0 / .size outer, 8 / .size mask, 4";
        masked_by(
            load,
            &format!(".rodata / .type outer,@object / .type mask,@object / {binding} / {data}"),
        )
    };
    assert_passes(&with(""), &with(""));
    assert_is_unknown(&with(".globl mask / .protected mask"));
    assert_is_unknown(&with(".globl outer"));
}

#[test]
fn a_return_from_an_inner_call_brings_the_outer_function_s_writes() {
    let setting = |mask: u32| {
        let function = format!(
            "f: s_mov_b32 s20, {mask} / s_call_i64 s[4:5], 1f / s_endpgm / 1: s_set_pc_i64 s[30:31]"
        );
        masked_by("s_mov_b32 s20, 0 / s_call_i64 s[30:31], f", &function)
    };
    assert_passes(&setting(0), &setting(0));
    assert_is_unknown(&setting(3));
}

#[test]
fn a_write_to_a_lane_of_an_unknown_bank_may_hit_any() {
    let with = |other_bank: &str| {
        let body = format!(
            "s_set_vgpr_msb 0x40 / v_writelane_b32 v1, 0, 0 / s_cbranch_vccz 1f / {other_bank} \
             / 1: v_writelane_b32 v1, 3, 0 / s_set_vgpr_msb 1 / v_readlane_b32 s20, v1, 0"
        );
        masked_by(&body, "")
    };
    assert_is_unknown(&with(""));
    assert_is_unknown(&with("s_set_vgpr_msb 0x4000"));
}
