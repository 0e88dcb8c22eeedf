//! Which registers a unit mentions anywhere. A dead register that it mentions may still be the
//! target of a load in flight, or the source of an operation that is replayed after a page fault.

use super::{Analysis, VgprSet, Vgprs};
use crate::inst::{Class, INDEXES_VGPRS, Op};
use crate::program::{ScalarEffect, ScalarSet};

#[derive(Default)]
pub struct ScalarUsage {
    pub named: ScalarSet,
    pub loaded: ScalarSet,
    pub replayed: ScalarSet,
    pub of_vector_alu: ScalarSet,
    /// What each block does as a whole, which the same pass yields.
    pub(super) blocks: Vec<BlockEffect>,
}

#[derive(Default)]
pub(super) struct BlockEffect {
    /// Read before the block has replaced their value.
    pub inputs: ScalarSet,
    pub kills: ScalarSet,
    pub named: ScalarSet,
    pub indexes_vgprs: bool,
}

impl ScalarUsage {
    pub fn new(analysis: &Analysis) -> ScalarUsage {
        let cfg = analysis.cfg();
        let mut usage = ScalarUsage { blocks: Vec::with_capacity(cfg.len()), ..Default::default() };
        for ids in (0..cfg.len()).map(|block| cfg.insts(block)) {
            let mut block = BlockEffect::default();
            for inst in ids.map(|id| analysis.stream.inst(id)) {
                let (class, effect) = (inst.info().class, ScalarEffect::of(&inst));
                block.inputs |= effect.reads & !block.kills;
                block.kills |= effect.kills;
                block.named |= effect.reads | effect.writes;
                block.indexes_vgprs |= inst.info().flags & INDEXES_VGPRS != 0;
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
            usage.named |= block.named;
            usage.blocks.push(block);
        }
        usage
    }
}

#[derive(Default)]
pub struct VgprUsage {
    pub of_memory: VgprSet,
    /// One past the highest VGPR that is certainly named, and so must be allocated.
    pub end: u16,
    pub allocates: bool,
}

impl VgprUsage {
    pub fn new(analysis: &Analysis) -> VgprUsage {
        let mut usage = VgprUsage::default();
        for id in analysis.stream.ids() {
            let op = analysis.stream.op(id);
            usage.allocates |= op == Op::S_ALLOC_VGPR;
            for vgprs in analysis.vgpr_operands(id).iter().map(|operand| operand.vgprs) {
                if op.info().class.is_memory() {
                    usage.of_memory.add(vgprs);
                }
                if vgprs.end() > usage.end && analysis.can_run(id) {
                    usage.end = vgprs.end().min(Vgprs::LIMIT);
                }
            }
        }
        usage
    }
}
