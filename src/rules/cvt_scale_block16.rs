//! A0 lacks the scaled conversions' modes with one scale for 16 values. Which scale bytes they
//! read is not documented well enough to emulate them, so they are refused.

use super::{Rule, Trigger};
use crate::inst::{Modifier, Op};
use crate::patch::{Outcome, Reason, Site};

pub static RULE: Rule = Rule {
    id: "cvt-scale-block16",
    summary: "refuses scaled conversions with a block size of 16",
    trigger: Trigger::Ops(&CONVERSIONS),
    modes: &[("on", apply)],
};

/// Those from 8-bit floats come first.
const CONVERSIONS: [Op; 15] = [
    Op::V_CVT_SCALE_PK8_F16_FP8,
    Op::V_CVT_SCALE_PK8_BF16_FP8,
    Op::V_CVT_SCALE_PK8_F32_FP8,
    Op::V_CVT_SCALE_PK8_F16_BF8,
    Op::V_CVT_SCALE_PK8_BF16_BF8,
    Op::V_CVT_SCALE_PK8_F32_BF8,
    Op::V_CVT_SCALE_PK8_F16_FP4,
    Op::V_CVT_SCALE_PK8_BF16_FP4,
    Op::V_CVT_SCALE_PK8_F32_FP4,
    Op::V_CVT_SCALE_PK16_F16_FP6,
    Op::V_CVT_SCALE_PK16_BF16_FP6,
    Op::V_CVT_SCALE_PK16_F32_FP6,
    Op::V_CVT_SCALE_PK16_F16_BF6,
    Op::V_CVT_SCALE_PK16_BF16_BF6,
    Op::V_CVT_SCALE_PK16_F32_BF6,
];

const BLOCK_16: Reason = Reason {
    problem: "this scale_sel picks one scale for 16 values, which A0 lacks",
    advice: "use a block size of 32 in the kernel's source",
};

fn apply(site: &Site) -> Outcome {
    let first_block16_mode = if CONVERSIONS[..6].contains(&site.inst.op()) { 8 } else { 4 };
    if site.inst.modifier(Modifier::ScaleSel) < first_block16_mode {
        Outcome::NoMatch
    } else {
        Outcome::Failed(BLOCK_16)
    }
}
