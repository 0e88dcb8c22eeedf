//! What debug data adds to a rewrite.

use super::Bench;
use super::timing::medians;
use crate::shell::{root, run, stdout_of};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

const UNIT_COUNTS: [usize; 2] = [40, 400];
const RUNS: usize = 41;

pub fn measure(bench: &Bench) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let units = units(bench, dir.path())?;
    for count in UNIT_COUNTS {
        let [with, without] = ["with.co", "without.co"].map(|name| dir.path().join(name));
        run(bench.llvm.command("ld.lld").args(&units[..count]).args(["-shared", "-o"]).arg(&with))?;
        run(bench.llvm.command("llvm-objcopy").arg("--strip-debug").args([&with, &without]))?;
        let rewrite = |input| {
            let mut command = bench.rewrite(input);
            command.arg("--jobs=1");
            command
        };
        let report = stdout_of(rewrite(&with).args(["--report", "-"]))?;
        ensure!(!report.contains("debug data:"), "debug data was dropped, which takes no time");

        let times = medians(vec![rewrite(&with), rewrite(&without)], RUNS, &bench.output())?;
        println!(
            "debug-{count}-units: {:.1} ms for {} KB; stripped, {:.1} ms for {} KB",
            times[0],
            with.metadata()?.len() / 1000,
            times[1],
            without.metadata()?.len() / 1000,
        );
    }
    Ok(())
}

/// Copies of the debug tests' program, each with names of its own.
fn units(bench: &Bench, dir: &Path) -> Result<Vec<PathBuf>> {
    let original = dir.join("original.o");
    run(bench
        .llvm
        .command("clang")
        .args(["-x", "hip", "--offload-arch=gfx1250", "--offload-device-only", "-O2", "-g"])
        .args(["-nogpulib", "-nogpuinc", "-S", "-o"])
        .args([&dir.join("original.s"), &root().join("tests/debug/program.hip")]))?;
    run(bench
        .llvm
        .command("llvm-mc")
        .args(["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-mattr=+real-true16"])
        .args(["--dwarf-version=5", "-filetype=obj", "-o"])
        .args([&original, &dir.join("original.s")]))?;
    let copy = |number| {
        let (path, prefix) = (dir.join(format!("{number}.o")), format!("u{number}_"));
        let mut objcopy = bench.llvm.command("llvm-objcopy");
        run(objcopy.args(["--prefix-symbols", &prefix]).args([&original, &path])).map(|()| path)
    };
    (0..UNIT_COUNTS[1]).map(copy).collect()
}
