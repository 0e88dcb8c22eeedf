//! `--run`: starts a program with the HSA tool loaded.

use crate::args::Args;
use anyhow::{Result, bail};

/// Returns the exit status, if it returns.
pub fn program(args: &Args) -> Result<u8> {
    bail!("cannot start {:?}: the HSA tool is not built", args.command)
}
