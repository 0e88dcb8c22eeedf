//! `hotswap_rewrite._native`: the library, for bytes. `_native.pyi` gives its types.

#![forbid(unsafe_code)]

mod errors;
mod machine;
mod options;
mod report;
mod verification;
mod work;

use hotswap::{Error, SkippedKind};
use options::Options;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use report::Report;
use verification::Verification;
use work::Work;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Options>()?;
    module.add_class::<Report>()?;
    module.add_function(wrap_pyfunction!(machine::has_a0, module)?)?;
    module.add_function(wrap_pyfunction!(rewrite, module)?)?;
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(verify, module)?)
}

/// It takes only `bytes`, which no other thread can change while the GIL is released.
#[pyfunction]
fn rewrite<'py>(
    data: Bound<'py, PyBytes>,
    options: &Options,
) -> PyResult<(Bound<'py, PyBytes>, Report)> {
    let (py, input, work) = (data.py(), data.as_bytes(), Work::on(data.as_bytes()));
    let rewritten = match work.run(py, |stop| hotswap::rewrite(input, &options.rewriting(stop)))? {
        Ok(rewritten) => rewritten,
        // As in the command, the report then has the failures beside all the other sites.
        Err(error @ Error::Unfixable(_)) => {
            let report = check(data.clone(), options)?;
            return Err(errors::unfixable(py, errors::describe(&error), report));
        }
        Err(error) => return Err(errors::of(py, &error)),
    };
    let skipped = rewritten.report().skipped();
    if let Some(code) = skipped.iter().find(|code| code.kind() == SkippedKind::Embedded) {
        let message = format!("it holds B0 code that cannot be changed there\n{code}");
        return Err(errors::unfixable(py, message, Report(rewritten.into_report())));
    }
    let output = match rewritten.is_changed() {
        true => copy(py, rewritten.bytes())?,
        false => data.clone(),
    };
    Ok((output, Report(rewritten.into_report())))
}

#[pyfunction]
fn check(data: Bound<PyBytes>, options: &Options) -> PyResult<Report> {
    let (py, input) = (data.py(), data.as_bytes());
    let report = Work::on(input).run(py, |stop| hotswap::check(input, &options.rewriting(stop)))?;
    report.map(Report).map_err(|error| errors::of(py, &error))
}

#[pyfunction]
fn verify(
    py: Python,
    original: &[u8],
    rewritten: &[u8],
    options: &Options,
) -> PyResult<Verification> {
    let result = Work::Long
        .run(py, |stop| hotswap::verify(original, rewritten, &options.verifying(stop)))?;
    verification::require_pass(py, &result.map_err(|error| errors::of(py, &error))?)
}

/// Without memory this panics. `PyBytes::new_with` does not, but it writes every byte twice.
fn copy<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    hotswap_boundary::contain(|| PyBytes::new(py, bytes))
        .map_err(|_| errors::of(py, &Error::OutOfMemory(bytes.len())))
}
