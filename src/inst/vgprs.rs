//! Physical VGPRs: an encoded number together with its bank.

use super::{Banks, Inst, Operand, OperandInfo, Slot};
use std::ops::Range;

const BANK_SIZE: u16 = 256;

/// Consecutive physical VGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vgprs {
    /// From v0, or from the start of the unknown bank.
    pub first: u16,
    pub count: u8,
    /// The slot whose bank they are in, where that bank is not known.
    pub unknown_bank: Option<Slot>,
}

impl Vgprs {
    pub const LIMIT: u16 = 1024;

    pub fn physical(first: u16, count: u8) -> Vgprs {
        Vgprs { first, count, unknown_bank: None }
    }

    #[inline(always)]
    pub fn of(info: &OperandInfo, value: Operand, banks: Banks) -> Option<Vgprs> {
        let Operand::Vector { number, count } = value else { return None };
        Some(match info.slot.map_or(Some(0), |slot| banks.get(slot)) {
            Some(bank) => Vgprs::physical(u16::from(bank) * BANK_SIZE + u16::from(number), count),
            None => Vgprs { first: number.into(), count, unknown_bank: info.slot },
        })
    }

    /// Calls `visit` with each VGPR operand of an instruction that runs in the mode `banks`.
    #[inline(always)]
    pub fn visit(inst: &Inst, banks: Banks, mut visit: impl FnMut(&'static OperandInfo, Vgprs)) {
        inst.visit_vgprs(|info, value| {
            Vgprs::of(info, value, banks).into_iter().for_each(|vgprs| visit(info, vgprs))
        })
    }

    pub fn end(self) -> u16 {
        self.first + u16::from(self.count)
    }

    pub fn bank(self) -> u8 {
        (self.first / BANK_SIZE) as u8
    }

    /// The operand that names these once their bank is selected.
    pub fn encoded(self) -> Operand {
        Operand::Vector { number: self.first as u8, count: self.count }
    }

    /// One register of the group.
    pub fn at(self, index: u8) -> Vgprs {
        Vgprs { first: self.first + u16::from(index), count: 1, ..self }
    }

    pub fn halves(self) -> [Vgprs; 2] {
        let count = self.count / 2;
        [0, count].map(|skip| Vgprs { count, ..self.at(skip) })
    }

    /// The ranges that these may be.
    #[inline]
    pub fn candidates(self) -> impl Iterator<Item = Range<u16>> {
        let banks = if self.unknown_bank.is_some() { 4 } else { 1 };
        (0..banks).map(move |bank| bank * BANK_SIZE + self.first..bank * BANK_SIZE + self.end())
    }

    /// The same, with no loop where the bank is known.
    #[inline(always)]
    pub fn visit_candidates(self, mut visit: impl FnMut(Range<usize>)) {
        if self.unknown_bank.is_none() {
            return visit(self.first.into()..self.end().into());
        }
        std::hint::cold_path();
        self.candidates().for_each(|range| visit(range.start.into()..range.end.into()));
    }

    /// A bit for each 16 registers that these may reach into, which rules out most overlaps at once.
    #[inline(always)]
    pub fn coarse(self) -> u64 {
        let (first, last) = (self.first / 16, (self.end() - 1) / 16);
        match self.unknown_bank {
            None if last < 64 => (2_u64 << last).wrapping_sub(1 << first),
            _ => u64::MAX,
        }
    }

    #[inline]
    pub fn may_overlap(self, other: Vgprs) -> bool {
        // The same as `==`, which compiles to branches.
        let key = |vgprs: Vgprs| vgprs.unknown_bank.map_or(4, |slot| slot as u8);
        if key(self) == key(other) {
            return (self.first < other.end()) & (other.first < self.end());
        }
        self.may_overlap_in_some_bank(other)
    }

    #[cold]
    fn may_overlap_in_some_bank(self, other: Vgprs) -> bool {
        let meet = |a: &Range<u16>, b: Range<u16>| a.start < b.end && b.start < a.end;
        self.candidates().any(|mine| other.candidates().any(|theirs| meet(&mine, theirs)))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct VgprSet([u64; 16]);

impl VgprSet {
    pub const ALL: VgprSet = VgprSet([u64::MAX; 16]);

    /// Calls `change` with each word that `range` reaches into, and the range's bits in it.
    fn update(&mut self, range: Range<u16>, change: impl Fn(&mut u64, u64)) {
        let mask = ((1_u128 << range.len()) - 1) << (range.start % 64);
        let words = self.0.iter_mut().skip(usize::from(range.start / 64));
        words.zip([mask as u64, (mask >> 64) as u64]).for_each(|(word, bits)| change(word, bits));
    }

    /// Adds every register that `vgprs` may be.
    pub fn add(&mut self, vgprs: Vgprs) {
        vgprs.candidates().for_each(|range| self.update(range, |word, bits| *word |= bits));
    }

    /// Removes the registers that `vgprs` certainly is.
    pub fn remove(&mut self, vgprs: Vgprs) {
        if vgprs.unknown_bank.is_none() {
            self.update(vgprs.first..vgprs.end(), |word, bits| *word &= !bits);
        }
    }

    pub fn union(&self, other: &VgprSet) -> VgprSet {
        VgprSet(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    pub fn intersection(&self, other: &VgprSet) -> VgprSet {
        VgprSet(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }

    #[inline]
    pub fn meets(&self, vgprs: Vgprs) -> bool {
        vgprs.candidates().any(|range| {
            let word = |index: u16| self.0.get(usize::from(index)).map_or(0, |&it| u128::from(it));
            let words = word(range.start / 64) | word(range.start / 64 + 1) << 64;
            words >> (range.start % 64) & ((1 << range.len()) - 1) != 0
        })
    }
}
