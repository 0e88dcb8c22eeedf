//! gfx1250 instructions: decoding, encoding and printing, all driven by the tables in `isa/`.
//! Nothing here knows about addresses, files or rules.

mod decode;
mod encode;
mod info;
mod operand;
mod print;
#[rustfmt::skip]
mod tables;
#[cfg(test)]
mod tests;

pub use decode::{Shape, window};
pub use encode::Unencodable;
pub use info::*;
pub use operand::{HwReg, Operand, Sgpr, sign_extend_24};
pub use tables::{Family, Field, Modifier};

/// One instruction. It keeps its encoding, so that bits which no table explains survive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    /// Zero past the instruction's end.
    words: [u32; 4],
    op: Op,
    dwords: u8,
    reads_scratch_base: bool,
}

impl Inst {
    /// The opcode; in a dual instruction, that of the X half.
    pub fn op(&self) -> Op {
        self.op
    }

    pub fn info(&self) -> &'static OpInfo {
        self.op.info()
    }

    /// The Y half of a dual instruction.
    pub fn partner(&self) -> Option<Op> {
        let family = self.info().family.format().partner?;
        Some(family.format().op(self.bits()))
    }

    /// The encoding.
    pub fn words(&self) -> &[u32] {
        &self.words[..usize::from(self.dwords)]
    }

    /// The length in bytes.
    pub fn size(&self) -> u32 {
        4 * u32::from(self.dwords)
    }

    /// Whether a source is one of the two `src_flat_scratch_base` selectors.
    pub fn reads_scratch_base(&self) -> bool {
        self.reads_scratch_base
    }

    /// A modifier's value, or 0 if the opcode has no such modifier. A list's first element is bit 0.
    pub fn modifier(&self, id: Modifier) -> u32 {
        self.info().modifier(id).map_or(0, |modifier| gather(self.bits(), modifier.bits))
    }

    fn bits(&self) -> u128 {
        self.words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
    }

    fn bit(&self, position: Option<u8>) -> bool {
        position.is_some_and(|low| self.get(Bits { low, count: 1 }) == 1)
    }

    /// No field crosses from one dword into the next.
    fn get(&self, bits: Bits) -> u32 {
        self.words[usize::from(bits.low / 32 % 4)] >> (bits.low % 32) & bits.max()
    }

    /// The dword after the fixed part: a literal, or DPP controls.
    fn trailer(&self, index: usize) -> u32 {
        let fixed = usize::from(self.info().family.format().lookup.dwords);
        self.words.get(fixed + index).copied().unwrap_or(0)
    }
}

/// The first position, if the others follow it in order, as those of most modifiers do.
fn as_run(positions: &[u8]) -> Option<u8> {
    let first = *positions.first()?;
    positions.iter().zip(first..).all(|(&position, expected)| position == expected).then_some(first)
}

fn gather(encoding: u128, positions: &[u8]) -> u32 {
    match as_run(positions) {
        Some(low) => (encoding >> low) as u32 & ((1 << positions.len()) - 1),
        None => {
            positions.iter().rev().fold(0, |value, bit| value << 1 | (encoding >> bit & 1) as u32)
        }
    }
}

fn scatter(encoding: u128, positions: &[u8], value: u32) -> u128 {
    let put = |bits: u128, low: u8, count: usize, value: u32| {
        bits & !(((1 << count) - 1) << low) | u128::from(value) << low
    };
    match as_run(positions) {
        Some(low) => put(encoding, low, positions.len(), value),
        None => positions
            .iter()
            .zip(0..)
            .fold(encoding, |bits, (&bit, i)| put(bits, bit, 1, value >> i & 1)),
    }
}
