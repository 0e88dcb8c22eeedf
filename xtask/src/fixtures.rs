//! Rebuilds `fixtures/*.co` from `fixtures/src`.

use crate::llvm::Llvm;
use crate::python::Environment;
use crate::shell::{files_below, root, run};
use anyhow::{Result, ensure};

pub fn rebuild() -> Result<()> {
    let (llvm, fixtures) = (Llvm::find_or_install()?, root().join("fixtures"));
    let hip = [("calls", "calls"), ("calls", "debug"), ("in_place", "in_place"), ("wmma", "wmma")];
    for (source, output) in hip {
        let debug: &[_] =
            if output == "debug" { &["-g", "-fdebug-compilation-dir=."] } else { &[] };
        // Relative names keep this checkout's path out of symbols and debug data.
        run(llvm
            .command("clang")
            .current_dir(fixtures.join("src"))
            .args(debug)
            .args([
                "-x",
                "hip",
                "--offload-arch=gfx1250",
                "--offload-device-only",
                "--no-gpu-bundle-output",
            ])
            .args(["-nogpulib", "-nogpuinc", "-O2", "-fuse-cuid=none", "-o"])
            .args([format!("../{output}.co"), format!("{source}.hip")]))?;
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
