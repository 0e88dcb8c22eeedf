//! Joins what was traced from each entry into functions.

use super::function::Marked;
use super::search::{Procedure, Search};
use super::{Defect, Entry, Function, InstId, Marks, Text, has_prologue};
use crate::inst::Flow;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::ops::Range;

/// By address. Takes the traces out of the search.
pub fn functions(search: &mut Search, workers: &crate::workers::Workers) -> Vec<Function> {
    let mut procedures = std::mem::take(&mut search.procedures);
    let mut parts: Vec<_> = procedures.iter_mut().map(|it| (hull(search.text, it), it)).collect();
    parts.sort_by_key(|part| part.0.start);
    let mut end = InstId(0);
    let groups = parts.chunk_by_mut(|last, next| {
        end = end.max(last.0.end);
        next.0.start < end
    });
    let mut functions = workers.map(groups.collect(), |group| join(search, group));
    search.procedures = procedures;
    // What a symbol claims beyond the last instruction is no free space.
    for (&start, &(_, end)) in search.seeds.starts.iter().zip(&search.seeds.details) {
        if let Some(index) = super::index_at(&functions, start) {
            let limit = functions.get(index + 1).map_or(end, |next| next.span.start.min(end));
            functions[index].span.end = functions[index].span.end.max(limit);
        }
    }
    functions
}

/// Its code, and the first dword of whatever must stay within a branch's reach of it.
fn hull(text: &Text, Procedure { entry, trace, guess, .. }: &Procedure) -> Range<InstId> {
    let may_call = guess.is_some() || trace.all_marks.meets(Marks::CALL_OR_JUMP);
    let is_far =
        |edge: &&(InstId, InstId)| guess.is_some() || text.inst(edge.0).info().flow == Flow::Call;
    let called = trace.edges.iter().take_while(|_| may_call).filter(is_far).map(|edge| &edge.1);
    let others = trace.links.iter().chain(called).map(|&id| id..id + 4);
    let all = trace.runs.iter().cloned().chain(others);
    all.fold(*entry..*entry, |a, b| a.start.min(b.start)..a.end.max(b.end))
}

fn join(search: &Search, group: &mut [(Range<InstId>, &mut Procedure)]) -> Function {
    let (mut function, mut strays, mut links) = (Function::default(), Vec::new(), Vec::new());
    for (_, procedure) in group {
        let (entry, trace) = (procedure.entry, std::mem::take(&mut procedure.trace));
        let seed = search
            .seeds
            .starts
            .binary_search(&entry)
            .ok()
            .map(|index| search.seeds.details[index].0);
        let called = search.called.contains(&entry).then_some(Entry::Called);
        function.entries.push((entry, seed.max(called).unwrap_or(Entry::Called)));
        function
            .entries
            .extend(called.filter(|_| seed >= Some(Entry::BehindStub)).map(|it| (entry, it)));
        function.runs.extend(trace.runs);
        match function.marked.is_empty() {
            true => function.marked = trace.marked.into_vec(),
            false => function.marked.extend_from_slice(&trace.marked),
        }
        match function.edges.is_empty() {
            true => function.edges = trace.edges,
            false => function.edges.extend_from_slice(&trace.edges),
        }
        function.all_marks = function.all_marks | trace.all_marks;
        strays.extend(trace.strays);
        strays.extend(procedure.uses.iter().flat_map(|uses| &uses.strays));
        links.extend(trace.links);
    }
    links.sort_unstable();
    // A local symbol that other code leads to is only a label, unless a compiled function starts there.
    function.entries.retain(|&mut (id, entry)| {
        entry != Entry::Symbol || links.binary_search(&id).is_err() || has_prologue(search.text, id)
    });
    function.entries.sort_unstable();
    if !function.marked.is_sorted_by(|a, b| a.id < b.id) {
        function.marked.sort_by_key(|marked| marked.id);
        function.marked.dedup_by_key(|marked| marked.id);
    }
    if !function.edges.is_sorted_by(|a, b| a.0 < b.0) {
        function.edges.sort();
        function.edges.dedup();
        drop_jumps_with_several_targets(&mut function.edges);
    }
    let mut defects: Vec<_> =
        strays.into_iter().map(|id| (id, Defect::JumpsToNoInstruction)).collect();
    if !merge_runs(search.text, &mut function.runs) {
        keep_one_decoding(search.text, &mut function, &mut defects);
    }
    defects.extend(function.marked(Marks::UNDECODED).map(|it| (it.id, Defect::Undecodable)));
    if !defects.is_empty() {
        defects.sort_unstable();
        defects.dedup_by_key(|defect| defect.0);
        function.rare_mut().defects = defects;
    }
    let ends = function.runs.first().zip(function.runs.last());
    function.span = ends.map(|(first, last)| first.start..last.end).unwrap_or_default();
    function
}

/// Entries that share a jump may each know another target for it. It then leaves like any jump
/// through a pointer.
fn drop_jumps_with_several_targets(edges: &mut Vec<(InstId, InstId)>) {
    let shared: BTreeSet<_> =
        edges.windows(2).filter(|it| it[0].0 == it[1].0).map(|it| it[0].0).collect();
    edges.retain(|edge| !shared.contains(&edge.0));
}

/// Returns whether the runs that overlap agree on where instructions start.
fn merge_runs(text: &Text, runs: &mut SmallVec<[Range<InstId>; 1]>) -> bool {
    runs.sort_by_key(|run| run.start);
    let (mut is_in_step, mut known) = (true, InstId(0));
    runs.dedup_by(|next, kept| {
        if next.start < kept.end {
            let from = known.max(kept.start);
            known = text.insts(from..next.start).last().map_or(from, |(id, inst)| id + inst.size());
            is_in_step &= known == next.start;
        }
        let joins = next.start <= kept.end;
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
    is_in_step
}

/// A jump into the middle of an instruction runs code that we do not examine.
fn keep_one_decoding(text: &Text, function: &mut Function, defects: &mut Vec<(InstId, Defect)>) {
    let all = function.runs.iter().flat_map(|run| text.insts(run.clone()));
    let starts: Vec<_> = all.map(|(id, _)| id).collect();
    let is_start = |id: InstId| starts.binary_search(&id).is_ok();
    let is_inside = |id: InstId| !is_start(id) && function.runs.iter().any(|run| run.contains(&id));
    let misses = function.edges.iter().filter(|edge| is_start(edge.0) && is_inside(edge.1));
    defects.extend(misses.map(|edge| (edge.0, Defect::JumpsToNoInstruction)));
    let holders = function.entries.iter().filter(|entry| !is_start(entry.0));
    let holders =
        holders.filter_map(|entry| starts[..starts.partition_point(|&id| id < entry.0)].last());
    defects.extend(holders.map(|&id| (id, Defect::Undecodable)));
    defects.retain(|defect| is_start(defect.0));
    let edges = function.edges.iter().filter(|edge| is_start(edge.0) && !is_inside(edge.1));
    function.edges = edges.copied().collect();
    function.entries.retain(|entry| is_start(entry.0));
    function.marked.retain(|Marked { id, .. }| is_start(*id));
    function.is_pinned = true;
}
