//! The VGPR bank mode at each instruction of a function.

use super::{Analysis, Direction, solve};
use crate::inst::{Banks, Field, HwReg, Inst, Op, ScalarEffect, ScalarSet};
use crate::program::{Entry, InstId, Marks};
use smallvec::SmallVec;

/// How far back a write to MODE looks for the read whose value it restores, in marked instructions.
const LOOK_BACK: usize = 8;

/// The mode from each of these instructions on, up to the next.
pub struct BankChanges {
    changes: Vec<(InstId, Banks)>,
    /// What holds wherever the function calls, returns or jumps away.
    pub at_exits: Banks,
}

impl BankChanges {
    /// `outside` is the mode in which other functions may call or return.
    pub fn new(analysis: &Analysis, outside: Banks) -> BankChanges {
        let (function, text) = (analysis.function, analysis.text());
        let keeps_zero = |id| Banks::ZERO.after(&text.inst(id)) == Banks::ZERO;
        if outside == Banks::ZERO && function.marked(Marks::BANKS).all(|it| keeps_zero(it.id)) {
            return BankChanges { changes: Vec::new(), at_exits: Banks::ZERO };
        }
        let cfg = analysis.cfg();
        let mut states = vec![None; cfg.len()];
        for &(block, entry) in &cfg.roots {
            let banks = if entry == Entry::Kernel { Banks::ZERO } else { outside };
            states[block] = Some(states[block].map_or(banks, |known: Banks| known.join(banks)));
        }
        let arriving = |banks: Banks| if function.is_opaque { banks.join(outside) } else { banks };
        let across = |block, mut banks: Banks, changed: &mut dyn FnMut(InstId, Banks)| {
            let start = cfg.range(block).start;
            let mut history = SmallVec::<[_; 8]>::from_slice(&[(start, banks)]);
            for setter in function
                .marked_in(cfg.range(block))
                .iter()
                .filter(|it| it.marks.meets(Marks::BANKS))
            {
                let saved = read_that_is_restored(analysis, start, setter.id)
                    .and_then(|read| history.iter().rfind(|it| it.0 <= read));
                banks =
                    arriving(saved.map_or_else(|| banks.after(&text.inst(setter.id)), |it| it.1));
                history.push((setter.end(), banks));
                changed(setter.end(), banks);
            }
            banks
        };
        let transfer = |block, state: &mut Option<Banks>| {
            *state = state.map(|banks| across(block, arriving(banks), &mut |_, _| ()));
            *state = state.map(|banks| if cfg.leaves(block) { banks.join(outside) } else { banks });
        };
        let states = solve(cfg, Direction::Forward, states, transfer, |a, b| {
            a.iter().chain(b).copied().reduce(Banks::join)
        });
        let (mut changes, mut at_exits) = (Vec::new(), Banks::ZERO);
        for (block, state) in states.into_iter().enumerate() {
            let first = arriving(state.unwrap_or(outside));
            changes.push((cfg.range(block).start, first));
            let last = across(block, first, &mut |id, banks| changes.push((id, banks)));
            at_exits = if cfg.leaves(block) { at_exits.join(last) } else { at_exits };
        }
        BankChanges { changes, at_exits }
    }

    /// The mode in which the instruction runs.
    #[inline]
    pub fn at(&self, id: InstId) -> Banks {
        let earlier = &self.changes[..self.changes.partition_point(|change| change.0 <= id)];
        earlier.last().map_or(Banks::ZERO, |change| change.1)
    }
}

/// If the instruction at `id` writes back the banks that one from `start` on has read, that one.
/// Code that changes the rounding mode for a while does so.
fn read_that_is_restored(analysis: &Analysis, start: InstId, id: InstId) -> Option<InstId> {
    let has_banks =
        |inst: &Inst, op: Op| inst.op() == op && inst.hwreg().is_some_and(HwReg::holds_banks);
    let (function, write) = (analysis.function, analysis.text().inst(id));
    let source =
        has_banks(&write, Op::S_SETREG_B32).then(|| write.operand(Field::Sdst).sgpr())??;
    // The walk has to begin where an instruction does, and a few writes to MODE may lie between.
    let start = function.marked_in(start..id).iter().nth_back(LOOK_BACK).map_or(start, |it| it.id);
    let sets_it =
        |(_, inst): &(InstId, Inst)| ScalarEffect::of(inst).writes.meets(ScalarSet::of(source, 1));
    let (read, inst) = analysis.text().insts(start..id).filter(sets_it).last()?;
    (has_banks(&inst, Op::S_GETREG_B32) && !function.is_opaque).then_some(read)
}
