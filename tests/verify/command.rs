//! `--verify` on the command line.
#![cfg(feature = "cli")]

use crate::judge::*;
use crate::support::llvm::{code_object, disassemble};
use crate::support::scratch::Scratch;

const ORIGINAL: &str = "ds_load_2addr_b32 v[2:3], v0 offset1:9";
const CORRECT: &str = "ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:36";

/// The exit status and standard error.
fn run(original: &[u8], rewritten: &[u8], more: &[&str]) -> (i32, String) {
    let scratch = Scratch::new();
    scratch.write("old.co", original).write("new.co", rewritten);
    let ran = scratch.run(&format!("old.co --verify new.co {}", more.join(" ")));
    assert!(ran.stdout.is_empty());
    (ran.status, ran.stderr)
}

#[test]
fn a_pass_exits_0() {
    let (original, correct) = (kernel(ORIGINAL), kernel(CORRECT));
    let summary = "verified on the model: 1 site executed, 1 instruction unchanged\n";
    assert_eq!(run(&original, &correct, &[]), (0, summary.into()));
    assert_eq!(run(&original, &correct, &["-q"]), (0, String::new()));
    assert_eq!(run(&original, &original, &[B0, B0]).0, 0);
}

#[test]
fn a_difference_exits_1_and_shows_both_sides() {
    let original = kernel(ORIGINAL);
    let (status, text) = run(&original, &kernel(&CORRECT.replace("36", "32")), &["-q"]);
    let address = disassemble(&original)[0].0;
    let sides = format!(
        "\n  original at {address:#x}\n    {ORIGINAL}\n  rewritten at {address:#x}\n    \
         ds_load_b32 v2, v0\n    ds_load_b32 v3, v0 offset:32\nerror: "
    );
    assert_eq!(status, 1);
    assert!(
        text.starts_with("difference in k: v3 lane 0 is 0x") && text.contains(&sides),
        "{text}"
    );
}

#[test]
fn not_verified_exits_1() {
    let (status, text) = run(&kernel("v_sin_f32 v0, v1"), &kernel("v_cos_f32 v0, v1"), &[]);
    assert!(status == 1 && text.starts_with("not verified in k: "), "{text}");
}

#[test]
fn bad_input_or_usage_exits_2() {
    let original = kernel(ORIGINAL);
    let (status, text) = run(&original, &original[..100], &[]);
    assert!(status == 2 && text.contains("the rewritten object"), "{text}");
    assert_eq!(run(b"text", &original, &[]).0, 2);
    assert_eq!(run(&original, &original, &["-o", "out.co"]).0, 2);
}

#[test]
fn names_are_escaped() {
    let mut object = code_object(&kernel_source("name_X", ORIGINAL, 16));
    while let Some(at) = object.windows(6).position(|bytes| bytes == b"name_X") {
        object[at + 5] = 0x1b;
    }
    let (_, text) = run(&object, &object, &[]);
    assert!(text.contains("name_\\u{1b}") && !text.contains('\x1b'), "{text}");
}
