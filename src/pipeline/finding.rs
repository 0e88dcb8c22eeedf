//! The summary of one examined unit, in addresses, from which the later phases work.

use super::dispatch::{Dispatched, Verdict};
use super::edit::size_of;
use crate::address::Address;
use crate::analysis::Analysis;
use crate::inst::{Inst, Op};
use crate::patch::{Claims, Warning};
use crate::program::{Extent, Fact, InstId, Listing, Marks, Reference, ReferenceKind, Unit};
use std::collections::BTreeSet;
use std::ops::Range;

/// New code for a run of the input's bytes.
pub struct Edit {
    pub at: Address,
    pub old_size: u32,
    /// The size of `code`, which is at least `old_size`.
    pub size: u32,
    pub code: Vec<Inst>,
}

impl Edit {
    pub fn grows(&self) -> bool {
        self.size > self.old_size
    }

    pub fn old_end(&self) -> Address {
        self.at + self.old_size
    }
}

pub struct SiteRecord {
    pub address: Address,
    pub inst: Inst,
    pub rule: &'static str,
    pub verdict: Verdict,
    pub warning: Option<&'static Warning>,
}

/// What is known of one unit. Every list is in address order.
pub struct Finding {
    pub unit: Unit,
    pub extents: Vec<Extent>,
    pub references: Vec<Reference>,
    /// Whether any reference is more than a branch inside the unit. Few units have one.
    pub reads_pc: bool,
    pub sites: Vec<SiteRecord>,
    pub edits: Vec<Edit>,
    /// Runs of instructions that nothing may be put between.
    pub inseparable: Vec<Range<Address>>,
    pub claims: Claims,
    pub facts: Vec<Fact>,
    /// Whether the unit must keep its address.
    pub is_pinned: bool,
    pub is_opaque: bool,
    pub grows_in_loop: bool,
    /// Whether an edit is a branch, which placement has to aim.
    pub has_new_branch: bool,
    /// Whether it calls or jumps through a pointer that it did not make itself.
    pub calls_pointers: bool,
    pub leaves_in_other_bank_mode: bool,
    pub wants_budget: bool,
}

impl Finding {
    /// What is known before any rule has run.
    pub fn new(unit: Unit, listing: &Listing, facts: Vec<Fact>) -> Finding {
        Finding {
            extents: listing.extents.clone(),
            references: Vec::new(),
            reads_pc: listing.stream.has(Marks::READS_PC),
            sites: Vec::new(),
            edits: Vec::new(),
            inseparable: Vec::new(),
            claims: Claims::default(),
            facts,
            is_pinned: false,
            is_opaque: false,
            grows_in_loop: false,
            has_new_branch: false,
            calls_pointers: false,
            leaves_in_other_bank_mode: false,
            wants_budget: false,
            unit,
        }
    }

    pub fn take_in(&mut self, dispatched: Dispatched, listing: &Listing, analysis: &Analysis) {
        (self.claims, self.wants_budget) = (dispatched.claims, dispatched.wants_budget);
        self.sites.extend(dispatched.matches.into_iter().map(|found| SiteRecord {
            address: listing.address(found.id),
            inst: listing.stream.inst(found.id),
            rule: found.rule,
            verdict: found.verdict,
            warning: found.warning,
        }));
        let span = |first, last| listing.address(first)..listing.address_after(last);
        self.inseparable
            .extend(dispatched.guarded.into_iter().map(|ids| span(*ids.start(), *ids.end())));

        let mut growing = Vec::new();
        let replacements = dispatched.edits.into_sorted();
        self.edits.reserve_exact(replacements.len());
        for replacement in replacements {
            let last = replacement.site;
            let old = span(replacement.first, last);
            let (old_size, mut code) = ((old.end - old.start) as u32, replacement.code);
            let size = size_of(&code);
            code.extend((size..old_size).step_by(4).map(|_| Inst::sopp(Op::S_NOP, 0)));
            let edit = Edit { at: old.start, old_size, size: size.max(old_size), code };
            growing.extend(edit.grows().then_some(last));
            self.has_new_branch |= edit.code[0].op() == Op::S_BRANCH;
            self.edits.push(edit);
        }
        self.grows_in_loop = analysis.any_in_loop(&growing);
    }

    /// Pins the unit, and with it whatever its idioms point at.
    pub fn freeze_distances(&mut self) {
        self.is_pinned = true;
        for reference in &mut self.references {
            if let ReferenceKind::Idiom(idiom) = &mut reference.kind {
                idiom.reaches_far_ahead = false;
            }
        }
    }

    /// Keeps only the jumps that placement has to aim.
    pub fn keep_jumps_to_aim(&mut self, astray: &[(InstId, Address)], listing: &Listing) {
        if astray.is_empty()
            && self.references.iter().all(|reference| reference.kind != ReferenceKind::AddPc)
        {
            return;
        }
        let astray: BTreeSet<_> = astray.iter().map(|&(id, _)| listing.address(id)).collect();
        let (edits, mut is_pinned) = (&self.edits, self.is_pinned);
        self.references.retain_mut(|reference| {
            if reference.kind == ReferenceKind::AddPc {
                let edit = edits.binary_search_by_key(&reference.at, |edit| edit.at).ok();
                match edit.map(|index| edits[index].code[0].op()) {
                    Some(Op::S_BRANCH) => reference.kind = ReferenceKind::Branch,
                    Some(_) => return false,
                    None => is_pinned = true,
                }
            }
            !astray.contains(&reference.at)
        });
        self.is_pinned = is_pinned;
    }

    /// The references that are made from the PC: address idioms and prefetches.
    pub fn pc_references(&self) -> impl Iterator<Item = &Reference> {
        let candidates = if self.reads_pc { &self.references[..] } else { &[] };
        candidates.iter().filter(|reference| {
            !matches!(reference.kind, ReferenceKind::Branch | ReferenceKind::AddPc)
        })
    }

    pub fn grows(&self) -> bool {
        self.edits.iter().any(Edit::grows)
    }
}
