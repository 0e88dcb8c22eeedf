//! The fields of a kernel descriptor that say what a wave starts with.

use crate::elf::{Descriptor, Kernel};

const PRIVATE_SIZE: usize = 1;
const RSRC2: usize = 13;
const PROPERTIES: usize = 14;
const SCRATCH_ENABLED: u32 = 1;
const DYNAMIC_STACK: u32 = 1 << 11;

/// Whether a workgroup of `threads` fits on a processor with these VGPRs, as far as it did with the old.
pub fn still_fits(threads: u32, old: &Kernel, new: &Kernel) -> bool {
    const SIMDS: u32 = 4;
    let waves = |kernel: &Kernel| SIMDS * u32::from(1024 / kernel.descriptor().vgprs());
    waves(new) >= threads.div_ceil(32).min(waves(old))
}

pub struct Launch([u32; 16]);

impl Launch {
    pub fn of(kernel: &Kernel) -> Launch {
        let bytes = kernel.descriptor().0;
        Launch(std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index])))
    }

    pub fn private_size(&self) -> u32 {
        self.0[PRIVATE_SIZE]
    }

    pub fn user_sgprs(&self) -> u8 {
        (self.0[RSRC2] >> 1 & 63) as u8
    }

    /// How many bytes of scratch memory a lane certainly has.
    pub fn usable_scratch(&self) -> u32 {
        if self.0[RSRC2] & SCRATCH_ENABLED == 0 { 0 } else { self.private_size() }
    }

    /// How many bytes the kernel may keep data in.
    pub fn used_scratch(&self) -> u32 {
        if self.0[PROPERTIES] & DYNAMIC_STACK == 0 { self.private_size() } else { u32::MAX }
    }

    /// The descriptor, with the scratch memory of `other` if that has more.
    pub fn with_scratch_of(mut self, other: &Launch) -> Descriptor {
        if other.private_size() > self.private_size() {
            self.0[PRIVATE_SIZE] = other.private_size();
            self.0[RSRC2] |= SCRATCH_ENABLED;
        }
        Descriptor(std::array::from_fn(|index| self.0[index / 4].to_le_bytes()[index % 4]))
    }
}
