//! Each rule on random operands, overlaps, banks and live registers, judged by the verifier.

use crate::judge::*;
use crate::random::*;
use hotswap::{Options, VerifyOptions};
use proptest::prelude::*;
use proptest::sample::select;

fn two_address() -> impl Strategy<Value = String> {
    (1..3_u32).prop_flat_map(|size| {
        let offset = || prop_oneof![0..3_u32, 0..256_u32];
        let operands = (vgprs(2 * size), vgprs(1), vgprs(size), vgprs(size));
        (0..3, one_of(&["", "_stride64"]), operands, offset(), offset()).prop_map(
            move |(kind, stride, (result, address, a, b), first, second)| {
                let bits = 32 * size;
                let start = match kind {
                    0 => format!("ds_load_2addr{stride}_b{bits} {result}, {address}"),
                    1 => format!("ds_store_2addr{stride}_b{bits} {address}, {a}, {b}"),
                    _ => format!(
                        "ds_storexchg_2addr{stride}_rtn_b{bits} {result}, {address}, {a}, {b}"
                    ),
                };
                format!("{start} offset0:{first} offset1:{second}")
            },
        )
    })
}

#[test]
fn ds_2addr_split() {
    holds("ds-2addr-split", "drain", two_address());
    holds("ds-2addr-split", "no-drain", two_address());
}

#[test]
fn ds_addtid() {
    let site = (one_of(&["load", "store"]), vgprs(1), 0..0x4000);
    holds(
        "ds-addtid",
        "on",
        site.prop_map(|(op, v, n)| format!("ds_{op}_addtid_b32 {v} offset:{}", 4 * n)),
    );
}

fn tensor_load() -> impl Strategy<Value = String> {
    let groups = (sgprs(4), sgprs(8), proptest::option::of((sgprs(4), sgprs(4))));
    groups.prop_filter_map("the rule refuses a shared mask register", |(a, b, more)| {
        let more = more.map_or(String::new(), |(c, d)| format!(", {c}, {d}"));
        let (text, mask) = (format!("tensor_load_to_lds {a}, {b}{more}"), &b[..=b.find(':')?]);
        (text.matches(mask).count() == 1).then_some(text)
    })
}

/// Clearing the mask would change the other group as well.
#[test]
fn tensor_load_mask_in_two_groups_is_refused() {
    for groups in [
        "s[8:11], s[8:15]",
        "s[0:3], s[8:15], s[8:11], s[20:23]",
        "s[0:3], s[8:15], s[20:23], s[8:11]",
    ] {
        let original = kernel(&format!("tensor_load_to_lds {groups}"));
        let result = hotswap::rewrite(&original, &Options::new());
        assert!(matches!(result, Err(hotswap::Error::Unfixable(_))), "{groups}: {result:?}");
    }
}

#[test]
fn tensor_load_mask() {
    holds("tensor-load-mask", "on", tensor_load());
}

#[test]
fn tensor_load_mask_on_strict_b0() {
    let options = Options::new().isa(B0, B0).unwrap().strict_mode(true);
    let judge = VerifyOptions::new().isa(B0, B0).unwrap().strict_mode(true);
    holds_with("tensor-load-mask", options, judge, tensor_load());
}

#[test]
fn cluster_load() {
    let start = || {
        prop_oneof![
            select(&[1, 2, 4][..])
                .prop_flat_map(|n| vgprs(n).prop_map(move |v| format!("b{} {v}", 32 * n))),
            (select(&[8, 32, 64, 128][..]), vgprs(1))
                .prop_map(|(n, v)| format!("async_to_lds_b{n} {v}")),
        ]
    };
    let address = || {
        let based = (vgprs(1), sgprs(2)).prop_map(|(v, s)| format!("{v}, {s}"));
        prop_oneof![based, vgprs(2).prop_map(|v| format!("{v}, off"))]
    };
    for mode in ["global", "mask"] {
        let site = (start(), address(), -4096..4096, one_of(&["", "scope:SCOPE_DEV"]));
        let text = |(start, at, n, scope)| format!("cluster_load_{start}, {at} offset:{n} {scope}");
        holds("cluster-load", mode, site.prop_map(text));
    }
}

#[test]
fn barrier_isfirst() {
    let unread = one_of(&["-3", "-1", "1"])
        .prop_map(|id| format!("s_barrier_signal_isfirst {id} / s_cmp_eq_u32 s0, 0"));
    let read = one_of(&["-1", "m0"])
        .prop_map(|id| format!("s_barrier_signal_isfirst {id} / s_cselect_b32 s0, 1, 0"));
    holds("barrier-isfirst", "unread", prop_oneof![unread, read]);
}

#[test]
fn clause_nop() {
    let loads = proptest::collection::vec((one_of(&["global", "cluster"]), vgprs(1)), 2..5);
    let clause = loads.prop_map(|loads| {
        let text = loads.iter().map(|(space, v)| format!(" / {space}_load_b32 {v}, v[20:21], off"));
        format!("s_clause {}{}", loads.len() - 1, text.collect::<String>())
    });
    holds("clause-nop", "on", clause);
}

fn accumulator(count: u32) -> impl Strategy<Value = String> {
    prop_oneof![3 => vgprs(count), 1 => one_of(&["0", "1.0", "-4.0", "0.15915494", "1", "-1"])]
}

fn signs() -> impl Strategy<Value = String> {
    one_of(&["", "neg_lo:[0,0,1]", "neg_hi:[0,0,1]", "neg_lo:[0,0,1] neg_hi:[0,0,1]"])
}

fn k128() -> impl Strategy<Value = String> {
    select(&[16, 32][..]).prop_flat_map(|bits| {
        let types = one_of(&["fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"]);
        let hints = one_of(&["", "matrix_a_reuse", "matrix_b_reuse"]);
        (types, vgprs(bits / 4), vgprs(16), vgprs(16), accumulator(bits / 4), hints, signs())
            .prop_map(move |(types, d, a, b, c, hints, signs)| {
                format!("v_wmma_f{bits}_16x16x128_{types} {d}, {a}, {b}, {c} {hints} {signs}")
            })
    })
}

#[test]
fn wmma_k128_split() {
    holds("wmma-k128", "split", k128());
}

#[test]
fn wmma_k128_scaled() {
    holds("wmma-k128", "scaled", k128());
}

/// The infix of the mnemonic, the scale operands, and their modifiers.
fn scales() -> impl Strategy<Value = (&'static str, String, String)> {
    select(&[("_scale", 1), ("_scale16", 2)][..]).prop_flat_map(|(infix, count)| {
        let scale = || prop_oneof![4 => vgprs(count), 1 => sgprs(count)];
        let rows =
            one_of(&["", "matrix_a_scale:MATRIX_SCALE_ROW1", "matrix_b_scale:MATRIX_SCALE_ROW1"]);
        (scale(), scale(), rows).prop_map(move |(a, b, rows)| (infix, format!(", {a}, {b}"), rows))
    })
}

#[test]
fn wmma_m32_split() {
    let formats = one_of(&[
        "",
        "matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3",
    ]);
    let scaled = (scales(), formats).prop_map(|((infix, operands, rows), formats)| {
        (infix, format!("{operands} {rows} {formats}"))
    });
    let scaling = prop_oneof![1 => Just(("", String::new())), 2 => scaled];
    let site = (scaling, vgprs(16), vgprs(16), vgprs(8), accumulator(16), signs()).prop_map(
        |((infix, scales), d, a, b, c, signs)| {
            format!("v_wmma{infix}_f32_32x16x128_f4 {d}, {a}, {b}, {c}{scales} {signs}")
        },
    );
    holds("wmma-m32-split", "on", site);
}

/// The operands of an f8f6f4 WMMA, and the modifiers that give their formats.
fn mixed_formats() -> impl Strategy<Value = (String, String)> {
    let format = || select(&[("FP8", 16), ("BF8", 16), ("FP6", 12), ("BF6", 12), ("FP4", 8)][..]);
    (format(), format()).prop_flat_map(|((a_format, a), (b_format, b))| {
        let formats =
            format!("matrix_a_fmt:MATRIX_FMT_{a_format} matrix_b_fmt:MATRIX_FMT_{b_format}");
        let operands = (vgprs(8), vgprs(a), vgprs(b), accumulator(8));
        operands.prop_map(move |(d, a, b, c)| (format!("{d}, {a}, {b}, {c}"), formats.clone()))
    })
}

#[test]
fn wmma_scale_wrap() {
    let text = |((operands, formats), signs)| {
        format!("v_wmma_f32_16x16x128_f8f6f4 {operands} {formats} {signs}")
    };
    holds("wmma-scale-wrap", "on", (mixed_formats(), signs()).prop_map(text));
}

/// The assembler always fills the prefix's unused field correctly, so the prefix is given as data.
#[test]
fn wmma_scale_src2() {
    let prefix =
        (select(&[0x35, 0x3a][..]), 128..140_u32, 128..140_u32, select(&[0, 0x80, 0x1ff][..]));
    let site = (prefix, mixed_formats()).prop_map(|((op, a, b, unused), (operands, formats))| {
        let fields = (2 * a) | (2 * b) << 9 | unused << 18;
        format!(
            ".long 0xcc{op:x}0000, {fields:#x} / v_wmma_f32_16x16x128_f8f6f4 {operands} {formats}"
        )
    });
    holds("wmma-scale-src2", "on", site);
}

/// A matrix instruction that A0 has, and then vector instructions that may depend on it.
fn dependent_code() -> impl Strategy<Value = String> {
    let dense = || {
        let op = one_of(&["i32_16x16x64_iu8", "f32_16x16x32_f16", "f32_16x16x64_fp8_bf8"]);
        (op, vgprs(8), vgprs(8), vgprs(8))
            .prop_map(|(op, d, a, b)| format!("v_wmma_{op} {d}, {a}, {b}, {d}"))
    };
    let sparse = (
        one_of(&["i32_16x16x128_iu8", "f32_16x16x128_fp8_fp8"]),
        vgprs(8),
        vgprs(8),
        vgprs(16),
        vgprs(2),
    )
        .prop_map(|(op, d, a, b, index)| format!("v_swmmac_{op} {d}, {a}, {b}, {index}"));
    let scaled =
        (scales(), mixed_formats()).prop_map(|((infix, scales, rows), (operands, formats))| {
            format!("v_wmma{infix}_f32_16x16x128_f8f6f4 {operands}{scales} {formats} {rows}")
        });
    let later = prop_oneof![
        dense(),
        (vgprs(2), vgprs(2)).prop_map(|(to, from)| format!("v_mov_b64 {to}, {from}")),
        one_of(&[
            "v_nop",
            "s_nop 0",
            "s_cbranch_scc0 2f / v_nop / v_nop / 2:",
            "v_mov_b32 v99, v98"
        ]),
    ];
    (prop_oneof![dense(), sparse, scaled], proptest::collection::vec(later, 1..5))
        .prop_map(|(first, later)| format!("{first} / {}", later.join(" / ")))
}

#[test]
fn wmma_spacing() {
    holds("wmma-spacing", "on", dependent_code());
}

#[test]
fn wmma_completion_wait() {
    holds("wmma-completion-wait", "on", dependent_code());
}

fn conversion() -> impl Strategy<Value = String> {
    let source =
        || prop_oneof![4 => vgprs(1), 1 => sgprs(1), 1 => one_of(&["1.0", "0x3f880001", "3"])];
    let signed = || (one_of(&["", "-"]), vgprs(1)).prop_map(|(sign, v)| format!("{sign}{v}"));
    let lanes = one_of(&[
        "quad_perm:[3,0,2,2]",
        "row_shl:3 row_mask:0x1 bank_mask:0xd",
        "row_shr:1 bound_ctrl:1",
        "row_xmask:5 fi:1",
        "dpp8:[7,0,1,1,4,3,2,6]",
    ]);
    let plain =
        (Just(String::new()), prop_oneof![source(), signed()], source(), Just(String::new()));
    let dpp = (Just("_e64_dpp".to_owned()), vgprs(1), vgprs(1), lanes);
    (0..3, vgprs(1), prop_oneof![3 => plain, 1 => dpp], 0..4_usize).prop_map(
        |(kind, d, (suffix, a, b, lanes), byte)| match kind {
            0 => format!(
                "v_cvt_pk_fp8_f32{suffix} {d}.{}, {a}, {b} clamp {lanes}",
                ["l", "h"][byte % 2]
            ),
            1 => format!("v_cvt_sr_fp8_f32{suffix} {d}, {a}, {b} byte_sel:{byte} clamp {lanes}"),
            _ => format!("v_cvt_f32_fp8{suffix} {d}, {b} byte_sel:{byte} clamp {lanes}"),
        },
    )
}

#[test]
fn cvt_e5m3() {
    holds("cvt-e5m3", "on", conversion());
}

#[test]
fn setreg_mode_nops() {
    let before = one_of(&[
        "",
        "v_nop",
        "v_nop / v_nop",
        "v_nop / s_nop 0",
        "s_cbranch_scc0 2f / v_nop / 2:",
    ]);
    let write = prop_oneof![
        (0..24, 0..2).prop_map(|(bit, value)| format!(
            "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, {bit}, 1), {value}"
        )),
        sgprs(1).prop_map(|s| format!("s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), {s}")),
    ];
    holds(
        "setreg-mode-nops",
        "on",
        (before, write).prop_map(|(before, write)| format!("{before} / {write}")),
    );
}

#[test]
fn flat_scratch_base() {
    let site = (0..5, one_of(&["lo", "hi"]), vgprs(2), vgprs(2), sgprs(2)).prop_map(
        |(kind, half, d, v, s)| {
            let base = format!("src_flat_scratch_base_{half}");
            match kind {
                0 => format!("v_add_nc_u64 {d}, {base}, {v}"),
                1 => format!("v_lshl_add_u64 {d}, {v}, 2, {base}"),
                2 => format!("v_cmp_lt_u64 vcc_lo, {base}, {v}"),
                3 => format!("s_and_b64 {s}, {s}, {base}"),
                _ => format!("s_mov_b64 {s}, {base}"),
            }
        },
    );
    holds("flat-scratch-base", "on", site);
}

#[test]
fn monitor_sleep() {
    holds("monitor-sleep", "on", any::<u16>().prop_map(|time| format!("s_monitor_sleep {time}")));
}

#[test]
fn add_pc() {
    let skipped = (0..5_usize, two_address()).prop_map(|(count, site)| {
        format!(
            "s_cbranch_scc0 2f / s_add_pc_i64 {} / 2: {}",
            8 * count,
            vec![site; count].join(" / ")
        )
    });
    holds("add-pc", "on", skipped);
}

/// These rules keep their instruction, so the code around it must come through as well.
#[test]
fn rules_that_only_warn() {
    let between =
        |code: String| format!("ds_store_addtid_b32 v3 / {code} / ds_load_2addr_b32 v[2:3], v0");
    holds("sethalt-nop", "warn", (0..2).prop_map(|n| between(format!("s_sethalt {n}"))));
    holds(
        "barrier-state",
        "on",
        sgprs(1).prop_map(|s| between(format!("s_get_barrier_state {s}, -1"))),
    );
}

/// The rule refuses exactly the conversions on which the model of A0 faults.
#[test]
fn cvt_scale_block16() {
    let forms =
        ["pk8_f16_fp8 v[0:3], v[4:5]", "pk8_f32_fp4 v[0:7], v8", "pk16_bf16_bf6 v[0:7], v[8:10]"];
    let sites = forms
        .iter()
        .flat_map(|form| (0..16).map(move |n| format!("v_cvt_scale_{form}, v20 scale_sel:{n}\n")));
    let original =
        kernel(&sites.map(|site| format!("s_cbranch_scc0 1f / {site}1:\n")).collect::<String>());
    let verification = verify(&original, &original);
    let select = |finding: &hotswap::Finding| {
        let text = finding.original_code().next().unwrap();
        text.rsplit_once(':').unwrap().1.parse::<u32>().unwrap()
    };
    assert!(verification.findings().iter().map(select).eq((8..16).chain(4..16).chain(4..16)));
}

/// Replacements next to each other borrow each other's registers, and make each other's hazards.
#[test]
fn neighbouring_sites_of_different_rules() {
    let step = || {
        let other = one_of(&[
            "ds_store_addtid_b32 v1",
            "ds_load_addtid_b32 v2",
            "cluster_load_b32 v3, v4, s[2:3]",
            "v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[4:5]",
            "v_cvt_scale_pk8_f16_fp4 v[4:7], v2, v9 scale_sel:5",
            "v_wmma_f32_32x16x128_f4 v[8:23], v[0:15], v[16:23], 0",
            "s_mov_b32 exec_lo, s1 / v_mov_b32 v0, 0 / s_mov_b32 exec_lo, -1",
            "s_wait_dscnt 0",
            "s_wait_xcnt 0",
            "s_wait_alu 0xf9f",
            "s_load_b64 s[0:1], s[2:3], 0",
            "global_load_b64 v[0:1], v[2:3], off",
            "v_nop",
            "s_cbranch_scc0 2f",
        ]);
        let switch =
            banks().prop_map(|mode| format!("s_cbranch_vccz 2f / 2: s_set_vgpr_msb {mode}"));
        prop_oneof![6 => other, 1 => switch, 2 => two_address(), 1 => tensor_load(), 1 => k128(), 1 => conversion()]
    };
    for (k128, cluster) in [("split", "global"), ("scaled", "mask")] {
        let options =
            Options::new().rule("wmma-k128", k128).unwrap().rule("cluster-load", cluster).unwrap();
        let steps = proptest::collection::vec(step(), 2..7);
        let site = steps.prop_map(|steps| format!("s_set_vgpr_msb 0 / {} / 2:", steps.join(" / ")));
        holds_with("ds-2addr-split", options.entry_trampolines(true), VerifyOptions::new(), site);
    }
}
