//! On B0 the clamp bit switches three fp8 conversions to unsigned E5M3. A0 ignores it and silently
//! uses E4M3. E5M3 has five exponent bits with bias 15 and three mantissa bits; 0xfe is the largest
//! value, 0xff is NaN, and there is no sign or infinity.
//!
//! The conversions are rebuilt from integer instructions, which MODE's rounding and denormal
//! settings cannot affect, and without comparisons, which would need a lane mask.

use super::{Rule, Trigger};
use crate::inst::{Field, HwReg, Modifier, Op, Sgpr};
use crate::patch::{Arg, Outcome, Patch, Reason, Sequence, Site, Vgprs, emit};

pub static RULE: Rule = Rule {
    id: "cvt-e5m3",
    summary: "emulates the three E5M3 conversions with integer instructions",
    trigger: Trigger::Ops(&[Op::V_CVT_PK_FP8_F32, Op::V_CVT_SR_FP8_F32, Op::V_CVT_F32_FP8_E64]),
    modes: &[("on", apply)],
};

/// The f32 exponent field of 2^-14, the smallest normal E5M3 number.
const MIN_NORMAL_EXPONENT: i32 = 113;
/// That of 2^-18, half the smallest subnormal one.
const MIN_ROUNDED_EXPONENT: i32 = 109;
/// An f32 has this many more mantissa bits.
const DROPPED_BITS: i32 = 20;
const INFINITY: i32 = 0x7f80_0000;
const DECODED_NAN: i32 = 0x7fa3_d000;

fn apply(site: &Site) -> Outcome {
    if site.inst.modifier(Modifier::Clamp) == 0 { Outcome::NoMatch } else { emulate(site).into() }
}

fn emulate(site: &Site) -> Result<Patch, Reason> {
    let (mut code, result) = (site.sequence().lanewise(), site.vgprs(Field::Vdst)?);
    let temporaries = [code.borrow_vgprs(1)?, code.borrow_vgprs(1)?, code.borrow_vgprs(1)?];
    let [value, spare, _] = temporaries;
    let (source, written_lanes) = first_source(site, &mut code)?;
    let byte = site.inst.modifier(Modifier::ByteSel) as i32;

    // Sources may be the destination, so that is written last.
    let (shift, mask) = match site.inst.op() {
        Op::V_CVT_F32_FP8_E64 => {
            decode(&mut code, temporaries, source, byte);
            (0, -1)
        }
        Op::V_CVT_SR_FP8_F32 => {
            let saturates = read_overflow_mode(&mut code)?;
            encode(&mut code, temporaries, source, Some(site.arg(Field::Src1)), saturates);
            (8 * byte, 0xff)
        }
        _ => {
            const HIGH_HALF: u32 = 0b100;
            let (low, saturates) = (code.borrow_vgprs(1)?, read_overflow_mode(&mut code)?);
            encode(&mut code, [low, temporaries[1], temporaries[2]], source, None, saturates);
            encode(&mut code, temporaries, site.arg(Field::Src1), None, saturates);
            emit!(code, V_LSHL_OR_B32, value, value, 8, low);
            (if site.inst.modifier(Modifier::OpSel) & HIGH_HALF == 0 { 0 } else { 16 }, 0xffff)
        }
    };
    if shift != 0 {
        emit!(code, V_LSHLREV_B32_E32, value, shift, value);
    }
    match written_lanes {
        None if mask == -1 => emit!(code, V_MOV_B32_E32, result, value),
        None => emit!(code, V_BFI_B32, result, mask << shift, value, result),
        Some(lanes) => {
            emit!(code, V_AND_B32_E32, spare, mask << shift, lanes);
            emit!(code, V_BFI_B32, result, spare, value, result);
        }
    }
    code.finish()
}

/// The first source; with DPP, also a register that is all ones in the lanes that get written.
fn first_source(site: &Site, code: &mut Sequence) -> Result<(Arg, Option<Vgprs>), Reason> {
    let source = site.arg(Field::Src0);
    if !site.inst.has_dpp() {
        return Ok((source, None));
    }
    let (moved, written) = (code.borrow_vgprs(1)?, code.borrow_vgprs(1)?);
    emit!(code, V_MOV_B32_E32, moved, -1);
    emit!(code, V_MOV_B32_E32, written, 0);
    code.emit_with_site_dpp(Op::V_OR_B32_E32, &[written.into(), source, moved.into()]);
    code.emit_with_site_dpp(Op::V_MOV_B32_E32, &[moved.into(), source]);
    Ok((moved.into(), Some(written)))
}

/// An SGPR that is 1 if overflow gives the largest value, and 0 if it gives NaN.
fn read_overflow_mode(code: &mut Sequence) -> Result<Sgpr, Reason> {
    let saturates = code.borrow_sgprs(1)?;
    emit!(code, S_GETREG_B32, saturates, HwReg::FP16_OVERFLOW);
    Ok(saturates)
}

/// Leaves the code of `source` in the first temporary: rounded to nearest even, or with `seed`'s noise.
fn encode(
    code: &mut Sequence,
    [value, shift, t]: [Vgprs; 3],
    source: Arg,
    seed: Option<Arg>,
    saturates: Sgpr,
) {
    // Rebasing the exponent leaves a subnormal's mantissa with its leading 1. Both kinds of number
    // are then fixed-point values that differ only in how many bits are dropped.
    emit!(code, V_BFE_U32, value, source, 0, 31);
    emit!(code, V_LSHRREV_B32_E32, shift, 23, value);
    emit!(code, V_MIN_U32_E32, shift, MIN_NORMAL_EXPONENT, shift);
    emit!(code, V_SUB_NC_U32_E32, t, 1, shift);
    emit!(code, V_LSHL_ADD_U32, value, t, 23, value);
    if seed.is_some() {
        emit!(code, V_SUBREV_NC_U32_E32, t, MIN_ROUNDED_EXPONENT, shift);
        emit!(code, V_ASHRREV_I32_E32, t, 31, t);
        emit!(code, V_BFI_B32, value, t, 0, value);
    }
    emit!(code, V_SUB_NC_U32_E32, shift, MIN_NORMAL_EXPONENT + DROPPED_BITS, shift);
    emit!(code, V_MIN_U32_E32, shift, 31, shift);
    if let Some(seed) = seed {
        emit!(code, V_SUB_NC_U32_E32, t, 32, shift);
        emit!(code, V_LSHRREV_B32_E64, t, t, seed);
    } else {
        // Just under a half, and the last kept bit, which sends ties to even.
        emit!(code, V_BFE_U32, t, value, shift, 1);
        emit!(code, V_ADD_NC_U32_E32, value, value, t);
        emit!(code, V_ADD_NC_U32_E32, t, -1, shift);
        emit!(code, V_BFM_B32, t, t, 0);
    }
    emit!(code, V_ADD_NC_U32_E32, value, value, t);
    emit!(code, V_LSHRREV_B32_E32, value, shift, value);
    emit!(code, V_SUB_NC_U32_E64, t, 0xff, saturates);
    emit!(code, V_MIN_U32_E32, value, value, t);
    // A NaN has overflowed, and needs at most its last bit set.
    emit!(code, V_BFE_U32, t, source, 0, 31);
    emit!(code, V_SUB_NC_U32_E32, t, INFINITY, t);
    emit!(code, V_LSHRREV_B32_E32, t, 31, t);
    emit!(code, V_OR_B32_E32, value, value, t);
}

/// Leaves the f32 in the first temporary: the largest of a subnormal, a normal and a NaN reading,
/// each of which is too small or zero where it does not apply.
fn decode(code: &mut Sequence, [value, normal, t]: [Vgprs; 3], source: Arg, byte: i32) {
    emit!(code, V_BFE_U32, value, source, 8 * byte, 8);
    emit!(code, V_LSHL_ADD_U32, normal, value, DROPPED_BITS, (MIN_NORMAL_EXPONENT - 1) << 23);
    emit!(code, V_SUB_NC_U32_E32, t, 7, value);
    emit!(code, V_ASHRREV_I32_E32, t, 31, t);
    emit!(code, V_AND_B32_E32, normal, normal, t);
    emit!(code, V_ADD_NC_U32_E32, t, 1, value);
    emit!(code, V_BFE_I32, t, t, 8, 1);
    emit!(code, V_AND_B32_E32, t, DECODED_NAN, t);
    // The mantissa counts units of 2^-17. The conversion is exact, and the subtraction stops at 0.
    emit!(code, V_CVT_F32_U32_E32, value, value);
    emit!(code, V_SUB_NC_U32_E64, value, value, 17 << 23; Clamp = 1);
    emit!(code, V_MAX3_U32, value, value, normal, t);
}
