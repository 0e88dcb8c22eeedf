//! Which VGPR banks each operand slot may select at an instruction.

use crate::inst::{HwReg, Inst, Op, Slot};

/// Four bits for each slot, one for each bank that it may select. All zero means "never reached".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PossibleBanks(u16);

impl PossibleBanks {
    pub const ZERO: PossibleBanks = PossibleBanks(0x1111);

    /// From the immediate of `s_set_vgpr_msb`.
    pub fn exactly(mode: u8) -> PossibleBanks {
        PossibleBanks((0..4).map(|slot| 1 << (4 * slot + (mode >> (2 * slot) & 3))).sum())
    }

    pub fn is_reached(self) -> bool {
        self.0 != 0
    }

    pub fn is_certain(self) -> bool {
        self.0.count_ones() == 4
    }

    pub fn or(self, other: PossibleBanks) -> PossibleBanks {
        PossibleBanks(self.0 | other.0)
    }

    pub fn choices(self, slot: Option<Slot>) -> impl Iterator<Item = u16> + Clone {
        let set = slot.map_or(1, |slot| self.0 >> (4 * slot as u8));
        (0..4).filter(move |bank| set >> bank & 1 == 1)
    }

    /// One of the possible modes.
    pub fn pick(self, random: u64) -> u8 {
        let field = |slot: Slot| {
            let mut choices = self.choices(Some(slot));
            let index = usize::from(random.to_le_bytes()[slot as usize]);
            let bank = choices.nth(index % choices.clone().count().max(1));
            (bank.unwrap_or(0) as u8) << (2 * slot as u8)
        };
        [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst].into_iter().map(field).sum()
    }

    /// The one possible mode.
    pub fn exact(self) -> Option<u8> {
        self.is_certain().then(|| self.pick(0))
    }

    /// The bits of MODE that are 0, and those that are 1, whichever banks hold.
    pub fn known_in_mode(self) -> (u32, u32) {
        let modes = (0..=u8::MAX).filter(|&mode| self.or(PossibleBanks::exactly(mode)) == self);
        let (zeros, ones) =
            modes.fold((u8::MAX, u8::MAX), |(zeros, ones), it| (zeros & !it, ones & it));
        if self.is_reached() { (into_mode(0, zeros), into_mode(0, ones)) } else { (0, 0) }
    }

    /// After `s_set_vgpr_msb`, or a write to MODE whose source has these known bits. Any such write
    /// may take the banks from bits 19:12 of its source, and at offset 0 it does.
    pub fn after(self, inst: &Inst, zeros: u32, ones: u32) -> PossibleBanks {
        let Some(bits) = written_mode_bits(inst) else {
            return PossibleBanks::exactly(inst.simm16() as u8);
        };
        let fits = |mode: u8, zeros: u32, ones: u32| {
            mode & in_mode(zeros) == 0 && !mode & in_mode(ones) == 0
        };
        let named = mask_of(bits);
        let is_possible = |&mode: &u8| {
            let is_kept = |old: u8| {
                (old ^ mode) & !in_mode(named) == 0 && self.or(PossibleBanks::exactly(old)) == self
            };
            let is_written = fits(mode, zeros << bits.offset & named, ones << bits.offset & named);
            fits(mode, zeros, ones)
                || (bits.offset != 0 && is_written && (0..=u8::MAX).any(is_kept))
        };
        if bits.offset != 0 && in_mode(named) == 0 {
            let leaked = (0..=u8::MAX).filter(|&mode| fits(mode, zeros, ones));
            return leaked.map(PossibleBanks::exactly).fold(self, PossibleBanks::or);
        }
        (0..=u8::MAX)
            .filter(is_possible)
            .map(PossibleBanks::exactly)
            .fold(PossibleBanks::default(), PossibleBanks::or)
    }
}

/// The bits of MODE that an `s_setreg` names.
pub fn written_mode_bits(inst: &Inst) -> Option<HwReg> {
    inst.hwreg().filter(|bits| bits.id == HwReg::MODE && inst.op() != Op::S_GETREG_B32)
}

pub fn mask_of(bits: HwReg) -> u32 {
    (((1_u64 << bits.size) - 1) << bits.offset) as u32
}

/// The banks in a value of MODE, in the order of `s_set_vgpr_msb`.
pub fn in_mode(mode: u32) -> u8 {
    ((mode >> 12) as u8).rotate_right(2)
}

pub fn into_mode(mode: u32, banks: u8) -> u32 {
    mode & !(0xff << 12) | u32::from(banks.rotate_left(2)) << 12
}
