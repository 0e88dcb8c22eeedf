//! The `hotswap-rewrite` command.

mod args;
mod console;
mod costs;
mod database;
mod diff;
mod doctor;
mod exit;
mod flood;
mod folder;
mod input;
mod interrupt;
mod lock;
mod manual;
mod output;
mod probe;
mod results;
mod run;
mod selection;
mod several;
mod single;
mod summary;
mod table;
mod task;
mod tool;
mod twin;
mod verify;

use anyhow::{Result, ensure};
use args::{Args, REPORT_CLASH};
use exit::Exit;
use std::io::Read;
use std::process::ExitCode;

fn main() -> ExitCode {
    let args = Args::from_command_line();
    let code = if args.run { run::program(&args) } else { answer(&args).map(Exit::code) };
    ExitCode::from(code.unwrap_or_else(|error| {
        console::complain(&format!("error: {}", console::described(&error)));
        Exit::Trouble.code()
    }))
}

fn answer(args: &Args) -> Result<Exit> {
    if args.list_rules {
        return args.console().show(&summary::rules()).map(|()| Exit::Done);
    }
    if args.doctor {
        return doctor::run(args.console());
    }
    if let Some(what) = args.generate {
        let text = manual::generate(what)?;
        return args.console().show(&String::from_utf8_lossy(&text)).map(|()| Exit::Done);
    }
    interrupt::survive_memory_limit();
    if let Some(rewritten) = &args.verify {
        return verify::run(args, rewritten);
    }
    if let Some(report) = &args.report {
        let clashes = |other| output::is_same_file(report, other);
        let shares_stdout = output::is_stdout(report) && args.outputs().any(output::is_stdout);
        let mut start = Vec::new();
        if report.is_file() && !output::is_stdout(report) {
            let _ = std::fs::File::open(report).map(|file| file.take(512).read_to_end(&mut start));
        }
        let is_taken = hotswap::may_hold_code(&start)
            || args.outputs().chain(args.inputs.iter().map(AsRef::as_ref)).any(clashes);
        ensure!(!shares_stdout && !is_taken, REPORT_CLASH);
    }
    if args.writes() || args.report.is_some() {
        interrupt::watch();
    }
    if args.is_one_file() { single::run(args, &args.inputs[0]) } else { several::run(args) }
}
