//! Finds the code that can run, by following numbers and addresses through every path. It tells
//! where each indirect transfer leads, which bytes of code are read as data, and for each read of
//! the PC whether the program depends on the number itself.

mod arithmetic;
mod state;
mod step;
mod transfer;
mod value;

pub use state::Context;

use super::code::Code;
use super::pc_sum::PcSum;
use super::registers::tuple;
use crate::address::Address;
use rustc_hash::{FxHashMap, FxHashSet};
use state::{Knowledge, RETURN_ADDRESS};
use std::collections::{BTreeMap, BTreeSet};
use value::Atom;

/// Stands for the callee of every call through an unknown pointer.
pub const ANY_CALLEE: Address = Address(u64::MAX);

/// Keeps the time linear on any input.
const STEPS_PER_DWORD: usize = 200;

/// Where a jump or call through a register can lead.
#[derive(Default)]
pub struct Destinations {
    pub targets: BTreeSet<Address>,
    /// The functions from which it returns.
    pub returns: BTreeSet<Address>,
    /// To any code whose address has escaped, or to another object.
    pub is_unknown: bool,
    /// To any instruction, because an unknown amount was added to an address.
    pub is_unbounded: bool,
}

/// What becomes of the address that one instruction or relocation gives.
#[derive(Default)]
pub struct Fate {
    /// An instruction that depends on the number, and not only on the code that it leads to.
    pub reader: Option<Address>,
    /// One that loads from it, or uses it after an offset was added.
    pub calculator: Option<Address>,
    pub targets: BTreeSet<Address>,
}

#[derive(Default)]
pub struct Facts {
    /// For each dword.
    pub contexts: Vec<Context>,
    /// By the address of the `s_get_pc_i64`.
    pub sums: FxHashMap<Address, PcSum>,
    pub fates: FxHashMap<Address, Fate>,
    pub transfers: BTreeMap<Address, Destinations>,
    /// The conditional branches inside sums, each with where it goes.
    pub decided: FxHashMap<Address, BTreeSet<Address>>,
    pub callers: FxHashMap<Address, BTreeSet<Address>>,
    pub returning_calls: FxHashSet<Address>,
    /// The addresses that are read as numbers.
    pub referenced: BTreeSet<Address>,
    /// Addresses in code that instructions hand to memory or to the vector unit.
    pub escaped: BTreeSet<Address>,
    /// Those of them, and of the relocations' targets, at which code starts.
    pub taken: BTreeSet<Address>,
    /// The compiled functions, if some call goes through an unknown pointer. They are taken too.
    pub indirect_callees: BTreeSet<Address>,
    /// Where loads read code sections, and how many bytes; `None` if an index is added.
    pub loads: BTreeSet<(Address, Option<u32>)>,
    /// The tensor and cluster loads whose multicast mask may be nonzero.
    pub multicasts: FxHashSet<Address>,
    /// Where an unbounded jump can land. Empty if there is none.
    pub landings: Vec<Address>,
    /// Whether the analysis gave up, so that nothing here can be relied on.
    pub is_incomplete: bool,
}

struct Explorer<'a> {
    code: &'a Code<'a>,
    facts: Facts,
    /// At the instructions to which something jumps.
    states: FxHashMap<Address, Knowledge>,
    has_state: Vec<bool>,
    work: BTreeSet<Address>,
    /// A trampoline lies far from its site, but should be looked at in the site's turn.
    urgent: Option<Address>,
    /// The start of the run of instructions that is being looked at.
    current: Address,
    /// The origin of the sum that each instruction is part of.
    summands: FxHashMap<Address, Address>,
    at_calls: FxHashMap<Address, Knowledge>,
    /// Calls and their callees, to be resumed once those have been followed again.
    early_calls: Vec<(Address, Address)>,
    exits: FxHashMap<Address, Knowledge>,
    at_unknown_transfers: Knowledge,
    /// The registers in which those may pass a return address, and in which each callee's known calls do.
    unknown_links: u128,
    known_links: FxHashMap<Address, u128>,
    /// Without one, nothing goes to an address merely because it is taken.
    has_unknown_transfers: bool,
    is_all_taken_code_compiled: bool,
    /// Whether all that kernels reach is known. What other code would pass there never arrives.
    is_past_kernels: bool,
    at_unbounded_jumps: Option<Knowledge>,
    crowd: BTreeSet<Atom>,
    /// The runs to repeat when the crowd grows, or when a function gains a caller.
    crowd_readers: BTreeSet<Address>,
    link_readers: FxHashMap<Address, BTreeSet<Address>>,
    /// The addresses from which a load counts forward, by a known amount.
    load_bases: FxHashSet<Address>,
    /// Addresses in code that have escaped, and are yet to be told from data.
    candidates: BTreeSet<Address>,
    given_landings: Option<&'a [Address]>,
    steps_left: usize,
}

/// Explores from the kernels, the stored pointers and `functions`. The rewritten object is given the
/// original's `landings`, since its jumps compute the same numbers.
pub fn analyse(code: &Code, functions: &[Address], landings: Option<&[Address]>) -> Facts {
    let facts = explore(code, functions, landings);
    if landings.is_some() || facts.landings.is_empty() {
        return facts;
    }
    // Some tables are loaded from only after the jump, and so were taken for places where it can land.
    let fewer = code.all_instructions(&facts.loads);
    if fewer == facts.landings { facts } else { explore(code, functions, Some(&fewer)) }
}

fn explore(code: &Code, functions: &[Address], landings: Option<&[Address]>) -> Facts {
    let stored = code.object.relocations.iter().filter_map(|relocation| relocation.target);
    let mut analysis = Explorer {
        code,
        facts: Facts { contexts: vec![Context::default(); code.dword_count], ..Facts::default() },
        states: FxHashMap::default(),
        has_state: vec![false; code.dword_count],
        work: BTreeSet::new(),
        urgent: None,
        current: Address(0),
        summands: FxHashMap::default(),
        at_calls: FxHashMap::default(),
        early_calls: Vec::new(),
        exits: FxHashMap::default(),
        at_unknown_transfers: Knowledge::at_conventional_entry(ANY_CALLEE),
        unknown_links: tuple(RETURN_ADDRESS, 2),
        known_links: FxHashMap::default(),
        has_unknown_transfers: code.object.kernels.is_empty(),
        is_all_taken_code_compiled: true,
        is_past_kernels: false,
        at_unbounded_jumps: None,
        crowd: BTreeSet::new(),
        crowd_readers: BTreeSet::new(),
        link_readers: FxHashMap::default(),
        load_bases: FxHashSet::default(),
        candidates: stored.filter(|&target| code.dword(target).is_some()).collect(),
        given_landings: landings,
        steps_left: STEPS_PER_DWORD * (code.dword_count + 1024),
    };
    for kernel in &code.object.kernels {
        analysis.flow(
            kernel.entry,
            &Knowledge::at_launch(kernel, code.declared.get(kernel.symbol).copied()),
        );
    }
    analysis.settle();
    if analysis.has_unknown_transfers {
        analysis.take_compiled_functions();
    }
    analysis.is_past_kernels = true;
    for starts in [functions.to_vec(), analysis.facts.taken.iter().copied().collect()] {
        for start in starts {
            if code.dword(start).is_some_and(|it| !analysis.facts.contexts[it].banks.is_reached()) {
                analysis.flow(start, &Knowledge::at_conventional_entry(start));
            }
        }
        analysis.settle();
    }
    analysis.facts
}

impl Explorer<'_> {
    fn settle(&mut self) {
        let mut crowd_size = 0;
        loop {
            while let Some(start) = self.urgent.take().or_else(|| self.work.first().copied()) {
                if self.steps_left == 0 {
                    self.facts.is_incomplete = true;
                    return;
                }
                self.work.remove(&start);
                self.run(start);
            }
            if let Some((call, callee)) = self.early_calls.pop() {
                self.resume(call, callee);
                continue;
            }
            if std::mem::replace(&mut crowd_size, self.crowd.len()) != crowd_size {
                self.work.extend(&self.crowd_readers);
            }
            // Only now is it known which of them are loaded from.
            let candidates = std::mem::take(&mut self.candidates).into_iter();
            let (ripe, dormant): (BTreeSet<_>, _) = candidates.partition(|&it| self.may_be_run(it));
            self.candidates = dormant;
            for address in ripe {
                if !self.is_code(address) || !self.facts.taken.insert(address) {
                    continue;
                }
                if self.is_all_taken_code_compiled && !self.code.is_compiled_function(address) {
                    self.is_all_taken_code_compiled = false;
                    self.resume_all(ANY_CALLEE);
                }
                if self.has_unknown_transfers {
                    self.enter_by_pointer(address);
                }
            }
            if self.work.is_empty() {
                return;
            }
        }
    }

    /// A pointer from memory may be a sum that we have not seen made, and so lead to any function.
    fn take_compiled_functions(&mut self) {
        let code = self.code;
        let named = code.functions.keys().copied();
        self.take(named.filter(|&it| code.kernels_at(it).next().is_none()).collect());
        for at in code.dwords().filter(|&it| code.past_veneer(it) == it) {
            if !self.is_reached(at) && code.is_compiled_function(at) {
                self.take(vec![at]);
            }
        }
        self.take(self.facts.callers.keys().copied().collect());
    }

    fn take(&mut self, mut functions: Vec<Address>) {
        functions.retain(|&it| self.code.is_compiled_function(it) && self.is_code(it));
        self.facts.indirect_callees.extend(&functions);
        self.candidates.extend(functions);
        self.settle();
    }

    fn is_reached(&self, at: Address) -> bool {
        self.code.dword(at).is_some_and(|dword| self.facts.contexts[dword].banks.is_reached())
    }

    /// With no jump through an unknown pointer, nothing runs bytes that only a pointer names.
    fn may_be_run(&self, address: Address) -> bool {
        self.has_unknown_transfers
            || self.code.functions.contains_key(&address)
            || self.code.is_compiled_function(address)
            || self.is_reached(address)
    }

    fn is_code(&self, address: Address) -> bool {
        // With a tag of unknown value, a function's address looks like an array's.
        let least_size = self.code.is_compiled_function(address).then_some(0);
        let mut loads = self.facts.loads.range((address, least_size)..);
        self.code.functions.contains_key(&address)
            || (loads.next().is_none_or(|load| load.0 != address)
                && (least_size.is_some() || !self.load_bases.contains(&address))
                && !self.code.is_inside_instruction(address, &self.facts.contexts)
                && self.code.could_run_from(address))
    }

    fn is_closed(&self, dword: usize) -> bool {
        self.is_past_kernels && self.facts.contexts[dword].vgprs.is_some()
    }

    fn pay_for_merge(&mut self, state: &Knowledge) {
        const PLACES_PER_STEP: usize = 8;
        self.steps_left = self.steps_left.saturating_sub(1 + state.places.len() / PLACES_PER_STEP);
    }

    /// Returns whether that is the first way to get there.
    fn flow(&mut self, to: Address, state: &Knowledge) -> bool {
        let Some(dword) = self.code.dword(to).filter(|&it| !self.is_closed(it)) else {
            return false;
        };
        self.pay_for_merge(state);
        let is_first = !std::mem::replace(&mut self.has_state[dword], true);
        let known = self.states.entry(to).or_insert_with(|| state.clone());
        if is_first || known.merge(state, &mut self.crowd) {
            self.work.insert(to);
        }
        is_first
    }

    /// Follows the instructions from `start` to the next label or change of flow.
    fn run(&mut self, start: Address) {
        let Some(mut state) = self.states.get(&start).cloned() else { return };
        self.current = start;
        let mut at = start;
        while let Some(dword) = self.code.dword(at).filter(|&it| !self.is_closed(it)) {
            if at != start && self.has_state[dword] {
                self.flow(at, &state);
                return;
            }
            self.facts.contexts[dword] = self.facts.contexts[dword].or(state.context);
            let Some(inst) = self.code.inst(at) else { return };
            if inst.info().flow != crate::inst::Flow::Next {
                return self.transfer(at, &inst, state);
            }
            self.steps_left = self.steps_left.saturating_sub(1);
            self.step(at, &inst, &mut state);
            at = at + inst.size();
        }
    }

    /// The address atoms of a value, with links and the crowd spelled out.
    fn spelled_out(&mut self, atoms: impl IntoIterator<Item = Atom>) -> Vec<Atom> {
        let (mut work, mut all) = (Vec::from_iter(atoms), Vec::new());
        while let Some(atom) = work.pop() {
            match atom {
                Atom::Number(_) | Atom::Entry { .. } => {}
                Atom::Crowd => {
                    self.crowd_readers.insert(self.current);
                    work.extend(&self.crowd);
                }
                Atom::Link { callee, is_high } => {
                    self.link_readers.entry(callee).or_default().insert(self.current);
                    for &origin in self.facts.callers.get(&callee).into_iter().flatten() {
                        let address = origin + self.code.inst(origin).map_or(0, |call| call.size());
                        let link = Atom::Pointer { origin, address, is_offset: false };
                        all.push(if is_high { link.traced() } else { link });
                    }
                }
                other => all.push(other),
            }
        }
        all
    }

    /// Notes that the instruction at `at` depends on these as numbers.
    fn read(&mut self, at: Address, atoms: &[Atom]) {
        for atom in atoms {
            let (origin, is_offset) = match *atom {
                Atom::Pointer { origin, is_offset, .. } => (origin, is_offset),
                Atom::Near { origin, .. } | Atom::Case { origin, .. } => (origin, true),
                Atom::Trace { origin } => (origin, false),
                _ => continue,
            };
            if let Atom::Pointer { address, .. } | Atom::Near { base: address, .. } = *atom {
                self.facts.referenced.insert(address);
            }
            let fate = self.facts.fates.entry(origin).or_default();
            fate.reader.get_or_insert(at);
            fate.calculator = fate.calculator.or(is_offset.then_some(at));
        }
    }
}
