//! A clause promises an unbroken run of one kind of instruction, which patches can break.
//! It only groups instructions for issue, so dropping it changes no result.
//!
//! ```text
//! s_clause 0x3  ->  s_nop 0
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "clause-nop",
    summary: "turns s_clause into s_nop",
    trigger: Trigger::Ops(&[Op::S_CLAUSE]),
    modes: &[("on", apply)],
};

fn apply(_: &Site) -> Outcome {
    Patch::replace([Inst::sopp(Op::S_NOP, 0)]).into()
}
