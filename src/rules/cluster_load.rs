//! A cluster load multicasts to the workgroups in M0's low half, which on A0 must be none.
//!
//! ```text
//! cluster_load_b64 v[10:11], v12, s[20:21]  ->  global_load_b64 v[10:11], v12, s[20:21]
//! ```

use super::{Rule, Trigger, twin};
use crate::inst::{Field, Op, Operand, ScalarSet, Sgpr};
use crate::patch::{Need, Outcome, Patch, Reason, Site, emit};

pub static RULE: Rule = Rule {
    id: "cluster-load",
    summary: "turns multicast loads into global loads, or clears their mask",
    trigger: Trigger::Ops(&CLUSTER_LOADS),
    modes: &[("global", to_global_load), ("mask", mask)],
};

const CLUSTER_LOADS: [Op; 7] = [
    Op::CLUSTER_LOAD_B32,
    Op::CLUSTER_LOAD_B64,
    Op::CLUSTER_LOAD_B128,
    Op::CLUSTER_LOAD_ASYNC_TO_LDS_B8,
    Op::CLUSTER_LOAD_ASYNC_TO_LDS_B32,
    Op::CLUSTER_LOAD_ASYNC_TO_LDS_B64,
    Op::CLUSTER_LOAD_ASYNC_TO_LDS_B128,
];

const GLOBAL_LOADS: [Op; 7] = [
    Op::GLOBAL_LOAD_B32,
    Op::GLOBAL_LOAD_B64,
    Op::GLOBAL_LOAD_B128,
    Op::GLOBAL_LOAD_ASYNC_TO_LDS_B8,
    Op::GLOBAL_LOAD_ASYNC_TO_LDS_B32,
    Op::GLOBAL_LOAD_ASYNC_TO_LDS_B64,
    Op::GLOBAL_LOAD_ASYNC_TO_LDS_B128,
];

fn to_global_load(site: &Site) -> Outcome {
    site.inst.with_op(twin(site.inst.op(), &CLUSTER_LOADS, GLOBAL_LOADS)).into()
}

/// Keeps the opcode, and with it the forced miss of the WGP cache.
fn mask(site: &Site) -> Outcome {
    let mut is_cleared = false;
    // Waits and a bank switch may have been put between our own clear and the load.
    site.count_before(5, |_, last| {
        let was_cleared = is_cleared;
        is_cleared |= last.op() == Op::S_MOV_B32
            && last.operand(Field::Sdst) == Sgpr::M0.into()
            && last.operand(Field::Src0) == Operand::Int(0);
        let is_between = matches!(last.op(), Op::S_WAIT_ALU | Op::S_WAIT_XCNT | Op::S_SET_VGPR_MSB);
        !was_cleared && (is_cleared || is_between)
    });
    if is_cleared { Outcome::NoMatch } else { clear_m0_around(site).into() }
}

fn clear_m0_around(site: &Site) -> Result<Patch, Reason> {
    let mut code = site.sequence();
    let saved =
        site.is_live_after(ScalarSet::of(Sgpr::M0, 1)).then(|| code.borrow_sgprs(1)).transpose()?;
    code.prepare_to_overwrite(Sgpr::M0);
    if let Some(saved) = saved {
        emit!(code, S_MOV_B32, saved, Sgpr::M0);
    }
    emit!(code, S_MOV_B32, Sgpr::M0, 0);
    code.emit_variant(site.inst, &[]);
    if let Some(saved) = saved {
        // A replay of the load would read the mask again.
        code.need(Need::Translations);
        emit!(code, S_MOV_B32, Sgpr::M0, saved);
    }
    code.finish()
}
