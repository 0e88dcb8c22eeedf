//! Tests that need the pipeline's insides: a shorter branch, or an output to damage.

mod limits;
mod seeded_faults;
mod shrunk_reach;

#[path = "../../../tests/support/loader.rs"]
#[allow(dead_code)]
mod loader;
#[path = "../../../tests/support/tracer.rs"]
#[allow(dead_code)]
mod tracer;

use crate::test_llvm as llvm;
