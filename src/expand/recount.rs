//! A wait for all but the youngest N LDS operations stays right when one of them becomes two, but
//! waits for more than it has to. It may rise by the number of split operations among those N,
//! taking the least over all paths.

use crate::analysis::{Analysis, Block, Direction, solve};
use crate::inst::{Class, Family, Inst, Op, WAITS};
use crate::patch::{Edit, Edits};
use crate::program::InstId;

const MAX_COUNT: usize = 63;

/// Which of the input's youngest operations have become two. Bit 0 is the youngest.
#[derive(Clone, Copy, PartialEq)]
struct Added(u64);

const NONE: Added = Added(0);

impl Added {
    fn issue(&mut self, is_split: bool) {
        self.0 = (self.0 << 1 | u64::from(is_split)) & (u64::MAX >> 1);
    }

    fn among_youngest(self, count: usize) -> usize {
        (self.0 & !(u64::MAX << count)).count_ones() as usize
    }

    /// The lesser of the two counts, among any number of the youngest.
    fn least(self, other: Added) -> Added {
        let (mut a, mut b, mut least) = (self.0, other.0, 0);
        while a != 0 && b != 0 {
            least |= 1 << a.trailing_zeros().max(b.trailing_zeros());
            (a, b) = (a & (a - 1), b & (b - 1));
        }
        Added(least)
    }
}

/// The LDS part of a flat operation takes its place in the same order.
fn is_counted(inst: &Inst) -> bool {
    inst.info().class == Class::Lds || inst.info().family == Family::Vflat
}

fn count_of(inst: &Inst) -> Option<usize> {
    let is_wait = matches!(
        inst.op(),
        Op::S_WAIT_DSCNT | Op::S_WAIT_LOADCNT_DSCNT | Op::S_WAIT_STORECNT_DSCNT
    );
    is_wait.then(|| usize::from(inst.simm16()) & MAX_COUNT)
}

fn is_split(edit: &Edit) -> bool {
    edit.recounts
        && edit.code.iter().all(|line| count_of(&line.inst).is_none())
        && edit.code.iter().filter(|line| is_counted(&line.inst)).count() == 2
}

pub fn later_waits(analysis: &Analysis, edits: &mut Edits) {
    if analysis.function.is_opaque {
        return;
    }
    let splits: Vec<_> =
        edits.all().iter().filter(|edit| is_split(edit)).map(|edit| edit.site).collect();
    if splits.is_empty() {
        return;
    }
    let (function, cfg) = (analysis.function, analysis.cfg());
    let first_splits = (0..cfg.len()).scan(0, |first, block| {
        *first += splits[*first..].iter().take_while(|&&it| it < cfg.range(block).start).count();
        Some(*first)
    });
    let first_splits: Vec<_> = first_splits.collect();
    let across = |block: Block, added: &mut Added, raise: &mut dyn FnMut(InstId, Inst)| {
        let (mut at, end) = (cfg.range(block).start, cfg.range(block).end);
        let mut splits = splits[first_splits[block]..].iter().peekable();
        loop {
            if *added == NONE {
                // Up to the next split there is nothing to count.
                at = splits.peek().map_or(end, |&&split| split);
            }
            let mut insts = analysis.text().insts(at..end);
            let matters =
                |(_, inst): &(_, Inst)| is_counted(inst) || inst.info().flags & WAITS != 0;
            let Some((id, inst)) = insts.find(matters) else { return };
            at = id + inst.size();
            match count_of(&inst) {
                Some(0) => *added = NONE,
                Some(count) if added.among_youngest(count) != 0 => {
                    let raised = (count + added.among_youngest(count)).min(MAX_COUNT);
                    raise(
                        id,
                        Inst::sopp(inst.op(), inst.simm16() & !(MAX_COUNT as u16) | raised as u16),
                    );
                }
                None if is_counted(&inst) => added.issue(splits.next_if_eq(&&id).is_some()),
                _ => {}
            }
        }
    };
    let mut states = vec![None; cfg.len()];
    cfg.roots.iter().for_each(|&(block, _)| states[block] = Some(NONE));
    let transfer = |block, state: &mut Option<Added>| {
        state.iter_mut().for_each(|added| {
            if cfg.leaves(block) { *added = NONE } else { across(block, added, &mut |_, _| ()) }
        })
    };
    let least =
        |a: &Option<Added>, b: &Option<Added>| a.iter().chain(b).copied().reduce(Added::least);
    let mut raise = |id: InstId, wait: Inst| {
        if function.lock_on(id..id + 4).is_none() && wait != analysis.text().inst(id) {
            edits.get_or_add(function, analysis.text(), id).code[0].inst = wait;
        }
    };
    for (block, state) in
        solve(cfg, Direction::Forward, states, transfer, least).into_iter().enumerate()
    {
        across(block, &mut state.unwrap_or(NONE), &mut raise);
    }
    edits.sort();
}
