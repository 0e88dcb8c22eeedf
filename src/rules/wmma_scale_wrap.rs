//! After a trap at an `f8f6f4` WMMA, A0's handler steps back to its scale prefix, so it must have one.
//!
//! ```text
//! v_wmma_f32_16x16x128_f8f6f4 D, A, B, C  ->  v_wmma_scale_f32_16x16x128_f8f6f4 D, A, B, C, 0, 0
//! ```

use super::matrix::{NEUTRAL_SCALE, Product};
use super::{Rule, Trigger};
use crate::inst::{Field, Op};
use crate::patch::{Patch, Reason, Site};

pub static RULE: Rule = Rule {
    id: "wmma-scale-wrap",
    summary: "gives each unscaled f8f6f4 WMMA a scale prefix of 1.0",
    trigger: Trigger::Ops(&[Op::V_WMMA_F32_16X16X128_F8F6F4]),
    modes: &[("on", |site| wrap(site).into())],
};

fn wrap(site: &Site) -> Result<Patch, Reason> {
    Product::at(site)?;
    let scaled = site.inst.with_prefix_of(Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4)?;
    let neutral = NEUTRAL_SCALE.into();
    Ok(Patch::replace(
        scaled.with_operand(Field::ScaleA, neutral)?.with_operand(Field::ScaleB, neutral)?,
    ))
}
