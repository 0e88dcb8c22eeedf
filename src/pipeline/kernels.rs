//! What kernels declare. A function's spare registers must be spare
//! in every kernel that reaches it, and all of those must then declare them.

use super::call_graph::{EXTRA_NODES, calls, spread};
use super::survey::Survey;
use crate::analysis::{Banks, Vgprs};
use crate::elf::metadata::{Count, Record};
use crate::elf::{CodeObject, Descriptor, Kernel};
use crate::inst::{INDEXES_VGPRS, Inst, Op, Sgpr};
use crate::patch::{Budget, Claims};
use crate::program::{ScalarEffect, ScalarSet};
use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::OnceLock;

const SIMDS_PER_WORKGROUP: u32 = 4;
const MAX_WAVES_PER_SIMD: u16 = 16;
const LANES: u32 = 32;
const MAX_WORKGROUP_SIZE: u32 = 1024;
const ALL_SGPRS: u16 = 108;
/// The VGPRs that the calling convention gives a function, beyond those of arguments and results.
const CALLER_SAVED_VGPRS: std::ops::Range<u16> = 32..40;

#[derive(Default)]
pub struct Kernels<'a> {
    pub records: Vec<Record<'a>>,
    symbols: Vec<&'a [u8]>,
    /// For each kernel, the index of its record. Hashing the names is slow, and seldom needed.
    matched: OnceLock<Vec<Option<usize>>>,
}

pub fn waves_per_simd(vgprs: u16) -> u16 {
    (Vgprs::LIMIT / vgprs.next_multiple_of(Descriptor::VGPR_GRANULE).max(1)).min(MAX_WAVES_PER_SIMD)
}

impl<'a> Kernels<'a> {
    pub fn new(object: &CodeObject<'a>, records: Vec<Record<'a>>) -> Self {
        Kernels {
            records,
            symbols: object.kernels.iter().map(|kernel| kernel.symbol).collect(),
            matched: OnceLock::new(),
        }
    }

    /// The metadata of the kernel with this index; none if several records claim its name.
    pub fn record(&self, kernel: usize) -> Option<&Record<'a>> {
        let matched = self.matched.get_or_init(|| {
            let mut by_symbol = HashMap::new();
            for (index, record) in self.records.iter().enumerate() {
                by_symbol
                    .entry(record.symbol)
                    .and_modify(|first| *first = None)
                    .or_insert(Some(index));
            }
            self.symbols.iter().map(|symbol| by_symbol.get(symbol).copied().flatten()).collect()
        });
        matched[kernel].map(|index| &self.records[index])
    }

    /// One for each finding.
    pub fn budgets(&self, object: &CodeObject, survey: &Survey) -> Vec<Budget> {
        let merge = |a: Budget, b: Budget| match (a.is_known, b.is_known) {
            (true, true) => Budget {
                is_known: true,
                first_unused_vgpr: a.first_unused_vgpr.max(b.first_unused_vgpr),
                first_unused_sgpr: a.first_unused_sgpr.max(b.first_unused_sgpr),
                max_vgprs: a.max_vgprs.min(b.max_vgprs),
                may_run_in_cluster: a.may_run_in_cluster || b.may_run_in_cluster,
            },
            (true, false) => a,
            (false, _) => b,
        };
        let named = LazyCell::new(|| highest_named(object));
        if object.kernels.is_empty() {
            // Only another object can call in here, and that has to keep to the convention.
            let (first_unused_vgpr, max_vgprs) =
                (named.vgpr_end.max(CALLER_SAVED_VGPRS.start), CALLER_SAVED_VGPRS.end);
            return vec![
                Budget {
                    is_known: true,
                    first_unused_vgpr,
                    first_unused_sgpr: ALL_SGPRS,
                    max_vgprs,
                    may_run_in_cluster: true
                };
                survey.findings.len()
            ];
        }
        let mut budgets = vec![Budget::default(); survey.findings.len() + EXTRA_NODES];
        for (index, kernel) in object.kernels.iter().enumerate() {
            if let Some(owner) = survey.owner(kernel.entry) {
                budgets[owner] =
                    merge(budgets[owner], budget_of(kernel, self.record(index), || named.sgpr_end));
            }
        }
        spread(&mut budgets, calls(object, survey), merge);
        budgets
    }
}

/// For each kernel, the registers that patches borrow in any code that it can reach.
pub fn claims_by_kernel(object: &CodeObject, survey: &Survey) -> Vec<Claims> {
    let mut claims: Vec<_> = survey
        .findings
        .iter()
        .map(|finding| finding.claims)
        .chain([Claims::default(); EXTRA_NODES])
        .collect();
    if claims.iter().any(|claims| *claims != Claims::default()) {
        let callers = calls(object, survey).into_iter().map(|(caller, callee)| (callee, caller));
        spread(&mut claims, callers.collect(), Claims::max);
    }
    object
        .kernels
        .iter()
        .map(|kernel| survey.owner(kernel.entry).map(|owner| claims[owner]).unwrap_or_default())
        .collect()
}

/// The counts that a kernel's metadata must now give, as (VGPRs, SGPRs), where they rise.
pub fn raised_counts(record: &Record, claims: Claims) -> [Option<(Count, u16)>; 2] {
    // The SGPR count includes VCC.
    let sgprs = if claims.sgpr_end == 0 { 0 } else { claims.sgpr_end + 2 };
    [(record.vgpr_count, claims.vgpr_end), (record.sgpr_count, sgprs)]
        .map(|(count, needed)| Some((count?, needed)).filter(|(count, _)| count.value < needed))
}

/// One past the highest registers that any code names; for where no count is declared.
fn highest_named(object: &CodeObject) -> Claims {
    let (mut scalars, mut vgpr_end) = (ScalarSet::EMPTY, 0);

    for inst in object.code.iter().flat_map(|section| instructions(section.bytes)) {
        let effect = ScalarEffect::of(&inst);
        scalars |= effect.reads | effect.writes;
        let reaches_further =
            inst.op() == Op::S_SET_VGPR_MSB || inst.info().flags & INDEXES_VGPRS != 0;
        let ends = Vgprs::all_of(&inst, Banks::ZERO).map(|(_, vgprs)| vgprs.end());
        vgpr_end = ends.chain(reaches_further.then_some(Vgprs::LIMIT)).fold(vgpr_end, u16::max);
    }
    let highest = (0..Sgpr::VCC.0).rfind(|&number| scalars.meets(ScalarSet::of(Sgpr(number), 1)));
    Claims { sgpr_end: highest.map_or(0, |number| u16::from(number) + 1), vgpr_end }
}

fn instructions(mut code: &[u8]) -> impl Iterator<Item = Inst> {
    let next = move || {
        let inst = Inst::decode(code);
        code = code.get(inst.map_or(4, |inst| inst.size() as usize)..)?;
        Some(inst)
    };
    std::iter::from_fn(next).flatten()
}

fn budget_of(
    kernel: &Kernel,
    record: Option<&Record>,
    sgprs_named: impl FnOnce() -> u16,
) -> Budget {
    let allocated = kernel.descriptor().vgprs();
    let workgroup =
        record.and_then(|record| record.max_workgroup_size).unwrap_or(MAX_WORKGROUP_SIZE);
    let waves_needed =
        workgroup.clamp(1, MAX_WORKGROUP_SIZE).div_ceil(LANES).div_ceil(SIMDS_PER_WORKGROUP) as u16;
    // A kernel that already cannot launch at its declared size may grow while it gets no worse.
    let waves = waves_needed.min(waves_per_simd(allocated));
    let most = Vgprs::LIMIT / waves / Descriptor::VGPR_GRANULE * Descriptor::VGPR_GRANULE;
    // A count that does not explain the allocation is not believed.
    let declared = record.and_then(|record| record.vgpr_count).map(|count| count.value);
    let declared = declared
        .filter(|&count| count <= allocated && allocated - count < Descriptor::VGPR_GRANULE);
    Budget {
        is_known: true,
        first_unused_vgpr: declared.unwrap_or(allocated),
        first_unused_sgpr: record
            .and_then(|record| record.sgpr_count)
            .map_or_else(sgprs_named, |count| count.value),
        max_vgprs: if kernel.descriptor().has_dynamic_vgprs() { allocated } else { most },
        may_run_in_cluster: record
            .and_then(|record| record.workgroups_per_cluster)
            .is_none_or(|count| count > 1),
    }
}
