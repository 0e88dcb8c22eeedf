//! The two stages of rules: those that replace instructions, and those that space the result.

use super::{Dispatched, Dispatcher, Failure, Setting};
use crate::analysis::Analysis;
use crate::error::Reason;
use crate::patch::{Change, Context, Outcome};
use crate::pipeline::edit::{IdMap, Replacement};
use crate::pipeline::follow_up;
use crate::program::{InstId, Marks};

const CLAIMED_TWICE: Reason = Reason::recompile("two rules need to replace this instruction");

impl Dispatcher {
    pub(super) fn run_stages(
        &self,
        analysis: &Analysis,
        setting: &Setting,
        failures: &[Failure],
    ) -> Dispatched {
        let mut result = self.first_stage(analysis, setting, failures);
        if analysis.stream.has(Marks::MATRIX) {
            follow_up::clear_reuse_hints(analysis, &mut result.edits);
            result.edits.sort();
            self.second_stage(analysis, setting, &mut result);
        }
        follow_up::drop_broken_clauses(analysis.stream, &mut result.edits);
        result.edits.sort();
        result.matches.sort_by_key(|found| (found.id, found.rule));
        // The second stage meets each half of a split instruction, but those are one site.
        result
            .matches
            .dedup_by_key(|found| (found.id, found.rule, std::mem::discriminant(&found.verdict)));
        result
    }

    pub(super) fn first_stage(
        &self,
        analysis: &Analysis,
        setting: &Setting,
        failures: &[Failure],
    ) -> Dispatched {
        let mut result = Dispatched::default();
        let has_failed = |id| failures.binary_search_by_key(&id, |failure| failure.0).is_ok();
        let context = Context::new(analysis, setting.budget);
        for id in analysis.stream.marked(Marks::WANTED).filter(|&id| !has_failed(id)) {
            let site = context.site(id);
            let inst = &site.inst;
            let wanted = self.by_op[inst.op().index()]
                | if inst.reads_scratch_base() { self.on_scratch_base } else { 0 };
            for chosen in self.members(wanted) {
                let outcome = (chosen.apply)(&site);
                let (looked_back, looked_around) =
                    (context.looked_back.take(), context.looked_around.take());
                if let Outcome::NoMatch = outcome {
                    result
                        .guarded
                        .extend((looked_back != 0).then(|| InstId(id.0 - looked_back)..=id));
                    result.rests_on_context |= looked_around;
                }
                match self.record(&mut result, setting, id, chosen, outcome) {
                    Some(Change::Replace { .. }) if result.edits.get(id).is_some() => {
                        self.fail(&mut result, setting, id, chosen.rule.id, CLAIMED_TWICE);
                    }
                    Some(Change::Replace { absorbed, code }) => {
                        let first = InstId(id.0 - absorbed);
                        result.edits.set(Replacement { first, site: id, code });
                    }
                    Some(Change::Append(code)) => {
                        result.edits.code_mut(analysis.stream, id).extend(code)
                    }
                    Some(Change::Keep) | None => {}
                }
            }
        }
        result.wants_budget = context.wants_budget.get();
        for &(id, rule, reason) in failures {
            self.fail(&mut result, setting, id, rule, reason);
        }
        result.edits.sort();
        result
    }

    /// Replacements make hazards too, so these rules see the patched code. They go backward, so
    /// that each can count on what has been added after it.
    fn second_stage(&self, original: &Analysis, setting: &Setting, result: &mut Dispatched) {
        let (patched, of_patched);
        let (analysis, map) = if result.edits.all().is_empty() {
            (original, &IdMap::default())
        } else {
            patched = result.edits.applied_to(original.stream, &self.marks);
            of_patched = original.of_patched(&patched.0);
            (&of_patched, &patched.1)
        };
        let mut context = Context::new(analysis, setting.budget);
        let mut unsettled = Vec::new();
        // Code that cannot run has no timing, and no bank mode by which to judge overlap.
        for id in analysis.stream.marked(Marks::MATRIX).rev().filter(|&id| analysis.can_run(id)) {
            for chosen in self.members(self.second_stage) {
                let outcome = (chosen.apply)(&context.site(id));
                if let Outcome::NoMatch = outcome {
                    continue;
                }
                let origin = map.origin(id);
                if let Some(Change::Append(code)) =
                    self.record(result, setting, origin.site, chosen, outcome)
                {
                    let after = origin.position + 1 + context.appended.after(id).len();
                    let replacement = result.edits.code_mut(original.stream, origin.site);
                    replacement.splice(after..after, code.iter().copied());
                    context.appended.add(id, code);
                }
            }
            if context.walked_back.take() || !context.appended.after(id).is_empty() {
                unsettled.push(id);
            }
        }
        result.edits.sort();
        unsettled.retain(|&id| !(setting.is_data)(map.origin(id).site));
        result.leftover = self
            .hazard_leftover(&context, &unsettled)
            .map(|(id, rule)| (map.origin(id).site, rule));
    }
}
