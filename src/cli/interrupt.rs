//! Temporary files that an interrupt does not leave behind.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PREFIX: &str = ".hotswap-";
const RANDOM: usize = 8;
const SUFFIX: &str = ".tmp";

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name beside its destination. It is removed unless it is renamed.
pub struct Temporary(PathBuf);

impl Temporary {
    /// `create` must fail if the path exists.
    pub fn beside<T>(
        destination: &Path,
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Temporary)> {
        let folder = destination.parent().filter(|parent| !parent.as_os_str().is_empty());
        let mut live = live();
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM).suffix(SUFFIX);
        let (made, path) = builder.make_in(folder.unwrap_or(Path::new(".")), create)?.keep()?;
        live.push(path.clone());
        Ok((made, Temporary(path)))
    }

    pub fn rename(self, destination: &Path) -> io::Result<()> {
        // Dropping removes the name even then: a rename onto a link to the same file leaves it.
        std::fs::rename(&self.0, destination)
    }

    /// Whether this run made it.
    pub fn is_own(path: &Path) -> bool {
        live().iter().any(|own| own.file_name() == path.file_name())
    }

    /// Whether a run that was killed left this behind.
    pub fn is_leftover(path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let middle = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
        middle.is_some_and(|middle| middle.len() == RANDOM)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut live = live();
        let _ = std::fs::remove_file(&self.0);
        live.retain(|other| *other != self.0);
    }
}

/// From here on, an interrupt cleans up and says so. Without a thread to spare, it just kills.
pub fn watch() {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    // Catching SIGXFSZ turns a file size limit into an error of the write.
    let ignored = ignored_signals();
    let wanted = [SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter();
    let wanted = wanted.filter(|signal| ignored >> (signal - 1) & 1 == 0);
    let Ok(mut signals) = signal_hook::iterator::Signals::new([0; 0]) else { return };
    let handle = signals.handle();
    let watcher = std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
        let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) else { return };
        // The lock is held to the end, so that no new one is made.
        let live = live();
        live.iter().for_each(|path| _ = std::fs::remove_file(path));
        crate::console::complain("error: interrupted; each file is either as it was or complete");
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
    if watcher.is_ok() {
        wanted.for_each(|signal| _ = handle.add_signal(signal));
    }
}

/// One bit for each, so that `nohup` keeps working.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Rust aborts when a small allocation fails, after saying so. Under a limit on memory that is no
/// bug, and ends like any other lack of it.
pub fn survive_memory_limit() {
    let limits = std::fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let is_limit = |line: &str| {
        let value =
            ["Max address space", "Max data size"].iter().find_map(|it| line.strip_prefix(it));
        value.is_some_and(|value| !value.trim_start().starts_with("unlimited"))
    };
    if limits.lines().any(is_limit) {
        let (status, always) =
            (crate::exit::Exit::Trouble.code().into(), std::sync::Arc::new(true.into()));
        let _ = signal_hook::flag::register_conditional_shutdown(
            signal_hook::consts::SIGABRT,
            status,
            always,
        );
    }
}
