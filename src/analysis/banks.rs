//! The VGPR bank mode: two bits for each operand slot, which extend its register numbers.

use super::{Analysis, Direction, solve};
use crate::inst::{Field, HwReg, Inst, Op, Slot};
use crate::program::{Entry, InstId, Marks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Banks {
    /// As in the immediate of `s_set_vgpr_msb`; unknown bits are 0.
    value: u8,
    known: u8,
}

impl Banks {
    pub const ZERO: Banks = Banks::exactly(0);
    const UNKNOWN: Banks = Banks { value: 0, known: 0 };

    pub const fn exactly(value: u8) -> Banks {
        Banks { value, known: u8::MAX }
    }

    pub fn get(self, slot: Slot) -> Option<u8> {
        let shift = 2 * slot as u8;
        (self.known >> shift & 3 == 3).then_some(self.value >> shift & 3)
    }

    /// The immediate that sets this mode, if all of it is known.
    pub fn immediate(self) -> Option<u8> {
        (self.known == u8::MAX).then_some(self.value)
    }

    fn join(self, other: Banks) -> Banks {
        let known = self.known & other.known & !(self.value ^ other.value);
        Banks { value: self.value & known, known }
    }

    /// MODE keeps the banks in bits 19:12, with the destination's first instead of last.
    fn in_mode_register(bits: u64) -> u8 {
        ((bits >> 12) as u8).rotate_right(2)
    }

    /// A hardware bug lets a write to any part of MODE copy bits 19:12 of its source into the banks.
    /// That is established only for writes at offset 0. Elsewhere we believe what holds both with
    /// the bug and without it.
    fn after_setreg(self, register: HwReg, source: Option<u32>, unit_uses_banks: bool) -> Banks {
        let named = Self::in_mode_register(((1 << register.size) - 1) << register.offset);
        let Some(source) = source.map(u64::from) else {
            // Code that never switches banks would itself break if such a write changed them.
            return if named == 0 && !unit_uses_banks { self } else { Banks::UNKNOWN };
        };
        let with_bug = Banks::exactly(Self::in_mode_register(source));
        let value = self.value & !named | Self::in_mode_register(source << register.offset) & named;
        if register.offset == 0 {
            with_bug
        } else {
            with_bug.join(Banks { value, known: self.known | named })
        }
    }
}

/// The mode before each instruction; `None` if it is always 0.
pub fn before_each(analysis: &Analysis) -> Option<Vec<Banks>> {
    let stream = analysis.stream;
    let at_calls = if analysis.calls_in_mode_zero { Banks::ZERO } else { Banks::UNKNOWN };
    let at_entry = |entry| if entry == Entry::Kernel { Banks::ZERO } else { at_calls };
    let setters = || stream.marked(Marks::BANKS).map(|id| stream.inst(id));
    let uses_banks =
        setters().any(|inst| inst.op() == Op::S_SET_VGPR_MSB && inst.simm16() as u8 != 0);
    let after = |banks: Banks, inst: &Inst| match inst.op() {
        Op::S_SET_VGPR_MSB => Banks::exactly(inst.simm16() as u8),
        Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32 => match inst.hwreg() {
            Some(mode) if mode.id == HwReg::MODE => {
                banks.after_setreg(mode, inst.operand(Field::Literal).as_u32(), uses_banks)
            }
            _ => banks,
        },
        Op::UNKNOWN => Banks::UNKNOWN,
        Op::S_CALL_I64 | Op::S_SWAP_PC_I64 => banks.join(at_calls),
        _ => banks,
    };
    let starts_at_zero = stream.entries.iter().all(|&(_, entry)| at_entry(entry) == Banks::ZERO);
    if starts_at_zero && setters().all(|inst| after(Banks::ZERO, &inst) == Banks::ZERO) {
        return None;
    }
    if stream.is_opaque {
        return Some(vec![Banks::UNKNOWN; stream.end().index()]);
    }

    let cfg = analysis.cfg();
    let mut is_setter = vec![false; stream.end().index()];
    stream.marked(Marks::BANKS).for_each(|id| is_setter[id.index()] = true);
    let step = |banks, id: InstId| {
        if is_setter[id.index()] { after(banks, &stream.inst(id)) } else { banks }
    };
    let mut states = vec![None; cfg.len()];
    // Any mode is right for code that cannot run.
    for block in (0..cfg.len()).filter(|&block| {
        !cfg.is_reached(block) && cfg.predecessors(block).all(|from| from >= block)
    }) {
        states[block] = Some(Banks::ZERO);
    }
    cfg.roots.iter().for_each(|&(block, entry)| states[block] = Some(at_entry(entry)));
    let states = solve(
        cfg,
        Direction::Forward,
        states,
        |block, state| *state = state.map(|banks| cfg.insts(block).fold(banks, step)),
        |a, b| a.iter().chain(b).copied().reduce(Banks::join),
    );
    let mut all = Vec::with_capacity(stream.end().index());
    for (block, state) in states.into_iter().enumerate() {
        cfg.insts(block).fold(state.unwrap_or(Banks::UNKNOWN), |banks, id| {
            all.push(banks);
            step(banks, id)
        });
    }
    Some(all)
}
