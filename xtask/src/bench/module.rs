//! What the Python module adds to the library's time.

use super::{Bench, build};
use crate::release::Release;
use crate::shell::{root, run};
use crate::wheel;
use anyhow::Result;

const SIZE: usize = 1_000_000;

pub fn measure(bench: &Bench) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut python = wheel::install(&wheel::build()?, folder.path(), &[])?.command("python");
    // Isolated, so that the package's sources beside the script do not hide the installed one.
    python.arg("-I").arg(root().join("python/bench.py"));
    python.arg(Release::build()?.file("libhotswap_c.so"));
    for (name, kernels) in [("python-jax", &bench.jax), ("python-matrix", &bench.matrix)] {
        let input = bench.dir.join(format!("{name}.co"));
        build::object(&bench.llvm, kernels, SIZE, true, &input)?;
        python.arg(input);
    }
    run(&mut python)
}
