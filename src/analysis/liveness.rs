//! Which registers hold a value that may still be read. Wherever execution leaves the unit, or
//! meets something undecoded, everything is live.

use super::{Analysis, Direction, VgprSet, Vgprs, solve};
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

pub struct Scalars {
    effects: Vec<ScalarEffect>,
    at_block_ends: Vec<ScalarSet>,
}

impl Scalars {
    /// `outside` is what code beyond the unit is taken to read.
    pub fn new(analysis: &Analysis, outside: ScalarSet) -> Scalars {
        let cfg = analysis.cfg();
        let effects =
            analysis.stream.ids().map(|id| ScalarEffect::of(&analysis.stream.inst(id))).collect();
        let mut liveness = Scalars { effects, at_block_ends: Vec::new() };
        liveness.at_block_ends = solve(
            cfg,
            Direction::Backward,
            at_exits(analysis, outside),
            |block, live| *live = liveness.across(*live, cfg.insts(block).rev()),
            |&a, &b| a | b,
        );
        liveness
    }

    fn across(&self, live: ScalarSet, backward: impl Iterator<Item = InstId>) -> ScalarSet {
        backward
            .map(|id| &self.effects[id.index()])
            .fold(live, |live, effect| live & !effect.kills | effect.reads)
    }

    pub fn after(&self, analysis: &Analysis, id: InstId) -> ScalarSet {
        self.across(self.at_block_ends[analysis.cfg().block_of(id)], later_in_block(analysis, id))
    }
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
        let operands = || Vgprs::all_of(inst, analysis.banks(id));
        for (_, vgprs) in operands().filter(|(info, _)| info.access == Access::W && !inst.has_dpp())
        {
            self.active_lanes.remove(vgprs);
            // A matrix instruction needs every lane enabled.
            if inst.info().class.is_matrix() {
                self.any_lane.remove(vgprs);
            }
        }
        for (_, vgprs) in operands().filter(|(info, _)| info.access.reads()) {
            self.active_lanes.add(vgprs);
            self.any_lane.add(vgprs);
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
