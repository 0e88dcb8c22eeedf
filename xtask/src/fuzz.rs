//! Runs the targets of `fuzz/`, seeded from our own fixtures and generated programs.

use crate::llvm::{BIN_VARIABLE, Llvm};
use crate::shell::{cargo, cargo_test, files_below, root, run, work_dir};
use anyhow::{Result, ensure};
use std::process::Stdio;

/// Runs the targets whose names contain one of `filters`, or all, each for `seconds`, or else on
/// `runs` inputs.
pub fn run_targets(filters: &[String], seconds: u32, runs: Option<u64>) -> Result<()> {
    let (llvm, dir) = (Llvm::find_or_install()?, work_dir("fuzz")?);
    let mut version = cargo();
    if !version.args(["fuzz", "--version"]).stdout(Stdio::null()).status()?.success() {
        run(cargo().args(["install", "--locked", "cargo-fuzz"]))?;
    }
    run(cargo_test()
        .args(["--quiet", "--test", "containers", "--test", "programs"])
        .args(["--", "seeds", "campaign::generated"])
        .env("HOTSWAP_FUZZ_SEEDS", dir.join("corpus"))
        .env(BIN_VARIABLE, &llvm.bin))?;

    let sources = files_below(&root().join("fuzz/targets"), "rs")?;
    let mut targets: Vec<_> =
        sources.iter().filter_map(|path| path.file_stem()?.to_str()).collect();
    targets.retain(|name| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
    ensure!(!targets.is_empty(), "no target has such a name");
    for target in targets {
        // The library has no unsafe code, and without a sanitizer a stable compiler will do.
        run(cargo()
            .args(["fuzz", "run", "--sanitizer=none", "--codegen-units=16"])
            // Tracing comparisons, and weighing inputs by entropy, would take most of the time.
            .args(["--no-trace-compares", "--target-dir"])
            .arg(&dir)
            .arg(target)
            .arg(dir.join("corpus").join(target))
            .args(["--", "-entropic=0", "-timeout=20", "-rss_limit_mb=2048"])
            .arg(runs.map_or(format!("-max_total_time={seconds}"), |runs| format!("-runs={runs}")))
            .env("CARGO_PROFILE_RELEASE_LTO", "off"))?;
    }
    Ok(())
}
