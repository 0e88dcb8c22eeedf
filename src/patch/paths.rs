//! Looking ahead of a site along every path, for the rules that guard against timing hazards.

use super::{Site, Vgprs};
use crate::analysis::Banks;
use crate::inst::{Inst, Op, OperandInfo};
use crate::program::InstId;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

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
        let (analysis, stream) = (self.analysis(), self.analysis().stream);
        let (mut pending, mut seen) = (Vec::new(), BTreeSet::new());
        let mut follow =
            |mut id: InstId, mut count: u8, mut is_site: bool, pending: &mut Vec<_>| loop {
                let (inst, banks) = (&stream.inst(id), analysis.banks(id));
                let own = (!is_site && inst.op() != Op::S_BRANCH).then_some(inst);
                for inst in own
                    .into_iter()
                    .chain(self.context.appended.get(id.index()).into_iter().flatten())
                {
                    count = visit(Some(Step { inst, banks }), count)?;
                }
                if stream.leaves(id) {
                    _ = visit(None, count);
                    return ControlFlow::<(), ()>::Break(());
                }
                if inst.info().flow != crate::inst::Flow::Next {
                    pending.extend(stream.target(id).map(|target| (target, count)));
                }
                match stream.fall_through(id) {
                    Some(next) if stream.is_label(next) => {
                        return ControlFlow::Break(pending.push((next, count)));
                    }
                    Some(next) => (id, is_site) = (next, false),
                    None => return ControlFlow::Break(()),
                }
            };
        _ = follow(self.id, 0, true, &mut pending);
        while let Some((id, count)) = pending.pop() {
            if seen.insert((id, count)) {
                _ = follow(id, count, false, &mut pending);
            }
        }
    }
}
