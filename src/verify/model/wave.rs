//! The state of a wave, and reading and writing operands.

use super::{Chip, NoResult, Result, floats};
use crate::inst::{Field, Inst, Op, Operand, OperandInfo, Sgpr};
use crate::verify::banks;
use crate::verify::registers::SCC;
use std::collections::BTreeMap;

pub const LANES: usize = 32;
pub type Lanes = [u32; LANES];
const VGPR_COUNT: u16 = 1024;

/// SplitMix64's output function, which turns counters into test data.
pub fn mix(seed: u64, value: u64) -> u64 {
    let mut x = (seed.rotate_left(23) ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Something that a wave does to the world outside its registers and LDS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub name: &'static str,
    pub values: Vec<u64>,
}

/// VGPRs and LDS that were never written hold values that follow from the seed.
#[derive(Clone)]
pub struct Wave {
    pub chip: Chip,
    pub seed: u64,
    /// By operand code, with SCC in the place of `null`.
    pub scalars: [u32; 128],
    pub mode: u32,
    pub vgprs: BTreeMap<u16, Lanes>,
    /// Dwords by their byte address.
    pub lds: BTreeMap<u32, u32>,
    /// The dwords of scratch memory that were written, by offset.
    pub scratch: BTreeMap<u32, Lanes>,
    pub effects: Vec<Effect>,
    /// 0 outside a cluster.
    pub cluster_id: u32,
    /// An ALU opcode whose results are taken to be an unknown function of its inputs.
    pub opaque: Option<Op>,
    /// For runs of whole kernels, whose inputs cannot be chosen: LDS addresses wrap, and matrices are
    /// multiplied as integers, for which the order of a sum does not matter.
    pub takes_any_input: bool,
    pub follows_mode_write: bool,
}

/// Keeps apart the values that one seed gives.
pub(super) enum Stream {
    Scalars = 1,
    Vgprs,
    Lds,
    Global,
    Hardware,
    Scratch,
}

impl Wave {
    pub fn new(seed: u64, bank_mode: u8) -> Wave {
        let mut wave = Wave {
            chip: Chip::B0,
            seed,
            scalars: [0; 128],
            mode: banks::into_mode(mix(seed, 0) as u32, bank_mode),
            vgprs: BTreeMap::new(),
            lds: BTreeMap::new(),
            scratch: BTreeMap::new(),
            effects: Vec::new(),
            cluster_id: 0,
            opaque: None,
            takes_any_input: false,
            follows_mode_write: false,
        };
        wave.scalars = std::array::from_fn(|n| wave.random(Stream::Scalars, n as u64) as u32);
        wave.scalars[usize::from(SCC)] &= 1;
        wave
    }

    pub(super) fn random(&self, stream: Stream, index: u64) -> u64 {
        mix(mix(self.seed, stream as u64), index)
    }

    pub fn exec(&self) -> u32 {
        self.scalars[usize::from(Sgpr::EXEC.0)]
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.exec();
        (0..LANES).filter(move |lane| exec >> lane & 1 == 1)
    }

    pub fn m0(&self) -> u32 {
        self.scalars[usize::from(Sgpr::M0.0)]
    }

    pub fn scc(&self) -> bool {
        self.scalars[usize::from(SCC)] == 1
    }

    pub(super) fn set_scc(&mut self, value: bool) {
        self.scalars[usize::from(SCC)] = value.into();
    }

    pub(super) fn mode_bit(&self, bit: u32) -> bool {
        self.mode >> bit & 1 == 1
    }

    pub fn vgpr(&self, number: u16) -> Lanes {
        self.vgprs.get(&number).copied().unwrap_or_else(|| {
            let seed = self.random(Stream::Vgprs, number.into());
            std::array::from_fn(|lane| mix(seed, lane as u64) as u32)
        })
    }

    pub fn lds_dword(&self, address: u32) -> u32 {
        let initial = || self.random(Stream::Lds, address.into()) as u32;
        self.lds.get(&address).copied().unwrap_or_else(initial)
    }

    pub fn effect(&mut self, name: &'static str, values: Vec<u64>) {
        self.effects.push(Effect { name, values });
    }

    /// The physical VGPRs that an operand names; empty if it names none.
    pub fn tuple(&self, inst: &Inst, field: Field) -> std::ops::Range<u16> {
        let found = inst.operands().find(|(info, _)| info.field == field);
        found.map_or(0..0, |(info, value)| self.tuple_of(info, value))
    }

    fn tuple_of(&self, info: &OperandInfo, value: Operand) -> std::ops::Range<u16> {
        let Operand::Vector { number, count } = value else { return 0..0 };
        let bank = info.slot.map_or(0, |slot| banks::in_mode(self.mode) >> (2 * slot as u8) & 3);
        let first = 256 * u16::from(bank) + u16::from(number);
        first..first + u16::from(count)
    }

    /// Each dword of an operand; none if the instruction lacks it.
    pub fn read(&self, inst: &Inst, field: Field) -> Result<Vec<Lanes>> {
        let found = inst.operands().find(|(info, _)| info.field == field);
        found.map_or(Ok(Vec::new()), |(info, value)| self.read_operand(inst, info, value))
    }

    pub fn read_operand(
        &self,
        inst: &Inst,
        info: &OperandInfo,
        value: Operand,
    ) -> Result<Vec<Lanes>> {
        let width = usize::from(inst.width(info));
        let scratch_base = self.random(Stream::Hardware, 0);
        let uniform = match value {
            Operand::Absent => return Ok(Vec::new()),
            Operand::Vector { .. } => {
                return Ok(checked(self.tuple_of(info, value))?.map(|n| self.vgpr(n)).collect());
            }
            Operand::Scalar { first: Sgpr::NULL, .. } => 0,
            Operand::Scalar { first, .. } => {
                let words = self.scalars.get(first.0.into()..usize::from(first.0) + width);
                return Ok(words
                    .ok_or(NoResult::Unmodelled)?
                    .iter()
                    .map(|&w| [w; LANES])
                    .collect());
            }
            Operand::Int(small) => i64::from(small) as u64,
            Operand::Literal(word) | Operand::Imm(word) => word.into(),
            Operand::Literal64(long) => long,
            Operand::SCC => self.scc().into(),
            Operand::SCRATCH_BASE_HI if width == 1 => scratch_base >> 32,
            Operand::SCRATCH_BASE_LO | Operand::SCRATCH_BASE_HI => scratch_base,
            Operand::Special(code) => match floats::inline_constant(code) {
                Some(constant) if width == 2 => constant.to_bits(),
                Some(constant) => (constant as f32).to_bits().into(),
                None => self.random(Stream::Hardware, code.into()),
            },
        };
        Ok((0..width).map(|index| [(uniform >> (32 * (index % 2))) as u32; LANES]).collect())
    }

    /// An operand of up to 64 bits that is the same in every lane; 0 if the instruction lacks it.
    pub fn read_uniform(&self, inst: &Inst, field: Field) -> Result<u64> {
        Ok(in_lane(&self.read(inst, field)?, 0))
    }

    /// Writes an operand; of VGPRs, only the lanes in `mask`. A scalar takes lane 0.
    pub fn write(&mut self, inst: &Inst, field: Field, data: &[Lanes], mask: u32) -> Result {
        let found = inst.operands().find(|(info, _)| info.field == field);
        found.map_or(Ok(()), |(info, value)| self.write_operand(info, value, data, mask))
    }

    pub fn write_operand(
        &mut self,
        info: &OperandInfo,
        value: Operand,
        data: &[Lanes],
        mask: u32,
    ) -> Result {
        match value {
            Operand::Scalar { first: Sgpr::NULL, .. } | Operand::Absent => {}
            Operand::Scalar { first, count } => {
                let words = self.scalars.iter_mut().skip(first.0.into()).take(count.into());
                words.zip(data).for_each(|(word, lanes)| *word = lanes[0]);
            }
            Operand::Vector { .. } => {
                for (number, new) in checked(self.tuple_of(info, value))?.zip(data) {
                    let old = self.vgpr(number);
                    let pick =
                        |lane: usize| if mask >> lane & 1 == 1 { new[lane] } else { old[lane] };
                    self.vgprs.insert(number, std::array::from_fn(pick));
                }
            }
            _ => return Err(NoResult::Unmodelled),
        }
        Ok(())
    }

    pub fn write_uniform(&mut self, inst: &Inst, field: Field, value: u64) -> Result {
        self.write(inst, field, &[[value as u32; LANES], [(value >> 32) as u32; LANES]], u32::MAX)
    }
}

/// One lane of an operand of up to 64 bits.
pub fn in_lane(dwords: &[Lanes], lane: usize) -> u64 {
    dwords.iter().zip([0, 32]).map(|(lanes, shift)| u64::from(lanes[lane]) << shift).sum()
}

fn checked(tuple: std::ops::Range<u16>) -> Result<std::ops::Range<u16>> {
    if tuple.end <= VGPR_COUNT {
        Ok(tuple)
    } else {
        Err(NoResult::Fault("an operand runs past v1023"))
    }
}
