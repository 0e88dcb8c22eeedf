//! Builds the wheel, and tests it as it is installed.

use crate::llvm::{BIN_VARIABLE, Llvm};
use crate::python::{Environment, TRITON};
use crate::release::{MANYLINUX, Release};
use crate::shell::{files_below, root, run, work_dir};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::{env, fs};

const TEST_TOOLS: [&str; 4] = ["auditwheel==6.8.2", "mypy==1.18.2", "pytest==9.2.0", TRITON];

/// pip builds it, as it does from a git URL, and finds everything compiled.
pub fn build() -> Result<PathBuf> {
    let (release, dist) = (Release::build()?, work_dir("dist")?);
    let wheels = || files_below(&dist, "whl");
    wheels()?.iter().try_for_each(fs::remove_file)?;
    let mut pip = Environment::with("wheel", &["maturin==1.17.1"])?.command("pip");
    pip.args(["wheel", "--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir"])
        .args([&dist, root()])
        .env("MATURIN_PEP517_ARGS", format!("--compatibility {MANYLINUX} --auditwheel check"));
    run(release.configure(&mut pip)?)?;
    wheels()?.pop().context("pip made no wheel")
}

/// A new environment in `folder`, with the wheel and `packages`.
pub fn install(wheel: &Path, folder: &Path, packages: &[&str]) -> Result<Environment> {
    let python = Environment::at(folder.join("environment"), &[])?;
    run(python
        .command("pip")
        .args(["install", "--quiet", "--no-compile"])
        .arg(wheel)
        .args(packages))?;
    Ok(python)
}

/// The tests whose names contain one of `filters`; all, if there are none.
pub fn test(filters: &[String]) -> Result<()> {
    let (llvm, wheel, outside) = (Llvm::find_or_install()?, build()?, tempfile::tempdir()?);
    run(install(&wheel, outside.path(), &TEST_TOOLS)?
        .command("pytest")
        .current_dir(&outside)
        .args(["--quiet", "-p", "no:cacheprovider", "-k", &filters.join(" or ")])
        .arg(root().join("python/tests"))
        .env_remove("PYTHONPATH")
        .env("HOTSWAP_WHEEL", wheel)
        .env("HOTSWAP_OLD_LIBRARIES", env::join_paths(Release::build()?.library_folders())?)
        .env(BIN_VARIABLE, &llvm.bin))
}
