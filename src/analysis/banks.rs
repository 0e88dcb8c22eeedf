//! The VGPR bank mode at each instruction of a function.

use super::{Analysis, Direction, solve};
use crate::inst::Banks;
use crate::program::{Entry, InstId, Marks};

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
            for setter in function
                .marked_in(cfg.range(block))
                .iter()
                .filter(|it| it.marks.meets(Marks::BANKS))
            {
                banks = arriving(banks.after(&text.inst(setter.id)));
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
