//! The HSA tool. The ROCm runtime finds it in `HSA_TOOLS_LIB` or among the loaded libraries, and
//! hands it a table of its functions, in which the tool replaces those that load code.
//!
//! `hooks` are those replacements, `entries` lead to them from each runtime's table, and `session`
//! is what they remember. `device` tells steppings apart, `source` finds a load's bytes, and
//! `policy` says what to load for them.

#![warn(clippy::undocumented_unsafe_blocks)]
#![cfg(unix)]

mod abi;
mod cache;
#[allow(unsafe_code, reason = "calls the runtime")]
mod device;
#[allow(unsafe_code, reason = "is called by the runtime")]
mod entries;
#[allow(unsafe_code, reason = "calls the runtime with the program's arguments")]
mod hooks;
#[allow(unsafe_code, reason = "edits the runtime's table")]
mod install;
mod policy;
mod session;
mod settings;
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "is called by the dynamic linker")]
mod skipped;
#[allow(unsafe_code, reason = "reads the program's memory and files")]
mod source;
