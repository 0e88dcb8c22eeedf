//! Finds LLVM 22, or installs it.

use crate::shell::{run, stdout_of};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names the folder of LLVM's programs, for us and for the tests that we start.
pub const BIN_VARIABLE: &str = "HOTSWAP_LLVM_BIN";

const PACKAGES: [&str; 5] = ["llvm-22", "llvm-22-tools", "clang-22", "clang-tools-22", "lld-22"];
const PROGRAMS: [&str; 11] = [
    "clang",
    "clang-offload-bundler",
    "ld.lld",
    "llvm-config",
    "llvm-dwarfdump",
    "llvm-mc",
    "llvm-objdump",
    "llvm-offload-binary",
    "llvm-symbolizer",
    "FileCheck",
    "lit",
];

pub struct Llvm {
    pub bin: PathBuf,
}

impl Llvm {
    pub fn find_or_install() -> Result<Self> {
        if let Some(llvm) = Self::find() {
            return Ok(llvm);
        }
        if let Some(dir) = std::env::var_os(BIN_VARIABLE) {
            bail!("{BIN_VARIABLE} is {dir:?}, which lacks one of LLVM 22's {PROGRAMS:?}");
        }
        install(&PACKAGES)?;
        Self::find().context("LLVM 22 was installed, but its programs were not found")
    }

    fn find() -> Option<Self> {
        let candidates: Vec<PathBuf> = match std::env::var_os(BIN_VARIABLE) {
            Some(dir) => vec![dir.into()],
            None => std::iter::once("/usr/lib/llvm-22/bin".into())
                .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()))
                .collect(),
        };
        candidates.into_iter().map(|bin| Self { bin }).find(|llvm| {
            PROGRAMS.iter().all(|program| llvm.bin.join(program).exists())
                && llvm.config("--version").is_ok_and(|version| version.starts_with("22."))
        })
    }

    /// Also makes sure of the C++ headers, which only the table derivation needs.
    pub fn with_headers(self) -> Result<Self> {
        if !Path::new(&self.config("--includedir")?).join("llvm/MC/MCInst.h").exists() {
            install(&["llvm-22-dev"])?;
        }
        Ok(self)
    }

    pub fn config(&self, option: &str) -> Result<String> {
        Ok(stdout_of(self.command("llvm-config").arg(option))?.trim().to_owned())
    }

    pub fn command(&self, program: &str) -> Command {
        Command::new(self.bin.join(program))
    }
}

/// Takes pairs of a program or an absolute path, and the Debian package to install if it is missing.
pub fn install_missing(needs: &[(&str, &str)]) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_missing = |file: &str| !std::env::split_paths(&path).any(|dir| dir.join(file).exists());
    let missing: Vec<_> =
        needs.iter().filter(|(file, _)| is_missing(file)).map(|&(_, package)| package).collect();
    if missing.is_empty() { Ok(()) } else { install(&missing) }
}

/// Installs Debian packages, through sudo unless we are root.
pub fn install(packages: &[&str]) -> Result<()> {
    let advice = format!(
        "install what Debian calls {}; set {BIN_VARIABLE} if LLVM 22's programs are not on PATH",
        packages.join(" ")
    );
    if !Path::new("/etc/debian_version").exists() {
        bail!(advice);
    }
    eprintln!("installing {}", packages.join(" "));
    let is_root = stdout_of(Command::new("id").arg("-u"))?.trim() == "0";
    let apt = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command
    };
    run(apt().arg("update"))
        .and_then(|()| run(apt().args(["install", "--yes"]).args(packages)))
        .context(advice)
}
