//! A write to MODE needs two `v_nop` directly before it. No other instruction counts.
//!
//! ```text
//! s_setreg_imm32_b32 hwreg(MODE, 25, 1), 1  ->  v_nop
//!                                               v_nop
//!                                               s_setreg_imm32_b32 hwreg(MODE, 25, 1), 1
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "setreg-mode-nops",
    summary: "puts two v_nop before each write to MODE",
    trigger: Trigger::Ops(&[Op::S_SETREG_B32, Op::S_SETREG_IMM32_B32]),
    modes: &[("on", always), ("after-vector-ops", after_vector_ops)],
};

const NOPS: usize = 2;
/// Bounds the look back to a kernel's entry.
const LONGEST_PREFIX: usize = 8;

fn always(site: &Site) -> Outcome {
    match site.inst.writes_mode().then(|| NOPS - site.count_before(NOPS, |_, inst| inst.is_v_nop()))
    {
        None | Some(0) => Outcome::NoMatch,
        Some(missing) => Patch::before(std::iter::repeat_n(Inst::v_nop(), missing)).into(),
    }
}

/// Behind an entry prefix no vector operation can be under way. Without one the pad stays, since it
/// is also the wave's harmless first vector operation.
fn after_vector_ops(site: &Site) -> Outcome {
    let Some(earlier) = site.count_since_launch(LONGEST_PREFIX) else { return always(site) };
    let mut has_prefix = false;
    let quiet = site.count_before(earlier, |_, inst| {
        has_prefix |= inst.is_v_nop();
        inst.is_v_nop() || !inst.info().class.is_vector_alu()
    });
    if has_prefix && quiet == earlier { Outcome::NoMatch } else { always(site) }
}
