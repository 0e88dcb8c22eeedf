//! Which counter an instruction raises, and what a wait guarantees.

use super::banks::PossibleBanks;
use super::registers;
use crate::inst::{Class, Family, Inst, LDS_DMA, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    Lds,
    Load,
    Store,
    /// The only one whose operations finish out of order.
    Scalar,
    Async,
    Tensor,
    /// Memory operations whose address is not yet translated, and which may be replayed.
    Translation,
    /// Vector ALU operations that are yet to write their result.
    VectorResult,
    /// Memory operations that are yet to read their VGPRs.
    MemorySource,
}

/// The first bit and the width of each field of `s_wait_alu`.
const ALU_FIELDS: [(u16, u16); 7] = [(0, 1), (1, 1), (2, 3), (7, 1), (8, 1), (9, 3), (12, 4)];

fn field(inst: &Inst, (first, width): (u16, u16)) -> u8 {
    (inst.simm16() >> first & ((1 << width) - 1)) as u8
}

pub fn is_wait(inst: &Inst) -> bool {
    matches!(
        inst.op(),
        Op::S_WAIT_ALU
            | Op::S_WAIT_IDLE
            | Op::S_WAIT_LOADCNT
            | Op::S_WAIT_STORECNT
            | Op::S_WAIT_XCNT
            | Op::S_WAIT_DSCNT
            | Op::S_WAIT_KMCNT
            | Op::S_WAIT_LOADCNT_DSCNT
            | Op::S_WAIT_STORECNT_DSCNT
            | Op::S_WAIT_ASYNCCNT
            | Op::S_WAIT_TENSORCNT
    )
}

/// The counter that tells when a memory operation is done.
pub fn counter_of(inst: &Inst) -> Option<Counter> {
    let info = inst.info();
    let loads =
        || registers::vectors(inst, PossibleBanks::ZERO).any(|tuple| tuple.info.access.writes());
    match info.class {
        Class::Lds => Some(Counter::Lds),
        Class::Tensor => Some(Counter::Tensor),
        Class::Vmem if info.flags & LDS_DMA != 0 => Some(Counter::Async),
        Class::Vmem
            if matches!(
                inst.op(),
                Op::GLOBAL_PREFETCH_B8 | Op::FLAT_PREFETCH_B8 | Op::GLOBAL_WB
            ) =>
        {
            None
        }
        Class::Vmem if inst.op() == Op::GLOBAL_INV || loads() => Some(Counter::Load),
        Class::Vmem => Some(Counter::Store),
        Class::Smem => Some(Counter::Scalar),
        _ => matches!(
            inst.op(),
            Op::S_SENDMSG_RTN_B32
                | Op::S_SENDMSG_RTN_B64
                | Op::S_GET_BARRIER_STATE
                | Op::S_BARRIER_SIGNAL_ISFIRST
        )
        .then_some(Counter::Scalar),
    }
}

/// A flat operation takes a place among the LDS operations too.
pub fn counts_as_lds(inst: &Inst) -> bool {
    inst.info().class == Class::Lds
        || (inst.info().family == Family::Vflat && counter_of(inst).is_some())
}

/// How many operations of `counter` may still be under way after `inst`, if it is a wait for them.
pub fn limit(inst: &Inst, counter: Counter) -> Option<u8> {
    let (low, high) = (field(inst, (0, 6)), field(inst, (8, 6)));
    match (inst.op(), counter) {
        (Op::S_WAIT_IDLE, _) => Some(0),
        (Op::S_WAIT_DSCNT | Op::S_WAIT_LOADCNT_DSCNT | Op::S_WAIT_STORECNT_DSCNT, Counter::Lds)
        | (Op::S_WAIT_LOADCNT, Counter::Load)
        | (Op::S_WAIT_STORECNT, Counter::Store)
        | (Op::S_WAIT_XCNT, Counter::Translation)
        | (Op::S_WAIT_ASYNCCNT, Counter::Async)
        | (Op::S_WAIT_TENSORCNT, Counter::Tensor) => Some(low),
        (Op::S_WAIT_LOADCNT_DSCNT, Counter::Load) | (Op::S_WAIT_STORECNT_DSCNT, Counter::Store) => {
            Some(high)
        }
        (Op::S_WAIT_KMCNT, Counter::Scalar) if low == 0 => Some(0),
        (Op::S_WAIT_ALU, Counter::VectorResult) => Some(field(inst, ALU_FIELDS[6])),
        (Op::S_WAIT_ALU, Counter::MemorySource) => Some(field(inst, ALU_FIELDS[2])),
        _ => None,
    }
}

/// Whether both units' writes to SGPRs are done after `inst`.
pub fn awaits_scalar_results(inst: &Inst) -> bool {
    let is_drained = |index: usize| field(inst, ALU_FIELDS[index]) == 0;
    inst.op() == Op::S_WAIT_ALU && is_drained(0) && is_drained(5)
}

/// Whether the wait `new` is at least as strict as `old`, which has the same opcode. The count of
/// LDS operations is left out, since a split can justify a higher one.
pub fn stands_for(old: &Inst, new: &Inst) -> bool {
    let fields: &[(u16, u16)] = match old.op() {
        Op::S_WAIT_ALU => &ALU_FIELDS,
        Op::S_WAIT_DSCNT => &[],
        Op::S_WAIT_LOADCNT_DSCNT | Op::S_WAIT_STORECNT_DSCNT => &[(8, 6)],
        _ => &[(0, 6)],
    };
    fields.iter().all(|&it| field(new, it) <= field(old, it))
}
