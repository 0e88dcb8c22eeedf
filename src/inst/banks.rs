//! The VGPR bank mode: two bits for each operand slot, which extend its register numbers.

use super::{Field, HwReg, Inst, Op, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Banks {
    /// As in the immediate of `s_set_vgpr_msb`; unknown bits are 0.
    value: u8,
    known: u8,
}

impl Banks {
    pub const ZERO: Banks = Banks::exactly(0);
    pub const UNKNOWN: Banks = Banks { value: 0, known: 0 };

    pub const fn exactly(value: u8) -> Banks {
        Banks { value, known: u8::MAX }
    }

    #[inline]
    pub fn get(self, slot: Slot) -> Option<u8> {
        let shift = 2 * slot as u8;
        (self.known >> shift & 3 == 3).then_some(self.value >> shift & 3)
    }

    pub fn with(self, slot: Slot, bank: u8) -> Banks {
        let (bits, shift) = (3 << (2 * slot as u8), 2 * slot as u8);
        Banks { value: self.value & !bits | bank << shift, known: self.known | bits }
    }

    /// These banks, and those of `others` where these are unknown.
    pub fn or(self, others: Banks) -> Banks {
        Banks { value: self.value | others.value & !self.known, known: self.known | others.known }
    }

    /// The immediate that sets this mode, if all of it is known.
    pub fn immediate(self) -> Option<u8> {
        (self.known == u8::MAX).then_some(self.value)
    }

    /// What holds on both of two paths.
    pub fn join(self, other: Banks) -> Banks {
        let known = self.known & other.known & !(self.value ^ other.value);
        Banks { value: self.value & known, known }
    }

    /// MODE keeps the banks in bits 19:12, with the destination's first instead of last.
    pub fn position_in_mode(slot: Slot) -> u8 {
        12 + 2 * ((slot as u8 + 1) % 4)
    }

    fn in_mode_register(bits: u64) -> u8 {
        ((bits >> 12) as u8).rotate_right(2)
    }

    /// The mode after `inst`, leaving aside what a callee does.
    #[inline(always)]
    pub fn after(self, inst: &Inst) -> Banks {
        match inst.op() {
            Op::S_SET_VGPR_MSB => Banks::exactly(inst.simm16() as u8),
            Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32 => self.after_register_write(inst),
            _ => self,
        }
    }

    fn after_register_write(self, inst: &Inst) -> Banks {
        match inst.op() {
            Op::S_SETREG_B32 if inst.writes_mode() => Banks::UNKNOWN,
            Op::S_SETREG_IMM32_B32
                if let Some(bits @ HwReg { id: HwReg::MODE, .. }) = inst.hwreg() =>
            {
                self.after_setreg(bits, inst.operand(Field::Literal).as_u32().unwrap_or(0).into())
            }
            _ => self,
        }
    }

    /// A hardware bug lets a write to any part of MODE copy bits 19:12 of its source into the banks.
    /// That is established only for writes at offset 0. Elsewhere we believe what holds both with
    /// the bug and without it.
    fn after_setreg(self, register: HwReg, source: u64) -> Banks {
        let named = Self::in_mode_register(((1 << register.size) - 1) << register.offset);
        let with_bug = Banks::exactly(Self::in_mode_register(source));
        let value = self.value & !named | Self::in_mode_register(source << register.offset) & named;
        match register.offset {
            0 => with_bug,
            _ => with_bug.join(Banks { value, known: self.known | named }),
        }
    }
}
