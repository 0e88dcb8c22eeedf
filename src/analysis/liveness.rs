//! Which registers hold a value that may still be read.

use super::waves::{ARGUMENT_SGPRS, ARGUMENT_VGPRS};
use super::{Analysis, Direction, solve};
use crate::inst::{Access, INDEXES_VGPRS, Inst, Op, ScalarEffect, ScalarSet, Sgpr, VgprSet, Vgprs};
use crate::program::InstId;
use smallvec::SmallVec;

/// A kind of register whose liveness is solved backward over the short blocks.
pub trait Live: Copy + Default + PartialEq {
    fn union(&self, other: &Self) -> Self;

    fn step_back(&mut self, analysis: &Analysis, id: InstId, inst: &Inst);

    /// The part that the calling convention lets a callee use. It only saves and restores the rest.
    fn arguments(&self) -> Self;

    /// What is live before a call or return, given what other code reads.
    fn leave(&mut self, outside: &Self) {
        *self = self.union(outside);
    }
}

/// What is live at the end of each block, short of what code outside the function reads there.
pub struct Liveness<L> {
    at_block_ends: Vec<L>,
    outside: L,
}

impl<L: Live> Liveness<L> {
    /// `outside` is what other code may read, wherever execution leaves the function.
    pub fn new(analysis: &Analysis, outside: L) -> Self {
        let (cfg, mut liveness) =
            (analysis.short_cfg(), Liveness { at_block_ends: Vec::new(), outside });
        let transfer = |block, live: &mut L| {
            *live = liveness.back(analysis, block, *live, cfg.range(block).start)
        };
        let states =
            solve(cfg, Direction::Backward, vec![L::default(); cfg.len()], transfer, L::union);
        liveness.at_block_ends = states;
        liveness
    }

    fn back(&self, analysis: &Analysis, block: usize, mut live: L, to: InstId) -> L {
        let cfg = analysis.short_cfg();
        if cfg.leaves(block) {
            let is_conventional = analysis.ends_in_conventional_call(cfg.range(block));
            live.leave(&if is_conventional { self.outside.arguments() } else { self.outside });
        }
        let insts: SmallVec<[_; 64]> = analysis.text().insts(to..cfg.range(block).end).collect();
        // A word that does not decode fails the rewrite, or becomes a trap.
        let decoded = insts.iter().rev().filter(|it| it.1.op() != Op::UNKNOWN);
        decoded.for_each(|(id, inst)| live.step_back(analysis, *id, inst));
        live
    }

    pub fn before(&self, analysis: &Analysis, id: InstId) -> L {
        let block = analysis.short_cfg().block_of(id);
        self.back(analysis, block, self.at_block_ends[block], id)
    }

    pub fn after(&self, analysis: &Analysis, id: InstId) -> L {
        let block = analysis.short_cfg().block_of(id);
        self.back(analysis, block, self.at_block_ends[block], id + analysis.text().inst(id).size())
    }

    /// What the function reads of that which other code leaves: at its entries, and after its calls.
    pub fn inputs(&self, analysis: &Analysis) -> L {
        let cfg = analysis.short_cfg();
        let after_calls =
            (0..cfg.len()).filter(|&block| cfg.leaves(block)).map(|it| self.at_block_ends[it]);
        let at_entries = self.at_called_entries(analysis);
        let is_conventional = analysis.waves.keeps_convention(analysis.index);
        let at_entries = if is_conventional { at_entries.arguments() } else { at_entries };
        after_calls.fold(at_entries, |all, live| all.union(&live))
    }

    pub fn at_called_entries(&self, analysis: &Analysis) -> L {
        let entries = analysis.called_entries().map(|id| self.before(analysis, id));
        entries.fold(L::default(), |all, live| all.union(&live))
    }
}

impl Live for ScalarSet {
    fn union(&self, other: &Self) -> Self {
        *self | *other
    }

    fn arguments(&self) -> Self {
        let others = ScalarSet::of(Sgpr(ARGUMENT_SGPRS), Sgpr::VCC.0 - ARGUMENT_SGPRS);
        *self & !others
    }

    fn step_back(&mut self, _: &Analysis, _: InstId, inst: &Inst) {
        let effect = ScalarEffect::of(inst);
        *self = *self & !effect.kills | effect.reads;
    }
}

/// Scalar registers, where a tensor load does not count as reading its multicast mask.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct BesideMasks(pub ScalarSet);

impl Live for BesideMasks {
    fn union(&self, other: &Self) -> Self {
        BesideMasks(self.0 | other.0)
    }

    fn arguments(&self) -> Self {
        BesideMasks(self.0.arguments())
    }

    fn step_back(&mut self, analysis: &Analysis, id: InstId, inst: &Inst) {
        let mask = super::masks::sole_use_as_mask(inst) & !self.0;
        self.0.step_back(analysis, id, inst);
        self.0 = self.0 & !mask;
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
    pub fn in_all_lanes(vgprs: VgprSet) -> LiveVgprs {
        LiveVgprs { active_lanes: vgprs, any_lane: vgprs }
    }
}

impl Live for LiveVgprs {
    fn union(&self, other: &Self) -> Self {
        LiveVgprs {
            active_lanes: self.active_lanes.union(&other.active_lanes),
            any_lane: self.any_lane.union(&other.any_lane),
        }
    }

    fn arguments(&self) -> Self {
        let mut arguments = VgprSet::default();
        arguments.add(Vgprs::physical(0, ARGUMENT_VGPRS));
        LiveVgprs {
            active_lanes: self.active_lanes.intersection(&arguments),
            any_lane: self.any_lane.intersection(&arguments),
        }
    }

    /// A callee may come back with other lanes enabled.
    fn leave(&mut self, outside: &Self) {
        *self = LiveVgprs::in_all_lanes(self.any_lane).union(outside);
    }

    fn step_back(&mut self, analysis: &Analysis, id: InstId, inst: &Inst) {
        if inst.info().flags & INDEXES_VGPRS != 0 {
            *self = Self::in_all_lanes(VgprSet::ALL);
            return;
        }
        if ScalarEffect::of(inst).writes.meets(ScalarSet::of(Sgpr::EXEC, 1)) {
            self.active_lanes = self.any_lane;
        }
        let banks = analysis.banks(id);
        Vgprs::visit(inst, banks, |info, written| {
            if info.access == Access::W && !inst.has_dpp() {
                self.active_lanes.remove(written);
                // A matrix instruction needs every lane enabled.
                if inst.info().class.is_matrix() {
                    self.any_lane.remove(written);
                }
            }
        });
        Vgprs::visit(inst, banks, |info, read| {
            if info.access.reads() {
                self.active_lanes.add(read);
                self.any_lane.add(read);
            }
        });
    }
}
