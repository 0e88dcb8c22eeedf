//! What one instruction that does not jump does to the numbers and addresses in registers.

use super::Explorer;
use super::arithmetic::{halves, on_numbers, sources, sum};
use super::state::{ACTIVE_LANES, Knowledge, Storage};
use super::value::{
    self, Atom, Atoms, KnownBits, addresses, bits, bounded, constants, has_address,
};
use crate::address::Address;
use crate::inst::{
    COPIES, Class, Family, Field, HwReg, INDEXES_SGPRS, INDEXES_VGPRS, Inst, Modifier, Op, Operand,
    OperandInfo, Sgpr, sign_extend_24,
};
use crate::verify::banks::{PossibleBanks, mask_of, written_mode_bits};
use crate::verify::model::{MULTICAST_MASK, scalar_operands};
use crate::verify::pc_sum::{self, is_prefetch};
use crate::verify::registers::{self, SCC, bit, members, tuple};
use smallvec::smallvec;
use std::ops::Range;

/// The VGPRs of an operand. Where the bank is not certain, a register is known by its lowest one.
fn vgprs(info: &OperandInfo, operand: Operand, banks: PossibleBanks) -> Range<u16> {
    let Operand::Vector { number, count } = operand else { return 0..0 };
    let first = 256 * banks.choices(info.slot).next().unwrap_or(0) + u16::from(number);
    first..first + u16::from(count)
}

fn vgprs_of(inst: &Inst, field: Field, banks: PossibleBanks) -> Range<u16> {
    inst.info().operand(field).map_or(0..0, |info| vgprs(info, inst.operand(field), banks))
}

fn in_scalars(set: u128, state: &Knowledge) -> Vec<Atom> {
    let values = members(set).filter_map(|number| state.places.get(&Storage::Scalar(number)));
    values.flat_map(addresses).collect()
}

/// The addresses in one dword of an operand.
fn in_dword(info: &OperandInfo, operand: Operand, index: u8, state: &Knowledge) -> Vec<Atom> {
    match operand {
        Operand::Scalar { first, count } if index < count && first != Sgpr::NULL => {
            in_scalars(bit(first.0 + index), state)
        }
        _ => {
            let vgpr = vgprs(info, operand, state.context.banks).nth(index.into());
            vgpr.into_iter().flat_map(|it| state.lanes(it)).flat_map(|it| addresses(it.1)).collect()
        }
    }
}

/// No address is null. And a compiler builds a lane mask from the active or the inactive lanes of a
/// register that it has never set, which may hold an old address.
fn ignores_addresses(inst: &Inst) -> bool {
    match (inst.op(), inst.operand(Field::Src1)) {
        (Op::S_CMP_EQ_U64 | Op::S_CMP_LG_U64, second) => second == Operand::Int(0),
        (Op::S_AND_NOT1_B32 | Op::S_AND_B32 | Op::S_OR_B32, second) => {
            [inst.operand(Field::Src0), second].iter().any(|it| it.sgpr() == Some(Sgpr::EXEC))
                && inst.operand(Field::Sdst).sgpr() != Some(Sgpr::EXEC)
        }
        _ => false,
    }
}

fn set_lanes(state: &mut Knowledge, vgpr: u16, lanes: Vec<(u8, Atoms)>) {
    let old: Vec<_> = state.lanes(vgpr).map(|(lane, _)| (lane, value::unknown())).collect();
    old.into_iter().chain(lanes).for_each(|(lane, it)| state.set(Storage::Lane(vgpr, lane), it));
}

impl Explorer<'_> {
    pub(super) fn step(&mut self, at: Address, inst: &Inst, state: &mut Knowledge) {
        let access = registers::scalars(inst);
        self.note_multicast(at, inst, state);
        // A write whose register is not certain may hit any parked number.
        let is_vague = inst.info().flags & INDEXES_VGPRS != 0 || !state.context.banks.is_certain();
        if is_vague && state.has_lanes() && !matches!(inst.info().class, Class::Salu | Class::Smem)
        {
            state.forget_parked_numbers();
        }
        match inst.info().class {
            // The trap handler is shown s[0:1], whatever that holds.
            _ if is_prefetch(inst) || inst.op() == Op::S_TRAP => {}
            Class::Salu => self.scalar(at, inst, state),
            Class::Smem => self.scalar_load(at, inst, state),
            _ if !state.has_lanes()
                && inst.op() != Op::V_WRITELANE_B32
                && in_scalars(access.reads, state).is_empty() =>
            {
                state.forget(access.writes);
            }
            _ if self.move_lanes(inst, state) => {}
            _ => self.vector(at, inst, state),
        }
    }

    fn note_multicast(&mut self, at: Address, inst: &Inst, state: &Knowledge) {
        let holder = match inst.info().class {
            Class::Tensor => inst.operand(Field::Group1),
            Class::Vmem if inst.info().reads & crate::inst::M0 != 0 => Sgpr::M0.into(),
            _ => return,
        };
        if !bits(&halves(holder, state)[0]).zeros & MULTICAST_MASK != 0 {
            self.facts.multicasts.insert(at);
        }
    }

    fn scalar(&mut self, at: Address, inst: &Inst, state: &mut Knowledge) {
        let access = registers::scalars(inst);
        let targets = inst.operand(Field::Sdst);
        let targets = match targets {
            Operand::Scalar { first, count } => tuple(first, count) & access.writes,
            _ => 0,
        };
        let either = |[a, b]: [[Atoms; 2]; 2]| {
            let both = |index: usize| a[index].iter().chain(&b[index]).copied().collect();
            [both(0), both(1), value::unknown()]
        };
        let source = |field| sources(inst, field, state);
        let read = in_scalars(access.reads | targets & !access.replaces, state);
        let results: [Atoms; 3] = match inst.op() {
            Op::S_GET_PC_I64 => self.read_pc(at, inst),
            Op::S_GETREG_B32
                if let Some(bits @ HwReg { id: HwReg::MODE, offset: 0, .. }) = inst.hwreg() =>
            {
                let (zeros, ones) = state.context.banks.known_in_mode();
                let known = KnownBits { zeros: zeros | !mask_of(bits), ones: ones & mask_of(bits) };
                [smallvec![Atom::Number(known)], value::unknown(), value::unknown()]
            }
            Op::S_MOV_B32 | Op::S_MOV_B64 => either([source(Field::Src0), Default::default()]),
            Op::S_CSELECT_B32 | Op::S_CSELECT_B64 | Op::S_CMOV_B32 | Op::S_CMOV_B64 => {
                let other = inst.info().operand(Field::Src1).map_or(Field::Sdst, |it| it.field);
                let atoms = self.spelled_out(state.get(Storage::Scalar(SCC)));
                self.read(at, &atoms);
                either([source(Field::Src0), source(other)])
            }
            _ if !read.is_empty() && !ignores_addresses(inst) => {
                self.on_addresses(at, inst, state, targets, read)
            }
            _ if access.writes == 0 => Default::default(),
            _ => on_numbers(inst, state),
        };
        self.follow_modes(inst, state);
        let is_indexed = inst.info().flags & INDEXES_SGPRS != 0;
        state.forget(if is_indexed { !bit(SCC) } else { access.writes });
        let [low, high, scc] = results.map(|value| bounded(value, &mut self.crowd));
        let places =
            members(targets).zip([low, high]).chain(members(access.writes & bit(SCC)).zip([scc]));
        places.for_each(|(number, value)| state.set(Storage::Scalar(number), value));
    }

    fn follow_modes(&mut self, inst: &Inst, state: &mut Knowledge) {
        let is_scheduling = inst.hwreg().is_some_and(|it| it.id == HwReg::SCHED_MODE)
            && inst.op() != Op::S_GETREG_B32;
        if !is_scheduling && inst.op() != Op::S_SET_VGPR_MSB && written_mode_bits(inst).is_none() {
            return;
        }
        let field = if inst.op() == Op::S_SETREG_B32 { Field::Sdst } else { Field::Literal };
        let source = bits(&sources(inst, field, state)[0]);
        state.has_written_mode = true;
        match inst.hwreg().filter(|_| is_scheduling) {
            Some(HwReg { offset: 0, size: 2.., .. }) => {
                state.context.is_unlocked = !source.zeros & 3 != 0;
            }
            Some(HwReg { offset: ..2, .. }) => state.context.is_unlocked |= !source.zeros & 1 != 0,
            Some(_) => {}
            None => {
                state.context.banks = state.context.banks.after(inst, source.zeros, source.ones)
            }
        }
    }

    fn read_pc(&mut self, at: Address, inst: &Inst) -> [Atoms; 3] {
        let object = self.code.object;
        let sum = self.facts.sums.entry(at).or_insert_with(|| pc_sum::evaluate(object, at, inst));
        self.summands.extend(sum.arithmetic.iter().map(|&(summand, _)| (summand, at)));
        let pc = Atom::Pointer { origin: at, address: at + inst.size(), is_offset: false };
        [smallvec![pc], smallvec![pc.traced()], value::unknown()]
    }

    /// Arithmetic passes an address on. Only what finally uses the result depends on its number.
    fn on_addresses(
        &mut self,
        at: Address,
        inst: &Inst,
        state: &Knowledge,
        targets: u128,
        read: Vec<Atom>,
    ) -> [Atoms; 3] {
        let read = self.spelled_out(read);
        let access = registers::scalars(inst);
        let is_plain = access.writes & !bit(SCC) == targets
            && targets != 0
            && targets & tuple(Sgpr::EXEC, 2) == 0
            && inst.info().flags & INDEXES_SGPRS == 0;
        let as_numbers = on_numbers(inst, state);
        // With its low bits cleared, an address leads nowhere in particular.
        if !is_plain || bits(&as_numbers[0]).zeros & MULTICAST_MASK == MULTICAST_MASK {
            self.read(at, &read);
            return as_numbers;
        }
        let operands = scalar_operands(inst).map(|operand| halves(operand, state));
        let is_subtraction =
            matches!(inst.op(), Op::S_SUB_CO_U32 | Op::S_SUB_CO_I32 | Op::S_SUB_NC_U64);
        let is_addition = matches!(
            inst.op(),
            Op::S_ADD_CO_U32 | Op::S_ADD_CO_I32 | Op::S_ADDK_CO_I32 | Op::S_ADD_NC_U64
        );
        let is_long = targets.count_ones() == 2;
        let mut low = Atoms::new();
        if is_addition || (is_subtraction && !has_address(&operands[1][0])) {
            for (own, other) in [(0, 1), (1, 0)] {
                for base in self.spelled_out(addresses(&operands[own][0])) {
                    low.extend(sum(base, &operands[other], is_subtraction, is_long));
                }
            }
            if operands.iter().all(|operand| operand[0].iter().any(Atom::is_absolute)) {
                low.push(Atom::UNKNOWN);
            }
        } else {
            low.extend(read.iter().map(|atom| atom.blurred()));
            low.push(Atom::UNKNOWN);
        }
        let was_offset = read.iter().any(|it| matches!(it, Atom::Pointer { is_offset: true, .. }));
        for atom in &mut low {
            if let Atom::Pointer { origin, is_offset, .. } = atom {
                *is_offset = was_offset || self.summands.get(&at) != Some(origin);
            }
        }
        let traces = || read.iter().map(|atom| atom.traced()).chain([Atom::UNKNOWN]).collect();
        // What a sum leaves in SCC is compared with the sum.
        let carry = if self.summands.contains_key(&at) { value::unknown() } else { traces() };
        [low, traces(), carry]
    }

    fn scalar_load(&mut self, at: Address, inst: &Inst, state: &mut Knowledge) {
        let access = registers::scalars(inst);
        let read = self.spelled_out(in_scalars(access.reads, state));
        self.read(at, &read);
        let [base, _] = sources(inst, Field::Sbase, state);
        let size = access.writes.count_ones();
        let scale = if inst.modifier(Modifier::ScaleOffset) == 1 { 4 * size } else { 1 };
        let indices = constants(&sources(inst, Field::Soffset, state)[0]);
        let offset = sign_extend_24(inst.modifier(Modifier::Offset));
        let is_dwords = matches!(
            inst.op(),
            Op::S_LOAD_B32
                | Op::S_LOAD_B64
                | Op::S_LOAD_B96
                | Op::S_LOAD_B128
                | Op::S_LOAD_B256
                | Op::S_LOAD_B512
        );
        let mut results = vec![Atoms::new(); size as usize];
        let is_known = is_dwords && !base.iter().any(Atom::is_absolute);
        // A path that cannot be taken may bring a callee's address that was left in the register.
        let (code, is_certain) = (self.code, base.len() == 1);
        let is_stale = |atom: &Atom| matches!(*atom, Atom::Pointer { address, .. } if !is_certain && code.is_compiled_function(address));
        for atom in self.spelled_out(base) {
            if is_stale(&atom) {
                results.iter_mut().for_each(|result| result.push(Atom::UNKNOWN));
                continue;
            }
            let (Atom::Pointer { address, .. }, Some(indices)) = (atom, &indices) else {
                self.load(at, atom, offset, None);
                let table = match atom {
                    Atom::Pointer { address, .. } | Atom::Near { base: address, .. } => {
                        Some(address.offset(offset.into())).filter(|&it| {
                            self.code.is_constant(it) && self.code.relocation_over(it).is_none()
                        })
                    }
                    _ => None,
                };
                results.iter_mut().for_each(|result| result.push(Atom::UNKNOWN));
                if let (Some(table), Some(first)) = (table, results.first_mut()) {
                    first.pop();
                    first.push(Atom::Entry { table });
                }
                continue;
            };
            for index in indices {
                let offset = offset.wrapping_add(index.wrapping_mul(scale) as i32);
                self.load(at, atom, offset, Some(4 * size));
                for (result, skip) in results.iter_mut().zip((0..).step_by(4)) {
                    result.extend(self.loaded(address.offset(offset.into()) + skip));
                }
            }
        }
        for (number, mut result) in members(access.writes).zip(results) {
            result.extend((!is_known).then_some(Atom::UNKNOWN));
            state.set(Storage::Scalar(number), bounded(result, &mut self.crowd));
        }
    }

    fn loaded(&self, at: Address) -> Atoms {
        let mut value = match self.code.relocation_over(at) {
            Some((origin, Some(address))) => {
                let pointer = Atom::Pointer { origin, address, is_offset: false };
                smallvec![if origin == at { pointer } else { pointer.traced() }]
            }
            Some((_, None)) => value::unknown(),
            None => {
                let bytes = self.code.object.loaded(at, 4).and_then(<[u8]>::first_chunk);
                let bytes = bytes.filter(|_| at.is_dword_aligned() && self.code.is_constant(at));
                bytes.map_or_else(value::unknown, |it| value::number(u32::from_le_bytes(*it)))
            }
        };
        value.extend((!self.code.is_constant(at)).then_some(Atom::UNKNOWN));
        value
    }

    fn load(&mut self, at: Address, base: Atom, offset: i32, size: Option<u32>) {
        let (origin, address, size) = match base {
            Atom::Pointer { origin, address, .. } => (origin, address, size),
            Atom::Near { origin, base } | Atom::Case { origin, base, .. } => (origin, base, None),
            _ => return,
        };
        self.facts.fates.entry(origin).or_default().calculator.get_or_insert(at);
        let start = address.offset(offset.into());
        let is_in_code = |at: Address| self.code.object.code_section_at(at).is_some();
        if is_in_code(start) || is_in_code(start + size.unwrap_or(1).saturating_sub(1)) {
            self.facts.loads.insert((start, size));
            self.load_bases.extend((size.is_some() && offset > 0).then_some(address));
        }
    }

    /// Parking in a lane, and copying or spilling a VGPR in which something is parked.
    fn move_lanes(&mut self, inst: &Inst, state: &mut Knowledge) -> bool {
        let banks = state.context.banks;
        let vgprs = |field| vgprs_of(inst, field, banks);
        let lane = || bits(&sources(inst, Field::Src1, state)[0]).exact().map(|it| it as u8 % 32);
        let parked = |vgpr| -> Vec<_> {
            let lanes = state.lanes(vgpr).filter(|(_, value)| has_address(value));
            lanes.map(|(lane, value)| (lane, value.clone())).collect()
        };
        let saddr = inst.operand(Field::Saddr).sgpr().map_or(0, |it| it.0);
        let offsets = (inst.modifier(Modifier::Offset)..).step_by(4);
        let is_spill = inst.info().family == Family::Vscratch && vgprs(Field::Vaddr).is_empty();
        match inst.op() {
            Op::V_WRITELANE_B32 => {
                let Some(lane) = lane() else { return false };
                let [value, _] = sources(inst, Field::Src0, state);
                let is_sure = banks.is_certain() || has_address(&value);
                let value = if is_sure { value } else { value::unknown() };
                state.set(Storage::Lane(vgprs(Field::Vdst).start, lane), value);
            }
            Op::V_READLANE_B32 => {
                let (Some(lane), Some(target)) = (lane(), inst.operand(Field::Vdst).sgpr()) else {
                    return false;
                };
                let vgpr = vgprs(Field::Src0).start;
                let own = state.places.get(&Storage::Lane(vgpr, lane)).cloned();
                let value = own.unwrap_or_else(|| state.get(Storage::Lane(vgpr, ACTIVE_LANES)));
                members(tuple(target, 1))
                    .for_each(|it| state.set(Storage::Scalar(it), value.clone()));
            }
            Op::V_MOV_B32_E32 | Op::V_MOV_B32_E64
                if !vgprs(Field::Src0).is_empty() && !inst.has_dpp() =>
            {
                let lanes = parked(vgprs(Field::Src0).start);
                set_lanes(state, vgprs(Field::Vdst).start, lanes);
            }
            _ if is_spill && vgprs(Field::Vdst).is_empty() => {
                let all: Vec<_> = vgprs(Field::Vsrc).map(parked).collect();
                for (lanes, offset) in all.into_iter().zip(offsets) {
                    state.places.retain(|place, _| !matches!(*place, Storage::Spill(base, at, _) if (base, at) == (saddr, offset)));
                    lanes
                        .into_iter()
                        .for_each(|(lane, it)| state.set(Storage::Spill(saddr, offset, lane), it));
                }
            }
            _ if is_spill => {
                for (vgpr, offset) in vgprs(Field::Vdst).zip(offsets) {
                    let spilled = |lane| {
                        Some((
                            lane,
                            state.places.get(&Storage::Spill(saddr, offset, lane))?.clone(),
                        ))
                    };
                    let lanes = (0..=ACTIVE_LANES).filter_map(spilled).collect();
                    set_lanes(state, vgpr, lanes);
                }
            }
            _ => return false,
        }
        true
    }

    /// An address that gets to the vector unit is read as a number, and may end up anywhere.
    fn vector(&mut self, at: Address, inst: &Inst, state: &mut Knowledge) {
        let is_memory = inst.info().class.is_memory();
        let offset = sign_extend_24(inst.modifier(Modifier::Offset));
        let mut results: Vec<(Storage, Atoms)> = Vec::new();
        for info in [inst.op()].into_iter().chain(inst.partner()).map(Op::info) {
            let is_copy = info.flags & COPIES != 0;
            let stays_followed = inst.op() == Op::V_READFIRSTLANE_B32;
            let mut passed = [Vec::new(), Vec::new()];
            for operand in info.operands.iter().filter(|it| it.access.reads()) {
                let value = inst.read_inline(operand);
                for index in 0..inst.width(operand) {
                    let atoms = self.spelled_out(in_dword(operand, value, index, state));
                    self.read(at, &atoms);
                    for atom in atoms.into_iter().filter(|it| !matches!(it, Atom::Trace { .. })) {
                        match operand.field {
                            Field::Vaddr | Field::Saddr | Field::Rsrc => {
                                self.load(at, atom, offset, None)
                            }
                            _ if stays_followed => {}
                            _ if is_copy || is_memory => self.escape(at, atom),
                            _ => {}
                        }
                        passed[usize::from(is_copy && index == 1)].push(if is_copy {
                            atom
                        } else {
                            atom.blurred()
                        });
                    }
                }
            }
            for operand in info.operands.iter().filter(|it| it.access.writes()) {
                let value = inst.read_inline(operand);
                let lanes = vgprs(operand, value, state.context.banks)
                    .map(|it| Storage::Lane(it, ACTIVE_LANES));
                let scalar = value
                    .sgpr()
                    .filter(|&it| is_copy && it != Sgpr::NULL)
                    .map(|it| Storage::Scalar(it.0));
                for (index, place) in lanes.chain(scalar).enumerate() {
                    let atoms = passed.get(index).filter(|_| !is_memory).into_iter().flatten();
                    let value = atoms.copied().chain([Atom::UNKNOWN]).collect();
                    results.push((place, bounded(value, &mut self.crowd)));
                }
            }
        }
        state.forget(registers::scalars(inst).writes);
        for (place, value) in results {
            match place {
                Storage::Lane(vgpr, lane) => set_lanes(state, vgpr, vec![(lane, value)]),
                _ => state.set(place, value),
            }
        }
    }

    fn escape(&mut self, at: Address, atom: Atom) {
        match atom {
            Atom::Pointer { origin, address, .. } => {
                // A pointer that was loaded is accounted for by its relocation.
                let is_computed = self.code.dword(origin).is_some();
                let is_in_code = self.code.object.code_section_at(address).is_some();
                if is_computed && is_in_code && self.facts.escaped.insert(address) {
                    self.candidates.insert(address);
                }
            }
            _ => self.load(at, atom, 0, None),
        }
    }
}
