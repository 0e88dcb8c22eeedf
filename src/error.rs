//! Why a rewrite gave no output.

use std::fmt;
use std::sync::Arc;

/// Why [`rewrite`](crate::rewrite) or an [`Options`](crate::Options) setter failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An ISA name, rule id or mode is not valid.
    #[error("{0}")]
    InvalidOption(String),
    /// The input is something other than a linked code object for the source processor.
    #[error("{0}")]
    WrongInput(String),
    /// The input is a code object, but damaged or cut short.
    #[error("damaged code object: {0}")]
    Malformed(String),
    /// The input or the output would pass a limit of this library or of the ELF format.
    #[error("{0}")]
    TooLarge(String),
    /// There is no memory for the output.
    #[error("cannot allocate {0} bytes for the output")]
    OutOfMemory(usize),
    /// These sites, in address order, need a fix that cannot be made.
    #[error("{} site{} cannot be rewritten", .0.len(), if .0.len() == 1 { "" } else { "s" })]
    Unfixable(Vec<FailedSite>),
    /// The output failed the rewriter's own check. This is a bug in the rewriter.
    #[error("internal error, please report it with the input: {0}")]
    Internal(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn malformed(what: impl fmt::Display) -> Error {
    Error::Malformed(what.to_string())
}

/// An instruction that needs a fix and cannot get one. `Display` gives all of it, on three lines.
#[derive(Clone, Debug)]
pub struct FailedSite {
    pub(crate) rule: &'static str,
    pub(crate) function: Arc<str>,
    pub(crate) address: u64,
    pub(crate) instruction: String,
    pub(crate) reason: Reason,
}

impl FailedSite {
    /// The id of the rule that failed, or `decode` for code that cannot be followed.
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

    /// The instruction as assembly text.
    pub fn instruction(&self) -> &str {
        &self.instruction
    }

    /// What stands in the way. The wording may change between versions.
    pub fn reason(&self) -> &str {
        self.reason.problem
    }

    /// What the user can do about it. The wording may change between versions.
    pub fn advice(&self) -> &str {
        self.reason.advice
    }
}

impl fmt::Display for FailedSite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { rule, function, address, instruction, reason } = self;
        writeln!(f, "{} at {address:#x}: {instruction}", function.escape_debug())?;
        write!(f, "  {rule}: {}\n  help: {}", reason.problem, reason.advice)
    }
}

/// Why a site cannot be fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reason {
    pub problem: &'static str,
    pub advice: &'static str,
}

impl Reason {
    /// A problem that only other code can solve.
    pub const fn recompile(problem: &'static str) -> Reason {
        Reason { problem, advice: "recompile this kernel for gfx1250-strict" }
    }
}
