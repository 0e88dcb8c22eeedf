//! Reads the output back, and compares it with the input and the plan. A failure here is a bug in
//! the rewriter, and must never reach a GPU.

mod code;
mod tables;

use crate::address::Address;
use crate::elf::{CodeObject, Descriptor};
use crate::emit::Plan;
use crate::inst::{Field, Inst, Op, Operand};
use crate::layout::{BRANCH_SIZE, Layout};
use crate::workers::Workers;
use rustc_hash::FxHashSet;

type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}
use ensure;

struct OutputCheck<'a> {
    old: &'a CodeObject<'a>,
    plan: Plan<'a>,
    layout: &'a Layout<'a>,
    new: &'a CodeObject<'a>,
    /// Those that hand-written code has put in an executable section, by address.
    descriptors: Vec<Address>,
}

pub fn output(plan: Plan, bytes: &[u8], workers: &Workers) -> Check {
    let Plan { object: old, layout, .. } = plan;
    let new = &CodeObject::parse(bytes).map_err(unreadable)?;
    let descriptors = old.kernels.iter().map(|kernel| kernel.address);
    let mut descriptors: Vec<_> =
        descriptors.filter(|&at| old.code_section_at(at).is_some()).collect();
    descriptors.sort_by_cached_key(|&address| address);
    let comparison = OutputCheck { old, plan, layout, new, descriptors };
    let (code, tables) = workers.join(|| comparison.code(workers), || comparison.tables());
    code.and(tables)
}

fn unreadable(error: crate::error::Error) -> String {
    format!("the output cannot be read back: {error}")
}

impl OutputCheck<'_> {
    fn is_in_descriptor(&self, at: Address) -> bool {
        let earlier =
            &self.descriptors[..self.descriptors.partition_point(|&start| start < at + 4)];
        earlier.last().is_some_and(|&start| at - start < size_of::<Descriptor>() as i64)
    }

    fn word(&self, at: Address) -> Option<u32> {
        self.new.code_at(at).first_chunk().map(|word| u32::from_le_bytes(*word))
    }

    fn inst(&self, at: Address) -> Option<Inst> {
        Inst::decode(self.new.code_at(at))
    }

    /// Where the branch or call at `at` goes.
    fn branch_target(&self, at: Address) -> Option<Address> {
        Some((at + BRANCH_SIZE).offset(4 * i64::from(self.word(at)? as i16)))
    }

    /// The same, if it is an `s_branch`.
    fn hop(&self, at: Address) -> Option<Address> {
        self.branch_target(at)
            .filter(|_| self.word(at).map(|w| w & !0xffff) == Some(Op::S_BRANCH.word()))
    }

    /// Whether `from` is `goal`, or a chain of `s_branch` to it. Long branches share their hops,
    /// which `followed` remembers.
    fn arrives(
        &self,
        mut from: Address,
        goal: Address,
        followed: &mut FxHashSet<(Address, Address)>,
    ) -> bool {
        let mut chain = FxHashSet::default();
        while from != goal && !followed.contains(&(from, goal)) {
            match self.hop(from) {
                Some(next) if chain.insert((from, goal)) => from = next,
                _ => return false,
            }
        }
        followed.extend(chain);
        true
    }

    /// What the `s_get_pc_i64` at `at` and the addition after it come to.
    fn sum_with_pc(&self, at: Address) -> Option<Address> {
        let (get_pc, add) = (self.inst(at)?, self.inst(at + 4)?);
        let distance = match (add.op(), add.operand(Field::Src1)) {
            (Op::S_ADD_NC_U64, Operand::Literal64(long)) => long as i64,
            (Op::S_ADD_NC_U64, Operand::Literal(short @ ..0x8000_0000)) => i64::from(short),
            (Op::S_SUB_NC_U64, Operand::Literal(short @ ..0x8000_0000)) => -i64::from(short),
            _ => return None,
        };
        let pair = get_pc.operand(Field::Sdst);
        let is_sum = get_pc.op() == Op::S_GET_PC_I64
            && [Field::Sdst, Field::Src0].iter().all(|&field| add.operand(field) == pair);
        is_sum.then(|| (at + 4).offset(distance))
    }

    /// Where an `s_branch`, or such a sum and a jump to it, goes.
    fn jump_target(&self, at: Address) -> Option<Address> {
        self.hop(at).or_else(|| {
            let add = self.inst(at + 4)?;
            let jump = Inst::new(Op::S_SET_PC_I64, &[add.operand(Field::Sdst)]).ok()?;
            self.sum_with_pc(at).filter(|_| self.inst(at + 4 + add.size()) == Some(jump))
        })
    }
}
