//! gfx1250 instructions: decoding, encoding and printing, all driven by the tables in `isa/`.
//! Nothing here knows about addresses, files or rules.

mod banks;
mod decode;
mod encode;
mod info;
mod operand;
mod print;
mod scalars;
#[rustfmt::skip]
mod tables;
#[cfg(test)]
mod tests;
mod vgprs;

pub use banks::Banks;
pub use decode::{Shape, window};
pub use encode::Unencodable;
pub use info::*;
pub use operand::{HwReg, Operand, Sgpr, sign_extend_24};
pub use scalars::{ScalarEffect, ScalarSet};
pub use tables::{Family, Field, Modifier};
pub use vgprs::{VgprSet, Vgprs};

/// One instruction. It keeps its encoding, so that bits which no table explains survive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    /// Zero past the instruction's end.
    words: [u32; 4],
    shape: Shape,
}

impl Inst {
    pub const MAX_SIZE: u32 = 16;

    /// The opcode; in a dual instruction, that of the X half.
    pub fn op(&self) -> Op {
        self.shape.op()
    }

    pub fn info(&self) -> &'static OpInfo {
        self.op().info()
    }

    /// The Y half of a dual instruction.
    pub fn partner(&self) -> Option<Op> {
        let family = self.info().family.format().partner?;
        Some(family.format().op(self.bits()))
    }

    /// The encoding.
    pub fn words(&self) -> &[u32] {
        &self.words[..usize::from(self.shape.dwords())]
    }

    /// Appends the encoding.
    pub fn write_to(&self, code: &mut Vec<u8>) {
        // A copy of fixed length is much the faster.
        let end = code.len() + self.size() as usize;
        code.extend_from_slice(&self.bits().to_le_bytes());
        code.truncate(end);
    }

    /// The length in bytes.
    pub fn size(&self) -> u32 {
        4 * u32::from(self.shape.dwords())
    }

    /// Whether a source is one of the two `src_flat_scratch_base` selectors.
    pub fn reads_scratch_base(&self) -> bool {
        self.shape.reads_scratch_base()
    }

    /// A modifier's value, or 0 if the opcode has no such modifier. A list's first element is bit 0.
    #[inline]
    pub fn modifier(&self, id: Modifier) -> u32 {
        self.info().modifier(id).map_or(0, |modifier| modifier.bits.gather(&self.words))
    }

    fn bits(&self) -> u128 {
        bits_of(self.words)
    }

    fn bit(&self, position: Option<u8>) -> bool {
        position.is_some_and(|low| self.get(Bits { low, count: 1 }) == 1)
    }

    fn get(&self, bits: Bits) -> u32 {
        bits.get(&self.words)
    }

    /// The dword after the fixed part: a literal, or DPP controls.
    fn trailer(&self, index: usize) -> u32 {
        let fixed = usize::from(self.info().family.format().lookup.dwords);
        self.words.get(fixed + index).copied().unwrap_or(0)
    }
}

fn bits_of(words: [u32; 4]) -> u128 {
    words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
}

fn words_of(encoding: u128) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (encoding >> shift) as u32)
}
