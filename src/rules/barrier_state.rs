//! `s_get_barrier_state` is said to differ on A0, but not how. It is kept, with a warning.

use super::{Rule, Trigger};
use crate::inst::Op;
use crate::patch::{Outcome, Patch, PatchKind, Site, Warning};

pub static RULE: Rule = Rule {
    id: "barrier-state",
    summary: "warns of s_get_barrier_state, which has no known fix",
    trigger: Trigger::Ops(&[Op::S_GET_BARRIER_STATE]),
    modes: &[("warn", warn)],
};

static MAY_DIFFER: Warning = Warning {
    text: "s_get_barrier_state may give another result on A0; no fix is known, and it was kept",
    once_per_function: false,
};

fn warn(_: &Site) -> Outcome {
    Patch::from(PatchKind::Keep).warn(&MAY_DIFFER).into()
}
