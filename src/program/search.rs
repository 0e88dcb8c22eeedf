//! The search for code: each entry is traced and walked once, and what it reveals adds entries.

use super::arguments::Arguments;
use super::candidates::{Candidate, Coverage};
use super::memory::Memory;
use super::pointers::Pointers;
use super::prologue::has_prologue;
use super::seeds::Seeds;
use super::trace::{Borders, Stops, Trace, Tracer};
use super::values::{self, AddressUses, Base, Other, Term, Use};
use super::{Entry, InstId, MarkTable, Text};
use crate::error::{Error, Result};
use crate::workers::Workers;
use std::collections::BTreeSet;

/// Entries that share code each walk it. Real code takes under two steps for each dword.
const STEPS_PER_DWORD: usize = 256;
const MIN_STEPS: usize = 1 << 22;

/// The code that one entry leads to without a call.
pub struct Procedure {
    pub entry: InstId,
    pub trace: Trace,
    pub uses: Option<Box<AddressUses>>,
    /// Unless it is proven code, the reason why it may run. That holds for its callees too.
    pub guess: Option<Candidate>,
}

pub struct Search<'a> {
    pub text: &'a Text<'a>,
    pub memory: &'a Memory<'a>,
    pub seeds: &'a Seeds,
    pub stops: &'a Stops,
    pub table: &'a MarkTable,
    pub procedures: Vec<Procedure>,
    /// The entries that are no seeds.
    pub found: BTreeSet<InstId>,
    /// The entries that something calls or points at.
    pub called: BTreeSet<InstId>,
    /// Entries, where `None` stands for a pointer.
    pub calls: BTreeSet<(Option<InstId>, Option<InstId>)>,
    pub pointers: Pointers,
    pub coverage: Coverage,
    pub(super) arguments: Arguments,
    pub(super) queue: Vec<InstId>,
    pub(super) tracer: Tracer,
    pub(super) steps_left: usize,
}

impl<'a> Search<'a> {
    pub fn run(
        text: &'a Text<'a>,
        memory: &'a Memory<'a>,
        seeds: &'a Seeds,
        stops: &'a Stops,
        table: &'a MarkTable,
        workers: &Workers,
    ) -> Result<Search<'a>> {
        let mut search = Search {
            text,
            memory,
            seeds,
            stops,
            table,
            procedures: Vec::new(),
            found: BTreeSet::new(),
            called: BTreeSet::new(),
            calls: BTreeSet::new(),
            pointers: Pointers::new(memory, text, seeds),
            coverage: Coverage::default(),
            arguments: Arguments::default(),
            queue: seeds.starts.clone(),
            tracer: Tracer::default(),
            steps_left: MIN_STEPS + STEPS_PER_DWORD * text.end().0 as usize / 4,
        };
        loop {
            search.explore_queue(workers)?;
            for resolved in search.arguments.resolve() {
                search.note_open_jump(resolved.entry, resolved.value.other, resolved.how);
                resolved
                    .value
                    .terms
                    .iter()
                    .for_each(|&it| search.note(resolved.entry, it, resolved.how));
            }
            if search.queue.is_empty()
                && search.arguments.is_resolved()
                && !search.judge_candidates()?
                && !search.point_at_compiled_functions()
            {
                return Ok(search);
            }
        }
    }

    pub fn borders(&self) -> Borders<'_> {
        Borders {
            text: self.text,
            seeds: &self.seeds.starts,
            found: &self.found,
            stops: self.stops,
            proven: None,
        }
    }

    pub fn starts_function(&self, id: InstId) -> bool {
        self.seeds.starts.binary_search(&id).is_ok() || has_prologue(self.text, id)
    }

    /// Whether some call or jump goes through a pointer.
    pub fn has_indirect_calls(&self) -> bool {
        self.pointers.jumps_to != Other::Nothing || self.calls.iter().any(|call| call.1.is_none())
    }

    /// A pointer may lead to any of them, which then finds what the call has left in the registers.
    /// Returns whether that tells anything new.
    fn point_at_compiled_functions(&mut self) -> bool {
        if self.has_indirect_calls() {
            let entries = self.procedures.iter().map(|procedure| procedure.entry);
            let compiled = entries.filter(|&entry| has_prologue(self.text, entry));
            compiled.for_each(|entry| self.arguments.add_pointer_to(entry));
        }
        !self.arguments.is_resolved()
    }

    fn explore_queue(&mut self, workers: &Workers) -> Result<()> {
        const FEW: usize = 32;
        let (queue, mut tracer) =
            (std::mem::take(&mut self.queue), std::mem::take(&mut self.tracer));
        let explore = |tracer: &mut Tracer, entry| self.explore(tracer, self.borders(), entry);
        let new = match queue.len() {
            ..FEW => queue.into_iter().map(|entry| explore(&mut tracer, entry)).collect(),
            _ => workers.map_with(queue, explore),
        };
        self.tracer = tracer;
        self.procedures.reserve(new.len());
        new.into_iter().try_for_each(|procedure| self.add(procedure))
    }

    pub(super) fn explore(
        &self,
        tracer: &mut Tracer,
        borders: Borders,
        entry: InstId,
    ) -> Procedure {
        tracer.extend(borders, self.table, entry, entry);
        let seed = self.seeds.starts.binary_search(&entry).ok();
        let is_kernel = seed.is_some_and(|index| self.seeds.details[index].0 == Entry::Kernel);
        let uses = tracer.handles_addresses(is_kernel).then(|| {
            let start =
                values::Start { entry, is_kernel, leaves: tracer.leaves(), edges: tracer.edges() };
            Box::new(values::follow(borders, self.memory, start, self.steps_left))
        });
        for &(from, to) in uses.iter().flat_map(|uses| &uses.jumps) {
            tracer.add_edge(from, to);
        }
        for &to in uses.iter().flat_map(|uses| &uses.landings) {
            tracer.extend(borders, self.table, entry, to);
        }
        Procedure { entry, trace: tracer.finish(), uses, guess: None }
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        let too_much = || {
            Error::TooLarge("too many functions share too much of their code to follow it".into())
        };
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(too_much)?;
        Ok(())
    }

    pub(super) fn add(&mut self, mut procedure: Procedure) -> Result<()> {
        let dwords = procedure.trace.runs.iter().map(|run| (run.end.0 - run.start.0) as usize / 4);
        self.spend(dwords.sum::<usize>() + procedure.uses.as_ref().map_or(0, |it| it.steps))?;
        let (entry, guess, uses) = (procedure.entry, procedure.guess, procedure.uses.take());
        // Its code has to be known before the tables in it are measured.
        let index = self.procedures.len();
        self.procedures.push(procedure);
        if let Some(mut uses) = uses {
            for (&at, &calls) in &uses.origins {
                self.pointers.add_origin(at, calls);
            }
            for &(_, callee) in &uses.callees {
                self.calls.insert((Some(entry), callee));
                match (callee, guess) {
                    (Some(callee), Some(guess)) => self.pointers.propose(callee, guess),
                    (Some(callee), None) if self.seeds.joins_stub(self.text, entry, callee) => {}
                    (Some(callee), None) => self.enter(callee),
                    (None, _) => {}
                }
            }
            self.note_open_jump(entry, uses.jumps_to, Use::Jump { is_certain: false });
            uses.stored.iter().for_each(|&term| self.note_stored(term));
            self.pointers.add_results(uses.results, uses.saved_links);
            for (term, how) in std::mem::take(&mut uses.uses) {
                match term.base {
                    Base::Argument(_) => self.arguments.add_use(entry, term, how),
                    // Only a callee can show that a call returns. This may be the data that follows it.
                    Base::Pc(call)
                        if matches!(how, Use::Jump { .. })
                            && uses.is_call(call)
                            && term
                                == Term::exact(term.base, self.text.address(call).0 as i64 + 4) => {
                    }
                    _ => self.note(entry, term, how),
                }
            }
            for (exit, transfer) in std::mem::take(&mut uses.exits) {
                self.arguments.add_exit(exit, transfer);
            }
            for transfer in std::mem::take(&mut uses.transfers) {
                self.calls.extend(transfer.to.is_none().then_some((Some(entry), None)));
                self.arguments.add_transfer(entry, transfer);
            }
            self.procedures[index].uses = Some(uses);
        }
        Ok(())
    }

    /// Makes `id` an entry, which is proven code.
    pub(super) fn enter(&mut self, id: InstId) {
        self.called.insert(id);
        if !self.borders().is_entry(id) {
            self.found.insert(id);
            self.queue.push(id);
        }
    }
}
