//! Rewrites code that nobody here wrote. LLVM judges the decoder, and LLVM and the verifier the results.

mod bundles;
mod download;
mod wheels;

pub use bundles::{Bundle, bundles};
pub use download::{jax_objects, jax_wheel_files, jax_wheels};

use crate::llvm::{BIN_VARIABLE, Llvm};
use crate::shell::{cargo_test, files_below, release_binary, run, stdout_of, work_dir};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// Each placement with the default preset, and each other preset with the default placement.
const VARIANTS: [&str; 5] = [
    "--placement=auto",
    "--placement=trampoline",
    "--placement=inline",
    "--preset=cautious",
    "--preset=fast",
];

/// Parts of the mnemonics that A0 must never meet, written out here apart from the rules.
const B0_ONLY: [&str; 10] = [
    "_2addr_",
    "_addtid_b32 v",
    "cluster_load",
    "s_clause",
    "s_add_pc",
    "_32x16x128_",
    "v_wmma_f32_16x16x128_fp8",
    "v_wmma_f32_16x16x128_bf8",
    "v_wmma_f16_16x16x128",
    "v_wmma_f32_16x16x128_f8f6f4",
];

/// Site counts by rule, variant and action.
type Tally = BTreeMap<(String, &'static str), BTreeMap<String, u64>>;

pub fn check(folder: Option<&Path>) -> Result<()> {
    let objects = folder.map_or_else(jax_objects, |folder| {
        files_below(&folder.canonicalize().context("no such folder")?, "co")
    })?;
    ensure!(!objects.is_empty(), "the folder holds no .co file");
    let (llvm, rewriter, scratch) =
        (Llvm::find_or_install()?, release_binary()?, work_dir("corpus/out")?);
    run(cargo_test()
        .args(["--quiet", "--lib", "inst::tests::corpus", "--", "--ignored", "--nocapture"])
        .env("HOTSWAP_CORPUS", std::env::join_paths(&objects)?)
        .env(BIN_VARIABLE, &llvm.bin))?;

    let (queue, tally, failures) =
        (Mutex::new(objects.iter()), Mutex::new(Tally::new()), Mutex::new(0));
    let next = || -> Option<&PathBuf> { queue.lock().ok()?.next() };
    std::thread::scope(|scope| {
        for worker in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            let (output, checker) = (
                scratch.join(format!("{worker}.co")),
                Checker { llvm: &llvm, rewriter: &rewriter, tally: &tally },
            );
            let failures = &failures;
            scope.spawn(move || {
                while let Some(object) = next() {
                    if let Err(error) = VARIANTS
                        .iter()
                        .try_for_each(|mode| checker.object(object, mode, &output).context(*mode))
                    {
                        eprintln!("{}: {error:#}", object.display());
                        *failures.lock().expect("no worker panics") += 1;
                    }
                }
            });
        }
    });
    for ((rule, variant), actions) in tally.into_inner()? {
        let actions: Vec<_> =
            actions.iter().map(|(action, count)| format!("{count} {action}")).collect();
        println!("{rule:22}{variant:24}{}", actions.join(", "));
    }
    let failures = failures.into_inner()?;
    println!("corpus: {} passed, {failures} failed", objects.len() - failures);
    ensure!(failures == 0, "some objects failed");
    if folder.is_none() {
        wheels::check(&llvm, &rewriter)?;
    }
    Ok(())
}

struct Checker<'a> {
    llvm: &'a Llvm,
    rewriter: &'a Path,
    tally: &'a Mutex<Tally>,
}

impl Checker<'_> {
    fn object(&self, object: &Path, variant: &'static str, output: &Path) -> Result<()> {
        let mut rewrite = Command::new(self.rewriter);
        let result =
            rewrite.arg(object).args(["--check-idempotent", variant, "-o"]).arg(output).output()?;
        let summary = String::from_utf8_lossy(&result.stderr);
        ensure!(result.status.success(), "{summary}");
        ensure!(
            variant != "--placement=inline" || !summary.contains("by trampoline"),
            "a function could not be moved"
        );
        self.count(&summary, variant);
        let verified =
            Command::new(self.rewriter).arg(object).arg("--verify").arg(output).output()?;
        ensure!(verified.status.success(), "{}", String::from_utf8_lossy(&verified.stderr));

        // Disassembling is by far the slowest step, so LLVM reads only what users get by default.
        if variant == VARIANTS[0] {
            let listing = stdout_of(
                self.llvm
                    .command("llvm-objdump")
                    .args(["-d", "--mattr=+real-true16", "--no-leading-addr"])
                    .arg(output),
            )?;
            let mut instructions =
                listing.lines().filter_map(|line| line.strip_prefix('\t')?.split("//").next());
            let is_left = |text: &&str| {
                !text.starts_with("global_") && B0_ONLY.iter().any(|part| text.contains(part))
            };
            let left = instructions.find(is_left);
            ensure!(left.is_none(), "llvm-objdump still finds {left:?}");
        }
        let headers = self
            .llvm
            .command("llvm-readelf")
            .args(["--segments", "--sections", "--symbols", "--notes"])
            .arg(output)
            .output()?;
        ensure!(
            headers.status.success() && headers.stderr.is_empty(),
            "llvm-readelf: {}",
            String::from_utf8_lossy(&headers.stderr)
        );
        Ok(())
    }

    /// Adds up summary lines such as `clause-nop: 3 in place, 1 inline (what the rule does)`.
    fn count(&self, summary: &str, variant: &'static str) {
        let mut tally = self.tally.lock().expect("no worker panics");
        for (rule, rest) in summary.lines().filter_map(|line| line.split_once(": ")) {
            let parts = rest
                .split(" (")
                .next()
                .unwrap_or_default()
                .split(", ")
                .filter_map(|part| part.split_once(' '));
            for (count, action) in
                parts.filter_map(|(count, action)| Some((count.parse::<u64>().ok()?, action)))
            {
                *tally
                    .entry((rule.into(), variant))
                    .or_default()
                    .entry(action.into())
                    .or_default() += count;
            }
        }
    }
}
