//! Rewrites the unpacked wheels as a user would, in one command.

use super::bundles::bundles;
use super::download::{OBJECT_COUNT, jax_wheels};
use crate::llvm::Llvm;
use crate::shell::{files_below, run, work_dir};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};

pub fn check(llvm: &Llvm, rewriter: &Path) -> Result<()> {
    let (input, scratch) = (jax_wheels()?, tempfile::tempdir_in(work_dir("corpus")?)?);
    let output = scratch.path().join("a0");
    let rewriter = |folder: &Path| {
        let mut command = Command::new(rewriter);
        command.arg(folder).arg("--quiet");
        command
    };
    ensure!(rewriter(&input).arg("--check").status()?.code() == Some(3), "they need no rewrite");
    run(rewriter(&input).arg("--output").arg(&output))?;
    run(rewriter(&output).arg("--check"))?;
    run(rewriter(&input).arg("--verify").arg(&output))?;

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
    println!("wheels: {count} bundles rewritten, checked, verified, and unpacked by LLVM");
    Ok(())
}
