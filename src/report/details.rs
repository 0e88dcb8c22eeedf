//! What a report holds only on request: every kernel, and the code before and after.

use crate::inst::Inst;
use std::sync::Arc;

/// A kernel of an object.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) entry: (u64, u64),
}

impl Kernel {
    /// Its symbol, as the input spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The address at which a launch starts it: (before, after).
    pub fn entry(&self) -> (u64, u64) {
        self.entry
    }
}

/// A run of the input's instructions, and what stands for it in the output.
#[derive(Clone, Debug)]
pub struct Change {
    pub(crate) function: Arc<str>,
    pub(crate) before: Listing,
    pub(crate) after: Listing,
}

impl Change {
    /// The symbol of the kernel or function, as the input spells it.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The input's code.
    pub fn before(&self) -> &Listing {
        &self.before
    }

    /// The output's code, without the jumps to and from a trampoline.
    pub fn after(&self) -> &Listing {
        &self.after
    }
}

/// Consecutive instructions.
#[derive(Clone, Debug)]
pub struct Listing {
    pub(crate) start: u64,
    pub(crate) bytes: Box<[u8]>,
}

impl Listing {
    /// The addresses that it covers.
    pub fn addresses(&self) -> std::ops::Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }

    /// Each instruction's address and assembly text.
    pub fn instructions(&self) -> impl Iterator<Item = (u64, String)> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let inst = Inst::decode(self.bytes.get(offset..)?)?;
            let address = self.start + offset as u64;
            offset += inst.size() as usize;
            Some((address, inst.to_string()))
        })
    }
}
