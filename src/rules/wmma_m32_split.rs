//! A0 has no 32-row fp4 WMMA. Rows are independent, so two 16-row instructions are exact.
//!
//! ```text
//! v_wmma_scale_f32_32x16x128_f4 v[32:47], v[0:15], v[16:23], v[48:63], v70, v71
//! ->  ; both with the formats FP4
//! v_wmma_scale_f32_16x16x128_f8f6f4 v[32:39], v[0:7], v[16:23], v[48:55], v70, v71
//! v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[8:15], v[16:23], v[56:63], v70, v71 matrix_a_scale:ROW1
//! ```

use super::matrix::{NEUTRAL_SCALE, Product, format};
use super::{Rule, Trigger};
use crate::inst::{Field, Modifier, Op};
use crate::patch::{Arg, Patch, Reason, Sequence, Site, emit};

pub static RULE: Rule = Rule {
    id: "wmma-m32-split",
    summary: "splits 32-row fp4 WMMAs into two of 16 rows",
    trigger: Trigger::Ops(&[
        Op::V_WMMA_F32_32X16X128_F4,
        Op::V_WMMA_SCALE_F32_32X16X128_F4,
        Op::V_WMMA_SCALE16_F32_32X16X128_F4,
    ]),
    modes: &[("on", |site| split(site).into())],
};

#[derive(Clone, Copy)]
struct HalfProduct {
    product: Product,
    scales: [Arg; 2],
    /// 0 or 1. The upper rows find their scales in the upper lanes.
    row: u32,
}

fn split(site: &Site) -> Result<Patch, Reason> {
    let (whole, scales) = (Product::at(site)?, scales(site));
    let [lower, upper] = [0, 1].map(|row| {
        let c = whole.c.vgprs().map_or(whole.c, |c| c.halves()[row].into());
        HalfProduct {
            product: Product { d: whole.d.halves()[row], a: whole.a.halves()[row], c, ..whole },
            scales,
            row: row as u32,
        }
    });
    let mut code = site.sequence();
    if !lower.destroys_input_of(&upper) {
        [lower, upper].iter().for_each(|half| half.emit(site, &mut code));
    } else if !upper.destroys_input_of(&lower) {
        [upper, lower].iter().for_each(|half| half.emit(site, &mut code));
    } else {
        let held = code.borrow_vgprs(lower.product.d.count)?;
        HalfProduct { product: Product { d: held, ..lower.product }, ..lower }
            .emit(site, &mut code);
        upper.emit(site, &mut code);
        (0..held.count).for_each(|index| {
            emit!(code, V_MOV_B32_E32, lower.product.d.at(index), held.at(index))
        });
    }
    code.finish()
}

fn scales(site: &Site) -> [Arg; 2] {
    let is_scaled = site.inst.op() != Op::V_WMMA_F32_32X16X128_F4;
    [Field::ScaleA, Field::ScaleB]
        .map(|field| if is_scaled { site.arg(field) } else { NEUTRAL_SCALE.into() })
}

impl HalfProduct {
    fn destroys_input_of(&self, other: &HalfProduct) -> bool {
        let inputs = other.product.args().into_iter().skip(1).chain(self.scales);
        inputs.filter_map(Arg::vgprs).any(|input| self.product.d.may_overlap(input))
    }

    fn emit(&self, site: &Site, code: &mut Sequence) {
        let (op, row) = match site.inst.op() {
            Op::V_WMMA_SCALE16_F32_32X16X128_F4 => {
                (Op::V_WMMA_SCALE16_F32_16X16X128_F8F6F4, self.row)
            }
            Op::V_WMMA_SCALE_F32_32X16X128_F4 => (Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4, self.row),
            _ => (Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4, 0),
        };
        let kept = |id| (id, site.inst.modifier(id));
        let ([d, a, b, c], [a_scale, b_scale]) = (self.product.args(), self.scales);
        let modifiers = [
            (Modifier::MatrixAFmt, format::FP4),
            (Modifier::MatrixBFmt, format::FP4),
            (Modifier::MatrixAScale, row),
            kept(Modifier::MatrixBScale),
            kept(Modifier::MatrixAScaleFmt),
            kept(Modifier::MatrixBScaleFmt),
            self.product.c_modifiers[0],
            self.product.c_modifiers[1],
        ];
        code.emit(op, &[d, a, b, c, a_scale, b_scale], &modifiers);
    }
}
