//! A folder, or several inputs. One that fails is listed at the end, and stops no other.

use crate::args::Args;
use crate::console::shown;
use crate::exit::Exit;
use crate::input::is_dash;
use crate::output::{cannot_write, is_stdout, resolved};
use crate::results::Results;
use crate::task::Task;
use crate::{folder, single};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;

pub fn run(args: &Args) -> Result<Exit> {
    ensure!(
        args.dump.is_none() && !args.check_idempotent && args.expect_status.is_none(),
        "--dump, --check-idempotent and --expect-status take one file, and the input is a folder or several"
    );
    ensure!(!args.outputs().any(is_stdout), "a folder cannot be written to standard output");
    ensure!(
        !args.inputs.iter().any(|it| is_dash(it)),
        "standard input cannot be one of several inputs"
    );
    let task = Task { args, options: args.options()?.pass_through(true), scope: &args.scope()? };
    let outputs = match &args.output {
        Some(folder) => places_in(args, folder)?.into_iter().map(Some).collect(),
        None => vec![None; args.inputs.len()],
    };
    if let Some(folder) = &args.output {
        for (input, output) in args.inputs.iter().zip(outputs.iter().flatten()) {
            folder::require_apart(args, input, output)?;
        }
        ensure!(
            !folder.exists() || folder.is_dir(),
            "{}: it is not a folder",
            cannot_write(folder)
        );
        std::fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
    }
    // The report may lie in a folder that the run makes, so it is opened after them.
    let mut jobs = Vec::new();
    for (input, output) in args.inputs.iter().zip(&outputs) {
        let output = output.as_deref().or(args.in_place.then_some(input));
        let is_only = args.inputs.len() == 1;
        let job = (input.is_dir() && is_only).then(|| folder::Job::prepare(&task, input, output));
        jobs.push((input, output, job.transpose()?));
    }
    let (mut results, mut modes) = (Results::new(args)?, Vec::new());
    for (input, output, job) in jobs {
        let job = job
            .map(Ok)
            .or_else(|| input.is_dir().then(|| folder::Job::prepare(&task, input, output)));
        match job {
            Some(Ok(job)) => modes.extend(job.run(&mut results)?),
            Some(Err(error)) => results.error(input, &error)?,
            None => match single::process(&task, input, output.as_slice(), &mut None) {
                Ok(outcome) => results.report(input, &outcome, |_| false)?,
                Err(error) => results.error(input, &error)?,
            },
        }
    }
    // The report may also go into a folder that is about to become read-only.
    let exit = results.finish();
    modes.iter().try_for_each(folder::Modes::apply).and(exit)
}

/// Where each input goes in `folder`: under its own name, unless it is the only one.
pub fn places_in(args: &Args, folder: &std::path::Path) -> Result<Vec<PathBuf>> {
    if args.inputs.len() == 1 {
        return Ok(vec![folder.into()]);
    }
    let mut places = Vec::new();
    for input in &args.inputs {
        let whole = resolved(input);
        let name = input.file_name().or(whole.file_name());
        let place = folder.join(name.with_context(|| format!("{} has no name", shown(input)))?);
        if places.contains(&place) {
            bail!("two inputs have one name, and would both be {}", shown(&place));
        }
        places.push(place);
    }
    Ok(places)
}
