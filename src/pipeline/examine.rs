//! Decodes one unit and runs the rules on it. Only a small summary outlives this, so memory does
//! not grow with the number of instructions in the object.

use super::dispatch::{DECODE, Dispatcher, Failure, Setting};
use super::finding::Finding;
use super::place::{NO_ROOM, PLACEMENT};
use crate::address::Address;
use crate::analysis::Analysis;
use crate::elf::CodeObject;
use crate::error::Reason;
use crate::inst::Flow;
use crate::options::Detail;
use crate::patch::Budget;
use crate::program::{
    Fact, InstId, Listing, Marks, Partition, Reference, ReferenceKind, References, ScalarSet, Unit,
};
use std::collections::BTreeSet;
use std::ops::Range;

/// Each round of decoding can uncover branches that were hidden by data.
const MIN_DECODE_ROUNDS: usize = 16;
/// A small unit gets more rounds, until this many instructions have been decoded.
const DECODE_EFFORT: usize = 1 << 20;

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

pub struct Examiner<'a> {
    pub object: &'a CodeObject<'a>,
    pub partition: &'a Partition,
    pub dispatcher: &'a Dispatcher,
    pub detail: Detail,
    pub calls_in_mode_zero: bool,
    /// The bytes of code that the loader overwrites, sorted.
    pub relocated: &'a [Range<Address>],
    /// Sites for which an earlier attempt found no room.
    pub unplaceable: &'a BTreeSet<Address>,
}

impl Examiner<'_> {
    pub fn examine(&self, unit: Unit, budget: Option<Budget>, listing: &mut Listing) -> Finding {
        let mut references = self.decode(&unit, listing);
        let mut finding = Finding::new(unit, listing, std::mem::take(&mut references.facts));
        // Part of the code is missing, so nothing else can be concluded yet.
        let leads_out =
            |fact: &Fact| matches!(*fact, Fact::Link(_, to) if finding.unit.piece_at(to).is_none());
        if finding.facts.iter().any(leads_out) {
            finding.facts.retain(leads_out);
            return finding;
        }

        let mut analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
        let uses_pc_blindly =
            references.has_unknown_pc_use || !explain_bare_pcs(listing, &analysis, &mut references);
        let has_data =
            self.judge_unseen_ways(listing, &analysis, &references, uses_pc_blindly, &mut finding);
        if has_data || finding.is_opaque {
            (listing.stream.is_opaque, listing.stream.holds_data) = (finding.is_opaque, has_data);
            analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
        }

        finding.leaves_in_other_bank_mode = analysis.leaves_in_other_mode();
        let holds_data = uses_pc_blindly || has_data;
        let is_relocated = |range: Range<Address>| {
            let later =
                &self.relocated[self.relocated.partition_point(|place| place.end <= range.start)..];
            later.first().is_some_and(|place| place.start < range.end)
        };
        let setting = Setting {
            stream: &listing.stream,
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
            || finding
                .unit
                .pieces
                .iter()
                .any(|p| !p.unsure.is_empty() || is_relocated(p.start..p.end));
        finding.take_in(dispatched, listing, &analysis, self.detail);
        let reads_distance = references.leftovers.iter().any(|&(id, register)| {
            analysis.scalars_read_here_after(id).meets(ScalarSet::of(register, 1))
        });
        finding.take_references(references, listing);
        if reads_distance {
            finding.freeze_distances();
        }
        finding
    }

    /// Decides what addresses of doubtful purpose point at, and whether a jump may land anywhere.
    /// Returns whether the unit holds data.
    fn judge_unseen_ways(
        &self,
        listing: &Listing,
        analysis: &Analysis,
        references: &References,
        uses_pc_blindly: bool,
        finding: &mut Finding,
    ) -> bool {
        let (stream, unit) = (&listing.stream, &finding.unit);
        let mut holds_data = unit.pieces.iter().any(|piece| piece.holds_data);
        let mut symbols_end = Address(0);
        for piece in &unit.pieces {
            let earlier_end = symbols_end;
            symbols_end = symbols_end.max(piece.start + piece.symbol_size.unwrap_or(0));
            for &address in &piece.unsure {
                // Inside a function that has no way to jump there, it is no label.
                let is_inside =
                    address < if address == piece.start { earlier_end } else { symbols_end };
                let may_be_entered = stream.has(Marks::CALL_OR_JUMP) || !is_inside;
                match listing.find(address).filter(|&id| {
                    analysis.can_run(id) || (may_be_entered && analysis.looks_like_code(id))
                }) {
                    Some(_) => finding.facts.push(Fact::Entry(address)),
                    None => holds_data = true,
                }
            }
        }

        let is_indirect = |&id: &InstId| stream.flow(id) != Flow::Call && stream.leaves(id);
        let indirect = || stream.marked(Marks::CALL_OR_JUMP).filter(is_indirect);
        let is_direct = |reference: &&Reference| {
            matches!(&reference.kind, ReferenceKind::Idiom(idiom) if idiom.is_used_at_once)
                && unit.piece_at(reference.target).is_none()
        };
        finding.calls_pointers = indirect().filter(|&id| !stream.is_return(id)).count()
            > references.list.iter().filter(is_direct).count();
        // Whatever made the target, a jump that we cannot follow explains code that nothing else reaches.
        let may_reach_orphans = || {
            stream.has(Marks::READS_PC)
                && indirect().any(|id| stream.flow(id) == Flow::Jump && !stream.is_return(id))
                && analysis.has_orphaned_code()
        };
        finding.is_opaque = references.has_computed_jump
            || (uses_pc_blindly && indirect().next().is_some())
            || may_reach_orphans();
        if finding.is_opaque {
            finding.facts.extend(self.partition.link_to_later_labels(unit));
        }
        holds_data
    }

    /// Data among the code can put a linear decoder out of step. A branch that can run and lands
    /// inside an instruction shows that, and the next round starts an instruction there.
    fn decode(&self, unit: &Unit, listing: &mut Listing) -> References {
        let mut boundaries = Vec::new();
        let mut round = 0;
        loop {
            round += 1;
            listing.decode(self.object, unit, &boundaries, &self.dispatcher.marks);
            let references = References::find(listing, unit, self.partition);
            if references.astray.is_empty() {
                return references;
            }

            let analysis = Analysis::new(&listing.stream, self.calls_in_mode_zero);
            let is_inside =
                |target: Address| target.is_dword_aligned() && unit.piece_at(target).is_some();
            // Padding hides no instruction, so even a branch that cannot run may ask for it to be decoded.
            let is_padding = |target| {
                unit.piece_at(target).is_some_and(|index| target >= listing.extents[index].end)
            };
            let hidden = references.astray.iter().filter(|&&(id, target)| {
                is_inside(target) && (is_padding(target) || analysis.can_run(id))
            });
            let known = boundaries.len();
            boundaries.extend(hidden.map(|&(_, target)| target));
            boundaries.sort_unstable();
            boundaries.dedup();
            if boundaries.len() == known
                || round >= MIN_DECODE_ROUNDS.max(DECODE_EFFORT / listing.stream.end().index())
            {
                return references;
            }
        }
    }

    fn known_failures(
        &self,
        unit: &Unit,
        listing: &Listing,
        analysis: &Analysis,
        references: &References,
    ) -> Vec<Failure> {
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

/// Returns whether the bare PC serves only prefetches, which it adds to `references`.
fn explain_bare_pcs(listing: &Listing, analysis: &Analysis, references: &mut References) -> bool {
    if references.bare_pcs.is_empty() || references.bare_pcs.len() > MAX_BARE_PCS {
        return references.bare_pcs.is_empty();
    }
    let is_explained = references.bare_pcs.iter().all(|&get_pc| {
        let Some(prefetches) = analysis.prefetches_from(get_pc) else { return false };
        references.list.extend(
            prefetches.into_iter().filter_map(|id| Reference::prefetch(listing, id, get_pc)),
        );
        true
    });
    references.list.sort_by_cached_key(|reference| reference.at);
    references.list.dedup_by_key(|reference| reference.at);
    is_explained
}
