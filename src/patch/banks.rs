//! The banks that new code needs. Where the site's are known, `expand` switches by immediates.
//! Where they are not, the code reads MODE, computes the banks that it needs, and restores it.

use super::{Line, Need, Reason, Sequence, Step, emit};
use crate::inst::{Banks, HwReg, Op, Operand, OperandInfo, Sgpr, Slot, Vgprs};

const SLOTS: [Slot; 4] = [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst];
/// A write to MODE sets the banks for certain only if it starts at bit 0.
const BELOW_BANKS: HwReg = HwReg { id: HwReg::MODE, offset: 0, size: 12 };
const THROUGH_BANKS: HwReg = HwReg { size: 20, ..BELOW_BANKS };
/// Writing 0 there clears the banks, whichever bits of the source they are taken from.
const BANKS: HwReg = HwReg { offset: 12, size: 8, ..BELOW_BANKS };
/// What switching at run time takes.
pub(super) const SGPRS_FOR_BANKS: usize = 4;

/// The bank that one slot needs: a number, added to the unknown bank of a slot at the site.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bank(Option<Slot>, u8);

/// The banks that an instruction needs. Only within a [`Sequence`] can they depend on the site's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wanted {
    pub banks: Banks,
    added_to: [Option<Slot>; 4],
}

impl Wanted {
    pub const NONE: Wanted = Wanted { banks: Banks::UNKNOWN, added_to: [None; 4] };

    /// `None` if an operand cannot reach its registers.
    #[inline]
    pub(super) fn by(
        operands: impl Iterator<Item = (&'static OperandInfo, Vgprs)>,
    ) -> Option<Wanted> {
        let mut wanted = Wanted::NONE;
        for (info, vgprs) in operands {
            let bank = Bank(vgprs.unknown_bank, vgprs.bank());
            match info.slot {
                None if bank == Bank(None, 0) => {}
                Some(slot) if vgprs.end() <= Vgprs::LIMIT => wanted.set(slot, bank),
                _ => return None,
            }
        }
        Some(wanted)
    }

    fn of_site(banks: Banks) -> Wanted {
        let added_to = SLOTS.map(|slot| banks.get(slot).is_none().then_some(slot));
        let known = SLOTS.map(|slot| (slot, banks.get(slot).unwrap_or(0)));
        Wanted {
            banks: known.into_iter().fold(Banks::ZERO, |all, it| all.with(it.0, it.1)),
            added_to,
        }
    }

    fn set(&mut self, slot: Slot, Bank(added_to, number): Bank) {
        (self.banks, self.added_to[slot as usize]) = (self.banks.with(slot, number), added_to);
    }

    fn each(self) -> impl Iterator<Item = (Slot, Bank)> {
        let bank =
            move |slot| Some((slot, Bank(self.added_to[slot as usize], self.banks.get(slot)?)));
        SLOTS.into_iter().filter_map(bank)
    }

    /// These, and `others` where these want nothing.
    fn or(self, mut others: Wanted) -> Wanted {
        self.each().for_each(|(slot, bank)| others.set(slot, bank));
        others
    }

    /// The immediate of a switch that meets this, unless it depends on the site's banks.
    fn immediate(self) -> Option<u8> {
        self.banks.or(Banks::ZERO).immediate().filter(|_| self.added_to == [None; 4])
    }
}

/// The registers for switching at run time where few are free: one for the site's MODE, and three
/// that may have to be parked in a VGPR first.
#[derive(Clone, Copy)]
pub(super) struct Parked {
    saved: Sgpr,
    temporaries: [Sgpr; 3],
}

fn needs_switch(code: &Sequence) -> bool {
    let at_site = Wanted::of_site(code.site.banks());
    code.code.iter().any(|step| matches!(step, Step::Run(_, it) if it.or(at_site) != at_site))
}

/// Call before the borrowed registers are saved.
pub(super) fn park_for_switches(code: &mut Sequence) -> Result<Option<Parked>, Reason> {
    let switches =
        code.site.banks().immediate().is_none() && (code.borrowed.is_any() || needs_switch(code));
    if !switches || code.free_sgpr_count() >= SGPRS_FOR_BANKS {
        return Ok(None);
    }
    let saved = code.last_free_scalar()?;
    let temporaries = [code.borrow_sgprs(1)?, code.borrow_sgprs(1)?, code.borrow_sgprs(1)?];
    Ok(Some(Parked { saved, temporaries }))
}

/// Where the site's banks are not known, adds the switches, so that no step wants any.
pub(super) fn resolve(code: &mut Sequence, parked: Option<Parked>) -> Result<(), Reason> {
    if code.site.banks().immediate().is_some() {
        return Ok(());
    }
    if parked.is_some() || needs_switch(code) {
        switch_at_run_time(code, parked)?;
    }
    for step in &mut code.code {
        if let Step::Run(_, wanted) = step {
            *wanted = Wanted::NONE;
        }
    }
    Ok(())
}

fn switch_at_run_time(code: &mut Sequence, parked: Option<Parked>) -> Result<(), Reason> {
    let (steps, at_site) = (std::mem::take(&mut code.code), Wanted::of_site(code.site.banks()));
    let (registers @ [saved, mode, _], scc) = match parked {
        Some(Parked { saved, temporaries: [mode, field, scc] }) => {
            // A barrier's answer arrives in SCC as late as a scalar load.
            code.need(Need::ScalarLoads);
            ([saved, mode, field], Some(scc))
        }
        None => ([code.free_sgpr()?, code.free_sgpr()?, code.free_sgpr()?], code.save_scc()?),
    };
    emit!(code, S_GETREG_B32, saved, THROUGH_BANKS);
    let (mut current, mut has_own_mode) = (at_site, false);
    for step in steps.into_iter().chain([Step::Need(Need::SiteBanks)]) {
        let wanted = match step {
            Step::Run(_, wanted) => wanted,
            Step::Need(Need::SiteBanks) => at_site,
            Step::Need(_) => Wanted::NONE,
        };
        let next = wanted.or(current);
        // Parking and its undoing have no temporary yet. They use fixed banks, or the site's.
        current = match wanted.immediate().filter(|_| parked.is_some()) {
            _ if next == current => current,
            // Whoever reads the output can then see that the banks are the site's again.
            _ if next == at_site && !has_own_mode => {
                code.write_mode(THROUGH_BANKS, saved);
                at_site
            }
            Some(new) => switch_by_immediate(code, current, new),
            None => {
                parked.and(scc).into_iter().for_each(|scc| emit!(code, S_CSELECT_B32, scc, 1, 0));
                compute_mode(code, next, registers);
                code.restore_scc(scc);
                code.write_mode(THROUGH_BANKS, mode);
                next
            }
        };
        match step {
            Step::Run(Line { inst, .. }, _) => {
                let sets_floats = matches!(inst.op(), Op::S_DENORM_MODE | Op::S_ROUND_MODE);
                has_own_mode |= sets_floats || inst.writes_mode();
            }
            Step::Need(Need::EvidentBanks) => (current, has_own_mode) = (at_site, false),
            Step::Need(_) => {}
        }
        code.code.push(step);
    }
    Ok(())
}

fn switch_by_immediate(code: &mut Sequence, current: Wanted, new: u8) -> Wanted {
    // The trap handler reads the previous mode from a switch, so that must be known.
    let old = current.immediate().unwrap_or_else(|| {
        code.guard_mode_write(|code| emit!(code, S_SETREG_IMM32_B32, BANKS, Operand::Literal(0)));
        0
    });
    if new != old {
        code.need(Need::Translations);
        emit!(code, S_SET_VGPR_MSB, Operand::Imm(u16::from_le_bytes([new, old]).into()));
    }
    Wanted::of_site(Banks::exactly(new))
}

fn compute_mode(code: &mut Sequence, banks: Wanted, [saved, mode, field]: [Sgpr; 3]) {
    let position = |slot| i32::from(Banks::position_in_mode(slot));
    let (mut constant, mut kept) = (0, 0);
    emit!(code, S_GETREG_B32, mode, BELOW_BANKS);
    for (slot, bank) in banks.each() {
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
