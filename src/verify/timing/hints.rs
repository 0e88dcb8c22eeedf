//! A reuse hint promises that the matrix instruction beside it is of the same kind.

use crate::address::Address;
use crate::inst::{Inst, Modifier};
use crate::verify::graph::{Graph, Located};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct ReuseHints {
    /// The places from which no hint comes first, looking back and looking ahead.
    cleared: [FxHashSet<Address>; 2],
}

fn hints(inst: &Inst) -> u32 {
    inst.modifier(Modifier::MatrixAReuse) << 1 | inst.modifier(Modifier::MatrixBReuse)
}

impl ReuseHints {
    /// A hint that is in or next to `code`, if that has another opcode than `original`, or a new hint.
    pub fn stale(&mut self, graph: &Graph, original: &Inst, code: &[Located]) -> Option<Located> {
        let differs = |it: &Inst| it.op() != original.op() || hints(it) & !hints(original) != 0;
        let mut converted =
            code.iter().filter(|(_, it)| it.info().class.is_matrix() && differs(it));
        let found = converted.find_map(|&(start, _)| {
            self.nearest(graph, start, true).or_else(|| self.nearest(graph, start, false))
        })?;
        *self = ReuseHints::default();
        Some(found)
    }

    fn nearest(&mut self, graph: &Graph, start: Address, is_ahead: bool) -> Option<Located> {
        let (mut work, cleared) = (vec![start], &mut self.cleared[usize::from(is_ahead)]);
        while let Some(at) = work.pop() {
            let Some(inst) = graph.inst(at) else { continue };
            if hints(&inst) != 0 {
                return Some((at, inst));
            }
            if at == start || !inst.info().class.is_matrix() {
                let next =
                    if is_ahead { graph.successors(at, &inst) } else { graph.predecessors(at) };
                work.extend(next.into_iter().filter(|&at| cleared.insert(at)));
            }
        }
        None
    }
}
