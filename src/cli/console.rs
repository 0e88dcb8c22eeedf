//! Standard output and standard error.

use anyhow::{Context, Result};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// This runs before `main`: by then Rust has put `/dev/null` in the place of a closed stream.
#[ctor::ctor]
fn note_closed_stdout() {
    use std::os::fd::AsFd;
    let error = std::io::stdout().as_fd().try_clone_to_owned().err();
    let code = error.and_then(|error| rustix::io::Errno::from_io_error(&error));
    WAS_STDOUT_CLOSED.store(code == Some(rustix::io::Errno::BADF), Ordering::Relaxed);
}

pub fn require_open_stdout() -> std::io::Result<()> {
    match WAS_STDOUT_CLOSED.load(Ordering::Relaxed) {
        true => Err(std::io::Error::other("it is closed")),
        false => Ok(()),
    }
}

/// Where results go: standard output, unless a file that was asked for does.
#[derive(Clone, Copy)]
pub struct Console {
    pub is_stdout_taken: bool,
}

impl Console {
    /// A status line of comgr's. It is left out if it has no place.
    pub fn status(self, line: &str) -> Result<()> {
        if self.is_stdout_taken { Ok(()) } else { self.show(&format!("{line}\n")) }
    }

    /// Colours stay only on a terminal, and heed `NO_COLOR` and `CLICOLOR_FORCE`.
    pub fn show(self, text: &str) -> Result<()> {
        if self.is_stdout_taken {
            return anstream::stderr().write_all(text.as_bytes()).context("cannot write a result");
        }
        let mut stdout = anstream::stdout().lock();
        let written = require_open_stdout()
            .and_then(|()| stdout.write_all(text.as_bytes()))
            .and_then(|()| stdout.flush());
        written.context("cannot write to standard output")
    }
}

/// If standard error is closed, there is nobody left to tell.
pub fn complain(message: &str) {
    if !message.is_empty() {
        let _ = std::io::stderr().write_all(format!("{}\n", message.trim_end()).as_bytes());
    }
}

/// A file's name may hold control characters too.
pub fn shown(path: &Path) -> String {
    hotswap::printable(&path.to_string_lossy()).into_owned()
}

/// An error and its causes, on one line.
pub fn described(error: &anyhow::Error) -> String {
    hotswap::printable(&format!("{error:#}")).into_owned()
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The parts that are not empty, as in `lib.so: bundle 2`.
pub fn joined(parts: [&str; 2]) -> String {
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    parts.map(hotswap::printable).collect::<Vec<_>>().join(": ")
}
