//! A0 issues WMMAs on narrow floats more slowly, and code that runs with SCHED_MODE 2 may rely on
//! B0's timing. That mode turns off only the interlock between vector and memory operations.
//!
//! ```text
//! v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], ...      v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], ...
//! v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], ... ->  v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], ...
//! ds_load_b128 v[8:11], v40                             s_wait_alu depctr_va_vdst(1)
//!                                                       ds_load_b128 v[8:11], v40
//! ```

use super::{Rule, Trigger};
use crate::inst::NARROW_FLOATS;
use crate::patch::{Demand, Outcome, Patch, PatchKind, Site};

pub static RULE: Rule = Rule {
    id: "wmma-completion-wait",
    summary: "makes memory operations wait for the fp8, fp6 and fp4 WMMAs that they depend on",
    trigger: Trigger::PatchedMatrixOps,
    modes: &[
        ("counted", |site| demand(site, Demand::CompleteBeforeMemory)),
        ("on", |site| demand(site, Demand::CompleteAfterRun)),
        ("sched-mode", without_interlock),
    ],
};

fn demand(site: &Site, demand: Demand) -> Outcome {
    match site.inst.info().flags & NARROW_FLOATS {
        0 => Outcome::NoMatch,
        _ => Patch::from(PatchKind::Demand(demand)).into(),
    }
}

fn without_interlock(site: &Site) -> Outcome {
    if site.may_lack_interlock() {
        demand(site, Demand::CompleteBeforeMemory)
    } else {
        Outcome::NoMatch
    }
}
