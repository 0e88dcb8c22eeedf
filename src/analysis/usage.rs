//! Which registers a unit mentions anywhere. A dead register that it mentions may still be the
//! target of a load in flight, or the source of an operation that is replayed after a page fault.

use super::{Analysis, VgprSet, Vgprs};
use crate::inst::{Class, INDEXES_VGPRS, Op};
use crate::program::{Entry, Marks, ScalarEffect, ScalarSet};

#[derive(Default)]
pub struct Usage {
    pub scalars: ScalarSet,
    pub scalars_loaded: ScalarSet,
    pub scalars_replayed: ScalarSet,
    pub scalars_of_vector_alu: ScalarSet,
    pub vgprs: VgprSet,
    pub vgprs_of_memory: VgprSet,
    /// One past the highest VGPR that is certainly named, and so must be allocated.
    pub vgpr_end: u16,
    pub has_transcendental: bool,
    pub allocates_vgprs: bool,
    /// Whether code outside the unit runs in the same wave, as a caller or a callee.
    pub has_company: bool,
}

impl Usage {
    pub fn new(analysis: &Analysis) -> Usage {
        let stream = analysis.stream;
        let has_company = stream.entries.iter().any(|&(_, entry)| entry != Entry::Kernel)
            || stream.marked(Marks::FLOW).any(|id| stream.leaves(id));
        let mut usage = Usage { has_company, ..Usage::default() };
        for id in stream.ids() {
            let inst = &stream.inst(id);
            let (class, effect) = (inst.info().class, ScalarEffect::of(inst));
            usage.scalars |= effect.reads | effect.writes;
            // The tensor unit retries a translation by itself, without replaying the instruction.
            if matches!(class, Class::Smem | Class::Vmem) {
                usage.scalars_replayed |= effect.reads;
            }
            // Besides loads, messages and barrier queries deliver their result late.
            if class == Class::Smem
                || matches!(
                    inst.op(),
                    Op::S_SENDMSG_RTN_B32 | Op::S_SENDMSG_RTN_B64 | Op::S_GET_BARRIER_STATE
                )
            {
                usage.scalars_loaded |= effect.writes;
            }
            if class.is_vector_alu() {
                usage.scalars_of_vector_alu |= effect.reads | effect.writes;
            }
            usage.has_transcendental |= class == Class::Trans;
            usage.allocates_vgprs |= inst.op() == Op::S_ALLOC_VGPR;
            if inst.info().flags & INDEXES_VGPRS != 0 {
                usage.vgprs = VgprSet::ALL;
            }
            for (_, vgprs) in Vgprs::all_of(inst, analysis.banks(id)) {
                usage.vgprs.add(vgprs);
                if class.is_memory() {
                    usage.vgprs_of_memory.add(vgprs);
                }
                if vgprs.end() > usage.vgpr_end && analysis.can_run(id) {
                    usage.vgpr_end = vgprs.end().min(Vgprs::LIMIT);
                }
            }
        }
        usage
    }
}
