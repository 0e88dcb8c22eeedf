//! A multicast tensor load hangs A0. The mask is the low half of the first SGPR of the second
//! descriptor group. Each workgroup issues the load itself, so clearing it costs only bandwidth.
//!
//! ```text
//! tensor_load_to_lds s[16:19], s[24:31]  ->  s_mov_b32 s40, s24
//!                                            s_pack_hh_b32_b16 s24, 0, s24
//!                                            s_wait_alu 0xff9e
//!                                            tensor_load_to_lds s[16:19], s[24:31]
//!                                            s_mov_b32 s24, s40
//!                                            s_wait_alu 0xff9e
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, HwReg, Inst, Op, Operand, Sgpr};
use crate::patch::{Outcome, Patch, Reason, Sequence, Site, emit, wait_alu};
use crate::program::ScalarSet;

pub static RULE: Rule = Rule {
    id: "tensor-load-mask",
    summary: "clears the multicast mask around each tensor load",
    trigger: Trigger::Ops(&[Op::TENSOR_LOAD_TO_LDS]),
    modes: &[("on", always)],
};

/// B0 can multicast, but only inside a cluster.
pub static B0_RULE: Rule = Rule { modes: &[("on", outside_clusters)], ..RULE };

const CLUSTER_ID: HwReg = HwReg { id: HwReg::IB_STS2, offset: 6, size: 4 };
const LAST_GROUP_START: Sgpr = Sgpr(98);

const NO_DESCRIPTOR: Reason = Reason {
    problem: "the second descriptor group does not lie in s0 to s105, so its mask cannot be cleared",
    advice: "correct the instruction in the kernel's source",
};

const SHARED_MASK: Reason = Reason {
    problem: "the register with the multicast mask is also part of another descriptor group",
    advice: "give each group its own registers in the kernel's source",
};

fn always(site: &Site) -> Outcome {
    match mask_register(site) {
        None => Outcome::Failed(NO_DESCRIPTOR),
        Some(mask) if is_guarded(site, &[clear(mask)]) => Outcome::NoMatch,
        Some(mask) => around_load(site, mask, |code| {
            emit!(code, S_PACK_HH_B32_B16, mask, 0, mask);
            Ok(())
        })
        .into(),
    }
}

fn outside_clusters(site: &Site) -> Outcome {
    let Some(mask) = mask_register(site) else { return Outcome::Failed(NO_DESCRIPTOR) };
    let used_before = site.before().nth(1).and_then(|pack| pack.operand(Field::Src0).sgpr());
    if used_before.is_some_and(|factor| is_guarded(site, &clear_outside_clusters(mask, factor))) {
        return Outcome::NoMatch;
    }
    if is_guarded(site, &[clear(mask)])
        || site.budget().is_some_and(|budget| !budget.may_run_in_cluster)
    {
        return always(site);
    }
    around_load(site, mask, |code| {
        let factor = code.borrow_sgprs(1)?;
        clear_outside_clusters(mask, factor)
            .into_iter()
            .flatten()
            .for_each(|inst| code.emit_variant(inst, &[]));
        Ok(())
    })
    .into()
}

fn mask_register(site: &Site) -> Option<Sgpr> {
    site.inst.operand(Field::Group1).sgpr().filter(|&first| first <= LAST_GROUP_START)
}

fn clear(mask: Sgpr) -> Option<Inst> {
    Inst::new(Op::S_PACK_HH_B32_B16, &[mask.into(), 0.into(), mask.into()]).ok()
}

/// Multiplies the mask by 1 in a cluster and by 0 outside. Unlike a comparison, this keeps SCC.
fn clear_outside_clusters(mask: Sgpr, factor: Sgpr) -> [Option<Inst>; 5] {
    let [mask, factor] = [mask, factor].map(Operand::from);
    [
        Inst::new(Op::S_GETREG_B32, &[factor, CLUSTER_ID.into()]),
        Inst::new(Op::S_MUL_I32, &[factor, factor, (-1).into()]),
        Inst::new(Op::S_MUL_HI_U32, &[factor, factor, 2.into()]),
        Inst::new(Op::S_MUL_I32, &[factor, factor, mask]),
        Inst::new(Op::S_PACK_LH_B32_B16, &[mask, factor, mask]),
    ]
    .map(Result::ok)
}

fn is_guarded(site: &Site, guard: &[Option<Inst>]) -> bool {
    let wait = Inst::sopp(Op::S_WAIT_ALU, wait_alu::SCALAR_RESULTS);
    let mut before = site.before();
    before.next() == Some(wait)
        && guard.iter().rev().all(|inst| inst.is_some() && *inst == before.next())
}

fn around_load(
    site: &Site,
    mask: Sgpr,
    guard: impl Fn(&mut Sequence) -> Result<(), Reason>,
) -> Result<Patch, Reason> {
    let holds_mask = |field| match site.inst.operand(field) {
        Operand::Scalar { first, count } => (first.0..first.0 + count).contains(&mask.0),
        _ => false,
    };
    if [Field::Group0, Field::Group2, Field::Group3].into_iter().any(holds_mask) {
        return Err(SHARED_MASK);
    }
    let mut code = site.sequence();
    let saved =
        site.is_live_after(ScalarSet::of(mask, 1)).then(|| code.borrow_sgprs(1)).transpose()?;
    code.prepare_to_overwrite(mask);
    if let Some(saved) = saved {
        emit!(code, S_MOV_B32, saved, mask);
    }
    guard(&mut code)?;
    code.wait(Op::S_WAIT_ALU, wait_alu::SCALAR_RESULTS);
    code.emit_variant(site.inst, &[]);
    if let Some(saved) = saved {
        emit!(code, S_MOV_B32, mask, saved);
        code.wait(Op::S_WAIT_ALU, wait_alu::SCALAR_RESULTS);
    }
    code.finish()
}
