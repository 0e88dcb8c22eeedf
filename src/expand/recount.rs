//! A wait for all but the youngest N LDS operations stays right when one of them becomes two, but
//! waits for more than it has to. It may rise by the number of split operations among those N,
//! taking the least over all paths.

use crate::analysis::{Analysis, Block, Direction, solve};
use crate::inst::{Class, Family, Inst, Op};
use crate::patch::{Edit, Edits};
use crate::program::InstId;

const MAX_COUNT: usize = 63;

/// For each N, how many operations have been added among the youngest N of the input.
#[derive(Clone, PartialEq)]
struct Added([u8; MAX_COUNT + 1]);

const NONE: Added = Added([0; MAX_COUNT + 1]);

impl Added {
    fn issue(&mut self, extra: u8) {
        self.0.copy_within(..MAX_COUNT, 1);
        self.0[1..].iter_mut().for_each(|added| *added = added.saturating_add(extra));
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

fn extra_operations(edit: &Edit) -> u8 {
    let is_simple = edit.code.iter().all(|line| count_of(&line.inst).is_none());
    u8::from(
        edit.recounts
            && is_simple
            && edit.code.iter().filter(|line| is_counted(&line.inst)).count() == 2,
    )
}

pub fn later_waits(analysis: &Analysis, edits: &mut Edits) {
    if analysis.function.is_opaque {
        return;
    }
    let splits: Vec<_> = edits
        .all()
        .iter()
        .filter(|edit| extra_operations(edit) != 0)
        .map(|edit| edit.site)
        .collect();
    if splits.is_empty() {
        return;
    }
    let (function, cfg) = (analysis.function, analysis.cfg());
    let across = |block: Block, added: &mut Added, raise: &mut dyn FnMut(InstId, Inst)| {
        let (mut at, end) = (cfg.range(block).start, cfg.range(block).end);
        let mut splits = splits[splits.partition_point(|&split| split < at)..].iter().peekable();
        let mut is_idle = *added == NONE;
        // Up to the next split there is nothing to count.
        while let Some(id) = if is_idle { splits.peek().map(|&&split| split) } else { Some(at) }
            .filter(|&id| id < end)
        {
            let (inst, size) = analysis.text().decode(id);
            at = id + size;
            match count_of(&inst) {
                Some(0) => (*added, is_idle) = (NONE, true),
                Some(count) if added.0[count] != 0 => {
                    let raised = (count + usize::from(added.0[count])).min(MAX_COUNT);
                    raise(
                        id,
                        Inst::sopp(inst.op(), inst.simm16() & !(MAX_COUNT as u16) | raised as u16),
                    );
                }
                None if is_counted(&inst) => {
                    added.issue(splits.next_if_eq(&&id).is_some().into());
                    is_idle = added.0[MAX_COUNT] == 0;
                }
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
    let least = |a: &Option<Added>, b: &Option<Added>| match (a, b) {
        (Some(a), Some(b)) => Some(Added(std::array::from_fn(|index| a.0[index].min(b.0[index])))),
        _ => a.clone().or(b.clone()),
    };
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
