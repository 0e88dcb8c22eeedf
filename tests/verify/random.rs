//! Random operands and surroundings for a site, and the loop that has the verifier judge them.

use crate::judge::*;
use crate::support::llvm::code_object;
use crate::support::rewriting::PLACEMENTS;
use hotswap::{Options, VerifyOptions};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

/// Starting the assembler costs more than a site does, so each case has many kernels.
const KERNELS: usize = 16;
const CASES: u32 = 6;

/// Registers are drawn from two narrow windows, so that they often overlap, and cross into the next
/// bank. Tuples are even-aligned.
pub fn vgprs(count: u32) -> impl Strategy<Value = String> + Clone {
    let window = 2 * count + 2;
    prop_oneof![3 => 0..window, 1 => 256 - count.max(2)..256].prop_map(move |first| match count {
        1 => format!("v{first}"),
        _ => format!("v[{}:{}]", first & !1, (first & !1) + count - 1),
    })
}

pub fn sgprs(count: u32) -> impl Strategy<Value = String> + Clone {
    (0..96 / count.min(4)).prop_map(move |index| match (count, index * count.min(4)) {
        (1, first) => format!("s{first}"),
        (_, first) => format!("s[{first}:{}]", first + count - 1),
    })
}

pub fn one_of(choices: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    select(choices).prop_map(str::to_owned)
}

/// A bank mode. Bank 3 is left out of the draw for the slots, since a tuple cannot run past it.
pub fn banks() -> impl Strategy<Value = u32> {
    let each = [0..3_u32, 0..3, 0..3, 0..3].prop_map(|[a, b, c, d]| a | b << 2 | c << 4 | d << 6);
    prop_oneof![Just(0), select(&[0x55, 0xaa][..]), each]
}

/// The body of a kernel in which `site` runs with work under way before it and readers after it.
fn surrounded(site: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let before = one_of(&[
        "",
        "global_load_b128 v[4:7], v[0:1], off",
        "ds_load_b64 v[2:3], v9 / s_load_b128 s[0:3], s[4:5], 0",
        "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], 0",
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2 / ds_store_b64 v9, v[2:3] \
         / v_cmp_eq_u64 vcc_lo, v[0:1], v[4:5]",
    ]);
    let live_sgprs = prop_oneof![Just((0, 105)), (0..50_u32, 50..106_u32), Just((7, 7))];
    let live_vgprs = (0..8_u32, 8..48_u32);
    (before, banks(), site, any::<[bool; 4]>(), live_sgprs, live_vgprs).prop_map(
        |(before, banks, site, [loops, twice, reads_flags, loads], (s0, s1), (v0, v1))| {
            let again = if twice { &site } else { "" };
            let flags = if reads_flags { "s_cselect_b32 vcc_hi, vcc_lo, m0" } else { "" };
            let back = if loops { "s_cbranch_execnz 1b" } else { "" };
            let load = if loads { "ds_load_b128 v[0:3], v9 / s_wait_dscnt 0" } else { "" };
            format!(
                "{before} / s_set_vgpr_msb {banks} / 1: {site} / {again} / {flags} / {back} \
                 / s_set_vgpr_msb 0 / {load} / READ_SGPRS {s0}, {s1} / READ_VGPRS {v0}, {v1}"
            )
        },
    )
}

pub fn holds_with(
    rule: &str,
    options: Options,
    judge: VerifyOptions,
    site: impl Strategy<Value = String>,
) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().unwrap());
    let config = Config {
        cases: number("PROPTEST_CASES").unwrap_or(CASES),
        rng_seed: RngSeed::Fixed(number("PROPTEST_RNG_SEED").unwrap_or(1250).into()),
        failure_persistence: None,
        // A finding names its kernel, which is already a small case.
        max_shrink_iters: 0,
        ..Config::default()
    };
    let matches = std::cell::Cell::new(0);
    let source = proptest::collection::vec(surrounded(site), KERNELS);
    let result = TestRunner::new(config).run(&source, |bodies| {
        let kernels =
            bodies.iter().enumerate().map(|(n, body)| kernel_source(&format!("k{n}"), body, 1024));
        let original = code_object(&kernels.collect::<String>());
        for placement in PLACEMENTS {
            let rewritten = hotswap::rewrite(&original, &options.clone().placement(placement));
            let rewritten = rewritten.map_err(|error| TestCaseError::fail(format!("{error:?}")))?;
            matches.set(
                matches.get()
                    + rewritten.report().objects()[0]
                        .sites()
                        .iter()
                        .filter(|site| site.rule() == rule)
                        .count(),
            );
            let verification = hotswap::verify(&original, rewritten.bytes(), &judge).unwrap();
            if let Some(finding) = verification.findings().first() {
                let body = &bodies[finding.symbol()[1..].parse::<usize>().unwrap()];
                return Err(TestCaseError::fail(format!("{placement:?}: {body}\n{finding}")));
            }
        }
        Ok(())
    });
    if let Err(TestError::Fail(why, _) | TestError::Abort(why)) = result {
        panic!("{why}");
    }
    assert!(matches.get() >= KERNELS, "{rule} matched only {} sites", matches.get());
}

pub fn holds(rule: &str, mode: &str, site: impl Strategy<Value = String>) {
    holds_with(rule, Options::new().rule(rule, mode).unwrap(), VerifyOptions::new(), site);
}
