//! Fetches the JAX wheels and takes their gfx1250 code objects out.

use crate::python::Environment;
use crate::shell::{files_below, run, work_dir};
use anyhow::{Context, Result, ensure};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use sha2::{Digest, Sha256};
use std::io::{Cursor, Read};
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

const OBJECT_COUNT: usize = 51;
const BUNDLE_ALIGNMENT: usize = 4096;

/// The objects' paths. They are kept between runs.
pub fn jax_objects() -> Result<Vec<PathBuf>> {
    let (corpus, dir) = (work_dir("corpus")?, work_dir("corpus")?.join("jax"));
    if !dir.exists() {
        let staging = tempfile::tempdir_in(&corpus)?;
        for wheel in &WHEELS {
            extract(&verified(wheel, &corpus)?, staging.path()).context(wheel.file)?;
        }
        std::fs::rename(staging.keep(), &dir)?;
    }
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

fn extract(wheel: &[u8], dir: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(wheel))?;
    let libraries: Vec<_> =
        archive.file_names().filter(|name| name.ends_with(".so")).map(PathBuf::from).collect();
    for name in libraries {
        let mut library = Vec::new();
        archive.by_name(&name.to_string_lossy())?.read_to_end(&mut library)?;
        let sections =
            FileHeader64::<LittleEndian>::parse(&*library)?.sections(LittleEndian, &*library)?;
        let Some((_, section)) = sections.section_by_name(LittleEndian, b".hip_fatbin") else {
            continue;
        };
        let (mut rest, mut index) = (section.data(LittleEndian, &*library)?, 0);
        while rest.iter().take(4).any(|&byte| byte != 0) {
            ensure!(rest.starts_with(b"CCOB\x03\x00\x01\x00"), "not a version 3 zstd bundle");
            let size = number(rest, 8)?;
            let bundle = zstd::bulk::decompress(&rest[32..size], number(rest, 16)?)?;
            if let Some(object) = gfx1250_entry(&bundle)? {
                let stem = name.file_stem().unwrap_or_default().to_string_lossy();
                std::fs::write(
                    dir.join(format!("{}-{index:02}.co", stem.trim_start_matches('_'))),
                    object,
                )?;
            }
            (rest, index) = (
                rest.get(size.next_multiple_of(BUNDLE_ALIGNMENT)..).unwrap_or_default(),
                index + 1,
            );
        }
    }
    Ok(())
}

fn gfx1250_entry(bundle: &[u8]) -> Result<Option<&[u8]>> {
    let mut at = 32;
    for _ in 0..number(bundle, 24)? {
        let (offset, size, id_size) =
            (number(bundle, at)?, number(bundle, at + 8)?, number(bundle, at + 16)?);
        at += 24 + id_size;
        if bundle[..at].ends_with(b"-gfx1250") {
            return Ok(Some(&bundle[offset..][..size]));
        }
    }
    Ok(None)
}

fn number(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(u64::from_le_bytes(*bytes[at..].first_chunk().context("the bundle is cut short")?)
        .try_into()?)
}
