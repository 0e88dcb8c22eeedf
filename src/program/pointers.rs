//! What the uses of addresses say: which bytes may be read, where execution may go, and which
//! values can follow their target when it moves.

use super::candidates::Candidate;
use super::memory::{Memory, Word};
use super::prologue::{has_prologue, leads_to_prologue};
use super::ranges::Ranges;
use super::search::Search;
use super::seeds::{Seeds, dwords_at};
use super::values::{Addend, Base, Other, Term, Use};
use super::{InstId, Text};
use crate::address::Address;
use crate::inst::ScalarSet;
use std::collections::{BTreeMap, BTreeSet};

/// The most words around a table's address that are taken for its entries.
const MAX_TABLE: i64 = 1 << 16;

/// An instruction that reads the PC, or calls.
#[derive(Default)]
pub struct Origin {
    pub calls: bool,
    /// Whether a jump goes to the return address as it is.
    pub returns: bool,
    /// The other places to which its value is jumped.
    pub targets: BTreeSet<Address>,
    /// Whether anything but a jump to a known place depends on its value.
    pub is_observed: bool,
    pub is_loaded_from: bool,
}

impl Origin {
    pub fn is_skipped(&self) -> bool {
        self.is_loaded_from && !self.targets.is_empty()
    }
}

#[derive(Default)]
pub struct Pointers {
    pub origins: BTreeMap<InstId, Origin>,
    /// By the prefetch instruction; `None` if it may have several bases.
    pub prefetches: BTreeMap<InstId, Option<Term>>,
    /// The bytes in executable sections that are known to be data.
    pub data: Ranges,
    /// Places there from which an unknown stretch may be read.
    pub readable: BTreeSet<InstId>,
    /// Those of them that some load certainly counts from.
    pub arrays: BTreeSet<InstId>,
    /// Those from which a load may count, short of return addresses that were left in a register.
    pub indexed: BTreeSet<InstId>,
    /// Places there that are no functions and whose address is stored, with the read of the PC that made it.
    pub stored_labels: BTreeSet<(InstId, InstId)>,
    /// Places there to which some jump is known to go.
    pub jumped_to: BTreeSet<InstId>,
    /// Places there whose address must stay what it is.
    pub fixed: BTreeSet<InstId>,
    /// Whether code uses any address for something else than a jump.
    pub are_read_through: bool,
    /// The worst that any jump goes to, besides addresses that we know.
    pub jumps_to: Other,
    /// The origins of addresses in code that escape with something unknown added.
    pub escaped_sums: Vec<Term>,
    pub candidates: BTreeSet<(Candidate, InstId)>,
    proposed: BTreeSet<(Candidate, InstId)>,
    tables: BTreeSet<(Term, bool)>,
    results: ScalarSet,
    saved_links: ScalarSet,
}

impl Pointers {
    pub fn new(memory: &Memory, text: &Text, seeds: &Seeds) -> Pointers {
        let mut pointers = Pointers::default();
        seeds.objects.iter().for_each(|object| pointers.data.add(object.clone()));
        seeds.exported.iter().for_each(|&id| pointers.propose(id, Candidate::Exported));
        let entry = text.id(Address(memory.object.header.e_entry.get(crate::elf::LE)));
        for start in text.sections().map(|section| section.start).chain(entry) {
            pointers.propose(start, Candidate::Unnamed);
        }
        for target in memory.object.relocations.iter().filter_map(|it| text.position(it.target?)) {
            pointers.escape(text, seeds, target, false);
        }
        // With no kernel, all that happens here is some other object's doing.
        if memory.object.kernels.is_empty() {
            pointers.jumps_to = Other::Foreign;
        }
        pointers
    }

    pub fn add_origin(&mut self, at: InstId, calls: bool) {
        self.origins.entry(at).or_default().calls = calls;
    }

    fn is_call(&self, at: InstId) -> bool {
        self.origins.get(&at).is_some_and(|origin| origin.calls)
    }

    /// A subroutine may put another address where its caller keeps the return address.
    pub fn add_results(&mut self, results: ScalarSet, saved_links: ScalarSet) {
        self.results |= results;
        self.saved_links |= saved_links;
        if self.results.meets(self.saved_links) {
            self.jumps_to = self.jumps_to.max(Other::Foreign);
        }
    }

    pub fn propose(&mut self, id: InstId, candidate: Candidate) {
        if self.proposed.insert((candidate, id)) {
            self.candidates.insert((candidate, id));
        }
    }

    fn escape(&mut self, text: &Text, seeds: &Seeds, at: InstId, is_fixed: bool) {
        let is_function = is_function(text, seeds, at);
        self.readable.extend((!is_function).then_some(at));
        self.fixed.extend((is_fixed || !is_function).then_some(at));
        if at.0.is_multiple_of(4) && !text.bytes(at).is_empty() {
            self.propose(at, if is_function { Candidate::Function } else { Candidate::Pointer });
        }
    }

    /// Whether a jump may land anywhere in the code.
    pub fn is_lost(&self) -> bool {
        // Compilers fold constants into an array's address, which may then lie in code.
        let is_array = |term: &Term| matches!(term.base, Base::Pc(at) if self.origins.get(&at).is_some_and(|it| it.is_loaded_from));
        match self.jumps_to {
            Other::Nothing => false,
            Other::Foreign => !self.escaped_sums.iter().all(is_array),
            Other::Sum => true,
        }
    }
}

fn is_function(text: &Text, seeds: &Seeds, at: InstId) -> bool {
    seeds.starts.binary_search(&at).is_ok()
        || (at.0.is_multiple_of(4) && leads_to_prologue(text, at))
}

impl Search<'_> {
    pub(super) fn note_open_jump(&mut self, entry: InstId, to: Other, how: Use) {
        match how {
            _ if to == Other::Nothing => {}
            Use::Jump { .. } => {
                self.pointers.jumps_to = self.pointers.jumps_to.max(to);
                self.calls.insert((Some(entry), None));
            }
            Use::Onward(exit) => self.arguments.take_exit(exit, None),
            _ => {}
        }
    }

    pub(super) fn note_stored(&mut self, term: Term) {
        if let (Base::Pc(read), Some(place)) =
            (term.base, term.address().and_then(|it| self.text.id(it)))
            && !self.pointers.is_call(read)
            && !is_function(self.text, self.seeds, place)
        {
            self.pointers.stored_labels.insert((place, read));
        }
    }

    /// Takes in one use, behind `entry`, of something that is no argument.
    pub(super) fn note(&mut self, entry: InstId, term: Term, how: Use) {
        let (text, seeds) = (self.text, self.seeds);
        let is_jump = matches!(how, Use::Jump { .. });
        if self.note_origin(term, how) {
            return;
        }
        let place = term.address().and_then(|address| text.position(address));
        self.pointers.jumped_to.extend(place.filter(|_| is_jump));
        self.pointers.are_read_through |= !is_jump && term.base != Base::Zero;
        match (term.addend, how, place) {
            (Addend::Entry(table), Use::Jump { .. } | Use::Escape, _) => {
                self.note_table(entry, term, table, is_jump)
            }
            (Addend::Unknown, Use::Jump { .. }, _) => self.pointers.jumps_to = Other::Sum,
            (_, Use::Prefetch(_), _) | (_, _, None) => {}
            (_, Use::Jump { is_certain: true }, _) => {}
            (_, Use::Jump { .. }, Some(place)) => self.note_target(entry, place, Candidate::Target),
            (Addend::Nothing, Use::Load { size, is_certain }, Some(place))
                if is_certain || !is_function(text, seeds, place) =>
            {
                let read = dwords_at(text, text.address(place), size.into());
                read.into_iter().for_each(|read| self.pointers.data.add(read));
            }
            (Addend::Nothing, _, Some(place)) => self.pointers.escape(text, seeds, place, true),
            (_, _, Some(place)) => {
                self.pointers.readable.insert(place);
                let is_array = matches!(how, Use::Load { is_certain: true, .. });
                self.pointers.arrays.extend(is_array.then_some(place));
                let is_link = matches!(term.base, Base::Pc(at) if self.pointers.is_call(at));
                let is_indexed = is_array || (!is_link && matches!(how, Use::Load { .. }));
                self.pointers.indexed.extend(is_indexed.then_some(place));
                // Nothing enters a compiled function at an offset, but a stale address may be added to.
                let may_be_target = place.0.is_multiple_of(4) && !leads_to_prologue(text, place);
                self.pointers
                    .escaped_sums
                    .extend((how == Use::Escape && may_be_target).then_some(term));
            }
        }
    }

    /// Returns whether there is no more to say of the use.
    fn note_origin(&mut self, term: Term, how: Use) -> bool {
        let is_exact_jump = matches!(how, Use::Jump { .. }) && term.addend == Addend::Nothing;
        let is_return = |at: InstId| {
            self.pointers.is_call(at)
                && term == Term::exact(term.base, self.text.address(at).0 as i64 + 4)
        };
        match (term.base, how) {
            (Base::Pc(at), Use::Onward(_)) if is_return(at) => return true,
            (_, Use::Onward(exit)) => {
                let exact = term.address().filter(|_| term.addend == Addend::Nothing);
                self.arguments.take_exit(exit, exact.and_then(|it| self.text.id(it)));
                return true;
            }
            (_, Use::Prefetch(at)) => {
                let known = self.pointers.prefetches.entry(at).or_insert(Some(term));
                *known = known.filter(|&known| known == term);
                return true;
            }
            (Base::Pc(at), _) => {
                let origin = self.pointers.origins.entry(at).or_default();
                if is_exact_jump
                    && origin.calls
                    && term.address() == Some(self.text.address(at) + 4)
                {
                    origin.returns = true;
                    return true;
                }
                origin.targets.extend(term.address().filter(|_| is_exact_jump));
                origin.is_observed |= !is_exact_jump;
                origin.is_loaded_from |= matches!(how, Use::Load { .. });
            }
            (Base::Relocated(to), Use::Escape)
                if term.address() == Some(to) && term.addend == Addend::Nothing =>
            {
                return true;
            }
            (Base::Relocated(to), _) if !is_exact_jump || term.address() != Some(to) => {
                let places = [Some(to), term.address()].into_iter().flatten();
                self.pointers.fixed.extend(places.filter_map(|it| self.text.id(it)));
            }
            _ => {}
        }
        false
    }

    fn note_target(&mut self, entry: InstId, place: InstId, candidate: Candidate) {
        if place.0.is_multiple_of(4) && !self.text.bytes(place).is_empty() {
            self.calls.insert((Some(entry), Some(place)));
            self.pointers.propose(place, candidate);
        }
    }

    /// `term` has some entry of `table` added. We do not know the index, so every word around the
    /// table's address counts. Those from there on, up to the first that leads to no code, are
    /// surely entries.
    fn note_table(&mut self, entry: InstId, term: Term, table: Address, is_jump: bool) {
        let Some(mut words) = self.memory.table_around(table) else { return };
        if !self.pointers.tables.insert((term, is_jump)) {
            return;
        }
        if let Some(place) = self.text.position(table) {
            let (before, after) = self.covered().neighbours(place);
            words.start =
                before.map_or(words.start, |it| self.text.address(it).clamp(words.start, table));
            words.end = after.map_or(words.end, |it| self.text.address(it).min(words.end));
        }
        let (first, count) = (-((table - words.start) / 4), (words.end - table) / 4);
        let budget = (self.steps_left / 2) as i64;
        if count - first > MAX_TABLE.min(budget) {
            let worst =
                if term.base == Base::Zero || !is_jump { Other::Nothing } else { Other::Sum };
            self.pointers.jumps_to = self.pointers.jumps_to.max(worst);
            return;
        }
        self.steps_left -= (count - first).max(0) as usize;
        let mut is_sure = true;
        for index in (0..count).chain(first..0) {
            let at = table.offset(4 * index);
            is_sure &= index >= 0;
            let (target, is_high_half) = match (self.memory.word(at), term.address()) {
                // The cases of a table in code may follow it.
                _ if at >= words.end => continue,
                (Word::Constant(bits), Some(base)) => {
                    (Some(base.offset((bits as i32).into())), bits == 0 || bits == u32::MAX)
                }
                (Word::Pointer(to), None) => (Some(to.offset(term.offset)), false),
                (_, base) => (None, base.is_none()),
            };
            let place = target.and_then(|target| self.text.id(target));
            is_sure &= place.is_some() || is_high_half;
            // Plain numbers say nothing of where their table ends.
            if is_sure && target.is_some() {
                dwords_at(self.text, at, 4)
                    .into_iter()
                    .for_each(|word| self.pointers.data.add(word));
                let is_behind = |target: &Address| {
                    *target > at && self.text.position(table).is_some() && place.is_some()
                };
                words.end = words.end.min(target.filter(is_behind).unwrap_or(words.end));
            }
            if let Some(place) = place {
                self.pointers
                    .fixed
                    .extend((term.base != Base::Zero || term.offset != 0).then_some(place));
                let candidate = match () {
                    _ if is_sure && is_jump => Candidate::Case,
                    _ if has_prologue(self.text, place) => Candidate::Function,
                    _ => Candidate::Pointer,
                };
                self.note_target(entry, place, candidate);
            }
        }
        if is_jump && term.base != Base::Zero {
            self.pointers.jumps_to = self.pointers.jumps_to.max(Other::Foreign);
        }
    }
}
