//! What the libraries that C programs load have in common.

#![forbid(unsafe_code)]

#[cfg(panic = "abort")]
compile_error!("these libraries must unwind: a panic may not end the program that loads them");

use hotswap::{Error, Options, Report, Rewritten};
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Runs `work`, and turns a panic into an error, since unwinding into C aborts the host.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Error::Internal(text.or(panic.downcast_ref().copied()).unwrap_or("a panic").into())
    })
}

/// One contained panic must not fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An empty buffer with room for a code object. `Vec::with_capacity` would abort without memory.
pub fn reserve(size: usize) -> Result<Vec<u8>, Error> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(size).map_err(|_| Error::OutOfMemory(size))?;
    Ok(buffer)
}

/// `to_vec` that does not abort.
pub fn copy(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let mut buffer = reserve(bytes.len())?;
    buffer.extend_from_slice(bytes);
    Ok(buffer)
}

/// Applies a list such as `all=off,wmma-k128=scaled`.
pub fn with_rules(options: Options, list: &str) -> Result<Options, Error> {
    let mut settings = list.split(',').map(str::trim).filter(|setting| !setting.is_empty());
    settings.try_fold(options, |options, setting| match setting.split_once('=') {
        Some((id, mode)) => options.rule(id, mode),
        None => Err(Error::InvalidOption(format!("expected ID=MODE, not {setting:?}"))),
    })
}

/// Reads a switch as the ROCm runtime does.
pub fn is_on(variable: &str) -> bool {
    const OFF: [&str; 7] = ["", "0", "off", "false", "no", "n", "f"];
    std::env::var_os(variable)
        .is_some_and(|value| !OFF.iter().any(|off| value.eq_ignore_ascii_case(off)))
}

/// The error, and under it each site that caused it.
pub fn explain(error: &Error) -> String {
    let sites = if let Error::Unfixable(sites) = error { &sites[..] } else { &[] };
    sites.iter().fold(error.to_string(), |text, site| text + &format!("\n{site}"))
}

/// What the user should know of a rewrite that succeeded, a line for each thing.
pub fn warnings(report: &Report) -> impl Iterator<Item = String> {
    let of_objects = report.objects().iter().flat_map(|object| {
        object.warnings().iter().map(|warning| match object.location() {
            "" => warning.to_string(),
            location => format!("{}: {warning}", hotswap::printable(location)),
        })
    });
    report.skipped().iter().map(ToString::to_string).chain(of_objects)
}

/// One line, such as `rewritten, 7032 to 9360 bytes; clause-nop: 3; wmma-k128: 8`.
pub fn summary(rewritten: &Rewritten) -> String {
    let report = rewritten.report();
    let mut counts = BTreeMap::<_, usize>::new();
    for sites in report.objects().iter().flat_map(|object| object.counts()) {
        *counts.entry(sites.rule()).or_default() += sites.count();
    }
    let (before, after) = (report.size().0, rewritten.bytes().len());
    let start = match rewritten.is_changed() {
        true => format!("rewritten, {before} to {after} bytes"),
        false => format!("unchanged, {before} bytes"),
    };
    counts.iter().fold(start, |line, (rule, count)| line + &format!("; {rule}: {count}"))
}

/// Prints to standard error with each line marked as ours, in one write so that threads do not mix.
pub fn log(label: &str, text: &str) {
    let lines: String = text.lines().map(|line| format!("hotswap: {label}{line}\n")).collect();
    // If standard error is closed, there is nobody left to tell.
    let _ = std::io::stderr().write_all(lines.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_leaves_locks_usable() {
        let count = Mutex::new(7);
        let formatted = contain(|| panic!("at {}", lock(&count)));
        assert!(matches!(formatted, Err(Error::Internal(text)) if text == "at 7"));
        assert!(count.is_poisoned());
        assert_eq!(contain(|| *lock(&count)).unwrap(), 7);
        assert!(matches!(contain(|| panic!("bare")), Err(Error::Internal(text)) if text == "bare"));
    }

    #[test]
    fn too_large_a_buffer_is_an_error() {
        assert!(matches!(reserve(1 << 60), Err(Error::OutOfMemory(_))));
    }
}
