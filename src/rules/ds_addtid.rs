//! The `addtid` LDS operations address M0 + 4 * lane + offset. A0 uses only 16 bits of M0, where
//! LDS needs 20.
//!
//! ```text
//! ds_store_addtid_b32 v7 offset:64  ->  v_mbcnt_lo_u32_b32 v30, -1, 0
//!                                       v_lshl_add_u32 v30, v30, 2, m0
//!                                       v_and_b32 v30, 0xfffff, v30
//!                                       ds_store_b32 v30, v7 offset:64
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Modifier, Op, Sgpr};
use crate::patch::{Need, Patch, Reason, Sequence, Site, Vgprs, emit};

pub static RULE: Rule = Rule {
    id: "ds-addtid",
    summary: "computes the address of ds_load_addtid and ds_store_addtid in a VGPR",
    trigger: Trigger::Ops(&[Op::DS_LOAD_ADDTID_B32, Op::DS_STORE_ADDTID_B32]),
    modes: &[("on", |site| expand(site).into())],
};

fn expand(site: &Site) -> Result<Patch, Reason> {
    let (mut code, offset) = (site.sequence().lanewise(), site.inst.modifier(Modifier::Offset));
    if site.inst.op() == Op::DS_LOAD_ADDTID_B32 {
        let result = site.vgprs(Field::Vdst)?;
        // An older LDS load into this register needed no wait before another one.
        code.need(Need::Lds);
        compute_address(&mut code, result);
        emit!(code, DS_LOAD_B32, result, result; Offset = offset);
    } else {
        let address = code.borrow_vgprs(1)?;
        compute_address(&mut code, address);
        emit!(code, DS_STORE_B32, address, site.arg(Field::Data0); Offset = offset);
    }
    code.finish()
}

fn compute_address(code: &mut Sequence, address: Vgprs) {
    // Counting the bits below this lane in an all-ones mask gives its number, whatever EXEC is.
    emit!(code, V_MBCNT_LO_U32_B32, address, -1, 0);
    emit!(code, V_LSHL_ADD_U32, address, address, 2, Sgpr::M0);
    emit!(code, V_AND_B32_E32, address, 0xf_ffff, address);
}
