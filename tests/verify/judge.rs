//! Builds test objects, and judges pairs of them.

use crate::support::llvm::code_object;
use hotswap::{FindingKind, Options, Verification, VerifyOptions};

pub const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
/// Turns off the interlock between the vector ALU and memory.
pub const MODE_2: &str = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2";

/// ` / ` separates instructions.
pub fn lines(code: &str) -> String {
    code.replace(" / ", "\n")
}

pub fn kernel_source(name: &str, body: &str, vgprs: u32) -> String {
    format!("KERNEL {name}\n{}\ns_endpgm\nEND_KERNEL {name}, vgprs={vgprs}\n", lines(body))
}

/// An object with one kernel, `k`, which has 512 VGPRs.
pub fn kernel(body: &str) -> Vec<u8> {
    code_object(&kernel_source("k", body, 512))
}

pub fn rewrite(original: &[u8], options: &Options) -> Vec<u8> {
    hotswap::rewrite(original, options).unwrap().into_bytes()
}

pub fn verify(original: &[u8], rewritten: &[u8]) -> Verification {
    hotswap::verify(original, rewritten, &VerifyOptions::new()).unwrap()
}

pub fn findings(verification: &Verification) -> String {
    verification.findings().iter().take(3).map(|finding| format!("{finding}\n")).collect()
}

#[track_caller]
pub fn assert_passes(original: &[u8], rewritten: &[u8]) -> Verification {
    let options = VerifyOptions::new().run_kernels(true);
    let verification = hotswap::verify(original, rewritten, &options).unwrap();
    assert!(verification.passed(), "{}", findings(&verification));
    verification
}

#[track_caller]
pub fn assert_finds(original: &[u8], rewritten: &[u8], kind: FindingKind, detail: &str) {
    let verification = verify(original, rewritten);
    let is_found =
        verification.findings().iter().any(|f| f.kind() == kind && f.detail().contains(detail));
    assert!(is_found, "expected {kind:?} with {detail:?}, found:\n{}", findings(&verification));
}

/// `text` with its first `from` replaced.
#[track_caller]
pub fn mutated(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from:?} is not in:\n{text}");
    text.replacen(from, to, 1)
}

/// A change to correct code, and the finding that it must cause.
pub type Mutation<'a> = (&'a str, &'a str, FindingKind, &'a str);

/// `correct` must pass for `original`, and no mutant of it may. `build` assembles each.
#[track_caller]
pub fn check_with(
    build: impl Fn(&str) -> Vec<u8>,
    original: &str,
    correct: &str,
    mutations: &[Mutation],
) {
    let original = build(original);
    assert_passes(&original, &build(correct));
    for &(from, to, kind, detail) in mutations {
        println!("mutation: {from:?} -> {to:?}");
        assert_finds(&original, &build(&mutated(correct, from, to)), kind, detail);
    }
}

/// The same for the body of a kernel.
#[track_caller]
pub fn check(original: &str, correct: &str, mutations: &[Mutation]) {
    check_with(kernel, original, correct, mutations);
}

/// The metadata of a kernel `k`, from which the rewriter learns what registers it can add.
pub fn metadata(vgprs: u32, sgprs: u32) -> String {
    let fields =
        format!(".vgpr_count: {vgprs}, .sgpr_count: {sgprs}, .max_flat_workgroup_size: 128");
    crate::support::metadata(&[("k", &fields)])
}
