//! Reads the rewritten code as one line, and tells when an instruction is the original's own.

use super::counters::stands_for;
use super::graph::{Graph, Located};
use super::pc_sum::is_prefetch;
use crate::address::Address;
use crate::inst::{Field, Flow, Inst, Modifier, Op, Operand, Sgpr};

/// More than any replacement with its spills and waits, or any chain of islands.
const LONGEST_LINE: usize = 8192;

/// The instructions that run from `at` on, through jumps, up to the first real choice.
pub fn line<'a>(graph: &'a Graph, at: Address) -> impl Iterator<Item = Located> + use<'a> {
    let located = move |at| Some((at, graph.inst(at)?));
    std::iter::successors(located(at), move |step| located(following(graph, step)?))
        .take(LONGEST_LINE)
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
        || super::counters::is_wait(inst)
}

/// What `inst` adds to `pair`, if it adds a constant and does nothing else.
pub fn added_to(pair: Sgpr, inst: &Inst) -> Option<i64> {
    let is_pair = |field| inst.operand(field).sgpr() == Some(pair);
    match inst.operand(Field::Src1) {
        _ if inst.op() != Op::S_ADD_NC_U64 || !is_pair(Field::Sdst) || !is_pair(Field::Src0) => {
            None
        }
        Operand::Literal64(long) => Some(long as i64),
        Operand::Literal(short) => Some(short.into()),
        Operand::Int(small) => Some(small.into()),
        _ => None,
    }
}

/// Whether a read of the PC is only the start of a jump.
pub fn starts_far_jump(graph: &Graph, at: Address) -> bool {
    graph.facts.sums.get(&at).is_some_and(|sum| {
        sum.jump == Some(sum.finished)
            && sum.path.len() == sum.arithmetic.len() + 1
            && sum.path.len() <= 3
    })
}

/// Whether `new` is `old`, apart from its distance, its counts, and hints that are safe to drop.
pub fn is_same(old: &Inst, new: &Inst) -> bool {
    match old.info().flow {
        Flow::Branch | Flow::JumpBy if new.op() == Op::S_BRANCH => {
            old.operand(Field::Src0).sgpr().is_none()
        }
        Flow::BranchIf | Flow::Call => {
            old.op() == new.op() && old.operand(Field::Sdst) == new.operand(Field::Sdst)
        }
        _ if old == new => true,
        _ if old.op() == Op::S_CLAUSE => matches!(new.op(), Op::S_NOP | Op::S_CLAUSE),
        _ if old.op() != new.op() => false,
        _ if old.op() == Op::S_SET_VGPR_MSB => old.simm16() as u8 == new.simm16() as u8,
        _ if is_prefetch(old) => {
            let unaimed = |inst: &Inst| inst.with_operand(Field::Offset, Operand::Imm(0)).ok();
            unaimed(old).is_some() && unaimed(old) == unaimed(new)
        }
        _ if super::counters::is_wait(old) => stands_for(old, new),
        _ => {
            let clear = |inst: Inst, hint| inst.with_modifier(hint, 0).unwrap_or(inst);
            [Modifier::MatrixAReuse, Modifier::MatrixBReuse].into_iter().fold(*old, clear) == *new
        }
    }
}
