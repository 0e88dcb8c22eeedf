//! The instructions that the model of sites lacks. Those that carry addresses are computed, and any
//! other is a hash of its inputs.

use super::machine::Machine;
use crate::inst::{Class, EXEC, Family, Field, Inst, Kind, Modifier, Op, OpInfo, Sgpr, VCC};
use crate::verify::model::{LANES, Lanes, NoResult, in_lane, mix, without_multicast};
use crate::verify::registers::SCC;

/// The result in one lane, and the lane's bit of a mask or carry. `flag` is its bit of the mask read.
fn exact(info: &OpInfo, [a, b, c]: [u64; 3], flag: bool) -> Option<(u64, bool)> {
    let carried = |sum: u64| (sum, sum >> 32 != 0);
    let value = match info.operation {
        Op::V_MOV_B32 | Op::V_MOV_B64 | Op::V_READFIRSTLANE_B32 => a,
        Op::V_CNDMASK_B32 => {
            if flag {
                b
            } else {
                a
            }
        }
        Op::V_ADD_NC_U32 | Op::V_ADD_NC_U64 => a.wrapping_add(b),
        Op::V_AND_B32 => a & b,
        Op::V_MUL_LO_U32 => a.wrapping_mul(b),
        Op::V_LSHLREV_B32 => b << (a % 32),
        Op::V_LSHLREV_B64 => b << (a % 64),
        Op::V_LSHL_ADD_U64 => (a << (b % 8)).wrapping_add(c),
        Op::V_MAD_NC_U64_U32 => a.wrapping_mul(b).wrapping_add(c),
        Op::V_ADD_CO_U32 => return Some(carried(a + b)),
        Op::V_ADD_CO_CI_U32 => return Some(carried(a + b + u64::from(flag))),
        _ => return compared(info.operation, a, b).map(|is_true| (0, is_true)),
    };
    Some((value, false))
}

/// The opcode of an integer comparison holds the type, and a bit for each order that satisfies it.
fn compared(operation: Op, a: u64, b: u64) -> Option<bool> {
    let number = (operation.info().family == Family::Vopc).then(|| operation.number())?;
    let order = match number & 0x78 {
        0x40 => (a as i32).cmp(&(b as i32)),
        0x50 => (a as i64).cmp(&(b as i64)),
        0x48 | 0x58 => a.cmp(&b),
        _ => return None,
    };
    Some(number >> (order as i8 + 1) & 1 == 1)
}

fn identity(inst: &Inst, info: &OpInfo) -> u64 {
    mix(inst.modifier(Modifier::Offset).into(), without_multicast(info.operation).index() as u64)
}

impl Machine<'_> {
    pub(super) fn lane_by_lane(&mut self, inst: &Inst) -> Result<(), NoResult> {
        // Both halves of a dual instruction read before either writes.
        let halves = [inst.op()].into_iter().chain(inst.partner()).map(Op::info);
        let results: Vec<_> = halves
            .map(|info| Ok((info, self.results(inst, info)?)))
            .collect::<Result<_, NoResult>>()?;
        for (info, (values, flags)) in results {
            self.commit(inst, info, &values, flags)?;
        }
        Ok(())
    }

    fn results(&self, inst: &Inst, info: &OpInfo) -> Result<([u64; LANES], u32), NoResult> {
        let (mut hashes, mut sources) = ([identity(inst, info); LANES], [[0; LANES]; 3]);
        for operand in
            info.operands.iter().filter(|it| it.access.reads() && !matches!(it.kind, Kind::Hwreg))
        {
            let dwords = self.wave.read_operand(inst, operand, inst.read_inline(operand))?;
            for (lane, hash) in hashes.iter_mut().enumerate() {
                *hash = dwords.iter().fold(*hash, |hash, dword| mix(hash, dword[lane].into()));
            }
            if let Some(slot) =
                [Field::Src0, Field::Src1, Field::Src2].iter().position(|&it| it == operand.field)
            {
                sources[slot] = std::array::from_fn(|lane| in_lane(&dwords, lane));
            }
        }
        let mask = if info.reads & VCC == 0 {
            sources[2][0] as u32
        } else {
            self.wave.scalars[usize::from(Sgpr::VCC.0)]
        };
        let (mut values, mut flags) = ([0; LANES], 0);
        for lane in 0..LANES {
            let known = exact(info, sources.map(|source| source[lane]), mask >> lane & 1 == 1);
            let (value, flag) = known
                .filter(|_| !inst.has_dpp())
                .unwrap_or((hashes[lane], hashes[lane] >> 63 == 1));
            values[lane] = value;
            flags |= u32::from(flag) << lane;
        }
        Ok((values, flags))
    }

    fn commit(
        &mut self,
        inst: &Inst,
        info: &OpInfo,
        values: &[u64; LANES],
        flags: u32,
    ) -> Result<(), NoResult> {
        let exec = self.wave.exec();
        let first = values[exec.trailing_zeros() as usize % LANES];
        let is_mask = info.class == Class::Valu && inst.op() != Op::V_READFIRSTLANE_B32;
        let mut has_result = false;
        for operand in info.operands.iter().filter(|it| it.access.writes()) {
            let target = inst.read_inline(operand);
            let dword = |index: u8| -> Lanes {
                let word = |value: u64| if index < 2 { value >> (32 * index) } else { mix(value, index.into()) } as u32;
                match target.sgpr() {
                    Some(_) if is_mask => [flags & exec; LANES],
                    Some(_) => [word(first); LANES],
                    None => values.map(word),
                }
            };
            let data: Vec<_> = (0..inst.width(operand)).map(dword).collect();
            has_result |= !data.is_empty();
            self.wave.write_operand(operand, target, &data, exec)?;
        }
        for (flag, register, value) in [
            (VCC, Sgpr::VCC.0, flags & exec),
            (EXEC, Sgpr::EXEC.0, flags & exec),
            (crate::inst::SCC, SCC, first as u32 >> 31),
        ] {
            if info.writes & flag != 0 {
                self.wave.scalars[usize::from(register)] = value;
            }
        }
        if info.class.is_memory() && !has_result && info.family != Family::Vscratch {
            let words = self.wave.active_lanes().map(|lane| values[lane] as u32).collect();
            self.event("a memory operation", words);
        }
        Ok(())
    }
}
