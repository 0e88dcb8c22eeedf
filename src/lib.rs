//! Rewrites AMD gfx1250 code objects built for the B0 stepping so that they run on A0.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let input = std::fs::read("fixtures/gemm_fp8.co")?;
//! let rewritten = hotswap::rewrite(&input, &hotswap::Options::new())?;
//! for site in rewritten.report().objects()[0].sites() {
//!     println!("{:#x} {}: {}", site.address(), site.rule(), site.instruction());
//! }
//! let for_a0: &[u8] = rewritten.bytes();
//! # assert!(rewritten.is_changed() && for_a0.starts_with(b"\x7fELF"));
//! # Ok(())
//! # }
//! ```
//!
//! The library keeps no global state, prints nothing, and gives the same bytes at any thread count.
//! Build with `default-features = false` to leave out what only the command line needs.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod address;
mod analysis;
mod buffer;
mod check;
mod container;
mod debug;
mod elf;
mod emit;
mod error;
mod expand;
mod inst;
mod layout;
mod options;
mod patch;
mod pipeline;
mod processor;
mod program;
mod report;
mod rules;
mod source_line;
#[cfg(test)]
#[path = "../tests/support/llvm.rs"]
mod test_llvm;
mod text;
mod verify;
mod workers;

#[cfg(feature = "archives")]
pub use container::files;
pub use container::may_hold_code;
pub use error::{Error, FailedSite};
pub use options::{Detail, DeviceName, OnFailure, Options, Placement};
pub use report::{
    Action, Change, Cost, JsonWriter, Kernel, KernelGrowth, Listing, MappedRange, ObjectReport,
    Report, Site, SiteCount, SkippedCode, SkippedKind, Verdict, Warning,
};
pub use rules::{Preset, Rule};
pub use source_line::SourceLine;
pub use text::printable;
pub use verify::{Finding, FindingKind, Verification, VerifyOptions};

use pipeline::Buffer;
use std::borrow::Cow;

/// Rewrites a code object, or those in a container: an offload bundle, a host program or library,
/// an offload binary or a kpack archive. With the feature `archives`, that includes wheels,
/// tarballs and kernel caches.
///
/// Success means that every known A0 fault in it is fixed, unless `options` turned a rule off or
/// the report lists [skipped](Report::skipped) code.
/// A site that cannot be fixed gives [`Error::Unfixable`], and no output.
pub fn rewrite<'a>(input: &'a [u8], options: &Options) -> Result<Rewritten<'a>, Error> {
    if !container::takes(input, options) {
        return rewrite_object(input, options);
    }
    let (output, report) = container::rewrite(input, options)?;
    Ok(Rewritten { input: input.into(), output, report })
}

/// Like [`rewrite`], but only for a bare code object, as a loader has it. A program that calls no
/// other entry point links none of the container formats.
pub fn rewrite_object<'a>(input: &'a [u8], options: &Options) -> Result<Rewritten<'a>, Error> {
    let (output, object) = pipeline::run(input, options)?;
    let report = Report { size: object.size, objects: vec![object], skipped: Vec::new() };
    Ok(Rewritten { input: input.into(), output, report })
}

/// Tells what [`rewrite`] would do, and gives no output. Sites that cannot be fixed are no error
/// here: they are in the report, beside those that can.
pub fn check(input: &[u8], options: &Options) -> Result<Report, Error> {
    if container::takes(input, options) {
        container::check(input, options)
    } else {
        check_object(input, options)
    }
}

/// Like [`check`], but only for a bare code object.
pub fn check_object(input: &[u8], options: &Options) -> Result<Report, Error> {
    let object = pipeline::dry_run(input, options)?;
    Ok(Report { size: (object.size.0, None), objects: vec![object], skipped: Vec::new() })
}

/// Checks that `rewritten`, on a model of A0, behaves as `original` does on a model of B0.
///
/// It needs nothing but the two files. An error means that one of them cannot be read;
/// differences are in the result. A pass is evidence from a model, not from silicon.
///
/// In a container, each gfx1250 object is checked so, and every other entry must keep its bytes.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let original = std::fs::read("fixtures/gemm_fp8.co")?;
/// let rewritten = hotswap::rewrite(&original, &hotswap::Options::new())?;
/// let options = hotswap::VerifyOptions::new();
/// assert!(hotswap::verify(&original, rewritten.bytes(), &options)?.passed());
///
/// // The original itself does not run on A0.
/// let unfixed = hotswap::verify(&original, &original, &options)?;
/// assert_eq!(unfixed.findings()[0].kind(), hotswap::FindingKind::Fault);
/// println!("{}", unfixed.findings()[0]);
/// # Ok(())
/// # }
/// ```
pub fn verify(
    original: &[u8],
    rewritten: &[u8],
    options: &VerifyOptions,
) -> Result<Verification, Error> {
    container::verify(original, rewritten, options)
}

/// Lets the fuzzer reach the printer with every instruction.
#[cfg(fuzzing)]
pub fn disassemble(code: &[u8]) -> impl Iterator<Item = (u64, String)> {
    Listing { start: 0, bytes: code.into() }.instructions().collect::<Vec<_>>().into_iter()
}

/// Every rule, for listing them or building [`Options`].
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    rules::RULES.iter().copied()
}

/// The result of [`rewrite`]. It borrows the input, so that an unchanged object is not copied.
pub struct Rewritten<'a> {
    input: Cow<'a, [u8]>,
    output: Option<Buffer>,
    report: Report,
}

impl Rewritten<'_> {
    /// The code object or container to load.
    pub fn bytes(&self) -> &[u8] {
        self.output.as_deref().unwrap_or(&self.input)
    }

    /// The same, owned. This may copy it.
    pub fn into_bytes(self) -> Vec<u8> {
        self.output.map_or_else(|| self.input.into_owned(), Buffer::into_vec)
    }

    /// Writes it to `output`, with no further copy.
    ///
    /// ```
    /// let input = std::fs::read("fixtures/gemm_fp8.co")?;
    /// let (rewritten, mut file) = (hotswap::rewrite(&input, &hotswap::Options::new())?, Vec::new());
    /// rewritten.write_to(&mut file)?;
    /// assert_eq!(file, rewritten.bytes());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write_to(&self, mut output: impl std::io::Write) -> std::io::Result<()> {
        output.write_all(self.bytes())
    }

    /// Lets go of the input, which is copied only if it is the result.
    ///
    /// ```
    /// let input = std::fs::read("fixtures/gemm_fp8.co")?;
    /// let rewritten = hotswap::rewrite(&input, &hotswap::Options::new())?.into_owned();
    /// drop(input);
    /// let again = hotswap::rewrite(rewritten.bytes(), &hotswap::Options::new())?.into_owned();
    /// assert!(rewritten.is_changed() && !again.is_changed() && again.bytes() == rewritten.bytes());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_owned(self) -> Rewritten<'static> {
        let input = if self.is_changed() { Vec::new() } else { self.input.into_owned() };
        Rewritten { input: input.into(), output: self.output, report: self.report }
    }

    /// Whether the bytes differ from the input's.
    pub fn is_changed(&self) -> bool {
        self.output.is_some()
    }

    /// What was done.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The same, owned.
    pub fn into_report(self) -> Report {
        self.report
    }
}

impl std::fmt::Debug for Rewritten<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Rewritten")
            .field("size", &self.bytes().len())
            .field("report", &self.report)
            .finish()
    }
}
