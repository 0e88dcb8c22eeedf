//! The first half of the output check: no rule may match the patched code. It runs here, while the
//! unit is decoded. The second half shows that the output holds this very code.

use super::{Dispatched, Dispatcher, Setting, Verdict};
use crate::analysis::Analysis;
use crate::inst::Inst;
use crate::patch::{Context, Outcome};
use crate::program::{Entry, InstId, Marks, Stream};

impl Dispatcher {
    /// A site that a rule of the second stage would change again. Only the `unsettled` ones can see
    /// code that was added after they had been asked.
    pub(super) fn hazard_leftover(
        &self,
        context: &Context,
        unsettled: &[InstId],
    ) -> Option<(InstId, &'static str)> {
        unsettled.iter().find_map(|&id| {
            let mut rules = self.members(self.second_stage).filter(|chosen| chosen.is_on);
            let site = context.site(id);
            let chosen = rules.find(|chosen| !matches!((chosen.apply)(&site), Outcome::NoMatch))?;
            Some((id, chosen.rule.id))
        })
    }

    /// The same for the first stage.
    pub(super) fn leftover(
        &self,
        original: &Analysis,
        setting: &Setting,
        result: &Dispatched,
    ) -> Option<(InstId, &'static str)> {
        let has_failed = result.matches.iter().any(|it| matches!(it.verdict, Verdict::Failed(_)));
        if has_failed || result.wants_budget || result.edits.all().is_empty() {
            return None;
        }
        // A rule that saw only the instruction would say the same of it again.
        let needs_context = result.rests_on_context || !result.guarded.is_empty();
        if !needs_context && self.replacements_pass_alone(original, setting, result) {
            return None;
        }
        let (stream, map) = &result.edits.applied_to(original.stream, &self.marks);
        let is_data = &|id| (setting.is_data)(map.origin(id).site);
        let setting = Setting { stream, is_data, is_locked: &|_| None, ..*setting };
        let again = self.first_stage(&original.of_patched(stream), &setting, &[]);
        let mut changes = again.matches.iter();
        let found = changes.find(|it| !matches!(it.verdict, Verdict::Warned | Verdict::Skipped))?;
        Some((map.origin(found.id).site, found.rule))
    }

    /// Whether each replacement satisfies the first stage, whatever stands around it.
    fn replacements_pass_alone(
        &self,
        original: &Analysis,
        setting: &Setting,
        result: &Dispatched,
    ) -> bool {
        let is_wanted = |inst: &Inst| self.marks.get(inst.shape()).meets(Marks::WANTED);
        let mut stream = Stream::default();
        for edit in result.edits.all().iter().filter(|edit| edit.code.iter().any(is_wanted)) {
            stream.entries.push((stream.end(), Entry::Function));
            edit.code.iter().for_each(|inst| stream.push(inst, &self.marks));
        }
        stream.count_arrivals();
        let setting =
            Setting { stream: &stream, is_data: &|_| false, is_locked: &|_| None, ..*setting };
        let alone = self.first_stage(&original.of_patched(&stream), &setting, &[]);
        alone.matches.is_empty() && !alone.rests_on_context
    }
}
