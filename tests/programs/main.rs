//! Whole valid programs: none may come out wrong, and none may be refused.

mod agreement;
mod assembly;
mod campaign;
mod cases;
mod compiled;
mod judge;
mod random;
#[path = "../support/mod.rs"]
mod support;
mod toolchain;
