//! On both steppings, with XNACK on, `ds_atomic_async_barrier_arrive_b64` may be replayed and so
//! arrive twice. LLVM follows it by an asynchronous load with no lane enabled. We do not know
//! enough of that fix to be certain of ours, so we only warn.

use super::{Rule, Trigger};
use crate::inst::Op;
use crate::patch::{Outcome, Patch, PatchKind, Site, Warning};

pub static RULE: Rule = Rule {
    id: "async-barrier-replay",
    summary: "warns of an asynchronous barrier arrival that may be replayed",
    trigger: Trigger::Ops(&[Op::DS_ATOMIC_ASYNC_BARRIER_ARRIVE_B64]),
    modes: &[("warn", warn)],
};

static MAY_ARRIVE_TWICE: Warning = Warning {
    text: "with XNACK on, either stepping may replay this arrival; run with XNACK off, or use a compiler that works round it",
    once_per_function: true,
};

fn warn(site: &Site) -> Outcome {
    if site.may_replay() {
        Patch::from(PatchKind::Keep).warn(&MAY_ARRIVE_TWICE).into()
    } else {
        Outcome::NoMatch
    }
}
