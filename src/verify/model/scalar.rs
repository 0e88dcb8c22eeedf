//! Scalar ALU and program control instructions.

use super::errata::SLEEP_FOREVER;
use super::wave::Stream;
use super::{NoResult, Result, Wave, alu, in_lane};
use crate::address::Address;
use crate::inst::{Field, HwReg, Inst, Op, Operand, Sgpr, WAITS};
use crate::verify::banks::{self, mask_of};

impl Wave {
    pub(super) fn scalar(&mut self, at: Address, inst: &Inst) -> Result {
        const LONGEST_SLEEP: u16 = 0x7f;
        let [a, b] = alu::operands(inst).map(|operand| self.scalar_value(inst, operand));
        let (a, b) = (a?, b?);
        let (immediate, next) = (inst.simm16(), at + inst.size());
        match inst.op() {
            // Whoever feeds the model follows branches, and checks waits.
            Op::S_NOP | Op::S_DELAY_ALU | Op::S_BRANCH => {}
            _ if inst.info().flags & WAITS != 0 => {}
            Op::S_SET_VGPR_MSB if self.follows_mode_write => {
                return Err(NoResult::Fault(
                    "a bank switch directly after a write to MODE may be lost",
                ));
            }
            Op::S_SET_VGPR_MSB => self.mode = banks::into_mode(self.mode, immediate as u8),
            Op::S_ROUND_MODE => self.mode = self.mode & !15 | u32::from(immediate & 15),
            Op::S_DENORM_MODE => self.mode = self.mode & !0xf0 | u32::from(immediate & 15) << 4,
            Op::S_GETREG_B32 | Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32 => {
                return self.hardware_register(inst);
            }
            Op::S_GET_PC_I64 => self.write_uniform(inst, Field::Sdst, next.0)?,
            Op::S_SET_PC_I64 => self.effect("a jump", vec![a]),
            Op::S_ADD_PC_I64 => self.effect("a jump", vec![next.0.wrapping_add(a)]),
            Op::S_TRAP => self.effect("a trap", vec![immediate.into()]),
            Op::S_SETHALT => self.effect("a halt", vec![immediate.into()]),
            // Such a sleep may end early, so the longest one is a way to run the endless one.
            Op::S_MONITOR_SLEEP => {
                let time = if immediate & SLEEP_FOREVER == 0 { immediate } else { LONGEST_SLEEP };
                self.effect("a sleep", vec![time.into()]);
            }
            Op::S_BARRIER_SIGNAL => self.effect("a barrier signal", vec![a]),
            Op::S_BARRIER_SIGNAL_ISFIRST => {
                self.effect("a barrier signal", vec![a]);
                // Either answer is possible, so take the one that shows.
                self.set_scc(!self.scc());
            }
            op if let Some(combine) = alu::saving_exec(op) => {
                let old = self.exec();
                let (new, scc) =
                    alu::result(combine, a, old.into(), false).ok_or(NoResult::Unmodelled)?;
                self.write_uniform(inst, Field::Sdst, old.into())?;
                self.scalars[usize::from(Sgpr::EXEC.0)] = new as u32;
                self.set_scc(scc);
            }
            op => {
                let (value, scc) = alu::result(op, a, b, self.scc()).ok_or(NoResult::Unmodelled)?;
                self.write_uniform(inst, Field::Sdst, value)?;
                self.set_scc(scc);
            }
        }
        Ok(())
    }

    fn scalar_value(&self, inst: &Inst, operand: Operand) -> Result<u64> {
        match (operand, inst.operands().find(|(_, value)| *value == operand)) {
            (Operand::Literal(word), _) => Ok(word.into()),
            (_, Some((info, _))) => Ok(in_lane(&self.read_operand(inst, info, operand)?, 0)),
            _ => Ok(0),
        }
    }

    fn hardware_register(&mut self, inst: &Inst) -> Result {
        const CLUSTER_ID_SHIFT: u32 = 6;
        let bits = inst.hwreg().ok_or(NoResult::Unmodelled)?;
        if inst.op() == Op::S_GETREG_B32 {
            let whole = match bits.id {
                HwReg::MODE => self.mode,
                HwReg::IB_STS2 => {
                    let others = self.random(Stream::Hardware, 1) as u32;
                    others & !(15 << CLUSTER_ID_SHIFT) | self.cluster_id << CLUSTER_ID_SHIFT
                }
                _ => return Err(NoResult::Unmodelled),
            };
            let value = (whole & mask_of(bits)) >> bits.offset;
            return self.write_uniform(inst, Field::Sdst, value.into());
        }
        if bits.id != HwReg::MODE {
            return Err(NoResult::Unmodelled);
        }
        let field = if inst.op() == Op::S_SETREG_B32 { Field::Sdst } else { Field::Literal };
        let source = self.read_uniform(inst, field)? as u32;
        self.mode = self.mode & !mask_of(bits) | source << bits.offset & mask_of(bits);
        // Both steppings take the banks from the source, even if the named bits leave them out.
        if bits.offset == 0 {
            self.mode = banks::into_mode(self.mode, banks::in_mode(source));
        }
        Ok(())
    }
}
