//! Which registers hold a value that may still be read. Wherever execution leaves the unit, or
//! meets something undecoded, everything is live.

use super::{Analysis, Direction, VgprSet, solve};
use crate::inst::{Access, INDEXES_VGPRS, Inst, Sgpr};
use crate::program::{InstId, ScalarEffect, ScalarSet};

/// What is live at the end of each block before any flow: `all` where execution can leave.
fn at_exits<S: Clone + Default>(analysis: &Analysis, all: S) -> Vec<S> {
    let leaves = |block| analysis.stream.leaves(analysis.cfg().last(block));
    (0..analysis.cfg().len())
        .map(|block| if leaves(block) { all.clone() } else { S::default() })
        .collect()
}

/// The instructions of the block of `id` that come after it, last first.
fn later_in_block(analysis: &Analysis, id: InstId) -> impl Iterator<Item = InstId> {
    analysis.cfg().insts(analysis.cfg().block_of(id)).rev().take_while(move |&later| later != id)
}

/// What is live at the end of each block. `outside` is what code beyond the unit is taken to read.
pub fn scalars(analysis: &Analysis, outside: ScalarSet) -> Vec<ScalarSet> {
    let blocks = &analysis.scalar_usage().blocks;
    solve(
        analysis.cfg(),
        Direction::Backward,
        at_exits(analysis, outside),
        |block, live| *live = *live & !blocks[block].kills | blocks[block].inputs,
        |&a, &b| a | b,
    )
}

pub fn scalars_after(analysis: &Analysis, at_block_ends: &[ScalarSet], id: InstId) -> ScalarSet {
    later_in_block(analysis, id)
        .map(|later| ScalarEffect::of(&analysis.stream.inst(later)))
        .fold(at_block_ends[analysis.cfg().block_of(id)], |live, effect| {
            live & !effect.kills | effect.reads
        })
}

/// A write to a VGPR replaces only the lanes that EXEC enables, so there are two answers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LiveVgprs {
    /// Live in a lane that is enabled here.
    pub active_lanes: VgprSet,
    /// Live in some lane.
    pub any_lane: VgprSet,
}

impl LiveVgprs {
    const ALL: LiveVgprs = LiveVgprs { active_lanes: VgprSet::ALL, any_lane: VgprSet::ALL };

    fn step_back(&mut self, analysis: &Analysis, id: InstId) {
        let inst = &analysis.stream.inst(id);
        if inst.info().flags & INDEXES_VGPRS != 0 {
            *self = Self::ALL;
            return;
        }
        if changes_exec(inst) {
            self.active_lanes = self.any_lane;
        }
        let operands = analysis.vgpr_operands(id);
        for written in operands.iter().filter(|it| it.access == Access::W && !inst.has_dpp()) {
            self.active_lanes.remove(written.vgprs);
            // A matrix instruction needs every lane enabled.
            if inst.info().class.is_matrix() {
                self.any_lane.remove(written.vgprs);
            }
        }
        for read in operands.iter().filter(|operand| operand.access.reads()) {
            self.active_lanes.add(read.vgprs);
            self.any_lane.add(read.vgprs);
        }
    }
}

fn changes_exec(inst: &Inst) -> bool {
    ScalarEffect::of(inst).writes.meets(ScalarSet::of(Sgpr::EXEC, 1))
}

/// What is live at the end of each block.
pub fn vectors(analysis: &Analysis) -> Vec<LiveVgprs> {
    let cfg = analysis.cfg();
    solve(
        cfg,
        Direction::Backward,
        at_exits(analysis, LiveVgprs::ALL),
        |block, live| cfg.insts(block).rev().for_each(|id| live.step_back(analysis, id)),
        |a, b| LiveVgprs {
            active_lanes: a.active_lanes.union(&b.active_lanes),
            any_lane: a.any_lane.union(&b.any_lane),
        },
    )
}

pub fn vectors_after(analysis: &Analysis, at_block_ends: &[LiveVgprs], id: InstId) -> LiveVgprs {
    let mut live = at_block_ends[analysis.cfg().block_of(id)];
    later_in_block(analysis, id).for_each(|later| live.step_back(analysis, later));
    live
}
