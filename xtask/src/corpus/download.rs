//! Fetches the JAX wheels and takes their gfx1250 code objects out.

use super::bundles::bundles;
use crate::python::Environment;
use crate::shell::{files_below, run, work_dir};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::io::Cursor;
use std::path::{Path, PathBuf};

struct Wheel {
    requirement: &'static str,
    file: &'static str,
    sha256: &'static str,
}

const WHEELS: [Wheel; 2] = [
    Wheel {
        requirement: "jax-rocm7-pjrt==0.12.0",
        file: "jax_rocm7_pjrt-0.12.0-py3-none-manylinux_2_27_x86_64.whl",
        sha256: "4551d0714523355f2946ca1958c3f584e95661e467a641d36b726f718a1c7934",
    },
    Wheel {
        requirement: "jax-rocm7-plugin==0.12.1",
        file: "jax_rocm7_plugin-0.12.1-cp312-cp312-manylinux_2_27_x86_64.whl",
        sha256: "8eea4d7d333efb37c7c4a235c49bd55a43ee20934f8ed8b77121cf625aff5ffb",
    },
];

pub const OBJECT_COUNT: usize = 51;

/// A folder that `fill` makes once, and that is kept between runs.
fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let corpus = work_dir("corpus")?;
    let dir = corpus.join(name);
    if !dir.exists() {
        let staging = tempfile::tempdir_in(&corpus)?;
        fill(staging.path())?;
        std::fs::rename(staging.keep(), &dir)?;
    }
    Ok(dir)
}

/// Both wheels, as they are shipped.
pub fn jax_wheel_files() -> Result<Vec<PathBuf>> {
    let dir = work_dir("corpus")?;
    WHEELS.iter().map(|wheel| verified(wheel, &dir).map(|_| dir.join(wheel.file))).collect()
}

/// Both wheels, unpacked into one folder.
pub fn jax_wheels() -> Result<PathBuf> {
    cached("wheels", |dir| {
        WHEELS.iter().try_for_each(|wheel| {
            let bytes = verified(wheel, &work_dir("corpus")?)?;
            zip::ZipArchive::new(Cursor::new(bytes))?.extract(dir).context(wheel.file)
        })
    })
}

/// The paths of their gfx1250 code objects.
pub fn jax_objects() -> Result<Vec<PathBuf>> {
    let dir = cached("jax", |dir| {
        files_below(&jax_wheels()?, "so")?.iter().try_for_each(|library| extract(library, dir))
    })?;
    let objects = files_below(&dir, "co")?;
    ensure!(
        objects.len() == OBJECT_COUNT,
        "{} holds {} objects, not {OBJECT_COUNT}",
        dir.display(),
        objects.len()
    );
    Ok(objects)
}

fn verified(wheel: &Wheel, dir: &Path) -> Result<Vec<u8>> {
    let path = dir.join(wheel.file);
    if !path.exists() {
        eprintln!("downloading {}", wheel.requirement);
        run(Environment::with("download", &[])?
            .command("pip")
            .args([
                "download",
                "--quiet",
                "--no-deps",
                "--only-binary",
                ":all:",
                "--python-version",
                "3.12",
            ])
            .args(["--platform", "manylinux_2_27_x86_64", wheel.requirement, "--dest"])
            .arg(dir))?;
    }
    let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let found = format!("{:x}", Sha256::digest(&bytes));
    ensure!(
        found == wheel.sha256,
        "{} has the SHA-256 {found}, not {}; delete it and retry",
        path.display(),
        wheel.sha256
    );
    Ok(bytes)
}

fn extract(library: &Path, dir: &Path) -> Result<()> {
    let stem = library.file_stem().unwrap_or_default().to_string_lossy();
    for (index, bundle) in bundles(&std::fs::read(library)?)?.iter().enumerate() {
        if let Some(object) = bundle.gfx1250_entry()? {
            let name = format!("{}-{index:02}.co", stem.trim_start_matches('_'));
            std::fs::write(dir.join(name), object)?;
        }
    }
    Ok(())
}
