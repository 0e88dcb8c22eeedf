//! A write to MODE needs two `v_nop` directly before it. No other instruction counts.
//!
//! ```text
//! s_setreg_imm32_b32 hwreg(MODE, 25, 1), 1  ->  v_nop
//!                                               v_nop
//!                                               s_setreg_imm32_b32 hwreg(MODE, 25, 1), 1
//! ```

use super::{Rule, Trigger};
use crate::inst::{HwReg, Inst, Op};
use crate::patch::{Change, Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "setreg-mode-nops",
    summary: "puts two v_nop before each write to MODE",
    trigger: Trigger::Ops(&[Op::S_SETREG_B32, Op::S_SETREG_IMM32_B32]),
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    if site.inst.hwreg().is_none_or(|register| register.id != HwReg::MODE) {
        return Outcome::NoMatch;
    }
    let is_nop = |inst: &Inst| matches!(inst.op(), Op::V_NOP | Op::V_NOP_VOP3);
    // A lone `v_nop` joins the patch, or a branch to a trampoline would come between the two.
    let absorbed = match site.before().take(2).take_while(is_nop).count() {
        2 => return Outcome::NoMatch,
        1 if !site.may_be_jumped_to() => 1,
        _ => 0,
    };
    Patch::from(Change::Replace { absorbed, code: vec![Inst::v_nop(), Inst::v_nop(), site.inst] })
        .into()
}
