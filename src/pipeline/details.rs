//! The parts of a report that grow with the object, and that a caller can do without.

use super::names::Names;
use super::summary::placed_action;
use crate::address::Address;
use crate::debug::source_lines;
use crate::elf::CodeObject;
use crate::emit::Plan;
use crate::error::Result;
use crate::expand::Outcomes;
use crate::layout::{Home, Layout};
use crate::report::{Change, Kernel, Listing, MappedRange, ObjectReport, Site};
use std::convert::Infallible;

pub fn sites(plan: Plan, outcomes: &[Outcomes]) -> Vec<Site> {
    let (text, mut names) = (&plan.layout.input.program.text, Names::new(plan.object));
    let mut sites = Vec::with_capacity(outcomes.iter().map(|it| it.sites.len()).sum());
    for (placed, outcomes) in plan.layout.functions().zip(outcomes) {
        sites.extend(outcomes.sites.iter().filter_map(|site| {
            let (action, address) =
                (placed_action(plan.layout, placed, site)?, text.address(site.id));
            Some(Site {
                rule: site.rule,
                function: names.at(address),
                address: address.0,
                inst: text.inst(site.id),
                action,
                source: None,
            })
        }));
    }
    let sources = source_lines(plan.object, sites.iter().map(|site| Address(site.address)));
    for (site, source) in sites.iter_mut().zip(sources) {
        site.source = source.map(Box::new);
    }
    sites
}

pub fn address_map(layout: &Layout) -> Vec<MappedRange> {
    let (text, mut map) = (&layout.input.program.text, Vec::new());
    for placed in layout.functions() {
        let known = map.len();
        let mut add = |old: Address, old_size: u32, new: Address, new_size: u32, is_replaced| {
            let range = MappedRange { old: old.0, new: new.0, old_size, new_size, is_replaced };
            map.extend((old != new || old_size != new_size).then_some(range));
        };
        for (_, it, site, home) in placed.replacements() {
            match home {
                Home::Site => add(text.address(it.at), it.old_size.into(), site, it.size, true),
                Home::Trampoline(start) => {
                    add(text.address(it.at), it.old_size.into(), start, it.size, true)
                }
                Home::Nowhere => {}
            }
        }
        if placed.body.is_some() {
            let Ok(()) = placed.visit_copies(|id, new, bytes| {
                add(text.address(id), bytes.len() as u32, new, bytes.len() as u32, false);
                Ok::<_, Infallible>(())
            });
            map[known..].sort_by_key(|range| range.old);
        }
    }
    map
}

pub fn kernels(plan: Plan) -> Vec<Kernel> {
    let describe = |kernel: &crate::elf::Kernel| Kernel {
        name: String::from_utf8_lossy(kernel.name()).into_owned(),
        entry: (kernel.entry.0, plan.layout.launch(kernel).0.0),
    };
    plan.object.kernels.iter().map(describe).collect()
}

pub fn add_code(plan: Plan, output: Option<&[u8]>, report: &mut ObjectReport) -> Result<()> {
    let Some(output) = output.map(CodeObject::parse).transpose()? else { return Ok(()) };
    let (text, mut names) = (&plan.layout.input.program.text, Names::new(plan.object));
    let all = plan.layout.functions().flat_map(|placed| placed.replacements());
    // An instruction whose literal alone follows the layout is no change of the code.
    for (_, it, site, home) in all.filter(|(_, it, ..)| it.is_fix() || it.grows()) {
        let (start, size) = match home {
            Home::Site => (site, it.size),
            Home::Trampoline(start) => (start, it.size),
            Home::Nowhere => (site, it.old_size.into()),
        };
        let old = text.address(it.at);
        let (before, after) =
            (listing(plan.object, old, it.old_size.into()), listing(&output, start, size));
        report.changes.push(Change { function: names.at(old), before, after });
    }
    Ok(())
}

fn listing(object: &CodeObject, start: Address, size: u32) -> Listing {
    let bytes = object.code_at(start).get(..size as usize).unwrap_or_default();
    Listing { start: start.0, bytes: bytes.into() }
}
