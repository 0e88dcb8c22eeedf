//! Bytes to instructions. An opcode is known by its prefix and number alone: hand-written kernels
//! leave bits at zero that LLVM takes for constants, and the hardware runs them.

use super::operand::code;
use super::tables::{
    DWORDS_BY_PREFIX, FORMAT_BY_PREFIX, FORMATS, IRREGULAR, LONG_PREFIXES, SLOTS, USED_SOURCES,
};
use super::{DPP, Field, Format, Inst, Kind, Op};

/// All that decoding finds out. It fits a register, which an `Inst` does not.
#[derive(Clone, Copy)]
#[repr(align(4))]
pub struct Shape {
    op: Op,
    dwords: u8,
    reads_scratch_base: bool,
}

impl Shape {
    /// For a dword that does not decode.
    pub const UNKNOWN: Shape = Shape::plain(Op::UNKNOWN, 1);

    const fn plain(op: Op, dwords: u8) -> Shape {
        Shape { op, dwords, reads_scratch_base: false }
    }

    /// Most instructions have the length that their prefix gives. That look-up is kept apart from
    /// the rest, since the next instruction's address waits for it.
    #[inline(always)]
    pub fn of(bytes: &[u8; 16]) -> Shape {
        let low = u128::from_le_bytes(*bytes) as u64;
        let prefix = (low as u32 >> 23) as usize;
        let Some(format) = FORMATS.get(usize::from(FORMAT_BY_PREFIX[prefix])) else {
            return Shape::UNKNOWN;
        };
        let number = low as u32 >> (format.opcode.low % 32) & u32::from(format.opcode_mask);
        let slot = SLOTS[usize::from(format.first_slot) + number as usize];
        // Only source codes 192 to 255 can add a trailer or be invalid.
        let high_codes = low & low << 1 & !(low >> 1 & format.vector_sources) & format.sources;
        if high_codes | u64::from(slot & IRREGULAR) == 0 {
            return Shape::plain(Op(slot), DWORDS_BY_PREFIX[prefix]);
        }
        // Next most common: one source that is a negative integer, a float or a literal.
        if slot & IRREGULAR == 0
            && high_codes.is_power_of_two()
            && high_codes & USED_SOURCES[usize::from(slot)] != 0
        {
            let source = (low >> (high_codes.trailing_zeros() - 7)) as u8;
            let is_literal = (u32::from(source) == code::LITERAL) & (format.literal_dwords != 0);
            if is_literal | matches!(source, 0..=208 | 240..=248) {
                return Shape::plain(Op(slot), format.dwords + u8::from(is_literal));
            }
        }
        Inst::irregular(u128::from_le_bytes(*bytes), Op(slot & !IRREGULAR), format)
            .unwrap_or(Shape::UNKNOWN)
    }

    pub fn op(self) -> Op {
        self.op
    }

    pub fn size(self) -> usize {
        4 * usize::from(self.dwords)
    }

    pub fn reads_scratch_base(self) -> bool {
        self.reads_scratch_base
    }
}

impl Inst {
    /// Decodes the instruction at the start of `bytes`. `None` if there is none, or it is cut off.
    pub fn decode(bytes: &[u8]) -> Option<Inst> {
        let window = window(bytes);
        let shape = Shape::of(&window);
        (shape.op != Op::UNKNOWN && shape.size() <= bytes.len())
            .then(|| Inst::with_shape(&window, shape))
    }

    /// `shape` must be that of `bytes`, or `Shape::UNKNOWN`.
    #[inline(always)]
    pub fn with_shape(bytes: &[u8; 16], Shape { op, dwords, reads_scratch_base }: Shape) -> Inst {
        const MASKS: [[u32; 4]; 4] =
            [[!0, !0, !0, !0], [!0, 0, 0, 0], [!0, !0, 0, 0], [!0, !0, !0, 0]];
        let (mask, all) = (&MASKS[usize::from(dwords % 4)], bytes.as_chunks().0);
        let words = std::array::from_fn(|index| u32::from_le_bytes(all[index]) & mask[index]);
        Inst { words, op, dwords, reads_scratch_base }
    }

    pub fn shape(&self) -> Shape {
        Shape { op: self.op, dwords: self.dwords, reads_scratch_base: self.reads_scratch_base }
    }

    pub(super) fn from_bits(encoding: u128) -> Option<Inst> {
        Inst::decode(&encoding.to_le_bytes())
    }

    #[inline(never)]
    fn irregular(encoding: u128, op: Op, format: &Format) -> Option<Shape> {
        let (op, format) =
            scaled(encoding).map_or((op, format), |op| (op, op.info().family.format()));
        // Opcode 0 of VOP2 is `v_illegal` only in an all-zero dword.
        if op == Op::UNKNOWN || (op == Op::V_ILLEGAL && encoding as u32 != 0) {
            return None;
        }
        let mut shape = Shape::plain(op, format.dwords);
        let inst = Inst::with_shape(&encoding.to_le_bytes(), shape);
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
                    shape.reads_scratch_base = true;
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
        shape.dwords += literal_dwords + u8::from(has_dpp);
        Some(shape)
    }
}

/// The first 16 bytes, with zeros for those that are missing.
#[inline]
pub fn window(bytes: &[u8]) -> [u8; 16] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut window = [0; 16];
        window[..bytes.len()].copy_from_slice(bytes);
        window
    })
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
