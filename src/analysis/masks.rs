//! Which SGPRs have a low half of zero on every path. That half is a tensor load's multicast mask.

use super::{Analysis, Direction, solve};
use crate::inst::{Class, Field, Inst, Op, Operand, ScalarEffect, ScalarSet, Sgpr};
use crate::program::InstId;
use std::ops::Range;

/// At the start of each short block.
pub struct ZeroMasks(Vec<ScalarSet>);

impl ZeroMasks {
    pub fn new(analysis: &Analysis) -> ZeroMasks {
        let cfg = analysis.short_cfg();
        // Solved for the registers that may be nonzero, so that the answer only grows.
        let mut states = vec![ScalarSet::EMPTY; cfg.len()];
        for block in (0..cfg.len()).filter(|&block| cfg.predecessors(block).next().is_none()) {
            states[block] = ScalarSet::ALL;
        }
        cfg.roots.iter().for_each(|&(block, _)| states[block] = ScalarSet::ALL);
        let transfer = |block, nonzero: &mut ScalarSet| {
            let at_end = || across(analysis, cfg.range(block), *nonzero);
            *nonzero = if cfg.leaves(block) { ScalarSet::ALL } else { at_end() };
        };
        ZeroMasks(solve(cfg, Direction::Forward, states, transfer, |&a, &b| a | b))
    }

    pub fn is_zero(&self, analysis: &Analysis, id: InstId, sgpr: Sgpr) -> bool {
        let cfg = analysis.short_cfg();
        let block = cfg.block_of(id);
        let nonzero = across(analysis, cfg.range(block).start..id, self.0[block]);
        !analysis.function.is_opaque && !nonzero.meets(ScalarSet::of(sgpr, 1))
    }
}

fn across(analysis: &Analysis, code: Range<InstId>, nonzero: ScalarSet) -> ScalarSet {
    let writers = analysis.text().insts(code).filter(|(_, inst)| inst.may_write_scalars());
    writers.fold(nonzero, |nonzero, (_, inst)| after(nonzero, &inst))
}

fn after(nonzero: ScalarSet, inst: &Inst) -> ScalarSet {
    let written = ScalarEffect::of(inst).writes;
    if inst.info().class != Class::Salu {
        return nonzero | written;
    }
    let [to, a, b] = [Field::Sdst, Field::Src0, Field::Src1].map(|field| inst.operand(field));
    let is_zero = |operand: Operand| match operand.sgpr() {
        Some(sgpr) => !nonzero.meets(ScalarSet::of(sgpr, 1)),
        None => operand.as_u32().is_some_and(|bits| bits as u16 == 0),
    };
    let constant = |operand: Operand, test: fn(u32) -> bool| operand.as_u32().is_some_and(test);
    let gives_zero = match inst.op() {
        Op::S_MOV_B32 | Op::S_MOV_B64 | Op::S_PACK_LL_B32_B16 | Op::S_PACK_LH_B32_B16 => is_zero(a),
        Op::S_MOVK_I32 => inst.simm16() == 0,
        Op::S_PACK_HH_B32_B16 | Op::S_PACK_HL_B32_B16 => constant(a, |bits| bits >> 16 == 0),
        Op::S_AND_B32 => is_zero(a) || is_zero(b),
        Op::S_OR_B32 | Op::S_CSELECT_B32 => is_zero(a) && is_zero(b),
        Op::S_LSHL_B32 => is_zero(a) || constant(b, |count| count % 32 >= 16),
        Op::S_BITSET0_B32 => is_zero(to),
        Op::S_BITSET1_B32 => is_zero(to) && constant(a, |bit| bit % 32 >= 16),
        _ => false,
    };
    let zero = to.sgpr().filter(|_| gives_zero).map_or(ScalarSet::EMPTY, |it| ScalarSet::of(it, 1));
    (nonzero | written) & !zero
}

/// The register that holds a tensor load's mask, unless the load reads it for something else too.
pub fn sole_use_as_mask(inst: &Inst) -> ScalarSet {
    let group = |field| match inst.operand(field) {
        Operand::Scalar { first, count } => ScalarSet::of(first, count),
        _ => ScalarSet::EMPTY,
    };
    let mask =
        (inst.op() == Op::TENSOR_LOAD_TO_LDS).then(|| inst.operand(Field::Group1).sgpr()).flatten();
    mask.map_or(ScalarSet::EMPTY, |mask| {
        ScalarSet::of(mask, 1)
            & !(group(Field::Group0) | group(Field::Group2) | group(Field::Group3))
    })
}
