//! Debug and unwind data, as LLVM's tools read them before and after a rewrite.

mod bad_input;
mod compiled;
mod dump;
mod hand_written;
mod inputs;
mod judge;
mod origins;
mod reports;
#[path = "../support/mod.rs"]
mod support;

use hotswap::ObjectReport;
use support::rewriting::{PLACEMENTS, SITE, rewritten};

/// The warnings about debug data.
fn losses(report: &ObjectReport) -> Vec<&str> {
    let messages = report.warnings().iter().map(|warning| warning.message());
    messages.filter(|message| message.starts_with("debug data")).collect()
}
