//! Puts names to what was found and done, for the caller.

use super::dispatch::Verdict;
use super::finding::{Edit, Finding, SiteRecord};
use super::kernels::{raised_counts, waves_per_simd};
use super::place::{ChunkKind, Homeless, Layout, PLACEMENT, Placed};
use super::survey::Survey;
use crate::address::Address;
use crate::debug::source_lines;
use crate::elf::limits::NameReader;
use crate::elf::{CodeObject, LE, Strings};
use crate::error::FailedSite;
use crate::inst::Inst;
use crate::patch::Claims;
use crate::report::{Action, KernelGrowth, MappedRange, ObjectReport, Site, Warning};
use object::elf;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Finds the function that an address belongs to. Addresses mostly come in order.
pub struct Names<'a> {
    object: &'a CodeObject<'a>,
    /// By address.
    functions: Vec<(Address, Strings<'a>, u32)>,
    reader: NameReader,
    /// The last answer, and the addresses for which it holds.
    last: Option<(Range<Address>, Arc<str>)>,
}

impl<'a> Names<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        let has_functions =
            object.code_symbols().any(|(symbol, _)| symbol.st_type() == elf::STT_FUNC);
        let symbols = object
            .code_symbols()
            .filter(|(symbol, _)| symbol.st_type() == elf::STT_FUNC || !has_functions);
        let mut functions: Vec<_> = symbols
            .map(|(symbol, names)| {
                (Address(symbol.st_value.get(LE)), names, symbol.st_name.get(LE))
            })
            .collect();
        functions.sort_by_key(|function| function.0);
        functions.dedup_by_key(|function| function.0);
        Names { object, functions, reader: NameReader::new(object.bytes), last: None }
    }

    pub fn at(&mut self, address: Address) -> Arc<str> {
        self.last.take_if(|(range, _)| !range.contains(&address));
        let (functions, kernels) = (&self.functions, &self.object.kernels);
        let (_, name) = self.last.get_or_insert_with(|| {
            let (functions, later) =
                functions.split_at(functions.partition_point(|function| function.0 <= address));
            let (kernels, later_kernels) =
                kernels.split_at(kernels.partition_point(|kernel| kernel.entry <= address));
            // A kernel need not have a function symbol, but its descriptor has a name.
            let name = match (functions.last(), kernels.last()) {
                (function, Some(kernel))
                    if function.is_none_or(|function| function.0 < kernel.entry) =>
                {
                    kernel.name()
                }
                (Some(&(_, names, offset)), _) => {
                    self.reader.get(names, offset).unwrap_or(b"(name too long)")
                }
                (None, _) => b"(no symbol)",
            };
            let next = later
                .first()
                .map(|function| function.0)
                .into_iter()
                .chain(later_kernels.first().map(|kernel| kernel.entry));
            let name = std::str::from_utf8(name)
                .map_or_else(|_| String::from_utf8_lossy(name).into(), Arc::from);
            (address..next.min().unwrap_or(Address(u64::MAX)), name)
        });
        name.clone()
    }
}

/// The sites that a rule could not fix, and those that found no place.
pub fn failures(object: &CodeObject, survey: &Survey, homeless: &[Homeless]) -> Vec<FailedSite> {
    let failed = survey.findings.iter().flat_map(|finding| &finding.sites).filter_map(|site| {
        match &site.verdict {
            Verdict::Failed(reason) => Some((site.address, site.rule, Some(site.inst), **reason)),
            _ => None,
        }
    });
    let homeless = homeless.iter().map(|site| {
        (site.address, PLACEMENT, Inst::decode(object.code_at(site.address)), site.reason)
    });
    let mut all: Vec<_> = failed.chain(homeless).collect();
    all.sort_by_cached_key(|site| site.0);
    let mut names = std::cell::LazyCell::new(|| Names::new(object));
    let mut sources = source_lines(object, all.iter().map(|site| site.0)).into_iter();
    let describe = |(address, rule, inst, reason): (Address, _, Option<Inst>, _)| FailedSite {
        rule,
        function: names.at(address),
        address: address.0,
        instruction: inst.map(|inst| inst.to_string()).unwrap_or_default(),
        reason,
        source: sources.next().flatten(),
        location: None,
    };
    all.into_iter().map(describe).collect()
}

pub fn report(object: &CodeObject, survey: &Survey, layout: &Layout) -> ObjectReport {
    let (mut report, mut names) = (ObjectReport::default(), Names::new(object));
    let mut skipped = BTreeMap::new();
    let ranges = survey.findings.iter().zip(&layout.units).map(|(finding, placed)| {
        placed.moved().map_or(finding.edits.len(), |moved| moved.chunks.len())
    });
    report.address_map.reserve_exact(ranges.sum());
    report.sites.reserve_exact(survey.findings.iter().map(|finding| finding.sites.len()).sum());
    for (finding, placed) in survey.findings.iter().zip(&layout.units) {
        let mut said = Vec::new();
        let mut edits = finding.edits.iter().peekable();
        for site in &finding.sites {
            while edits.next_if(|edit| edit.old_end() <= site.address).is_some() {}
            let (function, action) =
                (names.at(site.address), action(site, edits.peek().copied(), placed));
            let message = match (&site.verdict, site.warning) {
                (Verdict::Trapped(reason), _) => {
                    Some(format!("`{}` became a trap: {}", site.inst, reason.problem).into())
                }
                (_, Some(warning))
                    if warning.once_per_function
                        && said.contains(&(function.clone(), warning.text)) =>
                {
                    None
                }
                (_, Some(warning)) => {
                    said.retain(|(earlier, _)| *earlier == function);
                    said.extend(
                        warning.once_per_function.then(|| (function.clone(), warning.text)),
                    );
                    Some(warning.text.into())
                }
                _ => None,
            };
            let place = || Some((function.clone(), site.address.0));
            report.warnings.extend(message.map(|message| Warning {
                rule: Some(site.rule),
                place: place(),
                message,
            }));
            if action == Action::Skipped {
                *skipped.entry(site.rule).or_insert(0) += 1;
            }
            report.sites.push(Site {
                rule: site.rule,
                function,
                address: site.address.0,
                inst: site.inst,
                action,
                source: None,
            });
        }
        map_addresses(finding, placed, &mut report.address_map);
    }
    report.sites.sort_by_key(|site| site.address);
    let sources = source_lines(object, report.sites.iter().map(|site| Address(site.address)));
    for (site, source) in report.sites.iter_mut().zip(sources) {
        site.source = source.map(Box::new);
    }
    report.address_map.sort_by_key(|range| range.old);
    for (rule, count) in skipped {
        let message = format!(
            "the rule is off, so {count} site(s) stay unfixed; the output is not safe on A0"
        )
        .into();
        report.warnings.push(Warning { rule: Some(rule), place: None, message });
    }
    report.gains_entry_prefix = layout.adds_entry_prefix;
    add_growth(object, survey, layout, &mut report);
    report
}

/// `edit` is the one that holds the site, if it was patched.
fn action(site: &SiteRecord, edit: Option<&Edit>, placed: &Placed) -> Action {
    match site.verdict {
        Verdict::Warned => return Action::Warned,
        Verdict::Skipped | Verdict::Failed(_) => return Action::Skipped,
        Verdict::Trapped(_) => return Action::Trapped,
        Verdict::Patched => {}
    }
    match placed.moved() {
        _ if !edit.is_some_and(|edit| edit.grows()) => Action::InPlace,
        Some(moved) if !moved.has_trampolines => Action::Inline,
        _ => Action::Trampoline,
    }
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

fn add_growth(object: &CodeObject, survey: &Survey, layout: &Layout, report: &mut ObjectReport) {
    let claiming = object
        .kernels
        .iter()
        .zip(&layout.claims)
        .enumerate()
        .filter(|(_, (_, claims))| **claims != Claims::default());
    for (index, (kernel, &claims)) in claiming {
        let (record, allocated) = (survey.kernels.record(index), kernel.descriptor.vgprs());
        let [_, raised_sgprs] = record.map_or([None; 2], |record| raised_counts(record, claims));
        let declared =
            record.and_then(|record| record.vgpr_count).map_or(allocated, |count| count.value);
        if claims.vgpr_end <= declared.min(allocated) && raised_sgprs.is_none() {
            continue;
        }
        let sgprs = record.and_then(|record| record.sgpr_count).map(|count| count.value);
        let waves = (
            waves_per_simd(allocated).into(),
            waves_per_simd(allocated.max(claims.vgpr_end)).into(),
        );
        let name = String::from_utf8_lossy(kernel.name());
        if waves.1 < waves.0 {
            let message =
                format!("with more VGPRs, {} waves fit on a SIMD instead of {}", waves.1, waves.0)
                    .into();
            report.warnings.push(Warning {
                rule: None,
                place: Some((name.as_ref().into(), kernel.entry.0)),
                message,
            });
        }
        report.growth.push(KernelGrowth {
            kernel: name.into_owned(),
            vgprs: (declared.into(), declared.max(claims.vgpr_end).into()),
            sgprs: sgprs.map(|old| (old.into(), raised_sgprs.map_or(old, |(_, new)| new).into())),
            waves,
        });
    }
}
