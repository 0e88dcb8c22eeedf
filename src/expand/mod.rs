//! Turns one function into a [`Fragment`]: shows its instructions to the rules, chooses the waits
//! and bank switches that their patches need, and guards the result against timing hazards.

mod dispatch;
mod fragment;
mod outcomes;
mod recount;
mod scoreboard;
mod unfinished;
mod waits;

pub use dispatch::{Dispatcher, trap_for};
pub use fragment::{Fixup, Fragment, Replacement};
pub use outcomes::{LoopCost, Outcomes, Ruling, SiteRecord};

use crate::analysis::{Analysis, Waves};
use crate::program::{Entry, Marks};
use crate::rules::{FOLLOW_UPS, entry_prefix};

pub fn function(dispatcher: &Dispatcher, waves: &Waves, index: usize) -> (Fragment, Outcomes) {
    let analysis = &Analysis::new(waves, index);
    let mut matched = dispatcher.run(analysis);
    recount::later_waits(analysis, &mut matched.edits);
    if analysis.function.has(Marks::MATRIX) {
        scoreboard::guard(dispatcher, analysis, &mut matched);
    }
    FOLLOW_UPS.iter().for_each(|follow_up| follow_up(analysis, &mut matched.edits));

    let mut fragment = Fragment::new(analysis, &matched);
    let mut kernels = analysis.function.entries.iter().filter(|entry| entry.1 == Entry::Kernel);
    let may_start_badly =
        kernels.find(|entry| entry_prefix::may_start_badly(analysis, &matched.edits, entry.0));
    let outcomes = Outcomes {
        leftover: dispatcher.leftover(analysis, &matched),
        may_start_badly: may_start_badly.map(|entry| entry.0),
        ..Outcomes::new(analysis, &fragment, matched, dispatcher.lists_sites)
    };
    fragment.grows_in_loop = outcomes.in_loops.growing != 0;
    (fragment, outcomes)
}
