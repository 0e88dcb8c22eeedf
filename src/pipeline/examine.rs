//! Decodes one unit and runs the rules on it. Only a small summary outlives this, so memory does
//! not grow with the number of instructions in the object.

use super::dispatch::{DECODE, Dispatched, Dispatcher, Setting, Verdict};
use super::edit::size_of;
use super::place::NO_ROOM;
use crate::address::Address;
use crate::analysis::Analysis;
use crate::elf::CodeObject;
use crate::error::Reason;
use crate::inst::{Flow, Inst, Op};
use crate::patch::{Budget, Claims, Warning};
use crate::program::{
    Extent, Fact, InstId, Listing, Marks, Partition, Reference, ReferenceKind, References, Unit,
    Usage,
};
use std::collections::BTreeSet;
use std::ops::Range;

/// The rule id under which a patch that has no room is reported.
pub const PLACEMENT: &str = "placement";

/// Each round of decoding can uncover branches that were hidden by data.
const MAX_DECODE_ROUNDS: usize = 16;

/// Following each takes a pass over the unit. Real kernels have two or three.
const MAX_BARE_PCS: usize = 64;

const UNDECODABLE: Reason = Reason {
    problem: "this word can be executed, but is no gfx1250 instruction that we know",
    advice: "if it is data, give it an object symbol; otherwise report it to this project",
};
const ASTRAY: Reason = Reason {
    problem: "it jumps to where no instruction starts, so what runs there cannot be checked",
    advice: "correct the jump in the kernel's source",
};
const RELOCATED: Reason = Reason::recompile(
    "the loader applies a relocation to this instruction, which would undo its fix",
);

/// New code for a run of the input's bytes.
pub struct Edit {
    pub at: Address,
    pub old_size: u32,
    /// At least as long as what it replaces.
    pub code: Vec<Inst>,
}

impl Edit {
    pub fn size(&self) -> u32 {
        size_of(&self.code)
    }

    pub fn grows(&self) -> bool {
        self.size() > self.old_size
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
    /// Whether it calls or jumps through a pointer that it did not make itself.
    pub calls_pointers: bool,
    pub leaves_in_other_bank_mode: bool,
    pub wants_budget: bool,
}

pub struct Examiner<'a> {
    pub object: &'a CodeObject<'a>,
    pub partition: &'a Partition,
    pub dispatcher: &'a Dispatcher,
    pub calls_in_mode_zero: bool,
    /// The bytes of code that the loader overwrites, sorted.
    pub relocated: &'a [Range<Address>],
    /// Sites for which an earlier attempt found no room.
    pub unplaceable: &'a BTreeSet<Address>,
}

impl Examiner<'_> {
    pub fn examine(&self, unit: Unit, budget: Option<Budget>, listing: &mut Listing) -> Finding {
        let mut references = self.decode(&unit, listing);
        let mut finding = Finding {
            extents: listing.extents.clone(),
            references: Vec::new(),
            sites: Vec::new(),
            edits: Vec::new(),
            inseparable: Vec::new(),
            claims: Claims::default(),
            facts: std::mem::take(&mut references.facts),
            is_pinned: false,
            is_opaque: false,
            grows_in_loop: false,
            calls_pointers: false,
            leaves_in_other_bank_mode: false,
            wants_budget: false,
            unit,
        };
        // Part of the code is missing, so nothing else can be concluded yet.
        let leads_out =
            |fact: &Fact| matches!(*fact, Fact::Link(_, to) if finding.unit.piece_at(to).is_none());
        if finding.facts.iter().any(leads_out) {
            finding.facts.retain(leads_out);
            return finding;
        }

        let uses_pc_blindly =
            references.has_unknown_pc_use || !self.explain_bare_pcs(listing, &mut references);
        let stream = &mut listing.stream;
        let is_indirect = |&id: &InstId| stream.flow(id) != Flow::Call && stream.leaves(id);
        let indirect = stream.marked(Marks::CALL_OR_JUMP).filter(is_indirect).count();
        let is_direct = |reference: &&Reference| {
            matches!(&reference.kind, ReferenceKind::Idiom(idiom) if matches!(idiom.usage, Usage::Call | Usage::Jump))
                && finding.unit.piece_at(reference.target).is_none()
        };
        finding.calls_pointers =
            indirect != 0 && indirect > references.list.iter().filter(is_direct).count();
        stream.is_opaque = references.has_computed_jump || (uses_pc_blindly && indirect != 0);
        finding.is_opaque = stream.is_opaque;

        let analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
        finding.leaves_in_other_bank_mode = analysis.leaves_in_other_mode();
        let holds_data =
            uses_pc_blindly || finding.unit.pieces.iter().any(|piece| piece.holds_data);
        let is_relocated = |range: Range<Address>| {
            let later =
                &self.relocated[self.relocated.partition_point(|place| place.end <= range.start)..];
            later.first().is_some_and(|place| place.start < range.end)
        };
        let setting = Setting {
            budget,
            is_data: &|id| holds_data && !analysis.can_run(id),
            is_locked: &|id| {
                is_relocated(listing.address(id)..listing.address_after(id)).then_some(RELOCATED)
            },
        };
        let failures = self.known_failures(&finding.unit, listing, &analysis, &references);
        let dispatched = self.dispatcher.run(&analysis, &setting, &failures);
        finding.is_pinned = holds_data
            || finding.is_opaque
            || finding.unit.pieces.iter().any(|p| is_relocated(p.start..p.end));
        finding.references = references.list;
        finding.take_in(dispatched, listing, &analysis);
        finding.forget_unfixable_jumps(&references.astray, listing);
        finding
    }

    /// Data among the code can put a linear decoder out of step. A branch that can run and lands
    /// inside an instruction shows that, and the next round starts an instruction there.
    fn decode(&self, unit: &Unit, listing: &mut Listing) -> References {
        let mut boundaries = Vec::new();
        for round in 1.. {
            listing.decode(self.object, unit, &boundaries, &self.dispatcher.marks);
            let references = References::find(listing, unit, self.partition);

            let analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
            let is_inside = |target: Address| target.0 % 4 == 0 && unit.piece_at(target).is_some();
            let hidden = references
                .astray
                .iter()
                .filter(|&&(id, target)| is_inside(target) && analysis.can_run(id));
            let known = boundaries.len();
            boundaries.extend(hidden.map(|&(_, target)| target));
            boundaries.sort_unstable();
            boundaries.dedup();
            if boundaries.len() == known || round == MAX_DECODE_ROUNDS {
                return references;
            }
        }
        References::default()
    }

    /// Returns whether the bare PC serves only prefetches, which it adds to `references`.
    fn explain_bare_pcs(&self, listing: &Listing, references: &mut References) -> bool {
        if references.bare_pcs.is_empty() || references.bare_pcs.len() > MAX_BARE_PCS {
            return references.bare_pcs.is_empty();
        }
        let analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
        let is_explained = references.bare_pcs.iter().all(|&get_pc| {
            let Some(prefetches) = analysis.prefetches_from(get_pc) else { return false };
            references.list.extend(
                prefetches.into_iter().filter_map(|id| Reference::prefetch(listing, id, get_pc)),
            );
            true
        });
        references.list.sort_by_key(|reference| reference.at);
        references.list.dedup_by_key(|reference| reference.at);
        is_explained
    }

    fn known_failures(
        &self,
        unit: &Unit,
        listing: &Listing,
        analysis: &Analysis,
        references: &References,
    ) -> Vec<(InstId, &'static str, Reason)> {
        let undecoded = listing.stream.marked(Marks::UNDECODED).map(|id| (id, DECODE, UNDECODABLE));
        let astray = references.astray.iter().map(|&(id, _)| (id, DECODE, ASTRAY));
        let unplaceable =
            unit.pieces.iter().flat_map(|piece| self.unplaceable.range(piece.start..piece.end));
        let mut failures: Vec<_> =
            undecoded.chain(astray).filter(|&(id, ..)| analysis.can_run(id)).collect();
        failures.extend(
            unplaceable.filter_map(|&address| Some((listing.find(address)?, PLACEMENT, NO_ROOM))),
        );
        failures.sort_by_key(|failure| failure.0);
        failures
    }
}

impl Finding {
    fn take_in(&mut self, dispatched: Dispatched, listing: &Listing, analysis: &Analysis) {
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
            let mut edit = Edit {
                at: old.start,
                old_size: (old.end - old.start) as u32,
                code: replacement.code,
            };
            let filler = edit.old_size.saturating_sub(edit.size()) / 4;
            edit.code.extend((0..filler).map(|_| Inst::sopp(Op::S_NOP, 0)));
            growing.extend(edit.grows().then_some(last));
            self.edits.push(edit);
        }
        self.grows_in_loop = analysis.any_in_loop(&growing);
    }

    /// Keeps only the jumps that placement has to aim.
    fn forget_unfixable_jumps(&mut self, astray: &[(InstId, Address)], listing: &Listing) {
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

    pub fn grows(&self) -> bool {
        self.edits.iter().any(Edit::grows)
    }
}
