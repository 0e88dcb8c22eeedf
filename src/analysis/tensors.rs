//! How many tensor operations may be in flight.

use super::{Analysis, Direction, solve};
use crate::inst::Op;
use crate::program::{Entry, InstId, Marks};

/// Neither stepping can have more.
pub const MAX_TENSOR_OPS: u8 = 11;

/// Those that would be one too many, given that each of them first waits for room. Sorted.
pub fn crowded(analysis: &Analysis) -> Vec<InstId> {
    let (function, cfg) = (analysis.function, analysis.cfg());
    let across = |block, mut count: u8, crowded: &mut dyn FnMut(InstId)| {
        for marked in
            function.marked_in(cfg.range(block)).iter().filter(|it| it.marks.meets(Marks::TENSOR))
        {
            count = match marked.op {
                Op::S_WAIT_IDLE => 0,
                Op::S_WAIT_TENSORCNT => {
                    count.min(analysis.text().inst(marked.id).simm16() as u8 & 63)
                }
                _ if count < MAX_TENSOR_OPS => count + 1,
                _ => {
                    crowded(marked.id);
                    count
                }
            };
        }
        count
    };
    // Other functions may have left any number under way.
    let mut states = vec![0; cfg.len()];
    cfg.roots
        .iter()
        .filter(|root| root.1 < Entry::BehindStub)
        .for_each(|root| states[root.0] = MAX_TENSOR_OPS);
    let transfer = |block, count: &mut u8| {
        *count = if cfg.leaves(block) { MAX_TENSOR_OPS } else { across(block, *count, &mut |_| ()) }
    };
    let mut crowded = Vec::new();
    for (block, count) in
        solve(cfg, Direction::Forward, states, transfer, |&a, &b| a.max(b)).into_iter().enumerate()
    {
        across(block, count, &mut |id| crowded.push(id));
    }
    crowded
}
