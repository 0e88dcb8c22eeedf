//! What A0 demands of neighbouring instructions.

use super::Hazard;
use super::search::{Cleared, Judgement, Question};
use crate::address::Address;
use crate::inst::{Class, Family, Field, Inst, LDS_DMA, Modifier, Op};
use crate::verify::banks::written_mode_bits;
use crate::verify::counterpart::is_v_nop;
use crate::verify::graph::Graph;
use crate::verify::registers::{Vectors, vectors};

/// The operand code of v0.
const FIRST_VGPR: u32 = 256;

pub fn check(graph: &Graph, at: Address, inst: &Inst, cleared: &mut Cleared) -> Option<Hazard> {
    let is_scaled = matches!(inst.info().family, Family::Scale | Family::Scale16);
    if is_scaled && inst.words().get(1).is_some_and(|word| word >> 18 & 0x1ff != FIRST_VGPR) {
        return Some(("the unused third source of this scale prefix is not v0".into(), None));
    }
    if inst.info().class.is_matrix() {
        return early_dependent(graph, at, inst, cleared);
    }
    written_mode_bits(inst)?;
    let nop_before =
        |at| graph.sole_previous(at).filter(|(_, inst)| is_v_nop(inst)).map(|(at, _)| at);
    let is_padded = nop_before(at).and_then(nop_before).is_some();
    (!is_padded).then(|| ("this write to MODE does not directly follow two v_nop".into(), None))
}

/// The rule goes by a flag of the tables, which must not vouch for itself.
const INTEGER_PRODUCTS: [Op; 8] = [
    Op::V_WMMA_I32_16X16X16_IU8,
    Op::V_WMMA_I32_16X16X16_IU4,
    Op::V_WMMA_I32_16X16X32_IU4,
    Op::V_WMMA_I32_16X16X64_IU8,
    Op::V_SWMMAC_I32_16X16X32_IU8,
    Op::V_SWMMAC_I32_16X16X32_IU4,
    Op::V_SWMMAC_I32_16X16X64_IU4,
    Op::V_SWMMAC_I32_16X16X128_IU8,
];

/// The vector ALU slots that must pass before a dependent matrix instruction. Any other vector
/// instruction needs one fewer.
fn slots_needed(inst: &Inst) -> u8 {
    const WIDEST_8_BIT_FORMAT: u32 = 1;
    let info = inst.info();
    let is_8_bit = |id| info.modifier(id).is_some() && inst.modifier(id) <= WIDEST_8_BIT_FORMAT;
    let takes_16_cycles = INTEGER_PRODUCTS.contains(&inst.op())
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

fn early_dependent(
    graph: &Graph,
    start: Address,
    matrix: &Inst,
    cleared: &mut Cleared,
) -> Option<Hazard> {
    let operands: Vec<_> = vectors(matrix, graph.context(start).banks).collect();
    let most = slots_needed(matrix);
    let needed = |inst: &Inst| most.saturating_sub((!inst.info().class.is_matrix()).into());
    let judge = |at, inst: &Inst, slots| match () {
        _ if slots >= most => Judgement::Safe,
        _ if slots < needed(inst) && depends(graph, at, inst, &operands) => Judgement::Found,
        _ => Judgement::GoOn(slots + u8::from(inst.info().class.is_vector_alu())),
    };
    let search = cleared.ask(Question::Spacing { slots: most }, &operands);
    let (at, slots) = search.after(graph, &(start, *matrix), judge)?;
    let text = format!(
        "the instruction at {at:?} depends on this matrix instruction and can follow it after \
         {slots} vector ALU slots; A0 needs {}",
        needed(&graph.inst(at)?)
    );
    Some((text, Some(at)))
}
