//! Lends registers to a replacement. In order of preference: one whose value nothing reads, in the
//! kernel or in any function that can share its wave; one from a larger allocation; and a live one,
//! whose value is saved and restored.

use super::{Need, Reason, Sequence};
use crate::analysis::{Budget, Claims, LiveVgprs};
use crate::inst::{Flow, ScalarEffect, ScalarSet, Sgpr, VgprSet, Vgprs};
use smallvec::SmallVec;

/// Writing s102 or s103 would make a later read of the scratch base need a wait. The last are VCC.
const LENDABLE_SGPRS: [std::ops::Range<u8>; 2] = [0..102, 104..108];
/// With dynamic VGPRs, only the first block is always there.
const FIRST_VGPR_BLOCK: u16 = 16;

pub(super) const NO_VGPR: Reason = Reason {
    problem: "the fix needs spare VGPRs; none is free here, no more can be allocated, \
              and neither SGPRs nor scratch memory can save one",
    advice: "lower the kernel's VGPR use or its largest workgroup size, or recompile for gfx1250-strict",
};
const NO_SGPR: Reason =
    Reason::recompile("the fix needs spare SGPRs; none is free here, and none can be saved");

#[derive(Default)]
pub(super) struct Borrowed {
    pub claims: Claims,
    /// What must have finished before the registers are written.
    pub needs: SmallVec<[Need; 8]>,
    sgprs: ScalarSet,
    vgprs: Vec<Vgprs>,
    /// Live VGPRs that were taken all the same, and whether lanes outside EXEC are written too.
    pub saved: Vec<Vgprs>,
    pub writes_all_lanes: bool,
    /// Whether, with no interlock, a later memory operation could overtake our use of the VGPRs.
    pub may_be_overtaken: bool,
    /// Live SGPRs that were taken, which wait in the lanes of a VGPR.
    pub parked: Vec<Sgpr>,
}

impl Borrowed {
    pub fn is_any(&self) -> bool {
        !self.saved.is_empty() || !self.parked.is_empty()
    }

    fn need(&mut self, need: Need) {
        self.needs.extend((!self.needs.contains(&need)).then_some(need));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WrittenLanes {
    Active,
    All,
}

impl Sequence<'_> {
    /// `count` VGPRs, even-aligned if several, whose enabled lanes may be overwritten.
    pub fn borrow_vgprs(&mut self, count: u8) -> Result<Vgprs, Reason> {
        self.borrow_lanes(count, WrittenLanes::Active)
    }

    /// One whose every lane may be.
    pub fn borrow_whole_vgpr(&mut self) -> Result<Vgprs, Reason> {
        self.borrow_lanes(1, WrittenLanes::All)
    }

    /// The same, only if it need not be saved.
    pub fn spare_vgpr(&mut self) -> Option<Vgprs> {
        self.free_vgprs(1, WrittenLanes::Active)
    }

    pub fn spare_whole_vgpr(&mut self) -> Option<Vgprs> {
        self.free_vgprs(1, WrittenLanes::All)
    }

    fn borrow_lanes(&mut self, count: u8, lanes: WrittenLanes) -> Result<Vgprs, Reason> {
        if let Some(vgprs) = self.free_vgprs(count, lanes) {
            return Ok(vgprs);
        }
        let allocates = self.site.analysis.vgpr_usage_of_wave().allocates;
        let end = if allocates { FIRST_VGPR_BLOCK } else { self.site.budget().allocated_vgprs.0 };
        let vgprs = self.untaken_vgprs(count, end).next().ok_or(NO_VGPR)?;
        self.borrowed.saved.extend((0..count).map(|index| vgprs.at(index)));
        self.borrowed.writes_all_lanes |= lanes == WrittenLanes::All;
        Ok(self.take_vgprs(vgprs, false))
    }

    fn untaken_vgprs(&self, count: u8, end: u16) -> impl Iterator<Item = Vgprs> + use<> {
        let mut taken = VgprSet::default();
        Vgprs::visit(&self.site.inst, self.site.banks(), |_, vgprs| taken.add(vgprs));
        self.borrowed.vgprs.iter().for_each(|&vgprs| taken.add(vgprs));
        let firsts = (0..(end + 1).saturating_sub(count.into())).step_by(count.min(2).into());
        firsts
            .map(move |first| Vgprs::physical(first, count))
            .filter(move |&vgprs| !taken.meets(vgprs))
    }

    fn free_vgprs(&mut self, count: u8, lanes: WrittenLanes) -> Option<Vgprs> {
        let (site, analysis) = (self.site, self.site.analysis);
        let of_lanes = |live: LiveVgprs| {
            if lanes == WrittenLanes::All { live.any_lane } else { live.active_lanes }
        };
        let budget = site.budget();
        let launchable =
            if site.limits.keeps_launch { budget.free_vgprs } else { budget.max_vgprs };
        // What the function itself shows to be dead spares a look at all the others.
        let (own, live) = (analysis.vgpr_usage(), of_lanes(analysis.live_vgprs_at_most(site.id)));
        let allocated = match () {
            _ if own.allocates => FIRST_VGPR_BLOCK,
            _ if budget == Budget::OF_CALLEE => own.end,
            // A kernel that only seems to get here may have fewer, and is given what the patch uses.
            _ => own.end.min(launchable),
        };
        let dead = || self.untaken_vgprs(count, allocated).filter(|&vgprs| !live.meets(vgprs));
        let is_idle = |vgprs: &Vgprs| analysis.is_alone() && !own.of_memory.meets(*vgprs);
        if let Some(vgprs) = dead().find(is_idle).or_else(|| dead().next()) {
            return Some(self.take_vgprs(vgprs, is_idle(&vgprs)));
        }

        let usage = analysis.vgpr_usage_of_wave();
        let first_unused = usage.end.max(if usage.is_open {
            budget.allocated_vgprs.1
        } else {
            budget.declared_vgprs
        });
        let end = if usage.allocates { FIRST_VGPR_BLOCK } else { launchable };
        let is_unused = |vgprs: &Vgprs| vgprs.first >= first_unused;
        let live = std::cell::LazyCell::new(|| of_lanes(analysis.live_vgprs_after(site.id)));
        let is_free = |vgprs: &Vgprs| {
            (0..count).map(|it| vgprs.at(it)).all(|one| is_unused(&one) || !live.meets(one))
        };
        let granted = self.untaken_vgprs(count, budget.allocated_vgprs.0.min(end)).find(is_unused);
        let vgprs = granted
            .filter(|_| !analysis.is_alone())
            .or_else(|| self.untaken_vgprs(count, end).find(is_free))?;
        let is_idle = !usage.of_memory.meets(vgprs) && (is_unused(&vgprs) || analysis.is_alone());
        Some(self.take_vgprs(vgprs, is_idle))
    }

    fn take_vgprs(&mut self, vgprs: Vgprs, is_idle: bool) -> Vgprs {
        if !is_idle {
            [Need::VectorLoads, Need::Translations, Need::MemorySources]
                .into_iter()
                .for_each(|it| self.borrowed.need(it));
        }
        let is_matrix = self.site.inst.info().class.is_matrix();
        if is_matrix {
            self.borrowed.need(Need::VectorSlot);
        }
        // A register may be dead because a load comes next. And a counted wait for a WMMA does not
        // cover the other pipe, in which we may finish its result.
        self.borrowed.may_be_overtaken |= !is_idle || is_matrix;
        self.borrowed.vgprs.push(vgprs);
        self.borrowed.claims.vgpr_end = self.borrowed.claims.vgpr_end.max(vgprs.end());
        vgprs
    }

    /// One SGPR, or an even-aligned pair.
    pub fn borrow_sgprs(&mut self, count: u8) -> Result<Sgpr, Reason> {
        if let Some(first) = self.spare_sgprs(count) {
            return Ok(first);
        }
        // Nothing could restore a parked register after a jump.
        let least_busy =
            self.untaken_sgprs(count).min_by_key(|&first| self.waits_for(first, count));
        let first =
            least_busy.filter(|_| self.site.inst.info().flow == Flow::Next).ok_or(NO_SGPR)?;
        self.borrowed.parked.extend((first.0..first.0 + count).map(Sgpr));
        Ok(self.take_sgprs(first, count))
    }

    /// The same, only if its value need not be saved.
    pub fn spare_sgprs(&mut self, count: u8) -> Option<Sgpr> {
        let (site, set) = (self.site, |first| ScalarSet::of(first, count));
        // Asking for liveness costs more than the rest, and most kernels leave some SGPR alone.
        let is_unnamed = |first: &Sgpr| {
            site.analysis.is_alone() && *first < Sgpr::VCC && !site.may_be_used(set(*first))
        };
        let first = self.untaken_sgprs(count).find(is_unnamed).or_else(|| {
            let live = site.analysis.live_scalars_after(site.id);
            let dead = self.untaken_sgprs(count).filter(|&first| !set(first).meets(live));
            dead.min_by_key(|&first| (first >= Sgpr::VCC, self.waits_for(first, count)))
        })?;
        Some(self.take_sgprs(first, count))
    }

    /// One dead register, if need be of those that are otherwise never lent. A wave has 32 lanes,
    /// so nothing heeds the high half of EXEC.
    pub(super) fn last_free_scalar(&mut self) -> Result<Sgpr, Reason> {
        self.free_sgpr().or_else(|reason| {
            let effect = ScalarEffect::of(&self.site.inst);
            let busy =
                self.site.analysis.live_scalars_after(self.site.id) | effect.reads | effect.writes;
            let mut last = [Sgpr::M0, Sgpr(Sgpr::EXEC.0 + 1)].into_iter();
            let found = last.find(|&it| !busy.meets(ScalarSet::of(it, 1))).ok_or(reason)?;
            Ok(self.take_sgprs(found, 1))
        })
    }

    pub(super) fn free_sgpr(&mut self) -> Result<Sgpr, Reason> {
        self.spare_sgprs(1).ok_or(NO_SGPR)
    }

    pub(super) fn free_sgpr_count(&self) -> usize {
        let live = self.site.analysis.live_scalars_after(self.site.id);
        self.untaken_sgprs(1).filter(|&sgpr| !live.meets(ScalarSet::of(sgpr, 1))).count()
    }

    fn untaken_sgprs(&self, count: u8) -> impl Iterator<Item = Sgpr> + use<> {
        let effect = ScalarEffect::of(&self.site.inst);
        let mut taken = effect.reads | effect.writes | self.borrowed.sgprs;
        // In wave32 VCC is a lane mask of 32 bits, so as a pair it serves only for a jump.
        if count == 2 && self.site.inst.info().flow == Flow::Next {
            taken |= ScalarSet::of(Sgpr::VCC, 2);
        }
        let firsts = LENDABLE_SGPRS.into_iter().flatten().step_by(count.into()).map(Sgpr);
        firsts.filter(move |&first| !ScalarSet::of(first, count).meets(taken))
    }

    /// What a register may still be busy with, the longest wait first.
    fn waits_for(&self, first: Sgpr, count: u8) -> [bool; 3] {
        let usage = self.site.analysis.scalar_usage_of_wave();
        let is_foreign = self.site.analysis.waves.object.kernels.is_empty();
        [usage.loaded, usage.replayed, usage.of_vector_alu]
            .map(|it| is_foreign || it.meets(ScalarSet::of(first, count)))
    }

    fn take_sgprs(&mut self, first: Sgpr, count: u8) -> Sgpr {
        let needs = [Need::ScalarLoads, Need::Translations, Need::VectorUseOfScalars];
        for (need, _) in needs.into_iter().zip(self.waits_for(first, count)).filter(|it| it.1) {
            self.borrowed.need(need);
        }
        self.borrowed.sgprs |= ScalarSet::of(first, count);
        // The declared count always allows for VCC.
        let end = if first < Sgpr::VCC { (first.0 + count).into() } else { 0 };
        self.borrowed.claims.sgpr_end = self.borrowed.claims.sgpr_end.max(end);
        first
    }

    /// Call before changing one of the site's own scalar operands for a while.
    pub fn prepare_to_overwrite(&mut self, sgpr: Sgpr) {
        if self.waits_for(sgpr, 1)[1] {
            self.need(Need::Translations);
        }
    }
}
