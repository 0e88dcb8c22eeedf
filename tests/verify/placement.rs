//! Code that has moved: addresses, calls, islands, entries, and the rest of the image.

use crate::judge::*;
use crate::support::llvm::code_object;
use crate::support::rewriting::PLACEMENTS;
use crate::support::{FIXTURES, fixture};
use hotswap::FindingKind::Difference;
use hotswap::{Options, VerifyOptions};

const SITE: &str = "ds_load_2addr_b32 v[2:3], v0 offset1:9";

/// Returns the fewest sites that any placement had.
#[track_caller]
fn assert_passes_however_placed(original: &[u8]) -> usize {
    let all = PLACEMENTS.into_iter().flat_map(|placement| {
        [false, true].map(|prefix| Options::new().placement(placement).entry_trampolines(prefix))
    });
    let sites = all.map(|options| {
        println!("{options:?}");
        let rewritten = rewrite(original, &options);
        // Code that is fit for A0 is equivalent to itself there.
        assert_passes(&rewritten, &rewritten);
        assert_passes(original, &rewritten).executed_sites()
    });
    sites.min().unwrap()
}

fn object(source: &str) -> Vec<u8> {
    code_object(&lines(source))
}

fn function(name: &str, body: &str) -> String {
    format!(".p2align 2 / FUNCTION {name} / {body} / s_set_pc_i64 s[30:31] / END_FUNCTION {name}\n")
}

fn address_of(symbol: &str) -> String {
    format!("s_get_pc_i64 s[4:5] / s_add_nc_u64 s[4:5], s[4:5], {symbol}@rel64+4")
}

#[test]
fn compiled_fixtures() {
    for name in FIXTURES {
        let original = fixture(name);
        assert_passes_however_placed(&original);
        assert!(!verify(&original, &original).passed(), "{name} needs no rewrite");
    }
}

#[test]
fn branches_through_islands() {
    let filler = ".fill 24000, 4, 0x7e000280";
    let body = format!(
        "1: s_cbranch_scc0 2f / .rept 2500 / {SITE} / .endr / {filler} / 2: s_cbranch_scc1 1b \
         / s_cbranch_vccz 3f / s_add_pc_i64 2 * 96000 / 3: {filler} / {filler} / {SITE}"
    );
    assert_eq!(assert_passes_however_placed(&kernel(&body)), 2501);
}

#[test]
fn every_way_to_compute_an_address() {
    let forward = "s_add_co_u32 s4, s4, s6 / s_add_co_ci_u32 s5, s5, 0 / s_set_pc_i64 s[4:5]";
    let backward = "s_abs_i32 s6, s6 / s_sub_co_u32 s4, s4, s6 / s_sub_co_ci_u32 s5, s5, 0 / s_set_pc_i64 s[4:5]";
    let tensile = |label| format!("s_get_pc_i64 s[4:5] / 8: s_add_co_i32 s6, {label} - 8b - 4, 4");
    let either = format!("s_cmp_ge_i32 s6, 0 / s_cbranch_scc1 7f / {backward} / 7: {forward}");
    for jump in [
        format!("{} / {forward}", tensile("2f")),
        format!("{} / {either}", tensile("2f")),
        format!("{} / {either}", tensile(".Lback")),
        format!("{} / {backward}", tensile(".Lback")),
        "s_get_pc_i64 s[4:5] / 8: s_add_co_u32 s4, s4, 2f - 8b / s_add_co_ci_u32 s5, s5, 0 / s_set_pc_i64 s[4:5]".into(),
        format!("s_get_pc_i64 s[4:5] / 8: {SITE} / s_add_nc_u64 s[4:5], s[4:5], 2f - 8b / s_wait_xcnt 0 / s_set_pc_i64 s[4:5]"),
    ] {
        println!("{jump}");
        // A label that is defined late keeps the distance a literal.
        let body = format!("1: {SITE} / s_cbranch_scc0 3f / {jump} / 3: {SITE} / 2: {SITE} / .set .Lback, 1b");
        assert!(assert_passes_however_placed(&kernel(&body)) >= 3);
    }
    // The target moves from before the jump to after it, so the two sides take different tails.
    let jumps_back = format!("{} / {either}", tensile(".Lback"));
    let source = [
        kernel_source("target", &format!("1: {SITE} / s_cbranch_scc0 1b"), 64),
        kernel_source("k", &format!("{jumps_back} / .set .Lback, 1b"), 64),
    ];
    assert_eq!(assert_passes_however_placed(&object(&source.concat())), 1);
}

#[test]
fn a_bare_pc_may_only_be_prefetched_from() {
    let parked = "s_get_pc_i64 s[4:5] / v_writelane_b32 v9, s4, 0 / v_writelane_b32 v9, s5, 1 \
                  / v_readlane_b32 s6, v9, 0 / v_readlane_b32 s7, v9, 1";
    let with = |user: &str| format!("{SITE} / {parked} / {user}");
    assert_eq!(
        assert_passes_however_placed(&kernel(&with("s_prefetch_inst s[6:7], 0x100, null, 1"))),
        1
    );
    let loads = format!("{parked} / s_load_b32 s0, s[6:7], 0");
    assert_finds(
        &kernel(&loads),
        &kernel(&format!("s_nop 0 / {loads}")),
        Difference,
        "`s_load_b32 s0, s[6:7], 0x0`",
    );
}

fn program_with_calls() -> String {
    let call = "s_swap_pc_i64 s[30:31], s[4:5]";
    let body = format!(
        "{} / {call} / {} / s_load_b64 s[4:5], s[4:5], 0 / s_wait_kmcnt 0 / {call} \
         / {} / v_mov_b64 v[8:9], s[4:5] / {} / s_load_b32 s0, s[4:5], 0",
        address_of("f"),
        address_of("pointers"),
        address_of("h"),
        address_of("constants"),
    );
    [
        kernel_source("k", &body, 64),
        function("f", "s_mov_b32 s0, 1 / SITE"),
        function("g", "s_mov_b32 s0, 2 / SITE"),
        function("h", "s_mov_b32 s0, 3 / SITE"),
        ".rodata / constants: .long 0x11, 0x22 / .section .data.rel.ro / .p2align 3 / pointers: .quad g\n".into(),
    ]
    .concat()
}

fn program_with_six_sites() -> String {
    program_with_calls()
        .replace("SITE", &format!("1: {SITE} / ds_store_addtid_b32 v7 / s_cbranch_scc0 1b"))
}

#[test]
fn calls_pointers_and_data() {
    assert_eq!(assert_passes_however_placed(&object(&program_with_six_sites())), 6);
}

#[test]
fn symbols_of_size_zero() {
    let source = program_with_six_sites();
    let with = |symbol: &str, place: &str| mutated(&source, place, &format!("{symbol} / {place}"));
    for source in [
        format!("{source}.size k, 0 / .size f, 0 / .size g, 0 / .size h, 0"),
        with("FUNCTION alias", "s_mov_b32 s0, 2"),
        with("FUNCTION inner", "ds_store_addtid_b32"),
        with(".type empty, @object / empty:", "ds_store_addtid_b32"),
        format!("{source}FUNCTION section_end"),
    ] {
        println!("{source}");
        assert_eq!(assert_passes_however_placed(&object(&source)), 6);
    }
}

#[test]
fn wrong_callee_pointer_address_or_data() {
    let source = program_with_calls().replace("SITE", "");
    check_with(
        object,
        &source,
        &source,
        &[
            ("f@rel64", "g@rel64", Difference, "s0 is"),
            ("h@rel64", "g@rel64", Difference, "the address is"),
            (".quad g", ".quad f", Difference, "s0 is"),
            ("constants@rel64+4", "constants@rel64+8", Difference, "the address is"),
            ("0x22", "0x23", Difference, "is 0x23 where the original has 0x22"),
            ("vgprs=64", "vgprs=32", Difference, "byte 48 of the kernel's descriptor"),
        ],
    );
}

#[test]
fn a_table_among_the_code_that_is_changed_or_cut_short() {
    let source = format!(
        "KERNEL k / {} / s_load_b64 s[0:1], s[4:5], 0 / s_endpgm / END_KERNEL k \
         / .Ltable: .long 0x11, 0x22",
        address_of(".Ltable")
    );
    check_with(
        object,
        &source,
        &source,
        &[
            ("0x22", "0x23", Difference, "is 0x23 where the original has 0x22"),
            (", 0x22", "", Difference, "is gone"),
            (".long 0x11, 0x22", "", Difference, "is gone"),
        ],
    );
}

/// Any instruction of the kernel may be the target, so the one after `s_endpgm` is a site too.
#[test]
fn a_jump_by_a_register() {
    for distance in ["s[0:1]", "s[10:11]", "vcc"] {
        let body = format!("s_add_pc_i64 {distance} / s_endpgm / {SITE}");
        let source = [kernel_source("k", &body, 64), metadata(64, 12)];
        assert_eq!(assert_passes_however_placed(&object(&source.concat())), 2);
    }
}

/// The caller needs every register that it has, so the callee's patches make the kernel grow.
#[test]
fn registers_borrowed_in_a_function() {
    let sites = "ds_store_addtid_b32 v7 / v_cvt_pk_fp8_f32 v1.h, v2, s3 clamp \
                 / tensor_load_to_lds s[0:3], s[4:11] / ds_storexchg_2addr_rtn_b32 v[4:5], v1, v5, v4 offset1:2";
    for (vgprs, sgprs) in [(16, 34), (256, 34), (32, 106)] {
        let body = format!(
            "s_call_i64 s[30:31], f / READ_SGPRS 0, 29 / READ_SGPRS 32, {sgprs} - 1 / READ_VGPRS 0, {vgprs} - 1"
        );
        let source =
            [kernel_source("k", &body, vgprs), function("f", sites), metadata(vgprs, sgprs)];
        assert!(assert_passes_however_placed(&object(&source.concat())) >= 4);
    }
}

#[test]
fn sites_whose_banks_depend_on_the_path() {
    let with = |modes: &str, site: &str| {
        kernel(&format!("s_cbranch_scc0 1f / s_set_vgpr_msb {modes} / 1: {site}"))
    };
    let product = "v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], v[0:7]";
    assert_eq!(assert_passes_however_placed(&with("0x45", product)), 1);
    assert_eq!(assert_passes_however_placed(&with("0x41", SITE)), 1);
    // This split is right only on the path that stays in bank 0.
    let store = with("0x10", "ds_store_2addr_b32 v1, v2, v3 offset1:1");
    let split = with("0x10", "ds_store_b32 v1, v2 / ds_store_b32 v1, v3 offset:4");
    assert_finds(&store, &split, Difference, "LDS at byte");
}

#[test]
fn kernels_that_run_into_the_next_one_or_off_the_end() {
    let open = |name: &str| format!("KERNEL {name} / {SITE} / END_KERNEL {name}\n");
    let source = [open("a"), kernel_source("b", SITE, 64), open("c")].concat();
    assert_eq!(assert_passes_however_placed(&object(&source)), 3);
}

#[test]
fn an_entry_prefix_must_leave_the_arguments_alone() {
    let prefix = |pair| {
        format!("s_mov_b64 {pair}, 0 / v_nop / global_prefetch_b8 v0, {pair} scope:SCOPE_SE")
    };
    let body = "s_load_b32 s2, s[0:1], 0 / v_writelane_b32 v1, s64, 0";
    let (unset, set) = (prefix("s[64:65]"), prefix("s[0:1]"));
    check(body, &format!("{unset} / {body}"), &[(&unset, &set, Difference, "s0 is")]);
}

/// Every bit of a replacement is flipped in turn. Those that pass must be bits that cannot matter.
#[test]
fn no_flipped_bit_of_a_split_store_goes_unnoticed() {
    let original = kernel("ds_store_2addr_b32 v1, v2, v3 offset0:1 offset1:2");
    let correct = kernel("ds_store_b32 v1, v2 offset:4 / ds_store_b32 v1, v3 offset:8");
    let first_store = [0x04, 0x00, 0x34, 0xd8, 0x01, 0x02, 0x00, 0x00];
    let start = correct.windows(8).position(|bytes| bytes == first_store).unwrap();
    let passes = |bit: &usize| {
        let mut mutant = correct.clone();
        mutant[start + bit / 8] ^= 1 << (bit % 8);
        verify(&original, &mutant).passed()
    };
    // Two reserved bits, and the fields for a second datum and a result.
    let unused = [16, 17].into_iter().chain(48..64);
    assert_eq!((0..64).filter(passes).collect::<Vec<_>>(), unused.collect::<Vec<_>>());
}

#[test]
fn damaged_objects_give_a_verdict_or_an_error() {
    let sites = format!(
        "{SITE} / v_cvt_f32_fp8_e64 v1, v2 clamp / tensor_load_to_lds s[0:3], s[4:11] / cluster_load_b64 v[4:5], v[0:1], off \
         / v_wmma_scale_f32_32x16x128_f4 v[8:23], v[0:15], v[32:39], 2.0, v50, v51"
    );
    let source =
        program_with_calls().replacen("SITE", &sites, 1).replace("SITE", SITE) + &metadata(64, 32);
    let original = object(&source);
    let rewritten = rewrite(&original, &Options::new());
    let (mut state, mut outcomes) = (1250_u64, [0; 3]);
    let mut random = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let rounds =
        std::env::var("PROPTEST_CASES").map_or(1500, |cases| 250 * cases.parse::<usize>().unwrap());
    // Most of a file is filler, so half of the damage goes to the instructions around the tensor load.
    let sites = [&original, &rewritten]
        .map(|bytes| bytes.windows(4).position(|word| word == [1, 0, 0x71, 0xd0]).unwrap());
    for round in 0..rounds {
        let mut pair = [original.clone(), rewritten.clone()];
        let bytes = &mut pair[round % 2];
        for _ in 0..4 {
            let at = if round % 4 < 2 {
                random(bytes.len())
            } else {
                sites[round % 2] - 120 + random(200)
            };
            bytes[at] ^= 1 << random(8);
        }
        let result = hotswap::verify(&pair[0], &pair[1], &VerifyOptions::new());
        outcomes[result.map_or(2, |verification| usize::from(verification.passed()))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

#[test]
fn progress_rises_to_one() {
    let object = kernel(".fill 20000, 4, 0x7e000280");
    let (sender, receiver) = std::sync::mpsc::channel();
    let options = VerifyOptions::new().progress(move |done| sender.send(done).unwrap());
    let verification = hotswap::verify(&object, &object, &options).unwrap();
    let reports: Vec<_> = receiver.try_iter().collect();
    assert!(
        reports.len() > 2 && reports.is_sorted() && reports.last() == Some(&1.0),
        "{reports:?}"
    );
    assert_eq!(verification.unchanged_instructions(), 20001);
}

#[test]
fn hundreds_of_far_jumps_may_lead_to_one_place() {
    let jumps = vec!["s_cbranch_scc1 1f / s_add_pc_i64 .Lend-1f / 1:"; 600].join(" / ");
    let original = kernel(&format!("{jumps} / .fill 33000, 4, 0x7e060280 / .Lend:"));
    assert_passes(&original, &rewrite(&original, &Options::new()));
}
