//! On gfx12.5 a wave's first vector memory instruction must not be in a clause, so a kernel can be
//! made to start with a harmless one. Its first vector ALU instruction must be harmless too.

use crate::analysis::Analysis;
use crate::inst::{Field, Inst, Modifier, Op, Operand, Sgpr, Unencodable};
use crate::patch::Edits;
use crate::program::InstId;

/// A pair that no launch initialises. A stub's far jump uses it too.
pub const PAIR: Sgpr = Sgpr(64);
pub const SIZE: u32 = 20;

pub fn code() -> Result<[Inst; 3], Unencodable> {
    const SCOPE_SE: u32 = 1;
    let prefetch =
        Inst::new(Op::GLOBAL_PREFETCH_B8, &[Operand::Vector { number: 0, count: 1 }, PAIR.into()])?;
    let clear = Inst::new(Op::S_MOV_B64, &[PAIR.into(), 0.into()])?;
    Ok([clear, Inst::v_nop(), prefetch.with_modifier(Modifier::Scope, SCOPE_SE)?])
}

/// Whether `code` starts with one of the prefixes that AMD's tools have used. The prefetch with no
/// base register does not count: it faults on hardware.
pub fn is_present(mut code: &[u8]) -> bool {
    let mut next = || {
        let inst = Inst::decode(code)?;
        code = &code[inst.size() as usize..];
        Some(inst.op()).filter(|_| {
            inst.op() != Op::GLOBAL_PREFETCH_B8
                || inst.operand(Field::Saddr).sgpr() != Some(Sgpr::NULL)
        })
    };
    matches!(
        [next(), next(), next()],
        [Some(Op::GLOBAL_WB | Op::GLOBAL_PREFETCH_B8), Some(Op::V_NOP), _]
            | [Some(Op::S_MOV_B64), Some(Op::V_NOP), Some(Op::GLOBAL_PREFETCH_B8)]
    )
}

/// Whether the first vector ALU instruction after `entry`, with the edits, may be a harmful one.
/// Only `v_nop` is known not to be.
pub fn may_start_badly(analysis: &Analysis, edits: &Edits, entry: InstId) -> bool {
    let end = analysis.function.run_at(entry).map_or(entry, |run| run.end);
    let line =
        analysis.text().insts(entry..end).take_while(|(_, inst)| inst.info().flow.continues());
    let mut firsts = line.filter_map(|(id, inst)| match edits.get(id) {
        Some(edit) => {
            edit.code.iter().map(|line| line.inst).find(|it| it.info().class.is_vector_alu())
        }
        None => inst.info().class.is_vector_alu().then_some(inst),
    });
    firsts.next().is_some_and(|first| !first.is_v_nop())
}
