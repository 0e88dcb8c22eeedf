//! On both steppings at most 11 tensor operations may be in flight.
//!
//! ```text
//! tensor_load_to_lds s[0:3], s[4:11]  ->  s_wait_tensorcnt 0xa    ; where it can be the twelfth
//!                                         tensor_load_to_lds s[0:3], s[4:11]
//! ```

use super::{Rule, Trigger};
use crate::analysis::MAX_TENSOR_OPS;
use crate::inst::Op;
use crate::patch::{Need, Outcome, Patch, Site, Step};

pub static RULE: Rule = Rule {
    id: "tensor-count-wait",
    summary: "keeps at most 11 tensor operations in flight",
    trigger: Trigger::Ops(&[Op::TENSOR_LOAD_TO_LDS, Op::TENSOR_STORE_FROM_LDS]),
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    match site.is_crowded() {
        true => Patch::before([Step::Need(Need::TensorOps(MAX_TENSOR_OPS - 1))]).into(),
        false => Outcome::NoMatch,
    }
}
