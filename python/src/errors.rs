//! Raises the exceptions of `_errors.py`.

use crate::report::Report;
use hotswap::Error;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use std::fmt::Display;

/// A large library can have thousands of one fault, and the report has them all.
const SHOWN: usize = 5;

pub fn of(py: Python, error: &Error) -> PyErr {
    let class = match error {
        Error::InvalidOption(_) => "UsageError",
        Error::Internal(_) => "InternalError",
        _ => "InputError",
    };
    new(py, class, (describe(error),))
}

pub fn unfixable(py: Python, message: String, report: Report) -> PyErr {
    new(py, "UnfixableError", (message, report))
}

pub fn new<'py>(py: Python<'py>, class: &str, arguments: impl PyCallArgs<'py>) -> PyErr {
    let made =
        py.import("hotswap_rewrite._errors").and_then(|it| it.call_method1(class, arguments));
    made.map_or_else(|error| error, PyErr::from_value)
}

pub fn describe(error: &Error) -> String {
    match error {
        Error::Unfixable(sites) => format!("{error}\n{}", first_few(sites.iter())),
        _ => error.to_string(),
    }
}

/// One below the other.
pub fn first_few(mut items: impl Iterator<Item = impl Display>) -> String {
    let mut lines: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        rest => lines.push(format!("and {rest} more")),
    }
    lines.join("\n")
}
