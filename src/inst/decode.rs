//! Bytes to instructions. An opcode is known by its prefix and number alone: hand-written kernels
//! leave bits at zero that LLVM takes for constants, and the hardware runs them.

use super::operand::code;
use super::tables::{DWORDS_BY_PREFIX, FORMAT_BY_PREFIX, FORMATS, IRREGULAR, LONG_PREFIXES, SLOTS};
use super::{DPP, Field, Format, Inst, Kind, Op};

impl Inst {
    /// Decodes the instruction at the start of `bytes`. `None` if there is none, or it is cut off.
    #[inline(always)]
    pub fn decode(bytes: &[u8]) -> Option<Inst> {
        let encoding = match bytes.first_chunk() {
            Some(chunk) => u128::from_le_bytes(*chunk),
            None => zero_extended(bytes),
        };
        Self::from_bits(encoding).filter(|inst| inst.size() as usize <= bytes.len())
    }

    /// A stand-in for a dword that does not decode.
    pub fn unknown(word: u32) -> Inst {
        Self::cut(word.into(), Op::UNKNOWN, 1)
    }

    /// Most instructions have the length that their prefix gives. That look-up is kept apart from
    /// the rest, since the next instruction's address waits for it.
    #[inline(always)]
    pub(super) fn from_bits(encoding: u128) -> Option<Inst> {
        let (low, first) = (encoding as u64, encoding as u32);
        let prefix = (first >> 23) as usize;
        let format = FORMATS.get(usize::from(FORMAT_BY_PREFIX[prefix]))?;
        let number = first >> (format.opcode.low % 32) & format.opcode.max();
        let slot = SLOTS[usize::from(format.first_slot) + number as usize];
        // Only source codes 192 to 255 can add a trailer or be invalid.
        let high_codes = low & low << 1 & !(low >> 1 & format.vector_sources) & format.sources;
        if high_codes | u64::from(slot & IRREGULAR) == 0 {
            return Some(Self::cut(encoding, Op(slot), DWORDS_BY_PREFIX[prefix]));
        }
        Self::irregular(encoding, Op(slot & !IRREGULAR), format)
    }

    fn irregular(encoding: u128, op: Op, format: &Format) -> Option<Inst> {
        let (op, format) =
            scaled(encoding).map_or((op, format), |op| (op, op.info().family.format()));
        // Opcode 0 of VOP2 is `v_illegal` only in an all-zero dword.
        if op == Op::UNKNOWN || (op == Op::V_ILLEGAL && encoding as u32 != 0) {
            return None;
        }
        let mut inst = Self::cut(encoding, op, format.dwords);
        let second = inst.partner().map_or(&[][..], |op| op.info().operands);

        let (mut literal_dwords, mut has_dpp, mut unused_sources) = (0, false, format.sources);
        for operand in op.info().operands.iter().chain(second) {
            unused_sources &= !(operand.bits.mask() as u64);
            let wanted = match inst.get(operand.bits) {
                _ if operand.kind == Kind::Literal => inst.width(operand),
                _ if !operand.kind.is_source() => continue,
                code::LITERAL if format.literal_dwords >= 1 => 1,
                code::LITERAL64 if format.literal_dwords >= 2 => 2,
                code::DPP8 | code::DPP8_FETCH_INACTIVE | code::DPP16
                    if operand.field == Field::Src0 && op.info().flags & DPP != 0 =>
                {
                    has_dpp = true;
                    continue;
                }
                code::SCRATCH_BASE_LO | code::SCRATCH_BASE_HI => {
                    inst.reads_scratch_base = true;
                    continue;
                }
                ..=208 | 235..=238 | 240..=248 | code::SCC | code::FIRST_VGPR.. => continue,
                _ => return None,
            };
            // All operands share one literal.
            if literal_dwords != 0 && literal_dwords != wanted {
                return None;
            }
            literal_dwords = wanted;
        }
        if (has_dpp && literal_dwords != 0)
            || marks_trailer(encoding as u64, unused_sources, format)
        {
            return None;
        }
        let dwords = format.dwords + literal_dwords + u8::from(has_dpp);
        Some(Inst {
            reads_scratch_base: inst.reads_scratch_base,
            ..Self::cut(encoding, op, dwords)
        })
    }

    #[inline(always)]
    fn cut(encoding: u128, op: Op, dwords: u8) -> Inst {
        const MASKS: [u128; 4] = [u128::MAX, u128::MAX >> 96, u128::MAX >> 64, u128::MAX >> 32];
        let kept = encoding & MASKS[usize::from(dwords % 4)];
        let words = [0, 32, 64, 96].map(|shift| (kept >> shift) as u32);
        Inst { words, op, dwords, reads_scratch_base: false }
    }
}

#[cold]
fn zero_extended(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// The opcode, if this is a scale prefix followed by a WMMA that takes one.
fn scaled(encoding: u128) -> Option<Op> {
    let (_, family) = LONG_PREFIXES.iter().find(|(prefix, _)| *prefix == encoding as u32 >> 16)?;
    let op = family.format().op(encoding);
    let second_prefix = |bits: u128| (bits >> 88) as u8;
    (op != Op::UNKNOWN && second_prefix(encoding) == second_prefix(op.info().template))
        .then_some(op)
}

/// Whether one of `sources` asks for a trailer. In a field that the opcode does not use, nobody
/// knows if the hardware would fetch one, so the instruction's length is unknown.
fn marks_trailer(low: u64, mut sources: u64, format: &Format) -> bool {
    while sources != 0 {
        let top_bit = sources.trailing_zeros();
        let mask = if format.vector_sources >> top_bit & 1 == 1 { 511 } else { 255 };
        let source = (low >> (top_bit - 7)) as u32 & mask;
        if let code::DPP8
        | code::DPP8_FETCH_INACTIVE
        | code::DPP16
        | code::LITERAL64
        | code::LITERAL = source
        {
            return true;
        }
        sources &= sources - 1;
    }
    false
}
