//! What was found in an input, and what was done about it.

mod cost;
mod details;
mod json;
mod object;
mod site;

pub use cost::Cost;
pub use details::{Change, Kernel, Listing};
pub use json::JsonWriter;
pub use object::{KernelGrowth, MappedRange, ObjectReport, Warning};
pub use site::{Action, Site, SiteCount};

use crate::text::printable;
use std::fmt;

/// What was found in one input, be it a code object or a container of many.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) objects: Vec<ObjectReport>,
    pub(crate) skipped: Vec<SkippedCode>,
    pub(crate) size: (u64, Option<u64>),
}

/// Whether an input can run on A0, or on the target that [`Options::isa`](crate::Options::isa)
/// named. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// As it is, it holds no known A0 fault that a rewrite would fix.
    Safe,
    /// It needs rewriting, and can be rewritten.
    NeedsRewrite,
    /// A gfx1250 may run code of it that is not in a form to be examined, or not in this file.
    Unknown,
    /// It holds a site that cannot be fixed.
    Unfixable,
}

impl Report {
    /// The gfx1250 code objects, in the input's order. A bare code object has exactly one.
    pub fn objects(&self) -> &[ObjectReport] {
        &self.objects
    }

    /// The code that could be meant for a gfx1250, but cannot be rewritten ahead of time.
    pub fn skipped(&self) -> &[SkippedCode] {
        &self.skipped
    }

    /// The size of the input in bytes, and of the output if one was made.
    pub fn size(&self) -> (u64, Option<u64>) {
        self.size
    }

    /// The state of the input, not of the output: the worst of its parts.
    pub fn verdict(&self) -> Verdict {
        let unknown = self.skipped.iter().filter(|code| code.may_run).map(|_| Verdict::Unknown);
        self.objects.iter().map(ObjectReport::verdict).chain(unknown).max().unwrap_or(Verdict::Safe)
    }

    /// The report as a JSON document of one file without a path; see [`JsonWriter`].
    pub fn to_json(&self) -> String {
        json::document(self)
    }
}

/// Code that was left alone although a gfx1250 might be given it. `Display` gives it on one line.
#[derive(Clone, Debug)]
pub struct SkippedCode {
    pub(crate) location: String,
    pub(crate) kind: SkippedKind,
    pub(crate) may_run: bool,
    pub(crate) message: String,
    pub(crate) archives: Vec<String>,
}

/// Why code was left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkippedKind {
    /// LLVM bitcode, which is not machine code yet.
    Bitcode,
    /// SPIR-V, which the runtime compiles.
    SpirV,
    /// A `gfx12-5-generic` code object.
    Generic,
    /// A code object that is not linked yet.
    Unlinked,
    /// A container or payload of a version or kind that this library does not know.
    UnknownFormat,
    /// A code object with A0 faults, which a file holds in a way that cannot be changed.
    Embedded,
    /// The code lies in the kpack archive that [`SkippedCode::archives`] names.
    Kpack,
    /// A file of an archive that the caller chose to leave out.
    Excluded,
}

impl SkippedCode {
    pub(crate) fn new(location: String, kind: SkippedKind, message: impl Into<String>) -> Self {
        SkippedCode { location, kind, may_run: true, message: message.into(), archives: Vec::new() }
    }

    /// Where in the input it lies, like [`ObjectReport::location`].
    pub fn location(&self) -> &str {
        &self.location
    }

    /// What it is.
    pub fn kind(&self) -> SkippedKind {
        self.kind
    }

    /// False if a gfx1250 code object lies beside it, which the runtime prefers, or if nothing
    /// shows that it is meant for this GPU.
    pub fn may_run(&self) -> bool {
        self.may_run
    }

    /// What it is and what to do about it. The wording may change between versions.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// For [`SkippedKind::Kpack`], where the runtime looks for the archive, relative to the
    /// input's folder. `@GFXARCH@` stands for a processor's name.
    pub fn archives(&self) -> &[String] {
        &self.archives
    }
}

impl fmt::Display for SkippedCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.location.is_empty() {
            write!(f, "{}: ", printable(&self.location))?;
        }
        f.write_str(&printable(&self.message))
    }
}
