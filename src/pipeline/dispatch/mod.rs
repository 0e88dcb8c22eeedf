//! Shows each instruction to the rules that want it, and collects what they answer.

mod recheck;
mod stages;

use super::edit::{Edits, Replacement};
use crate::analysis::Analysis;
use crate::error::Reason;
use crate::inst::{Inst, Op};
use crate::options::{ChosenRule, OnFailure};
use crate::patch::{Budget, Change, Claims, Outcome, Warning};
use crate::program::{InstId, MarkTable, Stream};
use crate::rules::Trigger;
use std::ops::RangeInclusive;

/// The rule id under which code that cannot be followed is reported.
pub const DECODE: &str = "decode";

static IN_DATA: Warning = Warning {
    text: "these bytes would match, but nothing is seen to run them and they may be data; they were left alone",
    once_per_function: true,
};

/// An instruction that is beyond fixing, with the id of the rule that says so.
pub type Failure = (InstId, &'static str, Reason);

/// One bit for each of a dispatcher's rules.
type RuleSet = u64;

pub struct Dispatcher {
    rules: Vec<ChosenRule>,
    by_op: Vec<RuleSet>,
    on_scratch_base: RuleSet,
    second_stage: RuleSet,
    traps_failures: bool,
    pub marks: MarkTable,
}

/// Reasons are boxed because there are many verdicts and few failures.
pub enum Verdict {
    Patched,
    Warned,
    Skipped,
    Failed(Box<Reason>),
    Trapped(Box<Reason>),
}

pub struct Match {
    pub id: InstId,
    pub rule: &'static str,
    pub verdict: Verdict,
    pub warning: Option<&'static Warning>,
}

/// What the rules make of one unit.
#[derive(Default)]
pub struct Dispatched {
    pub matches: Vec<Match>,
    pub edits: Edits,
    pub claims: Claims,
    /// Guards with the instructions that they guard, which must stay together.
    pub guarded: Vec<RangeInclusive<InstId>>,
    pub wants_budget: bool,
    /// Whether a rule of the first stage left a site alone because of the code around it.
    rests_on_context: bool,
    /// A site, and a rule that still matches it after patching. That is a bug in some rule.
    pub leftover: Option<(InstId, &'static str)>,
}

/// What the dispatcher needs to know of a unit.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The unit as the input has it.
    pub stream: &'a Stream,
    pub budget: Option<Budget>,
    /// Whether an instruction is really data, which no rule may touch.
    pub is_data: &'a dyn Fn(InstId) -> bool,
    /// Why an instruction may not be changed, if so.
    pub is_locked: &'a dyn Fn(InstId) -> Option<Reason>,
}

impl Dispatcher {
    pub fn new(rules: Vec<ChosenRule>, on_failure: OnFailure) -> Dispatcher {
        const { assert!(crate::rules::RULES.len() <= RuleSet::BITS as usize) };
        let (mut by_op, mut on_scratch_base, mut second_stage) = (vec![0; Op::COUNT], 0, 0);
        for (index, chosen) in rules.iter().enumerate() {
            match chosen.rule.trigger {
                Trigger::Ops(ops) => ops.iter().for_each(|op| by_op[op.index()] |= 1 << index),
                Trigger::ScratchBase => on_scratch_base |= 1 << index,
                Trigger::PatchedMatrixOps => second_stage |= 1 << index,
            }
        }
        let marks = MarkTable::new(|op| by_op[op.index()] != 0);
        let traps_failures = on_failure == OnFailure::Trap;
        Dispatcher { rules, by_op, on_scratch_base, second_stage, traps_failures, marks }
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// `failures`, which are sorted, are instructions already known to be beyond fixing.
    pub fn run(&self, analysis: &Analysis, setting: &Setting, failures: &[Failure]) -> Dispatched {
        let mut result = self.run_until_traps_settle(analysis, setting, failures);
        result.leftover = result.leftover.or_else(|| self.leftover(analysis, setting, &result));
        result
    }

    fn run_until_traps_settle(
        &self,
        analysis: &Analysis,
        setting: &Setting,
        failures: &[Failure],
    ) -> Dispatched {
        let mut result = self.run_stages(analysis, setting, failures);
        // A trap reads less than what it replaces, which can change what rules answer elsewhere. It is
        // one instruction for one, so every id keeps its meaning.
        let mut known = 0;
        loop {
            let trapped = result.matches.iter().filter_map(|found| match &found.verdict {
                Verdict::Trapped(reason) => Some((found.id, found.rule, **reason)),
                _ => None,
            });
            let trapped: Vec<_> = trapped.collect();
            if trapped.len() <= known {
                return result;
            }
            let mut traps = Dispatched::default();
            trapped
                .iter()
                .for_each(|&(id, rule, reason)| self.fail(&mut traps, setting, id, rule, reason));
            let (stream, _) = traps.edits.applied_to(analysis.stream, &self.marks);
            let wants_budget = result.wants_budget;
            result = self.run_stages(&analysis.of_patched(&stream), setting, &trapped);
            (known, result.wants_budget) = (trapped.len(), wants_budget | result.wants_budget);
        }
    }

    fn members(&self, mut set: RuleSet) -> impl Iterator<Item = &ChosenRule> {
        std::iter::from_fn(move || {
            let chosen = self.rules.get(set.trailing_zeros() as usize)?;
            set &= set - 1;
            Some(chosen)
        })
    }

    /// Notes a rule's answer, and returns the change that is to be made.
    fn record(
        &self,
        result: &mut Dispatched,
        setting: &Setting,
        id: InstId,
        chosen: &ChosenRule,
        outcome: Outcome,
    ) -> Option<Change> {
        let rule = chosen.rule.id;
        let mut note = |verdict, warning| result.matches.push(Match { id, rule, verdict, warning });
        match outcome {
            Outcome::NoMatch => {}
            _ if (setting.is_data)(id) => note(Verdict::Warned, Some(&IN_DATA)),
            Outcome::Patched(patch) if matches!(patch.change, Change::Keep) && chosen.is_on => {
                note(Verdict::Warned, patch.warning)
            }
            Outcome::Patched(patch) if matches!(patch.change, Change::Keep) => {}
            _ if !chosen.is_on => note(Verdict::Skipped, None),
            Outcome::Failed(reason) => self.fail(result, setting, id, rule, reason),
            Outcome::Patched(patch) => match (setting.is_locked)(id) {
                Some(reason) => self.fail(result, setting, id, rule, reason),
                None => {
                    note(Verdict::Patched, patch.warning);
                    result.claims = result.claims.max(patch.claims);
                    return Some(patch.change);
                }
            },
        }
        None
    }

    fn fail(
        &self,
        result: &mut Dispatched,
        setting: &Setting,
        id: InstId,
        rule: &'static str,
        reason: Reason,
    ) {
        // The loader would overwrite part of a trap that has a relocation.
        let traps = self.traps_failures && (setting.is_locked)(id).is_none();
        let verdict =
            if traps { Verdict::Trapped(reason.into()) } else { Verdict::Failed(reason.into()) };
        result.matches.push(Match { id, rule, verdict, warning: None });
        if traps {
            // What follows a jump may be no code. An illegal instruction traps too, and does not lead there.
            let goes_on = setting.stream.flow(id).continues();
            let trap = if goes_on { Inst::fatal_trap() } else { Inst::sopp(Op::S_CODE_END, 0) };
            result.edits.set(Replacement { first: id, site: id, code: vec![trap] });
        }
    }
}
