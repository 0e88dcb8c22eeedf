//! The one map from the input's addresses to the output's.

use super::body::BranchId;
use super::{Body, Layout, Place};
use crate::address::Address;
use crate::elf::{Descriptor, Kernel, LE, Symbol};
use crate::expand::{Fragment, Replacement};
use crate::patch::When;
use crate::program::{Function, InstId, Pointer, Prefetch, gaps};
use std::ops::Range;

/// A stub fits in one prefetch line.
const STUB_PREFETCH_LINES: u32 = 1;
/// The most that one prefetch instruction asks for.
const MAX_PREFETCH: i64 = 4096;

/// One function, as it has been placed.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    layout: &'a Layout<'a>,
    pub index: usize,
    pub function: &'a Function,
    pub fragment: &'a Fragment,
    /// `None` if it stays.
    pub body: Option<&'a Body>,
}

/// Where a replacement's code lies.
#[derive(Clone, Copy)]
pub enum Home {
    Site,
    Trampoline(Address),
    /// There was no room, and the site is a trap.
    Nowhere,
}

impl<'a> Placed<'a> {
    /// Where a jump to `id`, which lies in this function, now has to go.
    pub fn address(&self, id: InstId) -> Address {
        self.body.map_or_else(
            || self.layout.input.program.text.address(id),
            |body| body.base + body.offset_of(id),
        )
    }

    /// What a branch has to name to get to `target`.
    pub fn destination(&self, branch: BranchId, target: InstId) -> Address {
        let detour = self.body.and_then(|body| {
            let index = body.detours.binary_search_by_key(&branch, |detour| detour.0).ok()?;
            Some(body.base + body.hop_offset(body.detours[index].1))
        });
        detour.unwrap_or_else(|| self.address(target))
    }

    /// The branches of the input whose distance may have changed.
    pub fn stretched_branches(&self) -> impl Iterator<Item = (InstId, InstId)> + use<'a> {
        self.body
            .is_some_and(Body::is_stretched)
            .then(|| self.layout.input.old_branches(self.index))
            .into_iter()
            .flatten()
    }

    /// Those that apply, each with its index and the new address of its site.
    pub fn replacements(
        &self,
    ) -> impl Iterator<Item = (usize, &'a Replacement, Address, Home)> + use<'a> {
        let Placed { layout, fragment, .. } = *self;
        let mut homes = self.body.map(|body| (body.base, body.homes(fragment)));
        let mut outside = match &layout.places[self.index] {
            Place::Stays(trampolines) => trampolines.iter().peekable(),
            Place::Moves(_) => [].iter().peekable(),
        };
        fragment.replacements.iter().enumerate().filter_map(move |(index, it)| match &mut homes {
            Some((base, homes)) => {
                let (site, trampoline) = homes.next()?;
                Some((
                    index,
                    it,
                    *base + site,
                    trampoline.map_or(Home::Site, |offset| Home::Trampoline(*base + offset)),
                ))
            }
            None => layout.applies_in_place(it).then(|| {
                let home = outside
                    .next_if(|it| it.0 == index)
                    .map_or(Home::Site, |it| it.1.map_or(Home::Nowhere, Home::Trampoline));
                (index, it, layout.input.program.text.address(it.at), home)
            }),
        })
    }

    /// Where the trampoline of a replacement goes back to, unless the code ends with the site.
    pub fn way_back(&self, replacement: &Replacement, site: Address) -> Option<Address> {
        let is_last = self.body.is_none()
            && self.layout.input.program.text.bytes(replacement.end()).is_empty();
        (!is_last).then_some(site + u32::from(replacement.old_size))
    }

    /// Visits the runs of old bytes that are neither replaced nor left behind, with their new addresses.
    pub fn visit_copies<E>(
        &self,
        mut visit: impl FnMut(InstId, Address, &'a [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let text = &self.layout.input.program.text;
        let applied = self
            .fragment
            .replacements
            .iter()
            .filter(|it| self.body.is_some() || self.layout.applies_in_place(it));
        let mut replaced = applied.map(|it| it.at..it.end()).peekable();
        let mut stretch = |old: Range<InstId>, new: Option<Address>| {
            let inside = std::iter::from_fn(|| replaced.next_if(|it| it.start < old.end));
            gaps(old.clone(), inside).flat_map(|gap| text.parts(gap)).try_for_each(|(id, bytes)| {
                visit(
                    id,
                    new.map_or_else(|| text.address(id), |new| new + (id.0 - old.start.0)),
                    bytes,
                )
            })
        };
        let (span, Some(body)) = (&self.function.span, self.body) else {
            return stretch(self.function.span.clone(), None);
        };
        let (mut old, mut new) = (span.start, body.base);
        for splice in &body.splices {
            if old < splice.at {
                stretch(old..splice.at, Some(new))?;
            }
            (old, new) = (splice.end(), body.base + splice.offset + splice.size);
        }
        if old < span.end { stretch(old..span.end, Some(new)) } else { Ok(()) }
    }
}

impl<'a> Layout<'a> {
    pub fn placed(&'a self, index: usize) -> Placed<'a> {
        let body = match &self.places[index] {
            Place::Moves(body) => Some(body),
            Place::Stays(_) => None,
        };
        Placed {
            layout: self,
            index,
            function: &self.input.program.functions[index],
            fragment: &self.input.fragments[index],
            body,
        }
    }

    pub fn functions(&'a self) -> impl Iterator<Item = Placed<'a>> {
        (0..self.places.len()).map(|index| self.placed(index))
    }

    /// The functions that stay, and have trampolines elsewhere.
    pub fn with_outer_trampolines(&'a self) -> impl Iterator<Item = Placed<'a>> {
        self.functions()
            .filter(|it| matches!(&self.places[it.index], Place::Stays(list) if !list.is_empty()))
    }

    /// Whether a function that stays needs this replacement.
    pub(super) fn applies_in_place(&self, replacement: &Replacement) -> bool {
        replacement.when == When::Always
            || (replacement.when == When::AnythingMoves && self.anything_moves)
    }

    /// Whether any code lies elsewhere than the instruction that it comes from.
    pub fn is_rearranged(&self) -> bool {
        !self.stubs.is_empty()
            || self
                .places
                .iter()
                .any(|place| !matches!(place, Place::Stays(list) if list.is_empty()))
    }

    fn body_at(&self, id: InstId) -> Option<&Body> {
        match &self.places[self.input.program.function_at(id)?] {
            Place::Moves(body) => Some(body),
            Place::Stays(_) => None,
        }
    }

    /// Where a jump to `id` now has to go.
    pub fn address(&self, id: InstId) -> Address {
        self.body_at(id).map_or_else(
            || self.input.program.text.address(id),
            |body| body.base + body.offset_of(id),
        )
    }

    pub fn code_address(&self, old: Address) -> Address {
        self.input.program.text.id(old).map_or(old, |id| self.address(id))
    }

    pub fn value(&self, pointer: Pointer) -> Address {
        pointer.old.offset(
            pointer.follows.map_or(0, |id| self.address(id) - self.input.program.text.address(id)),
        )
    }

    /// What the loader must now store for a pointer to `old`.
    pub fn stored_pointer(&self, old: Address) -> Address {
        self.input.program.followed_by_pointers(old).map_or(old, |id| self.address(id))
    }

    /// A prefetch is only a hint, but one that must stay inside the image.
    pub fn prefetch_offset(&self, Prefetch { base, target }: Prefetch) -> i64 {
        let (object, new_base) = (self.input.object, self.value(base));
        let new_target = self.code_address(Address(target.0 & !3)) + (target.0 % 4) as u32;
        if (new_base, new_target) == (base.old, target) {
            return target - base.old;
        }
        let last = self.image.end.offset(-(object.image_end() - target).clamp(4, MAX_PREFETCH));
        (new_target - new_base)
            .min(last - new_base)
            .max(Address(0) - new_base)
            .clamp(-(1 << 23), (1 << 23) - 1)
    }

    /// By how much a section's address has changed.
    pub fn section_shift(&self, index: usize) -> u64 {
        let object = self.input.object;
        let (Some(text), Some(section)) = (object.code.last(), object.sections.get(index)) else {
            return 0;
        };
        match () {
            _ if index == text.index => self.image.text.start.0 - text.address.0,
            _ if section.sh_addr.get(LE) >= text.end().0 => self.image.push,
            _ => 0,
        }
    }

    /// The new extent of a symbol whose code has moved. It takes in an entry prefix and trampolines.
    pub fn moved_symbol(&self, symbol: &Symbol) -> Option<Range<Address>> {
        let program = self.input.program;
        let id = program
            .text
            .position(Address(symbol.st_value.get(LE)))
            .filter(|_| self.input.object.names_code(symbol))?;
        let body = self.body_at(id).filter(|_| program.data_within(id..id + 1).is_empty())?;
        let start = if id == body.span.start { 0 } else { body.offset_of(id) };
        let end = match symbol.st_size.get(LE) {
            0 => start,
            size => body
                .end_offset(
                    InstId(u64::from(id.0).saturating_add(size).min(u32::MAX.into()) as u32),
                )
                .max(start),
        };
        Some(body.base + start..body.base + end)
    }

    pub fn gains_prefix(&self, entry: Address) -> bool {
        self.prefixed.binary_search(&entry).is_ok()
    }

    pub fn has_stub(&self, entry: Address) -> bool {
        self.stubs.binary_search_by_key(&entry, |stub| stub.entry).is_ok()
    }

    /// Where the kernel now starts, and how many lines of code its launch prefetches.
    pub fn launch(&self, kernel: &Kernel) -> (Address, u32) {
        let lines = kernel.descriptor().prefetch_lines();
        if let Ok(index) = self.stubs.binary_search_by_key(&kernel.entry, |stub| stub.entry) {
            return (self.stubs[index].address, lines.min(STUB_PREFETCH_LINES));
        }
        let id = self.input.program.text.id(kernel.entry);
        let Some((id, body)) = id.and_then(|id| Some((id, self.body_at(id)?))) else {
            return (kernel.entry, lines);
        };
        let start = if id == body.span.start { 0 } else { body.offset_of(id) };
        // It prefetches the same instructions as before.
        let same = (body.end_offset(id + lines * Descriptor::PREFETCH_LINE).saturating_sub(start))
            .div_ceil(Descriptor::PREFETCH_LINE);
        let most = ((self.image.end - (body.base + start)) / i64::from(Descriptor::PREFETCH_LINE))
            .min(255) as u32;
        (body.base + start, if lines == 0 { 0 } else { same.max(lines).min(most) })
    }
}
