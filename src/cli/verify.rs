//! `--verify`: compares the input with a rewritten file or folder.

use crate::args::Args;
use crate::console::{complain, described, plural, shown};
use crate::exit::Exit;
use crate::folder::{Tree, progress_bar, reach, records};
use crate::input::InputFile;
use crate::task::Task;
use anyhow::{Context, Result, ensure};
use hotswap::files::Image;
use hotswap::{SkippedCode, Verification, VerifyOptions};
use std::io::{IsTerminal, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

const SHOWN_FINDINGS: usize = 10;
/// A run that is over sooner shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each of several inputs is compared with what has its name in the folder `rewritten`.
pub fn run(args: &Args, rewritten: &Path) -> Result<Exit> {
    let pairs = args.inputs.iter().zip(crate::several::places_in(args, rewritten)?);
    let exits = pairs.map(|(original, rewritten)| {
        if args.inputs.len() > 1 && !args.quiet {
            complain(&format!("{}:", shown(original)));
        }
        pair(args, original, &rewritten).unwrap_or_else(|error| {
            complain(&format!("error: {}", described(&error)));
            Exit::Trouble
        })
    });
    Ok(exits.max().unwrap_or_default())
}

fn pair(args: &Args, original: &Path, rewritten: &Path) -> Result<Exit> {
    let mut options = args.verify_options()?;
    if original.is_dir() {
        return folders(args, original, rewritten, &options);
    }
    // One of several inputs that holds no code was only copied.
    if args.inputs.len() > 1 {
        let task =
            Task { args, options: args.options()?.pass_through(true), scope: &args.scope()? };
        let input = InputFile::open(original)?;
        let mut start = Vec::new();
        std::fs::File::open(original)?.take(512).read_to_end(&mut start)?;
        if !hotswap::may_hold_code(&start) && holds_nothing(&task.check(&input)?.report) {
            return Ok(Exit::Done);
        }
    }
    if !args.quiet && std::io::stderr().is_terminal() {
        options = options.progress(progress_line());
    }
    let verification = files(args, original, rewritten, &options)?;
    if !verification.passed() {
        complain(&failure(&verification));
    } else if !args.quiet {
        complain(&success(std::slice::from_ref(&verification)));
    }
    Ok(Exit::unless(verification.passed()))
}

fn holds_nothing(report: &hotswap::Report) -> bool {
    report.objects().is_empty() && !report.skipped().iter().any(SkippedCode::may_run)
}

fn files(args: &Args, old: &Path, new: &Path, options: &VerifyOptions) -> Result<Verification> {
    let (before, after, scope) = (InputFile::open(old)?, InputFile::open(new)?, args.scope()?);
    let verification = before.with(|before| scope.verify(before, &after.contents, options));
    after
        .require_unchanged()
        .and(verification)
        .with_context(|| format!("cannot compare {} with {}", shown(old), shown(new)))
}

/// Compares the files that hold code which a gfx1250 may run.
fn folders(
    args: &Args,
    original: &Path,
    rewritten: &Path,
    options: &VerifyOptions,
) -> Result<Exit> {
    ensure!(rewritten.is_dir(), "{} is a folder, and {} is not", shown(original), shown(rewritten));
    let task = Task { args, options: args.options()?.pass_through(true), scope: &args.scope()? };
    let (mut tree, mut with_code) =
        (Tree::list(original, task.scope), std::collections::HashSet::new());
    tree.find_images();
    let bar = progress_bar(args, &tree);
    let (mut passed, mut exit) = (Vec::new(), Exit::Done);
    let mut fail = |text: String, status| {
        bar.suspend(|| complain(&text));
        exit = exit.max(status);
    };
    for (_, error) in &tree.unreadable {
        fail(format!("error: {}", described(error)), Exit::Trouble);
    }
    for file in tree.files.iter().filter(|file| !file.is_excluded) {
        bar.set_message(shown(&file.name));
        let path = original.join(&file.name);
        let holds_code = InputFile::open(&path).and_then(|input| {
            let report = task.check(&input).with_context(|| shown(&path))?.report;
            let is_open = |code| {
                SkippedCode::may_run(code) && !reach::holds_archives(rewritten, &file.name, code)
            };
            Ok(!report.objects().is_empty() || report.skipped().iter().any(is_open))
        });
        let is_new = |twin: &std::path::PathBuf| {
            rewritten.join(twin).exists() && !original.join(twin).exists()
        };
        let twins: Vec<_> =
            file.names().filter_map(|it| crate::twin::of(it)).filter(is_new).collect();
        for name in
            file.names().chain(&twins).filter(|_| holds_code.as_ref().is_ok_and(|&holds| holds))
        {
            with_code.insert(name.clone());
            match files(args, &path, &rewritten.join(name), options) {
                Ok(verification) if verification.passed() => passed.push(verification),
                Ok(failed) => {
                    fail(format!("{} in {}", failure(&failed), shown(name)), Exit::Failed)
                }
                Err(error) => fail(format!("error: {}", described(&error)), Exit::Trouble),
            }
        }
        if let Err(error) = holds_code {
            fail(format!("error: {}", described(&error)), Exit::Trouble);
        }
        bar.inc(file.metadata.len());
    }
    for (name, image, _) in &tree.images {
        let compare = || {
            let new = Image::open(&rewritten.join(name))?.context("it is no image")?;
            anyhow::Ok(task.scope.verify_images(image, &new, options)?)
        };
        let path = shown(&rewritten.join(name));
        match compare().with_context(|| path.clone()) {
            Ok(verification) if verification.passed() => passed.push(verification),
            Ok(failed) => fail(format!("{} in {path}", failure(&failed)), Exit::Failed),
            Err(error) => fail(format!("error: {}", described(&error)), Exit::Trouble),
        }
    }
    for file in tree.files.iter().filter(|file| !file.is_excluded) {
        let is_stale = |root| !matches!(records::updated(&tree, root, file, &with_code), Ok(None));
        if is_stale(rewritten) && !is_stale(original) {
            let path = shown(&rewritten.join(&file.name));
            fail(
                format!("error: {path}: it lacks the hashes of the rewritten files"),
                Exit::Failed,
            );
        }
    }
    for (name, why) in reach::escapes(&task, &tree, rewritten) {
        fail(format!("error: {}: {why}", shown(&rewritten.join(name))), Exit::Failed);
    }
    drop(bar);
    if exit == Exit::Done && !args.quiet {
        complain(&format!(
            "{} with gfx1250 code {}",
            plural(passed.len(), "file"),
            success(&passed)
        ));
    }
    Ok(exit)
}

/// Keeps one line up to date, and erases it at the end.
fn progress_line() -> impl Fn(f64) + Send + Sync {
    const NOTHING: u8 = u8::MAX;
    let (start, shown) = (Instant::now(), AtomicU8::new(NOTHING));
    move |done| {
        let percent =
            if done < 1.0 && start.elapsed() > PATIENCE { (100.0 * done) as u8 } else { NOTHING };
        if shown.swap(percent, Ordering::Relaxed) != percent {
            let text =
                if percent == NOTHING { String::new() } else { format!("verifying: {percent}%") };
            let _ = write!(std::io::stderr(), "\r{text:16}\r");
        }
    }
}

fn success(all: &[Verification]) -> String {
    let mut text = format!(
        "verified on the model: {} executed, {} unchanged",
        plural(all.iter().map(Verification::executed_sites).sum(), "site"),
        plural(all.iter().map(Verification::unchanged_instructions).sum(), "instruction")
    );
    let differences = all.iter().filter_map(Verification::rounding_difference);
    if let Some(difference) = differences.reduce(f64::max) {
        text += &format!(
            "\nmatrix sums are reordered: on random inputs an element moved by {difference:.1e} of the largest"
        );
    }
    text
}

fn failure(verification: &Verification) -> String {
    let findings = verification.findings();
    let shown: String =
        findings.iter().take(SHOWN_FINDINGS).map(|finding| format!("{finding}\n")).collect();
    let rest = match findings.len() > SHOWN_FINDINGS {
        true => format!(", of which the first {SHOWN_FINDINGS} are shown"),
        false => String::new(),
    };
    format!("{shown}error: verification failed with {}{rest}", plural(findings.len(), "finding"))
}
