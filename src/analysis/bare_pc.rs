//! Follows a PC value to which no constant is added. Hand-written kernels use it as the base of
//! prefetches, sometimes after parking it in VGPR lanes. That does not tie them to their address.

use super::cfg::Block;
use super::{Analysis, Direction, Vgprs, solve};
use crate::inst::{Access, Field, INDEXES_VGPRS, Op};
use crate::program::{InstId, ScalarEffect, ScalarSet};
use std::collections::BTreeSet;

/// Where a part of the value may be.
#[derive(Clone, Default, PartialEq)]
struct Holders {
    scalars: ScalarSet,
    /// Physical VGPR numbers and lanes.
    lanes: BTreeSet<(u16, u32)>,
}

enum Use {
    None,
    Prefetch,
    Other,
}

/// The prefetches that use the result of `get_pc`; `None` if anything else may.
pub fn prefetches(analysis: &Analysis, get_pc: InstId) -> Option<Vec<InstId>> {
    let cfg = analysis.cfg();
    let step = |holders: &mut Holders, id| {
        let found = if holders.is_empty() { Use::None } else { holders.step(analysis, id) };
        if id == get_pc {
            holders.scalars |= ScalarEffect::of(&analysis.stream.inst(id)).writes;
        }
        found
    };
    // Most blocks have nothing to do with the value.
    let relevant = |block, holders: &Holders| {
        let matters = block == cfg.block_of(get_pc) || holders.are_named_in(analysis, block);
        cfg.insts(block).take_while(move |_| matters)
    };
    let states = solve(
        cfg,
        Direction::Forward,
        vec![Holders::default(); cfg.len()],
        |block, holders| relevant(block, holders).for_each(|id| _ = step(holders, id)),
        |a, b| Holders { scalars: a.scalars | b.scalars, lanes: &a.lanes | &b.lanes },
    );
    let mut prefetches = Vec::new();
    for (block, mut holders) in states.into_iter().enumerate() {
        for id in relevant(block, &holders) {
            match step(&mut holders, id) {
                Use::None => {}
                Use::Prefetch => prefetches.push(id),
                Use::Other => return None,
            }
        }
        if !holders.is_empty() && analysis.stream.leaves(cfg.last(block)) {
            return None;
        }
    }
    Some(prefetches)
}

impl Holders {
    fn is_empty(&self) -> bool {
        self.scalars == ScalarSet::EMPTY && self.lanes.is_empty()
    }

    fn are_named_in(&self, analysis: &Analysis, block: Block) -> bool {
        let effect = &analysis.scalar_usage().blocks[block];
        let is_named = |&(number, _): &(u16, u32)| {
            let mut operands =
                analysis.cfg().insts(block).flat_map(|id| analysis.vgpr_operands(id));
            effect.indexes_vgprs
                || operands.any(|it| it.vgprs.may_overlap(Vgprs::physical(number, 1)))
        };
        effect.named.meets(self.scalars) || self.lanes.iter().any(is_named)
    }

    fn step(&mut self, analysis: &Analysis, id: InstId) -> Use {
        let inst = &analysis.stream.inst(id);
        let effect = ScalarEffect::of(inst);
        let reads_scalar = effect.reads.meets(self.scalars);
        self.scalars = self.scalars & !effect.kills;
        let operands = || Vgprs::all_of(inst, analysis.banks(id));
        let lane = || {
            let (_, vgpr) = operands().next().filter(|(_, vgpr)| vgpr.unknown_bank.is_none())?;
            Some((vgpr.first, inst.operand(Field::Src1).as_u32()? % 32))
        };
        match inst.op() {
            Op::S_PREFETCH_INST | Op::S_PREFETCH_DATA if reads_scalar => return Use::Prefetch,
            Op::S_MOV_B32 | Op::S_MOV_B64 if reads_scalar => self.scalars |= effect.writes,
            Op::V_WRITELANE_B32 if let Some(lane) = lane() => {
                _ = if reads_scalar { self.lanes.insert(lane) } else { self.lanes.remove(&lane) };
            }
            Op::V_READLANE_B32 if let Some(lane) = lane() => {
                if self.lanes.contains(&lane) {
                    self.scalars |= effect.writes;
                }
            }
            _ if reads_scalar => return Use::Other,
            _ if self.lanes.is_empty() => {}
            _ => {
                let holds = |vgprs: Vgprs, number| vgprs.may_overlap(Vgprs::physical(number, 1));
                let mut read = operands().filter(|(info, _)| info.access.reads());
                if inst.info().flags & INDEXES_VGPRS != 0
                    || read.any(|(_, vgprs)| self.lanes.iter().any(|lane| holds(vgprs, lane.0)))
                {
                    return Use::Other;
                }
                for (_, vgprs) in operands()
                    .filter(|(info, v)| info.access == Access::W && v.unknown_bank.is_none())
                {
                    self.lanes.retain(|lane| !holds(vgprs, lane.0));
                }
            }
        }
        Use::None
    }
}
