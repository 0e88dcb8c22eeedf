//! The bytes behind a reader. A reader is opaque, so they are noted when it is made.

use hotswap_boundary::reserve;
use object::LittleEndian;
use object::elf::{EM_AMDGPU, FileHeader64};
use object::read::elf::FileHeader;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;

type Header = FileHeader64<LittleEndian>;

const GFX1250: u8 = 0x49;
const GFX12_5_GENERIC: u8 = 0x5b;

pub enum Source {
    /// A gfx1250 code object, or something that is no code object, which the rewriter will name.
    Examinable(Bytes),
    /// An A0 runs it too, but no rule is known to hold for it.
    Generic,
    OtherProcessor,
    Unreadable(io::Error),
}

pub enum Bytes {
    /// `'static` stands for HSA's rule that the program keeps this memory as long as the reader.
    Lent(&'static [u8]),
    Read(Vec<u8>),
}

impl Bytes {
    pub fn get(&self) -> &[u8] {
        match self {
            Bytes::Lent(bytes) => bytes,
            Bytes::Read(bytes) => bytes,
        }
    }
}

impl Source {
    /// # Safety
    /// `start` is null, or leads to `size` bytes that outlast the result.
    pub unsafe fn in_memory(start: *const u8, size: usize) -> Source {
        if start.is_null() || isize::try_from(size).is_err() {
            return Source::Unreadable(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: by this function's contract.
        let bytes = unsafe { std::slice::from_raw_parts(start, size) };
        Source::by_header(bytes).unwrap_or(Source::Examinable(Bytes::Lent(bytes)))
    }

    /// Reads now, since the program may close the file, and leaves the file's position alone.
    /// `part` is an offset and a size.
    ///
    /// # Safety
    /// `descriptor` is open.
    pub unsafe fn in_file(descriptor: RawFd, part: Option<(u64, u64)>) -> Source {
        // SAFETY: it is open, and is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let read = |offset: u64, size: u64| -> io::Result<Vec<u8>> {
            let mut bytes = reserve(size as usize).map_err(|_| io::ErrorKind::OutOfMemory)?;
            bytes.resize(size as usize, 0);
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        let source = || {
            let (offset, size) = match part {
                Some(part) => part,
                None => (0, file.metadata()?.len()),
            };
            match Source::by_header(&read(offset, size.min(size_of::<Header>() as u64))?) {
                Some(source) => Ok(source),
                None => read(offset, size).map(Bytes::Read).map(Source::Examinable),
            }
        };
        source().unwrap_or_else(Source::Unreadable)
    }

    /// `None` unless the header shows that the rest is of no interest.
    fn by_header(bytes: &[u8]) -> Option<Source> {
        let header = Header::parse(bytes).ok()?;
        match (header.e_machine(LittleEndian), header.e_flags(LittleEndian) as u8) {
            (EM_AMDGPU, GFX1250) => None,
            (EM_AMDGPU, GFX12_5_GENERIC) => Some(Source::Generic),
            (EM_AMDGPU, _) => Some(Source::OtherProcessor),
            _ => None,
        }
    }
}
