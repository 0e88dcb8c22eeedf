//! Scalar ALU and program control instructions.

use super::errata::SLEEP_FOREVER;
use super::wave::Stream;
use super::{Result, Stop, Wave};
use crate::address::Address;
use crate::inst::{Field, HwReg, Inst, Op};
use crate::verify::banks::{self, mask_of};

/// The result and the new SCC of an instruction that depends on nothing else.
pub fn result(op: Op, a: u64, b: u64, scc: bool) -> Option<(u64, bool)> {
    let (x, y) = (a as u32, b as u32);
    let tested = |value: u32| (value, value != 0);
    let (value, scc) = match op {
        Op::S_MOV_B64 => return Some((a, scc)),
        Op::S_ADD_NC_U64 => return Some((a.wrapping_add(b), scc)),
        Op::S_MOV_B32 => (x, scc),
        Op::S_ADD_CO_U32 => x.overflowing_add(y),
        Op::S_SUB_CO_U32 => x.overflowing_sub(y),
        Op::S_ADD_CO_CI_U32 => x.carrying_add(y, scc),
        Op::S_SUB_CO_CI_U32 => x.borrowing_sub(y, scc),
        Op::S_ADD_CO_I32 => (x.wrapping_add(y), (x as i32).checked_add(y as i32).is_none()),
        Op::S_ABS_I32 => tested((x as i32).unsigned_abs()),
        Op::S_AND_B32 => tested(x & y),
        Op::S_OR_B32 => tested(x | y),
        Op::S_SEXT_I32_I16 => (i32::from(x as i16) as u32, scc),
        Op::S_MUL_I32 => (x.wrapping_mul(y), scc),
        Op::S_MUL_HI_U32 => (((u64::from(x) * u64::from(y)) >> 32) as u32, scc),
        Op::S_PACK_HH_B32_B16 => (x >> 16 | y & 0xffff_0000, scc),
        Op::S_PACK_LH_B32_B16 => (x & 0xffff | y & 0xffff_0000, scc),
        Op::S_CMP_GE_I32 => (0, x as i32 >= y as i32),
        _ => return None,
    };
    Some((value.into(), scc))
}

impl Wave {
    pub(super) fn scalar(&mut self, at: Address, inst: &Inst) -> Result {
        const LONGEST_SLEEP: u16 = 0x7f;
        let (a, b) = (self.read_uniform(inst, Field::Src0)?, self.read_uniform(inst, Field::Src1)?);
        let (immediate, next) = (inst.simm16(), at + inst.size());
        match inst.op() {
            // Whoever feeds the model follows branches, and checks waits.
            Op::S_NOP | Op::S_DELAY_ALU | Op::S_BRANCH => {}
            _ if inst.info().mnemonic.starts_with("s_wait_") => {}
            Op::S_SET_VGPR_MSB if self.follows_mode_write => {
                return Err(Stop::Fault(
                    "a bank switch directly after a write to MODE may be lost",
                ));
            }
            Op::S_SET_VGPR_MSB => self.mode = banks::into_mode(self.mode, immediate as u8),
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
            op => {
                let (value, scc) = result(op, a, b, self.scc()).ok_or(Stop::Unmodelled)?;
                self.write_uniform(inst, Field::Sdst, value)?;
                self.set_scc(scc);
            }
        }
        Ok(())
    }

    fn hardware_register(&mut self, inst: &Inst) -> Result {
        const CLUSTER_ID_SHIFT: u32 = 6;
        let bits = inst.hwreg().ok_or(Stop::Unmodelled)?;
        if inst.op() == Op::S_GETREG_B32 {
            let whole = match bits.id {
                HwReg::MODE => self.mode,
                HwReg::IB_STS2 => {
                    let others = self.random(Stream::Hardware, 1) as u32;
                    others & !(15 << CLUSTER_ID_SHIFT) | self.cluster_id << CLUSTER_ID_SHIFT
                }
                _ => return Err(Stop::Unmodelled),
            };
            let value = (whole & mask_of(bits)) >> bits.offset;
            return self.write_uniform(inst, Field::Sdst, value.into());
        }
        if bits.id != HwReg::MODE {
            return Err(Stop::Unmodelled);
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
