//! The bytes behind a load. A reader is opaque, so their place is noted when it is made.

use memmap2::{Mmap, MmapOptions};
use object::LittleEndian;
use object::elf::{EM_AMDGPU, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};

type Header = FileHeader64<LittleEndian>;

const GFX1250: u8 = 0x49;
const GFX12_5_GENERIC: u8 = 0x5b;

pub enum Source {
    /// `'static` stands for HSA's rule that the program keeps this memory as long as the reader.
    /// The runtime looks at it only during a load, and so do we.
    Lent(&'static [u8]),
    Mapped(Mmap),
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

    /// An ELF file that ends where its headers say, which is all that the runtime knows of it.
    ///
    /// # Safety
    /// `start` is null, or leads to a whole file that outlasts the result.
    pub unsafe fn of_unknown_size(start: *const u8) -> Source {
        // SAFETY: by this function's contract; each size comes from the bytes before.
        let first = |size: u64| unsafe { Source::in_memory(start, size as usize) };
        let header_only = first(size_of::<Header>() as u64);
        let header = header_only.bytes().ok().and_then(|bytes| Header::parse(bytes).ok());
        let Some(&header) = header else { return header_only };

        let count = usize::from(header.e_shnum(LittleEndian));
        let table_size = count * size_of::<SectionHeader64<LittleEndian>>();
        let table_end = header.e_shoff(LittleEndian).saturating_add(table_size as u64);
        let with_table = first(table_end);
        let table =
            with_table.bytes().ok().and_then(|it| header.section_headers(LittleEndian, it).ok());
        let ranges = table.into_iter().flatten().filter_map(|it| it.file_range(LittleEndian));
        first(ranges.map(|(offset, size)| offset.saturating_add(size)).fold(table_end, u64::max))
    }

    /// Maps the file, as the runtime does: the program may close it, and nothing is read unless a
    /// load has to be examined. A `size` of 0 means the rest of the file.
    ///
    /// # Safety
    /// `descriptor` is open.
    pub unsafe fn in_file(descriptor: RawFd, offset: usize, size: usize) -> Source {
        // SAFETY: it is open, and is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let map = || {
            let rest = (file.metadata()?.len() as usize).saturating_sub(offset);
            let size = if size == 0 { rest } else { size.min(rest) };
            // SAFETY: a file that changes during a load breaks the runtime's own mapping too.
            unsafe { MmapOptions::new().offset(offset as u64).len(size).map_copy_read_only(&*file) }
        };
        map().map_or_else(Source::Unreadable, Source::Mapped)
    }

    pub fn bytes(&self) -> Result<&[u8], &io::Error> {
        match self {
            Source::Lent(bytes) => Ok(bytes),
            Source::Mapped(bytes) => Ok(bytes),
            Source::Unreadable(error) => Err(error),
        }
    }
}
