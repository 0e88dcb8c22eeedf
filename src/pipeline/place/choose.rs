//! Chooses which units move, and finds trampolines for the others.

use super::space::Space;
use super::{BRANCH_SIZE, FORWARDER_SIZE, Homeless, NO_ROOM, has_forwarder, reaches};
use crate::address::Address;
use crate::options::{Options, Placement};
use crate::pipeline::finding::Finding;
use crate::pipeline::survey::Survey;
use crate::program::{Branch, Piece, ReferenceKind};

pub enum Choice {
    Stay(Vec<Address>),
    Move,
}

struct Chooser<'a> {
    survey: &'a Survey<'a>,
    space: Space,
    choices: Vec<Choice>,
    is_pinned: Vec<bool>,
    /// (target, source), where the source has no room for the distance to the new segment.
    tethers: Vec<(usize, usize)>,
}

/// One choice for each finding, and the end of the trampolines that open the new segment.
pub fn all(
    options: &Options,
    survey: &Survey,
    segment_start: Address,
) -> Result<(Vec<Choice>, Address), Vec<Homeless>> {
    let padding = survey.findings.iter().filter(|finding| !finding.is_pinned).flat_map(|finding| {
        let pieces = finding.unit.pieces.iter().enumerate();
        pieces.map(|(index, piece)| padding_start(finding, index)..piece.end)
    });
    let mut chooser =
        Chooser::new(survey, Space::new(options.branch_reach, segment_start, padding));
    let mut homeless = Vec::new();
    let (pinned, movable): (Vec<_>, Vec<_>) =
        (0..survey.findings.len()).partition(|&index| chooser.is_pinned[index]);
    let far_branches = |index: usize| {
        let is_far = |branch: &&Branch| !reaches(options.branch_reach, branch.at, branch.target);
        let finding = &survey.findings[index];
        // A shrunk reach makes old branches too long as well.
        let may_be_far = finding.has_new_branch || options.branch_reach < Options::FULL_REACH;
        finding.branches.iter().take_while(move |_| may_be_far).filter(is_far)
    };
    for &index in &movable {
        let finding = &survey.findings[index];
        let prefers_moving = match options.placement {
            Placement::Auto => finding.grows_in_loop,
            Placement::Trampoline => false,
            Placement::Inline => finding.grows(),
        };
        if prefers_moving || far_branches(index).next().is_some() {
            chooser.move_unit(index);
        }
    }
    // Pinned units have no other way out, so they choose first.
    for index in pinned {
        let unplaced = chooser
            .place_pinned(index)
            .into_iter()
            .chain(far_branches(index).map(|branch| branch.at));
        homeless.extend(unplaced.map(|address| Homeless { address, reason: NO_ROOM }));
    }
    movable.into_iter().for_each(|index| chooser.place_or_move(index));
    if homeless.is_empty() {
        Ok((chooser.choices, chooser.space.pool_end()))
    } else {
        Err(homeless)
    }
}

/// The start of what a piece gives up when it moves.
fn after_forwarder(piece: &Piece) -> Address {
    piece.start + if has_forwarder(piece) { FORWARDER_SIZE } else { 0 }
}

/// Where the padding begins that no code reaches and no symbol claims.
fn padding_start(finding: &Finding, index: usize) -> Address {
    let piece = &finding.unit.pieces[index];
    let claimed = (piece.start + piece.symbol_size.unwrap_or(0)).align_up(4);
    finding.extents[index].end.max(claimed).max(after_forwarder(piece)).min(piece.end)
}

impl<'a> Chooser<'a> {
    fn new(survey: &'a Survey<'a>, space: Space) -> Self {
        let (mut tethers, mut is_pinned) = (Vec::new(), Vec::new());
        for (source, finding) in survey.findings.iter().enumerate() {
            is_pinned.push(
                finding.is_pinned
                    || finding.unit.pieces.iter().any(|piece| after_forwarder(piece) > piece.end),
            );
            for reference in &finding.references {
                if matches!(&reference.kind, ReferenceKind::Idiom(idiom) if !idiom.reaches_far_ahead)
                {
                    tethers.extend(survey.owner(reference.target).map(|target| (target, source)));
                }
            }
        }
        // Tethers were gathered by source, in order.
        let mut pending: Vec<_> = (0..is_pinned.len()).filter(|&index| is_pinned[index]).collect();
        while let Some(source) = pending.pop() {
            let own = tethers[tethers.partition_point(|tether| tether.1 < source)..]
                .iter()
                .take_while(|tether| tether.1 == source);
            pending.extend(
                own.map(|tether| tether.0)
                    .filter(|&target| !std::mem::replace(&mut is_pinned[target], true)),
            );
        }
        tethers.sort_unstable();
        let choices = survey.findings.iter().map(|_| Choice::Stay(Vec::new())).collect();
        Chooser { survey, space, choices, is_pinned, tethers }
    }

    fn move_unit(&mut self, index: usize) {
        let mut pending = vec![index];
        while let Some(index) = pending.pop() {
            if matches!(std::mem::replace(&mut self.choices[index], Choice::Move), Choice::Move) {
                continue;
            }
            let finding = &self.survey.findings[index];
            for (number, piece) in finding.unit.pieces.iter().enumerate() {
                self.space.add(after_forwarder(piece)..padding_start(finding, number));
            }
            let later = &self.tethers[self.tethers.partition_point(|tether| tether.0 < index)..];
            pending
                .extend(later.iter().take_while(|tether| tether.0 == index).map(|tether| tether.1));
        }
    }

    /// Each site that grows, with the size of its trampoline.
    fn needs(&self, index: usize) -> impl Iterator<Item = (Address, u32)> + use<'a> {
        let growing = self.survey.findings[index].edits.iter().filter(|edit| edit.grows());
        growing.map(|edit| (edit.at, edit.size + BRANCH_SIZE))
    }

    fn place_or_move(&mut self, index: usize) {
        if matches!(self.choices[index], Choice::Move) {
            return;
        }
        let taken: Vec<_> = self
            .needs(index)
            .map_while(|(site, size)| Some((self.space.take(site, size)?, size)))
            .collect();
        if taken.len() == self.needs(index).count() {
            self.choices[index] =
                Choice::Stay(taken.into_iter().map(|(address, _)| address).collect());
        } else {
            taken.into_iter().rev().for_each(|(address, size)| self.space.give_back(address, size));
            self.move_unit(index);
        }
    }

    /// Returns the sites that found no room.
    fn place_pinned(&mut self, index: usize) -> Vec<Address> {
        let (mut trampolines, mut unplaced) = (Vec::new(), Vec::new());
        for (site, size) in self.needs(index) {
            let mut found = self.space.take(site, size);
            while found.is_none() && self.evict_neighbour(site) {
                found = self.space.take(site, size);
            }
            match found {
                Some(address) => trampolines.push(address),
                None => unplaced.push(site),
            }
        }
        self.choices[index] = Choice::Stay(trampolines);
        unplaced
    }

    /// Moves a unit within reach of `site`, only for the room that it leaves.
    fn evict_neighbour(&mut self, site: Address) -> bool {
        let can_move = |&index: &usize| {
            !self.is_pinned[index] && matches!(self.choices[index], Choice::Stay(_))
        };
        let neighbour = self.survey.owners.within(self.space.window(site)).find(can_move);
        neighbour.map(|index| self.move_unit(index)).is_some()
    }
}
