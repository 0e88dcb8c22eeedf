//! On gfx12.5 a wave's first vector memory instruction must not be in a clause, so a kernel can be
//! made to start with a harmless one.

use crate::inst::{Field, Inst, Modifier, Op, Operand, Sgpr, Unencodable};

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
