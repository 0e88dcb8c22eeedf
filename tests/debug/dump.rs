//! What LLVM's tools say of an object's debug data.

use crate::support::llvm::{command, run_with_input, stdout_of};
use std::collections::BTreeSet;
use std::ops::Range;
use std::process::Command;

fn hex(text: &str) -> u64 {
    let digits = text.trim().trim_start_matches("0x");
    u64::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("`{text}` is no address"))
}

pub fn dwarfdump(file: &[u8], options: &str) -> String {
    crate::support::inspect("llvm-dwarfdump", &options.split(' ').collect::<Vec<_>>(), file)
}

/// The kinds of complaint that `llvm-dwarfdump --verify` has.
pub fn complaints(file: &[u8]) -> BTreeSet<String> {
    let output = run_with_input(command("llvm-dwarfdump").args(["--verify", "-"]), file);
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("No errors.") || text.contains("Errors detected."), "{text}");
    let lines = text.lines().filter(|line| line.contains("error:") || line.contains("warning:"));
    lines.map(|line| line.replace(|c: char| c.is_ascii_digit(), "")).collect()
}

/// GNU `readelf` is stricter than LLVM about the order of lists.
pub fn gnu_complaints(file: &[u8]) -> String {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copy, file).unwrap();
    let output = Command::new("readelf").arg("--debug-dump").arg(copy.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("DW_TAG_compile_unit"));
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// For each address, its functions and source positions, innermost first.
pub fn symbolize(file: &[u8], names: &str, addresses: impl Iterator<Item = u64>) -> Vec<String> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copy, file).unwrap();
    let addresses: String = addresses.map(|address| format!("{address:#x}\n")).collect();
    let mut symbolizer = command("llvm-symbolizer");
    symbolizer.arg(format!("--functions={names}")).arg("--obj").arg(copy.path());
    let text = String::from_utf8(stdout_of(&mut symbolizer, addresses.as_bytes())).unwrap();
    let answers: Vec<_> = text.split_terminator("\n\n").map(str::to_owned).collect();
    assert_eq!(answers.len(), addresses.lines().count());
    answers
}

/// Something that the debug data says of a range of code.
pub struct Fact {
    pub range: Range<u64>,
    pub text: String,
}

/// An attribute that holds one address.
pub struct Point {
    pub entry: u64,
    pub attribute: String,
    pub address: u64,
}

#[derive(Default)]
pub struct Entries {
    /// Scopes, locations, and the units of `.debug_aranges`.
    pub facts: Vec<Fact>,
    /// A scope's first address is among these, as `start`.
    pub points: Vec<Point>,
    /// Every line that has to do with no code address.
    pub rest: Vec<String>,
}

/// Splits `[0x10, 0x20): text`.
fn ranged(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = line.trim().strip_prefix("[0x")?.split_once(',')?;
    let (end, text) = rest.split_once(')')?;
    Some((hex(start)..hex(end), text.trim_end_matches(')')))
}

pub fn entries(file: &[u8]) -> Entries {
    let (mut all, mut entry, mut attribute) = (Entries::default(), 0, "");
    let text = dwarfdump(file, "--debug-info --debug-types --debug-aranges");
    let (text, index) = text.split_once(".debug_aranges contents").unwrap();
    for line in text.lines().filter(|line| !line.contains("abbr_offset")) {
        let (name, value) = line.trim().split_once("\t(").unwrap_or_default();
        let value = value.trim_end_matches(')');
        attribute = if name.is_empty() { attribute } else { name };
        let has_start = all.points.last().is_some_and(|point| point.entry == entry);
        let point =
            |attribute: &str, address| Point { entry, attribute: attribute.into(), address };
        if let Some((range, text)) = ranged(line) {
            let is_scope = attribute == "DW_AT_ranges";
            all.points.extend((is_scope && !has_start).then(|| point("start", range.start)));
            let what = if is_scope { "scope" } else { attribute };
            all.facts.push(Fact { range, text: format!("{entry:#x} {what}{text}") });
            continue;
        }
        match name {
            _ if value.starts_with("dead code") => {}
            "DW_AT_low_pc" | "DW_AT_entry_pc" => all.points.push(point("start", hex(value))),
            "DW_AT_call_return_pc" | "DW_AT_call_pc" => all.points.push(point(name, hex(value))),
            "DW_AT_high_pc" => all.facts.push(Fact {
                range: all.points.last().unwrap().address..hex(value),
                text: format!("{entry:#x} scope"),
            }),
            "DW_AT_ranges" | "DW_AT_stmt_list" | "DW_AT_rnglists_base" | "DW_AT_loclists_base" => {}
            _ if name.starts_with("DW_AT_unknown_3f") || value.ends_with(':') => {}
            _ => {
                let is_entry = line.starts_with("0x");
                entry = if is_entry { hex(line.split(':').next().unwrap()) } else { entry };
                all.rest.push(line.to_owned());
            }
        }
    }
    let mut unit = "";
    for line in index.lines() {
        unit = line.split(", ").find(|field| field.starts_with("cu_offset")).unwrap_or(unit);
        all.facts.extend(ranged(line).map(|(range, _)| Fact { range, text: unit.to_owned() }));
    }
    all
}

/// The rows of the unwind tables, of both sections.
pub fn frames(file: &[u8]) -> Vec<Fact> {
    let (mut facts, mut section, mut fde) = (Vec::<Fact>::new(), "", 0..0);
    let text = dwarfdump(file, "--debug-frame");
    for line in text.lines() {
        if line.ends_with("contents:") {
            section = line;
        } else if let Some((start, end)) =
            line.split_once(" pc=").and_then(|(_, pc)| pc.split_once("..."))
        {
            fde = hex(start)..hex(end);
            facts.push(Fact { range: fde.clone(), text: format!("{section} an FDE") });
        } else if let Some((address, row)) =
            line.strip_prefix("  0x").and_then(|row| row.split_once(": "))
        {
            // LLVM prints no row while there are no rules, unless later ones follow.
            let start = hex(address);
            if let Some(last) = facts.last_mut().filter(|last| !last.text.ends_with("an FDE")) {
                last.range.end = start;
            }
            if row != "CFA=unspecified" {
                facts.push(Fact { range: start..fde.end, text: format!("{section} {row}") });
            }
        }
    }
    facts
}

pub struct LineRow {
    pub range: Range<u64>,
    pub line: u64,
    pub is_statement: bool,
    /// Everything but the address.
    pub text: String,
}

/// The rows of all line tables, whether or not a unit points at them.
pub fn line_rows(file: &[u8]) -> Vec<LineRow> {
    let text = dwarfdump(file, "--debug-line");
    let rows: Vec<_> = text.lines().filter(|line| line.starts_with("0x")).collect();
    let pairs = rows.windows(2).filter(|pair| !pair[0].contains("end_sequence"));
    let row = |pair: &[&str]| LineRow {
        range: hex(&pair[0][..18])..hex(&pair[1][..18]),
        line: pair[0].split_whitespace().nth(1).unwrap().parse().unwrap(),
        is_statement: pair[0].contains("is_stmt"),
        text: pair[0][18..].to_owned(),
    };
    pairs.map(row).collect()
}
