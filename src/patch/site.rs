//! What a rule may ask about one instruction.

use super::paths::Appended;
use super::{Arg, Budget, INVALID_OPERAND, Reason, Sequence, Vgprs};
use crate::analysis::{Analysis, VgprOperand};
use crate::inst::{Field, Inst, Operand};
use crate::program::{InstId, ScalarSet};
use std::cell::Cell;

/// What the sites of one unit share.
pub struct Context<'a> {
    pub analysis: &'a Analysis<'a>,
    /// `None` until the kernels that reach the unit have been worked out.
    pub budget: Option<Budget>,
    pub appended: Appended,
    /// Set when a walk has come to the site or to an instruction before it.
    pub walked_back: Cell<bool>,
    /// Set when a rule needed the budget and there was none yet.
    pub wants_budget: Cell<bool>,
    /// How many instructions before the site the last rule has looked at.
    pub looked_back: Cell<u32>,
    /// Set when a rule has asked about more than the site and the instructions directly before it.
    pub looked_around: Cell<bool>,
}

impl<'a> Context<'a> {
    pub fn new(analysis: &'a Analysis<'a>, budget: Option<Budget>) -> Self {
        Context {
            analysis,
            budget,
            appended: Appended::default(),
            walked_back: Cell::new(false),
            wants_budget: Cell::new(false),
            looked_back: Cell::new(0),
            looked_around: Cell::new(false),
        }
    }

    pub fn site(&self, id: InstId) -> Site<'_> {
        Site { inst: self.analysis.stream.inst(id), id, context: self }
    }
}

pub struct Site<'a> {
    pub inst: Inst,
    pub(super) id: InstId,
    pub(super) context: &'a Context<'a>,
}

impl<'a> Site<'a> {
    pub(super) fn analysis(&self) -> &'a Analysis<'a> {
        self.context.looked_around.set(true);
        self.context.analysis
    }

    /// The physical registers of a VGPR operand.
    pub fn vgprs(&self, field: Field) -> Result<Vgprs, Reason> {
        match self.arg(field) {
            Arg::Vgprs(vgprs) if vgprs.end() <= Vgprs::LIMIT => Ok(vgprs),
            _ => Err(INVALID_OPERAND),
        }
    }

    /// Any operand, ready to be used in new code.
    pub fn arg(&self, field: Field) -> Arg {
        let Some(info) = self.inst.info().operand(field) else { return Operand::Absent.into() };
        let value = self.inst.read_inline(info);
        Vgprs::of(info, value, self.analysis().banks(self.id)).map_or(Arg::Other(value), Arg::Vgprs)
    }

    pub fn vgpr_operands(&self) -> &'a [VgprOperand] {
        self.analysis().vgpr_operands(self.id)
    }

    /// Whether any of these registers may be read later, before it is written again.
    pub fn is_live_after(&self, scalars: ScalarSet) -> bool {
        self.analysis().live_scalars_after(self.id).meets(scalars)
    }

    /// The same, leaving out what callers and callees might read.
    pub fn is_read_here_after(&self, scalars: ScalarSet) -> bool {
        self.analysis().scalars_read_here_after(self.id).meets(scalars) || self.may_be_jumped_to()
    }

    /// Whether the unit names any of these registers, or shares its wave with code that may.
    pub fn may_be_used(&self, scalars: ScalarSet) -> bool {
        self.analysis().has_company() || self.analysis().scalar_usage().named.meets(scalars)
    }

    /// Whether a computed jump may land on any instruction of the unit.
    pub fn may_be_jumped_to(&self) -> bool {
        self.analysis().stream.is_opaque
    }

    /// The instructions that always run directly before this one, nearest first. Placement keeps
    /// those that a rule has looked at next to the site, so that a guard stays a guard.
    pub fn before(&self) -> impl Iterator<Item = Inst> {
        let (context, mut id) = (self.context, self.id);
        std::iter::from_fn(move || {
            let earlier = context.analysis.stream.sole_predecessor(id);
            // That there is none is a fact about the rest of the unit.
            context.looked_around.update(|so_far| so_far || earlier.is_none());
            id = earlier?;
            context.looked_back.update(|count| count.max(self.id.0 - id.0));
            Some(context.analysis.stream.inst(id))
        })
    }

    /// What the kernels that can reach this site declare; `None` if no kernel is known to.
    pub fn budget(&self) -> Option<Budget> {
        self.context.looked_around.set(true);
        self.context.wants_budget.update(|wanted| wanted || self.context.budget.is_none());
        self.context.budget.filter(|budget| budget.is_known)
    }

    /// An empty replacement for this site.
    pub fn sequence(&self) -> Sequence<'_> {
        Sequence::new(self)
    }
}
