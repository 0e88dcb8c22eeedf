//! The parts of a report that grow with the object, and that a caller can do without.

use super::finding::Finding;
use super::names::Names;
use super::place::{ChunkKind, Layout, Placed};
use super::summary::placed_action;
use super::survey::Survey;
use crate::address::Address;
use crate::debug::source_lines;
use crate::elf::CodeObject;
use crate::error::Result;
use crate::report::{Change, Kernel, Listing, MappedRange, ObjectReport, Site};

pub fn sites(object: &CodeObject, survey: &Survey, layout: &Layout) -> Vec<Site> {
    let mut names = Names::new(object);
    let mut sites = Vec::with_capacity(survey.findings.iter().map(|it| it.sites.len()).sum());
    for (finding, placed) in survey.findings.iter().zip(&layout.units) {
        sites.extend(finding.sites.iter().map(|site| Site {
            rule: site.rule,
            function: names.at(site.address),
            address: site.address.0,
            inst: site.inst,
            action: placed_action(site.action, placed),
            source: None,
        }));
    }
    sites.sort_by_key(|site| site.address);
    let sources = source_lines(object, sites.iter().map(|site| Address(site.address)));
    for (site, source) in sites.iter_mut().zip(sources) {
        site.source = source.map(Box::new);
    }
    sites
}

pub fn address_map(survey: &Survey, layout: &Layout) -> Vec<MappedRange> {
    let units = || survey.findings.iter().zip(&layout.units);
    let ranges = units().map(|(finding, placed)| {
        placed.moved().map_or(finding.edits.len(), |moved| moved.chunks.len())
    });
    let mut map = Vec::with_capacity(ranges.sum());
    units().for_each(|(finding, placed)| map_addresses(finding, placed, &mut map));
    map.sort_by_key(|range| range.old);
    map
}

fn map_addresses(finding: &Finding, placed: &Placed, map: &mut Vec<MappedRange>) {
    let known = map.len();
    let mut add = |old: Address, old_size, new: Address, new_size, is_replaced| {
        map.push(MappedRange { old: old.0, new: new.0, old_size, new_size, is_replaced })
    };
    for (edit, start, _) in
        placed.replacements(finding).filter(|(edit, start, _)| edit.at != *start)
    {
        add(edit.at, edit.old_size, start, edit.size, true);
    }
    if let Some(moved) = placed.moved() {
        for chunk in moved
            .chunks
            .iter()
            .filter(|chunk| matches!(chunk.kind, ChunkKind::Copy | ChunkKind::Widened(_)))
        {
            add(
                chunk.old,
                chunk.old_size,
                moved.base + chunk.offset,
                chunk.size,
                chunk.size != chunk.old_size,
            );
        }
    }
    // Sorting here, while they are in the cache, leaves the final sort almost nothing to do.
    map[known..].sort_by_key(|range| range.old);
}

pub fn add_code(
    object: &CodeObject,
    survey: &Survey,
    layout: &Layout,
    output: Option<&[u8]>,
    report: &mut ObjectReport,
) -> Result<()> {
    let kernels = object.kernels.iter().map(|kernel| Kernel {
        name: String::from_utf8_lossy(kernel.name()).into_owned(),
        entry: (kernel.entry.0, layout.launch(survey, kernel).0.0),
    });
    report.kernels = kernels.collect();

    let Some(output) = output.map(CodeObject::parse).transpose()? else { return Ok(()) };
    let mut names = Names::new(object);
    for (finding, placed) in survey.findings.iter().zip(&layout.units) {
        report.changes.extend(placed.replacements(finding).map(|(edit, start, _)| Change {
            function: names.at(edit.at),
            before: listing(object, edit.at, edit.old_size),
            after: listing(&output, start, edit.size),
        }));
    }
    report.changes.sort_by_cached_key(|change| Address(change.before.start));
    Ok(())
}

fn listing(object: &CodeObject, start: Address, size: u32) -> Listing {
    let bytes = object.code_at(start).get(..size as usize).unwrap_or_default();
    Listing { start: start.0, bytes: bytes.into() }
}
