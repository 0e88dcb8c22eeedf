//! Islands carry a branch further than it reaches, by a chain of `s_branch`. That needs no register
//! and leaves SCC alone.

use super::body::{Body, BranchId, Hop, HopId};
use super::{BRANCH_SIZE, Input, reaches};
use crate::address::Address;
use crate::inst::{Inst, Op};
use crate::program::InstId;
use rustc_hash::{FxHashMap, FxHashSet};

/// Islands only grow, and each hop is chosen with slack, so a few rounds settle it.
const MAX_ROUNDS: usize = 32;

/// Where islands may go, about a quarter of the reach apart. With each point comes whether
/// execution could fall into the island.
pub fn choose_points(input: Input, index: usize) -> Vec<(InstId, bool)> {
    let (function, fragment) = (&input.program.functions[index], &input.fragments[index]);
    let (mut joined, mut replacements) =
        (fragment.inseparable.iter().peekable(), fragment.replacements.iter().peekable());
    let spacing = input.options.branch_reach / 4;
    let (mut points, mut weight, mut joined_until) = (Vec::new(), 0, InstId(0));
    let (mut clause_left, mut delay_left, mut at) = (0_u16, 0_u16, function.span.start);
    for run in &function.runs {
        weight += (run.start.0 - at.0.min(run.start.0)).min(spacing);
        at = run.start;
        while at < run.end {
            let (old, replacement) =
                (input.program.text.inst(at), replacements.next_if(|it| it.at <= at));
            let first = replacement.and_then(|it| Inst::decode(fragment.code(it))).unwrap_or(old);
            weight += replacement.map_or(old.size(), |it| {
                it.size + if it.grows() { u32::from(it.old_size) + BRANCH_SIZE } else { 0 }
            });
            at = replacement.map_or(at + old.size(), |it| it.end());
            while let Some(run) = joined.next_if(|run| run.start < at) {
                joined_until = joined_until.max(run.end);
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
            let due = match (delay_left, falls_in) {
                (1.., _) => spacing + spacing / 2,
                (0, true) => spacing,
                (0, false) => spacing / 2,
            };
            if weight >= due && clause_left == 0 && joined_until <= at && at < function.span.end {
                points.push((at, falls_in));
                weight = 0;
            }
        }
    }
    points
}

/// Every branch of the body, with its offset and its target.
fn branches(input: Input, index: usize, body: &Body) -> Vec<(BranchId, u32, InstId)> {
    let fragment = &input.fragments[index];
    let starts: Vec<_> =
        body.homes(fragment).map(|(site, trampoline)| trampoline.unwrap_or(site)).collect();
    let new = fragment.branches().map(|(it, offset, target)| {
        ((fragment.replacements[it].at, offset), starts[it] + offset, target)
    });
    input
        .old_branches(index)
        .map(|(at, target)| ((at, 0), body.offset_of(at), target))
        .chain(new)
        .collect()
}

/// Sends each branch that is out of reach through hops. Returns whether all could be.
pub fn route(input: Input, index: usize, body: &mut Body) -> bool {
    let mut router =
        Router { reach: input.options.branch_reach, body, known: FxHashMap::default() };
    let mut detours = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let branches = branches(input, index, router.body);
        detours.resize(branches.len(), None);
        // Chains merge, and what lies beyond a hop needs to be followed only once.
        let (mut followed, mut is_settled) = (FxHashSet::default(), true);
        for (&(_, from, target), detour) in branches.iter().zip(&mut detours) {
            match router.follow(from, target, detour, &mut followed) {
                Some(was_right) => is_settled &= was_right,
                None => return false,
            }
        }
        router.body.assign_offsets();
        if is_settled {
            body.detours = branches
                .iter()
                .zip(detours)
                .filter_map(|(branch, hop)| Some((branch.0, hop?)))
                .collect();
            body.detours.sort_by_key(|detour| detour.0);
            return true;
        }
    }
    false
}

struct Router<'a> {
    reach: u32,
    body: &'a mut Body,
    /// Branches to one target share their hops: the index, by island and target.
    known: FxHashMap<(usize, InstId), usize>,
}

impl Router<'_> {
    /// Mends the chain from one branch. Returns whether it was right already.
    fn follow(
        &mut self,
        mut from: u32,
        target: InstId,
        first: &mut Option<HopId>,
        followed: &mut FxHashSet<HopId>,
    ) -> Option<bool> {
        let (mut previous, mut was_right) = (None::<HopId>, true);
        loop {
            let next =
                previous.map_or(*first, |hop| self.body.islands[hop.island].hops[hop.index].next);
            let to = next.map_or(self.body.offset_of(target), |hop| self.body.hop_offset(hop));
            let hop = if reaches(self.reach, Address(from.into()), Address(to.into())) {
                let Some(hop) = next else { return Some(was_right) };
                hop
            } else {
                was_right = false;
                self.hop_toward(from, previous, target)?
            };
            *previous.map_or(&mut *first, |last| {
                &mut self.body.islands[last.island].hops[last.index].next
            }) = Some(hop);
            if !followed.insert(hop) {
                return Some(was_right);
            }
            (from, previous) = (self.body.hop_offset(hop), Some(hop));
        }
    }

    /// A hop in the furthest island that `from` reaches with room to spare, or else in the nearest.
    fn hop_toward(&mut self, from: u32, previous: Option<HopId>, target: InstId) -> Option<HopId> {
        let (islands, stride) = (&self.body.islands, self.reach - self.reach / 4);
        let islands_before =
            |offset: u32| islands.partition_point(|island| island.offset <= offset);
        let goal = islands_before(self.body.offset_of(target));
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
        let hops = &mut self.body.islands[island].hops;
        let index = *self.known.entry((island, target)).or_insert_with(|| {
            hops.push(Hop { target, next: None });
            hops.len() - 1
        });
        Some(HopId { island, index })
    }
}
