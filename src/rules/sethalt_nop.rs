//! On A0 a halt just before a scaled WMMA can part it from its scales. Removing a halt takes away
//! a debugging aid, so that is left to the user.
//!
//! ```text
//! s_sethalt 1  ->  s_nop 0    ; mode `on`
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, PatchKind, Site, Warning};

pub static RULE: Rule = Rule {
    id: "sethalt-nop",
    summary: "warns of s_sethalt; turned on, makes it s_nop",
    trigger: Trigger::Ops(&[Op::S_SETHALT]),
    modes: &[("warn", warn), ("on", remove)],
};

static MAY_LOSE_SCALE: Warning = Warning {
    text: "on A0 a halt can make a scaled WMMA lose its scales; mode `on` of this rule removes it",
    once_per_function: false,
};

fn warn(_: &Site) -> Outcome {
    Patch::from(PatchKind::Keep).warn(&MAY_LOSE_SCALE).into()
}

fn remove(_: &Site) -> Outcome {
    Patch::replace(Inst::sopp(Op::S_NOP, 0)).into()
}
