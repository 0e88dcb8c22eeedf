//! The `hotswap-rewrite` command.

mod args;
mod files;
mod manual;
mod run;
mod summary;
mod verify;

use anyhow::{Context, Result};
use args::{Args, Status};

use hotswap::{Error, Options, Rewritten};
use std::io::Write;
use std::process::ExitCode;

const UNFIXABLE: u8 = 1;
const UNVERIFIED: u8 = 1;
const TROUBLE: u8 = 2;

fn main() -> ExitCode {
    let args = Args::from_command_line();
    let mut console = Console { object_on_stdout: args.outputs().any(files::is_stdout) };
    let result = if args.list_rules {
        console.say(&summary::rules()).map(|()| 0)
    } else if let Some(what) = args.generate {
        let written = manual::generate(what).and_then(|text| std::io::stdout().write_all(&text));
        written.map(|()| 0).context("cannot write to standard output")
    } else if args.run {
        run::program(&args)
    } else {
        run(&args, &mut console)
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(format_args!("error: {error:#}"));
        TROUBLE
    }))
}

/// Where comgr's status lines go: standard output, unless the object does.
struct Console {
    object_on_stdout: bool,
}

impl Console {
    fn say(&mut self, line: &str) -> Result<()> {
        if self.object_on_stdout {
            return Ok(());
        }
        writeln!(std::io::stdout(), "{line}").context("cannot write to standard output")
    }
}

/// If standard error is closed, there is nobody left to tell.
fn complain(message: std::fmt::Arguments) {
    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

fn run(args: &Args, console: &mut Console) -> Result<u8> {
    let path = args.input.as_deref().context("no input file")?;
    if let Some(rewritten) = &args.verify {
        return Ok(if verify::run(args, path, rewritten)? { 0 } else { UNVERIFIED });
    }
    let input = files::read(path, args.jobs != Some(1))?;
    let result =
        args.options().and_then(|options| Ok((hotswap::rewrite(&input, &options)?, options)));
    if let Err(error) = &result {
        complain(format_args!("{}", summary::failure(path, error)));
    }
    let status = result.as_ref().map_or_else(Status::of, |_| Status::Success);
    if let Some(expected) = args.expect_status {
        console.say(&format!("RESULT: {status}"))?;
        if status != expected {
            console.say(&format!("FAILED: expected status {expected}, saw {status}"))?;
        }
        return Ok(u8::from(status != expected));
    }
    match result {
        Ok((rewritten, options)) => deliver(args, console, &rewritten, &options),
        Err(error) => {
            console.say(&format!("RESULT: {status}"))?;
            Ok(if matches!(error, Error::Unfixable(_) | Error::Internal(_)) {
                UNFIXABLE
            } else {
                TROUBLE
            })
        }
    }
}

fn deliver(
    args: &Args,
    console: &mut Console,
    rewritten: &Rewritten,
    options: &Options,
) -> Result<u8> {
    // Tried before anything is written, so that a failure leaves no output.
    let second = args.check_idempotent.then(|| hotswap::rewrite(rewritten.bytes(), options));
    let is_idempotent = second
        .as_ref()
        .is_none_or(|second| second.as_ref().is_ok_and(|second| !second.is_changed()));
    if is_idempotent {
        args.outputs().try_for_each(|path| files::write(path, rewritten.bytes()))?;
    }
    let text = summary::success(rewritten, args.quiet, args.outputs().next().is_none());
    if !text.is_empty() {
        complain(format_args!("{}", text.trim_end()));
    }
    let is_rewrite_only = args.output.is_none() && (args.dump.is_some() || args.check_idempotent);
    if is_idempotent || is_rewrite_only {
        console.say(if is_rewrite_only { "REWRITE: SUCCESS" } else { "RESULT: SUCCESS" })?;
    }
    match second {
        None => {}
        Some(Ok(_)) if is_idempotent => console.say("IDEMPOTENT: YES")?,
        Some(Ok(second)) => console.say(&format!(
            "IDEMPOTENT: NO ({} vs {})",
            second.bytes().len(),
            rewritten.bytes().len()
        ))?,
        Some(Err(error)) => console.say(&format!(
            "FAILED: idempotent rewrite failed with status {}",
            Status::of(&error) as u8
        ))?,
    }
    Ok(if is_idempotent { 0 } else { UNFIXABLE })
}
