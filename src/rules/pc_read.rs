//! Code that has moved reads another PC. One addition directly after the read makes up for that,
//! so whatever the code goes on to compute comes out right, however it does so.
//!
//! ```text
//! s_get_pc_i64 s[4:5]  ->  s_get_pc_i64 s[4:5]
//!                          s_add_nc_u64 s[4:5], s[4:5], <the difference>
//! ```
//!
//! LLVM's own code has such an addition already, and only its literal changes. A call whose return
//! address is used for more than the return becomes a read of the PC and a jump.

use crate::analysis::Analysis;
use crate::inst::{Field, Flow, Inst, Op, Operand};
use crate::patch::{Edits, Label, Line, When};
use crate::program::InstId;

pub fn keep_right(analysis: &Analysis, edits: &mut Edits) {
    let (function, text) = (analysis.function, analysis.text());
    let mut change = |site: InstId, when: When, code: &[Line]| {
        let is_new = edits.get(site).is_none();
        let edit = edits.get_or_add(function, text, site);
        // A site that has become a trap stays one.
        if edit.code.last().is_some_and(|last| last.inst.op() == edit.old.op()) {
            edit.code.pop();
            edit.code.extend_from_slice(code);
            edit.when = if is_new { when } else { edit.when };
        }
    };
    for &(id, pointer) in &function.rare().pc_reads {
        let (inst, label) = (text.inst(id), Some(Label::PcRead(id)));
        if let Some(add) = addition_after(analysis, id) {
            change(id + 4, When::AnythingMoves, &[Line { inst: add, label }]);
        } else if let Some(code) = with_addition(analysis, id, &inst) {
            let leads_out = pointer.follows.is_some_and(|target| !function.span.contains(&target));
            change(id, if leads_out { When::AnythingMoves } else { When::ItsFunctionMoves }, &code);
        }
    }
    for &(id, _) in &function.rare().prefetches {
        change(
            id,
            When::AnythingMoves,
            &[Line { inst: text.inst(id), label: Some(Label::Prefetch) }],
        );
    }
    edits.sort();
}

/// An `s_add_nc_u64` with room for any distance, which nothing but the read at `id` leads to.
fn addition_after(analysis: &Analysis, id: InstId) -> Option<Inst> {
    let [read, add] = [id, id + 4].map(|id| analysis.text().inst(id));
    let adds_to_it = (read.op(), add.op()) == (Op::S_GET_PC_I64, Op::S_ADD_NC_U64)
        && [Field::Sdst, Field::Src0]
            .iter()
            .all(|&field| add.operand(field) == read.operand(Field::Sdst))
        && matches!(add.operand(Field::Src1), Operand::Literal64(_));
    (adds_to_it && analysis.function.run_at(id + 4).is_some() && !analysis.is_label(id + 4))
        .then_some(add)
}

/// `None` for `s_add_pc_i64`, which has a rule of its own, and for a call through its own link pair.
fn with_addition(analysis: &Analysis, id: InstId, inst: &Inst) -> Option<Vec<Line>> {
    let (pair, target) = (inst.operand(Field::Sdst), inst.operand(Field::Src0));
    let jump = match inst.info().flow {
        Flow::Next => None,
        Flow::Call => {
            let callee = analysis.function.target(id).filter(|&callee| callee != id + 4);
            callee.map(|callee| Line {
                inst: Inst::sopp(Op::S_BRANCH, 0),
                label: Some(Label::Branch(callee)),
            })
        }
        Flow::CallIndirect if target != pair => {
            Some(Inst::new(Op::S_SET_PC_I64, &[target]).ok()?.into())
        }
        _ => return None,
    };
    let add = Inst::new(Op::S_ADD_NC_U64, &[pair, pair, Operand::Literal64(0)]).ok()?;
    let read = [
        Inst::new(Op::S_GET_PC_I64, &[pair]).ok()?.into(),
        Line { inst: add, label: Some(Label::PcRead(id)) },
    ];
    Some(read.into_iter().chain(jump).collect())
}
