//! The library and the command, used as their users would.

mod bad_input;
mod cli;
mod compiled;
mod damage;
mod detail;
mod elf;
mod placement;
mod registers;
#[path = "../support/mod.rs"]
mod support;

use support::rewriting::{PLACEMENTS, SITE, rewritten};
