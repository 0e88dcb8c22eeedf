//! Execution only seems to run on after a call that does not return, after a trap, and past the
//! end of a function. What follows is examined as code, unless it then shows itself to be data.

use super::prologue::has_prologue;
use super::search::Search;
use super::trace::Stop;
use super::{Function, InstId, Marks, index_at};
use crate::inst::{Flow, Inst, Op};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// How sure it is that execution does not get to a place from the instruction before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Certainty {
    Likely,
    Certain,
}

/// The places at which the next search has to stop.
pub fn find(search: &Search, functions: &[Function]) -> Vec<(InstId, Stop)> {
    let pointers = &search.pointers;
    let data = pointers.data.within(InstId(0)..search.text.end()).map(|data| (data.start, true));
    let readable = pointers.readable.iter().map(|&id| InstId(id.0 & !3));
    let defects = functions.iter().flat_map(|function| &function.rare().defects).map(|it| it.0);
    let hints = readable.chain(defects).map(|id| (id, false));
    let signs: Vec<_> =
        data.chain(hints).filter(|sign| run_start(functions, sign.0).is_some()).collect();
    if signs.is_empty() {
        return Vec::new();
    }

    let (ends, labels) = (ends(search, functions, true), labels(functions));
    let entries = functions.iter().flat_map(|function| &function.entries).map(|entry| entry.0);
    let entries: BTreeSet<_> = entries.filter(|id| !pointers.readable.contains(id)).collect();
    let stop = |(sign, is_data): (InstId, bool)| {
        if is_past_compiled_code(search, sign) {
            return Some((sign, Stop::Data));
        }
        let (from, end) = last_end(&ends, sign)?;
        let is_one_line = run_start(functions, sign)? <= from
            && labels
                .range(from + 1..sign + 1)
                .chain(entries.range(from..sign + 1))
                .next()
                .is_none();
        match end {
            _ if !is_one_line || has_prologue(search.text, from) => None,
            Certainty::Certain if !search.stops.contains_key(&from) => Some((from, Stop::NoReturn)),
            _ => is_data.then_some((sign, Stop::Data)),
        }
    };
    let is_new = |(id, stop): &(InstId, Stop)| search.stops.get(id) != Some(stop);
    signs.into_iter().filter_map(stop).filter(is_new).collect()
}

/// Whether `id` is a word that does not decode, and ends a compiled function. Only a block that the
/// compiler knows to be unreachable leads there.
fn is_past_compiled_code(search: &Search, id: InstId) -> bool {
    /// With `-fsanitize=function`, this and a hash of its type stand before each function.
    const SIGNATURE: [u8; 4] = 0xc105_cafe_u32.to_le_bytes();
    let Search { text, seeds, .. } = search;
    let ends_symbol = seeds.symbol_ending_at(id).is_some_and(|start| has_prologue(text, start));
    text.inst(id).op() == Op::UNKNOWN
        && (ends_symbol
            || (text.bytes(id).starts_with(&SIGNATURE) && search.starts_function(id + 8)))
}

/// Data that was taken for code may have seemed to read real code, or to be returned to. This search
/// has seen none of that, so these are the stops for which there is no true reason.
pub fn unfounded(search: &Search, functions: &[Function]) -> Vec<InstId> {
    let call_before = |stop: InstId| search.pointers.origins.get(&InstId(stop.0.wrapping_sub(4)));
    let is_returned_to = |stop: &InstId| call_before(*stop).is_some_and(|call| call.returns);
    let refuted: Vec<_> = search.stops.keys().copied().filter(is_returned_to).collect();
    // These go first, since they may cut off the code that gives the reason for others.
    if !refuted.is_empty() || search.stops.is_empty() {
        return refuted;
    }
    let (ends, labels) = (ends(search, functions, false), labels(functions));
    let is_unfounded = |&(&id, &stop): &(&InstId, &Stop)| {
        let (last, is_data) = (last_end(&ends, id), search.pointers.data.contains(id));
        let is_jumped_to = labels.contains(&id) || search.pointers.jumped_to.contains(&id);
        match run_start(functions, InstId(id.0.saturating_sub(1))) {
            _ if is_past_compiled_code(search, id) => false,
            _ if stop == Stop::Data && is_jumped_to && !is_data => true,
            None => false,
            Some(_) if last == Some((id, Certainty::Certain)) => false,
            Some(start) => !is_data || last.is_none_or(|end| end.0 < start),
        }
    };
    search.stops.iter().filter(is_unfounded).map(|(&id, _)| id).collect()
}

/// Where the run of code that holds `id` starts, if one does.
fn run_start(functions: &[Function], id: InstId) -> Option<InstId> {
    Some(functions[index_at(functions, id)?].run_at(id)?.start)
}

fn labels(functions: &[Function]) -> BTreeSet<InstId> {
    functions.iter().flat_map(|function| &function.edges).map(|edge| edge.1).collect()
}

fn last_end(ends: &[(InstId, Certainty)], up_to: InstId) -> Option<(InstId, Certainty)> {
    ends[..ends.partition_point(|end| end.0 <= up_to)].last().copied()
}

/// Sorted. Data that is taken for code can seem to return to itself. So with `doubts_returns`, a
/// return counts for nothing if the callee also reads from there and returns further on.
fn ends(search: &Search, functions: &[Function], doubts_returns: bool) -> Vec<(InstId, Certainty)> {
    let walks = || search.procedures.iter().filter_map(|it| Some((it.entry, it.uses.as_deref()?)));
    let (walks_by_entry, mut is_known) = (FxHashMap::from_iter(walks()), FxHashMap::default());
    for &(call, callee) in walks().flat_map(|it| &it.1.callees) {
        // An exit that is not made from the return address may lead to code that does return.
        let skips = search.pointers.origins.get(&call).is_some_and(|it| !it.targets.is_empty());
        let may_return = |entry| {
            let uses = walks_by_entry.get(&entry);
            uses.is_some_and(|it| it.may_return_elsewhere || (it.has_exit && !skips))
        };
        *is_known.entry(call).or_insert(true) &= callee.is_some_and(|it| !may_return(it));
    }
    let mut ends = Vec::new();
    for marked in functions.iter().flat_map(|it| it.marked(Marks::CALL_OR_JUMP | Marks::TRAP)) {
        let end = match marked.op.info().flow {
            Flow::Call | Flow::CallIndirect => match search.pointers.origins.get(&marked.id) {
                Some(origin) if doubts_returns && origin.returns && origin.is_skipped() => {
                    Certainty::Likely
                }
                Some(origin) if origin.returns || !origin.calls => continue,
                _ if is_known.get(&marked.id) == Some(&true) => Certainty::Certain,
                _ => Certainty::Likely,
            },
            _ if search.text.inst(marked.id) == Inst::fatal_trap() => Certainty::Certain,
            _ => continue,
        };
        ends.push((marked.id + 4, end));
    }
    let symbols = search.seeds.starts.iter().zip(&search.seeds.details);
    ends.extend(
        symbols
            .filter(|(start, details)| details.1 > **start)
            .map(|(_, it)| (it.1, Certainty::Likely)),
    );
    ends.sort_by_key(|end| (end.0, end.1 == Certainty::Certain));
    ends
}
