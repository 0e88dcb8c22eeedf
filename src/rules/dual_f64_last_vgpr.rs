//! On both steppings, a dual instruction whose first half is f64 misreads the wave's last VGPR in
//! its second half. Either fix, a split or a larger allocation, could cost speed, so we only warn.

use super::{Rule, Trigger};
use crate::inst::Op;
use crate::patch::{Outcome, Patch, PatchKind, Site, Vgprs, Warning};

pub static RULE: Rule = Rule {
    id: "dual-f64-last-vgpr",
    summary: "warns of a dual f64 instruction that reads the wave's last VGPR",
    trigger: Trigger::Ops(&[
        Op::V_DUAL_FMA_F64,
        Op::V_DUAL_ADD_F64,
        Op::V_DUAL_MUL_F64,
        Op::V_DUAL_MAX_NUM_F64,
        Op::V_DUAL_MIN_NUM_F64,
    ]),
    modes: &[("warn", warn)],
};

static MISREADS: Warning = Warning {
    text: "on either stepping the second half may misread the wave's last VGPR; give the kernel more VGPRs, or do not pair the two",
    once_per_function: false,
};

fn warn(site: &Site) -> Outcome {
    const GRANULE: usize = 16;
    let (smallest, largest) = site.budget().allocated_vgprs;
    let lasts = (smallest.next_multiple_of(GRANULE as u16)..=largest)
        .step_by(GRANULE)
        .map(|end| Vgprs::physical(end - 1, 1));
    match site.partner_inputs().any(|input| lasts.clone().any(|last| last.may_overlap(input))) {
        true => Patch::from(PatchKind::Keep).warn(&MISREADS).into(),
        false => Outcome::NoMatch,
    }
}
