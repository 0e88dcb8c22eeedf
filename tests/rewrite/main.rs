//! The library and the command, used as their users would.

mod bad_input;
mod cli;
mod compiled;
mod damage;
mod elf;
mod placement;
mod registers;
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
