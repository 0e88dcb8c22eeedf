//! Examines every unit, in parallel. What one unit reveals can change what is true of another, as
//! when it branches into it; those few are examined again, until nothing new is learnt.

use super::Job;
use super::dispatch::Verdict;
use super::examine::Examiner;
use super::finding::Finding;
use super::kernels::Kernels;
use super::owners::Owners;
use crate::address::Address;
use crate::elf::{CodeObject, metadata};
use crate::error::{Error, Result};
use crate::patch::Budget;
use crate::program::Partition;
use std::collections::BTreeSet;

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
        let mut survey =
            Survey { findings: Vec::new(), owners: Owners::default(), kernels: Kernels::default() };
        if !job.dispatcher.has_rules() {
            survey.kernels = Kernels::new(object, metadata::records(object)?);
            return Ok(survey);
        }
        let mut partition = Partition::new(object);
        let places = object
            .relocations
            .iter()
            .map(|relocation| relocation.place..relocation.place + relocation.size);
        let mut relocated: Vec<_> =
            places.filter(|place| object.code_section_at(place.start).is_some()).collect();
        relocated.sort_by_key(|place| place.start);
        let (mut calls_in_mode_zero, mut budgets) = (true, None::<Vec<Budget>>);

        for round in 0..MAX_ROUNDS {
            let dispatcher = &job.dispatcher;
            let examiner = Examiner {
                object,
                partition: &partition,
                dispatcher,
                calls_in_mode_zero,
                relocated: &relocated,
                unplaceable,
            };
            let earlier = std::mem::take(&mut survey.findings);
            let (findings, records) = job.workers.join(
                || examine_changed(job, &examiner, earlier, budgets.as_deref()),
                || (round == 0).then(|| metadata::records(object)),
            );
            survey.findings = findings;
            if let Some(records) = records {
                survey.kernels = Kernels::new(object, records?);
            }

            if partition
                .learn(survey.findings.iter().flat_map(|finding| finding.facts.iter().copied()))
            {
                continue;
            }
            if calls_in_mode_zero
                && survey.findings.iter().any(|finding| finding.leaves_in_other_bank_mode)
            {
                (calls_in_mode_zero, survey.findings) = (false, Vec::new());
                continue;
            }
            survey.owners = Owners::new(&survey.findings);
            if !survey.findings.iter().any(|finding| finding.wants_budget) {
                return Ok(survey);
            }
            budgets = Some(survey.kernels.budgets(object, &survey));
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
        self.findings
            .iter()
            .flat_map(|finding| &finding.sites)
            .any(|site| matches!(site.verdict, Verdict::Skipped))
    }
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
