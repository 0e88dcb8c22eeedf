//! Reading a file whole. It is copied, not mapped: a mapped file that shrinks would kill the process.

use crate::console::shown;
use anyhow::{Context, Result, ensure};
use memmap2::MmapMut;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

const HUGE_PAGE: usize = 2 << 20;
/// The largest libraries have a few GB.
const MAX_INPUT: u64 = 16 << 30;
/// How much of a file tells its format.
const PREFIX: u64 = 4096;
const CHANGED: &str = "it changed while it was in use; try again when nothing writes to it";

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

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Of a file that holds no code, only the start is read. That is enough to name what it is.
pub fn read(path: &Path, may_use_thread: bool) -> Result<Input> {
    let read = || {
        if is_dash(path) {
            return read_stream(io::stdin(), 0);
        }
        let file = File::open(path)?;
        let before = file.metadata()?;
        ensure!(!before.is_dir(), "it is a folder");
        if !before.is_file() {
            return read_stream(file, 0);
        }
        let input = read_file(&file, before.len(), may_use_thread);
        require_unchanged(&before, &file.metadata()?)?;
        input
    };
    read().with_context(|| format!("cannot read {}", shown(path)))
}

pub fn require_unchanged(before: &Metadata, now: &Metadata) -> Result<()> {
    let state = |it: &Metadata| (it.ino(), it.len(), it.mtime(), it.mtime_nsec());
    ensure!(state(before) == state(now), CHANGED);
    Ok(())
}

fn read_stream(mut stream: impl Read, expected: u64) -> Result<Input> {
    let mut bytes = Vec::with_capacity(expected as usize);
    stream.by_ref().take(PREFIX).read_to_end(&mut bytes)?;
    if hotswap::may_hold_code(&bytes) {
        stream.take(MAX_INPUT).read_to_end(&mut bytes)?;
        require_within_limit(bytes.len() as u64)?;
    }
    Ok(Input::Heap(bytes))
}

fn require_within_limit(size: u64) -> Result<()> {
    ensure!(size <= MAX_INPUT, "it is larger than the limit of {} GiB", MAX_INPUT >> 30);
    Ok(())
}

fn read_file(file: &File, size: u64, may_use_thread: bool) -> Result<Input> {
    if size < HUGE_PAGE as u64 / 2 {
        return read_stream(file, size);
    }
    let mut start = vec![0; PREFIX as usize];
    file.read_exact_at(&mut start, 0)?;
    if !hotswap::may_hold_code(&start) {
        return Ok(Input::Heap(start));
    }
    require_within_limit(size)?;
    let size = size as usize;
    let mut pages = MmapMut::map_anon(size.next_multiple_of(HUGE_PAGE))?;
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    read_large(file, &mut pages[..size], may_use_thread)?;
    Ok(Input::Pages(pages, size))
}

fn read_large(file: &File, buffer: &mut [u8], may_use_thread: bool) -> io::Result<()> {
    let middle = (buffer.len() / 2).next_multiple_of(HUGE_PAGE);
    if !may_use_thread || middle >= buffer.len() {
        return file.read_exact_at(buffer, 0);
    }
    let (first, second) = buffer.split_at_mut(middle);
    let mut read_second = || file.read_exact_at(second, middle as u64);
    let (first, second) = std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, &mut read_second);
        (file.read_exact_at(first, 0), helper.ok().and_then(|helper| helper.join().ok()))
    });
    // If the system had no thread to give, this one does the rest.
    first.and_then(|()| second.unwrap_or_else(read_second))
}
