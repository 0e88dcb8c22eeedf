//! Facts about a function. Each is computed when first asked for, and most functions ask for few.

mod banks;
mod call_graph;
mod cfg;
mod dataflow;
mod kernels;
mod liveness;
mod masks;
mod prologue;
mod tensors;
mod usage;
mod waves;

pub use cfg::{Block, Cfg};
pub use dataflow::{Direction, solve};
pub use kernels::{Budget, Claims, Kernels, waves_per_simd};
pub use liveness::LiveVgprs;
pub use prologue::Prologue;
pub use tensors::MAX_TENSOR_OPS;
pub use usage::{ScalarUsage, VgprUsage};
pub use waves::Waves;

use crate::inst::{
    Banks, Class, Field, Flow, Inst, Operand, ScalarEffect, ScalarSet, Sgpr, VgprSet,
};
use crate::program::{Entry, Function, InstId, Marks, Text, has_prologue};
use banks::BankChanges;
use liveness::{BesideMasks, Live, Liveness};
use masks::ZeroMasks;
use std::cell::OnceCell;

pub struct Analysis<'a> {
    pub waves: &'a Waves<'a>,
    pub function: &'a Function,
    index: usize,
    cache: Cache,
}

#[derive(Default)]
struct Cache {
    is_alone: OnceCell<bool>,
    labels: OnceCell<Vec<InstId>>,
    cfg: OnceCell<Cfg>,
    short_cfg: OnceCell<Cfg>,
    banks: OnceCell<BankChanges>,
    scalars: OnceCell<Liveness<ScalarSet>>,
    beside_masks: OnceCell<Liveness<BesideMasks>>,
    own_vgprs: OnceCell<Box<Liveness<LiveVgprs>>>,
    vgprs: OnceCell<Box<Liveness<LiveVgprs>>>,
    zero_masks: OnceCell<ZeroMasks>,
    first_ops: [OnceCell<Vec<InstId>>; 2],
    crowded_tensor_ops: OnceCell<Vec<InstId>>,
    scalar_usage: OnceCell<ScalarUsage>,
    vgpr_usage: OnceCell<Box<VgprUsage>>,
    /// With whether the function is compiled code.
    exec_writes: OnceCell<(Vec<(InstId, Inst)>, bool)>,
    budget: OnceCell<Budget>,
    may_run_transcendental: OnceCell<bool>,
    may_set_sched_mode: OnceCell<bool>,
}

impl<'a> Analysis<'a> {
    pub fn new(waves: &'a Waves<'a>, index: usize) -> Self {
        Analysis {
            waves,
            function: &waves.program.functions[index],
            index,
            cache: Cache::default(),
        }
    }

    #[inline(always)]
    pub fn text(&self) -> &'a Text<'a> {
        &self.waves.program.text
    }

    pub fn insts(&self) -> impl Iterator<Item = (InstId, Inst)> + use<'a> {
        let text = self.text();
        self.function.runs.iter().flat_map(move |run| text.insts(run.clone()))
    }

    pub fn called_entries(&self) -> impl Iterator<Item = InstId> + use<'a> {
        self.function.entries.iter().filter(|entry| entry.1 != Entry::Kernel).map(|entry| entry.0)
    }

    /// Whether it starts as LLVM's functions do, wherever it can be called.
    fn has_prologues(&self) -> bool {
        self.called_entries().all(|id| has_prologue(self.text(), id))
    }

    /// Whether no other code runs in its waves: it is a kernel that calls nothing.
    pub fn is_alone(&self) -> bool {
        *self.cache.is_alone.get_or_init(|| {
            let mut jumps = self.function.marked(Marks::CALL_OR_JUMP);
            !self.function.is_opaque
                && self.called_entries().next().is_none()
                && !jumps.any(|it| cfg::leaves(self.function, it.id, it.op))
        })
    }

    fn ends_in_conventional_call(&self, block: std::ops::Range<InstId>) -> bool {
        let last = self.function.marked_in(block).last();
        last.is_some_and(|it| matches!(it.op.info().flow, Flow::Call | Flow::CallIndirect))
            && self.waves.is_compiled(self.index)
    }

    /// Where execution can arrive other than from the instruction before. Sorted.
    pub fn labels(&self) -> &[InstId] {
        self.cache.labels.get_or_init(|| {
            let Function { edges, entries, .. } = self.function;
            let targets =
                edges.iter().map(|edge| edge.1).chain(entries.iter().map(|entry| entry.0));
            let mut labels: Vec<_> =
                targets.chain(self.function.rare().anchors.iter().copied()).collect();
            labels.sort_unstable();
            labels.dedup();
            labels
        })
    }

    pub fn is_label(&self, id: InstId) -> bool {
        self.labels().binary_search(&id).is_ok()
    }

    /// The instruction that always runs just before this one.
    pub fn sole_predecessor(&self, id: InstId) -> Option<(InstId, Inst)> {
        if self.function.entry_at(id).is_some() {
            return None;
        }
        let previous = self.function.previous(self.text(), id)?;
        (previous.1.info().flow == Flow::Next && !self.is_label(id)).then_some(previous)
    }

    pub fn cfg(&self) -> &Cfg {
        self.cache.cfg.get_or_init(|| Cfg::new(self.function, self.labels(), None))
    }

    fn short_cfg(&self) -> &Cfg {
        self.cache
            .short_cfg
            .get_or_init(|| Cfg::new(self.function, self.labels(), Some(self.text())))
    }

    /// The blocks that lie on a cycle, in order.
    pub fn loops(&self) -> impl Iterator<Item = std::ops::Range<InstId>> {
        let on_cycles = self.cfg().blocks_on_cycles().into_iter().enumerate().filter(|it| it.1);
        on_cycles.map(|(block, _)| self.cfg().range(block))
    }

    /// Whether any of `ids`, which are sorted, may lie on a cycle. That needs no graph.
    pub fn may_loop_over(&self, ids: &[InstId]) -> bool {
        // Every cycle has a backward edge that spans each of its instructions.
        let spanned = |&(from, to): &(InstId, InstId)| {
            ids.get(ids.partition_point(|&id| id < to)).is_some_and(|&id| id <= from)
        };
        self.function.edges.iter().filter(|(from, to)| to <= from).any(spanned)
    }

    /// The bank mode in which other functions may call this one, or return to it.
    pub fn banks_outside(&self) -> Banks {
        if self.is_alone() { Banks::ZERO } else { self.waves.banks(self.index) }
    }

    /// The bank mode in which the instruction runs.
    #[inline]
    pub fn banks(&self, id: InstId) -> Banks {
        self.cache.banks.get_or_init(|| BankChanges::new(self, self.banks_outside())).at(id)
    }

    fn scalars_read_outside(&self) -> ScalarSet {
        if self.is_alone() { ScalarSet::EMPTY } else { self.waves.scalars(self.index).1 }
    }

    fn scalar_liveness(&self) -> &Liveness<ScalarSet> {
        self.cache.scalars.get_or_init(|| Liveness::new(self, self.scalars_read_outside()))
    }

    /// The scalar registers, and SCC, whose value after the instruction may be read, here or by a
    /// caller or callee.
    pub fn live_scalars_after(&self, id: InstId) -> ScalarSet {
        self.scalar_liveness().after(self, id)
    }

    pub fn live_scalars_before(&self, id: InstId) -> ScalarSet {
        self.scalar_liveness().before(self, id)
    }

    /// Whether anything reads `sgpr` later, but tensor loads that take their mask from it.
    pub fn is_read_beside_masks(&self, id: InstId, sgpr: Sgpr) -> bool {
        let liveness = || Liveness::new(self, BesideMasks(self.scalars_read_outside()));
        self.cache
            .beside_masks
            .get_or_init(liveness)
            .after(self, id)
            .0
            .meets(ScalarSet::of(sgpr, 1))
    }

    pub fn has_zero_mask(&self, id: InstId, sgpr: Sgpr) -> bool {
        self.cache.zero_masks.get_or_init(|| ZeroMasks::new(self)).is_zero(self, id, sgpr)
    }

    /// Whether, on every path to `id`, the wave has been past its first operation of this kind.
    pub fn follows_in_prologue(&self, id: InstId, kind: Prologue) -> bool {
        let firsts =
            self.cache.first_ops[kind as usize].get_or_init(|| prologue::passed_from(self, kind));
        firsts[self.cfg().block_of(id)] <= id && !self.function.is_opaque
    }

    /// Whether this tensor operation may find the most that can be in flight already there.
    pub fn is_crowded_tensor_op(&self, id: InstId) -> bool {
        self.cache
            .crowded_tensor_ops
            .get_or_init(|| tensors::crowded(self))
            .binary_search(&id)
            .is_ok()
    }

    /// The VGPRs that are live, if other functions are taken to read them all. That needs no look
    /// at those.
    pub fn live_vgprs_at_most(&self, id: InstId) -> LiveVgprs {
        let liveness = || Box::new(Liveness::new(self, LiveVgprs::in_all_lanes(VgprSet::ALL)));
        self.cache.own_vgprs.get_or_init(liveness).after(self, id)
    }

    pub fn live_vgprs_after(&self, id: InstId) -> LiveVgprs {
        let liveness = self.cache.vgprs.get_or_init(|| {
            let outside =
                if self.is_alone() { LiveVgprs::default() } else { self.waves.vgprs(self.index).1 };
            let only_calls = || {
                let jumps = self
                    .function
                    .marked(Marks::CALL_OR_JUMP)
                    .filter(|it| !it.op.info().flow.continues());
                jumps.into_iter().all(|it| !cfg::leaves(self.function, it.id, it.op))
            };
            let outside =
                if only_calls() { outside } else { LiveVgprs::in_all_lanes(outside.any_lane) };
            Box::new(Liveness::new(self, outside))
        });
        // The convention lends no register's disabled lanes: a caller that has diverged uses them.
        match liveness.after(self, id) {
            live if !self.waves.object.kernels.is_empty() => live,
            _ if self.may_enable_callers_lanes(id) => LiveVgprs::in_all_lanes(VgprSet::ALL),
            live => LiveVgprs { any_lane: VgprSet::ALL, ..live },
        }
    }

    /// LLVM enters whole-wave mode by a constant, and leaves it with the next write to EXEC.
    fn may_enable_callers_lanes(&self, id: InstId) -> bool {
        let (writes, is_compiled) = self.cache.exec_writes.get_or_init(|| {
            let exec = ScalarSet::of(Sgpr::EXEC, 1);
            let writes = self.insts().filter(|it| ScalarEffect::of(&it.1).writes.meets(exec));
            (writes.collect(), self.has_prologues())
        });
        let last = writes[..writes.partition_point(|write| write.0 < id)].last();
        match is_compiled {
            true => last.is_some_and(|write| write.1.operand(Field::Src0) == Operand::Int(-1)),
            false => !writes.is_empty(),
        }
    }

    pub fn scalar_usage(&self) -> &ScalarUsage {
        self.cache.scalar_usage.get_or_init(|| ScalarUsage::new(self))
    }

    pub fn vgpr_usage(&self) -> &VgprUsage {
        self.cache.vgpr_usage.get_or_init(|| Box::new(VgprUsage::new(self)))
    }

    /// The same for all code that can run in the same wave.
    pub fn scalar_usage_of_wave(&self) -> &ScalarUsage {
        if self.is_alone() { self.scalar_usage() } else { &self.waves.scalars(self.index).0 }
    }

    pub fn vgpr_usage_of_wave(&self) -> &VgprUsage {
        if self.is_alone() { self.vgpr_usage() } else { &self.waves.vgprs(self.index).0 }
    }

    pub fn budget(&self) -> Budget {
        *self.cache.budget.get_or_init(|| self.waves.budget(self.index))
    }

    /// In the function itself, or in a callee.
    pub fn may_run_transcendental(&self) -> bool {
        let is_one = |(_, inst): (InstId, Inst)| {
            inst.info().class == Class::Trans
                || matches!(inst.info().flow, Flow::Call | Flow::CallIndirect)
        };
        *self.cache.may_run_transcendental.get_or_init(|| self.insts().any(is_one))
    }

    /// Whether code of the wave may turn off the interlock between vector and memory operations.
    pub fn may_set_sched_mode(&self) -> bool {
        *self.cache.may_set_sched_mode.get_or_init(|| self.waves.may_set_sched_mode(self))
    }
}
