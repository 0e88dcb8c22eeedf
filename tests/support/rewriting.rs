//! What the suites that rewrite code objects share.

use hotswap::{ObjectReport, Options, Placement};

pub const PLACEMENTS: [Placement; 3] = [Placement::Auto, Placement::Trampoline, Placement::Inline];

/// An instruction that has to grow.
pub const SITE: &str = "ds_load_2addr_b32 v[0:1], v2 offset1:5";

/// Also requires that the output loads, and that a second rewrite changes nothing.
pub fn rewritten(input: &[u8], options: &Options) -> (Vec<u8>, ObjectReport) {
    let output = hotswap::rewrite(input, options).unwrap_or_else(|error| panic!("{error:?}"));
    super::loader::load(output.bytes());
    assert!(!hotswap::rewrite(output.bytes(), options).unwrap().is_changed());
    let report = output.report().objects()[0].clone();
    (output.into_bytes(), report)
}
