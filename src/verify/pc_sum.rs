//! Evaluates what code adds to the result of `s_get_pc_i64`. It knows no idiom: it executes whatever
//! scalar arithmetic has only known inputs.

use super::model::scalar_result;
use super::registers::{self, SCC, bit, members, tuple};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::inst::{Field, Flow, Inst, Op, Operand, Sgpr};

/// Keeps the time linear. Compilers finish an address within a few instructions.
const LOOK_AHEAD: usize = 2048;

#[derive(Clone)]
pub struct PcSum {
    pub value: Address,
    /// The instructions that compute it, each with the one that runs next.
    pub arithmetic: Vec<(Address, Address)>,
    /// Every instruction from the `s_get_pc_i64` to the last of those.
    pub path: Vec<Address>,
    /// The first instruction that sees the finished value.
    pub finished: Address,
    /// The other registers that the arithmetic writes, with their values.
    pub scratch: Vec<(u8, u32)>,
    /// The jump to the value, if that is the first instruction to read it.
    pub jump: Option<Address>,
}

/// Where a branch, a direct call or a constant `s_add_pc_i64` leads.
pub fn direct_target(at: Address, inst: &Inst) -> Option<Address> {
    let distance = match (inst.info().flow, inst.operand(Field::Src0)) {
        (Flow::Branch | Flow::BranchIf | Flow::Call, _) => i64::from(inst.simm16() as i16) * 4,
        (Flow::JumpBy, Operand::Literal64(distance)) => distance as i64,
        (Flow::JumpBy, short) => (short.as_u32()? as i32).into(),
        _ => return None,
    };
    Some((at + inst.size()).offset(distance))
}

pub fn is_prefetch(inst: &Inst) -> bool {
    matches!(
        inst.op(),
        Op::S_PREFETCH_INST
            | Op::S_PREFETCH_DATA
            | Op::S_PREFETCH_INST_PC_REL
            | Op::S_PREFETCH_DATA_PC_REL
    )
}

struct Known {
    values: [u32; 128],
    set: u128,
}

impl Known {
    fn read(&self, inst: &Inst, field: Field) -> Option<u64> {
        let word = |number: u8| u64::from(self.values[usize::from(number % 128)]);
        match inst.operand(field) {
            Operand::Scalar { first: Sgpr::NULL, .. } | Operand::Absent => Some(0),
            Operand::Scalar { first, count: 1 } => Some(word(first.0)),
            Operand::Scalar { first, .. } => Some(word(first.0) | word(first.0 + 1) << 32),
            Operand::Int(small) => Some(i64::from(small) as u64),
            Operand::Literal(short) => Some(short.into()),
            Operand::Literal64(long) => Some(long),
            _ => None,
        }
    }

    fn write(&mut self, registers: u128, value: u64) {
        for (number, shift) in members(registers).zip([0, 32]) {
            self.values[usize::from(number)] = (value >> shift) as u32;
        }
        self.set |= registers;
    }

    fn scc(&self) -> bool {
        self.values[usize::from(SCC)] == 1
    }

    /// Runs `inst` if it is part of the sum in `pair`, and returns what runs next.
    fn execute(&mut self, at: Address, inst: &Inst, pair: u128) -> Option<Address> {
        let (access, next) = (registers::scalars(inst), at + inst.size());
        let result = access.writes & !bit(SCC);
        // Tensile prepares the distance in a register of its own.
        let is_distance = inst.op() == Op::S_ADD_CO_I32 && self.set & !bit(SCC) == pair;
        let copies_address = access.reads & pair != 0 && (result == 0 || result & !pair != 0);
        if access.reads & !self.set != 0 || (access.reads == 0 && !is_distance) || copies_address {
            return None;
        }
        if matches!(inst.op(), Op::S_CBRANCH_SCC0 | Op::S_CBRANCH_SCC1) {
            let is_taken = self.scc() == (inst.op() == Op::S_CBRANCH_SCC1);
            return if is_taken { direct_target(at, inst) } else { Some(next) };
        }
        if inst.info().operand(Field::Src0).is_none() || access.writes != access.replaces {
            return None;
        }
        let (a, b) = (self.read(inst, Field::Src0)?, self.read(inst, Field::Src1)?);
        let (value, scc) = scalar_result(inst.op(), a, b, self.scc())?;
        self.write(result, value);
        self.write(access.writes & bit(SCC), scc.into());
        Some(next)
    }
}

pub fn evaluate(object: &CodeObject, get_pc: Address, inst: &Inst) -> PcSum {
    let pair = inst.operand(Field::Sdst).sgpr().unwrap_or(Sgpr::NULL);
    let (both, mut at) = (tuple(pair, 2), get_pc + inst.size());
    let mut known = Known { values: [0; 128], set: 0 };
    known.write(both, at.0);
    let mut sum = PcSum {
        value: at,
        arithmetic: Vec::new(),
        path: vec![get_pc],
        finished: at,
        scratch: Vec::new(),
        jump: None,
    };
    // What has run since the pair last changed. It is part of the sum only if the pair changes again.
    let (mut arithmetic, mut path) = (Vec::new(), Vec::new());
    for _ in 0..LOOK_AHEAD {
        let Some(inst) = Inst::decode(object.code_at(at)) else { break };
        let access = registers::scalars(&inst);
        path.push(at);
        if let Some(next) = known.execute(at, &inst, both) {
            arithmetic.push((at, next));
            if access.writes & both != 0 {
                let value = |number: u8| known.values[usize::from(number % 128)];
                sum.value = Address(u64::from(value(pair.0 + 1)) << 32 | u64::from(value(pair.0)));
                sum.scratch = members(known.set & !both).map(|n| (n, value(n))).collect();
                sum.arithmetic.append(&mut arithmetic);
                sum.path.append(&mut path);
                sum.finished = next;
            }
            at = next;
            continue;
        }
        if access.reads & both != 0 && !is_prefetch(&inst) {
            sum.jump = (inst.info().flow == Flow::Jump).then_some(at);
            break;
        }
        // A distance that other code reads is not ours alone to change.
        let shares_scratch = access.reads & known.set & !both != 0 && !arithmetic.is_empty();
        if access.writes & both != 0 || shares_scratch {
            break;
        }
        known.set &= !access.writes;
        at = match (inst.info().flow, direct_target(at, &inst)) {
            (Flow::Next, _) => at + inst.size(),
            (Flow::Branch, Some(target)) => target,
            _ => break,
        };
    }
    sum
}
