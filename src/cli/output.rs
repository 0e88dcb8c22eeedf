//! Writing a file so that a failure loses nothing: it is made under another name, then renamed.

use crate::console::{self, shown};
use crate::input::{InputFile, is_dash};
use crate::interrupt::Temporary;
use anyhow::{Context, Result, bail, ensure};
use hotswap::files::Contents;
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

pub struct Output {
    pub file: File,
    /// With the destination. A device or a pipe is written to directly.
    pending: Option<(Temporary, PathBuf)>,
    /// The file whose owner, mode and extended attributes it takes.
    model: Option<(PathBuf, Metadata)>,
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
    /// For a path that the user named. If that is a symbolic link, it stays one. A new file gets
    /// `mode`, less the umask.
    pub fn named(path: &Path, mode: u32) -> Result<Output> {
        let direct = |file| Ok(Output { file, pending: None, model: None });
        if is_stdout(path) {
            console::require_open_stdout()?;
            return direct(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        match fs::metadata(path) {
            Ok(old) if old.is_dir() => bail!("it is a folder"),
            // Renaming over a device or a pipe would replace it.
            Ok(old) if !old.is_file() => direct(File::options().write(true).open(path)?),
            Ok(old) => Ok(Output::like(&link_target(path)?, path, old)?),
            Err(_) => Ok(Output::new(&link_target(path)?, mode)?),
        }
    }

    pub fn like(path: &Path, model: &Path, metadata: Metadata) -> io::Result<Output> {
        Ok(Output { model: Some((model.into(), metadata)), ..Output::new(path, 0o600)? })
    }

    fn new(path: &Path, mode: u32) -> io::Result<Output> {
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let (file, temporary) = Temporary::beside(path, create)?;
        Ok(Output { file, pending: Some((temporary, path.into())), model: None })
    }

    /// Writes the whole contents.
    pub fn fill(&mut self, contents: &Contents, is_sparse: bool) -> io::Result<()> {
        if self.pending.is_some() && is_sparse {
            return contents.write_sparse(&self.file);
        }
        // Taking all the blocks at once saves a third of the time. If it fails, the write tells why.
        #[cfg(target_os = "linux")]
        if self.pending.is_some() && contents.size() >= 1 << 20 {
            let flags = rustix::fs::FallocateFlags::empty();
            let _ = rustix::fs::fallocate(&self.file, flags, 0, contents.size());
        }
        contents.write_to(&mut self.file)
    }

    pub fn commit(self) -> io::Result<()> {
        // This comes last, since a write or a new owner clears capabilities and set-ID bits.
        if let Some((path, model)) = &self.model {
            // Whoever ends up owning another's file must not lend it their own rights.
            let mode = model.mode() & if give_away(&self.file, model) { 0o7777 } else { 0o1777 };
            #[cfg(target_os = "linux")]
            copy_extended_attributes(path, &self.file);
            self.file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        }
        self.pending.map_or(Ok(()), |(temporary, path)| temporary.rename(&path))
    }
}

/// Only root may change a file's owner, but a member may choose its group. True if both are done.
pub fn give_away(file: &File, model: &Metadata) -> bool {
    fchown(file, None, Some(model.gid())).is_ok() & fchown(file, Some(model.uid()), None).is_ok()
}

/// As far as the user and the file system allow. They hold capabilities, ACLs and labels.
#[cfg(target_os = "linux")]
fn copy_extended_attributes(from: &Path, to: &File) {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr, listxattr};
    const MAX_SIZE: usize = 64 << 10;
    let mut names = vec![0; MAX_SIZE];
    let size = listxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..size].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let mut value = vec![0; MAX_SIZE];
        // These two sign the old contents.
        if !matches!(name, b"security.ima" | b"security.evm")
            && let Ok(size) = getxattr(from, name, &mut value[..])
        {
            let _ = fsetxattr(to, name, &value[..size], XattrFlags::empty());
        }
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
pub fn write(
    path: &Path,
    contents: &Contents,
    input: &InputFile,
    replaces_input: bool,
) -> Result<()> {
    // As with `cp`, a program stays one, and a private file private.
    let mode = input.metadata().map_or(0o666, |metadata| metadata.mode() & 0o777 | 0o200);
    let write = || {
        let mut output = Output::named(path, mode)?;
        let is_terminal = is_stdout(path) && output.file.is_terminal();
        ensure!(!is_terminal, "it is a terminal, and the output is binary");
        output.fill(contents, input.is_sparse())?;
        if replaces_input {
            output.file.sync_data()?;
        }
        input.require_unchanged()?;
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
