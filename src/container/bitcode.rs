//! Whether LLVM bitcode is for our GPU, or carries code that is. Its strings lie at any bit offset,
//! so they are searched for in each of the eight.

use crate::processor::Processor;
use memchr::memmem;

/// With the start of the identification block, which LLVM writes first.
pub const MAGIC: &[u8] = b"BC\xc0\xde\x35\x14\0\0";
pub const ADVICE: &str =
    "LLVM bitcode is not machine code yet; rewrite what it is compiled and linked to";

/// The size of the bitcode that `bytes` start with. Each outer block states its own.
pub fn size(bytes: &[u8]) -> Option<usize> {
    const ENTER_BLOCK: u32 = 1;
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let next = |&at: &usize| {
        word(at).filter(|header| header & 3 == ENTER_BLOCK && header >> 16 == 0)?;
        Some(at + 8 + 4 * word(at + 4)? as usize).filter(|&end| end <= bytes.len())
    };
    std::iter::successors(Some(4), next).skip(2).last()
}

pub fn may_run(bytes: &[u8], processor: Processor) -> bool {
    let has_text = |text: &str| contains(bytes, text.bytes().map(|byte| (byte.into(), 8)));
    // An attribute's characters are six-bit chunks, whose top bit says that another follows.
    let chunks = |byte: u8| match u16::from(byte) {
        byte @ ..32 => (byte, 6),
        byte => (byte & 31 | 32 | byte >> 5 << 6, 12),
    };
    let is_compiled_for = |it: Processor| {
        contains(bytes, format!("target-cpu\0{}\0", it.name()).bytes().map(chunks))
            || memmem::find(bytes, it.architecture().as_bytes()).is_some()
    };
    if is_compiled_for(processor) || is_compiled_for(Processor::Generic) {
        return true;
    }
    // With -flto, a host's bitcode holds its bundle as an array. Only a plain one shows its ids.
    if memmem::find(bytes, b"__hipRegisterFatBinary").is_some() {
        let ids = [processor.name(), Processor::Generic.name(), "amdgpu12.5", "spirv"];
        return !has_text("__CLANG_OFFLOAD_BUNDLE__") || ids.into_iter().any(has_text);
    }
    has_text(&format!("amdhsa--{}", processor.name()))
}

/// Whether these fields, each a value and a width in bits, follow each other anywhere in `bytes`.
fn contains(bytes: &[u8], fields: impl Iterator<Item = (u16, u8)>) -> bool {
    let bits =
        fields.flat_map(|(value, width)| (0..width).map(move |bit| (value >> bit) as u8 & 1));
    let bits: Vec<_> = bits.collect();
    (0..8).any(|skipped| {
        let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
        let whole: Vec<u8> = bits[skipped..].chunks_exact(8).map(byte).collect();
        // The bits at both ends, which share a byte with other fields, tell gfx1250 from gfx1251.
        memmem::find_iter(bytes, &whole).any(|at| {
            let Some(start) = (8 * at).checked_sub(skipped) else { return false };
            let bit = |index: usize| bytes.get(index / 8).map(|byte| byte >> (index % 8) & 1);
            bits.iter().zip(start..).all(|(&wanted, index)| bit(index) == Some(wanted))
        })
    })
}
