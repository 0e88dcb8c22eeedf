//! Private Python environments, for the tools and downloads that only PyPI has.

use crate::llvm::install;
use crate::shell::{run, work_dir};
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

pub struct Environment(PathBuf);

impl Environment {
    pub fn with(name: &str, packages: &[&str]) -> Result<Self> {
        let environment = Environment(work_dir("python")?.join(name));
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
