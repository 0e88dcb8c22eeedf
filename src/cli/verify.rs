//! `--verify`: compares the input with a rewritten object.

use crate::args::Args;
use crate::{complain, files};
use anyhow::{Context, Result};
use hotswap::Verification;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

const SHOWN_FINDINGS: usize = 10;
/// A run that is over sooner shows no progress.
const PATIENCE: Duration = Duration::from_secs(1);

/// Returns whether the two behave alike.
pub fn run(args: &Args, original: &Path, rewritten: &Path) -> Result<bool> {
    let may_use_thread = args.jobs != Some(1);
    let (old, new) =
        (files::read(original, may_use_thread)?, files::read(rewritten, may_use_thread)?);
    let mut options = args.verify_options()?;
    if !args.quiet && std::io::stderr().is_terminal() {
        options = options.progress(progress_line());
    }
    let verification = hotswap::verify(&old, &new, &options).with_context(|| {
        format!("cannot compare {} with {}", original.display(), rewritten.display())
    })?;
    if !verification.passed() {
        complain(format_args!("{}", failure(&verification)));
    } else if !args.quiet {
        complain(format_args!("{}", success(&verification)));
    }
    Ok(verification.passed())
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

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn success(verification: &Verification) -> String {
    let mut text = format!(
        "verified on the model: {} executed, {} unchanged",
        plural(verification.executed_sites(), "site"),
        plural(verification.unchanged_instructions(), "instruction")
    );
    if let Some(difference) = verification.rounding_difference() {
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
