//! Follows every path from an instruction, with a count of what has passed.

use crate::address::Address;
use crate::inst::{Flow, Inst, Op};
use crate::verify::graph::{Graph, Located};
use rustc_hash::FxHashSet;

/// The trap after which a wave does not go on.
const ABORT: u16 = 2;

pub enum Verdict {
    Found,
    /// Nothing further on this path matters.
    Safe,
    GoOn(u8),
}

/// The first instruction after `start` that `judge` finds, with the count there.
pub fn after(
    graph: &Graph,
    (at, inst): &Located,
    judge: impl FnMut(Address, &Inst, u8) -> Verdict,
) -> Option<(Address, u8)> {
    from(graph, &graph.successors(*at, inst), judge)
}

pub fn from(
    graph: &Graph,
    starts: &[Address],
    mut judge: impl FnMut(Address, &Inst, u8) -> Verdict,
) -> Option<(Address, u8)> {
    let mut work: Vec<_> = starts.iter().map(|&at| (at, 0)).collect();
    let mut seen = FxHashSet::default();
    while let Some((at, count)) = work.pop() {
        let Some(inst) = graph.inst(at) else { continue };
        match judge(at, &inst, count) {
            Verdict::Found => return Some((at, count)),
            Verdict::Safe => {}
            Verdict::GoOn(_) if inst.op() == Op::S_TRAP && inst.simm16() == ABORT => {}
            Verdict::GoOn(count) if inst.info().flow == Flow::Next => {
                work.push((at + inst.size(), count))
            }
            Verdict::GoOn(count) => {
                let next = graph.successors(at, &inst).into_iter().map(|next| (next, count));
                work.extend(next.filter(|&step| seen.insert(step)));
            }
        }
    }
    None
}
