//! What the rewritten code pays at every launch.

use super::names::Names;
use crate::analysis::{Claims, waves_per_simd};
use crate::emit::Plan;
use crate::expand::{LoopCost, Outcomes};
use crate::layout::{Home, Placed};
use crate::report::{Cost, KernelGrowth, ObjectReport, Warning};
use std::cell::LazyCell;
use std::cmp::Reverse;

/// The registers of the kernel with this index, before and after.
fn registers(plan: Plan, index: usize) -> KernelGrowth {
    let (kernel, claims) = (&plan.object.kernels[index], plan.claims[index]);
    let (record, allocated) = (plan.kernels.record(index), kernel.descriptor().vgprs());
    let [_, raised_sgprs, _] = record.map_or([None; 3], |record| claims.raised_counts(record));
    let declared =
        record.and_then(|record| record.vgpr_count).map_or(allocated.into(), |count| count.value);
    KernelGrowth {
        kernel: String::from_utf8_lossy(kernel.name()).into_owned(),
        vgprs: (declared, declared.max(claims.vgpr_end.into())),
        sgprs: record
            .and_then(|record| record.sgpr_count)
            .map(|old| (old.value, raised_sgprs.map_or(old.value, |it| it.1))),
        waves: (
            waves_per_simd(allocated).into(),
            waves_per_simd(allocated.max(claims.vgpr_end)).into(),
        ),
    }
}

pub fn add_growth(plan: Plan, report: &mut ObjectReport) {
    for (index, (kernel, claims)) in plan
        .object
        .kernels
        .iter()
        .zip(plan.claims)
        .enumerate()
        .filter(|it| *it.1.1 != Claims::default())
    {
        let (growth, descriptor) = (registers(plan, index), kernel.descriptor());
        let mut warn = |message: String| {
            report.warnings.push(Warning {
                rule: None,
                place: Some((growth.kernel.as_str().into(), kernel.entry.0)),
                message: message.into(),
            })
        };
        if growth.waves.1 < growth.waves.0 {
            warn(format!(
                "with more VGPRs, {} waves fit on a SIMD instead of {}",
                growth.waves.1, growth.waves.0
            ));
        }
        if claims.scratch_end > descriptor.scratch_size() {
            warn(format!(
                "each lane now needs {} bytes of scratch memory instead of {}",
                claims.scratch_end,
                descriptor.scratch_size()
            ));
        }
        if growth.vgprs.0 < growth.vgprs.1
            || claims.vgpr_end > descriptor.vgprs()
            || growth.sgprs.is_some_and(|it| it.0 < it.1)
        {
            report.growth.push(growth);
        }
    }
}

/// The branches that are taken on the way to new code and back, or past it.
fn added_jumps(placed: Placed) -> u32 {
    let trampolines =
        placed.replacements().filter(|it| matches!(it.3, Home::Trampoline(_))).count();
    let islands = placed.body.iter().flat_map(|body| &body.islands);
    (2 * trampolines
        + islands.map(|it| usize::from(it.has_jump_over()) + it.hops.len()).sum::<usize>())
        as u32
}

/// Those that lose most come first, and those that lose nothing are left out.
pub fn by_function(plan: Plan, outcomes: &[Outcomes]) -> Vec<Cost> {
    let (text, kernels, mut names) = (
        &plan.layout.input.program.text,
        &plan.object.kernels,
        LazyCell::new(|| Names::new(plan.object)),
    );
    let cost = |(placed, outcomes): (Placed, &Outcomes)| {
        let (start, end) =
            (text.address(placed.function.span.start), text.address(placed.function.span.end));
        let kernel = Some(kernels.partition_point(|it| it.entry < start))
            .filter(|&it| kernels.get(it).is_some_and(|it| it.entry < end));
        let jumps = added_jumps(placed)
            + kernel.map_or(0, |it| u32::from(plan.layout.has_stub(kernels[it].entry)));
        if outcomes.in_loops == LoopCost::default()
            && jumps == 0
            && kernel.is_none_or(|it| plan.claims[it] == Claims::default())
        {
            return None;
        }
        Some(Cost {
            function: names.at(kernel.map_or(start, |it| kernels[it].entry)),
            loop_instructions: outcomes.in_loops.instructions,
            loop_waits: outcomes.in_loops.waits,
            jumps,
            registers: kernel.map(|it| registers(plan, it)),
        })
    };
    let mut costs: Vec<_> = plan.layout.functions().zip(outcomes).filter_map(cost).collect();
    costs.sort_by_key(|it| {
        let lost_waves = it.registers.as_ref().map_or(0, |it| it.waves.0 - it.waves.1);
        Reverse((lost_waves, it.loop_waits, it.loop_instructions, it.jumps))
    });
    costs
}
