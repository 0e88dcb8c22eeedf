//! Positions in the loaded image and in the file, kept apart because they differ in every object.

use std::fmt;
use std::ops::{Add, Sub};

/// An address in the loaded image. Arithmetic wraps, as the program counter's does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub fn offset(self, distance: i64) -> Address {
        Address(self.0.wrapping_add_signed(distance))
    }

    /// Whether an instruction can start here.
    pub fn is_dword_aligned(self) -> bool {
        self.0.is_multiple_of(4)
    }

    pub fn align_up(self, alignment: u64) -> Address {
        Address(self.0.wrapping_add(self.0.wrapping_neg() % alignment))
    }
}

impl Add<u32> for Address {
    type Output = Address;

    fn add(self, size: u32) -> Address {
        self.offset(size.into())
    }
}

impl Sub for Address {
    type Output = i64;

    fn sub(self, other: Address) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A position in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileOffset(pub usize);

impl FileOffset {
    /// Where `part`, which must be borrowed from `file`, begins.
    pub fn of<T: ?Sized>(part: &T, file: &[u8]) -> FileOffset {
        FileOffset(std::ptr::from_ref(part).cast::<u8>().addr() - file.as_ptr().addr())
    }
}

impl Add<usize> for FileOffset {
    type Output = FileOffset;

    fn add(self, size: usize) -> FileOffset {
        FileOffset(self.0 + size)
    }
}
