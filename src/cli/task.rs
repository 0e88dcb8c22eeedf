//! What is done with one file, wherever it came from.

use crate::args::Args;
use crate::input::InputFile;
use anyhow::Result;
use hotswap::files::{Contents, Scope};
use hotswap::{Error, Options, Report, SkippedKind};

#[derive(Clone)]
pub struct Task<'a> {
    pub args: &'a Args,
    pub options: Options,
    pub scope: &'a Scope,
}

pub struct FileOutcome {
    pub report: Report,
    /// The SHA-256 of the input and of the output, if a JSON report wants them.
    pub digests: (Option<String>, Option<String>),
    pub is_written: bool,
}

impl FileOutcome {
    pub fn new(report: Report, is_written: bool) -> FileOutcome {
        FileOutcome { report, digests: (None, None), is_written }
    }
}

/// Whether code that is known to need a fix was skipped.
pub fn leaves_faults(report: &Report) -> bool {
    report.skipped().iter().any(|code| code.kind() == SkippedKind::Embedded)
}

impl Task<'_> {
    pub fn check(&self, input: &InputFile) -> Result<FileOutcome> {
        let report = input.with(|contents| self.scope.check(contents, &self.options))?;
        let digests = (self.digest(&report, &input.contents)?, None);
        Ok(FileOutcome { report, digests, is_written: false })
    }

    /// `deliver` gets the new contents, if they differ, and tells whether it wrote anything. If
    /// sites cannot be fixed, the report has them, beside all the others.
    pub fn rewrite(
        &self,
        input: &InputFile,
        deliver: impl FnOnce(Option<&Contents>, &Report) -> Result<bool>,
    ) -> Result<FileOutcome> {
        let (output, report) = match input.with(|it| self.scope.rewrite(it, &self.options)) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Unfixable(_))) => {
                return self.check(input);
            }
            result => result?,
        };
        let before = self.digest(&report, &input.contents)?;
        let after = output.as_ref().map_or(Ok(before.clone()), |it| self.digest(&report, it))?;
        let is_written = deliver(output.as_ref(), &report)?;
        Ok(FileOutcome { report, digests: (before, after.filter(|_| is_written)), is_written })
    }

    fn digest(&self, report: &Report, contents: &Contents) -> Result<Option<String>> {
        let has_code = !report.objects().is_empty() || !report.skipped().is_empty();
        let is_listed = has_code || self.args.is_one_file();
        Ok((self.args.report.is_some() && is_listed).then(|| contents.sha256()).transpose()?)
    }
}
