//! The one hazard between scalar registers that this chip leaves to software: for a while after a
//! write to s102 or s103, a read of the scratch base gets what was written.

use super::search::{Cleared, Judgement, Question};
use super::{Hazard, Timing};
use crate::inst::{HwReg, Inst, Op, Sgpr};
use crate::verify::counters::awaits_scalar_results;
use crate::verify::graph::Located;
use crate::verify::registers::{SCC, bit, scalars, tuple};

/// This many later writes to SGPRs end it, by LLVM's count.
const ENOUGH_WRITES: u8 = 10;
/// The two halves, as `s_getreg_b32` names them.
const SCRATCH_BASE: [u8; 2] = [20, 21];

fn forwarded(inst: &Inst) -> u128 {
    scalars(inst).writes & tuple(Sgpr(102), 2)
}

fn reads_base(inst: &Inst) -> bool {
    let is_base = |register: HwReg| SCRATCH_BASE.contains(&register.id);
    inst.reads_scratch_base()
        || (inst.op() == Op::S_GETREG_B32 && inst.hwreg().is_some_and(is_base))
}

impl Timing<'_> {
    /// For an instruction that was added.
    pub(super) fn early_read_of_base(
        &self,
        step @ (at, inst): &Located,
        cleared: &mut Cleared,
    ) -> Option<Hazard> {
        if forwarded(inst) & !self.original(*at).map_or(0, |old| forwarded(&old.1)) == 0 {
            return None;
        }
        let judge = |_, later: &Inst, count: u8| match () {
            _ if count >= ENOUGH_WRITES || awaits_scalar_results(later) => Judgement::Safe,
            _ if reads_base(later) => Judgement::Found,
            _ => Judgement::GoOn(count + u8::from(scalars(later).writes & !bit(SCC) != 0)),
        };
        let (reader, _) = cleared.ask(Question::ScratchBase, &[]).after(self.new, step, judge)?;
        let text = format!("the read of the scratch base at {reader:?} may get what this writes");
        Some((text, Some(reader)))
    }
}
