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
use crate::inst::{Class, INTEGER_MATRIX, Modifier, Op};
use crate::patch::{Demand, Outcome, Patch, PatchKind, Site};

pub static RULE: Rule = Rule {
    id: "wmma-spacing",
    summary: "adds the v_nop that A0 needs between a WMMA and what depends on it",
    trigger: Trigger::PatchedMatrixOps,
    modes: &[("on", apply)],
};

/// These are LLVM's figures for A0.
fn apply(site: &Site) -> Outcome {
    let inst = &site.inst;
    let has_8_bit_input = || {
        [Modifier::MatrixAFmt, Modifier::MatrixBFmt]
            .iter()
            .any(|&id| inst.modifier(id) <= format::BF8)
    };
    let is_slow =
        inst.info().flags & INTEGER_MATRIX != 0 || (is_f8f6f4(inst.op()) && has_8_bit_input());
    let slots = match (inst.info().class, is_slow) {
        // This one runs on the ordinary vector ALU, with its interlocks.
        _ if inst.op() == Op::V_WMMA_F32_16X16X4_F32 => return Outcome::NoMatch,
        (Class::Swmmac, false) => 2,
        (Class::Swmmac, true) | (_, false) => 4,
        (_, true) => 8,
    };
    Patch::from(PatchKind::Demand(Demand::Slots(slots))).into()
}
