//! The long run of the generators in `tests/programs`.

use crate::llvm::{BIN_VARIABLE, Llvm};
use crate::shell::{cargo_test, run};
use anyhow::Result;

/// The test profile keeps overflow checks and debug assertions, and LLVM takes most of the time.
pub fn judge(count: u64, seed: u64) -> Result<()> {
    run(cargo_test()
        .args(["--quiet", "--test", "programs"])
        .args(["--", "--nocapture", "campaign::generated"])
        .env("HOTSWAP_PROGRAMS_COUNT", count.to_string())
        .env("HOTSWAP_PROGRAMS_SEED", seed.to_string())
        .env(BIN_VARIABLE, Llvm::find_or_install()?.bin))
}
