//! The text that people read.

use hotswap::{Action, Error, Rewritten};
use std::path::Path;

pub fn rules() -> String {
    let row = |id: &str, modes: &str, summary: &str| format!("{id:22}{modes:17}{summary}");
    let rows = hotswap::rules()
        .map(|rule| row(rule.id(), &rule.modes().collect::<Vec<_>>().join(", "), rule.summary()));
    let footer =
        "\nThe first mode is the default. Every rule also takes on and off: --rule ID=MODE".into();
    [row("RULE", "MODES", "WHAT IT DOES")]
        .into_iter()
        .chain(rows)
        .chain([footer])
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn failure(input: &Path, error: &Error) -> String {
    match error {
        Error::Unfixable(sites) => {
            let sites: String = sites.iter().map(|site| format!("error: {site}\n")).collect();
            format!("{sites}error: {}: {error}; nothing was written", input.display())
        }
        Error::InvalidOption(_) => format!("error: {error}"),
        _ => format!("error: {}: {error}", input.display()),
    }
}

const ACTIONS: [(Action, &str); 6] = [
    (Action::InPlace, "in place"),
    (Action::Trampoline, "by trampoline"),
    (Action::Inline, "inline"),
    (Action::Warned, "kept, with a warning"),
    (Action::Skipped, "left unfixed"),
    (Action::Trapped, "made a trap"),
];

/// The warnings, and unless `quiet` a line for each rule that matched.
pub fn success(rewritten: &Rewritten, quiet: bool, is_dry_run: bool) -> String {
    let report = &rewritten.report().objects()[0];
    let mut text: String =
        report.warnings().iter().map(|warning| format!("warning: {warning}\n")).collect();
    if quiet {
        return text;
    }
    let mut counts = std::collections::BTreeMap::<_, [usize; ACTIONS.len()]>::new();
    for site in report.sites() {
        if let Some(column) = ACTIONS.iter().position(|action| action.0 == site.action()) {
            counts.entry(site.rule()).or_default()[column] += 1;
        }
    }
    for (id, counts) in counts {
        let parts = counts.iter().zip(ACTIONS).filter(|(count, _)| **count != 0);
        let parts: Vec<_> = parts.map(|(count, (_, name))| format!("{count} {name}")).collect();
        let summary = hotswap::rules()
            .find(|rule| rule.id() == id)
            .map(|rule| format!(" ({})", rule.summary()));
        text += &format!("{id}: {}{}\n", parts.join(", "), summary.unwrap_or_default());
    }
    match (rewritten.is_changed(), report.sites().is_empty()) {
        (false, true) => text += "nothing needs rewriting\n",
        (false, false) => text += "nothing was changed\n",
        (true, true) => {
            text += "no instruction needs a fix; only kernel entries or revision tags changed\n"
        }
        (true, false) => {}
    }
    if is_dry_run && rewritten.is_changed() {
        text += "dry run: use --output to write the result\n";
    }
    text
}
