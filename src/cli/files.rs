//! Reading the input, and writing the output so that a failure loses nothing.

use anyhow::{Context, Result, bail, ensure};
use memmap2::MmapMut;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

const HUGE_PAGE: usize = 2 << 20;
/// One byte more than the library takes, so that it is the one to refuse.
const MAX_INPUT: u64 = (1 << 31) + 1;

/// The input is copied, not mapped: a mapped file that shrinks would kill the process.
pub enum Input {
    Heap(Vec<u8>),
    /// Huge pages, which are much faster to fault in, and the size in use.
    Pages(MmapMut, usize),
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Input::Heap(bytes) => bytes,
            Input::Pages(pages, size) => &pages[..*size],
        }
    }
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn is_stdout(path: &Path) -> bool {
    is_dash(path)
        || ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]
            .iter()
            .any(|name| path == Path::new(name))
}

pub fn read(path: &Path, may_use_thread: bool) -> Result<Input> {
    let read = || {
        if is_dash(path) {
            return read_stream(io::stdin());
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder, not a code object");
        let size = metadata.len().min(MAX_INPUT) as usize;
        if size < HUGE_PAGE / 2 {
            return read_stream(file);
        }
        let mut pages = MmapMut::map_anon(size.next_multiple_of(HUGE_PAGE))?;
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        read_large(&file, &mut pages[..size], may_use_thread)?;
        Ok(Input::Pages(pages, size))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn read_stream(stream: impl Read) -> Result<Input> {
    let mut bytes = Vec::with_capacity(256 << 10);
    stream.take(MAX_INPUT).read_to_end(&mut bytes)?;
    Ok(Input::Heap(bytes))
}

#[cfg(unix)]
fn read_large(file: &File, buffer: &mut [u8], may_use_thread: bool) -> io::Result<()> {
    use std::os::unix::fs::FileExt;
    let middle = (buffer.len() / 2).next_multiple_of(HUGE_PAGE);
    if !may_use_thread || middle >= buffer.len() {
        return file.read_exact_at(buffer, 0);
    }
    let (first, second) = buffer.split_at_mut(middle);
    std::thread::scope(|scope| {
        let helper = std::thread::Builder::new()
            .spawn_scoped(scope, || file.read_exact_at(second, middle as u64))?;
        file.read_exact_at(first, 0)
            .and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[cfg(not(unix))]
fn read_large(mut file: &File, buffer: &mut [u8], _: bool) -> io::Result<()> {
    file.read_exact(buffer)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        if is_stdout(path) {
            let mut stdout = io::stdout().lock();
            ensure!(!stdout.is_terminal(), "it is a terminal, and the code object is binary");
            return Ok(stdout.write_all(bytes).and_then(|()| stdout.flush())?);
        }
        match fs::metadata(path) {
            Ok(old) if old.is_dir() => bail!("it is a folder"),
            // Renaming over a device or a pipe would replace it.
            Ok(old) if !old.is_file() => {
                Ok(File::options().write(true).open(path)?.write_all(bytes)?)
            }
            old => replace(&link_target(path)?, old.ok(), bytes),
        }
    };
    let name = if is_dash(path) { Path::new("standard output") } else { path };
    write().with_context(|| format!("cannot write {}", name.display()))
}

/// The file that a symbolic link leads to, whether or not it exists yet, so that the link stays.
fn link_target(path: &Path) -> Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    bail!("too many levels of symbolic links")
}

fn replace(path: &Path, old: Option<fs::Metadata>, bytes: &[u8]) -> Result<()> {
    let folder =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made like any new file, so that the umask decides who may read it.
    let create = |path: &Path| File::options().write(true).create_new(true).open(path);
    let mut temporary = tempfile::Builder::new().prefix(".hotswap-").make_in(folder, create)?;
    if let Some(old) = old {
        // Only root may give a file away; anyone else ends up owning it, as with any editor.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(temporary.as_file(), Some(old.uid()), Some(old.gid()));
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.as_file_mut().write_all(bytes)?;
    temporary.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
