//! A0 issues WMMAs on narrow floats more slowly, and code that runs with SCHED_MODE 2 may rely on
//! B0's timing. One wait serves a run of them that are independent.
//!
//! ```text
//! v_wmma_f32_16x16x64_fp8_fp8 ...  ->  v_wmma_f32_16x16x64_fp8_fp8 ...
//!                                      s_wait_alu 0xf9f
//! ```

use super::matrix::has_narrow_floats;
use super::{Rule, Trigger};
use crate::inst::{Class, Inst, Op};
use crate::patch::{Change, Outcome, Patch, Site, Step, wait_alu};
use std::ops::ControlFlow::{Break, Continue};

pub static RULE: Rule = Rule {
    id: "wmma-completion-wait",
    summary: "waits for the result of each run of fp8, fp6 or fp4 WMMAs",
    trigger: Trigger::PatchedMatrixOps,
    modes: &[("on", apply)],
};

/// Bounds the work for each WMMA.
const LONGEST_RUN: u8 = 64;

fn apply(site: &Site) -> Outcome {
    if !needs_wait(site.inst.op()) {
        return Outcome::NoMatch;
    }
    let result = site.vgpr_operands().iter().find(|operand| operand.access.writes());
    let mut is_awaited = false;
    site.walk(
        #[inline(always)]
        |step, run| {
            let Some(step) = step else { return Break(()) };
            let reads_result = || {
                let mut inputs = step.vgpr_operands().iter().filter(|it| it.access.reads());
                result.is_some_and(|d| inputs.any(|input| d.vgprs.may_overlap(input.vgprs)))
            };
            match step.op {
                Op::S_SET_VGPR_MSB | Op::V_NOP | Op::S_NOP => Continue(run),
                _ if needs_wait(step.op) && run < LONGEST_RUN && !reads_result() => {
                    Continue(run + 1)
                }
                _ => {
                    is_awaited = awaits_vector_results(step);
                    Break(())
                }
            }
        },
    );
    if is_awaited {
        return Outcome::NoMatch;
    }
    Patch::from(Change::Append(vec![Inst::sopp(Op::S_WAIT_ALU, wait_alu::VECTOR_RESULTS)])).into()
}

fn needs_wait(op: Op) -> bool {
    op.info().class == Class::Wmma && has_narrow_floats(op)
}

fn awaits_vector_results(step: Step) -> bool {
    const PENDING_RESULTS: u16 = 0xf000;
    step.op == Op::S_WAIT_IDLE || (step.op == Op::S_WAIT_ALU && step.simm16 & PENDING_RESULTS == 0)
}
