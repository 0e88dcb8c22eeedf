//! `s_add_pc_i64` can corrupt another wave's scalar registers. LLVM 22 uses it for long branches.
//!
//! ```text
//! s_add_pc_i64 0x30000  ->  s_get_pc_i64 s[40:41]
//!                           s_add_nc_u64 s[40:41], s[40:41], <up to the same target>
//!                           s_set_pc_i64 s[40:41]
//! ```
//!
//! It becomes an `s_branch` if one reaches, and also where no pair is spare; islands then carry it.

use super::{Rule, Trigger};
use crate::inst::{Field, Op, Operand};
use crate::patch::{INVALID_OPERAND, Label, Patch, Reason, Site, emit};

pub static RULE: Rule = Rule {
    id: "add-pc",
    summary: "replaces s_add_pc_i64 by a branch or a jump",
    trigger: Trigger::Ops(&[Op::S_ADD_PC_I64]),
    modes: &[("on", |site| replace(site).into())],
};

fn replace(site: &Site) -> Result<Patch, Reason> {
    let (mut code, distance) = (site.sequence(), site.inst.operand(Field::Src0));
    let (pair, label) = match site.target().filter(|_| distance.sgpr().is_none()) {
        Some((target, is_near)) => match if is_near { None } else { code.spare_sgprs(2) } {
            Some(pair) => (pair, Label::AddressOf(target)),
            None => {
                emit!(code, S_BRANCH, Operand::Imm(0));
                code.aim(Label::Branch(target));
                return code.finish();
            }
        },
        None if distance.sgpr().is_some() => (code.borrow_sgprs(2)?, Label::OldReturn),
        None => return Err(INVALID_OPERAND),
    };
    emit!(code, S_GET_PC_I64, pair);
    emit!(code, S_ADD_NC_U64, pair, pair, Operand::Literal64(0));
    code.aim(label);
    if label == Label::OldReturn {
        emit!(code, S_ADD_NC_U64, pair, pair, distance);
    }
    emit!(code, S_SET_PC_I64, pair);
    code.finish()
}
