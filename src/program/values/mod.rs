//! Follows the PC, return addresses and constants from one entry, through copies, sums, VGPR lanes,
//! joins and loads, and notes what is done with every address. What the caller passed in stays a
//! symbol, so that each entry is walked once, whoever calls it.

mod scalar;
mod state;
mod value;
mod vector;

pub use value::{Addend, Base, Holder, Other, Set, Term};

use super::InstId;
use super::memory::Memory;
use super::prologue::{has_prologue, has_prologue_untagged, is_compiled};
use super::trace::Borders;
use crate::address::Address;
use crate::inst::{Banks, Class, Field, Flow, Inst, Op, ScalarSet, Sgpr, VgprSet};
use rustc_hash::{FxHashMap, FxHashSet};
use state::{State, VgprPart};
use std::collections::{BTreeMap, BTreeSet};
use value::{Interner, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Use {
    /// `is_certain` if the register can hold nothing else.
    Jump {
        is_certain: bool,
    },
    Load {
        size: u8,
        is_certain: bool,
    },
    /// The instruction there prefetches from it.
    Prefetch(InstId),
    /// The registers go there, from a jump that is usually a return.
    Onward(ExitJump),
    /// It goes where we do not follow it, so its value must not change.
    Escape,
}

/// A jump to something that was passed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExitJump {
    pub entry: InstId,
    pub jump: InstId,
}

/// A way to another entry, with the addresses that the registers carry there.
#[derive(Clone)]
pub struct Transfer {
    /// `None` through a pointer.
    pub to: Option<InstId>,
    /// The registers that still hold what they held at our own entry.
    pub unchanged: ScalarSet,
    pub arguments: Vec<(Holder, Set)>,
    /// The VGPRs that may differ from those at our own entry. `None` if any may.
    pub written: Option<Box<VgprSet>>,
    /// A call by compiled code, whose callee does not read what the caller has parked in lanes.
    pub hides_lanes: bool,
    /// It is most likely a return, so only the data that it may lead a load to is of interest.
    pub is_for_loads: bool,
}

/// What the code behind one entry does with addresses.
#[derive(Default)]
pub struct AddressUses {
    /// Each instruction that reads the PC or calls, and whether it calls.
    pub origins: BTreeMap<InstId, bool>,
    pub uses: BTreeSet<(Term, Use)>,
    /// The addresses that escape to the vector unit, from where they can get to memory.
    pub stored: BTreeSet<Term>,
    pub transfers: Vec<Transfer>,
    /// What each exit carries, in case it is no plain return.
    pub exits: BTreeMap<ExitJump, Transfer>,
    /// Jumps that go to one place, which is no entry.
    pub jumps: Vec<(InstId, InstId)>,
    /// Every such place that the walk went on to.
    pub landings: BTreeSet<InstId>,
    /// Calls, and jumps to an entry. A call through a pointer has none.
    pub callees: Vec<(InstId, Option<InstId>)>,
    /// Jumps to where no instruction can start.
    pub strays: Vec<InstId>,
    /// The worst that a jump or call goes to, besides addresses that we know.
    pub jumps_to: Other,
    /// Whether it leaves by a jump that may be a return, or lead to one.
    pub may_return_elsewhere: bool,
    /// Whether it jumps to an address that was passed in.
    pub has_exit: bool,
    /// The registers in which it hands an address back to its caller.
    pub results: ScalarSet,
    /// The registers in which it may keep its return address during a call.
    pub saved_links: ScalarSet,
    pub steps: usize,
}

impl AddressUses {
    pub fn is_call(&self, origin: InstId) -> bool {
        self.origins.get(&origin) == Some(&true)
    }
}

struct ValueWalk<'a> {
    borders: Borders<'a>,
    memory: &'a Memory<'a>,
    entry: InstId,
    /// Whether a jump may have brought values in lanes to the entry.
    inherits_lanes: bool,
    /// Only a jump asks whether a value is a sum.
    follows_sums: bool,
    values: Interner,
    /// Where a branch arrives, or is not taken.
    states: FxHashMap<InstId, State>,
    labels: BTreeSet<InstId>,
    pending: BTreeSet<InstId>,
    found: AddressUses,
    /// The uses so far, by value, so that one is not spelled out again and again.
    noted: FxHashSet<(u32, Use)>,
    /// Addresses that were in a register at a call or a return.
    passed: BTreeSet<Term>,
    /// Addresses to which something has been added, if only the offset of a load.
    summands: FxHashSet<Term>,
    /// The registers from which an address has been copied.
    copied_from: ScalarSet,
    /// By the instruction and its target.
    transfers: BTreeMap<(InstId, Option<InstId>), Transfer>,
    /// Each jump's one target; `None` once it has shown another.
    jumps: BTreeMap<InstId, Option<InstId>>,
}

pub struct Start<'a> {
    pub entry: InstId,
    pub is_kernel: bool,
    /// Whether its code calls, jumps, or leads to another entry.
    pub leaves: bool,
    /// Its direct branches. With their targets known beforehand, a loop takes one round less.
    pub edges: &'a [(InstId, InstId)],
}

/// Stops early once it has taken `budget` steps.
pub fn follow(borders: Borders, memory: &Memory, start: Start, budget: usize) -> AddressUses {
    let Start { entry, is_kernel, leaves, edges } = start;
    let mut walk = ValueWalk {
        borders,
        memory,
        entry,
        inherits_lanes: !is_kernel && !has_prologue(borders.text, entry),
        follows_sums: leaves,
        values: Interner::default(),
        states: FxHashMap::from_iter([(entry, State::at_entry(is_kernel))]),
        labels: edges
            .iter()
            .filter(|it| it.1 <= it.0 && !leaves)
            .map(|it| it.1)
            .chain([entry])
            .collect(),
        pending: BTreeSet::from([entry]),
        found: AddressUses::default(),
        noted: FxHashSet::default(),
        passed: BTreeSet::new(),
        summands: FxHashSet::default(),
        copied_from: ScalarSet::EMPTY,
        transfers: BTreeMap::new(),
        jumps: BTreeMap::new(),
    };
    while let Some(start) = walk.pending.pop_first().filter(|_| walk.found.steps <= budget) {
        walk.block(start);
    }
    walk.finish()
}

impl ValueWalk<'_> {
    fn block(&mut self, start: InstId) {
        let Some(mut state) = self.states.get(&start).cloned() else { return };
        let label = self.labels.range(start + 1..).next().copied();
        let end = self.borders.next(start).min(label.unwrap_or(InstId(u32::MAX)));
        let (mut next, limit) = (start, self.borders.limit(start));
        for (id, inst) in self.borders.text.insts(start..end) {
            self.found.steps += 1;
            next = id + inst.size();
            match inst.info().flow {
                _ if next > limit => return,
                Flow::Next if inst.info().class == Class::Salu => {
                    self.scalar(&mut state, id, &inst)
                }
                Flow::Next if inst.info().class == Class::Smem => {
                    self.scalar_load(&mut state, id, &inst)
                }
                Flow::Next => self.vector(&mut state, &inst),
                Flow::End => return,
                _ => return self.leave(state, id, &inst),
            }
        }
        if self.borders.can_fall_into(next) {
            self.go(&state, InstId(next.0 - 4), next);
        }
    }

    fn go(&mut self, state: &State, from: InstId, to: InstId) {
        if to != self.entry && self.borders.is_entry(to) {
            self.found.may_return_elsewhere = true;
            return self.transfer(state, from, Some(to));
        }
        if self.borders.is_closed(to) {
            return;
        }
        let is_changed = match self.states.get_mut(&to) {
            Some(known) => known.join(state, &mut self.values, to <= from),
            None => self.labels.insert(to) | self.states.insert(to, state.clone()).is_none(),
        };
        self.pending.extend(is_changed.then_some(to));
    }

    fn leave(&mut self, mut state: State, id: InstId, inst: &Inst) {
        let (text, next) = (self.borders.text, id + inst.size());
        let pc = Term::exact(Base::Pc(id), (text.address(id) + inst.size()).0 as i64);
        let direct = inst.distance().map(|distance| Address(pc.offset as u64).offset(distance));
        let direct = direct.map(|address| text.id(address));
        match (inst.info().flow, direct) {
            (Flow::BranchIf, Some(target)) => {
                let is_taken = match (inst.op(), state.scalars[State::SCC]) {
                    (Op::S_CBRANCH_SCC0, Value::Constant(scc)) => Some(scc == 0),
                    (Op::S_CBRANCH_SCC1, Value::Constant(scc)) => Some(scc != 0),
                    _ => None,
                };
                for (to, way) in [(target, true), (Some(next), false)] {
                    let infeasible = is_taken.filter(|&it| it != way).map(|_| State::infeasible());
                    to.into_iter()
                        .for_each(|to| self.go(infeasible.as_ref().unwrap_or(&state), id, to));
                }
            }
            (Flow::Branch | Flow::JumpBy, Some(target)) => {
                target.into_iter().for_each(|to| self.go(&state, id, to))
            }
            (Flow::JumpBy, None) => {
                self.found.origins.insert(id, false);
                let distance = self.wide_operand(&state, inst, Field::Src0);
                let target = self.values.sum(&Set::of(pc), &distance);
                self.jump(&state, id, target, false);
            }
            (Flow::Jump, _) => {
                self.jump(&state, id, self.operand(&state, inst, Field::Src0), false)
            }
            (_, direct) => {
                // A call of the next instruction only reads the PC.
                let calls = direct != Some(Some(next));
                self.found.origins.insert(id, calls);
                let (target, link) =
                    (self.operand(&state, inst, Field::Src0), self.values.value(Set::of(pc)));
                self.write_pair(&mut state, inst.operand(Field::Sdst), link);
                match direct {
                    _ if !calls => return self.go(&state, id, next),
                    Some(callee) => {
                        callee.into_iter().for_each(|callee| self.enter(&state, id, callee))
                    }
                    None => self.jump(&state, id, target, true),
                }
                self.after_call(&mut state);
                if has_prologue(text, next) && !self.borders.is_closed(next) {
                    self.enter(&state, next, next);
                } else if self.borders.can_fall_into(next) {
                    self.go(&state, id, next);
                }
            }
        }
    }

    fn enter(&mut self, state: &State, from: InstId, callee: InstId) {
        self.found.callees.push((from, Some(callee)));
        self.transfer(state, from, Some(callee));
    }

    fn jump(&mut self, state: &State, id: InstId, target: Value, is_call: bool) {
        let target = self.as_function_pointer(target, is_call);
        let (set, text) = (self.values.set(target), self.borders.text);
        let exact = |term: Term| term.address().filter(|_| term.addend == Addend::Nothing);
        let only = set.only().and_then(exact);
        self.note(target, Use::Jump { is_certain: only.is_some() });
        match only.map(|address| text.id(address)) {
            Some(Some(to)) if is_call || self.borders.is_entry(to) || has_prologue(text, to) => {
                self.jumps.insert(id, None);
                self.found.may_return_elsewhere |= !is_call;
                return self.enter(state, id, to);
            }
            Some(Some(to)) => {
                self.jumps
                    .entry(id)
                    .and_modify(|known| *known = known.filter(|&it| it == to))
                    .or_insert(Some(to));
                self.found.landings.insert(to);
                return self.go(state, id, to);
            }
            // The end of a section is where a block that is never reached may lie.
            Some(None) if only.and_then(|it| text.position(it)).is_some_and(|it| it.0 % 4 == 0) => {
                return;
            }
            Some(None) => return self.found.strays.push(id),
            None if target == Value::NEVER => return,
            None => _ = self.jumps.insert(id, None),
        }
        let is_argument = |term: &Term| matches!(term.base, Base::Argument(_));
        let has_no_base = set.terms.iter().any(|term| term.base == Base::Zero);
        self.found.jumps_to = self.found.jumps_to.max(set.other);
        self.found.jumps_to =
            self.found.jumps_to.max(if has_no_base { Other::Foreign } else { Other::Nothing });
        if is_call || set.other != Other::Nothing || !set.terms.iter().all(is_argument) {
            self.found.may_return_elsewhere |= !is_call;
            self.found.callees.extend(is_call.then_some((id, None)));
            // If every target is known, the registers go to those alone, and not to all that pointers reach.
            let known = set.terms.iter().map(|&term| Some(Some(text.id(exact(term)?)?)));
            let known = known.collect::<Option<Vec<_>>>().filter(|_| set.other == Other::Nothing);
            known.unwrap_or(vec![None]).into_iter().for_each(|to| self.transfer(state, id, to));
        } else {
            self.pass(state);
            self.found.has_exit = true;
            // A compiled function only returns.
            if self.inherits_lanes {
                let exit = ExitJump { entry: self.entry, jump: id };
                self.note(target, Use::Onward(exit));
                self.found.exits.insert(exit, self.carried(state, None, false));
                self.hand_back(state, text.inst(id).operand(Field::Src0).sgpr(), &set);
            }
        }
    }

    /// Compiled code jumps by an unknown amount only to a function's entry, like any pointer. A sum that
    /// counts from a label is the work of inline assembly, and may land anywhere.
    fn as_function_pointer(&mut self, target: Value, is_call: bool) -> Value {
        let (mut set, text) = (self.values.set(target), self.borders.text);
        let is_label =
            |base| text.position(base).is_some_and(|it| !has_prologue_untagged(text, it));
        let is_sum = |term: &&Term| {
            term.addend == Addend::Unknown && term.address().is_some_and(|base| !is_label(base))
        };
        let (sums, others): (Vec<_>, Vec<_>) = set.terms.iter().partition(is_sum);
        if (sums.is_empty() && set.other != Other::Sum) || !is_compiled(text, self.entry) {
            return target;
        }
        self.found.uses.extend(sums.into_iter().map(|term: Term| (term, Use::Escape)));
        set.terms = others.into();
        set.other = if is_call { Other::Foreign } else { set.other.max(Other::Foreign) };
        self.values.value(set)
    }

    /// A caller does not follow what a subroutine has made of its arguments, so that escapes.
    fn hand_back(&mut self, state: &State, through: Option<Sgpr>, target: &Set) {
        let pairs = (0..=Sgpr::VCC.0).map(Sgpr).zip(&state.scalars).step_by(2);
        for (pair, &value) in pairs.filter(|it| Some(it.0) != through && it.1.has_terms()) {
            let unchanged = Term::exact(Base::Argument(Holder::Scalar(pair.0)), 0);
            for term in self.values.set(value).based().filter(|&it| it != unchanged) {
                let is_link = match term.base {
                    Base::Pc(at) => self.found.is_call(at),
                    base => target.terms.iter().any(|it| it.base == base),
                };
                self.found.results |= ScalarSet::of(pair, u8::from(!is_link));
                // A return address that was saved and restored is left over.
                if term.address().is_none()
                    && !(is_link && self.copied_from.meets(ScalarSet::of(pair, 1)))
                {
                    self.found.uses.insert((term, Use::Escape));
                }
            }
        }
    }

    /// Notes the addresses that other code will find in the registers.
    fn pass(&mut self, state: &State) {
        let lanes =
            state.vectors.iter().filter(|it| matches!(it.0.1, VgprPart::One(_))).map(|it| &it.1);
        for &value in
            state.scalars.iter().chain(lanes).filter(|it| matches!(it, Value::Interned(_)))
        {
            self.passed.extend(self.values.set(value).based().filter(|it| it.address().is_some()));
        }
    }

    fn carried(&self, state: &State, to: Option<InstId>, is_call: bool) -> Transfer {
        let is_plain = state.banks == Banks::ZERO;
        let hides_lanes = is_call && is_compiled(self.borders.text, self.entry);
        let written = (self.inherits_lanes && is_plain).then(|| Box::new(state.written));
        let mut transfer = Transfer {
            to,
            unchanged: ScalarSet::EMPTY,
            arguments: Vec::new(),
            written,
            hides_lanes,
            is_for_loads: false,
        };
        for &((vgpr, lanes), value) in
            state.vectors.iter().filter(|it| !hides_lanes && it.1.has_terms())
        {
            if let VgprPart::One(lane) | VgprPart::Overwritten(lane) = lanes {
                let mut set = self.values.set(value);
                if !is_plain || vgpr >= 256 || lanes != VgprPart::One(lane) {
                    set.other = set.other.max(Other::Foreign);
                }
                transfer.arguments.push((Holder::Lane(vgpr % 256, lane), set));
            }
        }
        for (code, &value) in (0..=Sgpr::VCC.0).zip(&state.scalars).step_by(2) {
            match value {
                _ if value == Value::Argument(code) => {
                    transfer.unchanged |= ScalarSet::of(Sgpr(code), 1)
                }
                Value::Constant(_) | Value::FOREIGN => {}
                _ => transfer.arguments.push((Holder::Scalar(code), self.values.set(value))),
            }
        }
        transfer
    }

    fn transfer(&mut self, state: &State, from: InstId, to: Option<InstId>) {
        self.pass(state);
        let is_call = self.found.is_call(from);
        let transfer = self.carried(state, to, is_call);
        // A jump that passes an address in code may be a call by hand, which comes back there.
        let exact = transfer.arguments.iter().filter_map(|it| it.1.only()?.address());
        let returns = exact.filter_map(|it| self.borders.text.id(it)).filter(|_| !is_call);
        for back in returns.filter(|&back| to != Some(back)).collect::<Vec<_>>() {
            self.transfers
                .insert((from, Some(back)), Transfer { to: Some(back), ..transfer.clone() });
        }
        // States only grow, so the last visit has it all.
        self.transfers.insert((from, to), transfer);
    }

    /// A callee may have kept any register, or put something else there.
    fn after_call(&mut self, state: &mut State) {
        for (code, &value) in (0..).zip(&state.scalars) {
            let is_moved = matches!(value, Value::Argument(from) if from != code);
            self.found.saved_links |= ScalarSet::of(Sgpr(code), is_moved.into());
        }
        let lanes = state.vectors.iter_mut().map(|it| &mut it.1);
        for value in state.scalars.iter_mut().chain(lanes).filter(|_| state.is_feasible) {
            *value = match *value {
                Value::Argument(_) => continue,
                Value::Interned(_) => self.values.join(*value, Value::FOREIGN, false),
                _ => Value::FOREIGN,
            };
        }
        (state.sums, state.banks) = (Default::default(), state.banks.join(Banks::ZERO));
    }

    fn note(&mut self, value: Value, how: Use) {
        let key = match value {
            Value::Argument(code) => u32::MAX - u32::from(code),
            Value::Interned(number) => number,
            _ => return,
        };
        if self.noted.insert((key, how)) {
            self.found.uses.extend(self.values.set(value).terms.iter().map(|&term| (term, how)));
        }
    }

    fn finish(mut self) -> AddressUses {
        let found = &mut self.found;
        for (term, how) in found.uses.iter().filter(|_| !found.callees.is_empty()) {
            if let (Base::Argument(Holder::Scalar(code)), Use::Jump { .. }) = (term.base, how) {
                found.saved_links |= ScalarSet::of(Sgpr(code), 1);
            }
        }
        let used =
            found.uses.iter().filter(|it| matches!(it.1, Use::Load { .. } | Use::Jump { .. }));
        let used: BTreeSet<_> = used.map(|it| it.0.base).collect();
        // Code leaves a callee's address, a table's, the steps by which it computed them, and its own
        // return addresses lying in registers.
        let is_left_over = |term: &Term| {
            let is_return = matches!(term.base, Base::Pc(at) if found.is_call(at)
                && term.address() == Some(self.borders.text.address(at) + 4));
            is_return
                || (used.contains(&term.base) && self.summands.contains(term))
                || [true, false]
                    .iter()
                    .any(|&is_certain| found.uses.contains(&(*term, Use::Jump { is_certain })))
        };
        let passed: Vec<_> = self.passed.into_iter().filter(|term| !is_left_over(term)).collect();
        found
            .uses
            .extend(passed.into_iter().chain(self.values.dropped).map(|term| (term, Use::Escape)));
        found.transfers = self.transfers.into_values().collect();
        found.jumps = self.jumps.into_iter().filter_map(|(from, to)| Some((from, to?))).collect();
        found.callees.sort_unstable();
        found.callees.dedup();
        self.found
    }
}
