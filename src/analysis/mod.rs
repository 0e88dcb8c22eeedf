//! Facts about a stream. Each is computed when first asked for, and most units ask for none.

mod banks;
mod bare_pc;
mod cfg;
mod dataflow;
mod liveness;
mod operands;
mod usage;
mod vgprs;

pub use banks::Banks;
pub use cfg::Cfg;
pub use dataflow::{Direction, solve};
pub use liveness::LiveVgprs;
pub use operands::VgprOperand;
pub use usage::{ScalarUsage, VgprUsage};
pub use vgprs::{VgprSet, Vgprs};

use crate::inst::{Class, Op};
use crate::program::{Entry, InstId, Marks, ScalarSet, Stream};
use operands::VgprOperands;
use std::cell::OnceCell;

pub struct Analysis<'a> {
    pub stream: &'a Stream,
    /// Whether every call and return in the object happens in bank mode 0, as compilers arrange.
    calls_in_mode_zero: bool,
    cfg: OnceCell<Cfg>,
    /// `None` if the mode is 0 throughout.
    banks: OnceCell<Option<Vec<Banks>>>,
    scalar_liveness: OnceCell<Vec<ScalarSet>>,
    own_scalar_liveness: OnceCell<Vec<ScalarSet>>,
    plausible: OnceCell<Vec<bool>>,
    vector_liveness: OnceCell<Vec<LiveVgprs>>,
    vgpr_operands: OnceCell<VgprOperands>,
    scalar_usage: OnceCell<ScalarUsage>,
    vgpr_usage: OnceCell<VgprUsage>,
    has_company: OnceCell<bool>,
    has_transcendental: OnceCell<bool>,
}

impl<'a> Analysis<'a> {
    pub fn new(stream: &'a Stream, calls_in_mode_zero: bool) -> Self {
        Analysis {
            stream,
            calls_in_mode_zero,
            cfg: OnceCell::new(),
            banks: OnceCell::new(),
            scalar_liveness: OnceCell::new(),
            own_scalar_liveness: OnceCell::new(),
            plausible: OnceCell::new(),
            vector_liveness: OnceCell::new(),
            vgpr_operands: OnceCell::new(),
            scalar_usage: OnceCell::new(),
            vgpr_usage: OnceCell::new(),
            has_company: OnceCell::new(),
            has_transcendental: OnceCell::new(),
        }
    }

    /// An analysis of the same unit after patching.
    pub fn of_patched<'b>(&self, stream: &'b Stream) -> Analysis<'b> {
        Analysis::new(stream, self.calls_in_mode_zero)
    }

    pub fn cfg(&self) -> &Cfg {
        self.cfg.get_or_init(|| Cfg::new(self.stream))
    }

    pub fn can_run(&self, id: InstId) -> bool {
        self.cfg().is_reached(self.cfg().block_of(id))
    }

    pub fn looks_like_code(&self, id: InstId) -> bool {
        self.plausible.get_or_init(|| self.cfg().blocks_that_look_like_code(self.stream))
            [self.cfg().block_of(id)]
    }

    /// Whether there is code that no known way leads to, beyond filler and stray terminators.
    pub fn has_orphaned_code(&self) -> bool {
        let dead = (0..self.cfg().len()).filter(|&block| !self.cfg().is_reached(block));
        let is_filler = |id| matches!(self.stream.op(id), Op::S_NOP | Op::S_BRANCH | Op::S_ENDPGM);
        dead.flat_map(|block| self.cfg().insts(block))
            .any(|id| !is_filler(id) && self.looks_like_code(id))
    }

    /// Whether any of `ids`, which are sorted, lies on a cycle.
    pub fn any_in_loop(&self, ids: &[InstId]) -> bool {
        // Every cycle has a backward edge that spans each of its instructions.
        let spanned = |&(from, to): &(InstId, InstId)| {
            let id = *ids.get(ids.partition_point(|&id| id < to)).filter(|&&id| id <= from)?;
            Some((to, id, from))
        };
        let mut backward = self.stream.edges.iter().filter(|(from, to)| to <= from);
        let Some((head, id, latch)) = backward.find_map(spanned) else { return false };
        // An ordinary loop shows itself without the graph.
        if self.stream.runs_straight(head, id) && self.stream.runs_straight(id, latch) {
            return true;
        }
        let loops = self.cfg().blocks_on_cycles();
        ids.iter().any(|&id| loops[self.cfg().block_of(id)])
    }

    /// The bank mode in which the instruction runs.
    #[inline]
    pub fn banks(&self, id: InstId) -> Banks {
        let all = self.banks.get_or_init(|| banks::before_each(self));
        all.as_ref().map_or(Banks::ZERO, |all| all[id.index()])
    }

    /// Whether this unit calls or returns in a bank mode that is, or may be, other than 0.
    pub fn leaves_in_other_mode(&self) -> bool {
        let mut exits =
            self.stream.marked(Marks::CALL_OR_JUMP).filter(|&id| self.stream.leaves(id));
        !self.stream.is_opaque && exits.any(|id| self.banks(id) != Banks::ZERO && self.can_run(id))
    }

    /// The scalar registers, and SCC, whose value after the instruction may be read.
    pub fn live_scalars_after(&self, id: InstId) -> ScalarSet {
        let at_block_ends =
            self.scalar_liveness.get_or_init(|| liveness::scalars(self, ScalarSet::ALL));
        liveness::scalars_after(self, at_block_ends, id)
    }

    /// The same, counting only what this unit reads.
    pub fn scalars_read_here_after(&self, id: InstId) -> ScalarSet {
        let at_block_ends =
            self.own_scalar_liveness.get_or_init(|| liveness::scalars(self, ScalarSet::EMPTY));
        liveness::scalars_after(self, at_block_ends, id)
    }

    pub fn live_vgprs_after(&self, id: InstId) -> LiveVgprs {
        liveness::vectors_after(
            self,
            self.vector_liveness.get_or_init(|| liveness::vectors(self)),
            id,
        )
    }

    /// The prefetches that use the PC which `get_pc` reads; `None` if anything else may use it.
    pub fn prefetches_from(&self, get_pc: InstId) -> Option<Vec<InstId>> {
        bare_pc::prefetches(self, get_pc)
    }

    #[inline]
    pub fn vgpr_operands(&self, id: InstId) -> &[VgprOperand] {
        self.vgpr_operands.get_or_init(|| VgprOperands::new(self.stream.end())).of(self, id)
    }

    pub fn scalar_usage(&self) -> &ScalarUsage {
        self.scalar_usage.get_or_init(|| ScalarUsage::new(self))
    }

    pub fn vgpr_usage(&self) -> &VgprUsage {
        self.vgpr_usage.get_or_init(|| VgprUsage::new(self))
    }

    /// Whether code outside the unit runs in the same wave, as a caller or a callee.
    pub fn has_company(&self) -> bool {
        *self.has_company.get_or_init(|| {
            self.stream.entries.iter().any(|&(_, entry)| entry != Entry::Kernel)
                || self.stream.marked(Marks::FLOW).any(|id| self.stream.leaves(id))
        })
    }

    pub fn has_transcendental(&self) -> bool {
        let is_one = |id| self.stream.op(id).info().class == Class::Trans;
        *self.has_transcendental.get_or_init(|| self.stream.ids().any(is_one))
    }
}
