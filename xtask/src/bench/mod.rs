//! The benchmark. Each time is set beside another from the same run, since machines drift.

mod build;
mod debug;
mod gpu_cost;
mod large;
mod latency;
mod library;
mod module;
mod native;
mod shapes;
mod timing;
mod wheels;

use crate::corpus::jax_objects;
use crate::llvm::Llvm;
use crate::shell::{files_below, release_binary, root, work_dir};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What every part of the benchmark needs.
struct Bench {
    llvm: Llvm,
    rewriter: PathBuf,
    dir: PathBuf,
    filters: Vec<String>,
    jax: Vec<PathBuf>,
    /// The Triton GEMMs of `fixtures/`.
    matrix: Vec<PathBuf>,
}

/// Runs the cases whose names contain one of `filters`, or all. `folder` has further real objects.
pub fn measure(filters: Vec<String>, folder: Option<&Path>) -> Result<()> {
    let bench = Bench {
        llvm: Llvm::find_or_install()?,
        rewriter: release_binary()?,
        dir: work_dir("bench")?,
        filters,
        jax: jax_objects()?,
        matrix: ["gemm_fp8.co", "gemm_fp8_banks.co"]
            .map(|name| root().join("fixtures").join(name))
            .into(),
    };
    let mut sets = vec![("jax", bench.jax.clone()), ("matrix", bench.matrix.clone())];
    if let Some(folder) = folder {
        sets.push(("folder", files_below(folder, "co")?));
    }
    large::measure(&bench)?;
    if bench.wants("library") {
        library::measure(&bench)?;
    }
    if bench.wants("wheels") {
        wheels::measure(&bench)?;
    }
    if bench.wants("latency") {
        latency::measure(folder)?;
    }
    if bench.wants("python") {
        module::measure(&bench)?;
    }
    if bench.wants("debug") {
        debug::measure(&bench)?;
    }
    if bench.wants("native") {
        native::measure(&bench)?;
    }
    shapes::measure(&bench)?;
    sets.iter().try_for_each(|(name, objects)| gpu_cost::measure(&bench, name, objects))
}

impl Bench {
    fn wants(&self, case: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| case.contains(filter))
    }

    fn output(&self) -> PathBuf {
        self.dir.join("output.co")
    }

    fn rewrite(&self, input: &Path) -> Command {
        let mut command = Command::new(&self.rewriter);
        command.arg(input).args(["--quiet", "--output"]).arg(self.output());
        command
    }

    fn disassemble(&self, input: &Path) -> Command {
        let mut command = self.llvm.command("llvm-objdump");
        command.args(["-d", "--mattr=+real-true16"]).arg(input);
        command
    }
}
