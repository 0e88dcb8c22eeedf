//! Requires that LLVM says of every new instruction what it said of the one that it comes from.

use crate::dump::{self, Fact};
use crate::origins::Origins;
use crate::support::loader::load;
use crate::{PLACEMENTS, losses, rewritten};
use hotswap::Options;
use std::collections::{BTreeMap, BTreeSet};

pub struct Judged {
    pub output: Vec<u8>,
    pub origins: Origins,
}

/// In each placement, and with entry prefixes in two of them.
pub fn assert_follows_everywhere(input: &[u8]) -> [Judged; 3] {
    let with_prefix = [true, false, true];
    std::array::from_fn(|index| {
        let options = Options::new().placement(PLACEMENTS[index]);
        assert_follows(input, &options.entry_trampolines(with_prefix[index]))
    })
}

pub fn assert_follows(input: &[u8], options: &Options) -> Judged {
    let (output, report) = rewritten(input, options);
    assert_eq!(losses(&report), [""; 0]);
    let origins = Origins::find(input, &output, &report);
    assert!(origins.old.iter().any(|(new, old)| new != old), "nothing had to follow");
    assert_eq!(&dump::complaints(&output) - &dump::complaints(input), BTreeSet::new());
    assert_same_source(input, &output, &origins);
    assert_same_stops(input, &output, &origins);
    assert_same_facts(&dump::frames(input), &dump::frames(&output), &origins);

    let (old, new) = (dump::entries(input), dump::entries(&output));
    assert_same_facts(&old.facts, &new.facts, &origins);
    assert_eq!(old.rest, new.rest);
    assert_same_points(input, &output, (&old, &new), &origins);
    Judged { output, origins }
}

pub fn assert_same_source(input: &[u8], output: &[u8], origins: &Origins) {
    for names in ["short", "linkage"] {
        let before = dump::symbolize(input, names, origins.old.values().copied());
        let after = dump::symbolize(output, names, origins.old.keys().copied());
        for ((before, after), address) in before.iter().zip(&after).zip(origins.old.keys()) {
            // The outermost linkage name comes from the symbol table, which names new code as such.
            let is_new = |name: &&str| name.starts_with("__hotswap_") || name.ends_with(".stub");
            let outermost = before.lines().nth_back(1).unwrap();
            let after = after.lines().map(|line| if is_new(&line) { outermost } else { line });
            assert_eq!(after.collect::<Vec<_>>().join("\n"), *before, "at {address:#x}");
        }
    }
    for answer in dump::symbolize(output, "short", origins.vacated.iter().copied()) {
        assert_eq!(answer, "??\n??:0:0");
    }
}

/// A debugger stops at the rows that have flags. None may be lost or doubled.
fn assert_same_stops(input: &[u8], output: &[u8], origins: &Origins) {
    let stops = |file, origin: &dyn Fn(u64) -> Option<u64>| {
        let rows = dump::line_rows(file).into_iter().filter(|row| row.text.contains('_'));
        let mut rows: Vec<_> =
            rows.filter_map(|row| Some((origin(row.range.start)?, row.text))).collect();
        rows.sort();
        rows
    };
    let kept: BTreeSet<_> = origins.old.values().collect();
    assert_eq!(
        stops(output, &|new| origins.old.get(&new).copied()),
        stops(input, &|old| kept.contains(&old).then_some(old))
    );
}

/// What holds at each of `addresses`.
fn holding(facts: &[Fact], addresses: impl Iterator<Item = u64>) -> BTreeMap<u64, Vec<&str>> {
    let mut all: BTreeMap<_, _> = addresses.map(|address| (address, Vec::new())).collect();
    // The linker leaves what it has discarded at address 0.
    for fact in facts.iter().filter(|fact| fact.range.start != 0) {
        all.range_mut(fact.range.clone()).for_each(|(_, texts)| texts.push(&fact.text[..]));
    }
    all.values_mut().for_each(|texts| texts.sort_unstable());
    all
}

pub fn assert_same_facts(old: &[Fact], new: &[Fact], origins: &Origins) {
    let before = holding(old, origins.old.values().copied());
    for (address, after) in holding(new, origins.old.keys().chain(&origins.vacated).copied()) {
        let before = origins.old.get(&address).map_or(&[][..], |origin| &before[origin]);
        assert_eq!(after, before, "at {address:#x}");
    }
}

fn assert_same_points(
    input: &[u8],
    output: &[u8],
    (old, new): (&dump::Entries, &dump::Entries),
    origins: &Origins,
) {
    let (old_image, image) = (load(input), load(output));
    let entries = |all: &dump::Entries| -> Vec<_> {
        all.points.iter().map(|point| (point.entry, point.attribute.clone())).collect()
    };
    assert_eq!(entries(old), entries(new));
    // Type units come last, and count their offsets anew.
    let tags = old.rest.iter().rev().filter_map(|line| Some((line.split_once(':')?.0, line)));
    let tags: BTreeMap<_, _> = tags.collect();
    let code_start = *origins.old.values().min().unwrap();
    for (before, after) in old.points.iter().zip(&new.points) {
        let tag = tags[&format!("{:#010x}", before.entry)[..]];
        let symbol = old_image.symbols.iter().find(|(_, place)| place.0 == before.address);
        if before.address < code_start {
            assert_eq!(after.address, before.address, "{tag}");
        } else if before.attribute == "DW_AT_call_return_pc" || tag.ends_with("GNU_call_site") {
            assert_eq!(origins.old.get(&(after.address - 4)), Some(&(before.address - 4)), "{tag}");
        } else if let Some((name, _)) = symbol {
            assert_eq!(after.address, image.address(name), "{tag}");
        } else {
            assert_eq!(origins.old.get(&after.address), Some(&before.address), "{tag}");
        }
    }
}
