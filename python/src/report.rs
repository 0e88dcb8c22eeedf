//! A report, which becomes JSON only when it is asked for: that takes longer than the rewrite.

use crate::errors::first_few;
use hotswap::Verdict;
use pyo3::prelude::*;

#[pyclass(frozen, module = "hotswap_rewrite._native")]
pub struct Report(pub hotswap::Report);

#[pymethods]
impl Report {
    fn json(&self, py: Python) -> String {
        py.detach(|| self.0.to_json())
    }

    fn verdict(&self) -> &'static str {
        match self.0.verdict() {
            Verdict::Safe => "safe",
            Verdict::NeedsRewrite => "needs-rewrite",
            Verdict::Unfixable => "unfixable",
            _ => "unknown",
        }
    }

    /// What the command would warn of; empty if nothing.
    fn warnings(&self) -> String {
        let skipped = self.0.skipped().iter().filter(|code| code.may_run());
        let skipped =
            skipped.map(|code| format!("{code}; until then it is not known to be safe on A0"));
        let of_objects = self.0.objects().iter().flat_map(|object| {
            object.warnings().iter().map(|warning| match object.location() {
                "" => warning.to_string(),
                location => format!("{}: {warning}", hotswap::printable(location)),
            })
        });
        first_few(skipped.chain(of_objects))
    }
}
