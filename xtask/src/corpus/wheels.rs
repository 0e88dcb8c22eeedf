//! Rewrites the wheels as a user would, in one command, and has pip install them.

use super::bundles::bundles;
use super::download::{OBJECT_COUNT, jax_wheel_files};
use crate::llvm::Llvm;
use crate::python::Environment;
use crate::shell::{files_below, run, work_dir};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};

pub fn check(llvm: &Llvm, rewriter: &Path) -> Result<()> {
    let (inputs, scratch) = (jax_wheel_files()?, tempfile::tempdir_in(work_dir("corpus")?)?);
    let (wheels, output) = (scratch.path().join("wheels"), scratch.path().join("installed"));
    let on_all = || {
        let mut command = Command::new(rewriter);
        command.args(&inputs).arg("--quiet");
        command
    };
    let rewriter = |input: &Path| {
        let mut command = Command::new(rewriter);
        command.arg(input).arg("--quiet");
        command
    };
    ensure!(on_all().arg("--check").status()?.code() == Some(3), "they need no rewrite");
    run(on_all().arg("--output").arg(&wheels))?;
    run(rewriter(&wheels).arg("--check"))?;
    run(on_all().arg("--verify").arg(&wheels))?;
    run(Environment::with("download", &[])?
        .command("pip")
        .args(["install", "--quiet", "--no-deps", "--no-index", "--python-version", "3.12"])
        .args(["--ignore-requires-python", "--platform", "manylinux_2_27_x86_64", "--target"])
        .arg(&output)
        .args(files_below(&wheels, "whl")?))?;

    // LLVM must unpack each new bundle, and find an object that is safe by itself.
    let (bundle, object) = (scratch.path().join("bundle"), scratch.path().join("object"));
    let mut count = 0;
    for library in files_below(&output, "so")? {
        for found in bundles(&std::fs::read(library)?)? {
            std::fs::write(&bundle, found.bytes)?;
            run(llvm
                .command("clang-offload-bundler")
                .args(["--unbundle", "--type=o", "--targets=hipv4-amdgcn-amd-amdhsa--gfx1250"])
                .args(["--input".as_ref(), bundle.as_os_str()])
                .args(["--output".as_ref(), object.as_os_str()]))?;
            run(rewriter(&object).arg("--check").stdout(Stdio::null()))?;
            count += 1;
        }
    }
    ensure!(count == OBJECT_COUNT, "the output holds {count} bundles, not {OBJECT_COUNT}");
    println!(
        "wheels: {count} bundles rewritten, checked, verified, installed, and unpacked by LLVM"
    );
    Ok(())
}
