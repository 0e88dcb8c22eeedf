//! Shows each instruction to the rules that want it, and collects what they answer.

use super::outcomes::{Match, Ruling};
use super::waits::Lowering;
use crate::address::Address;
use crate::analysis::{Analysis, Claims};
use crate::error::Reason;
use crate::inst::{Flow, Inst, Op};
use crate::options::{ChosenRule, Detail, OnFailure, Options};
use crate::patch::{Edit, Edits, Limits, Outcome, Patch, PatchKind, Site, Steps, When};
use crate::program::{Defect, InstId, Lock, MarkTable, Marks};
use crate::rules::{Preset, Trigger};
use std::ops::Range;

/// The rule id under which code that cannot be followed is reported.
const DECODE: &str = "decode";

const CLAIMED_TWICE: Reason = Reason::recompile("two rules need to replace this instruction");

/// One bit for each of a dispatcher's rules.
type RuleSet = u64;

pub struct Dispatcher {
    rules: Vec<ChosenRule>,
    /// If `rules` hold only at some addresses: those, and the same rules as they hold elsewhere.
    selected: Option<(Vec<Range<Address>>, Vec<ChosenRule>)>,
    by_op: Vec<RuleSet>,
    on_scratch_base: RuleSet,
    on_matrix_ops: RuleSet,
    traps_failures: bool,
    is_cautious: bool,
    pub(super) limits: Limits,
    pub(super) lists_sites: bool,
    pub marks: MarkTable,
}

/// What the rules make of one function.
#[derive(Default)]
pub(super) struct Matched {
    pub matches: Vec<Match>,
    pub edits: Edits,
    pub claims: Claims,
    /// Sites with the neighbours that guard them, which must stay together. Sorted by site.
    pub guarded: Vec<(InstId, Range<InstId>)>,
}

/// What the rules want at one site.
#[derive(Default)]
struct SitePatches {
    before: Steps,
    replacement: Option<Steps>,
    after: Steps,
    is_trapped: bool,
}

impl Dispatcher {
    pub fn new(rules: Vec<ChosenRule>, options: &Options) -> Dispatcher {
        const { assert!(crate::rules::RULES.len() <= RuleSet::BITS as usize) };
        let (mut by_op, mut on_scratch_base, mut on_matrix_ops) = (vec![0; Op::COUNT], 0, 0);
        for (index, chosen) in rules.iter().enumerate() {
            match chosen.rule.trigger {
                Trigger::Ops(ops) => ops.iter().for_each(|op| by_op[op.index()] |= 1 << index),
                Trigger::ScratchBase => on_scratch_base |= 1 << index,
                Trigger::PatchedMatrixOps => on_matrix_ops |= 1 << index,
            }
        }
        Dispatcher {
            marks: MarkTable::new(|op| by_op[op.index()] != 0),
            rules,
            selected: None,
            by_op,
            on_scratch_base,
            on_matrix_ops,
            traps_failures: options.on_failure == OnFailure::Trap,
            is_cautious: options.preset == Preset::Cautious,
            limits: Limits {
                keeps_launch: options.keeps_launch,
                branch_reach: options.branch_reach,
            },
            lists_sites: options.detail >= Detail::Sites,
        }
    }

    /// `addresses` are in order and apart.
    pub fn only_at(self, addresses: Vec<Range<Address>>, elsewhere: Vec<ChosenRule>) -> Self {
        Dispatcher { selected: Some((addresses, elsewhere)), ..self }
    }

    fn selects_any(&self, analysis: &Analysis, first: InstId, size: u32) -> bool {
        let Some((addresses, _)) = &self.selected else { return true };
        let start = analysis.text().address(first);
        let next = addresses.get(addresses.partition_point(|range| range.end <= start));
        next.is_some_and(|range| range.start < start + size)
    }

    /// The rules as they are set for this site.
    pub(super) fn rules_at(&self, analysis: &Analysis, id: InstId) -> &[ChosenRule] {
        match &self.selected {
            Some((_, elsewhere)) if !self.selects_any(analysis, id, 1) => elsewhere,
            _ => &self.rules,
        }
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    fn members(rules: &[ChosenRule], mut set: RuleSet) -> impl Iterator<Item = &ChosenRule> {
        std::iter::from_fn(move || {
            let chosen = rules.get(set.trailing_zeros() as usize)?;
            set &= set - 1;
            Some(chosen)
        })
    }

    fn rules_for(
        &self,
        analysis: &Analysis,
        id: InstId,
        inst: &Inst,
    ) -> impl Iterator<Item = &ChosenRule> + use<'_> {
        Self::members(
            self.rules_at(analysis, id),
            self.by_op[inst.op().index()]
                | if inst.reads_scratch_base() { self.on_scratch_base } else { 0 },
        )
    }

    pub(super) fn matrix_rules(
        &self,
        analysis: &Analysis,
        id: InstId,
    ) -> impl Iterator<Item = &ChosenRule> + use<'_> {
        Self::members(self.rules_at(analysis, id), self.on_matrix_ops)
    }

    pub(super) fn run(&self, analysis: &Analysis) -> Matched {
        let (function, mut matched) = (analysis.function, Matched::default());
        let (start, size) = (function.span.start, function.span.end.0 - function.span.start.0);
        let is_cautious = self.is_cautious && self.selects_any(analysis, start, size);
        let mut lowering = Lowering::new(analysis, is_cautious);
        let mut defects = function.rare().defects.iter().filter(|_| self.has_rules()).peekable();
        let marks = if function.rare().defects.is_empty() {
            Marks::WANTED
        } else {
            Marks::WANTED | Marks::UNDECODED | Marks::FLOW
        };
        let count = function.marked(marks).count();
        matched.matches.reserve(count);
        matched.edits.reserve(count);
        for id in function.marked(marks).map(|marked| marked.id) {
            let (site, mut changes) = (
                Site::new(analysis, self.limits, id, analysis.text().inst(id)),
                SitePatches::default(),
            );
            // An entry inside an instruction makes a defect of one that has no mark.
            while let Some(&(at, defect)) = defects.next_if(|defect| defect.0 <= id) {
                changes.is_trapped |=
                    self.fail(analysis, &mut matched, at, DECODE, defect.into()) && at == id;
                changes.replacement = changes.replacement.take().or((at == id).then(Steps::new));
            }
            let is_defective = changes.replacement.take().is_some();
            for chosen in self.rules_for(analysis, id, &site.inst).filter(|_| !is_defective) {
                self.ask(analysis, &mut matched, &mut changes, (id, &site), chosen);
            }
            if site.guarded() != (id..id + site.inst.size()) {
                matched.guarded.push((id, site.guarded()));
            }
            if changes.is_trapped {
                lowering.push(
                    &mut matched.edits,
                    id,
                    site.inst,
                    &[trap_for(&site.inst).into()],
                    false,
                );
            } else if changes.before.is_empty() && changes.after.is_empty() {
                changes.replacement.iter().for_each(|steps| {
                    lowering.push(&mut matched.edits, id, site.inst, steps, true)
                });
            } else {
                let middle = changes
                    .replacement
                    .unwrap_or_else(|| std::iter::once(site.inst.into()).collect());
                let steps = [changes.before, middle, changes.after].concat();
                lowering.push(&mut matched.edits, id, site.inst, &steps, false);
            }
        }
        lowering.close(&mut matched.edits);
        defects.for_each(|&(at, defect)| {
            _ = self.fail(analysis, &mut matched, at, DECODE, defect.into())
        });
        matched
    }

    fn ask(
        &self,
        analysis: &Analysis,
        matched: &mut Matched,
        changes: &mut SitePatches,
        (id, site): (InstId, &Site),
        chosen: &ChosenRule,
    ) {
        let rule = chosen.rule.id;
        let mut note = |ruling, warning| matched.matches.push(Match { id, rule, ruling, warning });
        let reason = match (chosen.apply)(site) {
            Outcome::NoMatch => return,
            Outcome::Patched(Patch { change: PatchKind::Keep, .. }) if !chosen.is_on => return,
            Outcome::Patched(Patch { change: PatchKind::Keep, warning, .. }) => {
                return note(Ruling::Warned, warning);
            }
            _ if !chosen.is_on => return note(Ruling::Skipped, None),
            _ if let Some(lock) = analysis.function.lock_on(site.guarded()) => lock.into(),
            Outcome::Failed(reason) => reason,
            Outcome::Patched(patch)
                if matches!(patch.change, PatchKind::Replace(_))
                    && changes.replacement.is_some() =>
            {
                CLAIMED_TWICE
            }
            Outcome::Patched(patch) => {
                note(Ruling::Patched, patch.warning);
                matched.claims = matched.claims.max(patch.claims);
                return match patch.change {
                    PatchKind::Replace(steps) => changes.replacement = Some(steps),
                    PatchKind::Before(steps) => changes.before.extend(steps),
                    PatchKind::After(steps) => changes.after.extend(steps),
                    PatchKind::Keep | PatchKind::Demand(_) => {}
                };
            }
        };
        changes.is_trapped |= self.fail(analysis, matched, id, rule, reason);
    }

    /// Returns whether the site is to become a trap.
    pub(super) fn fail(
        &self,
        analysis: &Analysis,
        matched: &mut Matched,
        id: InstId,
        rule: &'static str,
        reason: Reason,
    ) -> bool {
        let function = analysis.function;
        // A trap would change bytes that must not change.
        let traps = self.traps_failures
            && function.lock_on(id..id + analysis.text().inst(id).size()).is_none()
            && !function.marked_in(id..id + 4).is_empty();
        let ruling =
            if traps { Ruling::Trapped(reason.into()) } else { Ruling::Failed(reason.into()) };
        matched.matches.push(Match { id, rule, ruling, warning: None });
        traps
    }

    /// A site, and a rule that would change its new code again. That is a bug in some rule.
    pub(super) fn leftover(
        &self,
        analysis: &Analysis,
        matched: &Matched,
    ) -> Option<(InstId, &'static str)> {
        let is_failed = |id: InstId| {
            matched.matches.iter().any(|it| it.id == id && matches!(it.ruling, Ruling::Failed(_)))
        };
        let wants = |edit: &Edit, position: usize| {
            let inst = &edit.code[position].inst;
            self.marks.get(inst.shape()).meets(Marks::WANTED).then(|| {
                let site = Site::new(analysis, self.limits, edit.site, edit.old);
                let site = site.in_new_code(&edit.code, position);
                self.rules_for(analysis, edit.site, inst).filter(|chosen| chosen.is_on).find(
                    |chosen| match (chosen.apply)(&site) {
                        Outcome::NoMatch => false,
                        Outcome::Patched(patch) => !matches!(patch.change, PatchKind::Keep),
                        Outcome::Failed(_) => true,
                    },
                )
            })?
        };
        let mut edits = matched.edits.all().iter().filter(|edit| edit.when == When::Always);
        let found = edits.find_map(|edit| {
            Some((edit.site, (0..edit.code.len()).find_map(|it| wants(edit, it))?.rule.id))
        });
        found.filter(|found| !is_failed(found.0))
    }
}

/// What follows a jump may be no code. An illegal instruction traps too, and does not lead there.
pub fn trap_for(inst: &Inst) -> Inst {
    match inst.info().flow {
        Flow::Next | Flow::BranchIf | Flow::Call | Flow::CallIndirect => Inst::fatal_trap(),
        _ => Inst::sopp(Op::S_CODE_END, 0),
    }
}

impl From<Defect> for Reason {
    fn from(defect: Defect) -> Reason {
        match defect {
            Defect::Undecodable => Reason {
                problem: "this word can be executed, but is no gfx1250 instruction that we know",
                advice: "if it is data, keep execution from reaching it; otherwise report it to this project",
            },
            Defect::JumpsToNoInstruction => Reason {
                problem: "it jumps to where no instruction starts, so what runs there cannot be checked",
                advice: "correct the jump in the kernel's source",
            },
        }
    }
}

impl From<Lock> for Reason {
    fn from(lock: Lock) -> Reason {
        match lock {
            Lock::Relocated => Reason::recompile(
                "the loader applies a relocation to this instruction, which would undo its fix",
            ),
            Lock::AlsoData => Reason {
                problem: "these bytes can run, but are also data, which the fix would change",
                advice: "keep the data apart from the code in the kernel's source",
            },
            Lock::MayBeData => Reason {
                problem: "these bytes could be either code or data: their address is taken, and nothing shows what for",
                advice: "give them a function symbol or an object symbol, or do not strip the object",
            },
        }
    }
}
