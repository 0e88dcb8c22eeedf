//! What kernels declare, and how far that can be raised.

use crate::elf::metadata::{Count, Record};
use crate::elf::{CodeObject, Descriptor};
use crate::inst::Vgprs;
use foldhash::HashMap;
use std::sync::OnceLock;

const SIMDS_PER_WORKGROUP: u32 = 4;
const MAX_WAVES_PER_SIMD: u16 = 16;
const LANES: u32 = 32;
const MAX_WORKGROUP_SIZE: u32 = 1024;
/// A wave's scratch memory has 18 bits of address for each lane. Half of that is left alone.
const MAX_SCRATCH: u32 = 1 << 17;

pub struct Kernels<'a> {
    object: &'a CodeObject<'a>,
    pub records: Vec<Record<'a>>,
    /// The records by the length of their name. Names can be a fifth of the file, and few are asked for.
    by_length: OnceLock<HashMap<usize, Indices>>,
}

/// Of some records, in the file's order and by name.
type Indices = (Vec<usize>, OnceLock<Vec<usize>>);

/// What holds for all the kernels that can reach a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The highest count of VGPRs that one declares. Its code may use more.
    pub declared_vgprs: u16,
    /// The smallest and the largest allocation.
    pub allocated_vgprs: (u16, u16),
    /// The most VGPRs with which each keeps its occupancy, and with which each can still launch.
    pub free_vgprs: u16,
    pub max_vgprs: u16,
    /// Where the scratch memory of all of them ends; `None` if one has a stack of unknown size.
    pub scratch_end: Option<u32>,
    pub may_run_in_cluster: bool,
}

/// One past the highest register, and byte of scratch memory, that new code uses; 0 for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub sgpr_end: u16,
    pub vgpr_end: u16,
    pub scratch_end: u32,
}

impl Claims {
    pub fn max(self, other: Claims) -> Claims {
        Claims {
            sgpr_end: self.sgpr_end.max(other.sgpr_end),
            vgpr_end: self.vgpr_end.max(other.vgpr_end),
            scratch_end: self.scratch_end.max(other.scratch_end),
        }
    }

    /// The counts that a kernel's metadata must now give, where they rise: VGPRs, SGPRs, scratch.
    pub fn raised_counts(self, record: &Record) -> [Option<(Count, u32)>; 3] {
        // The SGPR count includes VCC.
        let sgprs = if self.sgpr_end == 0 { 0 } else { self.sgpr_end + 2 };
        [
            (record.vgpr_count, self.vgpr_end.into()),
            (record.sgpr_count, sgprs.into()),
            (record.scratch_size, self.scratch_end),
        ]
        .map(|(count, needed)| Some((count?, needed)).filter(|(count, _)| count.value < needed))
    }
}

pub fn waves_per_simd(vgprs: u16) -> u16 {
    (Vgprs::LIMIT / vgprs.next_multiple_of(Descriptor::VGPR_GRANULE).max(1)).min(MAX_WAVES_PER_SIMD)
}

fn most_vgprs_for(waves: u16) -> u16 {
    Vgprs::LIMIT / waves / Descriptor::VGPR_GRANULE * Descriptor::VGPR_GRANULE
}

impl Budget {
    /// With no kernel here, another object calls in. The calling convention then lends v32 to v39.
    pub const OF_CALLEE: Budget = Budget {
        declared_vgprs: Vgprs::LIMIT,
        allocated_vgprs: (40, Vgprs::LIMIT),
        free_vgprs: 40,
        max_vgprs: 40,
        scratch_end: None,
        may_run_in_cluster: true,
    };

    pub fn with(self, other: Budget) -> Budget {
        let (a, b) = (self.allocated_vgprs, other.allocated_vgprs);
        Budget {
            declared_vgprs: self.declared_vgprs.max(other.declared_vgprs),
            allocated_vgprs: (a.0.min(b.0), a.1.max(b.1)),
            free_vgprs: self.free_vgprs.min(other.free_vgprs),
            max_vgprs: self.max_vgprs.min(other.max_vgprs),
            scratch_end: self.scratch_end.zip(other.scratch_end).map(|(a, b)| a.max(b)),
            may_run_in_cluster: self.may_run_in_cluster || other.may_run_in_cluster,
        }
    }
}

impl<'a> Kernels<'a> {
    pub fn new(object: &'a CodeObject<'a>, records: Vec<Record<'a>>) -> Self {
        Kernels { object, records, by_length: OnceLock::new() }
    }

    /// The metadata of the kernel with this index; none if several records claim its name.
    pub fn record(&self, kernel: usize) -> Option<&Record<'a>> {
        let by_length = self.by_length.get_or_init(|| {
            let mut by_length = HashMap::<_, Indices>::default();
            for (index, record) in self.records.iter().enumerate() {
                by_length.entry(record.symbol.len()).or_default().0.push(index);
            }
            by_length
        });
        let symbol = self.object.kernels[kernel].symbol;
        let (indices, by_name) = by_length.get(&symbol.len())?;
        let name = |index: &usize| self.records[*index].symbol;
        let by_name = by_name.get_or_init(|| {
            let mut by_name = indices.clone();
            by_name.sort_by_key(name);
            by_name
        });
        let later = &by_name[by_name.partition_point(|it| name(it) < symbol)..];
        let mut claimants = later.iter().take_while(|it| name(it) == symbol);
        claimants.next().filter(|_| claimants.next().is_none()).map(|&index| &self.records[index])
    }

    pub fn budget(&self, kernel: usize) -> Budget {
        let (descriptor, record) = (self.object.kernels[kernel].descriptor(), self.record(kernel));
        let allocated = descriptor.vgprs();
        let workgroup =
            record.and_then(|record| record.max_workgroup_size).unwrap_or(MAX_WORKGROUP_SIZE);
        let waves_needed =
            workgroup.clamp(1, MAX_WORKGROUP_SIZE).div_ceil(LANES).div_ceil(SIMDS_PER_WORKGROUP)
                as u16;
        let most = |waves: u16| match descriptor.has_dynamic_vgprs() {
            true => allocated,
            // A kernel that already cannot launch at its declared size may grow while it gets no worse.
            false => most_vgprs_for(waves.min(waves_per_simd(allocated))),
        };
        // A count that does not explain the allocation is not believed.
        let declared = record.and_then(|record| u16::try_from(record.vgpr_count?.value).ok());
        let declared = declared
            .filter(|&count| count <= allocated && allocated - count < Descriptor::VGPR_GRANULE);
        let scratch = record.and_then(|record| record.scratch_size).map_or(0, |size| size.value);
        let scratch = descriptor.scratch_size().max(scratch);
        Budget {
            declared_vgprs: declared.unwrap_or(allocated),
            allocated_vgprs: (allocated, allocated),
            free_vgprs: most(MAX_WAVES_PER_SIMD),
            max_vgprs: most(waves_needed),
            scratch_end: (scratch < MAX_SCRATCH && !descriptor.has_dynamic_stack())
                .then(|| scratch.next_multiple_of(4)),
            may_run_in_cluster: record
                .and_then(|record| record.workgroups_per_cluster)
                .is_none_or(|count| count > 1),
        }
    }
}
