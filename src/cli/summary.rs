//! The lines that say what a run came to.

use crate::console::plural;
use hotswap::{Action, ObjectReport, Verdict};
use std::collections::BTreeMap;

pub fn rules() -> String {
    let row = |id: &str, modes: &str, summary: &str| format!("{id:22}{modes:26}{summary}\n");
    let rows = hotswap::rules()
        .map(|rule| row(rule.id(), &rule.modes().collect::<Vec<_>>().join(", "), rule.summary()));
    let footer =
        "\nThe first mode is the default. Every rule also takes on and off: --rule ID=MODE\n"
            .into();
    [row("RULE", "MODES", "WHAT IT DOES")].into_iter().chain(rows).chain([footer]).collect()
}

const ACTIONS: [(Action, &str); 6] = [
    (Action::InPlace, "in place"),
    (Action::Trampoline, "by trampoline"),
    (Action::Inline, "inline"),
    (Action::Warned, "kept, with a warning"),
    (Action::Skipped, "left unfixed"),
    (Action::Trapped, "made a trap"),
];

pub fn action_name(action: Action) -> &'static str {
    ACTIONS.iter().find(|known| known.0 == action).map_or("handled", |known| known.1)
}

/// Sums over objects.
#[derive(Default)]
pub struct Tally {
    sites: BTreeMap<String, [usize; ACTIONS.len()]>,
    pub objects: usize,
    pub changed: usize,
    unsafe_objects: usize,
    /// Pieces of code that a gfx1250 may run, and that were not examined.
    pub unknown: usize,
    /// Others that were not.
    pub unexamined: usize,
    /// Files of folders that `--exclude` left out.
    pub excluded: usize,
}

impl Tally {
    pub fn add(&mut self, object: &ObjectReport) {
        self.objects += 1;
        self.changed += usize::from(object.is_changed());
        self.unsafe_objects += usize::from(object.verdict() != Verdict::Safe);
        for sites in object.counts() {
            let sums = self.sites.entry(sites.rule().into()).or_default();
            let column = ACTIONS.iter().position(|action| action.0 == sites.action());
            column.iter().for_each(|&column| sums[column] += sites.count());
        }
    }

    /// A line for each rule that matched, and one if that leaves anything unsaid.
    pub fn of_rewrite(&self, is_bare_object: bool) -> String {
        let mut text = String::new();
        for (id, counts) in &self.sites {
            let parts = counts.iter().zip(ACTIONS).filter(|(count, _)| **count != 0);
            let parts: Vec<_> = parts.map(|(count, (_, name))| format!("{count} {name}")).collect();
            let rule = hotswap::rules().find(|rule| rule.id() == id);
            let summary = rule.map(|rule| format!(" ({})", rule.summary())).unwrap_or_default();
            text += &format!("{id}: {}{summary}\n", parts.join(", "));
        }
        text += match (self.changed, self.sites.is_empty()) {
            _ if self.objects == 0 && self.unknown == 0 => "no gfx1250 code was found\n",
            (0, true) if self.unknown == 0 => "nothing needs rewriting\n",
            (0, _) => "nothing was changed\n",
            (_, true) => "no instruction needs a fix; only kernel entries, names or tags changed\n",
            (_, false) => "",
        };
        if !is_bare_object && self.changed != 0 {
            text +=
                &format!("{} of {} changed\n", self.changed, plural(self.objects, "code object"));
        }
        if self.excluded != 0 {
            text += &format!("{} excluded\n", plural(self.excluded, "file"));
        }
        text
    }

    pub fn of_check(&self, verdict: Verdict, names_isa: bool) -> String {
        let objects = plural(self.objects, "code object");
        let details = match verdict {
            // They may select no rule at all.
            Verdict::Safe if names_isa => format!("these ISA names call for no fix in {objects}"),
            Verdict::Safe if self.objects == 0 => "no gfx1250 code was found".into(),
            Verdict::Safe => format!("no known A0 fault in {objects}"),
            Verdict::Unknown => "a gfx1250 may run code that cannot be examined here".into(),
            _ if self.unsafe_objects == 0 => "a file lacks the device's name".into(),
            _ => format!("{} of {objects} cannot run on A0", self.unsafe_objects),
        };
        let rest = match self.unexamined {
            0 => String::new(),
            count => format!("; {} not examined", plural(count, "other part")),
        };
        let excluded = match self.excluded {
            0 => String::new(),
            count => format!("; {} excluded", plural(count, "file")),
        };
        format!("{}: {details}{rest}{excluded}\n", crate::table::verdict_name(verdict))
    }
}
