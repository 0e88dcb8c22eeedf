//! Searches for code until nothing new is learnt, and draws the conclusions.

use super::memory::Memory;
use super::ranges::gaps;
use super::search::Search;
use super::seeds::Seeds;
use super::trace::Stops;
use super::values::{Addend, Base, Other};
use super::{
    Entry, Function, InstId, MarkTable, Marks, Pointer, Prefetch, Program, Text, assemble,
    index_at, is_padding, locks, stops,
};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::error::Result;
use crate::inst::{Field, Op, Operand, sign_extend_24};
use crate::workers::Workers;
use std::collections::BTreeSet;
use std::ops::Range;

/// Data that was taken for code can hide more data. What is still both after this many searches
/// is locked, which is safe.
const MAX_SEARCHES: usize = 10;

pub fn discover<'a>(
    object: &CodeObject<'a>,
    table: &MarkTable,
    workers: &Workers,
) -> Result<Program<'a>> {
    let (text, memory) = (Text::new(object), Memory::new(object));
    let (seeds, mut stops) = (Seeds::of(object, &text), Stops::new());
    let (mut searches, mut withdrawn) = (1..MAX_SEARCHES, BTreeSet::new());
    loop {
        let mut search = Search::run(&text, &memory, &seeds, &stops, table, workers)?;
        let mut functions = assemble::functions(&mut search, workers);
        let mut new_stops = stops::find(&search, &functions);
        let may_go_on = searches.next().is_some();
        new_stops.retain(|stop| may_go_on && !withdrawn.contains(&stop.0));
        let unfounded = stops::unfounded(&search, &functions);
        if new_stops.is_empty() && unfounded.is_empty() {
            let data = data(&search, &functions, workers);
            locks::apply(&search, &mut functions);
            let callees = indirect_callees(&search, &functions);
            let calls = call_graph(&search, &functions, &callees);
            aim(&search, &mut functions, &data, callees);
            let starts = functions.iter().map(|function| function.span.start).collect();
            return Ok(Program { text: Text::new(object), functions, starts, data, calls });
        }
        if !may_go_on {
            stops.clear();
        } else if new_stops.is_empty() {
            withdrawn.extend(unfounded.into_iter().filter(|stop| stops.remove(stop).is_some()));
        }
        stops.extend(new_stops);
    }
}

/// What lies between the code and must be kept.
fn data(search: &Search, functions: &[Function], workers: &Workers) -> Vec<Range<InstId>> {
    let (text, pointers) = (search.text, &search.pointers);
    let mut runs = functions.iter().flat_map(|function| function.runs.iter().cloned()).peekable();
    let mut all = Vec::new();
    let is_read =
        !pointers.readable.is_empty() || pointers.data.neighbours(InstId(0)) != (None, None);
    for section in text.sections() {
        let own = std::iter::from_fn(|| {
            let run = runs.peek().filter(|run| run.start < section.end)?.clone();
            runs.next_if(|run| run.end <= section.end);
            Some(run)
        });
        let mut is_done = false;
        let own = own.take_while(|run| !std::mem::replace(&mut is_done, run.end > section.end));
        all.extend(gaps(section.clone(), own));
    }
    let kept = |gap: Range<InstId>| {
        if pointers.readable.range(gap.clone()).next().is_some()
            || pointers.data.within(gap.clone()).next().is_some()
            || search.seeds.relocated.within(gap.clone()).next().is_some()
        {
            return Some(gap);
        }
        let words = text.bytes(gap.start)[..(gap.end.0 - gap.start.0) as usize].as_chunks().0;
        let is_content = |word: &[u8; 4]| !is_padding(word) || (is_read && *word == [0; 4]);
        // Unlike a search, this is vectorized.
        words.iter().fold(false, |any, word| any | is_content(word)).then_some(())?;
        let at = |index: usize| gap.start + 4 * index as u32;
        let content =
            at(words.iter().position(is_content)?)..at(words.iter().rposition(is_content)? + 1);
        // Code that nothing runs stays with its function, if no address can lead to it.
        let is_inside = index_at(functions, content.start)
            .is_some_and(|it| content.end <= functions[it].span.end);
        (is_read || pointers.are_read_through || !is_inside).then_some(if is_read {
            gap
        } else {
            content
        })
    };
    workers.map(all, kept).into_iter().flatten().collect()
}

/// The entries to which a pointer may lead, though we have not seen it made. A sum that goes through
/// memory looks like any other pointer, and tables of distances and tagged pointers give such sums.
fn indirect_callees(search: &Search, functions: &[Function]) -> Vec<InstId> {
    let candidates = if search.has_indirect_calls() { functions } else { &[] };
    let entries = candidates.iter().flat_map(|function| &function.entries);
    let called = entries.filter(|it| it.1 != Entry::Kernel).map(|it| it.0);
    called.filter(|&id| search.starts_function(id)).collect()
}

/// Decides for each value made from the PC whether it follows its target, or stays what it was.
fn aim(
    search: &Search,
    functions: &mut [Function],
    data: &[Range<InstId>],
    mut anchors: Vec<InstId>,
) {
    let (text, is_lost) = (search.text, search.pointers.is_lost());
    let code_at = |functions: &[Function], address: Address| {
        text.id(address).filter(|&id| {
            index_at(functions, id).is_some_and(|it| functions[it].run_at(id).is_some())
        })
    };
    let mut follows = std::collections::BTreeMap::new();
    let prefetched = search.pointers.prefetches.values().flatten();
    let offset: BTreeSet<_> = prefetched
        .filter_map(|term| match term.base {
            Base::Pc(at) => Some(at).filter(|_| term.address() != Some(text.address(at) + 4)),
            _ => None,
        })
        .collect();
    for (&at, origin) in &search.pointers.origins {
        let Some(index) = index_at(functions, at) else { continue };
        let (pc, mut targets) = (text.address(at) + text.inst(at).size(), origin.targets.iter());
        // `s_add_pc_i64` goes on counting from its old address, whatever its register holds.
        let is_fixed = is_lost
            || origin.is_observed
            || text.inst(at).op() == Op::S_ADD_PC_I64
            || !functions[index].rare().locks.is_empty();
        let target = match (targets.next(), targets.next()) {
            (None, _) if !is_fixed && !offset.contains(&at) => {
                follows.insert(at, Some(at));
                continue;
            }
            (Some(&only), None) if !is_fixed && !origin.calls => code_at(functions, only),
            _ => None,
        };
        if target.is_none() {
            let targets = origin.targets.iter().copied().chain(origin.calls.then_some(pc));
            anchors.extend(targets.filter_map(|address| text.id(address)));
        }
        follows.insert(at, target);
        functions[index].rare_mut().pc_reads.push((at, Pointer { old: pc, follows: target }));
    }

    // A function's address may be the base of data that lies beside it, and a label's does not follow.
    let stored = search.memory.object.relocations.iter().filter_map(|it| text.id(it.target?));
    let is_entry =
        |id| index_at(functions, id).is_some_and(|it| functions[it].entry_at(id).is_some());
    anchors.extend(stored.filter(|&id| !data.is_empty() || !is_entry(id)));
    let may_be_jumped_to = |id: &&InstId| {
        search.pointers.jumps_to != Other::Nothing
            || search.called.contains(id)
            || search.pointers.jumped_to.contains(id)
    };
    anchors.extend(search.pointers.fixed.iter().filter(may_be_jumped_to));
    anchors.sort_unstable();
    anchors.dedup();
    for id in anchors {
        let Some(function) = index_at(functions, id).map(|index| &mut functions[index]) else {
            continue;
        };
        let mut insts =
            function.start_before(id + 1).into_iter().flat_map(|start| text.insts(start..id + 1));
        if function.entry_at(id).is_some() || insts.any(|inst| inst.0 == id) {
            function.rare_mut().anchors.push(id);
        }
    }

    for function in functions.iter_mut().filter(|function| function.has(Marks::READS_PC)) {
        let relative = function.marked(Marks::READS_PC).filter(|it| it.op != Op::S_GET_PC_I64);
        let relative = relative
            .map(|it| (it.id, Pointer { old: text.address(it.id) + 8, follows: Some(it.id) }));
        let based =
            search.pointers.prefetches.range(function.span.clone()).filter_map(|(&at, term)| {
                let term = term.filter(|term| term.addend == Addend::Nothing)?;
                let Base::Pc(origin) = term.base else { return None };
                Some((at, Pointer { old: term.address()?, follows: *follows.get(&origin)? }))
            });
        let prefetch = |(at, base): (InstId, Pointer)| {
            let Operand::Imm(offset) = text.inst(at).operand(Field::Offset) else { return None };
            Some((at, Prefetch { base, target: base.old.offset(sign_extend_24(offset).into()) }))
        };
        let mut prefetches: Vec<_> = relative.chain(based).filter_map(prefetch).collect();
        prefetches.sort_by_key(|prefetch| prefetch.0);
        function.rare_mut().prefetches = prefetches;
    }
}

fn call_graph(search: &Search, functions: &[Function], callees: &[InstId]) -> Vec<(usize, usize)> {
    let pointer = functions.len();
    let node =
        |entry: Option<InstId>| entry.map_or(Some(pointer), |entry| index_at(functions, entry));
    let calls = search.calls.iter().copied().chain(callees.iter().map(|&id| (None, Some(id))));
    let calls = calls.filter_map(|(caller, callee)| node(caller).zip(node(callee)));
    let mut calls: Vec<_> = calls.collect();
    if search.pointers.is_lost() {
        calls.extend((0..pointer).flat_map(|index| [(index, pointer), (pointer, index)]));
    }
    calls
}
