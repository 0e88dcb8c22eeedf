//! Private conda environments, for what only conda-forge has.

use crate::shell::{run, work_dir};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// The prefix of an environment that holds `packages`, each a spec such as `name=1.2`.
pub fn environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = work_dir("conda")?.join(name);
    // It is written last, so an interrupted install is made again.
    let (record, wanted) = (prefix.join("requested-packages"), packages.join(" "));
    if fs::read_to_string(&record).is_ok_and(|installed| installed == wanted) {
        return Ok(prefix);
    }
    let client = client().with_context(|| {
        format!("{wanted} must come from conda-forge; put one of {} on PATH", CLIENTS.join(", "))
    })?;
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    eprintln!("installing {wanted}");
    run(Command::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
        .arg("--prefix")
        .arg(&prefix)
        .args(packages))?;
    fs::write(record, wanted)?;
    Ok(prefix)
}

fn client() -> Option<&'static str> {
    let path = env::var_os("PATH")?;
    CLIENTS.into_iter().find(|client| env::split_paths(&path).any(|dir| dir.join(client).is_file()))
}
