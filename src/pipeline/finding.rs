//! The summary of one examined unit, in addresses, from which the later phases work.

use super::dispatch::{Dispatched, Verdict};
use super::edit::size_of;
use crate::address::Address;
use crate::analysis::Analysis;
use crate::inst::{Inst, Op};
use crate::patch::{Claims, Warning};
use crate::program::{Branch, Extent, Fact, Listing, Reference, ReferenceKind, References, Unit};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::ops::Range;

/// New code for a run of the input's bytes.
pub struct Edit {
    pub at: Address,
    pub old_size: u32,
    /// At least `old_size`.
    pub size: u32,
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
    pub warning: Option<&'static Warning>,
}

/// What is known of one unit. Every list is in address order.
pub struct Finding {
    pub unit: Unit,
    pub extents: SmallVec<[Extent; 1]>,
    /// Those that placement has to aim.
    pub branches: Vec<Branch>,
    pub references: Vec<Reference>,
    pub sites: Vec<SiteRecord>,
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

    pub fn take_in(&mut self, dispatched: Dispatched, listing: &Listing, analysis: &Analysis) {
        (self.claims, self.wants_budget) = (dispatched.claims, dispatched.wants_budget);
        self.leftover = dispatched.leftover.map(|(id, rule)| Box::new((listing.address(id), rule)));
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
        let total: u32 = replacements.iter().map(|edit| size_of(&edit.code)).sum();
        self.new_code.reserve_exact(if total == 0 { 0 } else { (total + Inst::MAX_SIZE) as usize });
        let nop = Inst::sopp(Op::S_NOP, 0);
        for replacement in replacements {
            let last = replacement.site;
            let old = span(replacement.first, last);
            let (old_size, offset) = ((old.end - old.start) as u32, self.new_code.len() as u32);
            let size = size_of(&replacement.code);
            let filler = (size..old_size).step_by(4).map(|_| &nop);
            replacement
                .code
                .iter()
                .chain(filler)
                .for_each(|inst| inst.write_to(&mut self.new_code));
            let edit = Edit { at: old.start, old_size, size: size.max(old_size), offset };
            growing.extend(edit.grows().then_some(last));
            self.has_new_branch |= replacement.code[0].op() == Op::S_BRANCH;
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
