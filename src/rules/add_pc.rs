//! `s_add_pc_i64` can corrupt another wave's scalar registers. LLVM 22 uses it for long branches.
//!
//! ```text
//! s_add_pc_i64 0x30000  ->  s_branch <the same target, through islands if need be>
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Inst, Op, Operand};
use crate::patch::{INVALID_OPERAND, Outcome, Patch, Reason, Site, emit};

pub static RULE: Rule = Rule {
    id: "add-pc",
    summary: "replaces s_add_pc_i64 by branches",
    trigger: Trigger::Ops(&[Op::S_ADD_PC_I64]),
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    match site.inst.operand(Field::Src0) {
        // Placement aims a branch that stands for a jump at that jump's target.
        Operand::Int(_) | Operand::Literal(_) | Operand::Literal64(_) => {
            Patch::replace([Inst::sopp(Op::S_BRANCH, 0)]).into()
        }
        distance @ Operand::Scalar { .. } => through_pair(site, distance).into(),
        _ => Outcome::Failed(INVALID_OPERAND),
    }
}

fn through_pair(site: &Site, distance: Operand) -> Result<Patch, Reason> {
    let mut code = site.sequence();
    let pair = code.borrow_sgprs(2)?;
    // Placement sets this literal so that the pair holds the address after the original site.
    emit!(code, S_GET_PC_I64, pair);
    emit!(code, S_ADD_NC_U64, pair, pair, Operand::Literal64(0));
    emit!(code, S_ADD_NC_U64, pair, pair, distance);
    emit!(code, S_SET_PC_I64, pair);
    code.finish()
}
