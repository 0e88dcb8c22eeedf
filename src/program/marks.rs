//! Most instructions interest nobody. Decoding marks the others, so that no phase walks them all.

use crate::inst::{Flow, Op, Shape};

/// A set of reasons to look at an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    /// It does not simply go on to the next instruction.
    pub const FLOW: Marks = Marks(1);
    /// A call, or a jump through a register pair.
    pub const CALL_OR_JUMP: Marks = Marks(2);
    pub const READS_PC: Marks = Marks(4);
    pub const UNDECODED: Marks = Marks(8);
    /// It may change the bank mode.
    pub const BANKS: Marks = Marks(16);
    pub const MATRIX: Marks = Marks(32);
    pub const CLAUSE: Marks = Marks(64);
    /// A rule of the first stage wants it.
    pub const WANTED: Marks = Marks(128);

    pub fn meets(self, other: Marks) -> bool {
        self.0 & other.0 != 0
    }

    pub fn only_if(self, condition: bool) -> Marks {
        Marks(self.0 * u8::from(condition))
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
        debug_assert!(!is_wanted(Op::S_NOP), "`Stream::append_nops` marks nothing");
        let mut table = Box::new([Marks::default(); Shape::INDICES]);
        for op in Op::all() {
            let own = match (op, op.info().flow) {
                (Op::UNKNOWN, _) => Marks::UNDECODED | Marks::BANKS,
                (Op::S_GET_PC_I64 | Op::S_PREFETCH_INST_PC_REL | Op::S_PREFETCH_DATA_PC_REL, _) => {
                    Marks::READS_PC
                }
                (Op::S_SET_VGPR_MSB | Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32, _) => Marks::BANKS,
                (Op::S_CLAUSE, _) => Marks::CLAUSE,
                (_, Flow::Next) => Marks::MATRIX.only_if(op.info().class.is_matrix()),
                (_, Flow::Call | Flow::CallIndirect) => {
                    Marks::FLOW | Marks::CALL_OR_JUMP | Marks::BANKS
                }
                (_, Flow::Jump) => Marks::FLOW | Marks::CALL_OR_JUMP,
                _ => Marks::FLOW,
            };
            table[2 * op.index()] = own | Marks::WANTED.only_if(is_wanted(op));
            table[2 * op.index() + 1] = own | Marks::WANTED;
        }
        MarkTable(table)
    }

    pub fn get(&self, shape: Shape) -> Marks {
        self.0[shape.index()]
    }
}
