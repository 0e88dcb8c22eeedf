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
    /// `'static` stands for HSA's rule that the program keeps this memory as long as the reader.
    /// The runtime looks at it only during a load, and so do we.
    Lent(&'static [u8]),
    /// Only the header, unless the object is `Kind::Examinable`.
    Read(Vec<u8>),
    Unreadable(io::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A gfx1250 code object, or something that is no code object, which the rewriter will name.
    Examinable,
    /// An A0 runs it too, but no rule is known to hold for it.
    Generic,
    OtherProcessor,
}

impl Kind {
    pub fn of(bytes: &[u8]) -> Kind {
        let header = Header::parse(bytes).ok().filter(|it| it.e_machine(LittleEndian) == EM_AMDGPU);
        match header.map(|header| header.e_flags(LittleEndian) as u8) {
            Some(GFX1250) | None => Kind::Examinable,
            Some(GFX12_5_GENERIC) => Kind::Generic,
            Some(_) => Kind::OtherProcessor,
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
        Source::Lent(unsafe { std::slice::from_raw_parts(start, size) })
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
        let bytes = || {
            let (offset, size) = match part {
                Some(part) => part,
                None => (0, file.metadata()?.len()),
            };
            let header = read(offset, size.min(size_of::<Header>() as u64))?;
            if Kind::of(&header) == Kind::Examinable { read(offset, size) } else { Ok(header) }
        };
        bytes().map_or_else(Source::Unreadable, Source::Read)
    }

    pub fn bytes(&self) -> Result<&[u8], &io::Error> {
        match self {
            Source::Lent(bytes) => Ok(bytes),
            Source::Read(bytes) => Ok(bytes),
            Source::Unreadable(error) => Err(error),
        }
    }
}
