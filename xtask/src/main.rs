//! Development commands. Nothing here depends on the rewriter's crate, so that its generated
//! tables can be rebuilt while it does not compile.

mod isa;
mod llvm;
mod shell;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Derive isa/opcodes.txt from LLVM 22 and isa/corrections.txt, then run `codegen`
    Isa {
        /// Write nothing; fail if a committed file differs
        #[arg(long)]
        check: bool,
    },
    /// Generate src/inst/tables.rs from isa/
    Codegen {
        /// Write nothing; fail if the committed file differs
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Isa { check } => isa::derive_opcodes(check).and_then(|()| isa::generate_rust(check)),
        Task::Codegen { check } => isa::generate_rust(check),
    }
}
