//! A reuse hint next to a WMMA of another kind gives undefined results. So the hints go from the
//! nearest matrix instruction on every path to and from one that was split or converted.

use crate::analysis::{Analysis, Direction, solve};
use crate::inst::{Inst, Modifier};
use crate::patch::Edits;
use crate::program::{InstId, Marks};

const HINTS: [Modifier; 2] = [Modifier::MatrixAReuse, Modifier::MatrixBReuse];

pub fn clear(analysis: &Analysis, edits: &mut Edits) {
    let (function, text) = (analysis.function, analysis.text());
    let has_hint = |id: InstId| {
        let inst = text.inst(id);
        HINTS.iter().any(|&hint| inst.modifier(hint) != 0)
    };
    let is_converted = |id| {
        edits.get(id).is_some_and(|edit| edit.code.iter().all(|new| new.inst.op() != edit.old.op()))
    };
    let matrix_ops = || function.marked(Marks::MATRIX).map(|marked| marked.id);
    if !matrix_ops().any(has_hint) || !matrix_ops().any(is_converted) {
        return;
    }
    let (cfg, mut neighbours) = (analysis.cfg(), Vec::new());
    for direction in [Direction::Forward, Direction::Backward] {
        let of_block = |block| {
            let marked = function.marked_in(cfg.range(block)).iter();
            let mut ids: Vec<_> =
                marked.filter(|it| it.marks.meets(Marks::MATRIX)).map(|it| it.id).collect();
            if direction == Direction::Backward {
                ids.reverse();
            }
            ids
        };
        let transfer =
            |block, state: &mut bool| *state = of_block(block).pop().map_or(*state, is_converted);
        let states = solve(cfg, direction, vec![false; cfg.len()], transfer, |a, b| a | b);
        for (block, mut follows_converted) in states.into_iter().enumerate() {
            for id in of_block(block) {
                neighbours.extend(follows_converted.then_some(id));
                follows_converted = is_converted(id);
            }
        }
    }
    neighbours.sort_unstable();
    let cleared = |inst: Inst, &hint| inst.with_modifier(hint, 0).unwrap_or(inst);
    for id in neighbours.into_iter().filter(|&id| has_hint(id)) {
        edits
            .get_or_add(function, text, id)
            .code
            .iter_mut()
            .for_each(|it| it.inst = HINTS.iter().fold(it.inst, cleared));
    }
    edits.sort();
}
