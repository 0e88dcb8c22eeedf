//! One walk over one input, from its start to a report.

use super::content::Content;
use super::position::{Exclusion, Found, Position, Purpose, StatedTarget};
use super::workspace::Workspace;
use super::{compare, formats, payload, walk};
use crate::error::{Error, Result};
use crate::options::{DeviceName, Options};
use crate::report::{Report, SkippedKind};
use crate::verify::{Verification, VerifyOptions};

/// Enough for the pipeline to name what a wrong input is.
const SAMPLE_SIZE: usize = 4096;

/// Runs `visit` at the top of an input of this size.
pub fn from_top<R>(
    size: u64,
    options: &Options,
    purpose: Purpose,
    is_excluded: Exclusion,
    visit: impl FnOnce(&Position, &mut Found) -> Result<R>,
) -> Result<(R, Found)> {
    options.validate()?;
    let mut workspace = Workspace::new(options.processor, formats::framings(), size);
    workspace.is_comparing = purpose == Purpose::List;
    let top = Position {
        options,
        purpose,
        workspace: &workspace,
        is_excluded,
        location: String::new(),
        label: StatedTarget::Unstated,
        frozen: None,
        marks_strict: options.device_name == Some(DeviceName::Strict),
        rivals: Default::default(),
        jobs: options.jobs,
        is_file: true,
        is_archived: false,
        depth: (0, 0),
    };
    let mut found = Found::default();
    let result = visit(&top, &mut found)?;
    if found.failures.is_empty() {
        Ok((result, found))
    } else {
        Err(Error::Unfixable(found.failures))
    }
}

fn walk_content(
    input: &Content,
    options: &Options,
    purpose: Purpose,
    is_excluded: Exclusion,
) -> Result<(Option<Content<'static>>, Found)> {
    from_top(input.size(), options, purpose, is_excluded, |top, found| {
        if options.pass_through || formats::find(input)?.is_some() {
            return walk::visit(top, input, found);
        }
        // The caller expects code here. If there is none, the pipeline says what there is instead.
        let sample = input.peek(0, SAMPLE_SIZE)?;
        if payload::is_code_object(&sample) {
            return payload::object(top, input, &input.load(top.jobs)?, found);
        }
        walk::visit(top, input, found)?;
        match found.skipped.first().filter(|code| code.kind == SkippedKind::UnknownFormat) {
            _ if shows_code(found) => Ok(None),
            Some(closed) => Err(Error::WrongInput(closed.message.clone())),
            None => payload::object(top, input, &sample, found),
        }
    })
}

fn shows_code(found: &Found) -> bool {
    let mut skipped = found.skipped.iter().filter(|code| code.may_run);
    found.object_count != 0
        || skipped.any(|code| code.kind != SkippedKind::UnknownFormat || !code.location.is_empty())
}

pub fn report(found: Found, size: (u64, Option<u64>)) -> Report {
    Report { objects: found.objects, skipped: found.skipped, size }
}

/// The output, unless it equals the input, and the report.
pub fn rewrite(
    input: &Content,
    options: &Options,
    is_excluded: Exclusion,
) -> Result<(Option<Content<'static>>, Report)> {
    let (output, found) = walk_content(input, options, Purpose::Rewrite, is_excluded)?;
    let size = (input.size(), Some(output.as_ref().map_or(input.size(), Content::size)));
    Ok((output, report(found, size)))
}

pub fn check(input: &Content, options: &Options, is_excluded: Exclusion) -> Result<Report> {
    let (_, found) = walk_content(input, options, Purpose::Check, is_excluded)?;
    Ok(report(found, (input.size(), None)))
}

pub fn verify(
    original: &Content,
    rewritten: &Content,
    options: &VerifyOptions,
    is_excluded: Exclusion,
) -> Result<Verification> {
    let list = |input: &Content, listing: &Options| {
        walk_content(input, listing, Purpose::List, is_excluded).map(|(_, found)| found)
    };
    if formats::find(original)?.is_none() {
        let sample = original.peek(0, SAMPLE_SIZE)?;
        if payload::is_code_object(&sample) {
            let (original, rewritten) =
                (original.load(options.jobs)?, rewritten.load(options.jobs)?);
            return compare::objects(&original, &rewritten, options);
        }
        if !shows_code(&list(original, &compare::listing(options))?) {
            return compare::objects(&sample, &rewritten.peek(0, SAMPLE_SIZE)?, options);
        }
    }
    compare::containers(original, rewritten, options, |input, listing| {
        Ok(walk_content(input, listing, Purpose::List, is_excluded)?.1)
    })
}
