//! A0 lacks the scaled conversions' modes with one scale for 16 values. They differ from those that
//! it has only in which byte of the scale operand each half of the wave takes, so the arithmetic
//! stays the hardware's own.
//!
//! ```text
//! v_cvt_scale_pk8_f16_fp8 D, S, K scale_sel:8  ->  v_cvt_scale_pk8_f16_fp8 D, S, K scale_sel:4
//!                                                  s_mov_b32 s40, exec_lo
//!                                                  s_pack_ll_b32_b16 exec_lo, exec_lo, 0
//!                                                  v_cvt_scale_pk8_f16_fp8 D, S, K
//!                                                  s_mov_b32 exec_lo, s40
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Modifier, Op, Sgpr};
use crate::patch::{Arg, Need, Outcome, Patch, Reason, Sequence, Site, Vgprs, emit};

pub static RULE: Rule = Rule {
    id: "cvt-scale-block16",
    summary: "builds scaled conversions with a block size of 16 from those with 32",
    trigger: Trigger::Ops(&CONVERSIONS),
    modes: &[("on", apply)],
};

/// Those from 8-bit floats come first.
const CONVERSIONS: [Op; 15] = [
    Op::V_CVT_SCALE_PK8_F16_FP8,
    Op::V_CVT_SCALE_PK8_BF16_FP8,
    Op::V_CVT_SCALE_PK8_F32_FP8,
    Op::V_CVT_SCALE_PK8_F16_BF8,
    Op::V_CVT_SCALE_PK8_BF16_BF8,
    Op::V_CVT_SCALE_PK8_F32_BF8,
    Op::V_CVT_SCALE_PK8_F16_FP4,
    Op::V_CVT_SCALE_PK8_BF16_FP4,
    Op::V_CVT_SCALE_PK8_F32_FP4,
    Op::V_CVT_SCALE_PK16_F16_FP6,
    Op::V_CVT_SCALE_PK16_BF16_FP6,
    Op::V_CVT_SCALE_PK16_F32_FP6,
    Op::V_CVT_SCALE_PK16_F16_BF6,
    Op::V_CVT_SCALE_PK16_BF16_BF6,
    Op::V_CVT_SCALE_PK16_F32_BF6,
];

const RESERVED: Reason = Reason {
    problem: "this scale_sel is reserved",
    advice: "correct the instruction in the kernel's source",
};

/// Makes `v_perm_b32` exchange bytes 1 and 2.
const SWAP_MIDDLE_BYTES: i32 = 0x0301_0200;

fn apply(site: &Site) -> Outcome {
    let select = site.inst.modifier(Modifier::ScaleSel);
    match (CONVERSIONS[..6].contains(&site.inst.op()), select) {
        (true, ..8) | (false, ..4) => Outcome::NoMatch,
        (true, 12..) => Outcome::Failed(RESERVED),
        (true, _) => by_halves(site, select).into(),
        // These ignore the top bit.
        (false, 8..12) => site.inst.with_modifier(Modifier::ScaleSel, select % 4).into(),
        (false, _) => with_swapped_scales(site, select % 4).into(),
    }
}

fn convert(
    site: &Site,
    code: &mut Sequence,
    select: u32,
    changes: &[(Field, Arg)],
) -> Result<(), Reason> {
    code.emit_variant(site.inst.with_modifier(Modifier::ScaleSel, select)?, changes);
    Ok(())
}

/// The second conversion redoes the half that holds the scales, so neither reads a lane that we
/// have switched off.
fn by_halves(site: &Site, select: u32) -> Result<Patch, Reason> {
    let (result, mut code) = (site.vgprs(Field::Vdst)?, site.sequence());
    let mut sources =
        [Field::Src0, Field::Src1].into_iter().filter_map(|field| site.arg(field).vgprs());
    // The second conversion must find the sources as they were.
    let held = match sources.any(|source| source.may_overlap(result)) {
        true => code.borrow_vgprs(result.count)?,
        false => result,
    };
    let changes = [(Field::Vdst, held.into())];
    let (exec, has_upper_scales) = (code.borrow_sgprs(1)?, select >= 10);
    let [all, half] = if has_upper_scales { [3, 7] } else { [4, 0] };
    convert(site, &mut code, all, &changes)?;
    emit!(code, S_MOV_B32, exec, Sgpr::EXEC);
    code.need(Need::Translations);
    match has_upper_scales {
        true => emit!(code, S_PACK_LH_B32_B16, Sgpr::EXEC, 0, Sgpr::EXEC),
        false => emit!(code, S_PACK_LL_B32_B16, Sgpr::EXEC, Sgpr::EXEC, 0),
    }
    convert(site, &mut code, half, &changes)?;
    emit!(code, S_MOV_B32, Sgpr::EXEC, exec);
    for index in (0..result.count).filter(|_| held != result) {
        emit!(code, V_MOV_B32_E32, result.at(index), held.at(index));
    }
    code.finish()
}

fn with_swapped_scales(site: &Site, select: u32) -> Result<Patch, Reason> {
    let (scales, source, mut code) =
        (site.arg(Field::Src1), site.vgprs(Field::Src0)?, site.sequence());
    let exec = code.borrow_sgprs(1)?;
    // Other lanes read the scales, so they are needed in the lanes that are off too.
    let swap = |code: &mut Sequence, to: Vgprs, from: Arg| {
        emit!(code, S_MOV_B32, exec, Sgpr::EXEC);
        code.need(Need::Translations);
        emit!(code, S_MOV_B32, Sgpr::EXEC, -1);
        let from = if from.vgprs().is_some() {
            from
        } else {
            emit!(code, V_MOV_B32_E32, to, from);
            to.into()
        };
        emit!(code, V_PERM_B32, to, from, from, SWAP_MIDDLE_BYTES);
        emit!(code, S_MOV_B32, Sgpr::EXEC, exec);
    };
    let (swapped, is_in_place) = match (code.spare_whole_vgpr(), scales.vgprs()) {
        (Some(spare), _) => (spare, false),
        (None, Some(own))
            if !own.may_overlap(source) && !own.may_overlap(site.vgprs(Field::Vdst)?) =>
        {
            (own, true)
        }
        _ => (code.borrow_whole_vgpr()?, false),
    };
    if is_in_place {
        code.need(Need::MemorySources);
    }
    swap(&mut code, swapped, scales);
    convert(site, &mut code, select, &[(Field::Src1, swapped.into())])?;
    if is_in_place {
        swap(&mut code, swapped, scales);
        code.need(Need::OwnVectorResults);
    }
    code.finish()
}
