//! What A0 demands of neighbouring instructions, checked on every path of the rewritten code.

use super::banks::written_mode_bits;
use super::counterpart::is_v_nop;
use super::graph::{Graph, Located, is_call};
use super::registers::{Vectors, vectors};
use crate::address::Address;
use crate::inst::{Class, Field, Flow, Inst, LDS_DMA, Modifier, Op};
use std::collections::HashSet;

/// The trap after which a wave does not go on.
const ABORT: u16 = 2;

/// What is wrong, and the instruction that comes too early if it is another one.
pub type Hazard = (String, Option<Address>);

pub fn check(graph: &Graph, at: Address, inst: &Inst) -> Option<Hazard> {
    if inst.info().class.is_matrix() {
        return early_dependent(graph, at, inst);
    }
    written_mode_bits(inst)?;
    let nop_before =
        |at| graph.sole_previous(at).filter(|(_, inst)| is_v_nop(inst)).map(|(at, _)| at);
    let is_padded = nop_before(at).and_then(nop_before).is_some();
    (!is_padded).then(|| ("this write to MODE does not directly follow two v_nop".into(), None))
}

/// The vector ALU slots that must pass before a dependent matrix instruction. Any other vector
/// instruction needs one fewer.
fn slots_needed(inst: &Inst) -> u8 {
    const WIDEST_8_BIT_FORMAT: u32 = 1;
    let info = inst.info();
    let is_8_bit = |id| info.modifier(id).is_some() && inst.modifier(id) <= WIDEST_8_BIT_FORMAT;
    let takes_16_cycles = info.mnemonic.contains("_iu")
        || is_8_bit(Modifier::MatrixAFmt)
        || is_8_bit(Modifier::MatrixBFmt);
    match (info.class, takes_16_cycles) {
        // The ordinary vector ALU runs this one, with its usual interlocks.
        _ if inst.op() == Op::V_WMMA_F32_16X16X4_F32 => 0,
        (Class::Swmmac, false) => 3,
        (Class::Swmmac, true) | (_, false) => 5,
        (_, true) => 9,
    }
}

/// Whether `later` may touch what the matrix instruction with `operands` is still using.
fn depends(graph: &Graph, at: Address, later: &Inst, operands: &[Vectors]) -> bool {
    let info = later.info();
    if !info.class.is_vector_alu() && info.flags & LDS_DMA == 0 {
        return false;
    }
    vectors(later, graph.context(at).banks).any(|own| {
        operands.iter().filter(|theirs| theirs.overlaps(&own)).any(|theirs| {
            let is_result = theirs.info.field == Field::Vdst;
            match (info.class, own.info.field) {
                // Accumulation is interlocked.
                (Class::Wmma, Field::Vdst | Field::Src2) | (Class::Swmmac, Field::Vdst) => false,
                (Class::Wmma | Class::Swmmac, _) => is_result,
                _ => is_result || own.info.access.writes(),
            }
        })
    })
}

fn early_dependent(graph: &Graph, start: Address, matrix: &Inst) -> Option<Hazard> {
    let operands: Vec<_> = vectors(matrix, graph.context(start).banks).collect();
    let most = slots_needed(matrix);
    let (mut work, mut seen) = (vec![(start + matrix.size(), 0)], HashSet::new());
    while let Some((at, slots)) = work.pop() {
        let Some(inst) = graph.inst(at).filter(|_| slots < most) else { continue };
        let class = inst.info().class;
        let needed = most - u8::from(!class.is_matrix());
        if slots < needed && depends(graph, at, &inst, &operands) {
            let text = format!(
                "the instruction at {at:?} depends on this matrix instruction and can follow it \
                 after {slots} vector ALU slots; A0 needs {needed}"
            );
            return Some((text, Some(at)));
        }
        let slots = slots + u8::from(class.is_vector_alu());
        if inst.info().flow == Flow::Next {
            let aborts = inst.op() == Op::S_TRAP && inst.simm16() == ABORT;
            work.extend((!aborts).then_some((at + inst.size(), slots)));
            continue;
        }
        let mut next = graph.callees(at, &inst);
        if graph.is_open_jump(at, &inst) {
            next.extend(graph.return_points(at));
        } else if !is_call(&inst) || next.is_empty() {
            next.extend(graph.successors(at, &inst));
        }
        work.extend(next.into_iter().map(|at| (at, slots)).filter(|&step| seen.insert(step)));
    }
    None
}

/// A reuse hint promises that the matrix instruction beside it is of the same kind. Returns one that
/// is in or next to `code`, if that has another opcode than `original`.
pub fn stale_reuse_hint(graph: &Graph, original: &Inst, code: &[Located]) -> Option<Located> {
    let is_matrix = |inst: &Inst| inst.info().class.is_matrix();
    let converted = code.iter().filter(|(_, inst)| is_matrix(inst) && inst.op() != original.op());
    for &(start, _) in converted {
        for is_forward in [true, false] {
            let (mut work, mut seen) = (vec![start], HashSet::from([start]));
            while let Some(at) = work.pop() {
                let Some(inst) = graph.inst(at) else { continue };
                if (inst.modifier(Modifier::MatrixAReuse) | inst.modifier(Modifier::MatrixBReuse))
                    != 0
                {
                    return Some((at, inst));
                }
                match is_forward {
                    _ if at != start && is_matrix(&inst) => {}
                    true => work.extend(graph.successors(at, &inst).filter(|&at| seen.insert(at))),
                    false => work.extend(graph.predecessors(at).filter(|&at| seen.insert(at))),
                }
            }
        }
    }
    None
}
