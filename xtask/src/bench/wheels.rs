//! The JAX wheels in one command, beside unpacking and repacking the members that change.

use super::Bench;
use crate::corpus::jax_wheel_files;
use crate::llvm::install_missing;
use crate::shell::{run, stdout_of};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

/// Each member's checksum and name.
fn members(wheel: &Path) -> Result<BTreeSet<(String, String)>> {
    let listing = stdout_of(Command::new("unzip").arg("-vqq").arg(wheel))?;
    let member = |line: &str| {
        let mut columns = line.split_whitespace().skip(6);
        Some((columns.next()?.into(), columns.next()?.into()))
    };
    Ok(listing.lines().filter_map(member).collect())
}

fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    run(command).map(|()| start.elapsed().as_secs_f64())
}

pub fn measure(bench: &Bench) -> Result<()> {
    install_missing(&[("unzip", "unzip"), ("zip", "zip")])?;
    let (wheels, scratch) = (jax_wheel_files()?, tempfile::tempdir_in(&bench.dir)?);
    let output = scratch.path().join("wheels");
    let mut rewrite = Command::new(&bench.rewriter);
    let ours = seconds(rewrite.args(&wheels).args(["--quiet", "--output"]).arg(&output))?;
    let mut theirs = 0.0;
    for wheel in &wheels {
        let rewritten = members(&output.join(wheel.file_name().context("a wheel has no name")?))?;
        let changed: Vec<_> =
            members(wheel)?.difference(&rewritten).map(|it| it.1.clone()).collect();
        if changed.is_empty() {
            continue;
        }
        let folder = tempfile::tempdir_in(&scratch)?;
        for (program, archive) in [("unzip", wheel.as_path()), ("zip", "repacked.zip".as_ref())] {
            let mut tool = Command::new(program);
            theirs += seconds(tool.current_dir(&folder).arg("-q").arg(archive).args(&changed))?;
        }
    }
    println!("wheels: {ours:.1} s; {:.2} times the {theirs:.1} s of unzip and zip", ours / theirs);
    Ok(())
}
