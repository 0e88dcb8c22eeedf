//! Zeroed memory for an output. Touching fresh 4 KiB pages takes longer than copying a file into
//! them, so a large buffer asks for huge pages.

use crate::error::{Error, Result};
use memmap2::MmapMut;
use std::ops::{Deref, DerefMut};

const HUGE_PAGE: usize = 2 << 20;

pub enum Buffer {
    Heap(Vec<u8>),
    Mapped(MmapMut, usize),
}

impl Buffer {
    pub fn zeroed(size: usize) -> Result<Buffer> {
        if size < HUGE_PAGE / 2 {
            return Ok(Buffer::Heap(vec![0; size]));
        }
        let whole = size.next_multiple_of(HUGE_PAGE);
        let map = MmapMut::map_anon(whole).map_err(|_| Error::OutOfMemory(size))?;
        // This is only advice; without it the rewrite is slower.
        #[cfg(target_os = "linux")]
        {
            // A loader keeps thousands of outputs, so a last page that is largely waste stays small.
            let huge = if whole - size <= size / 8 { whole } else { whole - HUGE_PAGE };
            let _ = map.advise_range(memmap2::Advice::HugePage, 0, huge);
        }
        Ok(Buffer::Mapped(map, size))
    }

    pub fn into_vec(self) -> Vec<u8> {
        match self {
            Buffer::Heap(bytes) => bytes,
            mapped => mapped.to_vec(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Buffer::Heap(bytes) => bytes,
            Buffer::Mapped(map, size) => &map[..*size],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Buffer::Heap(bytes) => bytes,
            Buffer::Mapped(map, size) => &mut map[..*size],
        }
    }
}
