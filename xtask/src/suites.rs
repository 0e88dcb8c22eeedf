//! The test and lint commands.

use crate::llvm::{BIN_VARIABLE, Llvm, install_missing};
use crate::python::Environment;
use crate::shell::{LOADER_TESTS, cargo, cargo_test, root, run, target_dir, work_dir};
use crate::{conda, dist};
use anyhow::Result;

/// Every suite but those that need the corpus.
pub fn test() -> Result<()> {
    let llvm = Llvm::find_or_install()?;
    install_missing(&[
        ("ld.bfd", "binutils"),
        ("bzip2", "bzip2"),
        ("dpkg-deb", "dpkg"),
        ("pip3", "python3-pip"),
        ("skopeo", "skopeo"),
        ("umoci", "umoci"),
        ("unzip", "unzip"),
        ("xz", "xz-utils"),
        ("zip", "zip"),
        ("zstd", "zstd"),
    ])?;
    run(cargo_test().env(BIN_VARIABLE, &llvm.bin))?;
    lit(&[])?;
    loaders(&[])?;
    crate::wheel::test(&[])
}

/// The tests of the release tarball whose names contain one of `filters`; all, if there are none.
pub fn loaders(filters: &[String]) -> Result<()> {
    let llvm = Llvm::find_or_install()?;
    install_missing(&[
        ("c++", "g++"),
        ("pkg-config", "pkgconf"),
        ("valgrind", "valgrind"),
        ("/usr/include/amd_comgr.h", "libamd-comgr-dev"),
        ("/usr/include/hsa/hsa_api_trace.h", "libhsa-runtime-dev"),
    ])?;
    run(cargo()
        .args(["test", "--locked", "--package", LOADER_TESTS, "--"])
        .args(filters)
        // These tests only start programs, and optimizing cbindgen takes longer than running them.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
        .env("HOTSWAP_ROCR", conda::environment("rocr", &["rocr-runtime=6.3.3"])?)
        .env("HOTSWAP_TARBALL", dist::build()?.tarball)
        .env(BIN_VARIABLE, &llvm.bin))
}

/// The lit tests whose names contain one of `filters`; all, if there are none.
pub fn lit(filters: &[String]) -> Result<()> {
    let llvm = Llvm::find_or_install()?;
    // Cargo builds the command for any integration test.
    run(cargo_test().args(["--quiet", "--no-run", "--test", "imports"]))?;
    run(llvm
        .command("lit")
        .args(["--succinct", "--verbose", "--filter", &filters.join("|")])
        .arg(format!("--param=llvm={}", llvm.bin.display()))
        .arg(format!("--param=rewriter={}", target_dir().join("debug").display()))
        .arg(format!("--param=scratch={}", work_dir("lit")?.display()))
        .arg(root().join("tests/lit")))
}

pub fn lint() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = |scope: &[&str]| {
        run(cargo()
            .args(["clippy", "--quiet", "--locked"])
            .args(scope)
            .args(["--", "-D", "warnings"]))
    };
    clippy(&["--workspace", "--all-targets"])?;
    clippy(&["--lib", "--no-default-features"])?;
    run(cargo().args(["doc", "--quiet", "--lib", "--no-deps"]).env("RUSTDOCFLAGS", "-D warnings"))?;

    let python = Environment::with("lint", &["ruff==0.14.0", "mypy==1.18.2"])?;
    let tool = |name: &str, arguments: &[&str]| {
        run(python.command(name).current_dir(root()).args(arguments))
    };
    tool("ruff", &["check", "--no-cache"])?;
    tool("ruff", &["format", "--check", "--no-cache"])?;
    // The stubs of Triton and maturin are not worth their download.
    let mypy = |arguments: &[&str]| {
        tool("mypy", &[&["--ignore-missing-imports", "--cache-dir=/dev/null"], arguments].concat())
    };
    mypy(&["--disallow-untyped-defs", "fixtures/src"])?;
    let typed = ["python/hotswap_rewrite", "python/backend", "python/bench.py"];
    mypy(&[&["--strict", "--python-version=3.10"], &typed[..]].concat())
}
