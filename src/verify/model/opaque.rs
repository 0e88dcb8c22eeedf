//! An ALU instruction as an unknown function: equal opcodes, modifiers and input values give equal
//! results, and anything else gives others. That settles a rewrite which only changes where an input
//! comes from, for every opcode at once.

use super::{LANES, Lanes, NoResult, Result, Wave, mix};
use crate::inst::{Access, Class, Flow, Inst, Operand};
use crate::verify::banks::into_mode;
use crate::verify::registers::{self, SCC, members, tuple};

impl Wave {
    pub fn opaque_alu(&mut self, inst: &Inst) -> Result {
        let info = inst.info();
        let is_alu = matches!(info.class, Class::Salu | Class::Valu | Class::Trans);
        if !is_alu || info.flow != Flow::Next || inst.has_dpp() {
            return Err(NoResult::Unmodelled);
        }
        let encoding = inst.words().iter().rev().fold(0, |all, &word| all << 32 | u128::from(word));
        let rest = inst.operands().fold(encoding, |rest, (info, _)| rest & !info.bits.mask());
        // The banks have had their effect once the operands are read.
        let mut hashes =
            [mix(mix(into_mode(self.mode, 0).into(), rest as u64), (rest >> 64) as u64); LANES];
        let mut absorb = |dword: &Lanes| {
            hashes
                .iter_mut()
                .zip(dword)
                .for_each(|(hash, &value)| *hash = mix(*hash, value.into()));
        };
        let mut implicit = registers::scalars(inst);
        for (info, value) in inst.operands() {
            if let Operand::Scalar { first, count } = value {
                implicit.reads &= !if info.access.reads() { tuple(first, count) } else { 0 };
                implicit.writes &= !if info.access.writes() { tuple(first, count) } else { 0 };
            }
            if info.access != Access::W {
                self.read_operand(inst, info, value)?.iter().for_each(&mut absorb);
            }
        }
        members(implicit.reads).for_each(|n| absorb(&[self.scalars[usize::from(n)]; LANES]));

        let (exec, of_all_lanes) = (self.exec(), hashes.into_iter().fold(0, mix));
        let results = inst.operands().filter(|(info, _)| info.access.writes());
        for ((info, value), index) in results.zip(0..) {
            let inputs = if value.sgpr().is_some() { [of_all_lanes; LANES] } else { hashes };
            let dword = |n: u8| inputs.map(|hash| mix(mix(hash, index), n.into()) as u32);
            let data: Vec<_> = (0..inst.width(info)).map(dword).collect();
            self.write_operand(info, value, &data, exec)?;
        }
        for number in members(implicit.writes) {
            let value = mix(of_all_lanes, number.into()) as u32;
            self.scalars[usize::from(number)] = if number == SCC { value & 1 } else { value };
        }
        Ok(())
    }
}
