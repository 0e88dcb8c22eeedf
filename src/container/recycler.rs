//! Large buffers that are used again. The system takes longer to hand out fresh pages than zstd
//! takes to fill them, and a library expands to gigabytes, one bundle at a time.

use crate::error::Result;
use crate::pipeline::Buffer;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Recycler(Mutex<Vec<Buffer>>);

impl Recycler {
    fn spare(&self) -> MutexGuard<'_, Vec<Buffer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its contents are arbitrary.
    pub fn take(&self, size: usize) -> Result<Buffer> {
        let spare = self.spare().pop();
        match spare {
            Some(Buffer::Mapped(map, _)) if (size..=4 * size).contains(&map.len()) => {
                Ok(Buffer::Mapped(map, size))
            }
            // The slack, which costs nothing until it is touched, lets a larger bundle follow.
            _ => Ok(match Buffer::zeroed(size + size / 4)? {
                Buffer::Mapped(map, _) => Buffer::Mapped(map, size),
                Buffer::Heap(mut bytes) => {
                    bytes.truncate(size);
                    Buffer::Heap(bytes)
                }
            }),
        }
    }

    pub fn give(&self, buffer: Buffer) {
        // More would only be kept, since each thread works with a few at a time.
        const MAX_SPARE: usize = 16;
        let mut spare = self.spare();
        if matches!(buffer, Buffer::Mapped(..)) && spare.len() < MAX_SPARE {
            spare.push(buffer);
        }
    }

    pub fn clear(&self) {
        self.spare().clear();
    }
}
