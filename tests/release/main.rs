//! What release 0.1.0 promised. A later release may add rules, modes, keys and warnings, and change
//! defaults, wording and where code goes; it may not make one of these tests fail.
//!
//! That release wrote `rewritten/` from `original/`, and `report.json` from `reported/`. They are
//! never built again. Its C side is in `loaders/tests/src/first_release.rs`.

#![cfg(feature = "cli")]

mod client;
mod command;
mod outputs;
mod report;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};

const A0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";
const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release").join(name)
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

/// A folder with copies of all the frozen files.
fn workplace() -> support::scratch::Scratch {
    let scratch = support::scratch::Scratch::new();
    for folder in ["original", "rewritten", "reported"] {
        for file in path(folder).read_dir().unwrap() {
            let name = format!("{folder}/{}", file.as_ref().unwrap().file_name().display());
            scratch.write(&name, read(&name));
        }
    }
    scratch
}
