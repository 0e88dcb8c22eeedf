//! Private Python environments, for the tools and downloads that only PyPI has.

use crate::llvm::install;
use crate::shell::{run, work_dir};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

pub const TRITON: &str = "triton==3.9.0";

pub struct Environment(PathBuf);

impl Environment {
    pub fn with(name: &str, packages: &[&str]) -> Result<Self> {
        Self::at(work_dir("python")?.join(name), packages)
    }

    pub fn at(folder: PathBuf, packages: &[&str]) -> Result<Self> {
        let environment = Environment(folder);
        if !environment.0.join("bin/pip").exists() {
            let create =
                || run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment.0));
            create().or_else(|_| install(&["python3-venv"]).and_then(|()| create()))?;
        }
        if !packages.is_empty() {
            run(environment.command("pip").args(["install", "--quiet"]).args(packages))?;
        }
        Ok(environment)
    }

    pub fn command(&self, program: &str) -> Command {
        Command::new(self.0.join("bin").join(program))
    }
}
