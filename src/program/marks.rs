//! Most instructions interest nobody. Decoding marks the others, so that no stage walks them all.

use crate::inst::{Class, Family, Flow, Op, Shape};

/// A set of reasons to look at an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks(u16);

impl Marks {
    /// It does not simply go on to the next instruction.
    pub const FLOW: Marks = Marks(1);
    /// A call, or a jump that is no `s_branch`.
    pub const CALL_OR_JUMP: Marks = Marks(2);
    pub const READS_PC: Marks = Marks(4);
    pub const UNDECODED: Marks = Marks(8);
    /// It reads or writes a hardware register, such as the bank mode.
    pub const BANKS: Marks = Marks(16);
    pub const MATRIX: Marks = Marks(32);
    pub const CLAUSE: Marks = Marks(64);
    /// A tensor operation, or a wait for those.
    pub const TENSOR: Marks = Marks(128);
    pub const TRAP: Marks = Marks(256);
    /// A rule wants it.
    pub const WANTED: Marks = Marks(512);

    #[inline(always)]
    pub fn meets(self, other: Marks) -> bool {
        self.0 & other.0 != 0
    }

    /// The top bits have room for the size of one instruction.
    pub(super) fn with_size(self, size: usize) -> Marks {
        Marks(self.0 | (size as u16 / 4) << 12)
    }

    pub(super) fn size(self) -> u32 {
        4 * u32::from(self.0 >> 12)
    }

    pub fn only_if(self, condition: bool) -> Marks {
        Marks(self.0 * u16::from(condition))
    }
}

impl std::ops::BitOr for Marks {
    type Output = Marks;

    fn bitor(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}

/// The marks of each shape, by its index.
pub struct MarkTable(Box<[Marks; Shape::INDICES]>);

impl MarkTable {
    pub fn new(is_wanted: impl Fn(Op) -> bool) -> MarkTable {
        let mut table = Box::new([Marks::default(); Shape::INDICES]);
        for op in Op::all() {
            let info = op.info();
            let own = match (op, info.flow) {
                (Op::UNKNOWN, _) => Marks::UNDECODED,
                (Op::S_GET_PC_I64 | Op::S_PREFETCH_INST_PC_REL | Op::S_PREFETCH_DATA_PC_REL, _) => {
                    Marks::READS_PC
                }
                (Op::S_SET_VGPR_MSB | Op::S_GETREG_B32, _) => Marks::BANKS,
                (Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32, _) => Marks::BANKS,
                (Op::S_CLAUSE, _) => Marks::CLAUSE,
                (Op::S_TRAP, _) => Marks::TRAP,
                (Op::S_WAIT_TENSORCNT | Op::S_WAIT_IDLE, _) => Marks::TENSOR,
                _ if info.class == Class::Tensor => Marks::TENSOR,
                (_, Flow::Next) => Marks::MATRIX.only_if(info.class.is_matrix()),
                (_, Flow::End) => Marks::FLOW,
                _ => Marks::FLOW | Marks::CALL_OR_JUMP.only_if(info.family != Family::Sopp),
            };
            table[2 * op.index()] = own | Marks::WANTED.only_if(is_wanted(op));
            table[2 * op.index() + 1] = own | Marks::WANTED;
        }
        MarkTable(table)
    }

    #[inline(always)]
    pub fn get(&self, shape: Shape) -> Marks {
        self.0[shape.index()]
    }
}
