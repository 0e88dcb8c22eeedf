//! Development commands. Nothing here depends on the rewriter's crate, so that its generated
//! tables can be rebuilt while it does not compile.

mod bench;
mod conda;
mod corpus;
mod dist;
mod fixtures;
mod fuzz;
mod isa;
mod llvm;
mod programs;
mod python;
mod release;
mod shell;
mod suites;
mod wheel;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Find or install LLVM 22, then run every test
    Test,
    /// Run the lit tests, or those whose names contain one of these words
    Lit { filters: Vec<String> },
    /// Run the tests of the libraries and the tarball, or those whose names contain a word
    Loaders { filters: Vec<String> },
    /// Install the wheel in a fresh environment, and run its tests, or those whose names contain a word
    Python { filters: Vec<String> },
    /// Run rustfmt, clippy, rustdoc, ruff and mypy
    Lint,
    /// Rewrite and check the gfx1250 objects of the JAX wheels, or the .co files below a folder
    Corpus { folder: Option<std::path::PathBuf> },
    /// Generate valid programs, and rewrite, run and verify each
    Programs {
        #[arg(long, default_value_t = 5000)]
        count: u64,
        /// The first program's seed; the others follow it
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Measure speed, memory and the cost to the GPU, or the cases whose names contain one of these words
    Bench {
        filters: Vec<String>,
        /// Also measure latency and the cost to the GPU for the .co files below this folder
        #[arg(long)]
        folder: Option<std::path::PathBuf>,
    },
    /// Build a tarball of the command, the libraries, the header and the manual, and a wheel
    Dist,
    /// Fuzz the parsers and the whole rewrite, or the targets whose names contain one of these words
    Fuzz {
        filters: Vec<String>,
        /// How long each target runs
        #[arg(long, default_value_t = 300)]
        seconds: u32,
        /// How many inputs each target gets, however long that takes
        #[arg(long, conflicts_with = "seconds")]
        runs: Option<u64>,
    },
    /// Rebuild fixtures/*.co from their sources
    Fixtures,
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
        Task::Test => suites::test(),
        Task::Lit { filters } => suites::lit(&filters),
        Task::Loaders { filters } => suites::loaders(&filters),
        Task::Python { filters } => wheel::test(&filters),
        Task::Lint => suites::lint(),
        Task::Corpus { folder } => corpus::check(folder.as_deref()),
        Task::Programs { count, seed } => programs::judge(count, seed),
        Task::Bench { filters, folder } => bench::measure(filters, folder.as_deref()),
        Task::Dist => {
            println!("{}\n{}", dist::build()?.tarball.display(), wheel::build()?.display());
            Ok(())
        }
        Task::Fuzz { filters, seconds, runs } => fuzz::run_targets(&filters, seconds, runs),
        Task::Fixtures => fixtures::rebuild(),
        Task::Isa { check } => isa::derive_opcodes(check).and_then(|()| isa::generate_rust(check)),
        Task::Codegen { check } => isa::generate_rust(check),
    }
}
