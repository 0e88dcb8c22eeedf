//! One input file, with the status lines of comgr's test driver.

use crate::args::{Args, Status};
use crate::console::{complain, described};
use crate::exit::Exit;
use crate::input::{self, InputFile};
use crate::results::Results;
use crate::task::{FileOutcome, Task, leaves_faults};
use crate::{database, lock, output, twin};
use anyhow::{Context, Result, ensure};
use hotswap::Error;
use hotswap::files::Contents;
use std::path::Path;

pub fn run(args: &Args, path: &Path) -> Result<Exit> {
    ensure!(!(args.in_place && input::is_dash(path)), "standard input cannot be changed in place");
    let mut results = Results::new(args)?;
    let mut idempotence = None;
    let outputs: Vec<_> = args.outputs().chain(args.in_place.then_some(path)).collect();
    let result = args.options().map_err(Into::into).and_then(|options| {
        process(&Task { args, options, scope: &args.scope()? }, path, &outputs, &mut idempotence)
    });
    let status = match result.as_ref().map(|outcome| &outcome.report) {
        Ok(report) if leaves_faults(report) => Some(Status::Error),
        Ok(report) if report.objects().iter().all(|it| it.failures().is_empty()) => {
            Some(Status::Success)
        }
        Ok(_) => Some(Status::Error),
        Err(error) => error.downcast_ref().filter(|it| !matches!(it, Error::Io(_))).map(Status::of),
    };
    let exit = match &result {
        Ok(outcome) => results.report(path, outcome, |_| false).and_then(|()| results.finish())?,
        Err(error) if matches!(error.downcast_ref(), Some(Error::InvalidOption(_))) => {
            complain(&format!("error: {}", described(error)));
            Exit::Trouble
        }
        Err(error) => results.error(path, error).and_then(|()| results.finish())?,
    };
    // The process is about to end, and the system frees a large report much faster.
    std::mem::forget(result);
    let Some(status) = status.filter(|_| !args.check && !args.diff && !args.costs) else {
        return Ok(exit);
    };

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

pub fn process(
    task: &Task,
    path: &Path,
    outputs: &[&Path],
    idempotence: &mut Option<Result<(), String>>,
) -> Result<FileOutcome> {
    let args = task.args;
    if args.expect_status.is_some() || outputs.is_empty() && !args.check_idempotent {
        return task.check(&InputFile::open(path)?);
    }
    let is_replaced = outputs.iter().any(|to| output::is_same_file(to, path));
    let _lock = is_replaced.then(|| lock::take(path));
    if is_replaced && database::has_log(path) {
        database::merge_log(path)?;
    }
    let input = InputFile::open(path)?;
    task.rewrite(&input, |new, report| {
        let contents = new.unwrap_or(&input.contents);
        // Tried before anything is written, so that a failure leaves no output.
        *idempotence = args.check_idempotent.then(|| second_pass(task, contents));
        // A run that ends in an error has not touched its input.
        if matches!(idempotence, Some(Err(_))) || is_replaced && leaves_faults(report) {
            return Ok(false);
        }
        // The input goes last, since the others are made from it.
        let (replacing, others): (Vec<_>, Vec<_>) =
            outputs.iter().partition(|to| output::is_same_file(to, path));
        others.into_iter().try_for_each(|to: &Path| output::write(to, contents, &input, false))?;
        if let Some((to, new)) = replacing.first().zip(new) {
            output::write(to, new, &input, true)?;
        }
        for (to, twin) in
            outputs.iter().filter_map(|to| Some((to, twin::lacking(args, to, report)?)))
        {
            std::fs::hard_link(to, &twin).with_context(|| output::cannot_write(&twin))?;
        }
        Ok(!outputs.is_empty())
    })
}

/// The error is the line that comgr's driver prints.
fn second_pass(task: &Task, first: &Contents) -> Result<(), String> {
    match task.scope.rewrite(first, &task.options) {
        Ok((None, _)) => Ok(()),
        Ok((Some(second), _)) => {
            Err(format!("IDEMPOTENT: NO ({} vs {})", second.size(), first.size()))
        }
        Err(error) => {
            let status = Status::of(&error) as u8;
            Err(format!("FAILED: idempotent rewrite failed with status {status}"))
        }
    }
}
