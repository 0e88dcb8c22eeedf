//! Debug and unwind data, as LLVM's tools read them before and after a rewrite.

mod bad_input;
mod compiled;
mod dump;
mod hand_written;
mod inputs;
mod judge;
mod origins;
mod reports;
mod speed;
#[path = "../support/mod.rs"]
mod support;

use hotswap::{ObjectReport, Options, Placement};

const PLACEMENTS: [Placement; 3] = [Placement::Auto, Placement::Trampoline, Placement::Inline];

/// An instruction that has to grow.
const SITE: &str = "ds_load_2addr_b32 v[0:1], v2 offset1:1";

/// Also requires that the output loads, and that a second rewrite changes nothing.
fn rewritten(input: &[u8], options: &Options) -> (Vec<u8>, ObjectReport) {
    let output = hotswap::rewrite(input, options).unwrap_or_else(|error| panic!("{error:?}"));
    support::loader::load(output.bytes());
    assert!(!hotswap::rewrite(output.bytes(), options).unwrap().is_changed());
    let report = output.report().objects()[0].clone();
    (output.into_bytes(), report)
}

/// The warnings about debug data.
fn losses(report: &ObjectReport) -> Vec<&str> {
    let messages = report.warnings().iter().map(|warning| warning.message());
    messages.filter(|message| message.starts_with("debug data")).collect()
}
