//! LDS operations, and the loads that can multicast.

use super::wave::{Stream, in_lane};
use super::{Chip, LANES, NoResult, Result, Wave, mix};
use crate::inst::{
    Class, Field, Inst, LDS_DMA, MOVES_DWORDS, MULTICASTS, Modifier, Op, Operand, Sgpr,
};

pub const LDS_SIZE: u32 = 320 << 10;
/// The workgroups to which a load is multicast.
pub const MULTICAST_MASK: u32 = 0xffff;
const MULTICAST: NoResult = NoResult::Fault("the load's multicast mask can be nonzero");

/// The load that gives this wave the same data, and serves no other.
pub fn without_multicast(op: Op) -> Op {
    match op {
        Op::CLUSTER_LOAD_B32 => Op::GLOBAL_LOAD_B32,
        Op::CLUSTER_LOAD_B64 => Op::GLOBAL_LOAD_B64,
        Op::CLUSTER_LOAD_B128 => Op::GLOBAL_LOAD_B128,
        Op::CLUSTER_LOAD_ASYNC_TO_LDS_B8 => Op::GLOBAL_LOAD_ASYNC_TO_LDS_B8,
        Op::CLUSTER_LOAD_ASYNC_TO_LDS_B32 => Op::GLOBAL_LOAD_ASYNC_TO_LDS_B32,
        Op::CLUSTER_LOAD_ASYNC_TO_LDS_B64 => Op::GLOBAL_LOAD_ASYNC_TO_LDS_B64,
        Op::CLUSTER_LOAD_ASYNC_TO_LDS_B128 => Op::GLOBAL_LOAD_ASYNC_TO_LDS_B128,
        other => other,
    }
}

/// What an LDS load, store or exchange touches.
pub struct LdsAccess {
    /// The size of each element.
    pub dwords: usize,
    /// The distance of each element from the lane's address, in bytes.
    pub offsets: Vec<u32>,
    /// Whether a lane's address is M0 plus four times its number.
    pub adds_lane: bool,
}

impl LdsAccess {
    pub fn of(inst: &Inst) -> Option<LdsAccess> {
        let info = inst.info();
        let adds_lane = matches!(inst.op(), Op::DS_LOAD_ADDTID_B32 | Op::DS_STORE_ADDTID_B32);
        let pair = |dwords: u32, stride: u32| {
            let offset = |id| inst.modifier(id) * 4 * dwords * stride;
            (dwords as usize, vec![offset(Modifier::Offset0), offset(Modifier::Offset1)])
        };
        let single = |dwords: u8| (dwords.into(), vec![inst.modifier(Modifier::Offset)]);
        let (dwords, offsets) = match inst.op() {
            Op::DS_LOAD_2ADDR_B32 | Op::DS_STORE_2ADDR_B32 | Op::DS_STOREXCHG_2ADDR_RTN_B32 => {
                pair(1, 1)
            }
            Op::DS_LOAD_2ADDR_B64 | Op::DS_STORE_2ADDR_B64 | Op::DS_STOREXCHG_2ADDR_RTN_B64 => {
                pair(2, 1)
            }
            Op::DS_LOAD_2ADDR_STRIDE64_B32
            | Op::DS_STORE_2ADDR_STRIDE64_B32
            | Op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => pair(1, 64),
            Op::DS_LOAD_2ADDR_STRIDE64_B64
            | Op::DS_STORE_2ADDR_STRIDE64_B64
            | Op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64 => pair(2, 64),
            Op::DS_LOAD_ADDTID_B32 | Op::DS_STORE_ADDTID_B32 | Op::DS_STOREXCHG_RTN_B32 => {
                single(1)
            }
            Op::DS_STOREXCHG_RTN_B64 => single(2),
            _ if info.class == Class::Lds && info.flags & MOVES_DWORDS != 0 => {
                single(inst.width(info.operand(Field::Vdst).or(info.operand(Field::Data0))?))
            }
            _ => return None,
        };
        Some(LdsAccess { dwords, offsets, adds_lane })
    }

    pub(super) fn is_affected_on_a0(&self) -> bool {
        self.adds_lane || self.offsets.len() == 2
    }
}

impl Wave {
    /// All inputs are read first, then all old values, and the second element is stored last.
    pub(super) fn lds_operation(&mut self, inst: &Inst) -> Result {
        let access = LdsAccess::of(inst).ok_or(NoResult::Unmodelled)?;
        let base = match self.read(inst, Field::Vaddr)?.first() {
            Some(&addresses) => addresses,
            None => {
                let m0 = self.m0() & if self.chip == Chip::A0 { 0xffff } else { 0xf_ffff };
                std::array::from_fn(|lane| m0 + 4 * lane as u32)
            }
        };
        let payload = 8 * access.dwords as u32;
        let is_misaligned = self.active_lanes().any(|lane| base[lane] % payload != 0);
        if self.chip == Chip::A0 && access.offsets.len() == 2 && is_misaligned {
            return Err(NoResult::Fault("A0 corrupts a two-address operation that is not aligned"));
        }
        let data = [self.read(inst, Field::Data0)?, self.read(inst, Field::Data1)?].concat();
        let dwords = |&offset: &u32| (offset..).step_by(4).take(access.dwords);
        let offsets: Vec<_> = access.offsets.iter().flat_map(dwords).collect();
        let wraps = self.takes_any_input;
        let address = |offset: u32, lane: usize| match wraps {
            true => Some(base[lane].wrapping_add(offset) & 0x3_fffc),
            false => base[lane].checked_add(offset).filter(|&address| address <= LDS_SIZE - 4),
        };
        let load = |&offset: &u32| {
            std::array::from_fn(|lane| address(offset, lane).map_or(0, |at| self.lds_dword(at)))
        };
        let old: Vec<_> = offsets.iter().map(load).collect();
        for (&offset, values) in offsets.iter().zip(&data) {
            for lane in self.active_lanes() {
                self.lds.extend(address(offset, lane).map(|address| (address, values[lane])));
            }
        }
        self.write(inst, Field::Vdst, &old, self.exec())
    }

    /// One dword at a constant offset, as for a spill.
    pub(super) fn scratch_operation(&mut self, inst: &Inst) -> Result {
        let offset = inst.modifier(Modifier::Offset);
        let is_constant = inst.operand(Field::Vaddr) == Operand::Absent
            && inst.operand(Field::Saddr).sgpr() == Some(Sgpr::NULL);
        if !is_constant || !offset.is_multiple_of(4) || cache_policy(inst) != 0 {
            return Err(NoResult::Unmodelled);
        }
        let seed = self.random(Stream::Scratch, offset.into());
        let initial = || std::array::from_fn(|lane| mix(seed, lane as u64) as u32);
        let mut lanes = self.scratch.get(&offset).copied().unwrap_or_else(initial);
        match (inst.op(), &self.read(inst, Field::Vsrc)?[..]) {
            (Op::SCRATCH_LOAD_B32, _) => self.write(inst, Field::Vdst, &[lanes], self.exec()),
            (Op::SCRATCH_STORE_B32, [data]) => {
                self.active_lanes().for_each(|lane| lanes[lane] = data[lane]);
                self.scratch.insert(offset, lanes);
                Ok(())
            }
            _ => Err(NoResult::Unmodelled),
        }
    }

    /// Multicast changes who else is served, not what this wave gets.
    pub(super) fn global_load(&mut self, inst: &Inst) -> Result {
        if matches!(inst.op(), Op::GLOBAL_PREFETCH_B8 | Op::GLOBAL_WB) {
            return Ok(());
        }
        let is_multicast = inst.info().flags & MULTICASTS != 0 && self.m0() & MULTICAST_MASK != 0;
        if is_multicast && self.chip == Chip::A0 {
            return Err(MULTICAST);
        }
        let bytes: u64 = match without_multicast(inst.op()) {
            Op::GLOBAL_LOAD_ASYNC_TO_LDS_B8 => 1,
            Op::GLOBAL_LOAD_B32 | Op::GLOBAL_LOAD_ASYNC_TO_LDS_B32 => 4,
            Op::GLOBAL_LOAD_B64 | Op::GLOBAL_LOAD_ASYNC_TO_LDS_B64 => 8,
            Op::GLOBAL_LOAD_B128 | Op::GLOBAL_LOAD_ASYNC_TO_LDS_B128 => 16,
            _ => return Err(NoResult::Unmodelled),
        };
        let (base, vaddr) =
            (self.read_uniform(inst, Field::Saddr)?, self.read(inst, Field::Vaddr)?);
        let offset = i64::from((inst.modifier(Modifier::Offset) << 8) as i32 >> 8);
        let scale = if inst.modifier(Modifier::ScaleOffset) == 1 { bytes } else { 1 };
        let addresses: [u64; LANES] = std::array::from_fn(|lane| {
            base.wrapping_add(in_lane(&vaddr, lane).wrapping_mul(scale)).wrapping_add_signed(offset)
        });
        let mut values: Vec<_> = self.active_lanes().map(|lane| addresses[lane]).collect();
        values.extend([bytes, cache_policy(inst)]);
        if inst.info().flags & LDS_DMA != 0 {
            let targets = self.read(inst, Field::Vdst)?;
            let target = |lane| in_lane(&targets, lane).wrapping_add_signed(offset);
            values.extend(self.active_lanes().map(target));
            self.effect("a load to LDS", values);
            return Ok(());
        }
        self.effect("a global load", values);
        let dword =
            |skip| addresses.map(|at| self.random(Stream::Global, at.wrapping_add(skip)) as u32);
        let data: Vec<_> = (0..bytes).step_by(4).map(dword).collect();
        self.write(inst, Field::Vdst, &data, self.exec())
    }

    /// Records the descriptor as it is at issue.
    pub(super) fn tensor_load(&mut self, inst: &Inst) -> Result {
        if inst.op() != Op::TENSOR_LOAD_TO_LDS {
            return Err(NoResult::Unmodelled);
        }
        let mut values = Vec::new();
        for field in [Field::Group0, Field::Group1, Field::Group2, Field::Group3] {
            let mut group: Vec<_> = self.read(inst, field)?.iter().map(|lanes| lanes[0]).collect();
            if let (Field::Group1, Some(first)) = (field, group.first_mut()) {
                let may_multicast =
                    self.chip == Chip::B0 || (self.chip == Chip::StrictB0 && self.cluster_id != 0);
                if *first & MULTICAST_MASK != 0 && !may_multicast {
                    return Err(MULTICAST);
                }
                *first &= !MULTICAST_MASK;
            }
            values.extend(group.into_iter().map(u64::from));
        }
        values.push(cache_policy(inst));
        self.effect("a tensor load", values);
        Ok(())
    }
}

fn cache_policy(inst: &Inst) -> u64 {
    let fields = [Modifier::Th, Modifier::Scope, Modifier::Nv, Modifier::R128];
    fields.iter().fold(0, |policy, &id| policy << 4 | u64::from(inst.modifier(id)))
}
