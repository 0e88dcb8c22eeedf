//! How the chips differ. Faults that depend on data are raised where the instruction is executed.

use super::scaled::has_block_16_scales;
use super::{LdsAccess, MatrixShape};
use crate::inst::{Class, Field, Inst, MULTICASTS, Modifier, Op, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chip {
    B0,
    /// B0, where a tensor load must not multicast outside a cluster.
    StrictB0,
    A0,
}

pub(super) const SLEEP_FOREVER: u16 = 0x8000;
const CLUSTER_BARRIER: u32 = -3_i32 as u32;

impl Chip {
    /// Whether this chip may run `inst` otherwise than B0 does, so that leaving it is no proof.
    pub fn may_mishandle(self, inst: &Inst) -> bool {
        match (self, inst.info().class) {
            (Chip::B0, _) => false,
            (_, Class::Tensor) => inst.op() == Op::TENSOR_LOAD_TO_LDS,
            (Chip::StrictB0, _) => false,
            (_, Class::Lds) => LdsAccess::of(inst).is_some_and(|lds| lds.is_affected_on_a0()),
            (_, Class::Vmem) => inst.info().flags & MULTICASTS != 0,
            _ => self.certain_fault(inst).is_some(),
        }
    }

    /// Why this chip gets `inst` wrong whatever its inputs are.
    pub fn certain_fault(self, inst: &Inst) -> Option<&'static str> {
        let info = inst.info();
        Some(match inst.op() {
            _ if self != Chip::A0 => return None,
            Op::V_WMMA_F32_16X16X128_F8F6F4 => "A0 cannot resume this WMMA without a scale prefix",
            _ if info.class == Class::Wmma
                && MatrixShape::of(inst).is_some_and(|s| s.is_b0_only()) =>
            {
                "A0 lacks this WMMA"
            }
            Op::S_ADD_PC_I64 => "on A0 s_add_pc_i64 can corrupt another wave",
            Op::S_MONITOR_SLEEP if inst.simm16() & SLEEP_FOREVER != 0 => {
                "a sleep with no time limit may never end"
            }
            Op::S_BARRIER_SIGNAL_ISFIRST
                if inst.operand(Field::Src0).as_u32() == Some(CLUSTER_BARRIER) =>
            {
                "A0 cannot tell which wave reached the cluster barrier first"
            }
            Op::V_CVT_PK_FP8_F32 | Op::V_CVT_SR_FP8_F32 | Op::V_CVT_F32_FP8_E64
                if inst.modifier(Modifier::Clamp) == 1 =>
            {
                "A0 ignores the clamp bit, and converts as E4M3 instead of E5M3"
            }
            _ if info.modifier(Modifier::ScaleSel).is_some() && has_block_16_scales(inst) => {
                "A0 lacks scaled conversions with blocks of 16"
            }
            _ if inst.reads_scratch_base() && misreads_scratch_base(inst) => {
                "A0 reads the 64-bit scratch base only in the scalar unit, by its low selector"
            }
            _ => return None,
        })
    }
}

fn misreads_scratch_base(inst: &Inst) -> bool {
    let is_scalar_unit = !inst.info().class.is_vector_alu();
    inst.operands().filter(|(info, _)| inst.width(info) == 2).any(|(_, value)| match value {
        Operand::SCRATCH_BASE_LO => !is_scalar_unit,
        _ => value == Operand::SCRATCH_BASE_HI,
    })
}
