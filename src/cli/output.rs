//! Writing a file so that a failure loses nothing: it is made under another name, then renamed.

use crate::console::shown;
use crate::input::is_dash;
use crate::interrupt::Temporary;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

pub struct Output {
    pub file: File,
    /// With the destination. A device or a pipe is written to directly.
    pending: Option<(Temporary, PathBuf)>,
    /// Whose owner and mode it takes.
    model: Option<Metadata>,
}

pub fn is_stdout(path: &Path) -> bool {
    let names = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];
    is_dash(path) || names.iter().any(|name| path == Path::new(name))
}

pub fn cannot_write(path: &Path) -> String {
    if is_dash(path) {
        return "cannot write to standard output".into();
    }
    format!("cannot write {}", shown(path))
}

impl Output {
    /// For a path that the user named. If that is a symbolic link, it stays one.
    pub fn named(path: &Path) -> Result<Output> {
        let direct = |file| Ok(Output { file, pending: None, model: None });
        if is_stdout(path) {
            return direct(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        match fs::metadata(path) {
            Ok(old) if old.is_dir() => bail!("it is a folder"),
            // Renaming over a device or a pipe would replace it.
            Ok(old) if !old.is_file() => direct(File::options().write(true).open(path)?),
            old => Ok(Output::replacing(&link_target(path)?, old.ok())?),
        }
    }

    /// Without a model it is made like any new file, so that the umask decides who may read it.
    pub fn replacing(path: &Path, model: Option<Metadata>) -> io::Result<Output> {
        let mode = if model.is_some() { 0o600 } else { 0o666 };
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let (file, temporary) = Temporary::beside(path, create)?;
        Ok(Output { file, pending: Some((temporary, path.into())), model })
    }

    /// Writes the whole contents.
    pub fn fill(&mut self, bytes: &[u8]) -> io::Result<()> {
        // Taking all the blocks at once saves a third of the time. If it fails, the write tells why.
        #[cfg(target_os = "linux")]
        if self.pending.is_some() && bytes.len() >= 1 << 20 {
            let flags = rustix::fs::FallocateFlags::empty();
            let _ = rustix::fs::fallocate(&self.file, flags, 0, bytes.len() as u64);
        }
        self.file.write_all(bytes)
    }

    pub fn commit(self) -> io::Result<()> {
        // This comes last, since a write or a new owner clears the set-user-ID bit.
        if let Some(model) = &self.model {
            // Only root may give a file away. Anyone else ends up owning it, and must not lend it
            // their own rights.
            let is_given = fchown(&self.file, Some(model.uid()), Some(model.gid())).is_ok();
            let mode = model.mode() & if is_given { 0o7777 } else { 0o1777 };
            self.file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        self.pending.map_or(Ok(()), |(temporary, path)| temporary.rename(&path))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `replaces_input` makes sure that the only copy has reached the disk before the old one goes.
pub fn write(path: &Path, bytes: &[u8], replaces_input: bool) -> Result<()> {
    let write = || {
        let mut output = Output::named(path)?;
        let is_terminal = is_stdout(path) && output.file.is_terminal();
        ensure!(!is_terminal, "it is a terminal, and the output is binary");
        output.fill(bytes)?;
        if replaces_input {
            output.file.sync_data()?;
        }
        Ok(output.commit()?)
    };
    write().with_context(|| cannot_write(path))
}

/// Whether two paths lead to one file, whether or not it exists yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.is_file(), it.dev(), it.ino()));
    match (identity(a), identity(b)) {
        _ if is_dash(a) || is_dash(b) => false,
        (Ok(a), Ok(b)) => a == b && a.0,
        _ => resolved(a) == resolved(b),
    }
}

/// The absolute path without links, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let existing =
        |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    lexically_normal(&path.ancestors().find_map(existing).unwrap_or(path))
}

/// Without `.` and `..`.
pub fn lexically_normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => _ = normal.pop(),
            part => normal.push(part),
        }
    }
    normal
}

/// The file that a symbolic link leads to, whether or not it exists yet.
fn link_target(path: &Path) -> Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    bail!("too many levels of symbolic links")
}
