//! Hints about neighbouring instructions stop being true when one of those is replaced.

use super::edit::{Edits, Replacement};
use crate::analysis::{Analysis, Direction, solve};
use crate::inst::{Inst, Modifier, Op};
use crate::program::{InstId, Marks, Stream};

const REUSE_HINTS: [Modifier; 2] = [Modifier::MatrixAReuse, Modifier::MatrixBReuse];

/// A clause with a patch inside is illegal, even if the user keeps the others.
pub fn drop_broken_clauses(stream: &Stream, edits: &mut Edits) {
    for id in stream.marked(Marks::CLAUSE) {
        let last = InstId(id.0 + u32::from(stream.inst(id).simm16() & 63) + 1);
        let breaks_it = |edit: &Replacement| {
            let old = stream.inst(edit.site);
            !matches!(edit.code[..], [only] if only.info().class == old.info().class && only.size() == old.size())
        };
        if edits.get(id).is_none()
            && edits.after(id).iter().take_while(|edit| edit.site <= last).any(breaks_it)
        {
            *edits.code_mut(stream, id) = vec![Inst::sopp(Op::S_NOP, 0)];
        }
    }
}

/// A reuse hint next to a WMMA of another kind gives undefined results. So the hints go from the
/// nearest matrix instruction on every path to and from one that was split or converted.
pub fn clear_reuse_hints(analysis: &Analysis, edits: &mut Edits) {
    let stream = analysis.stream;
    let is_matrix = |id: InstId| stream.op(id).info().class.is_matrix();
    let has_hint = |inst: &Inst| REUSE_HINTS.iter().any(|&hint| inst.modifier(hint) != 0);
    let is_converted = |id| {
        edits
            .get(id)
            .is_some_and(|edit| edit.code.iter().all(|new| new.op() != stream.inst(id).op()))
    };
    let any_matrix = |wanted: &dyn Fn(InstId) -> bool| stream.marked(Marks::MATRIX).any(wanted);
    if !any_matrix(&is_converted) || !any_matrix(&|id| has_hint(&stream.inst(id))) {
        return;
    }
    let (cfg, mut neighbours) = (analysis.cfg(), Vec::new());
    for direction in [Direction::Forward, Direction::Backward] {
        let matrix_ops = |block| {
            let mut ids: Vec<_> = cfg.insts(block).filter(|&id| is_matrix(id)).collect();
            if direction == Direction::Backward {
                ids.reverse();
            }
            ids
        };
        let transfer =
            |block, state: &mut bool| *state = matrix_ops(block).pop().map_or(*state, is_converted);
        let states = solve(cfg, direction, vec![false; cfg.len()], transfer, |a, b| a | b);
        for (block, mut follows_converted) in states.into_iter().enumerate() {
            for id in matrix_ops(block) {
                neighbours.extend(follows_converted.then_some(id));
                follows_converted = is_converted(id);
            }
        }
    }
    neighbours.sort_unstable();
    for id in neighbours.into_iter().filter(|&id| has_hint(&stream.inst(id))) {
        for inst in edits.code_mut(stream, id) {
            *inst = REUSE_HINTS
                .iter()
                .fold(*inst, |inst, &hint| inst.with_modifier(hint, 0).unwrap_or(inst));
        }
    }
}
