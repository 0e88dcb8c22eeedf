//! Which registers code mentions anywhere. A dead register that it mentions may still be the
//! target of a load in flight, or the source of an operation that is replayed after a page fault.

use super::Analysis;
use crate::inst::{Class, INDEXES_VGPRS, Op, ScalarEffect, ScalarSet, VgprSet, Vgprs};

#[derive(Clone, Copy, Default)]
pub struct ScalarUsage {
    pub named: ScalarSet,
    pub loaded: ScalarSet,
    pub replayed: ScalarSet,
    pub of_vector_alu: ScalarSet,
}

impl ScalarUsage {
    pub fn new(analysis: &Analysis) -> ScalarUsage {
        let mut usage = ScalarUsage::default();
        for (_, inst) in analysis.insts().filter(|it| it.1.op() != Op::UNKNOWN) {
            let (class, effect) = (inst.info().class, ScalarEffect::of(&inst));
            usage.named |= effect.reads | effect.writes;
            if class.is_vector_alu() {
                usage.of_vector_alu |= effect.reads | effect.writes;
            }
            // The tensor unit retries a translation by itself, without replaying the instruction.
            if matches!(class, Class::Smem | Class::Vmem) {
                usage.replayed |= effect.reads;
            }
            // Besides loads, messages and barrier queries deliver their result late.
            if class == Class::Smem
                || matches!(
                    inst.op(),
                    Op::S_SENDMSG_RTN_B32 | Op::S_SENDMSG_RTN_B64 | Op::S_GET_BARRIER_STATE
                )
            {
                usage.loaded |= effect.writes;
            }
        }
        usage
    }

    pub fn union(self, other: ScalarUsage) -> ScalarUsage {
        ScalarUsage {
            named: self.named | other.named,
            loaded: self.loaded | other.loaded,
            replayed: self.replayed | other.replayed,
            of_vector_alu: self.of_vector_alu | other.of_vector_alu,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct VgprUsage {
    pub of_memory: VgprSet,
    /// One past the highest VGPR that is certainly named, and so must be allocated.
    pub end: u16,
    /// Whether an index or an unknown bank may reach any VGPR of the allocation.
    pub is_open: bool,
    pub allocates: bool,
}

impl VgprUsage {
    pub fn new(analysis: &Analysis) -> VgprUsage {
        let mut usage = VgprUsage::default();
        for (id, inst) in analysis.insts().filter(|it| it.1.op() != Op::UNKNOWN) {
            let info = inst.info();
            usage.allocates |= inst.op() == Op::S_ALLOC_VGPR;
            usage.is_open |= info.flags & INDEXES_VGPRS != 0;
            Vgprs::visit(&inst, analysis.banks(id), |_, vgprs| {
                if info.class.is_memory() {
                    usage.of_memory.add(vgprs);
                }
                usage.is_open |= vgprs.unknown_bank.is_some();
                usage.end = usage.end.max(vgprs.end().min(Vgprs::LIMIT));
            });
        }
        usage
    }

    pub fn union(self, other: VgprUsage) -> VgprUsage {
        VgprUsage {
            of_memory: self.of_memory.union(&other.of_memory),
            end: self.end.max(other.end),
            is_open: self.is_open | other.is_open,
            allocates: self.allocates | other.allocates,
        }
    }
}
