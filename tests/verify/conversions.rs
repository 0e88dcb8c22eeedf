//! The E5M3 conversions. The verifier runs each site on all 256 codes, or on both sides of every
//! rounding boundary, in both overflow modes. Mutants that are wrong on few inputs show that it does.

use crate::judge::*;
use crate::support::llvm::{code_object, disassemble};
use hotswap::FindingKind::Difference;
use hotswap::{Options, Placement};

const DECODE: &str = "v_cvt_f32_fp8_e64 v100, v101 clamp";
const NEAREST: &str = "v_cvt_pk_fp8_f32 v100.l, v101, v102 clamp";
const STOCHASTIC: &str = "v_cvt_sr_fp8_f32 v100, v101, v102 clamp";

/// What the rule makes of `code`, as text.
fn expansion(code: &str) -> String {
    let rewritten = rewrite(&kernel(code), &Options::new().placement(Placement::Inline));
    let all = disassemble(&rewritten).into_iter().map(|(_, text)| text);
    let moved = all.skip_while(|text| text == "s_code_end").take_while(|text| text != "s_endpgm");
    moved.map(|text| text.split(" /*").next().unwrap().to_owned() + "\n").collect()
}

/// Code that flips bit 0 of v100 where `(v101 & mask) == value`.
fn flip_at(mask: u32, value: u32) -> String {
    format!(
        "v_and_b32 v110, {mask:#x}, v101 / v_sub_nc_u32 v110, {value:#x}, v110 / v_min_u32 v110, 1, v110 \
         / v_add_nc_u32 v110, -1, v110 / v_and_b32 v110, 1, v110"
    )
}

/// Each mutant differs from the rule's expansion for one input only.
fn assert_tried(code: &str, mask: u32, inputs: impl IntoIterator<Item = u32>) {
    let correct = expansion(code);
    let (body, last) = correct.trim_end().rsplit_once('\n').unwrap();
    // The last instruction writes the result from a temporary, which is its last source but for v100.
    let temporary =
        last.rsplit([' ', ',']).find(|word| word.starts_with('v') && *word != "v100").unwrap();
    let (mut originals, mut mutants, mut count) = (String::new(), String::new(), 0);
    for input in inputs {
        let mutant = format!(
            "{body} / {} / v_add_nc_u32 {temporary}, v110, {temporary} / {last}",
            flip_at(mask, input)
        );
        originals += &kernel_source(&format!("k{input:x}"), code, 128);
        mutants += &kernel_source(&format!("k{input:x}"), &mutant, 128);
        count += 1;
    }
    let [originals, mutants] = [originals, mutants].map(|source| code_object(&source));
    let verification = verify(&originals, &mutants);
    let caught = verification
        .findings()
        .iter()
        .filter(|f| f.kind() == Difference && f.detail().starts_with("v100 lane"));
    assert_eq!(caught.count(), count, "{}", findings(&verification));
}

#[test]
fn the_rule_passes_for_every_byte_and_half() {
    let bytes = (0..4).flat_map(|byte| {
        [DECODE, STOCHASTIC].map(|code| code.replace("clamp", &format!("byte_sel:{byte} clamp")))
    });
    let halves = [NEAREST.into(), NEAREST.replace(".l", ".h")];
    let original = kernel(&bytes.chain(halves).collect::<Vec<_>>().join(" / "));
    assert_eq!(assert_passes(&original, &rewrite(&original, &Options::new())).executed_sites(), 10);
}

#[test]
fn all_256_codes_are_tried() {
    assert_tried(DECODE, 0xff, 0..256);
}

/// comgr gets all but the first two wrong: it rounds twice, and upward at ties in the top octave.
#[test]
fn the_reference_vectors_are_tried() {
    let vectors = [
        0x3f80_0000,
        0x3f88_0000,
        0x3f88_0001,
        0x3f97_ffff,
        0x3680_0001,
        0x4788_0000,
        0x47e8_0001,
        0x7f80_0000,
    ];
    assert_tried(NEAREST, 0x7fff_ffff, vectors);
}

#[test]
fn both_sides_of_rounding_boundaries_are_tried() {
    let value = |code: i32| match (code / 8, f64::from(code % 8)) {
        (0, mantissa) => mantissa * 2_f64.powi(-17),
        (exponent, mantissa) => (1.0 + mantissa / 8.0) * 2_f64.powi(exponent - 15),
    };
    let codes = (0..255).filter(|code| code % 23 == 0 || [7, 8, 254].contains(code));
    let ties = codes.map(|code| (value(code).midpoint(value(code + 1)) as f32).to_bits());
    assert_tried(NEAREST, 0x7fff_ffff, ties.flat_map(|tie| [tie - 1, tie, tie + 1]));
}

/// comgr sends negative inputs to 0, and ignores the overflow mode and the banks.
#[test]
fn sign_overflow_mode_and_banks_matter() {
    let correct = expansion(NEAREST);
    let line = |start: &str| correct.lines().find(|line| line.starts_with(start)).unwrap();
    let (magnitude, mode) = (line("v_bfe_u32"), line("s_getreg_b32"));
    let destination = |line: &str| line.split([' ', ',']).nth(1).unwrap().to_owned();
    let at_least_zero = format!("v_max_i32 {}, 0, v101", destination(magnitude));
    let always_saturates = format!("s_mov_b32 {}, 1", destination(mode));
    check(
        NEAREST,
        &correct,
        &[
            (magnitude, &at_least_zero, Difference, "v100 lane"),
            (mode, &always_saturates, Difference, "v100 lane"),
        ],
    );
    let [original, unaware] =
        [NEAREST, &correct].map(|code| kernel(&format!("s_set_vgpr_msb 0x40 / {code}")));
    assert_finds(&original, &unaware, Difference, "v356 lane");
}

/// comgr adds only a normal number's 20 bits of noise to a subnormal one.
#[test]
fn stochastic_rounding_needs_all_its_noise() {
    let correct = expansion(STOCHASTIC);
    let noise = correct
        .lines()
        .find(|line| line.starts_with("v_lshrrev") && line.ends_with("v102"))
        .unwrap();
    let too_little = format!("v_lshrrev_b32 {}, 12, v102", noise.split([' ', ',']).nth(1).unwrap());
    check(STOCHASTIC, &correct, &[(noise, &too_little, Difference, "v100 lane")]);
}
