//! What vector instructions do to the values that we follow. A lane that `v_writelane` wrote is
//! exact. A whole VGPR is written only where EXEC allows, so an address that gets there has escaped,
//! and is followed only to learn whether it means code or data.

use super::state::{State, VgprPart};
use super::value::{Base, Holder, Other, Set, Term, Value};
use super::{Use, ValueWalk};
use crate::inst::{
    Class, Family, Field, INDEXES_VGPRS, Inst, Op, Operand, SUMS, ScalarEffect, Vgprs,
};
use smallvec::SmallVec;

impl ValueWalk<'_> {
    pub(super) fn vector(&mut self, state: &mut State, inst: &Inst) {
        if self.inherits_lanes {
            Vgprs::visit(inst, state.banks, |info, vgprs| {
                if info.access.writes() {
                    state.written.add(vgprs);
                }
            });
            if inst.info().flags & INDEXES_VGPRS != 0 {
                (0..4).for_each(|part| state.written.add(Vgprs::physical(64 * part, 64)));
            }
        }
        let sums = inst.info().flags & SUMS != 0 && inst.partner().is_none();
        match inst.op() {
            Op::V_WRITELANE_B32 | Op::V_READLANE_B32 if self.move_lane(state, inst).is_some() => {}
            Op::V_READFIRSTLANE_B32 | Op::V_READLANE_B32 => {
                let mut value = self.source(state, inst, Field::Src0);
                if let Some((vgprs, lane)) = self.lane_in_any_bank(state, inst, Field::Src0) {
                    value = self.untracked_lane(state, inst, vgprs.first, lane);
                    let is_it = |it: &((u16, VgprPart), Value)| {
                        [VgprPart::One(lane), VgprPart::Overwritten(lane)].contains(&it.0.1)
                    };
                    let parked = state.held_in(vgprs).filter(is_it);
                    value = parked.fold(value, |all, it| self.values.join(all, it.1, false));
                }
                self.read_vectors(state, inst);
                self.write(state, inst.operand(Field::Vdst), 0, value);
            }
            // The value escapes, since a read may miss it. One that finds it still tells what it is for.
            Op::V_WRITELANE_B32
                if let Some((vgprs, lane)) = self.lane_in_any_bank(state, inst, Field::Vdst) =>
            {
                let value = self.operand(state, inst, Field::Src0);
                self.whole_registers(state, inst, sums);
                let key = (vgprs.first % 256, VgprPart::Overwritten(lane));
                let value = self.values.join(state.lane(key).unwrap_or(value), value, false);
                state.set_lane(key, Some(value).filter(|it| it.has_terms()));
            }
            _ if !(sums && self.follows_sums) && self.is_inert(state, inst) => {}
            _ => self.whole_registers(state, inst, sums),
        }
    }

    /// Whether it neither reads an address nor overwrites anything that is followed, as most do not.
    #[inline]
    fn is_inert(&self, state: &State, inst: &Inst) -> bool {
        let (effect, value) = (ScalarEffect::of(inst), |code| state.scalars[usize::from(code)]);
        let mut is_inert = !effect.reads.codes().any(|code| value(code).has_terms())
            && effect.writes.codes().all(|code| value(code) == Value::FOREIGN);
        if is_inert && (self.follows_sums || !state.vectors.is_empty()) {
            is_inert = inst.info().flags & INDEXES_VGPRS == 0;
            Vgprs::visit(inst, state.banks, |_, vgprs| {
                is_inert &= !state.sums.meets(vgprs) && state.held_in(vgprs).next().is_none()
            });
        }
        is_inert
    }

    fn vgpr(state: &State, inst: &Inst, field: Field) -> Option<Vgprs> {
        let vgprs = Vgprs::of(inst.info().operand(field)?, inst.operand(field), state.banks)?;
        vgprs.unknown_bank.is_none().then_some(vgprs)
    }

    /// What `v_readlane` finds in a lane that this walk has not written.
    fn untracked_lane(&mut self, state: &State, inst: &Inst, vgpr: u16, lane: u8) -> Value {
        let value = self.source(state, inst, Field::Src0);
        let is_kept = self.inherits_lanes && state.keeps(vgpr);
        let mut set = if is_kept { Set::default() } else { self.values.set(value) };
        let inherited = Term::exact(Base::Argument(Holder::Lane(vgpr % 256, lane)), 0);
        set.terms.extend((self.inherits_lanes && value != Value::NEVER).then_some(inherited));
        self.values.value(set)
    }

    fn lane_in_any_bank(&self, state: &State, inst: &Inst, field: Field) -> Option<(Vgprs, u8)> {
        let vgprs = Vgprs::of(inst.info().operand(field)?, inst.operand(field), state.banks)?;
        match self.operand(state, inst, Field::Src1) {
            Value::Constant(lane) if inst.op() != Op::V_READFIRSTLANE_B32 => {
                Some((vgprs, lane as u8 % 32))
            }
            _ => None,
        }
    }

    /// `None` unless the register and the lane are known.
    fn move_lane(&mut self, state: &mut State, inst: &Inst) -> Option<()> {
        let Value::Constant(lane) = self.operand(state, inst, Field::Src1) else { return None };
        let [exact, overwritten] =
            [VgprPart::One, VgprPart::Overwritten].map(|it| it(lane as u8 % 32));
        if inst.op() == Op::V_WRITELANE_B32 {
            let number = Self::vgpr(state, inst, Field::Vdst)?.first;
            let value = self.operand(state, inst, Field::Src0);
            state.set_lane((number, overwritten), None);
            state.set_lane((number, exact), Some(value).filter(|&it| it != Value::FOREIGN));
            return Some(());
        }
        let number = Self::vgpr(state, inst, Field::Src0)?.first;
        let value = match state.lane((number, exact)) {
            Some(value) => value,
            None => self.untracked_lane(state, inst, number, lane as u8 % 32),
        };
        let value =
            self.values.join(value, state.lane((number, overwritten)).unwrap_or(value), false);
        self.write(state, inst.operand(Field::Vdst), 0, value);
        Some(())
    }

    /// The low dword of any operand, as a whole.
    fn source(&mut self, state: &State, inst: &Inst, field: Field) -> Value {
        match (inst.operand(field), Self::vgpr(state, inst, field)) {
            _ if !state.is_feasible => Value::NEVER,
            (Operand::Vector { .. }, Some(vgprs)) => {
                let other = if state.sums.meets(vgprs.at(0)) { Value::SUM } else { Value::FOREIGN };
                state.lane((vgprs.first, VgprPart::All)).unwrap_or(other)
            }
            (operand, _) => self.dword(state, operand, 0),
        }
    }

    /// Lets the addresses escape that it reads from lanes, and returns those in whole VGPRs, with
    /// any table entries that may be added to them.
    fn read_vectors(&mut self, state: &State, inst: &Inst) -> Set {
        let (mut read, mut whole) = (SmallVec::<[_; 4]>::new(), Set::default());
        if inst.info().flags & INDEXES_VGPRS != 0 {
            read.extend_from_slice(&state.vectors);
        } else if !state.vectors.is_empty() {
            Vgprs::visit(inst, state.banks, |info, vgprs| {
                read.extend(state.held_in(vgprs).filter(|_| info.access.reads()))
            });
        }
        // Compilers spill the VGPR in which they have parked the return address and saved SGPRs.
        let is_spill =
            inst.info().family == Family::Vscratch || inst.info().family == Family::Vbuffer;
        for ((_, lanes), value) in read.into_iter().filter(|it| it.1.has_terms()) {
            let set = self.values.set(value);
            whole.terms.extend(set.terms.iter().copied().filter(|term| term.is_table_entry()));
            for term in set.based() {
                let is_saved = match term.base {
                    Base::Pc(at) => self.found.is_call(at),
                    _ => term.address().is_none(),
                };
                match lanes {
                    VgprPart::All => whole.terms.push(term),
                    VgprPart::One(_) if is_saved && (is_spill || term.address().is_none()) => {
                        continue;
                    }
                    VgprPart::One(_) => {}
                    VgprPart::Overwritten(_) => continue,
                }
                self.found.uses.insert((term, Use::Escape));
            }
        }
        whole
    }

    fn whole_registers(&mut self, state: &mut State, inst: &Inst, sums: bool) {
        let whole = self.read_vectors(state, inst);
        let is_addressed = matches!(inst.info().family, Family::Vglobal | Family::Vflat);
        let result = match inst.op() {
            _ if is_addressed => self.vector_access(state, inst),
            Op::V_MOV_B32_E32 | Op::V_MOV_B32_E64 | Op::V_MOV_B64_E32 | Op::V_MOV_B64_E64 => {
                self.source(state, inst, Field::Src0)
            }
            Op::V_CNDMASK_B32_E32 | Op::V_CNDMASK_B32_E64 => {
                let [a, b] =
                    [Field::Src0, Field::Src1].map(|field| self.source(state, inst, field));
                self.values.join(a, b, false)
            }
            _ if sums => self.derive(state, inst, ScalarEffect::of(inst).reads, whole),
            _ => {
                self.offset_unseen(state, inst);
                Value::FOREIGN
            }
        };
        if !is_addressed {
            self.unknown_operation(state, inst, Set::default());
        }
        let banks = state.banks;
        Vgprs::visit(inst, banks, |info, vgprs| {
            if !info.access.writes() {
                return;
            }
            state.sums.remove(vgprs);
            for ((number, lanes), value) in state.held_in(vgprs).collect::<SmallVec<[_; 2]>>() {
                state.set_lane((number, lanes), None);
                if let (VgprPart::One(lane) | VgprPart::Overwritten(lane), true) =
                    (lanes, value.has_terms())
                {
                    let earlier =
                        state.lane((number, VgprPart::Overwritten(lane))).unwrap_or(value);
                    let value = self.values.join(earlier, value, false);
                    state.set_lane((number, VgprPart::Overwritten(lane)), Some(value));
                }
            }
        });
        let Some(to) = Self::vgpr(state, inst, Field::Vdst) else { return };
        match result {
            Value::SUM if self.follows_sums && inst.info().class == Class::Valu => {
                state.sums.add(to.at(0))
            }
            Value::Interned(_) => {
                let mut set = self.values.set(result);
                set.terms.retain(|term| !matches!(term.base, Base::Argument(_)));
                self.found.uses.extend(set.based().map(|term| (term, Use::Escape)));
                set.other = Other::Foreign;
                let value = self.values.value(set);
                state.set_lane((to.first, VgprPart::All), Some(value).filter(|it| it.has_terms()));
            }
            _ => {}
        }
    }

    /// Arithmetic whose result we do not follow may add anything to an address that it reads.
    fn offset_unseen(&mut self, state: &State, inst: &Inst) {
        let computes = |op: &Op| {
            op.info().class.is_vector_alu()
                && *op != Op::V_WRITELANE_B32
                && op.info().operands.first().is_some_and(|result| {
                    matches!(inst.read_inline(result), Operand::Vector { .. })
                })
                && !matches!(op.info().operation, Op::V_MOV_B32 | Op::V_CNDMASK_B32)
        };
        let halves = [inst.op()].into_iter().chain(inst.partner()).filter(computes);
        for info in halves.flat_map(|op| op.info().operands).filter(|it| it.access.reads()) {
            let operand = inst.read_inline(info);
            let value = match Vgprs::of(info, operand, state.banks) {
                Some(vgprs) => state.lane((vgprs.first, VgprPart::All)).unwrap_or(Value::FOREIGN),
                None => self.dword(state, operand, 0),
            };
            let set = self.values.set(value);
            let addresses = set.based().filter(|term| term.address().is_some());
            self.found.uses.extend(addresses.map(|term| (term.blurred(), Use::Escape)));
        }
    }

    /// Returns the first dword that it loads.
    fn vector_access(&mut self, state: &State, inst: &Inst) -> Value {
        let dwords = |field| match inst.operand(field) {
            Operand::Vector { count, .. } => count,
            _ => 1,
        };
        let (base, index) = match inst
            .operand(Field::Saddr)
            .sgpr()
            .filter(|_| dwords(Field::Vaddr) == 1)
        {
            Some(_) => (self.operand(state, inst, Field::Saddr), self.values.set(Value::FOREIGN)),
            None => (self.source(state, inst, Field::Vaddr), Set::of(Term::exact(Base::Zero, 0))),
        };
        let address = self.accessed(base, &index, inst, 4 * dwords(Field::Vdst));
        self.loaded(address, 0)
    }
}
