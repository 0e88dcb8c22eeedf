//! Finds the code whose bytes must not change, and the functions that must not move.

use super::pointers::Origin;
use super::prologue::is_compiled;
use super::ranges::Ranges;
use super::search::Search;
use super::values::Other;
use super::{Function, InstId, Lock, Marks};
use crate::inst::{Flow, Op};
use std::cell::LazyCell;
use std::collections::BTreeSet;

pub fn apply(search: &Search, functions: &mut [Function]) {
    let (pointers, is_lost) = (&search.pointers, search.pointers.is_lost());
    for function in functions {
        let (mut locks, tables) = (Vec::new(), tables_run_into(search, function, is_lost));
        let kinds = [
            (&search.seeds.relocated, Lock::Relocated),
            (&pointers.data, Lock::AlsoData),
            (&search.coverage.doubtful, Lock::MayBeData),
            (&tables, Lock::MayBeData),
        ];
        for (ranges, lock) in kinds {
            let locked = function.runs.iter().flat_map(|run| ranges.within(run.clone()));
            locks.extend(locked.map(|range| (range, lock)));
        }
        function.is_opaque = is_lost;
        function.is_pinned |= is_lost
            || !locks.is_empty()
            || search.coverage.misfits.range(function.span.clone()).next().is_some()
            || may_be_entered_at_an_offset(search, function);
        if !locks.is_empty() {
            locks.sort_by_key(|lock| lock.0.start);
            locks.dedup_by(|next, kept| {
                let overlaps = next.0.start < kept.0.end;
                kept.0.end = if overlaps { kept.0.end.max(next.0.end) } else { kept.0.end };
                overlaps
            });
            let rare = function.rare_mut();
            rare.locks = locks;
            rare.defects
                .retain(|it| !search.coverage.doubtful.contains(it.0) && !tables.contains(it.0));
        }
    }
}

/// An array's base may lie anywhere in code, since compilers fold constants into it. But one that
/// lies just where execution may have left for good can be a table's, up to the next label.
fn tables_run_into(search: &Search, function: &Function, is_lost: bool) -> Ranges {
    let labels = LazyCell::new(|| {
        // A return address that escapes becomes an entry, which does not show that code is there.
        let is_link = |id: InstId| {
            let call = search.pointers.origins.get(&InstId(id.0.wrapping_sub(4)));
            call.is_some_and(|it| it.calls)
                && search.calls.contains(&(None, Some(id)))
                && !search.starts_function(id)
        };
        let entries = function.entries.iter().map(|entry| entry.0).filter(|&id| !is_link(id));
        function.edges.iter().map(|edge| edge.1).chain(entries).collect::<BTreeSet<_>>()
    });
    let table = |base: InstId| {
        let (run, (id, previous)) = (function.run_at(base)?, function.previous(search.text, base)?);
        let may_have_left = previous.info().flow != Flow::Next
            || previous.op() == Op::S_TRAP
            || search.seeds.symbol_ending_at(base).is_some();
        if !may_have_left || id + previous.size() != base {
            return None;
        }
        let end = labels.range(base..run.end).next().map_or(run.end, |&label| label);
        // A compiler puts data only between functions.
        let is_last = (end == run.end || function.entry_at(end).is_some())
            && !function.marked_in(base..end).iter().any(|it| it.marks.meets(Marks::FLOW));
        let earlier = &function.entries[..function.entries.partition_point(|it| it.0 <= id)];
        let is_compiled = earlier.last().is_some_and(|entry| is_compiled(search.text, entry.0));
        (is_last || !is_compiled).then_some(base..end)
    };
    // A callee that does not come back to its return address may have read from there, unseen.
    let pointers = &search.pointers;
    let may_be_skipped = |origin: &Origin| {
        origin.calls
            && !origin.returns
            && (is_lost || (origin.is_observed && !origin.targets.is_empty()))
    };
    let calls = pointers.origins.range(function.span.clone()).filter(|it| may_be_skipped(it.1));
    let indexed = pointers.indexed.range(function.span.clone()).copied();
    let mut tables = Ranges::default();
    indexed
        .chain(calls.map(|(&call, _)| call + 4))
        .filter_map(table)
        .filter(|table| !table.is_empty())
        .for_each(|table| tables.add(table));
    tables
}

/// A label's address that goes to memory may come back with the distance to another label added.
fn may_be_entered_at_an_offset(search: &Search, function: &Function) -> bool {
    let (pointers, span) = (&search.pointers, &function.span);
    let mut labels = pointers.stored_labels.range((span.start, InstId(0))..(span.end, InstId(0)));
    pointers.jumps_to != Other::Nothing
        && labels.any(|(label, read)| {
            function.run_at(*label).is_some()
                && pointers.origins.get(read).is_none_or(|it| !it.is_loaded_from)
        })
}
