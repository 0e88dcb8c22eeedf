//! The verifier judges every rule and placement, and is itself shown to reject wrong rewrites.

mod command;
mod conversions;
mod judge;
mod mutations;
mod placement;
mod properties;
mod random;
#[path = "../support/mod.rs"]
mod support;
