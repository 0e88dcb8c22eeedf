//! Lends registers to a replacement. In order of preference: one that is dead at the site, one in
//! the unused rest of the allocation, one from a larger allocation, and for an SGPR a live one
//! whose value waits in a VGPR lane.

use super::{Reason, Sequence, Vgprs, emit, wait_alu};
use crate::analysis::{LiveVgprs, VgprSet};
use crate::inst::{Flow, Op, Sgpr};
use crate::program::{ScalarEffect, ScalarSet};

/// Writing s102 or s103 would make a later read of the scratch base need a wait.
const LENDABLE_SGPRS: [std::ops::Range<u8>; 2] = [0..102, 104..106];
/// With dynamic VGPRs, only the first block is always there.
const FIRST_VGPR_BLOCK: u16 = 16;

const NO_VGPR: Reason = Reason {
    problem: "the fix needs spare VGPRs; none is free here, and no more can be allocated",
    advice: "lower the kernel's VGPR use or its largest workgroup size, or recompile for gfx1250-strict",
};
const NO_SGPR: Reason =
    Reason::recompile("the fix needs spare SGPRs; none is free here, nor a VGPR to park one in");

/// What all the kernels that can reach a unit have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    pub is_known: bool,
    /// No kernel, and nothing that it calls, uses a VGPR from here up.
    pub first_unused_vgpr: u16,
    /// The same for SGPRs.
    pub first_unused_sgpr: u16,
    /// The most VGPRs with which each kernel can still launch.
    pub max_vgprs: u16,
    pub may_run_in_cluster: bool,
}

/// One past the highest register that patches have borrowed; 0 for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub sgpr_end: u16,
    pub vgpr_end: u16,
}

impl Claims {
    pub fn max(self, other: Claims) -> Claims {
        Claims {
            sgpr_end: self.sgpr_end.max(other.sgpr_end),
            vgpr_end: self.vgpr_end.max(other.vgpr_end),
        }
    }
}

#[derive(Default)]
pub struct Borrowed {
    pub claims: Claims,
    sgprs: ScalarSet,
    vgprs: Vec<Vgprs>,
    /// The VGPR in whose lanes live SGPRs wait, and those SGPRs by lane.
    parked: Option<(Vgprs, Vec<Sgpr>)>,
}

impl Sequence<'_> {
    /// `count` VGPRs, even-aligned if several, whose enabled lanes may be overwritten.
    pub fn borrow_vgprs(&mut self, count: u8) -> Result<Vgprs, Reason> {
        self.borrow_dead_vgprs(count, |live| live.active_lanes)
    }

    fn borrow_dead_vgprs(
        &mut self,
        count: u8,
        lanes: fn(LiveVgprs) -> VgprSet,
    ) -> Result<Vgprs, Reason> {
        let (site, usage) = (self.site, self.site.analysis().vgpr_usage());
        let live = lanes(site.analysis().live_vgprs_after(site.id));
        let mut taken = VgprSet::default();
        site.vgpr_operands()
            .iter()
            .map(|operand| operand.vgprs)
            .chain(self.borrowed.vgprs.iter().copied())
            .for_each(|v| taken.add(v));
        let below = |end: u16| {
            let firsts = (0..(end + 1).saturating_sub(count.into())).step_by(count.min(2).into());
            firsts.map(|first| Vgprs::physical(first, count)).filter(|&vgprs| !taken.meets(vgprs))
        };
        let allocated = if usage.allocates { FIRST_VGPR_BLOCK } else { usage.end };
        let dead = || below(allocated).filter(|&vgprs| !live.meets(vgprs));
        let needs_no_wait =
            |vgprs: &Vgprs| !site.analysis().has_company() && !usage.of_memory.meets(*vgprs);

        let (vgprs, is_idle) = match dead().find(needs_no_wait).or_else(|| dead().next()) {
            Some(vgprs) => (vgprs, needs_no_wait(&vgprs)),
            None => {
                let budget = site.budget().filter(|_| !usage.allocates).ok_or(NO_VGPR)?;
                let is_unused =
                    |vgprs: Vgprs| vgprs.first >= budget.first_unused_vgpr.max(usage.end);
                let is_free = |&vgprs: &Vgprs| {
                    (vgprs.first..vgprs.end()).all(|number| {
                        let one = Vgprs::physical(number, 1);
                        is_unused(one) || !live.meets(one)
                    })
                };
                let vgprs = below(budget.max_vgprs).find(is_free).ok_or(NO_VGPR)?;
                (vgprs, is_unused(vgprs) || needs_no_wait(&vgprs))
            }
        };
        if !is_idle {
            self.wait_once(Op::S_WAIT_LOADCNT_DSCNT, 0);
            self.drain_translations();
            self.wait_once(Op::S_WAIT_ALU, wait_alu::MEMORY_SOURCES);
        }
        self.borrowed.vgprs.push(vgprs);
        self.borrowed.claims.vgpr_end = self.borrowed.claims.vgpr_end.max(vgprs.end());
        Ok(vgprs)
    }

    /// One SGPR, or an even-aligned pair.
    pub fn borrow_sgprs(&mut self, count: u8) -> Result<Sgpr, Reason> {
        let (site, usage) = (self.site, self.site.analysis().scalar_usage());
        let effect = ScalarEffect::of(&site.inst);
        let taken = effect.reads | effect.writes | self.borrowed.sgprs;
        let set = |first| ScalarSet::of(first, count);
        let firsts = || LENDABLE_SGPRS.into_iter().flatten().step_by(count.into()).map(Sgpr);
        let candidates = || firsts().filter(|&first| !set(first).meets(taken));
        // What a register may still be busy with, the longest wait first.
        let busy = |first| {
            [usage.loaded, usage.replayed, usage.of_vector_alu]
                .map(|users| site.analysis().has_company() || users.meets(set(first)))
        };
        // Asking for liveness costs more than the rest, and most kernels leave some SGPR alone.
        let never_named = candidates().find(|&first| !site.may_be_used(set(first)));
        let above_all_kernels = || {
            let first_unused = site.budget()?.first_unused_sgpr;
            candidates()
                .find(|&first| u16::from(first.0) >= first_unused && !set(first).meets(usage.named))
        };
        let dead = || {
            let live = site.analysis().live_scalars_after(site.id);
            candidates().filter(|&first| !set(first).meets(live)).min_by_key(|&first| busy(first))
        };

        let (first, waits, must_park) = if let Some(first) = never_named {
            (first, [false; 3], false)
        } else if let Some(first) = dead() {
            (first, busy(first), false)
        } else if let Some(first) = above_all_kernels() {
            (first, [false; 3], false)
        } else {
            // Nothing could restore a parked register after a jump.
            let first = candidates()
                .min_by_key(|&first| busy(first))
                .filter(|_| site.inst.info().flow == Flow::Next);
            first.map(|first| (first, busy(first), true)).ok_or(NO_SGPR)?
        };
        let [is_loaded, is_replayed, is_of_vector_alu] = waits;
        if is_loaded {
            self.wait_once(Op::S_WAIT_KMCNT, 0);
        }
        if is_replayed {
            self.drain_translations();
        }
        if is_of_vector_alu {
            self.wait_once(Op::S_WAIT_ALU, wait_alu::VECTOR_USE_OF_SCALARS);
        }
        if must_park {
            (first.0..first.0 + count).try_for_each(|number| self.park(Sgpr(number)))?;
        }
        self.borrowed.sgprs |= set(first);
        self.borrowed.claims.sgpr_end = self.borrowed.claims.sgpr_end.max((first.0 + count).into());
        Ok(first)
    }

    /// Call before changing one of the site's own scalar operands for a while.
    pub fn prepare_to_overwrite(&mut self, sgpr: Sgpr) {
        let usage = self.site.analysis().scalar_usage();
        if self.site.analysis().has_company() || usage.replayed.meets(ScalarSet::of(sgpr, 1)) {
            self.drain_translations();
        }
    }

    /// For waits that concern only the code before the site.
    fn wait_once(&mut self, counter: Op, immediate: u16) {
        if !self.code.contains(&crate::inst::Inst::sopp(counter, immediate)) {
            self.wait(counter, immediate);
        }
    }

    fn park(&mut self, sgpr: Sgpr) -> Result<(), Reason> {
        let (vgpr, mut lanes) = match self.borrowed.parked.take() {
            Some(parked) => parked,
            // Lane writes ignore EXEC, so the VGPR must be dead in every lane.
            None => {
                (self.borrow_dead_vgprs(1, |live| live.any_lane).map_err(|_| NO_SGPR)?, Vec::new())
            }
        };
        emit!(self, V_WRITELANE_B32, vgpr, sgpr, lanes.len() as i32);
        // Done now, these cannot come between a guard and the instruction that it guards.
        self.await_vector_results();
        self.return_to_site_banks();
        self.wait(Op::S_WAIT_ALU, wait_alu::VECTOR_USE_OF_SCALARS);
        lanes.push(sgpr);
        self.borrowed.parked = Some((vgpr, lanes));
        Ok(())
    }

    pub(super) fn unpark(&mut self) {
        let Some((vgpr, lanes)) = self.borrowed.parked.take() else { return };
        for (sgpr, lane) in lanes.into_iter().zip(0..) {
            emit!(self, V_READLANE_B32, sgpr, vgpr, lane);
        }
        // The next instruction may be one of memory that reads the register.
        self.wait(Op::S_WAIT_ALU, wait_alu::VECTOR_USE_OF_SCALARS);
    }
}
