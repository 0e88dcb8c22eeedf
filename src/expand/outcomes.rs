//! What became of a function's sites, for the report.

use super::Fragment;
use super::dispatch::Matched;
use crate::analysis::Analysis;
use crate::error::Reason;
use crate::inst::{Inst, Op};
use crate::patch::{Edit, Warning, When};
use crate::program::InstId;
use crate::report::{Action, SiteCount};

/// Reasons are boxed because there are many rulings and few failures.
pub enum Ruling {
    Patched,
    Warned,
    Skipped,
    Failed(Box<Reason>),
    Trapped(Box<Reason>),
}

pub(super) struct Match {
    pub id: InstId,
    pub rule: &'static str,
    pub ruling: Ruling,
    pub warning: Option<&'static Warning>,
}

pub struct SiteRecord {
    pub id: InstId,
    pub rule: &'static str,
    pub ruling: Ruling,
    /// As if every replacement that grows got a trampoline. `None` for a failure.
    pub action: Option<Action>,
    pub warning: Option<&'static Warning>,
}

/// What the replacements add inside loops.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LoopCost {
    pub instructions: u32,
    pub waits: u32,
    /// How many of those replacements grow.
    pub growing: u32,
}

#[derive(Default)]
pub struct Outcomes {
    /// Those that have more to say than their count, or all if they are listed. By address.
    pub sites: Vec<SiteRecord>,
    pub counts: Vec<SiteCount>,
    pub in_loops: LoopCost,
    /// A site, and a rule that still matches its new code.
    pub leftover: Option<(InstId, &'static str)>,
    /// A kernel whose first vector ALU instruction may be a harmful one.
    pub may_start_badly: Option<InstId>,
}

impl Outcomes {
    pub(super) fn new(
        analysis: &Analysis,
        fragment: &Fragment,
        mut matched: Matched,
        lists_all: bool,
    ) -> Outcomes {
        let mut outcomes = Outcomes {
            in_loops: LoopCost::of(analysis, matched.edits.all()),
            ..Outcomes::default()
        };
        if !matched.matches.is_sorted_by(|a, b| a.id < b.id) {
            matched.matches.sort_by_key(|found| (found.id, found.rule));
            // The scoreboard meets each half of a split instruction, but those are one site.
            matched.matches.dedup_by_key(|found| {
                (found.id, found.rule, std::mem::discriminant(&found.ruling))
            });
        }
        // Layout may find no room for a pinned function's sites, which then have to be told apart.
        let lists_all = lists_all || fragment.is_pinned;
        outcomes.sites.reserve_exact(if lists_all { matched.matches.len() } else { 0 });
        let mut replacements = fragment.replacements.iter().peekable();
        for Match { id, rule, ruling, warning } in matched.matches {
            while replacements.next_if(|it| it.end() <= id).is_some() {}
            let action = match ruling {
                Ruling::Patched if replacements.peek().is_some_and(|it| it.grows()) => {
                    Some(Action::Trampoline)
                }
                Ruling::Patched => Some(Action::InPlace),
                Ruling::Warned => Some(Action::Warned),
                Ruling::Skipped => Some(Action::Skipped),
                Ruling::Trapped(_) => Some(Action::Trapped),
                Ruling::Failed(_) => None,
            };
            action.into_iter().for_each(|action| {
                SiteCount { rule, action, count: 1 }.add_to(&mut outcomes.counts)
            });
            if lists_all
                || warning.is_some()
                || matches!(ruling, Ruling::Failed(_) | Ruling::Trapped(_))
            {
                outcomes.sites.push(SiteRecord { id, rule, ruling, action, warning });
            }
        }
        outcomes
    }
}

impl LoopCost {
    fn of(analysis: &Analysis, edits: &[Edit]) -> LoopCost {
        let longer = || {
            edits.iter().filter(|it| {
                it.when == When::Always && (it.code.len() > 1 || it.size() > it.old.size())
            })
        };
        let mut cost = LoopCost::default();
        if !analysis.may_loop_over(&longer().map(|edit| edit.site).collect::<Vec<_>>()) {
            return cost;
        }
        let mut loops = analysis.loops().peekable();
        let is_in_loop = |edit: &&Edit| {
            while loops.next_if(|block| block.end <= edit.site).is_some() {}
            loops.peek().is_some_and(|block| block.start <= edit.site)
        };
        for edit in longer().filter(is_in_loop) {
            cost.instructions += edit.code.len() as u32 - 1;
            cost.waits += edit.code.iter().filter(|line| is_wait(&line.inst)).count() as u32;
            cost.growing += u32::from(edit.size() > edit.old.size());
        }
        cost
    }
}

fn is_wait(inst: &Inst) -> bool {
    matches!(
        inst.op(),
        Op::S_WAIT_ALU
            | Op::S_WAIT_DSCNT
            | Op::S_WAIT_LOADCNT_DSCNT
            | Op::S_WAIT_STORECNT
            | Op::S_WAIT_KMCNT
            | Op::S_WAIT_XCNT
            | Op::S_WAIT_TENSORCNT
    )
}
