//! Hands out addresses, first to what has the least choice: the trampolines of pinned functions,
//! then functions whose old addresses are still in use, then all the rest.

use super::room::Room;
use super::slide::{self, Assignment, Item};
use super::space::Space;
use super::{
    BRANCH_SIZE, Body, FAR_JUMP_SIZE, Input, Layout, Place, SHORT_FAR_JUMP_SIZE, STUB_SIZE, Stub,
    Unplaced, Veneer, reaches, short_distance,
};
use crate::address::Address;
use crate::elf::Descriptor;
use crate::error::Reason;
use crate::expand::Fixup;
use crate::options::Options;
use crate::program::{InstId, gaps};
use std::ops::Range;

const NO_ROOM_FOR_VENEER: Reason = Reason::recompile(
    "this address is taken, and there is no room near it for a jump to where its function has to move",
);

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// It has not given up its old bytes.
    Held,
    /// It may go anywhere.
    Loose,
    /// It may go anywhere, but not stay as it is, since veneers lie in its old bytes.
    Evicted,
    /// Its body has an address.
    Settled,
}

struct Assigner<'a> {
    layout: Layout<'a>,
    input: Input<'a>,
    bodies: Vec<Result<Body, Reason>>,
    states: Vec<Progress>,
    trampolines: Vec<Vec<(usize, Option<Address>)>>,
    space: Space,
    /// The end of what a second section holds so far, if there may be one.
    annex: Option<Address>,
}

pub fn all<'a>(
    layout: Layout<'a>,
    bodies: Vec<Result<Body, Reason>>,
    unprefixed: Vec<Address>,
) -> Layout<'a> {
    let (input, room) = (layout.input, Room::new(layout.input));
    let (program, count) = (input.program, bodies.len());
    let is_held = |index: usize| {
        let function = &program.functions[index];
        bodies[index].is_err()
            || !function.rare().anchors.is_empty()
            || !program.data_within(function.span.clone()).is_empty()
            || program.text.parts(function.span.clone()).count() > 1
    };
    let states: Vec<_> = (0..count)
        .map(|index| if is_held(index) { Progress::Held } else { Progress::Loose })
        .collect();
    let held: Vec<_> = (0..count).filter(|&index| states[index] == Progress::Held).collect();
    let space = Space::new(input.object.code.iter().map(|section| section.address).collect());
    let mut assigner = Assigner {
        layout,
        input,
        bodies,
        states,
        trampolines: vec![Vec::new(); count],
        space,
        annex: room.annex(),
    };

    let mut kept: Vec<_> = held
        .iter()
        .map(|&index| footprint(input, index))
        .chain(program.data.iter().cloned())
        .collect();
    kept.sort_by_key(|range| range.start);
    let is_end_reached = kept.iter().any(|range| range.end > program.text.end());
    gaps(InstId(0)..program.text.end(), kept.into_iter()).for_each(|gap| assigner.free(gap));
    assigner
        .space
        .add(room.beyond_text().start + if is_end_reached { 4 } else { 0 }..room.beyond_text().end);

    let (pinned, anchored): (Vec<_>, Vec<_>) =
        held.iter().partition(|&&index| assigner.bodies[index].is_err());
    pinned.into_iter().for_each(|index| assigner.place_pinned(index));
    anchored.into_iter().for_each(|index| assigner.place_anchored(index));
    let can_lift = room.can_lift && held.is_empty() && program.data.is_empty();
    assigner.place_loose(room, can_lift, unprefixed)
}

/// A function's old bytes, and a word to stop at if it runs off their end.
fn footprint(input: Input, index: usize) -> Range<InstId> {
    let function = &input.program.functions[index];
    function.span.start..function.span.end + if function.runs_off() { 4 } else { 0 }
}

impl Input<'_> {
    pub(super) fn has_far_branch(self, index: usize) -> bool {
        let (text, fragment, reach) =
            (&self.program.text, &self.fragments[index], self.options.branch_reach);
        let new = fragment
            .branches()
            .map(|(it, offset, target)| (fragment.replacements[it].at + offset, target));
        // A shrunk reach makes old branches too long as well.
        let old = (reach < Options::FULL_REACH).then(|| self.old_branches(index));
        new.chain(old.into_iter().flatten())
            .any(|(at, target)| !reaches(reach, text.address(at), text.address(target)))
    }
}

impl Layout<'_> {
    /// Whether the function's new code does not fit in its old bytes.
    pub(super) fn is_too_tight(&self, index: usize) -> bool {
        let mut replacements = self.input.fragments[index].replacements.iter();
        replacements.any(|it| it.grows() && self.applies_in_place(it))
            || self.input.has_far_branch(index)
    }
}

impl<'a> Assigner<'a> {
    fn free(&mut self, range: Range<InstId>) {
        let text = &self.input.program.text;
        for (id, bytes) in text.parts(range) {
            self.space.add(text.address(id)..text.address(id) + bytes.len() as u32);
        }
    }

    /// Where code must lie for a branch to get there from `address`, and for one to get back.
    fn window(&self, address: Address, allowance: u32) -> Range<Address> {
        let reach = self.input.options.branch_reach.saturating_sub(allowance + BRANCH_SIZE);
        Address(address.0.saturating_sub(reach.into()))..address + reach
    }

    /// Each replacement that cannot stand at its site, with the size and the window of its trampoline.
    fn needs(&self, index: usize) -> Vec<(usize, u32, Range<Address>)> {
        let (text, fragment) = (&self.input.program.text, &self.input.fragments[index]);
        let applied = fragment
            .replacements
            .iter()
            .enumerate()
            .filter(|it| self.layout.applies_in_place(it.1));
        let need = applied.filter_map(|(number, replacement)| {
            let site = text.address(replacement.at);
            let (mut window, mut fits) =
                (self.window(site, replacement.old_size.into()), !replacement.grows());
            for (offset, fixup) in fragment.fixups(number) {
                let Fixup::Branch(target) = fixup else { continue };
                let near = self.window(text.address(target), 0);
                window = window.start.max(near.start)..window.end.min(near.end);
                fits &=
                    reaches(self.input.options.branch_reach, site + offset, text.address(target));
            }
            (!fits).then_some((number, replacement.size + BRANCH_SIZE, window))
        });
        need.collect()
    }

    /// After the function if possible, which leaves the space of its neighbours in one piece.
    fn take_near(&mut self, index: usize, window: &Range<Address>, size: u32) -> Option<Address> {
        let start = self.input.program.text.address(self.input.program.functions[index].span.start);
        self.space
            .take_in(window.start.max(start)..window.end, size)
            .or_else(|| self.space.take_in(window.clone(), size))
    }

    fn place_pinned(&mut self, index: usize) {
        for (number, size, window) in self.needs(index) {
            let mut found = self.take_near(index, &window, size);
            while found.is_none() && self.evict_one_in(&window) {
                found = self.take_near(index, &window, size);
            }
            if let Some(annex) = self.annex.as_mut().filter(|end| {
                found.is_none() && window.start <= **end && **end + size <= window.end
            }) {
                found = Some(std::mem::replace(annex, *annex + size));
            }
            if let (None, Err(reason)) = (found, &self.bodies[index]) {
                let replacement = &self.input.fragments[index].replacements[number];
                self.layout.unplaced.push(Unplaced { site: replacement.site(), reason: *reason });
            }
            self.trampolines[index].push((number, found));
        }
    }

    /// Moves a function only for the room that it leaves.
    fn evict_one_in(&mut self, window: &Range<Address>) -> bool {
        let (text, functions) = (&self.input.program.text, &self.input.program.functions);
        let first = functions.partition_point(|it| text.address(it.span.end) <= window.start);
        let mut near = (first..functions.len())
            .take_while(|&it| text.address(functions[it].span.start) < window.end);
        let Some(index) =
            near.find(|&it| self.states[it] == Progress::Held && self.bodies[it].is_ok())
        else {
            return false;
        };
        self.release(index);
        self.add_veneers(index);
        true
    }

    fn place_anchored(&mut self, index: usize) {
        if self.states[index] != Progress::Held
            || !self.layout.is_too_tight(index)
            || self.stays_with_trampolines(index)
        {
            return;
        }
        self.release(index);
        let function = &self.input.program.functions[index];
        let (start, anchors) =
            (self.input.program.text.address(function.span.start), &function.rare().anchors);
        if let Ok(body) = &mut self.bodies[index]
            && anchors
                .iter()
                .all(|&anchor| body.offset_of(anchor) == anchor.0 - function.span.start.0)
            && self.space.take_at(start, body.size)
        {
            (body.base, self.states[index]) = (start, Progress::Settled);
        } else {
            self.add_veneers(index);
        }
    }

    fn stays_with_trampolines(&mut self, index: usize) -> bool {
        let is_inline = self.bodies[index].as_ref().is_ok_and(|body| !body.has_trampolines);
        if is_inline || self.input.has_far_branch(index) {
            return false;
        }
        let needs = self.needs(index);
        let taken: Vec<_> = needs
            .iter()
            .map_while(|(_, size, window)| self.take_near(index, window, *size))
            .collect();
        if taken.len() < needs.len() {
            taken
                .into_iter()
                .zip(needs)
                .for_each(|(start, need)| self.space.add(start..start + need.1));
            return false;
        }
        self.trampolines[index] =
            needs.iter().zip(taken).map(|(need, start)| (need.0, Some(start))).collect();
        true
    }

    fn release(&mut self, index: usize) {
        let (program, span) =
            (self.input.program, self.input.program.functions[index].span.clone());
        gaps(span.clone(), program.data_within(span).iter().cloned())
            .for_each(|gap| self.free(gap));
        self.states[index] = Progress::Evicted;
    }

    fn add_veneers(&mut self, index: usize) {
        let (text, anchors) =
            (&self.input.program.text, &self.input.program.functions[index].rare().anchors);
        anchors
            .iter()
            .for_each(|&anchor| _ = self.space.take_at(text.address(anchor), BRANCH_SIZE));
        let in_place: Vec<_> = anchors
            .iter()
            .map(|&it| {
                let old = text.address(it);
                let fits = |size: &u32| self.space.take_at(old + BRANCH_SIZE, size - BRANCH_SIZE);
                Some((old, [FAR_JUMP_SIZE, SHORT_FAR_JUMP_SIZE].into_iter().find(fits)?))
            })
            .collect();
        for ((&anchor, &pair), in_place) in
            anchors.iter().zip(&self.input.fragments[index].veneer_pairs).zip(in_place)
        {
            let window = self.window(text.address(anchor), 0);
            let far = in_place
                .or_else(|| Some((self.take_near(index, &window, FAR_JUMP_SIZE)?, FAR_JUMP_SIZE)));
            self.layout.veneers.push(Veneer { anchor, pair, far });
        }
    }

    fn place_loose(
        mut self,
        room: Room,
        can_lift: bool,
        mut unprefixed: Vec<Address>,
    ) -> Layout<'a> {
        let (input, text) = (self.input, &self.input.program.text);
        let is_loose =
            |index: usize| matches!(self.states[index], Progress::Loose | Progress::Evicted);
        let has_prefix = |index: usize| {
            self.states[index] != Progress::Held
                && self.bodies[index].as_ref().is_ok_and(Body::has_prefix)
        };
        unprefixed.retain(|&entry| {
            input.program.function_of(entry).is_none_or(|it| {
                !has_prefix(it) || text.address(input.program.functions[it].span.start) != entry
            })
        });
        let loose: Vec<_> = (0..self.bodies.len()).filter(|&index| is_loose(index)).collect();
        let functions = loose.iter().filter_map(|&index| {
            let (body, old) = (self.bodies[index].as_ref().ok()?, footprint(input, index));
            let can_stay =
                self.states[index] == Progress::Loose && !self.layout.is_too_tight(index);
            let unchanged_size = can_stay.then_some(old.end.0 - old.start.0);
            Some(Item {
                old: Some(text.address(old.start)),
                unchanged_size,
                size: body.size,
                alignment: body.alignment,
            })
        });
        let stub = Item {
            old: None,
            unchanged_size: None,
            size: STUB_SIZE,
            alignment: Descriptor::ENTRY_ALIGNMENT,
        };
        let items: Vec<_> = functions.chain(unprefixed.iter().map(|_| stub)).collect();

        let mut slots = slide::fit(self.space.holes(), &items);
        let is_lifted = can_lift && slots.contains(&Assignment::None);
        if is_lifted {
            slots = slide::fit(vec![room.lifted()], &items);
        }
        let (mut used, mut starts) = (self.space.used, Vec::with_capacity(items.len()));
        for (slot, item) in slots.into_iter().zip(&items) {
            starts.push(match slot {
                Assignment::Unchanged => None,
                Assignment::At(start) => {
                    used = used.max(start + item.size);
                    Some(start)
                }
                Assignment::None => self.annex.as_mut().map(|end| {
                    let start = item.first_start_from(*end);
                    *end = start + item.size;
                    start
                }),
            });
        }
        let stubs = unprefixed.into_iter().zip(starts.split_off(loose.len()));
        self.layout.stubs =
            stubs.filter_map(|(entry, address)| Some(Stub { entry, address: address? })).collect();
        for (index, start) in loose.into_iter().zip(starts) {
            if let (Ok(body), Some(start)) = (&mut self.bodies[index], start) {
                (body.base, self.states[index]) = (start, Progress::Settled);
            }
        }
        self.layout.image = room.image(is_lifted, used, self.annex);
        self.finish()
    }

    fn finish(self) -> Layout<'a> {
        let Assigner { mut layout, input, bodies, states, trampolines, .. } = self;
        let place = |((body, state), trampolines)| match (body, state) {
            (Ok(body), Progress::Settled) => Place::Moves(body),
            _ => Place::Stays(trampolines),
        };
        layout.places = bodies.into_iter().zip(states).zip(trampolines).map(place).collect();
        let mut veneers = std::mem::take(&mut layout.veneers);
        for Veneer { anchor, far, .. } in &mut veneers {
            let (old, new) = (input.program.text.address(*anchor), layout.address(*anchor));
            let is_near = reaches(input.options.branch_reach, old, new);
            *far = far.filter(|&(start, size)| {
                !is_near && (size == FAR_JUMP_SIZE || short_distance(start, new).is_some())
            });
            if !is_near && far.is_none() {
                layout.unplaced.push(Unplaced { site: *anchor, reason: NO_ROOM_FOR_VENEER });
            }
        }
        layout.veneers = veneers;
        layout.unplaced.sort_by_key(|it| it.site);
        layout
    }
}
