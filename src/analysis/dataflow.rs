//! The one dataflow solver.

use super::cfg::{Block, Cfg};
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Finds the least fixed point above `states`, which holds what is known to flow into each block:
/// at its start going forward, at its end going backward. `transfer` carries a state across a
/// block, and `join` merges two.
pub fn solve<S: Clone + PartialEq>(
    cfg: &Cfg,
    direction: Direction,
    mut states: Vec<S>,
    mut transfer: impl FnMut(Block, &mut S),
    join: impl Fn(&S, &S) -> S,
) -> Vec<S> {
    // Code is laid out roughly in the order it runs, so taking blocks in that order, or its
    // reverse, settles a loop before what depends on it. Applied twice, `rank` gives the block back.
    let rank =
        |block: Block| if direction == Direction::Forward { cfg.len() - 1 - block } else { block };
    // A block is queued again only after the sweep has passed it.
    let (mut sweep, mut pending) = ((0..cfg.len()).rev(), BinaryHeap::new());
    let mut is_pending = vec![true; cfg.len()];
    while let Some(block) = pending.pop().or_else(|| sweep.next()).map(rank) {
        is_pending[block] = false;
        let mut state = states[block].clone();
        transfer(block, &mut state);
        let flow_into = |next: Block| {
            let joined = join(&states[next], &state);
            if joined != states[next] {
                states[next] = joined;
                if !std::mem::replace(&mut is_pending[next], true) {
                    pending.push(rank(next));
                }
            }
        };
        match direction {
            Direction::Forward => cfg.successors(block).for_each(flow_into),
            Direction::Backward => cfg.predecessors(block).for_each(flow_into),
        }
    }
    states
}
