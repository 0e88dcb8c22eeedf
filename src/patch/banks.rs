//! The banks that new code needs. Where the site's are known, `expand` switches by immediates.
//! Where they are not, the code reads MODE, computes the banks that it needs, and restores it.

use super::sequence::Draft;
use super::{Need, Reason, Sequence, Step, Steps, emit};
use crate::inst::{Banks, HwReg, OperandInfo, Sgpr, Slot, Vgprs};

const SLOTS: [Slot; 4] = [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst];
/// A write to MODE sets the banks for certain only if it starts at bit 0.
const BELOW_BANKS: HwReg = HwReg { id: HwReg::MODE, offset: 0, size: 12 };
const THROUGH_BANKS: HwReg = HwReg { size: 20, ..BELOW_BANKS };

/// The bank that one slot needs: a number, added to the unknown bank of a slot at the site.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bank(Option<Slot>, u8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Wanted([Option<Bank>; 4]);

impl Wanted {
    /// `None` if an operand cannot reach its registers.
    #[inline]
    pub fn by(operands: impl Iterator<Item = (&'static OperandInfo, Vgprs)>) -> Option<Wanted> {
        let mut wanted = Wanted([None; 4]);
        for (info, vgprs) in operands {
            let bank = Bank(vgprs.unknown_bank, vgprs.bank());
            match info.slot {
                None if bank == Bank(None, 0) => {}
                Some(slot) if vgprs.end() <= Vgprs::LIMIT => wanted.0[slot as usize] = Some(bank),
                _ => return None,
            }
        }
        Some(wanted)
    }

    fn of_site(banks: Banks) -> Wanted {
        Wanted(
            SLOTS
                .map(|slot| Some(banks.get(slot).map_or(Bank(Some(slot), 0), |it| Bank(None, it)))),
        )
    }

    fn is_met_by(self, banks: Wanted) -> bool {
        self.0.iter().zip(banks.0).all(|(wanted, bank)| wanted.is_none() || *wanted == bank)
    }

    fn known(self) -> Banks {
        let each = SLOTS.into_iter().zip(self.0);
        each.fold(Banks::UNKNOWN, |banks, (slot, bank)| {
            bank.map_or(banks, |bank| banks.with(slot, bank.1))
        })
    }
}

pub(super) fn resolve(code: &mut Sequence) -> Result<Steps, Reason> {
    let banks = code.site.banks();
    let is_known = banks.immediate().is_some();
    let needs_switch =
        |draft: &Draft| matches!(draft, Draft::Run(_, it) if !it.is_met_by(Wanted::of_site(banks)));
    if !is_known && code.code.iter().any(needs_switch) {
        switch_at_run_time(code, Wanted::of_site(banks))?;
    }
    let step = |draft: &Draft| match *draft {
        Draft::Run(line, wanted) => {
            Step::Run(line, if is_known { wanted.known() } else { Banks::UNKNOWN })
        }
        Draft::Need(need) => Step::Need(need),
    };
    Ok(code
        .borrowed
        .needs
        .iter()
        .map(|&need| Step::Need(need))
        .chain(code.code.iter().map(step))
        .collect())
}

fn switch_at_run_time(code: &mut Sequence, at_site: Wanted) -> Result<(), Reason> {
    let [saved, mode, field] = [code.free_sgpr()?, code.free_sgpr()?, code.free_sgpr()?];
    let drafts = std::mem::take(&mut code.code);
    let scc = code.save_scc()?;
    emit!(code, S_GETREG_B32, saved, THROUGH_BANKS);
    let mut current = at_site;
    for draft in drafts.into_iter().chain([Draft::Need(Need::SiteBanks)]) {
        let wanted = match draft {
            Draft::Run(_, wanted) => wanted,
            Draft::Need(Need::SiteBanks) => at_site,
            Draft::Need(need) => {
                current = if need == Need::EvidentBanks { at_site } else { current };
                Wanted([None; 4])
            }
        };
        if !wanted.is_met_by(current) {
            current = Wanted(std::array::from_fn(|slot| wanted.0[slot].or(current.0[slot])));
            compute_mode(code, current, [saved, mode, field]);
            code.restore_scc(scc);
            code.write_mode(THROUGH_BANKS, mode);
        }
        code.code.push(draft);
    }
    Ok(())
}

fn compute_mode(code: &mut Sequence, banks: Wanted, [saved, mode, field]: [Sgpr; 3]) {
    let position = |slot| i32::from(Banks::position_in_mode(slot));
    let (mut constant, mut kept) = (0, 0);
    emit!(code, S_GETREG_B32, mode, BELOW_BANKS);
    for (slot, bank) in
        SLOTS.into_iter().zip(banks.0).filter_map(|(slot, bank)| Some((slot, bank?)))
    {
        match bank {
            Bank(None, number) => constant |= i32::from(number) << position(slot),
            Bank(Some(from), 0) if from == slot => kept |= 3 << position(slot),
            Bank(Some(from), added) => {
                emit!(code, S_BFE_U32, field, saved, 2 << 16 | position(from));
                if added != 0 {
                    emit!(code, S_ADD_CO_U32, field, field, i32::from(added));
                    emit!(code, S_AND_B32, field, field, 3);
                }
                emit!(code, S_LSHL_B32, field, field, position(slot));
                emit!(code, S_OR_B32, mode, mode, field);
            }
        }
    }
    if kept != 0 {
        emit!(code, S_AND_B32, field, saved, kept);
        emit!(code, S_OR_B32, mode, mode, field);
    }
    if constant != 0 {
        emit!(code, S_OR_B32, mode, mode, constant);
    }
}
