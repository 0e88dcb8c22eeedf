//! What scalar instructions do to the values that we follow.

use super::state::State;
use super::value::{Addend, Base, Other, Set, Term, Value};
use super::{Use, ValueWalk};
use crate::inst::{
    Family, Field, HwReg, Inst, MODE, Modifier, Op, Operand, SCC, SUMS, ScalarEffect, ScalarSet,
    Sgpr, sign_extend_24,
};
use crate::program::InstId;
use crate::program::memory::Word;

/// The widest mask whose results are kept apart. A larger one is no mask of an index.
const MAX_MASK_BITS: u32 = 4;
const MAX_MASK: u32 = 1 << 12;

/// The result of an operation on constants, and SCC where a sum can depend on it.
fn fold(op: Op, a: u32, b: u32, scc: Option<u32>) -> Option<(u32, Option<bool>)> {
    let carried = |(value, carry): (u32, bool)| Some((value, Some(carry)));
    let value = match op {
        Op::S_ADD_CO_U32 => return carried(a.overflowing_add(b)),
        Op::S_SUB_CO_U32 => return carried(a.overflowing_sub(b)),
        Op::S_ADD_CO_CI_U32 => return carried(a.carrying_add(b, scc? != 0)),
        Op::S_SUB_CO_CI_U32 => return carried(a.borrowing_sub(b, scc? != 0)),
        // Tensile's long jump adds or subtracts its distance by the sign.
        Op::S_CMP_GE_I32 if b == 0 => return Some((0, Some(a as i32 >= 0))),
        Op::S_CMP_LT_I32 if b == 0 => return Some((0, Some((a as i32) < 0))),
        Op::S_ADD_CO_I32 | Op::S_ADDK_CO_I32 => a.wrapping_add(b),
        Op::S_SUB_CO_I32 => a.wrapping_sub(b),
        Op::S_ABS_I32 => (a as i32).unsigned_abs(),
        Op::S_NOT_B32 => !a,
        Op::S_AND_B32 => a & b,
        Op::S_OR_B32 => a | b,
        Op::S_XOR_B32 => a ^ b,
        Op::S_LSHL_B32 => a.wrapping_shl(b),
        Op::S_LSHR_B32 => a.wrapping_shr(b),
        Op::S_ASHR_I32 => (a as i32).wrapping_shr(b) as u32,
        Op::S_MUL_I32 => a.wrapping_mul(b),
        Op::S_SEXT_I32_I16 => i32::from(a as i16) as u32,
        _ => return None,
    };
    Some((value, None))
}

fn constant(value: Value) -> Option<u32> {
    if let Value::Constant(bits) = value { Some(bits) } else { None }
}

impl ValueWalk<'_> {
    /// The low dword of a scalar or constant operand.
    pub(super) fn operand(&self, state: &State, inst: &Inst, field: Field) -> Value {
        self.dword(state, inst.operand(field), 0)
    }

    pub(super) fn dword(&self, state: &State, operand: Operand, index: u8) -> Value {
        match operand {
            Operand::Scalar { first: Sgpr::NULL, .. } | Operand::Absent => Value::Constant(0),
            Operand::Scalar { first, .. } => state.scalars[usize::from(first.0 + index) % 128],
            Operand::Int(small) => Value::Constant((i64::from(small) >> (32 * index)) as u32),
            Operand::Literal(bits) => Value::Constant(if index == 0 { bits } else { 0 }),
            Operand::Literal64(bits) => Value::Constant((bits >> (32 * index)) as u32),
            Operand::Imm(bits) => Value::Constant(i32::from(bits as i16) as u32),
            _ => Value::FOREIGN,
        }
    }

    /// A 64-bit operand, with both halves where it is one constant.
    pub(super) fn wide_operand(&self, state: &State, inst: &Inst, field: Field) -> Set {
        let [low, high] = [0, 1].map(|index| self.dword(state, inst.operand(field), index));
        match constant(low).zip(constant(high)) {
            Some((low, high)) => {
                Set::of(Term::exact(Base::Zero, (u64::from(high) << 32 | u64::from(low)) as i64))
            }
            None => self.values.set(low),
        }
    }

    pub(super) fn write(&mut self, state: &mut State, to: Operand, index: u8, value: Value) {
        if let Some(first) = to.sgpr().filter(|&first| first != Sgpr::NULL) {
            state.scalars[usize::from(first.0 + index) % 128] = value;
        }
    }

    pub(super) fn write_pair(&mut self, state: &mut State, to: Operand, low: Value) {
        self.write(state, to, 0, low);
        self.write(state, to, 1, Value::FOREIGN);
    }

    pub(super) fn scalar(&mut self, state: &mut State, id: InstId, inst: &Inst) {
        let info = inst.info();
        // Waits and hints are much of the code.
        if info.family == Family::Sopp && (info.reads | info.writes | info.may_write) & !MODE == 0 {
            return state.banks = state.banks.after(inst);
        }
        let (op, to) = (inst.op(), inst.operand(Field::Sdst));
        let has_banks = || inst.hwreg().is_some_and(HwReg::holds_banks);
        state.banks = match self.dword(state, to, 0) {
            Value::Mode(saved) if op == Op::S_SETREG_B32 && has_banks() => saved,
            _ => state.banks.after(inst),
        };
        let sources = match op {
            Op::S_MOVK_I32 => [inst.operand(Field::Simm16), Operand::Absent],
            Op::S_ADDK_CO_I32 => [to, inst.operand(Field::Simm16)],
            Op::S_CMOV_B32 | Op::S_CMOV_B64 => [inst.operand(Field::Src0), to],
            _ => [inst.operand(Field::Src0), inst.operand(Field::Src1)],
        };
        let dwords = if let Operand::Scalar { count, .. } = to { count.min(2) } else { 0 };
        let [low, high] = [0, 1].map(|index| sources.map(|it| self.dword(state, it, index)));
        match op {
            Op::S_GET_PC_I64 => {
                self.found.origins.insert(id, false);
                let pc = Term::exact(Base::Pc(id), (self.borders.text.address(id) + 4).0 as i64);
                let pc = self.values.value(Set::of(pc));
                self.write_pair(state, to, pc);
            }
            Op::S_GETREG_B32 if has_banks() => self.write(state, to, 0, Value::Mode(state.banks)),
            Op::S_MOV_B32 | Op::S_MOV_B64 | Op::S_MOVK_I32 => {
                if let Some(from) = sources[0].sgpr().filter(|_| low[0].has_terms()) {
                    self.copied_from |= ScalarSet::of(from, 1);
                }
                for (index, [a, _]) in (0..dwords).zip([low, high]) {
                    self.write(state, to, index, a);
                }
            }
            Op::S_CSELECT_B32 | Op::S_CSELECT_B64 | Op::S_CMOV_B32 | Op::S_CMOV_B64 => {
                for (index, [a, b]) in (0..dwords).zip([low, high]) {
                    let chosen =
                        constant(state.scalars[State::SCC]).map(|scc| if scc != 0 { a } else { b });
                    let value = chosen.unwrap_or_else(|| self.values.join(a, b, false));
                    self.write(state, to, index, value);
                }
            }
            Op::S_ADD_NC_U64 | Op::S_SUB_NC_U64 => {
                let [a, b] =
                    [Field::Src0, Field::Src1].map(|it| self.wide_operand(state, inst, it));
                let sum = self.add(&a, b, op == Op::S_SUB_NC_U64);
                self.write_pair(state, to, sum);
            }
            _ if let (Some(a), Some(b)) = (constant(low[0]), constant(low[1]))
                && let Some((value, scc)) = fold(op, a, b, constant(state.scalars[State::SCC])) =>
            {
                self.write(state, to, 0, Value::Constant(value));
                if inst.info().writes & SCC != 0 {
                    state.scalars[State::SCC] =
                        scc.map_or(Value::FOREIGN, |it| Value::Constant(it.into()));
                }
            }
            _ if let Some(results) = self.few_results(op, low) => {
                low.into_iter().for_each(|source| self.note(source, Use::Escape));
                let results = self.values.value(results);
                self.write(state, to, 0, results);
                if inst.info().writes & SCC != 0 {
                    state.scalars[State::SCC] = Value::FOREIGN;
                }
            }
            Op::S_ADD_CO_U32
            | Op::S_ADD_CO_I32
            | Op::S_ADDK_CO_I32
            | Op::S_SUB_CO_U32
            | Op::S_SUB_CO_I32 => {
                let [a, b] = low.map(|it| self.values.set(it));
                let sum = self.add(&a, b, matches!(op, Op::S_SUB_CO_U32 | Op::S_SUB_CO_I32));
                self.write(state, to, 0, sum);
                state.scalars[State::SCC] = Value::FOREIGN;
            }
            _ => self.unknown_operation(state, inst, Set::default()),
        }
    }

    /// An index that a mask bounds has few values, and so has what is computed from it.
    fn few_results(&self, op: Op, [a, b]: [Value; 2]) -> Option<Set> {
        let (other, known) = match (constant(a), constant(b)) {
            (_, Some(b)) => (a, b),
            (Some(a), _) if matches!(op, Op::S_AND_B32 | Op::S_MUL_I32) => (b, a),
            _ => return None,
        };
        let (set, term) =
            (self.values.set(other), |bits: u32| Term::exact(Base::Zero, (bits as i32).into()));
        let terms = if set.is_constants() {
            set.terms
                .iter()
                .map(|it| Some(term(fold(op, it.offset as u32, known, None)?.0)))
                .collect::<Option<_>>()?
        } else if op == Op::S_AND_B32 && known.count_ones() <= MAX_MASK_BITS && known < MAX_MASK {
            std::iter::successors(Some(known), |bits| Some(bits.checked_sub(1)? & known))
                .map(term)
                .collect()
        } else {
            return None;
        };
        Some(Set { terms, other: Other::Nothing }).filter(|_| other != Value::NEVER)
    }

    fn add(&mut self, a: &Set, mut b: Set, subtracts: bool) -> Value {
        if subtracts {
            if b.terms.iter().any(|term| !term.is_constant()) {
                b.other = b.other.max(Other::Foreign);
            }
            self.found.uses.extend(b.based().map(|term| (term, Use::Escape)));
            b.terms.retain(|term| term.is_constant());
            b.terms.iter_mut().for_each(|term| term.offset = term.offset.wrapping_neg());
        }
        self.summands.extend(a.based().chain(b.based()));
        self.values.sum(a, &b)
    }

    /// Any address that it reads escapes, and its results may be that address plus anything.
    /// `derived` has those of its vector operands.
    pub(super) fn unknown_operation(&mut self, state: &mut State, inst: &Inst, derived: Set) {
        let effect = ScalarEffect::of(inst);
        // Compilers build a lane mask in a register that they never set, which may hold an old address.
        let is_exec = |field| inst.operand(field).sgpr() == Some(Sgpr::EXEC);
        let selects_lanes = matches!(inst.op(), Op::S_AND_B32 | Op::S_AND_NOT1_B32 | Op::S_OR_B32)
            && (is_exec(Field::Src0) || is_exec(Field::Src1))
            && !is_exec(Field::Sdst);
        let reads = if selects_lanes { ScalarSet::EMPTY } else { effect.reads };
        let result = self.derive(state, inst, reads, derived);
        for code in effect.writes.codes() {
            let (old, one) = (state.scalars[usize::from(code)], ScalarSet::of(Sgpr(code), 1));
            // A comparison of addresses is no address.
            let is_mask = usize::from(code) == State::SCC || inst.info().class.is_vector_alu();
            let new = if is_mask { Value::FOREIGN } else { result };
            state.scalars[usize::from(code)] =
                match effect.kills.meets(one) || usize::from(code) == State::SCC {
                    true => new,
                    false => self.values.join(old, new, false),
                };
        }
    }

    pub(super) fn derive(
        &mut self,
        state: &State,
        inst: &Inst,
        reads: ScalarSet,
        mut result: Set,
    ) -> Value {
        let sums = inst.info().flags & SUMS != 0;
        for value in
            reads.codes().map(|code| state.scalars[usize::from(code)]).filter(|it| it.has_terms())
        {
            self.note(value, Use::Escape);
            let set = self.values.set(value);
            self.found.stored.extend(set.based().filter(|_| inst.info().class.is_vector_alu()));
            result.terms.extend(set.terms);
        }
        for &entry in result.terms.iter().filter(|term| sums && term.is_table_entry()) {
            self.found.uses.extend(result.based().map(|base| (base.plus(entry), Use::Escape)));
        }
        result.terms.retain(|term| term.base != Base::Zero);
        result.other = if sums { Other::Sum } else { Other::Foreign };
        if result.terms.is_empty() || inst.info().class.is_memory() {
            return Value::Other(result.other);
        }
        result.terms.retain(|term| term.address().is_some());
        result.terms.iter_mut().for_each(|term| *term = term.blurred());
        // What is added to an address is its offset, not another address.
        result.other = result.other.min(Other::Foreign);
        self.values.value(result)
    }

    pub(super) fn scalar_load(&mut self, state: &mut State, id: InstId, inst: &Inst) {
        let size = match inst.op() {
            Op::S_PREFETCH_INST | Op::S_PREFETCH_DATA => {
                return self.note(self.operand(state, inst, Field::Sbase), Use::Prefetch(id));
            }
            Op::S_LOAD_I8 | Op::S_LOAD_U8 => 1,
            Op::S_LOAD_I16 | Op::S_LOAD_U16 => 2,
            _ => match (inst.operand(Field::Sbase), inst.operand(Field::Sdata)) {
                (Operand::Scalar { count: 2, .. }, Operand::Scalar { count, .. }) => 4 * count,
                _ => return self.unknown_operation(state, inst, Set::default()),
            },
        };
        let scale = if inst.modifier(Modifier::ScaleOffset) == 1 { size.into() } else { 1 };
        let index = match self.operand(state, inst, Field::Soffset) {
            index if self.values.set(index).is_constants() => {
                let mut all = self.values.set(index);
                all.terms.iter_mut().for_each(|it| it.offset = i64::from(it.offset as u32) * scale);
                all
            }
            index => {
                self.note(index, Use::Escape);
                self.values.set(Value::FOREIGN)
            }
        };
        let address = self.accessed(self.operand(state, inst, Field::Sbase), &index, inst, size);
        for index in 0..size.div_ceil(4) {
            let loaded = self.loaded(address, 4 * u32::from(index));
            let value = match (inst.op(), constant(loaded)) {
                _ if size >= 4 => loaded,
                (Op::S_LOAD_I8, Some(bits)) => Value::Constant(bits as i8 as u32),
                (Op::S_LOAD_I16, Some(bits)) => Value::Constant(bits as i16 as u32),
                (_, Some(bits)) => Value::Constant(bits & ((1 << (8 * size)) - 1)),
                _ => Value::FOREIGN,
            };
            self.write(state, inst.operand(Field::Sdata), index, value);
        }
    }

    /// Notes a memory instruction's access, and returns its address.
    pub(super) fn accessed(&mut self, base: Value, index: &Set, inst: &Inst, size: u8) -> Value {
        if !base.has_terms() {
            return if base == Value::NEVER { base } else { Value::FOREIGN };
        }
        let offset =
            Term::exact(Base::Zero, sign_extend_24(inst.modifier(Modifier::Offset)).into());
        let mut base = self.values.set(base);
        self.summands.extend(base.based());
        let shift = |term: &mut Term| term.offset = term.offset.wrapping_add(offset.offset);
        base.terms.iter_mut().for_each(shift);
        let address = self.values.sum(&base, index);
        self.note(
            address,
            Use::Load { size, is_certain: self.values.set(address).only().is_some() },
        );
        address
    }

    /// The dword that lies `skip` bytes after `address`.
    pub(super) fn loaded(&mut self, address: Value, skip: u32) -> Value {
        let addresses = self.values.set(address);
        let mut result = Set { other: addresses.other.min(Other::Foreign), ..Set::default() };
        for term in addresses.terms {
            let entry = |table| Term { base: Base::Zero, offset: 0, addend: Addend::Entry(table) };
            let (found, may_differ) =
                match term.address().map(|it| (it + skip, self.memory.word(it + skip))) {
                    None | Some((_, Word::Unknown)) => (None, true),
                    Some((at, word)) if term.addend != Addend::Nothing => {
                        (Some(entry(at)), !matches!(word, Word::Constant(_)))
                    }
                    Some((_, Word::Constant(bits))) => {
                        (Some(Term::exact(Base::Zero, (bits as i32).into())), false)
                    }
                    Some((at, Word::Variable)) => (Some(entry(at)), true),
                    Some((at, Word::Pointer(to))) => (
                        Some(Term::exact(Base::Relocated(to), to.0 as i64)),
                        !self.memory.is_constant(at),
                    ),
                };
            result.terms.extend(found);
            result.other =
                result.other.max(if may_differ { Other::Foreign } else { Other::Nothing });
        }
        self.values.value(result)
    }
}
