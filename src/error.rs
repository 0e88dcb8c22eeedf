//! Why a rewrite gave no output.

use crate::source_line::SourceLine;
use crate::text::printable;
use std::fmt;
use std::sync::Arc;

/// Why [`rewrite`](crate::rewrite) or an [`Options`](crate::Options) setter failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An ISA name, rule id or mode is not valid.
    #[error("{0}")]
    InvalidOption(String),
    /// The input is neither a linked code object for the source processor nor a known container.
    #[error("{0}")]
    WrongInput(String),
    /// The input is a code object or a container, but damaged or cut short.
    #[error("damaged input: {0}")]
    Malformed(String),
    /// The input or the output would pass a limit of this library or of the ELF format.
    #[error("{0}")]
    TooLarge(String),
    /// There is no memory for the output, or for what the input expands to.
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(usize),
    /// A file, or a temporary one, cannot be read or written.
    #[error("{0}")]
    Io(String),
    /// These sites, in address order, need a fix that cannot be made.
    #[error("{} site{} cannot be rewritten", .0.len(), if .0.len() == 1 { "" } else { "s" })]
    Unfixable(Vec<FailedSite>),
    /// The output failed the rewriter's own check. This is a bug in the rewriter.
    #[error("internal error, please report it with the input: {0}")]
    Internal(String),
    /// The caller set the flag that it gave to `stop_when`.
    #[error("stopped on request")]
    Stopped,
}

impl Error {
    pub(crate) fn if_stopped(stop: &crate::workers::StopFlag) -> Result<()> {
        if stop.is_asked() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Says which part of the input is meant.
    pub(crate) fn within(self, part: &str) -> Error {
        let named = |why| format!("{}: {why}", printable(part));
        match self {
            _ if part.is_empty() => self,
            Error::WrongInput(why) => Error::WrongInput(named(why)),
            Error::Malformed(why) => Error::Malformed(named(why)),
            Error::TooLarge(why) => Error::TooLarge(named(why)),
            Error::Io(why) => Error::Io(named(why)),
            Error::Internal(why) => Error::Internal(named(why)),
            other => other,
        }
    }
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
    pub(crate) source: Option<SourceLine>,
    pub(crate) location: Option<Arc<str>>,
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

    /// Where it was compiled from, if the object has a line table.
    pub fn source(&self) -> Option<&SourceLine> {
        self.source.as_ref()
    }

    /// Where its object lies in the input, like [`ObjectReport::location`](crate::ObjectReport::location).
    pub fn location(&self) -> &str {
        self.location.as_deref().unwrap_or_default()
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
        let Self { rule, function, address, instruction, reason, source, location } = self;
        location.iter().try_for_each(|location| write!(f, "{}: ", printable(location)))?;
        write!(f, "{} at {address:#x}", printable(function))?;
        source.iter().try_for_each(|source| write!(f, " ({source})"))?;
        writeln!(f, ": {instruction}")?;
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
