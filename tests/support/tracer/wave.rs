//! A wave's registers, and what one instruction does to them.

use super::Event;
use super::arithmetic::{compare, compute, from_e5m3};
use super::memory::Memory;
use super::syntax::{EXEC, Instruction, MODE, Operand, VCC};

/// The destination's place in `s_set_vgpr_msb`, after the three sources.
pub const DST: usize = 3;
const MARK: Operand = Operand::Sgprs(90, 1);
const BANK_BITS: u32 = 0xff << 12;

type Step<T = ()> = Result<T, &'static str>;

pub struct Wave<'a> {
    pub sgprs: [Option<u32>; 128],
    pub scc: Option<bool>,
    vgprs: Vec<[Option<u32>; 32]>,
    mode: u32,
    pub memory: Memory<'a>,
    /// Decides branches on VCC, if it is set.
    pub choices: Option<u64>,
    pub vgprs_used: usize,
    pub events: Vec<Event>,
    pub stored: Vec<(u64, Option<u32>)>,
}

impl<'a> Wave<'a> {
    pub fn new(memory: Memory<'a>) -> Self {
        Wave {
            sgprs: [None; 128],
            scc: None,
            // A tuple can be named past the last register.
            vgprs: vec![[None; 32]; 1024 + 32],
            mode: 0,
            memory,
            choices: None,
            vgprs_used: 0,
            events: Vec::new(),
            stored: Vec::new(),
        }
    }

    pub fn start(&mut self, exec: u32) {
        (self.sgprs[EXEC], self.sgprs[EXEC + 1]) = (Some(exec), Some(0));
        self.vgprs[0] = std::array::from_fn(|lane| Some(lane as u32));
    }

    /// Returns the next PC, or `None` at the end.
    pub fn step(&mut self, it: &Instruction, pc: u64) -> Step<Option<u64>> {
        let (name, next) = (it.name.as_str(), pc + it.size);
        let last = it.operands.last().and_then(|&last| self.scalar(last));
        let branch = || last.map(|words| next.wrapping_add_signed(4 * i64::from(words as i16)));
        let target = match name {
            "s_nop" | "v_nop" => Some(next),
            "s_endpgm" => return Ok(None),
            "s_code_end" | "v_illegal" | "s_trap" | ".long" | "<unknown>" => {
                return Err("the wave ran astray");
            }
            "s_branch" | "s_call_i64" => branch(),
            "s_set_pc_i64" | "s_swap_pc_i64" => last,
            // A 32-bit literal is signed here.
            "s_add_pc_i64" if it.size == 8 => last.map(|by| next.wrapping_add(by as i32 as u64)),
            "s_add_pc_i64" => last.map(|by| next.wrapping_add(by)),
            _ if name.starts_with("s_cbranch_") => {
                self.is_taken(&name[10..]).and_then(|it| if it { branch() } else { Some(next) })
            }
            _ => self.operate(it).map(|()| Some(next))?,
        };
        if let "s_get_pc_i64" | "s_call_i64" | "s_swap_pc_i64" = name {
            self.set_scalar(it.operands[0], Some(next));
        }
        target.map(Some).ok_or("where the wave goes is unknown")
    }

    fn is_taken(&mut self, condition: &str) -> Option<bool> {
        if let ("vccz", Some(choices)) = (condition, &mut self.choices) {
            *choices = choices.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            return Some(*choices >> 63 == 1);
        }
        Some(match condition {
            "scc0" | "scc1" => self.scc? == (condition == "scc1"),
            "vccz" | "vccnz" => (self.sgprs[VCC]? == 0) == (condition == "vccz"),
            _ => (self.sgprs[EXEC]? == 0) == (condition == "execz"),
        })
    }

    fn operate(&mut self, it: &Instruction) -> Step {
        let (unit, name) = it.name.split_once('_').unwrap_or_default();
        if unit == "v" {
            return self.operate_vector(it);
        }
        let moves_words = ["_b32", "_b64", "_b96", "_b128"].iter().any(|end| name.ends_with(end))
            && (name.starts_with("load_") || name.starts_with("store"))
            && !name.contains("async");
        match unit {
            "s" if name.starts_with("load_") => self.load_scalar(it),
            "s" => self.operate_scalar(name, it)?,
            "ds" if moves_words => self.access_lds(it)?,
            "global" | "flat" | "scratch" | "cluster" if moves_words => self.access(it)?,
            _ if name.starts_with("load_") && !name.contains("to_lds") => {
                self.set_vector(it.operands[0], &[None; 32])?
            }
            _ => {}
        }
        Ok(())
    }

    fn operate_scalar(&mut self, name: &str, it: &Instruction) -> Step {
        let values: Vec<_> = it.operands.iter().map(|&operand| self.scalar(operand)).collect();
        let is = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        match (name, it.operands.as_slice()) {
            ("set_vgpr_msb", &[Operand::Constant(banks)]) => {
                self.mode = self.mode & !BANK_BITS | u32::from((banks as u8).rotate_left(2)) << 12
            }
            (_, &[Operand::Hardware(MODE, first, bits), _]) => {
                let value = values[1].ok_or("MODE gets an unknown value")? as u32;
                let mask = u32::MAX >> (32 - bits) << first;
                self.mode = self.mode & !mask | value << first & mask;
                // The hardware sets the banks from these bits even if the range leaves them out.
                if mask & BANK_BITS == 0 || first == 0 {
                    self.mode = self.mode & !BANK_BITS | value & BANK_BITS;
                }
            }
            (_, &[result, Operand::Hardware(id, first, bits)]) => {
                let field = self.mode >> first & u32::MAX >> (32 - bits);
                self.set_scalar(result, (id == MODE).then_some(field.into()));
            }
            _ if is(&["cmp_"]) => {
                self.scc = values[0].zip(values[1]).and_then(|(a, b)| compare(&name[4..], a, b))
            }
            _ if is(&["bitcmp"]) => {
                let bit = values[0].zip(values[1]).map(|(value, bit)| value >> bit & 1);
                self.scc = bit.map(|bit| (bit == 1) == is(&["bitcmp1"]));
            }
            _ if is(&["cmpk", "barrier_signal_isfirst"]) => self.scc = None,
            _ if is(&["prefetch", "barrier", "sleep", "get_pc"]) => {}
            (_, &[result, _]) if name.contains("_saveexec_") => {
                let old = self.sgprs[EXEC].map(u64::from);
                let new = compute(&name.replace("_saveexec", ""), &[values[1], old], None);
                self.set_scalar(result, old);
                self.sgprs[EXEC] = new.map(|new| new as u32);
                self.scc = self.sgprs[EXEC].map(|new| new != 0);
            }
            (_, &[result @ (Operand::Sgprs(..) | Operand::Other), _, ..]) => {
                let value = match name {
                    "addk_co_i32" => compute(
                        "add_co_i32",
                        &[values[0], compute("movk_i32", &values[1..], None)],
                        None,
                    ),
                    _ => compute(name, &values[1..], self.scc),
                };
                self.set_scalar(result, value);
                if result == MARK && name == "mov_b32" {
                    self.events.extend(value.map(Event::Mark));
                }
                self.scc = match () {
                    _ if is(&["mov", "cselect", "add_nc", "sub_nc", "mul", "pack", "sext"]) => {
                        self.scc
                    }
                    _ if is(&["bfm", "get_barrier", "wait", "delay"]) => self.scc,
                    _ if is(&["add", "sub"]) && name.ends_with("u32") => {
                        value.map(|it| it >> 32 != 0)
                    }
                    _ if is(&["add", "sub", "min", "max"]) => None,
                    _ => self.scalar(result).map(|it| it != 0),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn operate_vector(&mut self, it: &Instruction) -> Step {
        let (name, Some(&result)) = (&it.name[2..], it.operands.first()) else { return Ok(()) };
        if let "readlane_b32" | "writelane_b32" = name {
            let lane = self.scalar(it.operands[2]).ok_or("the lane is unknown")? as usize % 32;
            let value = self.vector(it.operands[1], 0, lane);
            match name {
                "readlane_b32" => self.set_scalar(result, value),
                _ => *self.vgpr(result, DST, 0, lane) = value.map(|it| it as u32),
            }
            return Ok(());
        }
        // Both halves of a dual instruction read before either writes.
        let values = self.lanes_of(it)?;
        if let Some(partner) = &it.partner {
            let values = self.lanes_of(partner)?;
            self.set_vector(partner.operands[0], &values)?;
        }
        match result {
            _ if name.starts_with("cmp") => {
                let mask = self.active_lanes()?.map(|lane| Some(values[lane]? << lane)).sum();
                let is_to_exec = name.starts_with("cmpx");
                self.set_scalar(if is_to_exec { Operand::Sgprs(EXEC, 1) } else { result }, mask);
            }
            Operand::Sgprs(..) => {
                let first = self.active_lanes()?.next().unwrap_or(0);
                self.set_scalar(result, values[first]);
            }
            _ => self.set_vector(result, &values)?,
        }
        if name.contains("_co_") {
            self.set_scalar(it.operands[1], None);
        }
        Ok(())
    }

    fn lanes_of(&mut self, it: &Instruction) -> Step<[Option<u64>; 32]> {
        let (name, mut values) = (&it.name[2..], [None; 32]);
        let operands = &it.operands[usize::from(!name.starts_with("cmpx"))..];
        // Large programs are mostly this.
        if let ("mov_b32", &[Operand::Constant(value)]) = (name, operands) {
            return Ok([Some(value); 32]);
        }
        for lane in self.active_lanes()? {
            let mut sources = [None; 3];
            for (role, &operand) in operands.iter().enumerate().take(3) {
                sources[role] = self.vector(operand, role, lane);
            }
            let [a, b, c] = sources;
            values[lane] = match name {
                "cvt_f32_fp8" if it.has("clamp") => {
                    a.and_then(|a| from_e5m3((a >> (8 * it.value_of("byte_sel"))) as u8))
                }
                "sub_nc_u32" if it.has("clamp") => {
                    a.zip(b).map(|(a, b)| (a as u32).saturating_sub(b as u32).into())
                }
                _ if it.has_modifiers() || name.contains("_co_") => None,
                "mbcnt_lo_u32_b32" => {
                    a.zip(b).map(|(a, b)| u64::from((a & ((1 << lane) - 1)).count_ones()) + b)
                }
                "cndmask_b32" => {
                    let mask = if operands.len() == 3 { c } else { self.sgprs[VCC].map(u64::from) };
                    mask.and_then(|mask| if mask >> lane & 1 == 1 { b } else { a })
                }
                _ if name.starts_with("cmp") => {
                    let relation = name.split_once('_').unwrap_or_default().1;
                    a.zip(b).and_then(|(a, b)| compare(relation, a, b)).map(u64::from)
                }
                _ => compute(name, &sources, None),
            };
        }
        Ok(values)
    }

    pub fn active_lanes(&self) -> Step<impl Iterator<Item = usize> + use<>> {
        let exec = self.sgprs[EXEC].ok_or("EXEC is unknown")?;
        Ok((0..32).filter(move |lane| exec >> lane & 1 == 1))
    }

    pub fn scalar(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Sgprs(at, 1) => self.sgprs[at].map(u64::from),
            Operand::Sgprs(at, 2) => Some(pair(self.sgprs[at]?, self.sgprs[at + 1]?)),
            Operand::Constant(value) => Some(value),
            _ => None,
        }
    }

    fn set_scalar(&mut self, operand: Operand, value: Option<u64>) {
        let Operand::Sgprs(first, count) = operand else { return };
        for index in 0..count {
            self.sgprs[first + index] = word_of(value, index);
        }
    }

    /// `role` is the source's number, which selects the bank.
    pub fn vector(&mut self, operand: Operand, role: usize, lane: usize) -> Option<u64> {
        let mut word = |index| *self.vgpr(operand, role, index, lane);
        match operand {
            Operand::Vgprs(_, 1) => word(0).map(u64::from),
            Operand::Vgprs(_, 2) => Some(pair(word(0)?, word(1)?)),
            _ => self.scalar(operand),
        }
    }

    fn set_vector(&mut self, operand: Operand, values: &[Option<u64>; 32]) -> Step {
        let (count, values) = match operand {
            Operand::Vgprs(_, count) => (count, values),
            Operand::PartOfVgpr(_) => (1, &[None; 32]),
            _ => return Ok(()),
        };
        for index in 0..count {
            let number = self.vgpr_number(operand, DST) + index;
            self.vgprs_used = self.vgprs_used.max(number + 1);
            for lane in self.active_lanes()? {
                self.vgprs[number][lane] = word_of(values[lane], index);
            }
        }
        Ok(())
    }

    /// One lane of a tuple's register.
    pub fn vgpr(
        &mut self,
        tuple: Operand,
        role: usize,
        index: usize,
        lane: usize,
    ) -> &mut Option<u32> {
        let number = self.vgpr_number(tuple, role) + index;
        self.vgprs_used = self.vgprs_used.max(number + 1);
        &mut self.vgprs[number][lane]
    }

    fn vgpr_number(&self, tuple: Operand, role: usize) -> usize {
        let (Operand::Vgprs(first, _) | Operand::PartOfVgpr(first)) = tuple else {
            panic!("{tuple:?} is no VGPR");
        };
        // MODE holds the destination's bank first.
        256 * (self.mode >> (12 + 2 * ((role + 1) % 4)) & 3) as usize + first
    }
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn word_of(value: Option<u64>, index: usize) -> Option<u32> {
    value.filter(|_| index < 2).map(|value| (value >> (32 * index)) as u32)
}
