//! The rules. Each is one file and one entry in `RULES`; `docs/rules.md` is their manual.

mod add_pc;
mod async_barrier_replay;
mod bank_switch_nop;
mod barrier_isfirst;
mod barrier_state;
mod clause_nop;
mod cluster_load;
mod cvt_e5m3;
mod cvt_scale_block16;
mod ds_2addr_split;
mod ds_addtid;
mod dual_f64_last_vgpr;
pub(crate) mod entry_prefix;
mod flat_scratch_base;
mod matrix;
mod monitor_sleep;
mod pc_read;
mod perm_pk16_nop;
mod reuse_hints;
mod sethalt_nop;
mod setreg_mode_nops;
mod tensor_count_wait;
mod tensor_load_mask;
mod wmma_completion_wait;
mod wmma_k128;
mod wmma_m32_split;
mod wmma_scale_src2;
mod wmma_scale_wrap;
mod wmma_spacing;

use crate::analysis::Analysis;
use crate::inst::Op;
use crate::patch::{Edits, Outcome, Site};

pub(crate) static RULES: [&Rule; 25] = [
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
    &perm_pk16_nop::RULE,
    &bank_switch_nop::RULE,
    &tensor_count_wait::RULE,
    &async_barrier_replay::RULE,
    &dual_f64_last_vgpr::RULE,
];

/// Changes that the others make necessary, so that none can be turned off. They run in this order,
/// after the scoreboard has added its waits and pads.
pub(crate) static FOLLOW_UPS: [fn(&Analysis, &mut Edits); 3] =
    [reuse_hints::clear, clause_nop::drop_broken, pc_read::keep_right];

/// Where a preset does not take a rule's first mode.
pub(crate) static PRESET_MODES: [(Preset, &Rule, &str); 7] = [
    (Preset::Cautious, &ds_2addr_split::RULE, "drain"),
    (Preset::Cautious, &tensor_load_mask::RULE, "on"),
    (Preset::Cautious, &wmma_completion_wait::RULE, "on"),
    (Preset::Fast, &tensor_load_mask::RULE, "no-waits"),
    (Preset::Fast, &wmma_completion_wait::RULE, "sched-mode"),
    (Preset::Fast, &clause_nop::RULE, "illegal"),
    (Preset::Fast, &setreg_mode_nops::RULE, "after-vector-ops"),
];

/// How many of the waits and pads that may be needless a rewrite leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// None. This is the first thing to try when a result is in doubt.
    Cautious,
    /// Those for which AMD's manual or AMD's compiler shows that they are.
    #[default]
    Standard,
    /// Also those for which that is only likely. Clauses stay where they are legal.
    Fast,
}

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
    /// Matrix instructions, in the code that the other rules have patched.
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
