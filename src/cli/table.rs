//! `--check`: a row for each object and rule.

use hotswap::{Action, ObjectReport, SkippedCode, Verdict, printable};
use std::collections::BTreeMap;

/// A longer name stands on a line of its own.
const MAX_NAME_WIDTH: usize = 72;

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    container: String,
}

#[derive(Default)]
struct Row {
    /// Empty if it is that of the row before.
    object: String,
    rule: String,
    sites: String,
    state: &'static str,
}

pub fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Safe => "safe",
        Verdict::NeedsRewrite => "needs rewriting",
        Verdict::Unfixable => "cannot be rewritten",
        _ => "unknown",
    }
}

impl Table {
    /// The parts of a container stand under its name.
    fn name(&mut self, file: &str, location: &str) -> String {
        if location.is_empty() {
            return file.into();
        }
        if self.container != file {
            self.container = file.into();
            self.rows.push(Row { object: file.into(), ..Row::default() });
        }
        format!("  {}", printable(location))
    }

    pub fn object(&mut self, file: &str, object: &ObjectReport) {
        let mut name = self.name(file, object.location());
        let sites = object.counts().iter().map(|sites| {
            let state = match sites.action() {
                Action::Warned => "warning",
                Action::Trapped => verdict_name(Verdict::Unfixable),
                _ => verdict_name(Verdict::NeedsRewrite),
            };
            ((sites.rule(), state), sites.count())
        });
        let failures = object.failures().iter();
        let failures = failures.map(|site| ((site.rule(), verdict_name(Verdict::Unfixable)), 1));
        let mut counts = BTreeMap::<_, usize>::new();
        sites.chain(failures).for_each(|(key, count)| *counts.entry(key).or_default() += count);
        if counts.is_empty() {
            counts.insert(("-", verdict_name(object.verdict())), 0);
        }
        self.rows.extend(counts.into_iter().map(|((rule, state), count)| Row {
            object: std::mem::take(&mut name),
            rule: rule.into(),
            sites: count.to_string(),
            state,
        }));
    }

    pub fn skipped(&mut self, file: &str, code: &SkippedCode) {
        let object = self.name(file, code.location());
        let state = if code.may_run() { verdict_name(Verdict::Unknown) } else { "not examined" };
        self.rows.push(Row { object, rule: "-".into(), sites: "-".into(), state });
    }

    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let heading = Row {
            object: "OBJECT".into(),
            rule: "RULE".into(),
            sites: "SITES".into(),
            state: "STATE",
        };
        let rows = || std::iter::once(&heading).chain(&self.rows);
        let widths =
            rows().filter(|row| !row.rule.is_empty()).map(|row| row.object.chars().count());
        let width = widths.filter(|&width| width <= MAX_NAME_WIDTH).max().unwrap_or(0);
        let line = |Row { object, rule, sites, state }: &Row| {
            if rule.is_empty() {
                return format!("{object}\n");
            }
            let is_long = object.chars().count() > width;
            let (above, object) =
                if is_long { (format!("{object}\n"), "") } else { (String::new(), &**object) };
            format!("{above}{object:width$}  {rule:20} {sites:>8}  {state}\n")
        };
        rows().map(line).collect()
    }
}
