//! Looking ahead of a site along every path, for the rules that guard against timing hazards.

use super::{Site, Vgprs};
use crate::analysis::Banks;
use crate::inst::{Flow, Inst, Op, OperandInfo};
use crate::program::InstId;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

/// Keeps the time linear. Whatever lies further counts as unseen.
const MAX_STEPS: usize = 1024;

/// One instruction on a path.
pub struct Step<'a> {
    pub inst: &'a Inst,
    banks: Banks,
}

impl Step<'_> {
    pub fn vgpr_operands(&self) -> impl Iterator<Item = (&'static OperandInfo, Vgprs)> {
        Vgprs::all_of(self.inst, self.banks)
    }
}

impl Site<'_> {
    /// Shows `visit` what runs after the site, with a count that it carries along each path, until
    /// it ends that path. `None` stands for code that cannot be seen, as after a return.
    /// What other rules have appended is shown; unconditional branches are not.
    pub fn walk(&self, mut visit: impl FnMut(Option<Step>, u8) -> ControlFlow<(), u8>) {
        let (mut pending, mut seen, mut steps) = (Vec::new(), BTreeSet::new(), 0);
        let mut visit = |step: Option<Step>, count| {
            // Filler and waits do not count, so that adding them cannot change a later answer.
            steps += usize::from(step.as_ref().is_some_and(|step| {
                !matches!(step.inst.op(), Op::S_NOP | Op::V_NOP | Op::S_WAIT_ALU)
            }));
            if steps <= MAX_STEPS {
                return visit(step, count);
            }
            _ = visit(None, count);
            ControlFlow::Break(())
        };
        _ = self.walk_line(self.id, None, &mut visit, &mut pending);
        while let Some((id, count)) = pending.pop() {
            if seen.insert((id, count)) {
                _ = self.walk_line(id, Some(count), &mut visit, &mut pending);
            }
        }
    }

    /// Goes on from `id` up to the next label, and leaves the ways from there in `pending`.
    /// With no count yet, `id` is the site itself, which is not shown.
    fn walk_line(
        &self,
        mut id: InstId,
        count: Option<u8>,
        visit: &mut impl FnMut(Option<Step>, u8) -> ControlFlow<(), u8>,
        pending: &mut Vec<(InstId, u8)>,
    ) -> ControlFlow<()> {
        let stream = self.analysis().stream;
        let (mut is_shown, mut count) = (count.is_some(), count.unwrap_or(0));
        loop {
            let (inst, banks) = (stream.inst(id), self.analysis().banks(id));
            let own = (is_shown && inst.op() != Op::S_BRANCH).then_some(&inst);
            for inst in
                own.into_iter().chain(self.context.appended.get(id.index()).into_iter().flatten())
            {
                count = visit(Some(Step { inst, banks }), count)?;
            }
            if stream.leaves(id) {
                return visit(None, count).map_continue(drop);
            }
            if inst.info().flow != Flow::Next {
                pending.extend(stream.target(id).map(|target| (target, count)));
            }
            match stream.fall_through(id) {
                Some(next) if !stream.is_label(next) => (id, is_shown) = (next, true),
                next => {
                    pending.extend(next.map(|next| (next, count)));
                    return ControlFlow::Continue(());
                }
            }
        }
    }
}
