//! Whether this machine has an A0, read as `--doctor` reads it.

#[path = "../../src/cli/doctor/gpus.rs"]
#[allow(dead_code, reason = "the command uses the rest")]
mod gpus;
#[path = "../../src/cli/doctor/root.rs"]
mod root;

use crate::errors;
use pyo3::prelude::*;

/// A container is denied the properties of the GPUs that it may not use, so those do not count.
#[pyfunction]
pub fn has_a0(py: Python) -> PyResult<bool> {
    let root = root::Root::from_environment()
        .map_err(|error| errors::new(py, "UsageError", (error.to_string(),)))?;
    Ok(gpus::find(&root).iter().any(|gpu| gpu.chip.as_ref().is_ok_and(gpus::Silicon::is_a0)))
}
