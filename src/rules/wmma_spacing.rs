//! A WMMA runs beside later vector instructions with no full interlock, and on A0 it runs longer.
//! One that depends on it must be far enough behind, counted in vector ALU instructions.
//!
//! ```text
//! v_wmma_i32_16x16x64_iu8 v[0:7], ...      v_wmma_i32_16x16x64_iu8 v[0:7], ...
//! v_nop (4 times)                      ->  v_nop (8 times)
//! v_mov_b32 v9, v0                         v_mov_b32 v9, v0
//! ```

use super::matrix::{format, is_f8f6f4};
use super::{Rule, Trigger};
use crate::inst::{Class, Field, Inst, LDS_DMA, Modifier, Op};
use crate::patch::{Change, Outcome, Patch, Site, Step, VgprOperand};
use std::ops::ControlFlow::{Break, Continue};

pub static RULE: Rule = Rule {
    id: "wmma-spacing",
    summary: "adds the v_nop that A0 needs between a WMMA and what depends on it",
    trigger: Trigger::PatchedMatrixOps,
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    let Some(before_valu) = slots_before_valu(&site.inst) else { return Outcome::NoMatch };
    let before_wmma = before_valu + 1;
    // The result is printed first.
    let Some((result, inputs)) = site.vgpr_operands().split_first() else {
        return Outcome::NoMatch;
    };
    let mut missing = 0;
    let trap = Inst::fatal_trap();
    site.walk(
        #[inline(always)]
        |step, slots| {
            let Some(step) = step else {
                missing = missing.max(before_wmma - slots);
                return Break(());
            };
            let info = step.op.info();
            if (info.class.is_vector_alu() || info.flags & LDS_DMA != 0)
                && conflicts(&step, result, inputs)
            {
                let needed = if info.class.is_matrix() { before_wmma } else { before_valu };
                missing = missing.max(needed.saturating_sub(slots));
            }
            let slots = slots + u8::from(info.class.is_vector_alu());
            let stops = (step.op, step.simm16) == (trap.op(), trap.simm16());
            if slots + missing < before_wmma && !stops { Continue(slots) } else { Break(()) }
        },
    );
    match missing {
        0 => Outcome::NoMatch,
        _ => Patch::from(Change::Append(vec![Inst::v_nop(); missing.into()])).into(),
    }
}

/// LLVM's figures for A0. A dependent WMMA needs one more. `None` where the hardware interlocks.
fn slots_before_valu(inst: &Inst) -> Option<u8> {
    let has_8_bit_input = || {
        [Modifier::MatrixAFmt, Modifier::MatrixBFmt]
            .iter()
            .any(|&id| inst.modifier(id) <= format::BF8)
    };
    let is_slow = ["_iu8", "_iu4"].iter().any(|suffix| inst.info().mnemonic.ends_with(suffix))
        || (is_f8f6f4(inst.op()) && has_8_bit_input());
    match inst.info().class {
        // This one runs on the ordinary vector ALU.
        _ if inst.op() == Op::V_WMMA_F32_16X16X4_F32 => None,
        Class::Swmmac => Some(if is_slow { 4 } else { 2 }),
        _ => Some(if is_slow { 8 } else { 4 }),
    }
}

/// `result` and `inputs` are the WMMA's.
fn conflicts(step: &Step, result: &VgprOperand, inputs: &[VgprOperand]) -> bool {
    let info = step.op.info();
    let meets = |a: &VgprOperand, b: &VgprOperand| a.vgprs.may_overlap(b.vgprs);
    if info.class.is_matrix() {
        // The hardware orders one WMMA's accumulator and result after another's.
        let is_accumulator =
            |field| field == Field::Vdst || (info.class == Class::Wmma && field == Field::Src2);
        return step
            .vgpr_operands()
            .iter()
            .any(|it| meets(it, result) && !is_accumulator(it.field));
    }
    step.vgpr_operands().iter().any(|it| {
        meets(it, result) || (it.access.writes() && inputs.iter().any(|input| meets(it, input)))
    })
}
