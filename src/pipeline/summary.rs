//! Sums up what was found and done, for the caller.

use super::dispatch::Verdict;
use super::kernels::{raised_counts, waves_per_simd};
use super::names::Names;
use super::place::{Homeless, Layout, PLACEMENT, Placed};
use super::survey::Survey;
use crate::address::Address;
use crate::debug::source_lines;
use crate::elf::CodeObject;
use crate::error::FailedSite;
use crate::inst::Inst;
use crate::options::Detail;
use crate::patch::Claims;
use crate::report::{Action, KernelGrowth, ObjectReport, SiteCount, Warning};
use std::borrow::Cow;
use std::cell::LazyCell;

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
    let mut names = LazyCell::new(|| Names::new(object));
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

pub fn report(
    object: &CodeObject,
    survey: &Survey,
    layout: &Layout,
    detail: Detail,
) -> ObjectReport {
    let mut report = ObjectReport {
        warnings: site_warnings(object, survey),
        gains_entry_prefix: layout.adds_entry_prefix,
        ..ObjectReport::empty(detail)
    };
    for (finding, placed) in survey.findings.iter().zip(&layout.units) {
        for sites in &finding.counts {
            let action = placed_action(sites.action, placed);
            SiteCount { action, ..*sites }.add_to(&mut report.counts);
        }
    }
    report.counts.sort_by_key(|sites| (sites.rule, sites.action as u8));
    for sites in report.counts.iter().filter(|sites| sites.action == Action::Skipped) {
        let message = format!(
            "the rule is off, so {} site(s) stay unfixed; the output is not safe on A0",
            sites.count
        );
        report.warnings.push(Warning {
            rule: Some(sites.rule),
            place: None,
            message: message.into(),
        });
    }
    add_growth(object, survey, layout, &mut report);
    report
}

/// What became of a site, given what would have if its unit had stayed.
pub fn placed_action(staying: Action, placed: &Placed) -> Action {
    match (staying, placed.moved()) {
        (Action::Trampoline, Some(moved)) if !moved.has_trampolines => Action::Inline,
        _ => staying,
    }
}

fn site_warnings(object: &CodeObject, survey: &Survey) -> Vec<Warning> {
    let (mut warnings, mut names) = (Vec::new(), LazyCell::new(|| Names::new(object)));
    for finding in &survey.findings {
        let mut said = Vec::new();
        for site in &finding.sites {
            let (message, is_said_once) = match (&site.verdict, site.warning) {
                (Verdict::Trapped(reason), _) => {
                    (format!("`{}` became a trap: {}", site.inst, reason.problem).into(), false)
                }
                (_, Some(warning)) => (Cow::from(warning.text), warning.once_per_function),
                (_, None) => continue,
            };
            let function = names.at(site.address);
            said.retain(|(earlier, _)| *earlier == function);
            if is_said_once {
                if said.iter().any(|(_, text)| *text == message) {
                    continue;
                }
                said.push((function.clone(), message.clone()));
            }
            let place = Some((function, site.address.0));
            warnings.push(Warning { rule: Some(site.rule), place, message });
        }
    }
    warnings
}

fn add_growth(object: &CodeObject, survey: &Survey, layout: &Layout, report: &mut ObjectReport) {
    let claiming = object
        .kernels
        .iter()
        .zip(&layout.claims)
        .enumerate()
        .filter(|(_, (_, claims))| **claims != Claims::default());
    for (index, (kernel, &claims)) in claiming {
        let (record, allocated) = (survey.kernels.record(index), kernel.descriptor().vgprs());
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
