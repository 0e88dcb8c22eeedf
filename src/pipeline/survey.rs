//! Examines every unit, in parallel. What one unit reveals can change what is true of another, as
//! when it branches into it; those few are examined again, until nothing new is learnt.

use super::Job;
use super::examine::Examiner;
use super::finding::Finding;
use super::kernels::Kernels;
use super::owners::Owners;
use crate::address::Address;
use crate::elf::{CodeObject, metadata};
use crate::error::{Error, Result};
use crate::patch::Budget;
use crate::program::Partition;
use crate::report::Action;
use std::collections::BTreeSet;
use std::ops::Range;

/// Bounds the work on an object whose findings do not settle.
const MAX_ROUNDS: usize = 32;

pub struct Survey<'a> {
    /// By the address of the unit.
    pub findings: Vec<Finding>,
    pub owners: Owners,
    pub kernels: Kernels<'a>,
}

impl<'a> Survey<'a> {
    /// `unplaceable` has the sites for which an earlier attempt found no room.
    pub fn take(
        job: &Job,
        object: &CodeObject<'a>,
        unplaceable: &BTreeSet<Address>,
    ) -> Result<Self> {
        let (mut partition, mut calls_in_mode_zero) = (Partition::default(), true);
        let relocated = &relocated_code(object);
        let examine = |partition: &_, calls_in_mode_zero, earlier, budgets: Option<&[Budget]>| {
            let dispatcher = &job.dispatcher;
            let examiner = Examiner {
                object,
                partition,
                dispatcher,
                detail: job.options.detail,
                calls_in_mode_zero,
                relocated,
                unplaceable,
            };
            examine_changed(job, &examiner, earlier, budgets)
        };
        let (findings, records) = job.workers.join(
            || {
                if job.dispatcher.has_rules() {
                    partition = Partition::new(object);
                }
                examine(&partition, calls_in_mode_zero, Vec::new(), None)
            },
            || metadata::records(object),
        );
        let kernels = Kernels::new(object, records?);
        let (mut survey, mut budgets) =
            (Survey { findings, owners: Owners::default(), kernels }, None);

        for _ in 0..MAX_ROUNDS {
            let facts = survey.findings.iter().flat_map(|finding| finding.facts.iter().copied());
            if partition.learn(facts) {
                // The units that have changed are examined again.
            } else if calls_in_mode_zero
                && survey.findings.iter().any(|finding| finding.leaves_in_other_bank_mode)
            {
                (calls_in_mode_zero, survey.findings) = (false, Vec::new());
            } else {
                survey.owners = Owners::new(&survey.findings);
                if !survey.findings.iter().any(|finding| finding.wants_budget) {
                    return Ok(survey);
                }
                budgets = Some(survey.kernels.budgets(object, &survey));
            }
            survey.findings =
                examine(&partition, calls_in_mode_zero, survey.findings, budgets.as_deref());
        }
        Err(Error::TooLarge(format!(
            "the code's jumps between functions are nested more than {MAX_ROUNDS} deep"
        )))
    }

    /// The index of the finding whose unit holds `address`.
    pub fn owner(&self, address: Address) -> Option<usize> {
        self.owners.of(address)
    }

    /// Whether a rule that was turned off would have changed something.
    pub fn has_skipped_sites(&self) -> bool {
        let mut counts = self.findings.iter().flat_map(|finding| &finding.counts);
        counts.any(|sites| sites.action == Action::Skipped)
    }
}

/// The bytes of code that the loader overwrites, sorted.
fn relocated_code(object: &CodeObject) -> Vec<Range<Address>> {
    let places = object.relocations.iter().map(|it| it.place..it.place + it.size);
    let mut places: Vec<_> =
        places.filter(|place| object.code_section_at(place.start).is_some()).collect();
    places.sort_by_cached_key(|place| place.start);
    places
}

/// Keeps each earlier finding that still holds. `budgets` is indexed like the units.
fn examine_changed(
    job: &Job,
    examiner: &Examiner,
    earlier: Vec<Finding>,
    budgets: Option<&[Budget]>,
) -> Vec<Finding> {
    let mut earlier = earlier.into_iter().peekable();
    let work = examiner.partition.units().into_iter().enumerate().map(|(index, unit)| {
        while earlier.next_if(|finding| finding.unit.start() < unit.start()).is_some() {}
        let budget = budgets.and_then(|budgets| budgets.get(index).copied());
        let kept = earlier
            .next_if(|finding| finding.unit == unit && !(finding.wants_budget && budget.is_some()));
        kept.map(Box::new).ok_or((unit, budget))
    });
    job.workers.map_with(work.collect(), |listing, work| match work {
        Ok(kept) => *kept,
        Err((unit, budget)) => examiner.examine(unit, budget, listing),
    })
}
