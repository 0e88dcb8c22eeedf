//! The verifier judges every rule and placement, and is itself shown to reject wrong rewrites.

mod command;
mod conversions;
#[allow(dead_code)]
#[path = "../support/llvm.rs"]
mod llvm;
mod mutations;
mod placement;
mod properties;
mod random;
mod support;
