//! Carries what is known over branches, jumps, calls and returns.

use super::arithmetic::{sources, sum};
use super::state::{Knowledge, RETURN_ADDRESS, Storage};
use super::value::{self, Atom, Atoms, addresses};
use super::{ANY_CALLEE, Explorer};
use crate::address::Address;
use crate::inst::{Field, Flow, Inst, Op, Sgpr};
use crate::verify::pc_sum::direct_target;
use crate::verify::registers::{self, SCC, members, tuple};

impl Explorer<'_> {
    pub(super) fn transfer(&mut self, at: Address, inst: &Inst, state: Knowledge) {
        let next = at + inst.size();
        match (inst.info().flow, direct_target(at, inst)) {
            (Flow::BranchIf, Some(target)) => {
                let tested = members(registers::scalars(inst).reads).map(Storage::Scalar);
                let atoms = self.spelled_out(tested.flat_map(|place| state.get(place)));
                self.read(at, &atoms);
                let mut ways = vec![target, next];
                let scc = value::bits(&state.get(Storage::Scalar(SCC))).exact();
                let dead_way = scc.and_then(|scc| match inst.op() {
                    Op::S_CBRANCH_SCC0 => Some(ways.remove(usize::from(scc == 0))),
                    Op::S_CBRANCH_SCC1 => Some(ways.remove(usize::from(scc == 1))),
                    _ => None,
                });
                ways.iter().for_each(|&way| _ = self.flow(way, &state));
                if self.summands.contains_key(&at) {
                    self.facts.decided.entry(at).or_default().extend(ways);
                } else if let Some(way) = dead_way {
                    self.flow(way, &Knowledge { is_dead: true, ..state });
                }
            }
            // A call of the next instruction only reads the PC.
            (Flow::Call, Some(target)) if target == next => {
                self.flow(next, &after_link(at, inst, &state));
            }
            (Flow::Call, Some(target)) => self.call(at, inst, target, &state),
            (_, Some(target)) => self.urgent = self.flow(target, &state).then_some(target),
            (Flow::JumpBy, None) => {
                let base = Atom::Pointer { origin: at, address: next, is_offset: false };
                let distance = sources(inst, Field::Src0, &state);
                let atoms = self.spelled_out(distance.iter().flatten().copied());
                self.read(at, &atoms);
                self.indirect(at, inst, sum(base, &distance, false, true), &state);
            }
            (Flow::Jump | Flow::CallIndirect, _) => {
                let [low, _] = sources(inst, Field::Src0, &state);
                self.indirect(at, inst, low, &state);
            }
            _ => {}
        }
    }

    fn indirect(&mut self, at: Address, inst: &Inst, value: Atoms, state: &Knowledge) {
        let is_call = inst.info().flow == Flow::CallIndirect;
        let mut atoms = value.to_vec();
        if atoms.pop_if(|atom| *atom == Atom::Crowd).is_some() {
            self.crowd_readers.insert(self.current);
            atoms.extend(&self.crowd);
            atoms.retain(|atom| {
                !matches!(atom, Atom::Trace { .. } | Atom::Link { is_high: true, .. })
            });
        }
        // No jump goes to an address's high half. One gets here where several callers are mixed.
        let is_high =
            |atom: &Atom| matches!(atom, Atom::Trace { .. } | Atom::Link { is_high: true, .. });
        let atoms = atoms.into_iter().map(|atom| if is_high(&atom) { Atom::UNKNOWN } else { atom });
        let mut atoms: Vec<_> = atoms.flat_map(|atom| self.cases(atom)).collect();
        if is_call {
            let numbers: Vec<_> = atoms.iter().copied().filter(Atom::is_number).collect();
            atoms = [numbers, self.spelled_out(atoms)].concat();
        }
        atoms.dedup();
        // A function with a symbol may also be run into, by code that has no return address. And a
        // call through a pointer also seems to enter those that expect theirs in another pair.
        let by_pointer = Atom::Link { callee: ANY_CALLEE, is_high: false };
        let is_return = !is_call
            && (inst.operand(Field::Src0).sgpr() == Some(RETURN_ADDRESS)
                || state.get(Storage::Frame).contains(&by_pointer))
            && addresses(&value).any(|atom| matches!(atom, Atom::Link { .. }));
        self.facts.transfers.entry(at).or_default();
        for atom in atoms {
            match atom {
                Atom::Pointer { origin, address, is_offset } => {
                    let fate = self.facts.fates.entry(origin).or_default();
                    fate.calculator = fate.calculator.or(is_offset.then_some(at));
                    fate.targets.insert(address);
                    self.facts.transfers.entry(at).or_default().targets.insert(address);
                    match is_call {
                        true => self.call(at, inst, address, state),
                        false => {
                            let returned = self.returning_past(origin, state);
                            let is_first = self.flow(address, returned.as_ref().unwrap_or(state));
                            self.urgent = is_first.then_some(address);
                        }
                    }
                }
                Atom::Link { callee, is_high: false } => self.leave(at, callee, state),
                Atom::Number(_) if self.at_unbounded_jumps.is_some() => {
                    self.unbounded_transfer(at, inst, state)
                }
                Atom::Number(_) if is_return => self.leave_frame(at, state),
                Atom::Number(_) => self.unknown_transfer(at, inst, state),
                Atom::Near { base, .. } if self.leads_to_an_entry(base) => {
                    self.read(at, &[atom]);
                    self.unknown_transfer(at, inst, state);
                }
                _ => {
                    let atoms = self.spelled_out([atom]);
                    self.read(at, &atoms);
                    self.unbounded_transfer(at, inst, state);
                }
            }
        }
    }

    /// Whether a jump by an unknown amount from `base` is one of compiled code, which takes a tag off a
    /// function's address or adds a distance from a table. What holds for the original holds for its rewrite.
    fn leads_to_an_entry(&self, base: Address) -> bool {
        let code = self.code;
        self.at_unbounded_jumps.is_none()
            && (self.given_landings.is_some_and(<[_]>::is_empty)
                || code.is_compiled_function(Address(base.0 & !3))
                || (code.object.code_section_at(base).is_none() && code.has_compiled_code()))
    }

    /// An atom, with a table's entries spelled out. The table is taken to end before the first word
    /// that leads to no instruction, or where a case begins.
    fn cases(&self, atom: Atom) -> Vec<Atom> {
        let Atom::Case { origin, base, table } = atom else {
            return vec![if atom.is_absolute() { Atom::UNKNOWN } else { atom }];
        };
        let (code, mut cases) = (self.code, Vec::new());
        let (mut at, mut end) =
            (table, code.tables.get(&table).copied().unwrap_or(Address(u64::MAX)));
        while let Some(bytes) =
            code.object.loaded(at, 4).and_then(<[u8]>::first_chunk).filter(|_| at < end)
        {
            let distance = i32::from_le_bytes(*bytes);
            let address = base.offset(distance.into());
            at = at + 4;
            let is_high_half = matches!(distance, -1 | 0) && (at - table) % 8 == 0;
            if !code.could_run_from(address) || (table..at).contains(&address) {
                if is_high_half {
                    continue;
                }
                break;
            }
            end = if address >= at { end.min(address) } else { end };
            cases.push(Atom::Pointer { origin, address, is_offset: true });
        }
        if cases.is_empty() { vec![atom.blurred()] } else { cases }
    }

    fn unknown_transfer(&mut self, at: Address, inst: &Inst, state: &Knowledge) {
        self.facts.transfers.entry(at).or_default().is_unknown = true;
        if inst.info().flow == Flow::CallIndirect {
            self.call(at, inst, ANY_CALLEE, state);
            let resumed = after_link(at, inst, state).after_foreign_code();
            self.facts.returning_calls.insert(at);
            self.flow(at + inst.size(), &resumed);
        } else {
            self.enter_taken(state, u128::MAX);
            self.leave_frame(at, &state.after_foreign_code());
        }
    }

    fn unbounded_transfer(&mut self, at: Address, inst: &Inst, state: &Knowledge) {
        self.facts.transfers.entry(at).or_default().is_unbounded = true;
        if self.at_unbounded_jumps.is_none() {
            self.facts.landings = match self.given_landings {
                Some(given) => given.to_vec(),
                None => self.code.all_instructions(&self.facts.loads),
            };
        }
        if inst.info().flow == Flow::CallIndirect && self.facts.returning_calls.insert(at) {
            self.facts.callers.entry(ANY_CALLEE).or_default().insert(at);
        }
        // From now on every address must keep its number, so none needs to be followed from here.
        let state = Knowledge::knowing_only(state.context);
        let is_first = self.at_unbounded_jumps.is_none();
        let all = self.at_unbounded_jumps.get_or_insert_with(|| state.clone());
        if all.merge(&state, &mut self.crowd) || is_first {
            let all = all.clone();
            self.facts.landings.clone().into_iter().for_each(|to| _ = self.flow(to, &all));
        }
    }

    /// `links` are the registers that may hold the return address.
    fn enter_taken(&mut self, state: &Knowledge, links: u128) {
        let is_new = !self.has_unknown_transfers || links & !self.unknown_links != 0;
        (self.has_unknown_transfers, self.unknown_links) = (true, self.unknown_links | links);
        if self.at_unknown_transfers.merge(state, &mut self.crowd) || is_new {
            self.facts.taken.clone().into_iter().for_each(|to| self.enter_by_pointer(to));
        }
    }

    /// A function has one pair for its return address. If no call through a pointer links that pair,
    /// what those calls leave there is not where it returns to.
    pub(super) fn enter_by_pointer(&mut self, entry: Address) {
        let mut state = self.at_unknown_transfers.clone();
        let links = self.known_links.get(&entry).copied().unwrap_or(0);
        if links.count_ones() == 2 && links & self.unknown_links == 0 {
            for (number, is_high) in members(links).zip([false, true]) {
                let half = Atom::Link { callee: entry, is_high };
                state.places.insert(Storage::Scalar(number), Atoms::from_slice(&[half]));
            }
        }
        self.flow(entry, &state);
    }

    fn call(&mut self, at: Address, inst: &Inst, target: Address, state: &Knowledge) {
        let callee = if self.code.is_compiled_function(target) {
            self.code.past_veneer(target)
        } else {
            target
        };
        if self.facts.callers.entry(callee).or_default().insert(at) {
            self.work.extend(self.link_readers.get(&callee).into_iter().flatten());
        }
        let entered = state.entering(callee, link_of(inst));
        let links = tuple(link_of(inst), 2);
        if callee == ANY_CALLEE {
            self.enter_taken(&entered, links);
        } else {
            self.flow(target, &entered);
            let known = self.known_links.entry(callee).or_default();
            let is_new = std::mem::replace(known, *known | links) != *known;
            if is_new && self.has_unknown_transfers && self.facts.taken.contains(&callee) {
                self.enter_by_pointer(callee);
            }
        }
        let linked = after_link(at, inst, state);
        let known = self.at_calls.entry(at).or_insert_with(|| linked.clone());
        if known.merge(&linked, &mut self.crowd) {
            self.work.extend(self.link_readers.get(&callee).into_iter().flatten());
        }
        // What is new at the callee's entry would seem to be lost on the way to its exit.
        match self.work.contains(&target) {
            true => self.early_calls.push((at, callee)),
            false => self.resume(at, callee),
        }
    }

    /// The caller's state, if a jump to an address made from the link of `call` is a return from it,
    /// as one past data is.
    fn returning_past(&mut self, call: Address, exit: &Knowledge) -> Option<Knowledge> {
        let callee = exit.get(Storage::Frame).iter().find_map(|atom| match *atom {
            Atom::Link { callee, .. } if self.facts.callers.get(&callee)?.contains(&call) => {
                Some(callee)
            }
            _ => None,
        })?;
        self.link_readers.entry(callee).or_default().insert(self.current);
        let entry = self.states.get(&callee).unwrap_or(&self.at_unknown_transfers);
        Some(self.at_calls.get(&call)?.resuming(entry, exit, false, &mut self.crowd))
    }

    fn leave_frame(&mut self, at: Address, state: &Knowledge) {
        let mut links = state.get(Storage::Frame).to_vec();
        if links.contains(&Atom::Crowd) {
            self.crowd_readers.insert(self.current);
            links.extend(&self.crowd);
        }
        for link in links {
            if let Atom::Link { callee, .. } = link {
                self.leave(at, callee, state);
            }
        }
    }

    fn leave(&mut self, at: Address, callee: Address, state: &Knowledge) {
        self.facts.transfers.entry(at).or_default().returns.insert(callee);
        self.pay_for_merge(state);
        let mut exit = state.clone();
        exit.places.split_off(&Storage::Frame);
        let is_first = !self.exits.contains_key(&callee);
        let all = self.exits.entry(callee).or_insert_with(|| exit.clone());
        if all.merge(&exit, &mut self.crowd) || is_first {
            self.resume_all(callee);
        }
    }

    pub(super) fn resume_all(&mut self, callee: Address) {
        let calls = self.facts.callers.get(&callee).cloned().unwrap_or_default();
        calls.into_iter().for_each(|call| self.resume(call, callee));
    }

    pub(super) fn resume(&mut self, call: Address, callee: Address) {
        let is_compiled = match callee {
            ANY_CALLEE => self.is_all_taken_code_compiled,
            _ => self.code.is_compiled_function(callee),
        };
        let entry = self.states.get(&callee).unwrap_or(&self.at_unknown_transfers);
        let (Some(before), Some(exit), Some(inst)) =
            (self.at_calls.get(&call), self.exits.get(&callee), self.code.inst(call))
        else {
            return;
        };
        let resumed = before.resuming(entry, exit, is_compiled, &mut self.crowd);
        self.facts.returning_calls.insert(call);
        self.flow(call + inst.size(), &resumed);
    }
}

fn link_of(call: &Inst) -> Sgpr {
    call.operand(Field::Sdst).sgpr().unwrap_or(Sgpr::NULL)
}

/// The caller's state with the return address in its pair.
fn after_link(at: Address, call: &Inst, state: &Knowledge) -> Knowledge {
    let link = Atom::Pointer { origin: at, address: at + call.size(), is_offset: false };
    let mut state = state.clone();
    for (number, atom) in members(tuple(link_of(call), 2)).zip([link, link.traced()]) {
        state.set(Storage::Scalar(number), Atoms::from_slice(&[atom]));
    }
    state
}
