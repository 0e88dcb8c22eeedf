//! The VGPR bank mode at each instruction of a function.

use super::{Analysis, Direction, solve};
use crate::inst::{Banks, Field, Inst, Op, ScalarEffect, ScalarSet, Sgpr};
use crate::program::{Entry, InstId, Marks};
use std::cell::Cell;

/// The mode from each of these instructions on, up to the next.
pub struct BankChanges {
    changes: Vec<(InstId, Banks)>,
    /// How many of them came before the last instruction asked about. The next is mostly near.
    passed: Cell<usize>,
    /// What holds wherever the function calls, returns or jumps away.
    pub at_exits: Banks,
}

#[derive(Clone, PartialEq)]
struct BankMode {
    banks: Banks,
    /// The SGPRs into which MODE was read, with the banks at that time. Code that changes the
    /// rounding mode for a while writes one back.
    copies: Vec<(Sgpr, Banks)>,
}

impl BankMode {
    fn of(banks: Banks) -> BankMode {
        BankMode { banks, copies: Vec::new() }
    }

    fn copy_in(&self, sgpr: Sgpr) -> Option<Banks> {
        self.copies.iter().find(|copy| copy.0 == sgpr).map(|copy| copy.1)
    }

    fn join(&self, other: &BankMode) -> BankMode {
        let shared = |&(sgpr, banks): &(_, Banks)| Some((sgpr, banks.join(other.copy_in(sgpr)?)));
        let copies = self.copies.iter().filter_map(shared).collect();
        BankMode { banks: self.banks.join(other.banks), copies }
    }

    fn step(&mut self, inst: &Inst) {
        if inst.op() == Op::S_SET_VGPR_MSB {
            return self.banks = self.banks.after(inst);
        }
        let holder = inst.hwreg().filter(|it| it.holds_banks());
        let holder = holder.and_then(|_| inst.operand(Field::Sdst).sgpr());
        let restored = holder.filter(|_| inst.op() == Op::S_SETREG_B32);
        self.banks = restored.and_then(|it| self.copy_in(it)).unwrap_or(self.banks.after(inst));
        self.copies.retain(|copy| !ScalarEffect::of(inst).writes.meets(ScalarSet::of(copy.0, 1)));
        let copy = holder.filter(|&it| inst.op() == Op::S_GETREG_B32 && it != Sgpr::NULL);
        self.copies.extend(copy.map(|it| (it, self.banks)));
    }
}

impl BankChanges {
    /// `outside` is the mode in which other functions may call or return.
    pub fn new(analysis: &Analysis, outside: Banks) -> BankChanges {
        let (function, text) = (analysis.function, analysis.text());
        let keeps_zero = |id| Banks::ZERO.after(&text.inst(id)) == Banks::ZERO;
        if outside == Banks::ZERO && function.marked(Marks::BANKS).all(|it| keeps_zero(it.id)) {
            return BankChanges {
                changes: Vec::new(),
                passed: Cell::new(0),
                at_exits: Banks::ZERO,
            };
        }
        let cfg = analysis.cfg();
        let mut states = vec![None; cfg.len()];
        let join = |a: &Option<BankMode>, b: &Option<BankMode>| {
            a.iter().chain(b).cloned().reduce(|a, b| a.join(&b))
        };
        for &(block, entry) in &cfg.roots {
            let banks = if entry == Entry::Kernel { Banks::ZERO } else { outside };
            states[block] = join(&states[block], &Some(BankMode::of(banks)));
        }
        let across = |block, mode: &mut BankMode, changed: &mut dyn FnMut(InstId, Banks)| {
            let (mut at, end) = (cfg.range(block).start, cfg.range(block).end);
            let marked = function.marked_in(at..end).iter();
            let mut users = marked.filter(|it| it.marks.meets(Marks::BANKS)).map(|it| it.id);
            loop {
                if function.is_opaque {
                    *mode = BankMode::of(mode.banks.join(outside));
                }
                changed(at, mode.banks);
                // With no copy to lose, only the marked instructions matter.
                at = if mode.copies.is_empty() {
                    users.find(|&id| id >= at).unwrap_or(end)
                } else {
                    at
                };
                let Some((_, inst)) = text.insts(at..end).next() else { return };
                mode.step(&inst);
                at = at + inst.size();
            }
        };
        let transfer = |block, state: &mut Option<BankMode>| {
            let Some(mode) = state else { return };
            across(block, mode, &mut |_, _| ());
            if cfg.leaves(block) {
                *mode = BankMode::of(mode.banks.join(outside));
            }
        };
        let states = solve(cfg, Direction::Forward, states, transfer, join);
        let (mut changes, mut at_exits) = (Vec::<(InstId, Banks)>::new(), Banks::ZERO);
        for (block, state) in states.into_iter().enumerate() {
            let mut mode = state.unwrap_or(BankMode::of(outside));
            across(block, &mut mode, &mut |id, banks| {
                let is_new = changes.last().is_none_or(|last| last.1 != banks);
                changes.extend(is_new.then_some((id, banks)))
            });
            at_exits = if cfg.leaves(block) { at_exits.join(mode.banks) } else { at_exits };
        }
        BankChanges { changes, passed: Cell::new(0), at_exits }
    }

    /// The mode in which the instruction runs.
    #[inline]
    pub fn at(&self, id: InstId) -> Banks {
        let (earlier, later) = self.changes.split_at(self.passed.get());
        if earlier.last().is_some_and(|it| id < it.0) || later.first().is_some_and(|it| it.0 <= id)
        {
            self.passed.set(self.changes.partition_point(|change| change.0 <= id));
        }
        self.changes[..self.passed.get()].last().map_or(Banks::ZERO, |change| change.1)
    }
}
