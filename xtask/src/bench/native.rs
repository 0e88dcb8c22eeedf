//! Sets rewritten Triton kernels beside native A0 builds of the same source.

use super::Bench;
use crate::python::Environment;
use crate::shell::{root, run};
use anyhow::Result;

pub fn measure(bench: &Bench) -> Result<()> {
    let python = Environment::with("triton", &["triton==3.9.0"])?;
    run(python
        .command("python")
        .arg("-B")
        .arg(root().join("fixtures/src/native_bench.py"))
        .arg(&bench.rewriter)
        .arg(bench.llvm.bin.join("llvm-objdump")))
}
