//! Sets of scalar registers, and what one instruction does to them.

use crate::inst::{self, Access, Class, HwReg, Inst, Op, Operand, Sgpr};
use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

/// One bit for each scalar register code. SCC takes the place of `null`, which holds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScalarSet(u128);

impl ScalarSet {
    pub const EMPTY: ScalarSet = ScalarSet(0);
    pub const ALL: ScalarSet = ScalarSet(u128::MAX);
    pub const SCC: ScalarSet = ScalarSet(1 << Sgpr::NULL.0);

    pub fn of(first: Sgpr, count: u8) -> ScalarSet {
        match first {
            Sgpr::NULL => Self::EMPTY,
            _ => ScalarSet(((1 << count) - 1) << first.0) & !Self::SCC,
        }
    }

    pub fn meets(self, other: ScalarSet) -> bool {
        self.0 & other.0 != 0
    }

    /// The codes of its members.
    pub fn codes(self) -> impl Iterator<Item = u8> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let code = (rest != 0).then(|| rest.trailing_zeros() as u8)?;
            rest &= rest - 1;
            Some(code)
        })
    }

    /// The set for an opcode's `reads`, `writes` or `may_write`.
    fn implicit(registers: u8) -> ScalarSet {
        const fn code_if(registers: usize, flag: u8, code: u8) -> u128 {
            ((registers as u8 & flag != 0) as u128) << code
        }
        static SETS: [ScalarSet; 64] = {
            let (mut sets, mut registers) = ([ScalarSet::EMPTY; 64], 0);
            while registers < sets.len() {
                sets[registers].0 = code_if(registers, inst::SCC, Sgpr::NULL.0)
                    | code_if(registers, inst::VCC, Sgpr::VCC.0)
                    | code_if(registers, inst::EXEC, Sgpr::EXEC.0)
                    | code_if(registers, inst::M0, Sgpr::M0.0)
                    | (code_if(registers, inst::S0_S1, 0) * 3);
                registers += 1;
            }
            sets
        };
        SETS[usize::from(registers) % SETS.len()]
    }
}

impl BitOr for ScalarSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        ScalarSet(self.0 | other.0)
    }
}

impl BitOrAssign for ScalarSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for ScalarSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        ScalarSet(self.0 & other.0)
    }
}

impl Not for ScalarSet {
    type Output = Self;

    fn not(self) -> Self {
        ScalarSet(!self.0)
    }
}

#[derive(Clone, Copy, Default)]
pub struct ScalarEffect {
    pub reads: ScalarSet,
    /// Registers whose old value is certainly gone.
    pub kills: ScalarSet,
    /// Registers that may change.
    pub writes: ScalarSet,
}

impl ScalarEffect {
    #[inline(always)]
    pub fn of(inst: &Inst) -> ScalarEffect {
        let info = inst.info();
        // Most instructions are vector ones that name and change no scalar register.
        if info.class != Class::Salu && !inst.may_write_scalars() && inst.plainly_names_no_scalar()
        {
            let reads = info.reads | inst.partner().map_or(0, |op| op.info().reads);
            return ScalarEffect { reads: ScalarSet::implicit(reads), ..Self::default() };
        }
        Self::by_operands(inst)
    }

    fn by_operands(inst: &Inst) -> ScalarEffect {
        let info = inst.info();
        if info.flags & inst::INDEXES_SGPRS != 0 {
            let all = if inst.op() == Op::UNKNOWN { ScalarSet::ALL } else { !ScalarSet::SCC };
            return ScalarEffect { reads: all, kills: ScalarSet::EMPTY, writes: all };
        }
        let partner_reads = inst.partner().map_or(0, |op| op.info().reads);
        let mut effect = ScalarEffect {
            reads: ScalarSet::implicit(info.reads | partner_reads),
            kills: ScalarSet::implicit(info.writes),
            writes: ScalarSet::implicit(info.writes | info.may_write),
        };
        inst.visit_scalars(|operand, value| {
            let set = match value {
                Operand::Scalar { first, count } => ScalarSet::of(first, count),
                _ => ScalarSet::SCC,
            };
            if operand.access.reads() {
                effect.reads |= set;
            }
            if operand.access.writes() {
                effect.writes |= set;
            }
            // A vector instruction may be skipped when EXEC is 0, but a lane mask is then still written.
            if operand.access == Access::W && info.class != Class::Trans {
                effect.kills |= set;
            }
        });
        // SCC is also a bit of these hardware registers.
        if inst
            .hwreg()
            .is_some_and(|register| matches!(register.id, HwReg::STATE_PRIV | HwReg::STATUS))
        {
            effect.reads |= ScalarSet::SCC;
        }
        effect
    }
}
