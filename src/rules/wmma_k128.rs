//! A0 has no K=128 WMMA on fp8 or bf8. The lower register halves of A and B hold the first 64
//! values of K, so two K=64 instructions give the same sum, in another order.
//!
//! ```text
//! v_wmma_f32_16x16x128_fp8_bf8 v[40:47], v[0:15], v[16:31], v[48:55]
//! ->
//! v_wmma_f32_16x16x64_fp8_bf8 v[40:47], v[0:7], v[16:23], v[48:55]
//! v_wmma_f32_16x16x64_fp8_bf8 v[40:47], v[8:15], v[24:31], v[40:47]
//! ```
//!
//! Mode `scaled`, and any site that cannot be split, use one scaled instruction instead.

use super::matrix::{NEUTRAL_SCALE, Product, format};
use super::{Rule, Trigger, twin};
use crate::inst::{HwReg, Modifier, Op, Operand};
use crate::patch::{Arg, Need, Patch, Reason, Sequence, Site, Vgprs, Warning, emit};

pub static RULE: Rule = Rule {
    id: "wmma-k128",
    summary: "splits K=128 fp8/bf8 WMMAs in two, which changes the order of summation",
    trigger: Trigger::Ops(&K128),
    modes: &[
        ("split", |site| split(site).or_else(|_| scaled(site)).into()),
        ("scaled", |site| scaled(site).into()),
    ],
};

const K128: [Op; 8] = [
    Op::V_WMMA_F32_16X16X128_FP8_FP8,
    Op::V_WMMA_F32_16X16X128_FP8_BF8,
    Op::V_WMMA_F32_16X16X128_BF8_FP8,
    Op::V_WMMA_F32_16X16X128_BF8_BF8,
    Op::V_WMMA_F16_16X16X128_FP8_FP8,
    Op::V_WMMA_F16_16X16X128_FP8_BF8,
    Op::V_WMMA_F16_16X16X128_BF8_FP8,
    Op::V_WMMA_F16_16X16X128_BF8_BF8,
];

const K64: [Op; 8] = [
    Op::V_WMMA_F32_16X16X64_FP8_FP8,
    Op::V_WMMA_F32_16X16X64_FP8_BF8,
    Op::V_WMMA_F32_16X16X64_BF8_FP8,
    Op::V_WMMA_F32_16X16X64_BF8_BF8,
    Op::V_WMMA_F16_16X16X64_FP8_FP8,
    Op::V_WMMA_F16_16X16X64_FP8_BF8,
    Op::V_WMMA_F16_16X16X64_BF8_FP8,
    Op::V_WMMA_F16_16X16X64_BF8_BF8,
];

const F32_RESULT_VGPRS: u8 = 8;

const OVERLAP: Reason = Reason::recompile("the first half would overwrite an input of the second");

static ROUNDED_TWICE: Warning = Warning {
    text: "a split WMMA with an f16 result rounds twice and can overflow midway; mode `scaled` avoids that",
    once_per_function: true,
};

fn split(site: &Site) -> Result<Patch, Reason> {
    let whole = Product::at(site)?;
    let (d, [a_low, a_high], [b_low, b_high]) = (whole.d, whole.a.halves(), whole.b.halves());
    if d.may_overlap(a_high) || d.may_overlap(b_high) {
        return Err(OVERLAP);
    }
    let (op, mut code) = (twin(site.inst.op(), &K128, K64), site.sequence());
    code.emit(op, &Product { a: a_low, b: b_low, ..whole }.args(), &whole.c_modifiers);
    code.emit(op, &[d, a_high, b_high, d].map(Arg::from), &[]);
    code.finish()
        .map(|patch| if d.count == F32_RESULT_VGPRS { patch } else { patch.warn(&ROUNDED_TWICE) })
}

fn scaled(site: &Site) -> Result<Patch, Reason> {
    let (product, mut code) = (Product::at(site)?, site.sequence());
    if product.d.count == F32_RESULT_VGPRS {
        emit_scaled(site, &mut code, product);
    } else {
        through_f32(site, &mut code, product)?;
    }
    code.finish()
}

fn emit_scaled(site: &Site, code: &mut Sequence, product: Product) {
    let index = K128.iter().position(|&op| op == site.inst.op()).unwrap_or_default();
    let [a, b] =
        [index & 2, index & 1].map(|is_bf8| if is_bf8 == 0 { format::FP8 } else { format::BF8 });
    let modifiers = [[(Modifier::MatrixAFmt, a), (Modifier::MatrixBFmt, b)], product.c_modifiers];
    let args = [&product.args()[..], &[NEUTRAL_SCALE.into(); 2]].concat();
    code.emit(Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4, &args, modifiers.as_flattened());
}

/// The scaled instruction has only an f32 result: widen C, multiply, and round once.
fn through_f32(site: &Site, code: &mut Sequence, product: Product) -> Result<(), Reason> {
    const FLOAT_MODES_AND_BANKS: HwReg = HwReg { id: HwReg::MODE, offset: 0, size: 20 };
    const KEEP_ALL_DENORMALS: u32 = 0xf;
    // MODE is read first, while it still holds the site's banks.
    let (sums, mode, overflow) =
        (code.borrow_vgprs(F32_RESULT_VGPRS)?, code.borrow_sgprs(1)?, code.borrow_sgprs(1)?);
    code.need(Need::SiteBanks);
    emit!(code, S_GETREG_B32, mode, FLOAT_MODES_AND_BANKS);
    emit!(code, S_GETREG_B32, overflow, HwReg::FP16_OVERFLOW);
    // A WMMA keeps denormals whatever MODE says; the conversions do not.
    emit!(code, S_DENORM_MODE, Operand::Imm(KEEP_ALL_DENORMALS));

    let c = widen(code, product.c, sums);
    emit_scaled(site, code, Product { d: sums, c, ..product });
    code.need(Need::VectorResults);

    // With FP16_OVFL a WMMA saturates, infinities too, whereas the pack would keep those.
    const INFINITY: i32 = f32::INFINITY.to_bits() as i32;
    const LARGEST_F16: i32 = 65504_f32.to_bits() as i32;
    let (upper, lower) = (product.d.at(0), product.d.at(1));
    emit!(code, S_MUL_I32, overflow, overflow, LARGEST_F16 - INFINITY);
    emit!(code, V_ADD_NC_U32_E64, upper, overflow, INFINITY);
    emit!(code, V_OR_B32_E32, lower, i32::MIN, upper);
    for sum in (0..sums.count).map(|index| sums.at(index)) {
        emit!(code, V_MINIMUM_F32, sum, sum, upper);
        emit!(code, V_MAXIMUM_F32, sum, sum, lower);
    }
    for index in 0..product.d.count {
        emit!(
            code,
            V_CVT_PK_F16_F32,
            product.d.at(index),
            sums.at(2 * index),
            sums.at(2 * index + 1)
        );
    }
    code.restore_mode(FLOAT_MODES_AND_BANKS, mode);
    Ok(())
}

/// C as f32 values: in `sums`, or a constant that means the same in both types.
fn widen(code: &mut Sequence, c: Arg, sums: Vgprs) -> Arg {
    if let Arg::Other(Operand::Int(0) | Operand::Special(240..=247)) = c {
        return c;
    }
    for index in 0..sums.count {
        match c {
            Arg::Vgprs(c) => {
                emit!(code, V_CVT_F32_F16_E64, sums.at(index), c.at(index / 2); OpSel = u32::from(index % 2))
            }
            constant => emit!(code, V_CVT_F32_F16_E32, sums.at(index), constant),
        }
    }
    code.need(Need::OwnVectorResults);
    sums.into()
}
