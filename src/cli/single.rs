//! One input file, with the status lines of comgr's test driver.

use crate::args::{Args, Status};
use crate::console::{complain, described, shown};
use crate::exit::Exit;
use crate::results::{Results, leaves_faults};
use crate::{input, output};
use anyhow::{Result, ensure};
use hotswap::{Error, Options, Report, Rewritten};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Rewrites `input` and hands the result to `deliver`. If sites cannot be fixed, the report has
/// them, beside all the others.
pub fn rewrite(
    input: input::Input,
    options: &Options,
    deliver: impl FnOnce(&Rewritten) -> Result<()>,
) -> Result<Report> {
    let finish = |rewritten: Rewritten| deliver(&rewritten).map(|()| rewritten.into_report());
    let changed = match hotswap::rewrite(&input, options) {
        Ok(rewritten) if rewritten.is_changed() => rewritten.into_owned(),
        Ok(unchanged) => return finish(unchanged),
        Err(Error::Unfixable(_)) => return Ok(hotswap::check(&input, options)?),
        Err(other) => return Err(other.into()),
    };
    // The system can then use the input's pages for the new file, which is faster than fresh ones.
    drop(input);
    finish(changed)
}

pub fn run(args: &Args, path: &Path) -> Result<Exit> {
    ensure!(!(args.in_place && input::is_dash(path)), "standard input cannot be changed in place");
    let mut results = Results::new(args, false)?;
    let mut idempotence = None;
    let result = process(args, path, &mut idempotence);
    let status = match &result {
        Ok(report) if leaves_faults(report) => Some(Status::Error),
        Ok(report) if report.objects().iter().all(|it| it.failures().is_empty()) => {
            Some(Status::Success)
        }
        Ok(_) => Some(Status::Error),
        Err(error) => error.downcast_ref().map(Status::of),
    };
    let exit = match &result {
        Ok(report) => results.report(path, report, |_| false).and_then(|()| results.finish())?,
        Err(error) if matches!(error.downcast_ref(), Some(Error::InvalidOption(_))) => {
            complain(&format!("error: {}", described(error)));
            Exit::Trouble
        }
        Err(error) => results.error(path, error).and_then(|()| results.finish())?,
    };
    // The process is about to end, and the system frees a large report much faster.
    std::mem::forget(result);
    let Some(status) = status.filter(|_| !args.check && !args.diff) else { return Ok(exit) };

    let console = args.console();
    if let Some(expected) = args.expect_status {
        console.status(&format!("RESULT: {status}"))?;
        if status != expected {
            console.status(&format!("FAILED: expected status {expected}, saw {status}"))?;
        }
        return Ok(Exit::unless(status == expected));
    }
    let is_idempotent = !matches!(idempotence, Some(Err(_)));
    let is_rewrite_only =
        args.output.is_none() && !args.in_place && (args.dump.is_some() || args.check_idempotent);
    if status == Status::Success && is_rewrite_only {
        console.status("REWRITE: SUCCESS")?;
    } else if is_idempotent {
        console.status(&format!("RESULT: {status}"))?;
    }
    match idempotence {
        None => {}
        Some(Ok(())) => console.status("IDEMPOTENT: YES")?,
        Some(Err(line)) => console.status(&line)?,
    }
    Ok(exit.max(Exit::unless(is_idempotent)))
}

fn process(
    args: &Args,
    path: &Path,
    idempotence: &mut Option<Result<(), String>>,
) -> Result<Report> {
    let before = std::fs::metadata(path);
    let input = input::read(path, args.jobs != Some(1))?;
    let options = args.options()?;
    if args.expect_status.is_some() || !(args.writes() || args.check_idempotent) {
        return Ok(hotswap::check(&input, &options)?);
    }
    // As with `cp`, a program stays one, and a private file private.
    let mode = before
        .as_ref()
        .ok()
        .filter(|it| it.is_file())
        .map_or(0o666, |it| it.mode() & 0o777 | 0o200);
    rewrite(input, &options, |rewritten| {
        // Tried before anything is written, so that a failure leaves no output.
        *idempotence = args.check_idempotent.then(|| second_pass(rewritten.bytes(), &options));
        if matches!(idempotence, Some(Err(_))) {
            return Ok(());
        }
        for to in args.outputs().chain(args.in_place.then_some(path)) {
            let replaces_input = output::is_same_file(to, path);
            if let (true, Ok(before)) = (replaces_input, &before) {
                let unchanged = input::require_unchanged(before, &std::fs::metadata(path)?);
                unchanged
                    .map_err(|error| error.context(format!("cannot replace {}", shown(to))))?;
            }
            if rewritten.is_changed() || !replaces_input {
                output::write(to, rewritten.bytes(), mode, replaces_input)?;
            }
        }
        Ok(())
    })
}

/// The error is the line that comgr's driver prints.
fn second_pass(bytes: &[u8], options: &Options) -> Result<(), String> {
    match hotswap::rewrite(bytes, options) {
        Ok(second) if !second.is_changed() => Ok(()),
        Ok(second) => Err(format!("IDEMPOTENT: NO ({} vs {})", second.bytes().len(), bytes.len())),
        Err(error) => {
            let status = Status::of(&error) as u8;
            Err(format!("FAILED: idempotent rewrite failed with status {status}"))
        }
    }
}
