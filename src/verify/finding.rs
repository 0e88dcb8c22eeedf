//! What the verifier reports.

use super::graph::{Graph, Located};
use super::walk::Pair;
use crate::address::Address;
use crate::inst::Inst;
use crate::text::printable;
use std::fmt;

/// How much of a long replacement `Display` shows.
const SHOWN_INSTRUCTIONS: usize = 80;

pub(super) type Problem = (FindingKind, String);

/// The result of [`verify`](crate::verify()).
#[derive(Clone, Debug)]
pub struct Verification {
    pub(super) findings: Vec<Finding>,
    pub(super) unchanged_instructions: usize,
    pub(super) executed_sites: usize,
    pub(super) finished_runs: usize,
    pub(super) rounding_difference: Option<f64>,
}

impl Verification {
    /// This is no `Default`, with which a caller could turn an error into a pass.
    pub(crate) fn empty() -> Verification {
        Verification {
            findings: Vec::new(),
            unchanged_instructions: 0,
            executed_sites: 0,
            finished_runs: 0,
            rounding_difference: None,
        }
    }

    /// Whether everything was checked and the two objects behave alike.
    pub fn passed(&self) -> bool {
        self.findings.is_empty()
    }

    /// What differs or could not be checked, by address in the original. A finding can hide those
    /// after it, and the search ends once there are very many.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// How many instructions of the original were found again, apart from distances and hints.
    pub fn unchanged_instructions(&self) -> usize {
        self.unchanged_instructions
    }

    /// At how many places execution showed that different code has the same effect.
    pub fn executed_sites(&self) -> usize {
        self.executed_sites
    }

    /// With [`VerifyOptions::run_kernels`](crate::VerifyOptions::run_kernels): how many runs reached
    /// the end of their kernel. The others were compared as far as they got.
    pub fn finished_runs(&self) -> usize {
        self.finished_runs
    }

    /// If a matrix product is summed in another order: the largest change that this made to an
    /// element on random inputs, as a fraction of the largest element. It is a sample on the model,
    /// not a bound, and does not affect [`passed`](Self::passed).
    pub fn rounding_difference(&self) -> Option<f64> {
        self.rounding_difference
    }

    pub(super) fn sorted(mut self) -> Verification {
        let key = |it: &Finding| (it.original_address, it.detail.clone(), it.symbol.clone());
        self.findings.sort_by_cached_key(key);
        self.findings.dedup_by_key(|it| key(it));
        self
    }

    /// Takes in the result for the object at `location` of a container.
    pub(crate) fn append(&mut self, location: &str, other: Verification) {
        let located = |finding| Finding { location: location.into(), ..finding };
        self.findings.extend(other.findings.into_iter().map(located));
        self.unchanged_instructions += other.unchanged_instructions;
        self.executed_sites += other.executed_sites;
        self.finished_runs += other.finished_runs;
        let differences = self.rounding_difference.into_iter().chain(other.rounding_difference);
        self.rounding_difference = differences.reduce(f64::max);
    }

    /// Adds a finding about a whole entry of a container.
    pub(crate) fn add(&mut self, kind: FindingKind, location: &str, detail: String) {
        let finding = Finding::in_data(b"", Address(0), (kind, detail));
        self.findings.push(Finding { location: location.into(), ..finding });
    }
}

/// Why a place did not pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// The rewritten code or data is not equivalent to the original.
    Difference,
    /// The rewritten code meets a fault or a hazard of the target.
    Fault,
    /// The verifier cannot tell, for example because its model lacks an instruction.
    NotVerified,
}

/// One place that did not pass. `Display` gives all of it, on several lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub(super) kind: FindingKind,
    pub(super) location: String,
    pub(super) symbol: String,
    pub(super) original_address: u64,
    pub(super) rewritten_address: u64,
    pub(super) original_code: Vec<String>,
    pub(super) rewritten_code: Vec<String>,
    pub(super) detail: String,
}

impl Finding {
    pub(super) fn in_data(symbol: &[u8], at: Address, (kind, detail): Problem) -> Finding {
        Finding {
            kind,
            location: String::new(),
            symbol: String::from_utf8_lossy(symbol).into(),
            original_address: at.0,
            rewritten_address: at.0,
            original_code: Vec::new(),
            rewritten_code: Vec::new(),
            detail,
        }
    }

    pub(super) fn in_code(
        old: &Graph,
        (at, other): Pair,
        code: &[Located],
        problem: Problem,
    ) -> Finding {
        Finding {
            rewritten_address: other.0,
            original_code: old.inst(at).iter().map(Inst::to_string).collect(),
            rewritten_code: code.iter().map(|(_, inst)| inst.to_string()).collect(),
            ..Finding::in_data(old.function_name(at).as_bytes(), at, problem)
        }
    }

    /// Why it did not pass.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// Where in a container it is, like [`ObjectReport::location`](crate::ObjectReport::location).
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The kernel or function, or for data the section, as the original spells it. Empty, with
    /// addresses of 0, if it concerns a whole entry of a container.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The address in the original.
    pub fn original_address(&self) -> u64 {
        self.original_address
    }

    /// The address in the rewritten object.
    pub fn rewritten_address(&self) -> u64 {
        self.rewritten_address
    }

    /// The original instructions as assembly text; none for data.
    pub fn original_code(&self) -> impl Iterator<Item = &str> {
        self.original_code.iter().map(String::as_str)
    }

    /// The instructions that run in their place.
    pub fn rewritten_code(&self) -> impl Iterator<Item = &str> {
        self.rewritten_code.iter().map(String::as_str)
    }

    /// The first register or byte that differs, or what else is wrong. The wording may change
    /// between versions.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.kind {
            FindingKind::Difference => "difference",
            FindingKind::Fault => "fault",
            FindingKind::NotVerified => "not verified",
        };
        let place = [&self.location, &self.symbol].into_iter().filter(|name| !name.is_empty());
        let place = place.map(|name| printable(name)).collect::<Vec<_>>().join(": ");
        let place = if place.is_empty() { "the file" } else { &place };
        write!(f, "{kind} in {place}: {}", printable(&self.detail))?;
        if self.symbol.is_empty() && self.original_address == 0 {
            return Ok(());
        }
        for (name, address, code) in [
            ("original", self.original_address, &self.original_code),
            ("rewritten", self.rewritten_address, &self.rewritten_code),
        ] {
            write!(f, "\n  {name} at {address:#x}")?;
            code.iter().take(SHOWN_INSTRUCTIONS).try_for_each(|line| write!(f, "\n    {line}"))?;
            if code.len() > SHOWN_INSTRUCTIONS {
                write!(f, "\n    ({} more)", code.len() - SHOWN_INSTRUCTIONS)?;
            }
        }
        Ok(())
    }
}
