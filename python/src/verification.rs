//! The verifier's result, as dictionaries.

use crate::errors;
use hotswap::FindingKind;
use pyo3::prelude::*;

#[derive(IntoPyObject)]
pub struct Verification {
    executed_sites: usize,
    unchanged_instructions: usize,
    rounding_difference: Option<f64>,
}

#[derive(IntoPyObject)]
struct Finding<'a> {
    kind: &'static str,
    location: &'a str,
    symbol: &'a str,
    original_address: u64,
    rewritten_address: u64,
    original_code: Vec<&'a str>,
    rewritten_code: Vec<&'a str>,
    detail: &'a str,
}

/// Findings raise, so that a caller who ignores the result does not miss them.
pub fn require_pass(py: Python, result: &hotswap::Verification) -> PyResult<Verification> {
    if !result.passed() {
        let message =
            format!("verification failed\n{}", errors::first_few(result.findings().iter()));
        let findings: Vec<_> = result.findings().iter().map(finding).collect();
        return Err(errors::new(py, "VerificationError", (message, findings)));
    }
    Ok(Verification {
        executed_sites: result.executed_sites(),
        unchanged_instructions: result.unchanged_instructions(),
        rounding_difference: result.rounding_difference(),
    })
}

fn finding(finding: &hotswap::Finding) -> Finding<'_> {
    Finding {
        kind: match finding.kind() {
            FindingKind::Difference => "difference",
            FindingKind::Fault => "fault",
            _ => "not-verified",
        },
        location: finding.location(),
        symbol: finding.symbol(),
        original_address: finding.original_address(),
        rewritten_address: finding.rewritten_address(),
        original_code: finding.original_code().collect(),
        rewritten_code: finding.rewritten_code().collect(),
        detail: finding.detail(),
    }
}
