//! On both steppings `v_perm_pk16_*` needs a harmless vector operation directly after it. Only
//! `v_nop` is known to be one.
//!
//! ```text
//! v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]  ->  v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
//!                                               v_nop
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "perm-pk16-nop",
    summary: "puts a v_nop after each v_perm_pk16",
    trigger: Trigger::Ops(&[Op::V_PERM_PK16_B4_U4, Op::V_PERM_PK16_B6_U4, Op::V_PERM_PK16_B8_U4]),
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    if site.is_followed_by(Inst::is_v_nop) {
        Outcome::NoMatch
    } else {
        Patch::after(Inst::v_nop()).into()
    }
}
