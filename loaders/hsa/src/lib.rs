//! The HSA tool. The ROCm runtime loads it through `HSA_TOOLS_LIB` and hands it a table of its
//! functions, in which the tool replaces those that load code.
//!
//! `hooks` are those replacements, and `session` is what they remember. `device` tells steppings
//! apart, `source` finds a reader's bytes, and `policy` says what to load for them.

#![warn(clippy::undocumented_unsafe_blocks)]
#![cfg(unix)]

mod abi;
mod cache;
#[allow(unsafe_code, reason = "calls the runtime")]
mod device;
#[allow(unsafe_code, reason = "is called by the runtime, and calls it")]
mod hooks;
#[allow(unsafe_code, reason = "edits the runtime's table")]
mod install;
mod policy;
mod session;
mod settings;
#[allow(unsafe_code, reason = "reads the program's memory and files")]
mod source;
