//! A wave's first vector operations have hazards of their own.

use super::{Analysis, Direction, solve};
use crate::inst::{Class, Op};
use crate::program::InstId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prologue {
    /// Any vector ALU operation. A write to MODE counts, since it is padded with them.
    VectorAlu,
    /// A vector memory operation. If it was in a clause, that clause has been dropped.
    VectorMemory,
}

/// For each block, the position from which such an operation has run on every path.
pub fn passed_from(analysis: &Analysis, kind: Prologue) -> Vec<InstId> {
    const NEVER: InstId = InstId(u32::MAX);
    let cfg = analysis.cfg();
    let first_in = |block| {
        let found = analysis.text().insts(cfg.range(block)).find(|(_, inst)| match kind {
            Prologue::VectorAlu => inst.info().class.is_vector_alu() || inst.writes_mode(),
            Prologue::VectorMemory => {
                inst.info().class == Class::Vmem && inst.op() != Op::GLOBAL_INV
            }
        });
        found.map_or(NEVER, |(id, inst)| id + inst.size())
    };
    let mut is_fresh = vec![false; cfg.len()];
    cfg.roots.iter().for_each(|&(block, _)| is_fresh[block] = true);
    let transfer = |block, is_fresh: &mut bool| *is_fresh = *is_fresh && first_in(block) == NEVER;
    let is_fresh =
        solve(cfg, Direction::Forward, is_fresh, transfer, |a, b| a | b).into_iter().enumerate();
    is_fresh.map(|(block, is_fresh)| if is_fresh { first_in(block) } else { InstId(0) }).collect()
}
