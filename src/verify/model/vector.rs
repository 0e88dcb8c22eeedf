//! Vector ALU instructions with 32-bit operands.

use super::floats::{self, FP16_OVERFLOW_BIT, FloatFormat};
use super::{LANES, Lanes, NoResult, Result, Wave, dpp, e5m3};
use crate::inst::{Family, Field, Inst, Modifier, Op, Operand};

/// MODE's bits that let denormals through.
const F32_DENORMAL_INPUTS: u32 = 4;
const F16_DENORMAL_INPUTS: u32 = 6;
const F16_DENORMAL_RESULTS: u32 = 7;
const SIGN: u32 = 1 << 31;

/// The three sources and the old destination in one lane, and the lane's number.
struct Inputs {
    sources: [u32; 3],
    old: u32,
    lane: usize,
}

type Operation = Box<dyn Fn(Inputs) -> Result<u32>>;

impl Wave {
    pub(super) fn vector(&mut self, inst: &Inst) -> Result {
        let dword = |field| Ok(self.read(inst, field)?.first().copied().unwrap_or([0; LANES]));
        let [a, b, c, old]: [Result<Lanes>; 4] =
            [Field::Src0, Field::Src1, Field::Src2, Field::Vdst].map(dword);
        let (a, b, c, old) = (a?, b?, c?, old?);
        let named_lane = b[0] as usize % LANES;
        let operation = match inst.info().operation {
            _ if inst.partner().is_some() => return Err(NoResult::Unmodelled),
            Op::V_NOP => return Ok(()),
            Op::V_READLANE_B32 => {
                return self.write_uniform(inst, Field::Vdst, a[named_lane].into());
            }
            Op::V_WRITELANE_B32 => return self.write(inst, Field::Vdst, &[a], 1 << named_lane),
            _ => integer(inst).or_else(|| self.float(inst)).ok_or(NoResult::Unmodelled)?,
        };
        let (a, mask) =
            if inst.has_dpp() { dpp::apply(inst, &a, self.exec())? } else { (a, self.exec()) };
        let mut result = [0; LANES];
        for lane in self.active_lanes() {
            let sources = [a[lane], b[lane], c[lane]];
            result[lane] = operation(Inputs { sources, old: old[lane], lane })?;
        }
        self.write(inst, Field::Vdst, &[result], mask)
    }

    fn float(&self, inst: &Inst) -> Option<Operation> {
        let (operation, mode) = (inst.info().operation, self.mode);
        let is_set = move |bit: u32| mode >> bit & 1 == 1;
        if inst.modifier(Modifier::Clamp) == 1 {
            return e5m3_conversion(inst, self.mode_bit(FP16_OVERFLOW_BIT));
        }
        let signs = |field| {
            let info = inst.info().operand(field);
            info.is_some_and(|info| is_bit_set(inst, info.neg) || is_bit_set(inst, info.abs))
        };
        if inst.modifier(Modifier::Omod) != 0 || signs(Field::Src0) || signs(Field::Src1) {
            return None;
        }
        let single = move |bits: u32| {
            let is_flushed = f32::from_bits(bits).is_subnormal() && !is_set(F32_DENORMAL_INPUTS);
            FloatFormat::F32.decode(if is_flushed { bits & SIGN } else { bits })
        };
        let flush_f16 = move |bits: u32, allowing_bit| {
            if bits & 0x7c00 == 0 && !is_set(allowing_bit) { bits & 0x8000 } else { bits }
        };
        Some(match operation {
            // Larger integers would need MODE's rounding.
            Op::V_CVT_F32_U32 => Box::new(|Inputs { sources: [a, ..], .. }| {
                if a <= 1 << 24 { Ok((a as f32).to_bits()) } else { Err(NoResult::Unmodelled) }
            }),
            Op::V_CVT_F32_F16 => {
                let is_high = is_bit_set(inst, inst.info().operand(Field::Src0)?.half);
                let (constant, shift) = match inst.operand(Field::Src0) {
                    Operand::Special(code) => (floats::inline_constant(code), 0),
                    Operand::Vector { .. } => (None, 16 * u32::from(is_high)),
                    _ if is_high && inst.info().family == Family::Vop3 => return None,
                    _ => (None, 0),
                };
                Box::new(move |Inputs { sources: [a, ..], .. }| {
                    let half = constant.map_or(a >> shift & 0xffff, floats::to_f16);
                    Ok(floats::to_f32(
                        FloatFormat::F16.decode(flush_f16(half, F16_DENORMAL_INPUTS)),
                    ))
                })
            }
            Op::V_CVT_PK_F16_F32 => Box::new(move |Inputs { sources: [a, b, _], .. }| {
                let [low, high] = [a, b].map(single).map(|value| {
                    let saturates = is_set(FP16_OVERFLOW_BIT) && value.is_finite();
                    let limit = if saturates { floats::LARGEST_F16 } else { f64::INFINITY };
                    flush_f16(floats::to_f16(value.clamp(-limit, limit)), F16_DENORMAL_RESULTS)
                });
                Ok(high << 16 | low)
            }),
            Op::V_MINIMUM_F32 | Op::V_MAXIMUM_F32 => Box::new(move |Inputs { sources, .. }| {
                let (a, b) = (single(sources[0]), single(sources[1]));
                let takes_first = a.total_cmp(&b).is_lt() == (operation == Op::V_MINIMUM_F32);
                Ok(floats::to_f32(if a.is_nan() || (takes_first && !b.is_nan()) { a } else { b }))
            }),
            _ => return None,
        })
    }
}

fn is_bit_set(inst: &Inst, position: Option<u8>) -> bool {
    let word = |bit: u8| inst.words().get(usize::from(bit / 32));
    position.is_some_and(|bit| word(bit).is_some_and(|word| word >> (bit % 32) & 1 == 1))
}

/// The fp8 conversions, with the clamp bit set. The sign modifiers cannot matter to them.
fn e5m3_conversion(inst: &Inst, saturates: bool) -> Option<Operation> {
    let byte = 8 * inst.modifier(Modifier::ByteSel);
    let half = 16 * u32::from(is_bit_set(inst, inst.info().operand(Field::Vdst)?.half));
    Some(match inst.info().operation {
        Op::V_CVT_F32_FP8 => {
            Box::new(move |inputs| Ok(e5m3::decode(inputs.sources[0] >> byte & 0xff)))
        }
        Op::V_CVT_SR_FP8_F32 => Box::new(move |Inputs { sources: [a, seed, _], old, .. }| {
            Ok(old & !(0xff << byte) | e5m3::encode(a, Some(seed), saturates) << byte)
        }),
        Op::V_CVT_PK_FP8_F32 => Box::new(move |Inputs { sources: [a, b, _], old, .. }| {
            let [low, high] = [a, b].map(|bits| e5m3::encode(bits, None, saturates));
            Ok(old & !(0xffff << half) | (high << 8 | low) << half)
        }),
        _ => return None,
    })
}

fn integer(inst: &Inst) -> Option<Operation> {
    fn ones(count: u32) -> u32 {
        (1 << (count % 32)) - 1
    }
    // VOP3's fields for signs, halves and output scaling.
    let has_float_modifiers = matches!(inst.words(), [first, second, ..]
        if inst.info().family == Family::Vop3 && (first & 0x7f00 != 0 || second >> 27 != 0));
    let function: fn(u32, u32, u32) -> u32 =
        match (inst.info().operation, inst.modifier(Modifier::Clamp)) {
            _ if has_float_modifiers => return None,
            (Op::V_MBCNT_LO_U32_B32, 0) => {
                return Some(Box::new(|Inputs { sources: [a, b, _], lane, .. }| {
                    Ok((a & ones(lane as u32)).count_ones().wrapping_add(b))
                }));
            }
            (Op::V_MOV_B32, 0) => |a, _, _| a,
            (Op::V_AND_B32, 0) => |a, b, _| a & b,
            (Op::V_OR_B32, 0) => |a, b, _| a | b,
            (Op::V_ADD_NC_U32, 0) => |a, b, _| a.wrapping_add(b),
            (Op::V_SUB_NC_U32, 0) => |a, b, _| a.wrapping_sub(b),
            (Op::V_SUB_NC_U32, 1) => |a, b, _| a.saturating_sub(b),
            (Op::V_SUBREV_NC_U32, 0) => |a, b, _| b.wrapping_sub(a),
            (Op::V_MIN_U32, 0) => |a, b, _| a.min(b),
            (Op::V_MAX3_U32, 0) => |a, b, c| a.max(b).max(c),
            (Op::V_MAX_I32, 0) => |a, b, _| (a as i32).max(b as i32) as u32,
            (Op::V_LSHLREV_B32, 0) => |a, b, _| b.wrapping_shl(a),
            (Op::V_LSHRREV_B32, 0) => |a, b, _| b.wrapping_shr(a),
            (Op::V_ASHRREV_I32, 0) => |a, b, _| (b as i32).wrapping_shr(a) as u32,
            (Op::V_LSHL_ADD_U32, 0) => |a, b, c| a.wrapping_shl(b).wrapping_add(c),
            (Op::V_LSHL_OR_B32, 0) => |a, b, c| a.wrapping_shl(b) | c,
            (Op::V_XOR_B32, 0) => |a, b, _| a ^ b,
            (Op::V_PERM_B32, 0) => |a, b, c| {
                let bytes = (u64::from(a) << 32 | u64::from(b)).to_le_bytes();
                u32::from_le_bytes(c.to_le_bytes().map(|select| match usize::from(select) {
                    index @ ..8 => bytes[index],
                    sign @ 8..12 => (bytes[2 * (sign - 8) + 1] as i8 >> 7) as u8,
                    12 => 0,
                    _ => 0xff,
                }))
            },
            (Op::V_BFM_B32, 0) => |a, b, _| ones(a).wrapping_shl(b),
            (Op::V_BFI_B32, 0) => |a, b, c| a & b | !a & c,
            (Op::V_BFE_U32, 0) => |a, b, c| a.wrapping_shr(b) & ones(c),
            (Op::V_BFE_I32, 0) => |a, b, c| {
                let field = (a as i32).wrapping_shr(b) as u32 & ones(c);
                let is_negative = field & !(ones(c) >> 1) != 0;
                if is_negative { field | !ones(c) } else { field }
            },
            _ => return None,
        };
    Some(Box::new(move |Inputs { sources: [a, b, c], .. }| Ok(function(a, b, c))))
}
