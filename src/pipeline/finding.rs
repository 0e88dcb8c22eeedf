//! The summary of one examined unit, in addresses, from which the later phases work.

use super::dispatch::{Dispatched, Match, Verdict};
use super::edit::{Replacement, size_of};
use crate::address::Address;
use crate::analysis::Analysis;
use crate::inst::{Inst, Op};
use crate::options::Detail;
use crate::patch::{Claims, Warning};
use crate::program::{Branch, Extent, Fact, Listing, Reference, ReferenceKind, References, Unit};
use crate::report::{Action, SiteCount};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::ops::Range;

/// New code for a run of the input's bytes.
pub struct Edit {
    pub at: Address,
    pub old_size: u32,
    /// At least `old_size`.
    pub size: u32,
    /// How many of the old bytes come before the instruction that it is for.
    pub taken_in: u32,
    /// Where its bytes begin among those of the unit's edits.
    offset: u32,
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
    /// As if its unit stayed in place.
    pub action: Action,
    pub warning: Option<&'static Warning>,
}

/// What is known of one unit. Every list is in address order.
pub struct Finding {
    pub unit: Unit,
    pub extents: SmallVec<[Extent; 1]>,
    /// Those that placement has to aim.
    pub branches: Vec<Branch>,
    pub references: Vec<Reference>,
    /// Those that have more to say than their count, or all if the report lists them.
    pub sites: Vec<SiteRecord>,
    /// Of all sites, as if the unit stayed in place.
    pub counts: Vec<SiteCount>,
    pub edits: Vec<Edit>,
    new_code: Vec<u8>,
    /// Runs of instructions that nothing may be put between.
    pub inseparable: Vec<Range<Address>>,
    pub claims: Claims,
    /// A site, and a rule that still matches it after patching.
    pub leftover: Option<Box<(Address, &'static str)>>,
    pub facts: Vec<Fact>,
    /// Whether the unit must keep its address.
    pub is_pinned: bool,
    pub is_opaque: bool,
    pub grows_in_loop: bool,
    /// Whether an edit is a branch, which placement has to aim.
    pub has_new_branch: bool,
    /// Whether it calls or jumps through a pointer, other than to return or to a function that it names.
    pub calls_pointers: bool,
    pub leaves_in_other_bank_mode: bool,
    pub wants_budget: bool,
}

impl Finding {
    /// What is known before any rule has run.
    pub fn new(unit: Unit, listing: &Listing, facts: Vec<Fact>) -> Finding {
        Finding {
            extents: SmallVec::from_slice(&listing.extents),
            references: Vec::new(),
            branches: Vec::new(),
            new_code: Vec::new(),
            sites: Vec::new(),
            counts: Vec::new(),
            edits: Vec::new(),
            inseparable: Vec::new(),
            claims: Claims::default(),
            leftover: None,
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

    pub fn take_in(
        &mut self,
        dispatched: Dispatched,
        listing: &Listing,
        analysis: &Analysis,
        detail: Detail,
    ) {
        (self.claims, self.wants_budget) = (dispatched.claims, dispatched.wants_budget);
        self.leftover = dispatched.leftover.map(|(id, rule)| Box::new((listing.address(id), rule)));
        self.inseparable.extend(
            dispatched
                .guarded
                .into_iter()
                .map(|ids| listing.address(*ids.start())..listing.address_after(*ids.end())),
        );
        self.take_edits(dispatched.edits.into_sorted(), listing, analysis);
        self.take_sites(dispatched.matches, listing, detail);
    }

    fn take_edits(
        &mut self,
        replacements: Vec<Replacement>,
        listing: &Listing,
        analysis: &Analysis,
    ) {
        let mut growing = Vec::new();
        self.edits.reserve_exact(replacements.len());
        let total: u32 = replacements.iter().map(|edit| size_of(&edit.code)).sum();
        self.new_code.reserve_exact(if total == 0 { 0 } else { (total + Inst::MAX_SIZE) as usize });
        let nop = Inst::sopp(Op::S_NOP, 0);
        for Replacement { first, site, code } in replacements {
            let (at, offset) = (listing.address(first), self.new_code.len() as u32);
            let taken_in = (listing.address(site) - at) as u32;
            let old_size = taken_in + listing.stream.span(site).len() as u32;
            code.iter().for_each(|inst| inst.write_to(&mut self.new_code));
            let size = self.new_code.len() as u32 - offset;
            (size..old_size).step_by(4).for_each(|_| nop.write_to(&mut self.new_code));
            let edit = Edit { at, old_size, size: size.max(old_size), taken_in, offset };
            growing.extend(edit.grows().then_some(site));
            self.has_new_branch |= code[0].op() == Op::S_BRANCH;
            self.edits.push(edit);
        }
        self.grows_in_loop = analysis.any_in_loop(&growing);
    }

    fn take_sites(&mut self, matches: Vec<Match>, listing: &Listing, detail: Detail) {
        let lists_all = detail >= Detail::Sites;
        self.sites.reserve_exact(if lists_all { matches.len() } else { 0 });
        let mut edits = self.edits.iter().peekable();
        for Match { id, rule, verdict, warning } in matches {
            let address = listing.address(id);
            while edits.next_if(|edit| edit.old_end() <= address).is_some() {}
            let action = match verdict {
                Verdict::Patched if edits.peek().is_some_and(|it| it.grows()) => Action::Trampoline,
                Verdict::Patched => Action::InPlace,
                Verdict::Warned => Action::Warned,
                Verdict::Skipped | Verdict::Failed(_) => Action::Skipped,
                Verdict::Trapped(_) => Action::Trapped,
            };
            SiteCount { rule, action, count: 1 }.add_to(&mut self.counts);
            let has_reason = matches!(verdict, Verdict::Failed(_) | Verdict::Trapped(_));
            if lists_all || has_reason || warning.is_some() {
                let inst = listing.stream.inst(id);
                self.sites.push(SiteRecord { address, inst, rule, verdict, action, warning });
            }
        }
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

    /// Call after `take_in`. A branch to nowhere cannot run or has failed, and is left as it is.
    pub fn take_references(&mut self, references: References, listing: &Listing) {
        let mut unaimed: BTreeSet<_> =
            references.astray.iter().map(|&(id, _)| listing.address(id)).collect();
        for at in references.add_pcs {
            let edit = self.edits.binary_search_by_key(&at, |edit| edit.at).ok();
            let replacement = edit.and_then(|index| Inst::decode(self.code(&self.edits[index])));
            // With its rule off it stays, and so must the distance that it spans.
            self.is_pinned |= replacement.is_none();
            unaimed.extend(replacement.is_none_or(|inst| inst.op() != Op::S_BRANCH).then_some(at));
        }
        (self.branches, self.references) = (references.branches, references.list);
        if !unaimed.is_empty() {
            self.branches.retain(|branch| !unaimed.contains(&branch.at));
        }
    }

    /// The bytes of one of this unit's edits.
    pub fn code(&self, edit: &Edit) -> &[u8] {
        &self.new_code[edit.offset as usize..][..edit.size as usize]
    }

    /// Where an edit holds a distance that placement fills in: that of a branch, or of the addition
    /// after an `s_get_pc_i64`.
    pub fn open_distance(&self, edit: &Edit) -> Option<(u32, Inst)> {
        // Only a jump is replaced by such code, and a computed one makes its unit opaque.
        if !self.has_new_branch && !self.is_opaque {
            return None;
        }
        let (code, mut offset) = (self.code(edit), 0);
        while let Some(inst) = Inst::decode(&code[offset..]) {
            match inst.op() {
                Op::S_BRANCH => return Some((offset as u32, inst)),
                Op::S_GET_PC_I64 => {
                    return Some((offset as u32 + 4, Inst::decode(&code[offset + 4..])?));
                }
                _ => offset += inst.size() as usize,
            }
        }
        None
    }

    pub fn grows(&self) -> bool {
        self.edits.iter().any(Edit::grows)
    }
}
