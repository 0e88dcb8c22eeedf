//! The scalar instructions that are functions of two operands and SCC.

use crate::inst::{Field, Inst, Op, Operand};

/// The two inputs. The short forms take one from their destination or their immediate.
pub fn operands(inst: &Inst) -> [Operand; 2] {
    let immediate = Operand::Literal(i32::from(inst.simm16() as i16) as u32);
    match inst.op() {
        Op::S_MOVK_I32 => [immediate, Operand::Absent],
        Op::S_ADDK_CO_I32 | Op::S_MULK_I32 => [inst.operand(Field::Sdst), immediate],
        Op::S_BITSET0_B32 | Op::S_BITSET1_B32 => {
            [Field::Sdst, Field::Src0].map(|f| inst.operand(f))
        }
        Op::S_CMOV_B32 | Op::S_CMOV_B64 => [Field::Src0, Field::Sdst].map(|f| inst.operand(f)),
        _ => [Field::Src0, Field::Src1].map(|field| inst.operand(field)),
    }
}

/// For an instruction that saves EXEC: how it combines its source with EXEC.
pub fn saving_exec(op: Op) -> Option<Op> {
    Some(match op {
        Op::S_AND_SAVEEXEC_B32 => Op::S_AND_B32,
        Op::S_OR_SAVEEXEC_B32 => Op::S_OR_B32,
        Op::S_XOR_SAVEEXEC_B32 => Op::S_XOR_B32,
        Op::S_AND_NOT1_SAVEEXEC_B32 => Op::S_AND_NOT1_B32,
        Op::S_OR_NOT1_SAVEEXEC_B32 => Op::S_OR_NOT1_B32,
        _ => return None,
    })
}

/// The result and the new SCC.
pub fn result(op: Op, a: u64, b: u64, scc: bool) -> Option<(u64, bool)> {
    let tested = |value: u64| (value, value != 0);
    Some(match op {
        Op::S_MOV_B64 => (a, scc),
        Op::S_CSELECT_B64 | Op::S_CMOV_B64 => (if scc { a } else { b }, scc),
        Op::S_ADD_NC_U64 => (a.wrapping_add(b), scc),
        Op::S_SUB_NC_U64 => (a.wrapping_sub(b), scc),
        Op::S_MUL_U64 => (a.wrapping_mul(b), scc),
        Op::S_AND_B64 => tested(a & b),
        Op::S_OR_B64 => tested(a | b),
        Op::S_XOR_B64 => tested(a ^ b),
        Op::S_LSHL_B64 => tested(a.wrapping_shl(b as u32)),
        Op::S_LSHR_B64 => tested(a.wrapping_shr(b as u32)),
        Op::S_CMP_EQ_U64 => (0, a == b),
        Op::S_CMP_LG_U64 => (0, a != b),
        _ => {
            let (x, y) = (a as u32, b as u32);
            let (value, scc) = short(op, x, y, scc).or_else(|| Some((0, compare(op, x, y)?)))?;
            (value.into(), scc)
        }
    })
}

fn short(op: Op, x: u32, y: u32, scc: bool) -> Option<(u32, bool)> {
    let tested = |value: u32| (value, value != 0);
    let (i, j) = (x as i32, y as i32);
    Some(match op {
        Op::S_MOV_B32 | Op::S_MOVK_I32 => (x, scc),
        Op::S_CSELECT_B32 | Op::S_CMOV_B32 => (if scc { x } else { y }, scc),
        Op::S_ADD_CO_U32 => x.overflowing_add(y),
        Op::S_SUB_CO_U32 => x.overflowing_sub(y),
        Op::S_ADD_CO_CI_U32 => x.carrying_add(y, scc),
        Op::S_SUB_CO_CI_U32 => x.borrowing_sub(y, scc),
        Op::S_ADD_CO_I32 | Op::S_ADDK_CO_I32 => (x.wrapping_add(y), i.checked_add(j).is_none()),
        Op::S_SUB_CO_I32 => (x.wrapping_sub(y), i.checked_sub(j).is_none()),
        Op::S_ABS_I32 => tested(i.unsigned_abs()),
        Op::S_NOT_B32 => tested(!x),
        Op::S_AND_B32 => tested(x & y),
        Op::S_OR_B32 => tested(x | y),
        Op::S_XOR_B32 => tested(x ^ y),
        Op::S_AND_NOT1_B32 => tested(x & !y),
        Op::S_OR_NOT1_B32 => tested(x | !y),
        Op::S_LSHL_B32 => tested(x.wrapping_shl(y)),
        Op::S_LSHR_B32 => tested(x.wrapping_shr(y)),
        Op::S_ASHR_I32 => tested(i.wrapping_shr(y) as u32),
        Op::S_BFE_U32 => tested(x.wrapping_shr(y) & !u32::MAX.unbounded_shl(y >> 16 & 127)),
        Op::S_BITSET0_B32 => (x & !1_u32.wrapping_shl(y), scc),
        Op::S_BITSET1_B32 => (x | 1_u32.wrapping_shl(y), scc),
        Op::S_BREV_B32 => (x.reverse_bits(), scc),
        Op::S_CTZ_I32_B32 => (if x == 0 { u32::MAX } else { x.trailing_zeros() }, scc),
        Op::S_SEXT_I32_I16 => (i32::from(x as i16) as u32, scc),
        Op::S_MUL_I32 | Op::S_MULK_I32 => (x.wrapping_mul(y), scc),
        Op::S_MUL_HI_U32 => (((u64::from(x) * u64::from(y)) >> 32) as u32, scc),
        Op::S_PACK_LL_B32_B16 => (x & 0xffff | y << 16, scc),
        Op::S_PACK_LH_B32_B16 => (x & 0xffff | y & 0xffff_0000, scc),
        Op::S_PACK_HL_B32_B16 => (x >> 16 | y << 16, scc),
        Op::S_PACK_HH_B32_B16 => (x >> 16 | y & 0xffff_0000, scc),
        _ => return None,
    })
}

fn compare(op: Op, x: u32, y: u32) -> Option<bool> {
    let (i, j) = (x as i32, y as i32);
    Some(match op {
        Op::S_CMP_EQ_U32 | Op::S_CMP_EQ_I32 => x == y,
        Op::S_CMP_LG_U32 | Op::S_CMP_LG_I32 => x != y,
        Op::S_CMP_GT_U32 => x > y,
        Op::S_CMP_GE_U32 => x >= y,
        Op::S_CMP_LT_U32 => x < y,
        Op::S_CMP_LE_U32 => x <= y,
        Op::S_CMP_GT_I32 => i > j,
        Op::S_CMP_GE_I32 => i >= j,
        Op::S_CMP_LT_I32 => i < j,
        Op::S_CMP_LE_I32 => i <= j,
        Op::S_BITCMP0_B32 => x.wrapping_shr(y) & 1 == 0,
        Op::S_BITCMP1_B32 => x.wrapping_shr(y) & 1 == 1,
        _ => return None,
    })
}
