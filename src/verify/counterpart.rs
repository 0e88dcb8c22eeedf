//! Reads the rewritten code as one line, and tells when an instruction is the original's own.

use super::graph::{Graph, Located};
use super::pc_sum::is_prefetch;
use crate::address::Address;
use crate::inst::{Field, Flow, Inst, Modifier, Op, Operand};

/// More than any replacement with its bank switches and waits, or any chain of islands.
const LONGEST_LINE: usize = 1024;

/// The instructions that run from `at` on, through jumps, up to the first real choice. The
/// arithmetic on a PC that was read earlier is left out: its sum has been compared as a whole.
pub fn line<'a>(graph: &'a Graph, at: Address) -> impl Iterator<Item = Located> + use<'a> {
    let (mut next, mut has_read_pc) = (Some(at), false);
    let steps = std::iter::from_fn(move || {
        let at = if has_read_pc { next? } else { past_arithmetic(graph, next?) };
        let inst = graph.inst(at)?;
        has_read_pc |= inst.op() == Op::S_GET_PC_I64;
        next = following(graph, &(at, inst));
        Some((at, inst))
    });
    steps.take(LONGEST_LINE)
}

pub fn past_arithmetic(graph: &Graph, at: Address) -> Address {
    let steps = std::iter::successors(Some(at), |at| graph.arithmetic.get(at).copied());
    steps.take(LONGEST_LINE).last().unwrap_or(at)
}

/// The instruction that always runs next.
pub fn following(graph: &Graph, (at, inst): &Located) -> Option<Address> {
    match inst.info().flow {
        Flow::Next => Some(*at + inst.size()),
        Flow::Branch | Flow::Jump | Flow::JumpBy => graph.target(*at, inst),
        _ => None,
    }
}

pub fn is_v_nop(inst: &Inst) -> bool {
    matches!(inst.op(), Op::V_NOP | Op::V_NOP_VOP3)
}

/// Whether an instruction changes nothing but timing, so that a rewrite may add it anywhere.
pub fn is_padding(inst: &Inst) -> bool {
    matches!(inst.op(), Op::S_NOP | Op::S_DELAY_ALU | Op::S_BRANCH)
        || is_v_nop(inst)
        || inst.info().mnemonic.starts_with("s_wait_")
}

/// Whether `new` is `old`, apart from its distance and from hints that are safe to drop.
pub fn is_same(old: &Inst, new: &Inst) -> bool {
    match old.info().flow {
        Flow::Branch | Flow::JumpBy if new.op() == Op::S_BRANCH => {
            old.operand(Field::Src0).sgpr().is_none()
        }
        Flow::BranchIf | Flow::Call => {
            old.op() == new.op() && old.operand(Field::Sdst) == new.operand(Field::Sdst)
        }
        _ if old == new => true,
        _ if old.op() == Op::S_CLAUSE => new.op() == Op::S_NOP,
        _ if old.op() != new.op() => false,
        _ if is_prefetch(old) => {
            let unaimed = |inst: &Inst| inst.with_operand(Field::Offset, Operand::Imm(0)).ok();
            unaimed(old).is_some() && unaimed(old) == unaimed(new)
        }
        _ => {
            let clear = |inst: Inst, hint| inst.with_modifier(hint, 0).unwrap_or(inst);
            [Modifier::MatrixAReuse, Modifier::MatrixBReuse].into_iter().fold(*old, clear) == *new
        }
    }
}
