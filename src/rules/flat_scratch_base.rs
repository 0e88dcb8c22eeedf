//! On B0 either `src_flat_scratch_base` selector, read as 64 bits, gives the whole base. On A0
//! only the scalar unit is known to read it so, and only through the low selector.
//!
//! ```text
//! v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[4:5]  ->  s_mov_b64 s[40:41], src_flat_scratch_base_lo
//!                                                            v_add_nc_u64 v[2:3], s[40:41], v[4:5]
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Operand, ScalarSet, Sgpr};
use crate::patch::{Arg, Need, Outcome, Patch, Reason, Site, emit};

pub static RULE: Rule = Rule {
    id: "flat-scratch-base",
    summary: "reads the 64-bit flat scratch base through the scalar unit",
    trigger: Trigger::ScratchBase,
    modes: &[("on", apply)],
};

fn apply(site: &Site) -> Outcome {
    let inst = &site.inst;
    let is_vector = inst.info().class.is_vector_alu();
    let is_faulty = |value| {
        value == Operand::SCRATCH_BASE_HI || (is_vector && value == Operand::SCRATCH_BASE_LO)
    };
    let faulty = inst.operands().filter(|&(info, value)| inst.width(info) == 2 && is_faulty(value));
    let fields: Vec<_> = faulty.map(|(info, _)| info.field).collect();
    match fields[..] {
        [] => Outcome::NoMatch,
        _ if is_vector => through_sgprs(site, &fields).into(),
        _ => fields
            .iter()
            .try_fold(*inst, |inst, &field| inst.with_operand(field, Operand::SCRATCH_BASE_LO))
            .into(),
    }
}

fn through_sgprs(site: &Site, fields: &[Field]) -> Result<Patch, Reason> {
    let mut code = site.sequence();
    let base = code.borrow_sgprs(2)?;
    // The hardware confuses the base with these two while a write to them is under way.
    if site.may_be_used(ScalarSet::of(Sgpr(102), 2)) {
        code.need(Need::Scalars);
    }
    emit!(code, S_MOV_B64, base, Operand::SCRATCH_BASE_LO);
    let changes: Vec<_> = fields.iter().map(|&field| (field, Arg::from(base))).collect();
    code.emit_variant(site.inst, &changes);
    code.finish()
}
