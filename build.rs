//! Puts the HSA tool inside a release build of the command, since `cargo install` installs nothing
//! but executables. `src/cli/tool.rs` unpacks it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The absolute path of a tool that is built already.
const BUILT_TOOL: &str = "HOTSWAP_BUILT_TOOL";
/// A package made by `cargo package` lacks it.
const TOOL_MANIFEST: &str = "loaders/hsa/Cargo.toml";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(embedded_tool)");
    println!("cargo::rerun-if-changed=build.rs");
    let is_command = cfg!(feature = "cli") && option_env!("CARGO_PRIMARY_PACKAGE").is_some();
    if !is_command || variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux"
    {
        return;
    }
    println!("cargo::rerun-if-env-changed={BUILT_TOOL}");
    let built = env::var_os(BUILT_TOOL).map(PathBuf::from);
    if let Some(tool) =
        built.or_else(|| std::path::Path::new(TOOL_MANIFEST).exists().then(build_tool))
    {
        println!("cargo::rustc-cfg=embedded_tool");
        println!("cargo::rustc-env=HOTSWAP_EMBEDDED_TOOL={}", tool.display());
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn build_tool() -> PathBuf {
    for source in ["Cargo.toml", "Cargo.lock", "src", "loaders"] {
        println!("cargo::rerun-if-changed={source}");
    }
    // The cargo that runs this script holds the lock on its own folders.
    let (folder, target) = (PathBuf::from(variable("OUT_DIR")).join("tool"), variable("TARGET"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["build", "--release", "--locked", "--manifest-path", TOOL_MANIFEST])
        .args(["--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    // Other packages' build scripts would take our features for theirs.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_FEATURE_") {
            cargo.env_remove(name);
        }
    }
    let status = cargo.status().unwrap_or_else(|error| panic!("cannot start cargo: {error}"));
    assert!(status.success(), "the HSA tool could not be built");
    folder.join(target).join("release/libhotswap_hsa.so")
}
