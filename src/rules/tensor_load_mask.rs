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
use crate::inst::{Field, HwReg, Inst, Op, Operand, ScalarSet, Sgpr};
use crate::patch::{Need, Outcome, Patch, Reason, Sequence, Site, emit};

pub static RULE: Rule = Rule {
    id: "tensor-load-mask",
    summary: "clears the multicast mask around each tensor load",
    trigger: Trigger::Ops(&[Op::TENSOR_LOAD_TO_LDS]),
    modes: &[
        ("needed", |site| where_needed(site, Some(Need::ScalarResults))),
        ("on", always),
        ("no-waits", |site| where_needed(site, None)),
    ],
};

/// B0 can multicast, but only inside a cluster.
pub static B0_RULE: Rule = Rule { modes: &[("on", outside_clusters)], ..RULE };

const CLUSTER_ID: HwReg = HwReg { id: HwReg::IB_STS2, offset: 6, size: 4 };
/// The wait for the scalar ALU's results, as it stands in a guard.
const WAIT: u16 = 0xff9e;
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
    let Some(mask) = mask_register(site) else { return Outcome::Failed(NO_DESCRIPTOR) };
    if is_guarded(site, &[clear(mask), wait_in_guard()]) {
        return Outcome::NoMatch;
    }
    let restores = site.is_live_after(ScalarSet::of(mask, 1));
    around_load(site, mask, restores, Some(Need::ScalarResults), |_| Ok([clear(mask)])).into()
}

/// Leaves a mask alone that is zero, and restores none that only tensor loads read.
fn where_needed(site: &Site, wait: Option<Need>) -> Outcome {
    let Some(mask) = mask_register(site) else { return Outcome::Failed(NO_DESCRIPTOR) };
    if is_guarded(site, &[clear(mask), wait_in_guard()])
        || is_guarded(site, &[clear(mask)])
        || site.has_zero_mask(mask)
    {
        return Outcome::NoMatch;
    }
    around_load(site, mask, site.is_read_beside_masks(mask), wait, |_| Ok([clear(mask)])).into()
}

fn outside_clusters(site: &Site) -> Outcome {
    let Some(mask) = mask_register(site) else { return Outcome::Failed(NO_DESCRIPTOR) };
    let mut used_before = None;
    site.count_before(2, |index, inst| {
        used_before = inst.operand(Field::Src0).sgpr();
        index == 0 && inst.op() == Op::S_WAIT_ALU
    });
    let guard = |factor| [&clear_outside_clusters(mask, factor)[..], &[wait_in_guard()]].concat();
    if used_before.is_some_and(|factor| is_guarded(site, &guard(factor))) {
        return Outcome::NoMatch;
    }
    if is_guarded(site, &[clear(mask), wait_in_guard()]) || !site.budget().may_run_in_cluster {
        return always(site);
    }
    let restores = site.is_live_after(ScalarSet::of(mask, 1));
    let guard = |code: &mut Sequence| Ok(clear_outside_clusters(mask, code.borrow_sgprs(1)?));
    around_load(site, mask, restores, Some(Need::ScalarResults), guard).into()
}

fn wait_in_guard() -> Option<Inst> {
    Some(Inst::sopp(Op::S_WAIT_ALU, WAIT))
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
    // The wait of `tensor-count-wait` may stand between the guard and the load.
    let waits = site.count_before(1, |_, inst| inst.op() == Op::S_WAIT_TENSORCNT);
    let length = guard.len() + waits;
    site.count_before(length, |index, inst| {
        index < waits || guard[length - 1 - index] == Some(*inst)
    }) == length
}

fn around_load<const N: usize>(
    site: &Site,
    mask: Sgpr,
    restores: bool,
    wait: Option<Need>,
    guard: impl Fn(&mut Sequence) -> Result<[Option<Inst>; N], Reason>,
) -> Result<Patch, Reason> {
    let holds_mask = |field| match site.inst.operand(field) {
        Operand::Scalar { first, count } => (first.0..first.0 + count).contains(&mask.0),
        _ => false,
    };
    if [Field::Group0, Field::Group2, Field::Group3].into_iter().any(holds_mask) {
        return Err(SHARED_MASK);
    }
    let mut code = site.sequence();
    let saved = restores.then(|| code.borrow_sgprs(1)).transpose()?;
    code.prepare_to_overwrite(mask);
    if let Some(saved) = saved {
        emit!(code, S_MOV_B32, saved, mask);
    }
    guard(&mut code)?.into_iter().flatten().for_each(|inst| code.emit_variant(inst, &[]));
    wait.into_iter().for_each(|need| code.need(need));
    code.emit_variant(site.inst, &[]);
    if let Some(saved) = saved {
        emit!(code, S_MOV_B32, mask, saved);
        wait.into_iter().for_each(|need| code.need(need));
    }
    code.finish()
}
