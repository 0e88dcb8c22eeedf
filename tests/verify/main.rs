//! The verifier judges every rule and placement, and is itself shown to reject wrong rewrites.

mod added_waits;
mod addresses;
mod campaign;
mod command;
mod conversions;
mod image;
mod judge;
mod mutations;
mod neighbours;
mod numbers;
mod oversights;
mod placement;
mod properties;
mod random;
mod runs;
mod sharing;
mod spills;
#[path = "../support/mod.rs"]
mod support;
mod timing;
