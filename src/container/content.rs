//! A run of bytes that need not be in memory, or in one place. An archive with one new member is
//! that member between two ranges of the old file, so nothing is copied until it is written.

use crate::error::{Error, Result};
use crate::pipeline::Buffer;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::{Deref, Range};
use std::sync::Arc;

/// How much is read at a time.
pub const BLOCK: usize = 128 << 10;
/// The most that is held in memory in one piece. The largest libraries have a few GB.
const MAX_LOADED: u64 = 16 << 30;

/// A file, for builds that have them.
pub trait Disk: Send + Sync {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
}

#[derive(Clone)]
pub enum Store<'a> {
    Borrowed(&'a [u8]),
    Memory(Arc<Buffer>),
    Disk(Arc<dyn Disk>),
    /// A hole in a sparse file, or padding.
    Zeros,
}

#[derive(Clone)]
struct Extent<'a> {
    store: Store<'a>,
    /// Where it starts in the store.
    offset: u64,
    /// Where it lies in the content. It is not empty.
    range: Range<u64>,
}

#[derive(Clone, Default)]
pub struct Content<'a>(Vec<Extent<'a>>);

/// A content in one piece of memory.
pub enum Loaded<'a> {
    Borrowed(&'a [u8]),
    Copied(Buffer),
}

impl<'a> Content<'a> {
    pub fn new(store: Store<'a>, range: Range<u64>) -> Self {
        let mut content = Content::default();
        content.push(store, range);
        content
    }

    pub fn size(&self) -> u64 {
        self.0.last().map_or(0, |extent| extent.range.end)
    }

    /// Adds this range of `store` at the end.
    pub fn push(&mut self, store: Store<'a>, range: Range<u64>) {
        let (start, size) = (self.size(), range.end.saturating_sub(range.start));
        let continues = |last: &&mut Extent| match (&last.store, &store) {
            (Store::Zeros, Store::Zeros) => true,
            (Store::Disk(a), Store::Disk(b)) => {
                Arc::ptr_eq(a, b) && last.offset + (start - last.range.start) == range.start
            }
            _ => false,
        };
        match self.0.last_mut().filter(continues) {
            Some(last) => last.range.end += size,
            None if size == 0 => {}
            None => self.0.push(Extent { store, offset: range.start, range: start..start + size }),
        }
    }

    pub fn append(&mut self, other: impl Into<Content<'a>>) {
        for Extent { store, offset, range } in other.into().0 {
            self.push(store, offset..offset + (range.end - range.start));
        }
    }

    /// The stores that hold `range`, each with its part.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (&Store<'a>, Range<u64>)> {
        let rest = &self.0[self.0.partition_point(|extent| extent.range.end <= range.start)..];
        rest.iter().map_while(move |Extent { store, offset, range: own }| {
            let (start, end) = (range.start.max(own.start), range.end.min(own.end));
            (start < end).then(|| (store, offset + (start - own.start)..offset + (end - own.start)))
        })
    }

    /// As much of `range` as there is.
    pub fn slice(&self, range: Range<u64>) -> Content<'a> {
        let mut slice = Content::default();
        self.parts(range).for_each(|(store, part)| slice.push(store.clone(), part));
        slice
    }

    /// Fills `buffer` as far as the content goes, and returns how far that is.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        for (store, part) in self.parts(offset..offset.saturating_add(buffer.len() as u64)) {
            let from = part.start as usize..part.end as usize;
            let to = &mut buffer[done..][..from.len()];
            match store {
                Store::Borrowed(bytes) => to.copy_from_slice(&bytes[from]),
                Store::Memory(bytes) => to.copy_from_slice(&bytes[from]),
                Store::Disk(disk) => disk.fill(to, part.start)?,
                Store::Zeros => to.fill(0),
            }
            done += to.len();
        }
        Ok(done)
    }

    /// Up to `size` bytes, which must be few.
    pub fn peek(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size().saturating_sub(offset).min(size as u64) as usize];
        self.read_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        let [Extent { store, offset, range }] = &self.0[..] else {
            return self.0.is_empty().then_some(&[]);
        };
        let part = *offset as usize..(offset + range.end) as usize;
        match store {
            Store::Borrowed(bytes) => Some(&bytes[part]),
            Store::Memory(bytes) => Some(&bytes[part]),
            _ => None,
        }
    }

    /// The bytes of memory that it refers to.
    pub fn memory_size(&self) -> u64 {
        let held = self.0.iter().filter(|extent| matches!(extent.store, Store::Memory(_)));
        held.map(|extent| extent.range.end - extent.range.start).sum()
    }

    /// With other `jobs` than 1, a second thread may read half.
    pub fn load(&self, jobs: usize) -> Result<Loaded<'_>> {
        const HUGE_PAGE: usize = 2 << 20;
        if let Some(bytes) = self.in_memory() {
            return Ok(Loaded::Borrowed(bytes));
        }
        if self.size() > MAX_LOADED {
            let limit = MAX_LOADED >> 30;
            return Err(Error::TooLarge(format!("it is larger than the limit of {limit} GiB")));
        }
        let mut buffer = Buffer::zeroed(self.size() as usize)?;
        let middle = (buffer.len() / 2).next_multiple_of(HUGE_PAGE);
        if jobs == 1 || middle >= buffer.len() {
            self.read_at(&mut buffer, 0)?;
            return Ok(Loaded::Copied(buffer));
        }
        let (first, second) = buffer.split_at_mut(middle);
        let mut read_second = || self.read_at(second, middle as u64);
        let (first, second) = std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, &mut read_second);
            (self.read_at(first, 0), helper.ok().and_then(|helper| helper.join().ok()))
        });
        // If the system had no thread to give, this one does the rest.
        first.and_then(|_| second.unwrap_or_else(read_second))?;
        Ok(Loaded::Copied(buffer))
    }

    /// The buffer, if it is all of the content and nothing else refers to it.
    pub fn try_into_buffer(mut self) -> Result<Buffer, Self> {
        let is_whole = matches!(&self.0[..], [Extent { store: Store::Memory(buffer), range, .. }]
            if Arc::strong_count(buffer) == 1 && range.end == buffer.len() as u64);
        match self.0.pop_if(|_| is_whole).map(|extent| extent.store) {
            Some(Store::Memory(buffer)) => Arc::into_inner(buffer).ok_or(self),
            _ => Err(self),
        }
    }

    pub fn into_buffer(self) -> Result<Buffer> {
        self.try_into_buffer().or_else(|content| {
            let mut buffer = Buffer::zeroed(content.size() as usize)?;
            content.read_at(&mut buffer, 0).map(|_| buffer)
        })
    }

    /// Copies only what is borrowed.
    pub fn to_static(&self) -> Result<Content<'static>> {
        let mut owned = Content::default();
        for (store, part) in self.parts(0..self.size()) {
            match store {
                Store::Borrowed(_) => {
                    owned.append(Content::new(store.clone(), part).into_buffer()?)
                }
                Store::Memory(buffer) => owned.push(Store::Memory(buffer.clone()), part),
                Store::Disk(disk) => owned.push(Store::Disk(disk.clone()), part),
                Store::Zeros => owned.push(Store::Zeros, part),
            }
        }
        Ok(owned)
    }

    /// The ranges between the holes.
    pub fn filled_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let runs = self.0.split(|extent| matches!(extent.store, Store::Zeros));
        runs.filter_map(|run| Some(run.first()?.range.start..run.last()?.range.end))
    }

    /// Hands all the bytes to `each`, in order.
    pub fn for_each_block<E: From<Error>>(
        &self,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut block = Vec::new();
        for (store, part) in self.parts(0..self.size()) {
            let part = Content::new(store.clone(), part);
            if let Some(bytes) = part.in_memory() {
                each(bytes)?;
                continue;
            }
            block.resize(part.size().min(BLOCK as u64) as usize, 0);
            for offset in (0..part.size()).step_by(BLOCK) {
                let size = part.read_at(&mut block, offset)?;
                each(&block[..size])?;
            }
        }
        Ok(())
    }

    #[cfg(feature = "archives")]
    pub fn sha256(&self) -> Result<[u8; 32]> {
        use sha2::Digest;
        let mut digest = sha2::Sha256::new();
        self.for_each_block(|block| {
            digest.update(block);
            Ok::<_, Error>(())
        })?;
        Ok(digest.finalize().into())
    }

    pub fn write_to(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        self.for_each_block(|block| out.write_all(block).map_err(IoFailure)).map_err(|it| it.0)
    }

    pub fn reader(&self) -> io::BufReader<ContentReader<'_>> {
        let capacity = self.size().min(BLOCK as u64 / 2) as usize;
        io::BufReader::with_capacity(capacity, self.unbuffered_reader())
    }

    pub fn unbuffered_reader(&self) -> ContentReader<'_> {
        ContentReader { content: self, position: 0 }
    }
}

struct IoFailure(io::Error);

impl From<Error> for IoFailure {
    fn from(error: Error) -> Self {
        IoFailure(io::Error::other(error))
    }
}

/// Our own errors pass through other crates inside an `io::Error`. Any other is about the data.
pub fn unreadable(what: &str, error: io::Error) -> Error {
    let damaged = |error| Error::Malformed(format!("the {what} cannot be read: {error}"));
    error.downcast().unwrap_or_else(damaged)
}

impl<'a> From<&'a [u8]> for Content<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Content::new(Store::Borrowed(bytes), 0..bytes.len() as u64)
    }
}

impl From<Buffer> for Content<'_> {
    fn from(buffer: Buffer) -> Self {
        let size = buffer.len() as u64;
        Content::new(Store::Memory(Arc::new(buffer)), 0..size)
    }
}

impl From<Vec<u8>> for Content<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Buffer::Heap(bytes).into()
    }
}

impl Deref for Loaded<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Loaded::Borrowed(bytes) => bytes,
            Loaded::Copied(buffer) => buffer,
        }
    }
}

pub struct ContentReader<'a> {
    content: &'a Content<'a>,
    position: u64,
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.content.read_at(buffer, self.position).map_err(io::Error::other)?;
        self.position += size as u64;
        Ok(size)
    }
}

impl Seek for ContentReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.content.size().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
