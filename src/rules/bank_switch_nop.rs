//! On both steppings an `s_set_vgpr_msb` directly after a write to MODE may be lost.
//!
//! ```text
//! s_setreg_b32 hwreg(MODE, 0, 4), s0      s_setreg_b32 hwreg(MODE, 0, 4), s0
//! s_set_vgpr_msb 0x41                 ->  s_nop 0
//!                                         s_set_vgpr_msb 0x41
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "bank-switch-nop",
    summary: "parts a write to MODE from a bank switch after it",
    trigger: Trigger::Ops(&[Op::S_SETREG_B32, Op::S_SETREG_IMM32_B32]),
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    match site.inst.writes_mode() && site.next().is_some_and(|next| next.op() == Op::S_SET_VGPR_MSB)
    {
        true => Patch::after(Inst::sopp(Op::S_NOP, 0)).into(),
        false => Outcome::NoMatch,
    }
}
