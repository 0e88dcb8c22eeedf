//! Scalar arithmetic on sets of numbers and addresses.

use super::state::{Knowledge, Storage};
use super::value::{self, Atom, Atoms, KnownBits, bits, constants};
use crate::inst::{Field, Inst, Op, Operand, Sgpr};
use crate::verify::model::{scalar_operands, scalar_result};
use crate::verify::registers::SCC;
use smallvec::smallvec;

/// The two dwords of an operand. The second is 0 if it has only one.
pub fn sources(inst: &Inst, field: Field, state: &Knowledge) -> [Atoms; 2] {
    halves(inst.operand(field), state)
}

pub fn halves(operand: Operand, state: &Knowledge) -> [Atoms; 2] {
    let long = match operand {
        Operand::Scalar { first: Sgpr::NULL, .. } | Operand::Absent => 0,
        Operand::Scalar { first, count } => {
            let high = (count > 1).then(|| state.get(Storage::Scalar(first.0 + 1)));
            return [state.get(Storage::Scalar(first.0)), high.unwrap_or_else(|| value::number(0))];
        }
        Operand::Int(small) => i64::from(small) as u64,
        Operand::Literal(short) | Operand::Imm(short) => short.into(),
        Operand::Literal64(long) => long,
        Operand::SCC => return [state.get(Storage::Scalar(SCC)), value::number(0)],
        _ => return [value::unknown(), value::unknown()],
    };
    [value::number(long as u32), value::number((long >> 32) as u32)]
}

fn long_constants([low, high]: &[Atoms; 2]) -> Option<Vec<u64>> {
    let (low, high) = (constants(low)?, constants(high)?);
    let with = |&high: &u32| low.iter().map(move |&low| u64::from(high) << 32 | u64::from(low));
    Some(high.iter().flat_map(with).collect())
}

/// An address with `distance` added or taken away. Of a short sum, only the low dwords are added.
pub fn sum(base: Atom, distance: &[Atoms; 2], is_subtracted: bool, is_long: bool) -> Atoms {
    if let (Atom::Pointer { origin, address, .. }, &[Atom::Entry { table }], false) =
        (base, &distance[0][..], is_subtracted)
    {
        return smallvec![Atom::Case { origin, base: address, table }];
    }
    let is_short = constants(&distance[1]).is_some_and(|all| all.len() > 1) || !is_long;
    let distances: Option<Vec<i64>> = match is_short {
        true => {
            constants(&distance[0]).map(|all| all.iter().map(|&it| (it as i32).into()).collect())
        }
        false => long_constants(distance).map(|all| all.into_iter().map(|it| it as i64).collect()),
    };
    match (base, distances) {
        (Atom::Pointer { origin, address, .. }, Some(distances)) => {
            let signed =
                |distance: i64| if is_subtracted { distance.wrapping_neg() } else { distance };
            let moved = |distance| address.offset(signed(distance));
            let pointer = |it| Atom::Pointer { origin, address: moved(it), is_offset: true };
            distances.into_iter().map(pointer).collect()
        }
        _ => smallvec![base.blurred()],
    }
}

/// The two dwords of the result of an instruction on numbers, and SCC.
pub fn on_numbers(inst: &Inst, state: &Knowledge) -> [Atoms; 3] {
    let operands = match (inst.op(), scalar_operands(inst)) {
        (Op::S_CMP_EQ_U32 | Op::S_CMP_LG_U32, [a @ Operand::Scalar { .. }, b]) if a == b => {
            [Operand::Int(0); 2]
        }
        (_, operands) => operands,
    };
    let [a, b] = operands.map(|operand| halves(operand, state));
    let scc = match inst.info().reads & crate::inst::SCC {
        0 => smallvec![0],
        _ => constants(&state.get(Storage::Scalar(SCC))).unwrap_or(smallvec![0, 1]),
    };
    let exact = || {
        let (a, b) = (long_constants(&a)?, long_constants(&b)?);
        let mut results = [Atoms::new(), Atoms::new(), Atoms::new()];
        for (a, b) in a.iter().flat_map(|&a| b.iter().map(move |&b| (a, b))) {
            for &scc in &scc {
                let (value, scc) = scalar_result(inst.op(), a, b, scc == 1)?;
                let words = [value as u32, (value >> 32) as u32, scc.into()];
                results.iter_mut().zip(words).for_each(|(set, it)| set.extend(value::number(it)));
            }
        }
        Some(results)
    };
    exact().unwrap_or_else(|| {
        let known = |index: usize| known_bits(inst.op(), bits(&a[index]), bits(&b[index]), index);
        [known(0), known(1), KnownBits::UNKNOWN].map(spread)
    })
}

/// A number with few unknown bits, such as a masked index, as the set of its values.
fn spread(bits: KnownBits) -> Atoms {
    let open = !(bits.zeros | bits.ones);
    if open.count_ones() > 2 {
        return smallvec![Atom::Number(bits)];
    }
    let lowest = open & open.wrapping_neg();
    [0, lowest, open ^ lowest, open]
        .map(|set| Atom::Number(KnownBits::exactly(bits.ones | set)))
        .into_iter()
        .collect()
}

/// Of dword `index` of the result, from the same dword of the operands.
fn known_bits(op: Op, a: KnownBits, b: KnownBits, index: usize) -> KnownBits {
    let and =
        |a: KnownBits, b: KnownBits| KnownBits { zeros: a.zeros | b.zeros, ones: a.ones & b.ones };
    let not = |a: KnownBits| KnownBits { zeros: a.ones, ones: a.zeros };
    let or = |a, b| not(and(not(a), not(b)));
    let left = |a: KnownBits, n: u32| KnownBits { zeros: !(!a.zeros << n), ones: a.ones << n };
    let right = |a: KnownBits, n: u32| KnownBits { zeros: !(!a.zeros >> n), ones: a.ones >> n };
    let low = |a| and(a, KnownBits::exactly(0xffff));
    let high = |a| and(a, KnownBits::exactly(0xffff_0000));
    let low_zeros =
        |count: u32| KnownBits { zeros: ((1_u64 << count.min(32)) - 1) as u32, ones: 0 };
    let (a_zeros, b_zeros) = (a.zeros.trailing_ones(), b.zeros.trailing_ones());
    match (op, b.exact().map(|count| count % 32)) {
        (Op::S_AND_B32 | Op::S_AND_B64, _) => and(a, b),
        (Op::S_OR_B32 | Op::S_OR_B64, _) => or(a, b),
        (Op::S_XOR_B32 | Op::S_XOR_B64, _) => or(and(a, not(b)), and(not(a), b)),
        (Op::S_AND_NOT1_B32 | Op::S_AND_NOT1_B64, _) => and(a, not(b)),
        _ if index == 1 => KnownBits::UNKNOWN,
        (Op::S_NOT_B32, _) => not(a),
        (Op::S_LSHL_B32, Some(count)) => left(a, count),
        (Op::S_LSHR_B32, Some(count)) => right(a, count),
        (Op::S_LSHL_B64, Some(count)) => low_zeros(a_zeros + count),
        (Op::S_LSHL_B32 | Op::S_LSHL_B64, None) => low_zeros(a_zeros),
        (Op::S_BITSET0_B32, Some(number)) => and(a, KnownBits::exactly(!(1 << number))),
        (Op::S_BITSET1_B32, Some(number)) => or(a, KnownBits::exactly(1 << number)),
        (Op::S_PACK_LL_B32_B16, _) => or(low(a), left(b, 16)),
        (Op::S_PACK_LH_B32_B16, _) => or(low(a), high(b)),
        (Op::S_PACK_HL_B32_B16, _) => or(right(a, 16), left(b, 16)),
        (Op::S_PACK_HH_B32_B16, _) => or(right(a, 16), high(b)),
        (Op::S_MUL_I32, _) => low_zeros(a_zeros + b_zeros),
        (Op::S_ADD_CO_U32 | Op::S_ADD_CO_I32 | Op::S_SUB_CO_U32 | Op::S_SUB_CO_I32, _) => {
            low_zeros(a_zeros.min(b_zeros))
        }
        _ => KnownBits::UNKNOWN,
    }
}
