//! Looking ahead of a site along every path, for the rules that guard against timing hazards.

use super::{Site, VgprOperand};
use crate::inst::{Flow, Inst, Op};
use crate::program::InstId;
use rustc_hash::FxHashSet;
use std::ops::ControlFlow;

/// Keeps the time linear. Whatever lies further counts as unseen.
const MAX_STEPS: usize = 1024;

/// One instruction on a path.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub inst: &'a Inst,
    pub vgpr_operands: &'a [VgprOperand],
}

struct Walk<'a, V> {
    site: &'a Site<'a>,
    visit: V,
    steps: usize,
    /// Where paths go on, and with which count.
    pending: Vec<(InstId, u8)>,
}

impl Site<'_> {
    /// Shows `visit` what runs after the site, with a count that it carries along each path, until
    /// it ends that path. `None` stands for code that cannot be seen, as after a return.
    /// What other rules have appended is shown; unconditional branches are not.
    pub fn walk(&self, visit: impl FnMut(Option<Step>, u8) -> ControlFlow<(), u8>) {
        let mut walk = Walk { site: self, visit, steps: 0, pending: Vec::new() };
        let mut seen = FxHashSet::default();
        _ = walk.line(self.id, None);
        while let Some((id, count)) = walk.pending.pop() {
            if seen.insert((id, count)) {
                _ = walk.line(id, Some(count));
            }
        }
    }
}

impl<V: FnMut(Option<Step>, u8) -> ControlFlow<(), u8>> Walk<'_, V> {
    /// Goes on from `id` up to the next label, and leaves the ways from there in `pending`.
    /// With no count yet, `id` is the site itself, which is not shown.
    fn line(&mut self, mut id: InstId, count: Option<u8>) -> ControlFlow<()> {
        let analysis = self.site.analysis();
        let (stream, appended) = (analysis.stream, &self.site.context.appended);
        let (mut is_shown, mut count) = (count.is_some(), count.unwrap_or(0));
        loop {
            let (inst, info) = (&stream.inst(id), stream.op(id).info());
            if is_shown && inst.op() != Op::S_BRANCH {
                let vgpr_operands = analysis.vgpr_operands(id);
                count = self.show(Step { inst, vgpr_operands }, count)?;
            }
            if info.class.is_matrix() {
                for inst in appended.get(&id).into_iter().flatten() {
                    count = self.show(Step { inst, vgpr_operands: &[] }, count)?;
                }
            }
            let next = stream.fall_through(id);
            if info.flow != Flow::Next || next.is_none() {
                if stream.leaves(id) {
                    return (self.visit)(None, count).map_continue(drop);
                }
                self.pending.extend(stream.target(id).map(|target| (target, count)));
            }
            match next {
                Some(next) if !stream.is_label(next) => (id, is_shown) = (next, true),
                _ => {
                    self.pending.extend(next.map(|next| (next, count)));
                    return ControlFlow::Continue(());
                }
            }
        }
    }

    #[inline(always)]
    fn show(&mut self, step: Step, count: u8) -> ControlFlow<(), u8> {
        // Filler and waits do not count, so that adding them cannot change a later answer.
        self.steps +=
            usize::from(!matches!(step.inst.op(), Op::S_NOP | Op::V_NOP | Op::S_WAIT_ALU));
        if self.steps <= MAX_STEPS {
            return (self.visit)(Some(step), count);
        }
        _ = (self.visit)(None, count);
        ControlFlow::Break(())
    }
}
