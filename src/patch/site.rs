//! What a rule may ask about one instruction.

use super::{Arg, INVALID_OPERAND, Line, Reason, Sequence};
use crate::analysis::{Analysis, Budget, Prologue};
use crate::inst::{Banks, Field, Flow, Inst, Operand, ScalarSet, Sgpr, Vgprs};
use crate::program::{Entry, InstId};
use std::cell::{Cell, OnceCell};

/// What the options let a patch do.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Whether a kernel must still launch with the occupancy and scratch memory that it declared.
    pub keeps_launch: bool,
    pub branch_reach: u32,
}

pub struct Site<'a> {
    pub inst: Inst,
    pub(super) id: InstId,
    pub(super) analysis: &'a Analysis<'a>,
    pub(super) limits: Limits,
    /// For an instruction of new code: that code, and its position there.
    new_code: Option<(&'a [Line], usize)>,
    /// The instructions around it that a rule has relied on.
    guard: Cell<(InstId, InstId)>,
    banks: OnceCell<Banks>,
}

impl<'a> Site<'a> {
    #[inline]
    pub fn new(analysis: &'a Analysis<'a>, limits: Limits, id: InstId, inst: Inst) -> Self {
        Site {
            inst,
            id,
            analysis,
            limits,
            new_code: None,
            guard: Cell::new((id, id + inst.size())),
            banks: OnceCell::new(),
        }
    }

    /// One instruction of the code that stands for this site.
    pub fn in_new_code(&self, code: &'a [Line], position: usize) -> Self {
        Site {
            new_code: Some((code, position)),
            ..Site::new(self.analysis, self.limits, self.id, code[position].inst)
        }
    }

    /// The site and the neighbours that rules have relied on, which layout must keep together.
    pub fn guarded(&self) -> std::ops::Range<InstId> {
        self.guard.get().0..self.guard.get().1
    }

    #[inline]
    pub fn banks(&self) -> Banks {
        *self.banks.get_or_init(|| self.analysis.banks(self.id))
    }

    /// The physical registers of a VGPR operand.
    #[inline]
    pub fn vgprs(&self, field: Field) -> Result<Vgprs, Reason> {
        match self.arg(field) {
            Arg::Vgprs(vgprs) if vgprs.end() <= Vgprs::LIMIT => Ok(vgprs),
            _ => Err(INVALID_OPERAND),
        }
    }

    /// Any operand, ready to be used in new code.
    #[inline]
    pub fn arg(&self, field: Field) -> Arg {
        let Some(info) = self.inst.info().operand(field) else { return Operand::Absent.into() };
        let value = self.inst.plain_vgprs(info).unwrap_or_else(|| self.inst.read(info));
        Vgprs::of(info, value, self.banks()).map_or(Arg::Other(value), Arg::Vgprs)
    }

    /// The VGPRs that the second half of a dual instruction reads.
    pub fn partner_inputs(&self) -> impl Iterator<Item = Vgprs> {
        let operands = self.inst.operands().skip(self.inst.info().operands.len());
        operands
            .filter(|it| it.0.access.reads())
            .filter_map(|(info, value)| Vgprs::of(info, value, self.banks()))
    }

    /// Whether any of these registers may be read later, before it is written again.
    pub fn is_live_after(&self, scalars: ScalarSet) -> bool {
        self.analysis.live_scalars_after(self.id).meets(scalars)
    }

    /// The same, leaving out tensor loads that take their mask from it.
    pub fn is_read_beside_masks(&self, sgpr: Sgpr) -> bool {
        self.analysis.is_read_beside_masks(self.id, sgpr)
    }

    /// Whether the register's low half is zero on every path.
    pub fn has_zero_mask(&self, sgpr: Sgpr) -> bool {
        self.analysis.has_zero_mask(self.id, sgpr)
    }

    /// Whether it may find the most tensor operations that can be in flight already there.
    pub fn is_crowded(&self) -> bool {
        self.new_code.is_none() && self.analysis.is_crowded_tensor_op(self.id)
    }

    /// Whether any code of the wave names one of these registers.
    pub fn may_be_used(&self, scalars: ScalarSet) -> bool {
        self.analysis.scalar_usage_of_wave().named.meets(scalars)
    }

    /// Whether the wave may run with the interlock between vector and memory operations off.
    pub fn may_lack_interlock(&self) -> bool {
        self.analysis.may_set_sched_mode()
    }

    /// Whether memory operations may be replayed after a page fault.
    pub fn may_replay(&self) -> bool {
        self.analysis.waves.object.may_use_xnack()
    }

    /// Where a jump goes, if that is one place in this function, and whether a branch reaches it.
    pub fn target(&self) -> Option<(InstId, bool)> {
        let (target, text) = (self.analysis.function.target(self.id)?, self.analysis.text());
        let distance = text.address(target) - (text.address(self.id) + 4);
        Some((
            target,
            (-i64::from(self.limits.branch_reach)..self.limits.branch_reach.into())
                .contains(&distance),
        ))
    }

    /// How many of the instructions that always run directly before this one pass `test`, which
    /// gets them nearest first, up to `most`. Layout keeps those next to the site. Where a jump may
    /// land anywhere it repeats them, so there they must do no harm if they run twice.
    pub fn count_before(&self, most: usize, mut test: impl FnMut(usize, &Inst) -> bool) -> usize {
        let own = self.new_code.map_or(&[][..], |(code, position)| &code[..position]);
        let mut own = own.iter().rev().map(|line| (self.id, line.inst));
        let mut id = self.id;
        let earlier = std::iter::from_fn(|| {
            let found = own.next().or_else(|| self.analysis.sole_predecessor(id))?;
            id = found.0;
            Some(found)
        });
        let passed =
            earlier.take(most).enumerate().take_while(|(index, (_, inst))| test(*index, inst));
        passed.map(|(_, (id, _))| self.guard.update(|(start, end)| (start.min(id), end))).count()
    }

    /// How many instructions always run between a kernel's start and the site, if at most `most` do.
    pub fn count_since_launch(&self, most: usize) -> Option<usize> {
        let earlier =
            std::iter::successors(Some(self.id), |&id| Some(self.analysis.sole_predecessor(id)?.0));
        let is_start = |id: InstId| {
            let function = self.analysis.function;
            self.analysis.is_alone()
                && function.entries[..] == [(id, Entry::Kernel)]
                && function.edges.iter().all(|it| it.1 != id)
        };
        earlier.take(most + 1).position(is_start)
    }

    /// Whether a vector memory operation outside any clause has run before it, on every path.
    pub fn follows_vector_memory(&self) -> bool {
        self.analysis.follows_in_prologue(self.id, Prologue::VectorMemory)
    }

    /// The instruction that runs next, unless this one jumps.
    pub fn next(&self) -> Option<Inst> {
        match self.new_code.and_then(|(code, position)| code.get(position + 1)) {
            Some(line) => Some(line.inst),
            None => {
                let next = self.id + self.analysis.text().inst(self.id).size();
                let follows = self.inst.info().flow == Flow::Next
                    && self.analysis.function.run_at(next).is_some();
                follows.then(|| self.analysis.text().inst(next))
            }
        }
    }

    /// Whether the next instruction passes `test`, and can be kept next to the site.
    pub fn is_followed_by(&self, test: impl Fn(&Inst) -> bool) -> bool {
        let Some(next) = self.next().filter(test) else { return false };
        let id = self.id + self.inst.size();
        let is_inside = self.new_code.is_some() || !self.analysis.is_label(id);
        self.guard.update(|(start, end)| (start, if is_inside { id + next.size() } else { end }));
        is_inside
    }

    /// What the kernels that can reach this site declare.
    pub fn budget(&self) -> Budget {
        self.analysis.budget()
    }

    /// An empty replacement for this site.
    pub fn sequence(&self) -> Sequence<'_> {
        Sequence::new(self)
    }
}
