//! Saves the live registers that a replacement has taken, and restores them. An SGPR waits in a VGPR
//! lane. A VGPR waits in SGPRs, for as many lanes at a time as those hold, or else in scratch memory.

use super::banks::SGPRS_FOR_BANKS;
use super::scratch::NO_VGPR;
use super::{Need, Reason, Sequence, Steps, emit};
use crate::inst::{Modifier, Op, Operand, ScalarEffect, ScalarSet, Sgpr};

const LANES: usize = 32;
/// With fewer lanes at a time than this, scratch memory makes for much less code.
const FEW_LANES: usize = 8;

impl Sequence<'_> {
    pub(super) fn save_what_was_borrowed(&mut self) -> Result<(), Reason> {
        if !self.borrowed.parked.is_empty() {
            self.park_sgprs()?;
        }
        if self.borrowed.saved.is_empty() {
            return Ok(());
        }
        let (body, vgprs) = (std::mem::take(&mut self.code), self.borrowed.saved.len());
        let reserved = if self.site.banks().immediate().is_some() { 0 } else { SGPRS_FOR_BANKS };
        let free = self.free_sgpr_count().saturating_sub(reserved);
        let inst = &self.site.inst;
        let mut operands = inst.info().operands.iter().map(|it| inst.read_inline(it).sgpr());
        // Each group of lanes runs under an EXEC of its own.
        let is_divisible = self.is_lanewise
            && !self.borrowed.writes_all_lanes
            && !operands.any(|it| it == Some(Sgpr::EXEC));
        // Between groups of lanes, EXEC and SCC need a place too.
        let fits = |&lanes: &usize| {
            if lanes == LANES {
                lanes * vgprs <= free
            } else {
                is_divisible && lanes * vgprs + 2 <= free
            }
        };
        let lanes = (0..=LANES.ilog2()).rev().map(|power| 1 << power).find(fits);
        let scratch = self.site.budget().scratch_end.filter(|_| !self.site.limits.keeps_launch);
        // The registers' own values may still be on their way.
        self.need(Need::VectorResults);
        match (lanes, scratch) {
            (Some(lanes), _) if lanes >= FEW_LANES || scratch.is_none() => {
                self.save_in_sgprs(&body, lanes)
            }
            (_, Some(start)) => {
                self.save_in_scratch(body, start);
                Ok(())
            }
            _ => Err(NO_VGPR),
        }
    }

    fn park_sgprs(&mut self) -> Result<(), Reason> {
        // Lane writes ignore EXEC.
        let vgpr = self.borrow_whole_vgpr()?;
        let (body, parked) = (std::mem::take(&mut self.code), self.borrowed.parked.clone());
        parked
            .iter()
            .zip(0..)
            .for_each(|(&sgpr, lane)| emit!(self, V_WRITELANE_B32, vgpr, sgpr, lane));
        // Done now, these cannot come between a guard and the instruction that it guards.
        [Need::OwnVectorResults, Need::SiteBanks, Need::VectorUseOfScalars]
            .into_iter()
            .for_each(|it| self.need(it));
        self.code.extend(body);
        self.need(Need::Translations);
        parked
            .iter()
            .zip(0..)
            .for_each(|(&sgpr, lane)| emit!(self, V_READLANE_B32, sgpr, vgpr, lane));
        // The next instruction may be one of memory that reads the register.
        self.need(Need::VectorUseOfScalars);
        Ok(())
    }

    /// A copy of SCC, if anything needs its value.
    pub(super) fn save_scc(&mut self) -> Result<Option<Sgpr>, Reason> {
        // A barrier's answer arrives in SCC as late as a scalar load.
        self.need(Need::ScalarLoads);
        if !self.site.is_live_after(ScalarSet::SCC)
            && !ScalarEffect::of(&self.site.inst).reads.meets(ScalarSet::SCC)
        {
            return Ok(None);
        }
        let copy = self.free_sgpr()?;
        emit!(self, S_CSELECT_B32, copy, 1, 0);
        Ok(Some(copy))
    }

    pub(super) fn restore_scc(&mut self, copy: Option<Sgpr>) {
        copy.into_iter().for_each(|copy| emit!(self, S_CMP_LG_U32, copy, 0));
    }

    fn save_in_sgprs(&mut self, body: &Steps, lanes: usize) -> Result<(), Reason> {
        let vgprs = self.borrowed.saved.clone();
        let sgprs: Vec<_> =
            (0..lanes * vgprs.len()).map(|_| self.free_sgpr()).collect::<Result<_, _>>()?;
        let groups =
            if lanes == LANES { None } else { Some((self.free_sgpr()?, self.save_scc()?)) };
        groups.iter().for_each(|&(exec, _)| emit!(self, S_MOV_B32, exec, Sgpr::EXEC));
        for first in (0..LANES).step_by(lanes) {
            let places = vgprs
                .iter()
                .flat_map(|&vgpr| (first..first + lanes).map(move |lane| (vgpr, lane as i32)));
            let places = places.zip(sgprs.iter().copied());
            places
                .clone()
                .for_each(|((vgpr, lane), sgpr)| emit!(self, V_READLANE_B32, sgpr, vgpr, lane));
            if let Some((exec, scc)) = groups {
                self.need(Need::Translations);
                emit!(self, S_AND_B32, Sgpr::EXEC, exec, ((1 << lanes) - 1) << first);
                self.restore_scc(scc);
            }
            self.code.extend_from_slice(body);
            self.need(Need::VectorUseOfScalars);
            places.for_each(|((vgpr, lane), sgpr)| emit!(self, V_WRITELANE_B32, vgpr, sgpr, lane));
        }
        groups.iter().for_each(|&(exec, _)| emit!(self, S_MOV_B32, Sgpr::EXEC, exec));
        self.need(Need::OwnVectorResults);
        Ok(())
    }

    fn save_in_scratch(&mut self, body: Steps, start: u32) {
        self.borrowed.claims.scratch_end = start + 4 * self.borrowed.saved.len() as u32;
        self.move_saved(Op::SCRATCH_STORE_B32, start);
        [Need::Stores, Need::Translations].into_iter().for_each(|need| self.need(need));
        self.code.extend(body);
        self.need(Need::MemorySources);
        self.move_saved(Op::SCRATCH_LOAD_B32, start);
        self.need(Need::VectorLoads);
    }

    fn move_saved(&mut self, op: Op, start: u32) {
        let (off, halves) = (Operand::Absent, if self.borrowed.writes_all_lanes { 2 } else { 1 });
        for _ in 0..halves {
            for (vgpr, offset) in self.borrowed.saved.clone().into_iter().zip((start..).step_by(4))
            {
                let args = match op {
                    Op::SCRATCH_STORE_B32 => [off.into(), vgpr.into(), Sgpr::NULL.into()],
                    _ => [vgpr.into(), off.into(), Sgpr::NULL.into()],
                };
                self.emit_without_vaddr(op, &args, &[(Modifier::Offset, offset)]);
            }
            if self.borrowed.writes_all_lanes {
                self.need(Need::Translations);
                // This inverts EXEC and, unlike `s_not`, keeps SCC. The second time puts both halves back.
                emit!(self, S_SUB_NC_U64, Sgpr::EXEC, -1, Sgpr::EXEC);
            }
        }
    }
}
