//! The rules. Each is one file and one entry in `RULES`; `docs/rules.md` is their manual.

mod add_pc;
mod barrier_isfirst;
mod barrier_state;
mod clause_nop;
mod cluster_load;
mod cvt_e5m3;
mod cvt_scale_block16;
mod ds_2addr_split;
mod ds_addtid;
mod flat_scratch_base;
mod matrix;
mod monitor_sleep;
mod sethalt_nop;
mod setreg_mode_nops;
mod tensor_load_mask;
mod wmma_completion_wait;
mod wmma_k128;
mod wmma_m32_split;
mod wmma_scale_src2;
mod wmma_scale_wrap;
mod wmma_spacing;

use crate::inst::Op;
use crate::patch::{Outcome, Site};

pub(crate) static RULES: [&Rule; 20] = [
    &cluster_load::RULE,
    &ds_2addr_split::RULE,
    &ds_addtid::RULE,
    &tensor_load_mask::RULE,
    &flat_scratch_base::RULE,
    &wmma_k128::RULE,
    &wmma_m32_split::RULE,
    &wmma_scale_wrap::RULE,
    &wmma_scale_src2::RULE,
    &wmma_spacing::RULE,
    &wmma_completion_wait::RULE,
    &cvt_e5m3::RULE,
    &cvt_scale_block16::RULE,
    &clause_nop::RULE,
    &barrier_isfirst::RULE,
    &barrier_state::RULE,
    &setreg_mode_nops::RULE,
    &monitor_sleep::RULE,
    &sethalt_nop::RULE,
    &add_pc::RULE,
];

/// What strict mode runs for a B0 target.
pub(crate) static B0_RULES: [&Rule; 1] = [&tensor_load_mask::B0_RULE];

/// One A0 fault and its fix. [`rules`](crate::rules()) lists them.
pub struct Rule {
    pub(crate) id: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) trigger: Trigger,
    /// The first is the default.
    pub(crate) modes: &'static [(&'static str, Apply)],
}

pub(crate) type Apply = fn(&Site) -> Outcome;

/// Which instructions a rule is shown.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// These opcodes, in the input.
    Ops(&'static [Op]),
    /// Any instruction of the input that reads the flat scratch base.
    ScratchBase,
    /// Matrix instructions, last first, in the code that the other rules have patched.
    PatchedMatrixOps,
}

impl Rule {
    /// The name that [`Options::rule`](crate::Options::rule) takes.
    pub fn id(&self) -> &'static str {
        self.id
    }

    /// One line on what the rule does.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// The rule's own modes, the default first. Every rule also takes `on` and `off`.
    pub fn modes(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.modes.iter().map(|mode| mode.0)
    }
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.id)
    }
}

/// The entry of `to` at the place that `op` has in `from`.
fn twin<const N: usize>(op: Op, from: &[Op; N], to: [Op; N]) -> Op {
    from.iter().zip(to).find(|(known, _)| **known == op).map_or(Op::UNKNOWN, |(_, twin)| twin)
}
