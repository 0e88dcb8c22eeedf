//! Which registers an instruction reads and writes.

use super::banks::PossibleBanks;
use crate::inst::{self, Access, Inst, Operand, OperandInfo, Sgpr};
use std::fmt;
use std::ops::Range;

/// SCC has no operand code among the SGPRs, so it takes that of `null`, which holds nothing.
pub const SCC: u8 = Sgpr::NULL.0;

/// Whether the calling convention has a callee give this SGPR back as it was.
pub fn is_callee_saved(number: u8) -> bool {
    matches!(number, 30..40 | 48..56 | 64..72 | 80..88 | 96..106)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    Scalar(u8),
    /// By physical number.
    Vector(u16),
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Register::Vector(number) => write!(f, "v{number}"),
            Register::Scalar(number @ ..106) => write!(f, "s{number}"),
            Register::Scalar(106) => f.write_str("vcc_lo"),
            Register::Scalar(107) => f.write_str("vcc_hi"),
            Register::Scalar(number @ ..SCC) => write!(f, "ttmp{}", number - 108),
            Register::Scalar(SCC) => f.write_str("scc"),
            Register::Scalar(125) => f.write_str("m0"),
            Register::Scalar(126) => f.write_str("exec_lo"),
            Register::Scalar(_) => f.write_str("exec_hi"),
        }
    }
}

/// Sets of scalar registers, one bit for each.
#[derive(Clone, Copy, Default)]
pub struct Scalars {
    pub reads: u128,
    /// Those that may change.
    pub writes: u128,
    /// Those whose old value is certainly gone.
    pub replaces: u128,
}

pub fn bit(number: u8) -> u128 {
    1 << (number % 128)
}

pub fn tuple(first: Sgpr, count: u8) -> u128 {
    if first == Sgpr::NULL { 0 } else { ((1 << count) - 1) << (first.0 % 128) & !bit(SCC) }
}

pub fn members(set: u128) -> impl Iterator<Item = u8> + Clone {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as u8)
}

fn implicit(set: u8) -> u128 {
    let all = [
        (inst::SCC, bit(SCC)),
        (inst::VCC, bit(Sgpr::VCC.0)),
        (inst::EXEC, bit(Sgpr::EXEC.0)),
        (inst::M0, bit(Sgpr::M0.0)),
        (inst::S0_S1, 3),
    ];
    all.into_iter().filter(|(flag, _)| set & flag != 0).map(|(_, bits)| bits).sum()
}

pub fn scalars(inst: &Inst) -> Scalars {
    let mut found = Scalars::default();
    for info in [inst.op()].into_iter().chain(inst.partner()).map(inst::Op::info) {
        found.reads |= implicit(info.reads);
        found.writes |= implicit(info.writes | info.may_write);
        found.replaces |= implicit(info.writes);
        if info.flags & inst::INDEXES_SGPRS != 0 {
            found.reads |= !bit(SCC);
        }
    }
    for (info, value) in inst.operands() {
        let set = match value {
            Operand::Scalar { first, count } => tuple(first, count),
            Operand::SCC => bit(SCC),
            _ => continue,
        };
        found.reads |= if info.access.reads() { set } else { 0 };
        found.writes |= if info.access.writes() { set } else { 0 };
        found.replaces |= if info.access == Access::W { set } else { 0 };
    }
    found
}

/// The VGPRs that one operand names in one of the banks that its slot may select.
#[derive(Clone)]
pub struct Vectors {
    pub info: &'static OperandInfo,
    pub numbers: Range<u16>,
    /// Whether that is the only such bank.
    pub is_certain: bool,
}

impl Vectors {
    pub fn overlaps(&self, other: &Vectors) -> bool {
        self.numbers.start < other.numbers.end && other.numbers.start < self.numbers.end
    }
}

pub fn vectors(inst: &Inst, banks: PossibleBanks) -> impl Iterator<Item = Vectors> {
    let tuples = inst.operands().filter_map(|(info, value)| match value {
        Operand::Vector { number, count } => Some((info, u16::from(number), u16::from(count))),
        _ => None,
    });
    tuples.flat_map(move |(info, number, count)| {
        let is_certain = banks.choices(info.slot).count() == 1;
        banks.choices(info.slot).map(move |bank| {
            let first = 256 * bank + number;
            Vectors { info, numbers: first..first + count, is_certain }
        })
    })
}

fn accessed(
    inst: &Inst,
    banks: PossibleBanks,
    scalar: u128,
    how: fn(Access) -> bool,
) -> Vec<Register> {
    let tuples = vectors(inst, banks).filter(|tuple| how(tuple.info.access));
    let vector = tuples.flat_map(|tuple| tuple.numbers).map(Register::Vector);
    members(scalar).map(Register::Scalar).chain(vector).collect()
}

pub fn read_by(inst: &Inst, banks: PossibleBanks) -> Vec<Register> {
    accessed(inst, banks, scalars(inst).reads, Access::reads)
}

pub fn written_by(inst: &Inst, banks: PossibleBanks) -> Vec<Register> {
    accessed(inst, banks, scalars(inst).writes, Access::writes)
}
