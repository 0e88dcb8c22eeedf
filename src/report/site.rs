//! The instructions that rules matched, one by one and counted.

use crate::inst::Inst;
use crate::source_line::SourceLine;
use std::sync::Arc;

/// An instruction that a rule matched.
#[derive(Clone, Debug)]
pub struct Site {
    pub(crate) rule: &'static str,
    pub(crate) function: Arc<str>,
    pub(crate) address: u64,
    pub(crate) inst: Inst,
    pub(crate) action: Action,
    pub(crate) source: Option<Box<SourceLine>>,
}

/// What was done at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// The replacement fits where the instruction was.
    InPlace,
    /// The instruction became a branch to its replacement, which branches back.
    Trampoline,
    /// The function was moved, with the longer replacement in line.
    Inline,
    /// The rule only warns; the instruction is kept.
    Warned,
    /// The rule is turned off; the fault is still there.
    Skipped,
    /// The site could not be fixed, and became a trap.
    Trapped,
}

impl Site {
    /// The id of the rule.
    pub fn rule(&self) -> &str {
        self.rule
    }

    /// The symbol of the kernel or function, as the input spells it.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The instruction's address in the input.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The input's instruction as assembly text.
    pub fn instruction(&self) -> String {
        self.inst.to_string()
    }

    /// Where it was compiled from, if the object has a line table.
    pub fn source(&self) -> Option<&SourceLine> {
        self.source.as_deref()
    }

    /// What was done.
    pub fn action(&self) -> Action {
        self.action
    }
}

/// How many sites of one rule were dealt with in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteCount {
    pub(crate) rule: &'static str,
    pub(crate) action: Action,
    pub(crate) count: usize,
}

impl SiteCount {
    /// The id of the rule.
    pub fn rule(&self) -> &str {
        self.rule
    }

    /// What was done.
    pub fn action(&self) -> Action {
        self.action
    }

    /// At how many sites; never 0.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds this to the entry for its rule and action, or else as a new one.
    pub(crate) fn add_to(self, counts: &mut Vec<SiteCount>) {
        match counts.iter_mut().find(|it| it.action == self.action && it.rule == self.rule) {
            Some(known) => known.count += self.count,
            None => counts.push(self),
        }
    }
}
