//! Knows compiled code by its first instructions.

use super::{InstId, Text};
use crate::inst::{Field, HwReg, Op, Sgpr};
use std::ops::Range;

/// Whether the code at `id` begins as LLVM begins every function: by waiting for whatever the
/// caller has left under way. That is our proof of a function where it has no symbol.
pub fn has_prologue(text: &Text, id: InstId) -> bool {
    // Some options put a write to SCHED_MODE first, and the rewrite of that is padded.
    let is_setup = |op| matches!(op, Op::S_SETREG_IMM32_B32 | Op::V_NOP);
    let mut insts = text.insts(id..id + 32).skip_while(|it| is_setup(it.1.op()));
    let mut waits = |op| insts.next().is_some_and(|it| it.1.op() == op && it.1.simm16() == 0);
    waits(Op::S_WAIT_LOADCNT_DSCNT) && waits(Op::S_WAIT_KMCNT)
}

/// The places in `range` of which that is true.
pub fn prologues(text: &Text, range: Range<InstId>) -> impl Iterator<Item = InstId> {
    let wait = Op::S_WAIT_LOADCNT_DSCNT.word().to_le_bytes();
    let words = text.parts(range.clone()).flat_map(|(first, bytes)| {
        bytes.as_chunks().0.iter().zip((first.0..).step_by(4).map(InstId))
    });
    let waits = words.filter(move |it| *it.0 == wait && has_prologue(text, it.1)).map(|it| it.1);
    waits.map(move |id| {
        let setup = InstId(id.0.saturating_sub(8)).max(range.start);
        let is_setup = text.inst(setup).op() == Op::S_SETREG_IMM32_B32 && setup + 8 == id;
        if is_setup { setup } else { id }
    })
}

/// Whether the function or kernel at `entry` starts as LLVM starts them.
pub fn is_compiled(text: &Text, entry: InstId) -> bool {
    const STACK_POINTERS: [Option<Sgpr>; 2] = [Some(Sgpr(32)), Some(Sgpr(33))];
    let mut at = Some(entry);
    // Our own fix pads the write, and may put it in a trampoline.
    for _ in 0..8 {
        let Some((id, inst)) = at.map(|id| (id, text.inst(id))) else { break };
        let next = text.address(id) + inst.size();
        at = match (inst.op(), inst.distance()) {
            _ if inst.hwreg() == Some(HwReg::REPLAY_MODE) => return true,
            (Op::S_BRANCH, Some(distance)) => text.id(next.offset(distance)),
            (Op::V_NOP, _) => text.id(next),
            _ if STACK_POINTERS.contains(&inst.operand(Field::Sdst).sgpr()) => text.id(next),
            _ => None,
        };
    }
    leads_to_prologue(text, entry)
}

/// Like [`has_prologue`], also by way of the branch that a compiled function leaves behind when it moves.
pub fn leads_to_prologue(text: &Text, id: InstId) -> bool {
    let veneer = text.insts(id..id + 4).next().filter(|it| it.1.op() == Op::S_BRANCH);
    let target = veneer.and_then(|it| text.id((text.address(id) + 4).offset(it.1.distance()?)));
    has_prologue(text, target.unwrap_or(id))
}

/// Like [`has_prologue`], for an address that may carry a tag in its low bits.
pub fn has_prologue_untagged(text: &Text, id: InstId) -> bool {
    has_prologue(text, InstId(id.0 & !3))
}
