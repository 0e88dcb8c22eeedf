//! Rebuilds `fixtures/*.co` from `fixtures/src`.

use crate::llvm::Llvm;
use crate::python::Environment;
use crate::shell::{files_below, root, run};
use anyhow::{Context, Result, ensure};

pub fn rebuild() -> Result<()> {
    let (llvm, fixtures) = (Llvm::find_or_install()?, root().join("fixtures"));
    for source in files_below(&fixtures.join("src"), "hip")? {
        let output =
            fixtures.join(source.file_name().context("no file name")?).with_extension("co");
        run(llvm
            .command("clang")
            .args([
                "-x",
                "hip",
                "--offload-arch=gfx1250",
                "--offload-device-only",
                "--no-gpu-bundle-output",
            ])
            .args(["-nogpulib", "-nogpuinc", "-O2", "-fuse-cuid=none", "-o"])
            .args([&output, &source]))?;
    }

    // Triton's line tables record the script's path, which Python itself would make absolute.
    let (python, cache) = (Environment::with("triton", &["triton==3.9.0"])?, tempfile::tempdir()?);
    run(python
        .command("python")
        .current_dir(fixtures.join("src"))
        .env("TRITON_CACHE_DIR", cache.path())
        .env("TRITON_DEFAULT_FP_FUSION", "1")
        .args(["-c", RUN_WITH_RELATIVE_NAME])
        .arg(&fixtures))?;

    for path in files_below(&fixtures, "co")? {
        let (bytes, checkout) = (std::fs::read(&path)?, root().as_os_str().as_encoded_bytes());
        ensure!(
            !bytes.windows(checkout.len()).any(|text| text == checkout),
            "{} holds the checkout's path",
            path.display()
        );
    }
    Ok(())
}

const RUN_WITH_RELATIVE_NAME: &str =
    "import runpy; runpy.run_path('triton_kernels.py', run_name='__main__')";
