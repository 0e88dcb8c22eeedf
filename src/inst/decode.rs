//! Bytes to instructions. An opcode is known by its prefix and number alone: hand-written kernels
//! leave bits at zero that LLVM takes for constants, and the hardware runs them.

use super::operand::code;
use super::tables::{BY_PREFIX, IRREGULAR, LITERAL_SOURCES, LONG_PREFIXES, SOURCE_STARTS};
use super::{DPP, Family, Field, Inst, Kind, Op};

/// The size without a trailer, which the ninth bit of the prefix never changes.
static SIZE_BY_TOP_BYTE: [u8; 256] = {
    let (mut sizes, mut byte) = ([0; 256], 0);
    while byte < sizes.len() {
        assert!(BY_PREFIX[2 * byte].dwords == BY_PREFIX[2 * byte + 1].dwords);
        sizes[byte] = 4 * BY_PREFIX[2 * byte].dwords;
        byte += 1;
    }
    sizes
};

/// All that decoding finds out, in one word: the size in the low byte, in bit 15 whether it reads
/// the scratch base, and above that the opcode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(u32);

impl Shape {
    /// For a dword that does not decode.
    pub const UNKNOWN: Shape = Shape::plain(Op::UNKNOWN, 1);
    const READS_SCRATCH_BASE: u32 = 1 << 15;
    /// More than any `index`.
    pub const INDICES: usize = 2 * Op::COUNT.next_power_of_two();

    pub(super) const fn plain(op: Op, dwords: u8) -> Shape {
        Shape((op.0 as u32) << 16 | (4 * dwords) as u32)
    }

    #[inline(always)]
    pub fn of(bytes: &[u8; 16]) -> Shape {
        Shape::with_size(bytes).0
    }

    /// The next instruction's address waits for the size. So the usual case takes it from one small
    /// table and returns it apart, and leaves the rest to a branch that is seldom taken.
    #[inline(always)]
    pub fn with_size(bytes: &[u8; 16]) -> (Shape, usize) {
        const FIRST_ODD_CODE: u32 = 209;
        let low = u128::from_le_bytes(*bytes) as u64;
        let size = usize::from(SIZE_BY_TOP_BYTE[(low as u32 >> 24) as usize]);
        let lookup = &BY_PREFIX[(low as u32 >> 23) as usize];
        let slot = lookup.slot((low as u32).wrapping_shr(lookup.opcode_shift.into()));
        let regular = |size: usize| (Shape::plain(Op(slot), size as u8 / 4), size);
        if !lookup.sources.any_is_odd(low) && slot & IRREGULAR == 0 {
            return regular(size);
        }
        std::hint::cold_path();
        let odd = scalar_codes_from(FIRST_ODD_CODE, low) & lookup.sources.top_bits;
        let allowed = LITERAL_SOURCES.get(usize::from(slot)).unwrap_or(&0);
        if odd != 0 && odd & !(scalar_codes_from(code::LITERAL, low) & allowed) == 0 {
            return regular(size + 4);
        }
        let shape = Shape::of_unusual(bytes, Op(slot & !IRREGULAR));
        (shape, shape.size())
    }

    /// The same, with only `available` bytes before the end of the code.
    #[inline(always)]
    pub fn within(bytes: &[u8; 16], available: usize) -> (Shape, usize) {
        let (shape, size) = Shape::with_size(bytes);
        if size > available {
            std::hint::cold_path();
            return (Shape::UNKNOWN, 4);
        }
        (shape, size)
    }

    #[inline(never)]
    fn of_unusual(bytes: &[u8; 16], op: Op) -> Shape {
        Inst::shape_by_operands(u128::from_le_bytes(*bytes), op).unwrap_or(Shape::UNKNOWN)
    }

    pub fn op(self) -> Op {
        Op((self.0 >> 16) as u16)
    }

    pub(super) fn dwords(self) -> u8 {
        self.0 as u8 / 4
    }

    pub fn size(self) -> usize {
        usize::from(self.0 as u8)
    }

    pub fn reads_scratch_base(self) -> bool {
        self.0 & Self::READS_SCRATCH_BASE != 0
    }

    /// Twice the opcode's index, and one more if it reads the scratch base.
    pub fn index(self) -> usize {
        (self.0 >> 15) as usize % Self::INDICES
    }
}

impl Inst {
    /// Decodes the instruction at the start of `bytes`. `None` if there is none, or it is cut off.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Inst> {
        let window = window(bytes);
        let shape = Shape::of(&window);
        let is_whole = shape.op() != Op::UNKNOWN && shape.size() <= bytes.len();
        is_whole.then(|| Inst::with_shape(&window, shape))
    }

    /// `shape` must be that of `bytes`, or `Shape::UNKNOWN`.
    #[inline(always)]
    pub fn with_shape(bytes: &[u8; 16], shape: Shape) -> Inst {
        const MASKS: [[u32; 4]; 4] =
            [[!0, !0, !0, !0], [!0, 0, 0, 0], [!0, !0, 0, 0], [!0, !0, !0, 0]];
        let (mask, all) = (&MASKS[usize::from(shape.dwords() % 4)], bytes.as_chunks().0);
        let words = std::array::from_fn(|index| u32::from_le_bytes(all[index]) & mask[index]);
        Inst { words, shape }
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    pub(super) fn from_bits(encoding: u128) -> Option<Inst> {
        Inst::decode(&encoding.to_le_bytes())
    }

    fn shape_by_operands(encoding: u128, op: Op) -> Option<Shape> {
        let op = scaled(encoding).unwrap_or(op);
        let format = op.info().family.format();
        // Both halves of a scaled WMMA have the sources of VOP3P, and nearly always plain ones.
        let is_plain = |half: u128| !Family::Vop3p.format().lookup.sources.any_is_odd(half as u64);
        if format.lookup.dwords == 4 && is_plain(encoding) && is_plain(encoding >> 64) {
            return Some(Shape::plain(op, 4));
        }
        // Opcode 0 of VOP2 is `v_illegal` only in an all-zero dword.
        if op == Op::UNKNOWN || (op == Op::V_ILLEGAL && encoding as u32 != 0) {
            return None;
        }
        let inst =
            Inst::with_shape(&encoding.to_le_bytes(), Shape::plain(op, format.lookup.dwords));
        let mut flags = 0;
        let second = inst.partner().map_or(&[][..], |op| op.info().operands);

        let (mut literal_dwords, mut has_dpp, mut unused_sources) =
            (0, false, format.lookup.sources.top_bits);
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
                    flags = Shape::READS_SCRATCH_BASE;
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
        if (has_dpp && literal_dwords != 0) || marks_trailer(encoding as u64, unused_sources) {
            return None;
        }
        let dwords = format.lookup.dwords + literal_dwords + u8::from(has_dpp);
        Some(Shape(Shape::plain(op, dwords).0 | flags))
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
fn marks_trailer(low: u64, sources: u64) -> bool {
    if scalar_codes_from(code::DPP8, low) & sources == 0 {
        return false;
    }
    let holds =
        |code: u32| scalar_codes_from(code, low) & !scalar_codes_from(code + 1, low) & sources != 0;
    [code::DPP8, code::DPP8_FETCH_INACTIVE, code::DPP16, code::LITERAL64, code::LITERAL]
        .into_iter()
        .any(holds)
}

/// Tests every place where some family has a source, all at once, for a code from `least` to 255.
/// Bit 7 of a place answers for an 8-bit field, and bit 8 for a 9-bit one, which may name a VGPR.
#[inline(always)]
fn scalar_codes_from(least: u32, low: u64) -> u64 {
    let carries = (low & (SOURCE_STARTS * 0x7f)) + SOURCE_STARTS * u64::from(256 - least);
    let in_range = carries & low & (SOURCE_STARTS << 7);
    in_range | in_range << 1 & !low
}
