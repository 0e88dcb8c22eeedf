//! Sums up what was found and done, for the caller.

use super::names::Names;
use super::{costs, details};
use crate::debug::source_lines;
use crate::emit::Plan;
use crate::error::{FailedSite, Reason};
use crate::expand::{Outcomes, Ruling, SiteRecord};
use crate::layout::{Layout, Placed};
use crate::options::{Detail, OnFailure};
use crate::program::InstId;
use crate::report::{Action, ObjectReport, SiteCount, Warning};
use std::borrow::Cow;
use std::cell::LazyCell;

/// The rule id under which a fix that has no room is reported.
const PLACEMENT: &str = "placement";

const SECOND_SECTION: &str = "some code cannot move, so the output has a second executable section; AMD's HotSwap hook, \
    which ROCm turns on for an A0, refuses such an object, so turn the hook off (HSA_HOTSWAP_DISABLE=1) or rewrite at load time";
const BAD_START: &str = "a kernel's first vector ALU instruction is not v_nop, which is the only one known to be harmless \
    there; --entry-trampolines puts one first";

/// The sites that a rule could not fix, and those that found no place.
pub fn failures(plan: Plan, outcomes: &[Outcomes]) -> Vec<FailedSite> {
    let (layout, text) = (plan.layout, &plan.layout.input.program.text);
    let failed = outcomes.iter().flat_map(|it| &it.sites).filter_map(|site| match &site.ruling {
        Ruling::Failed(reason) => Some((site.id, site.rule, **reason)),
        _ => None,
    });
    let unplaced =
        layout.unplaced.iter().filter(|_| layout.input.options.on_failure != OnFailure::Trap);
    let mut all: Vec<_> =
        failed.chain(unplaced.map(|it| (it.site, PLACEMENT, it.reason))).collect();
    all.sort_by_key(|site| site.0);
    let mut names = LazyCell::new(|| Names::new(plan.object));
    let mut sources =
        source_lines(plan.object, all.iter().map(|site| text.address(site.0))).into_iter();
    let describe = |(id, rule, reason): (InstId, _, Reason)| FailedSite {
        rule,
        function: names.at(text.address(id)),
        address: text.address(id).0,
        instruction: text.inst(id).to_string(),
        reason,
        source: sources.next().flatten(),
        location: None,
    };
    all.into_iter().map(describe).collect()
}

/// What can be said even if some site cannot be fixed.
pub fn without_output(plan: Plan, outcomes: &[Outcomes]) -> ObjectReport {
    let (layout, detail) = (plan.layout, plan.layout.input.options.detail);
    let mut report = ObjectReport {
        size: (plan.object.bytes.len() as u64, None),
        ..ObjectReport::empty(detail)
    };
    for (placed, outcomes) in layout.functions().zip(outcomes) {
        if placed.fragment.is_pinned {
            let actions = outcomes
                .sites
                .iter()
                .filter_map(|site| Some((site.rule, placed_action(layout, placed, site)?)));
            actions.for_each(|(rule, action)| {
                SiteCount { rule, action, count: 1 }.add_to(&mut report.counts)
            });
        } else {
            outcomes.counts.iter().for_each(|it| {
                SiteCount { action: as_placed(placed, it.action), ..*it }.add_to(&mut report.counts)
            });
        }
    }
    let others = layout.unplaced.iter().filter(|it| {
        layout
            .input
            .program
            .function_at(it.site)
            .is_none_or(|it| !layout.input.fragments[it].is_pinned)
    });
    if let (count @ 1.., OnFailure::Trap) = (others.count(), layout.input.options.on_failure) {
        SiteCount { rule: PLACEMENT, action: Action::Trapped, count: count as _ }
            .add_to(&mut report.counts);
    }
    report.counts.sort_by_key(|sites| (sites.rule, sites.action as u8));
    if detail >= Detail::Sites {
        report.sites = details::sites(plan, outcomes);
    }
    if detail >= Detail::Code {
        report.kernels = details::kernels(plan);
    }
    report
}

pub fn report(plan: Plan, outcomes: &[Outcomes], debug_warnings: Vec<String>) -> ObjectReport {
    let (layout, mut report) = (plan.layout, without_output(plan, outcomes));
    report.gains_entry_prefix = !layout.prefixed.is_empty();
    report.warnings = site_warnings(plan, outcomes);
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
    costs::add_growth(plan, &mut report);
    if report.detail >= Detail::Sites {
        report.address_map = Some(details::address_map(layout));
        report.costs = costs::by_function(plan, outcomes);
    }
    let text = &layout.input.program.text;
    let starts_badly = plan.retags
        && outcomes
            .iter()
            .filter_map(|it| it.may_start_badly)
            .any(|it| !layout.gains_prefix(text.address(it)));
    let general = [(!layout.image.annex.is_empty(), SECOND_SECTION), (starts_badly, BAD_START)];
    let general = general.into_iter().filter(|it| it.0).map(|it| Cow::from(it.1));
    let messages = debug_warnings.into_iter().map(Cow::from).chain(general);
    report.warnings.extend(messages.map(|message| Warning { rule: None, place: None, message }));
    report
}

/// What became of a site, given what would have if it had got a trampoline.
fn as_placed(placed: Placed, action: Action) -> Action {
    match (action, placed.body) {
        (Action::Trampoline, Some(body)) if !body.has_trampolines => Action::Inline,
        _ => action,
    }
}

/// `None` for a failure.
pub fn placed_action(layout: &Layout, placed: Placed, site: &SiteRecord) -> Option<Action> {
    match layout.unplaced.binary_search_by_key(&site.id, |it| it.site) {
        Ok(_) if placed.fragment.is_pinned => {
            (layout.input.options.on_failure == OnFailure::Trap).then_some(Action::Trapped)
        }
        _ => Some(as_placed(placed, site.action?)),
    }
}

fn site_warnings(plan: Plan, outcomes: &[Outcomes]) -> Vec<Warning> {
    let (text, mut names) =
        (&plan.layout.input.program.text, LazyCell::new(|| Names::new(plan.object)));
    let trapped = |id: InstId, reason: &Reason| {
        Cow::from(format!("`{}` became a trap: {}", text.inst(id), reason.problem))
    };
    let by_rules = outcomes.iter().flat_map(|it| &it.sites).filter_map(|site| {
        match (&site.ruling, site.warning) {
            (Ruling::Trapped(reason), _) => {
                Some((site.id, site.rule, trapped(site.id, reason), false))
            }
            (_, warning) => {
                Some((site.id, site.rule, warning?.text.into(), warning?.once_per_function))
            }
        }
    });
    let by_layout = plan
        .layout
        .unplaced
        .iter()
        .map(|it| (it.site, PLACEMENT, trapped(it.site, &it.reason), false));
    let (mut warnings, mut said) = (Vec::new(), Vec::new());
    for (id, rule, message, is_said_once) in by_rules.chain(by_layout) {
        let function = names.at(text.address(id));
        said.retain(|(earlier, _)| *earlier == function);
        if is_said_once {
            if said.iter().any(|(_, text)| *text == message) {
                continue;
            }
            said.push((function.clone(), message.clone()));
        }
        warnings.push(Warning {
            rule: Some(rule),
            place: Some((function, text.address(id).0)),
            message,
        });
    }
    warnings
}
