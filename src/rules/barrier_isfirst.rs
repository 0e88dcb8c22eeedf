//! `s_barrier_signal_isfirst` tells the first wave to arrive, through SCC. For the cluster barrier
//! A0 may deliver a stale answer; the other barriers work.
//!
//! ```text
//! s_barrier_signal_isfirst -3  ->  s_barrier_signal -3    ; where nothing reads SCC
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Op, Operand, ScalarSet, Sgpr};
use crate::patch::{Outcome, Reason, Site, Warning};

pub static RULE: Rule = Rule {
    id: "barrier-isfirst",
    summary: "drops \"isfirst\" from barrier signals whose answer is not read",
    trigger: Trigger::Ops(&[Op::S_BARRIER_SIGNAL_ISFIRST]),
    modes: &[("unread", where_unread), ("always", always)],
};

const CLUSTER_BARRIER: i32 = -3;

const ANSWER_IS_READ: Reason = Reason {
    problem: "the code reads which wave reached the cluster barrier first, and A0 cannot tell",
    advice: "elect the wave another way; mode `always` of this rule drops the answer, which changes behaviour",
};

static ANSWER_IS_LOST: Warning = Warning {
    text: "SCC is read after this barrier, and no longer tells whether the wave came first",
    once_per_function: false,
};

fn where_unread(site: &Site) -> Outcome {
    match barrier_id(site) {
        Some(_) if !site.is_live_after(ScalarSet::SCC) => plain_signal(site),
        Some(id) if id.as_u32() == Some(CLUSTER_BARRIER as u32) => Outcome::Failed(ANSWER_IS_READ),
        _ => Outcome::NoMatch,
    }
}

fn always(site: &Site) -> Outcome {
    match barrier_id(site) {
        None => Outcome::NoMatch,
        Some(_) if site.is_live_after(ScalarSet::SCC) => plain_signal(site).warn(&ANSWER_IS_LOST),
        Some(_) => plain_signal(site),
    }
}

/// `None` for the M0 form, which can only name the healthy named barriers.
fn barrier_id(site: &Site) -> Option<Operand> {
    Some(site.inst.operand(Field::Src0)).filter(|id| id.sgpr() != Some(Sgpr::M0))
}

fn plain_signal(site: &Site) -> Outcome {
    site.inst.with_op(Op::S_BARRIER_SIGNAL).into()
}
