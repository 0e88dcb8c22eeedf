//! A scale prefix has an unused third source, which must name v0. The sequencer takes any other
//! value for a scalar register and stalls on it.
//!
//! ```text
//! CC350000 0003B1E0 ...  ->  CC350000 0403B1E0 ...
//! ```

use super::{Rule, Trigger};
use crate::inst::Op;
use crate::patch::{Outcome, Site};

/// The 32-row forms get new prefixes when they are split.
pub static RULE: Rule = Rule {
    id: "wmma-scale-src2",
    summary: "sets the unused source of each scale prefix to v0",
    trigger: Trigger::Ops(&[
        Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4,
        Op::V_WMMA_SCALE16_F32_16X16X128_F8F6F4,
    ]),
    modes: &[("on", apply)],
};

const PREFIX_SRC2: u128 = 0x1ff << 50;

fn apply(site: &Site) -> Outcome {
    match site.inst.with_usual_filler(PREFIX_SRC2) {
        Ok(same) if same == site.inst => Outcome::NoMatch,
        changed => changed.into(),
    }
}
