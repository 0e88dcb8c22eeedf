//! `--diff`: each change as assembly, under its kernel's name.

use anstyle::{AnsiColor, Style};
use hotswap::{Listing, ObjectReport, Site, SourceLine, printable};
use std::fmt::Write;
use wildmatch::WildMatch;

const HEADING: Style = Style::new().bold();
const PLACE: Style = AnsiColor::Cyan.on_default();
const OLD: Style = AnsiColor::Red.on_default();
const NEW: Style = AnsiColor::Green.on_default();
const NOTE: Style = AnsiColor::Yellow.on_default();

pub struct Diff {
    patterns: Vec<WildMatch>,
    pub is_empty: bool,
}

/// What is shown for one place in a function.
struct Hunk<'a> {
    function: &'a str,
    address: u64,
    text: String,
}

impl Diff {
    pub fn new(patterns: &[String]) -> Diff {
        let anywhere = |pattern| WildMatch::new(&format!("*{pattern}*"));
        Diff { patterns: patterns.iter().map(anywhere).collect(), is_empty: true }
    }

    pub fn object(&mut self, name: &str, object: &ObjectReport) -> String {
        let mut text = String::new();
        for hunks in hunks(object).chunk_by(|a, b| a.function == b.function) {
            let (symbol, readable) = (hunks[0].function, demangled(hunks[0].function));
            let matches = |it: &WildMatch| it.matches(symbol) || it.matches(&readable);
            if !self.patterns.is_empty() && !self.patterns.iter().any(matches) {
                continue;
            }
            if text.is_empty() {
                let _ = writeln!(text, "{HEADING}=== {name}{HEADING:#}");
            }
            let _ = writeln!(text, "{HEADING}{}{HEADING:#}", printable(&readable));
            text.extend(hunks.iter().map(|hunk| hunk.text.as_str()));
        }
        self.is_empty &= text.is_empty();
        text
    }
}

pub fn demangled(symbol: &str) -> String {
    // A short name such as `f` would also be read as a type.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let mut text = Bounded(String::new());
    match parsed.map(|parsed| parsed.structured_demangle(&mut text, &Default::default())) {
        Some(Ok(())) => text.0,
        _ => symbol.into(),
    }
}

/// Back-references let a short symbol spell an endless name.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn hunks(object: &ObjectReport) -> Vec<Hunk<'_>> {
    let (mut hunks, mut sites) = (Vec::new(), object.sites());
    let mut unchanged: Vec<&Site> = Vec::new();
    for change in object.changes() {
        let range = change.before().addresses();
        let mut take_before = |end| {
            let count = sites.partition_point(|site| site.address() < end);
            sites.split_off(..count).unwrap_or_default()
        };
        unchanged.extend(take_before(range.start));
        let own = take_before(range.end);
        let rules: Vec<_> = own.iter().map(describe).collect();
        let mut text = place(range.start, &rules.join(", "), own.first().and_then(Site::source));
        lines(&mut text, OLD, '-', change.before());
        lines(&mut text, NEW, '+', change.after());
        hunks.push(Hunk { function: change.function(), address: range.start, text });
    }
    for site in unchanged.into_iter().chain(sites) {
        let heading = place(site.address(), &describe(site), site.source());
        let text = format!("{heading} {:8x}  {}\n", site.address(), site.instruction());
        hunks.push(Hunk { function: site.function(), address: site.address(), text });
    }
    for site in object.failures() {
        let rule = format!("{} cannot be fixed", site.rule());
        let text = format!(
            "{}{NOTE}!{:8x}  {}\n!          {}{NOTE:#}\n",
            place(site.address(), &rule, site.source()),
            site.address(),
            site.instruction(),
            site.reason()
        );
        hunks.push(Hunk { function: site.function(), address: site.address(), text });
    }
    hunks.sort_by_key(|hunk| hunk.address);
    hunks
}

fn describe(site: &Site) -> String {
    format!("{} {}", site.rule(), crate::summary::action_name(site.action()))
}

fn place(address: u64, what: &str, source: Option<&SourceLine>) -> String {
    let source = source.map(|source| format!(" ({source})")).unwrap_or_default();
    format!("{PLACE}@@ {address:#x}{source}: {what}{PLACE:#}\n")
}

fn lines(text: &mut String, style: Style, sign: char, listing: &Listing) {
    for (address, instruction) in listing.instructions() {
        let _ = writeln!(text, "{style}{sign}{address:8x}  {instruction}{style:#}");
    }
}
