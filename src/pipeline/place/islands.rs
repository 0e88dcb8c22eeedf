//! Islands carry a branch further than it reaches, by a chain of `s_branch`. That needs no register
//! and leaves SCC alone.

use super::moved::{Hop, HopId, Moved};
use super::{BRANCH_SIZE, reaches};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::inst::{Inst, Op, Shape};
use crate::pipeline::finding::Finding;
use crate::program::ReferenceKind;
use rustc_hash::{FxHashMap, FxHashSet};

/// Islands only grow, and each hop is chosen with slack, so a few rounds settle it.
const MAX_ROUNDS: usize = 32;

/// Where islands may go, about a quarter of the reach apart, and one at the unit's end.
/// With each address comes whether execution could fall into the island.
pub fn choose_points(reach: u32, object: &CodeObject, finding: &Finding) -> Vec<(Address, bool)> {
    let spacing = reach / 4;
    let idioms = finding.references.iter().filter_map(|reference| match &reference.kind {
        ReferenceKind::Idiom(idiom) => Some(reference.at..idiom.last + 4),
        _ => None,
    });
    let mut spans: Vec<_> = idioms.chain(finding.inseparable.iter().cloned()).collect();
    spans.sort_by_cached_key(|span| span.start);
    let (mut spans, mut edits) = (spans.into_iter().peekable(), finding.edits.iter().peekable());

    let (mut points, mut weight, mut joined_until) = (Vec::new(), 0, Address(0));
    let (mut clause_left, mut delay_left) = (0_u16, 0_u16);
    for (index, extent) in finding.extents.iter().enumerate() {
        let mut address = extent.start;
        while address < extent.end {
            let old = Inst::decode(object.code_at(address))
                .filter(|inst| address + inst.size() <= extent.end);
            let old = old.unwrap_or(Inst::with_shape(&[0; 16], Shape::UNKNOWN));
            let edit = edits.next_if(|edit| edit.at <= address);
            let first = edit.and_then(|edit| Inst::decode(finding.code(edit))).unwrap_or(old);
            weight += edit.map_or(old.size(), |edit| edit.size + 2 * BRANCH_SIZE);
            address = edit.map_or(address + old.size(), |edit| edit.old_end());
            while let Some(span) = spans.next_if(|span| span.start < address) {
                joined_until = joined_until.max(span.end);
            }
            clause_left = if first.op() == Op::S_CLAUSE {
                (first.simm16() & 63) + 1
            } else {
                clause_left.saturating_sub(1)
            };
            delay_left = if first.op() == Op::S_DELAY_ALU {
                (first.simm16() >> 4 & 7) + 1
            } else {
                delay_left.saturating_sub(1)
            };

            let falls_in = first.info().flow.continues();
            // A misaimed delay hint costs only time, so it gives way before an island comes too late.
            let due = if delay_left != 0 {
                spacing + spacing / 2
            } else if falls_in {
                spacing
            } else {
                spacing / 2
            };
            let is_last = address >= extent.end && index + 1 == finding.extents.len();
            if is_last || (weight >= due && clause_left == 0 && joined_until <= address) {
                points.push((address, falls_in));
                weight = 0;
            }
        }
    }
    points
}

/// Sends each branch that is out of reach through hops. Fails with the address of one that cannot be.
pub fn route(reach: u32, finding: &Finding, moved: &mut Moved) -> Result<(), Address> {
    let branches = &finding.branches;
    let mut router = Router { reach, moved, known: FxHashMap::default() };
    let (mut detours, mut unsettled) = (vec![None; branches.len()], None);
    for _ in 0..MAX_ROUNDS {
        unsettled = None;
        // Chains merge, and what lies beyond a hop needs to be followed only once.
        let mut followed = FxHashSet::default();
        for (branch, detour) in branches.iter().zip(&mut detours) {
            let (mut from, mut previous) = (router.moved.new_address(branch.at), None::<HopId>);
            loop {
                let next = previous
                    .map_or(*detour, |hop| router.moved.islands[hop.island].hops[hop.index].next);
                let destination = next.map_or(router.moved.new_address(branch.target), |hop| {
                    router.moved.hop_address(hop)
                });
                let hop = if reaches(reach, from, destination) {
                    let Some(hop) = next else { break };
                    hop
                } else {
                    unsettled = Some(branch.at);
                    router.hop_toward(from, previous, branch.target).ok_or(branch.at)?
                };
                *previous.map_or(&mut *detour, |last| {
                    &mut router.moved.islands[last.island].hops[last.index].next
                }) = Some(hop);
                if !followed.insert((hop.island, hop.index)) {
                    break;
                }
                (from, previous) = (router.moved.hop_address(hop), Some(hop));
            }
        }
        router.moved.assign_offsets(finding);
        if unsettled.is_none() {
            break;
        }
    }
    moved.detours =
        branches.iter().zip(detours).filter_map(|(branch, hop)| Some((branch.at, hop?))).collect();
    unsettled.map_or(Ok(()), Err)
}

struct Router<'a> {
    reach: u32,
    moved: &'a mut Moved,
    /// Branches to one target share their hops: the index, by island and target.
    known: FxHashMap<(usize, Address), usize>,
}

impl Router<'_> {
    /// A hop in the furthest island that `from` reaches with room to spare, or else in the nearest.
    fn hop_toward(
        &mut self,
        from: Address,
        previous: Option<HopId>,
        target: Address,
    ) -> Option<HopId> {
        let (islands, stride) = (&self.moved.islands, self.reach - self.reach / 4);
        let islands_before =
            |offset: u32| islands.partition_point(|island| island.offset <= offset);
        let from = (from - self.moved.base) as u32;
        let goal = islands_before(self.moved.new_offset(target));
        // Only islands strictly on the way count, so that no chain can loop.
        let (behind, ahead) = previous
            .map_or((islands_before(from), islands_before(from)), |hop| {
                (hop.island, hop.island + 1)
            });
        let island = if ahead < goal {
            islands_before(from.saturating_add(stride)).saturating_sub(1).clamp(ahead, goal - 1)
        } else if goal < behind {
            islands_before(from.saturating_sub(stride)).clamp(goal, behind - 1)
        } else {
            return None;
        };
        let hops = &mut self.moved.islands[island].hops;
        let index = *self.known.entry((island, target)).or_insert_with(|| {
            hops.push(Hop { target, next: None });
            hops.len() - 1
        });
        Some(HopId { island, index })
    }
}
