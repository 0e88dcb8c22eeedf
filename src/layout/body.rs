//! The form of a function that may move: its old bytes in the old order, with splices wherever a
//! size changes. All positions in it count from its start, so it fits at any address.

use super::{BRANCH_SIZE, Input, islands};
use crate::address::Address;
use crate::elf::Descriptor;
use crate::error::Reason;
use crate::expand::{Fragment, Replacement};
use crate::inst::{Flow, Op};
use crate::options::Placement;
use crate::program::{Entry, Function, InstId, Marks, Text, gaps};
use crate::rules::entry_prefix;
use std::ops::Range;

const PINNED: Reason = Reason::recompile(
    "the function cannot move, because it holds data or computes with its own address, \
     and there is no room for a trampoline within a branch's reach",
);
const TOO_MANY_LONG_BRANCHES: Reason = Reason::recompile(
    "too many long branches cross one point of the function for islands to carry them",
);

pub struct Body {
    pub base: Address,
    pub size: u32,
    pub span: Range<InstId>,
    pub splices: Vec<Splice>,
    pub islands: Vec<Island>,
    /// Each branch that cannot reach its target, and where it goes instead. Sorted.
    pub detours: Vec<(BranchId, HopId)>,
    /// Whether the fixes that grow are in islands, not in line.
    pub has_trampolines: bool,
    /// The old address and the new must agree modulo this.
    pub(super) alignment: u32,
}

/// Matrix code has one for every 50 bytes, so it is kept small.
#[derive(Clone, Copy)]
pub struct Splice {
    pub at: InstId,
    pub offset: u32,
    pub size: u32,
    /// The old size in dwords, and below it the index in `KINDS`.
    old_size_and_kind: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpliceKind {
    Replacement,
    /// The next of the body's islands.
    Island,
    Prefix,
    /// As many of these as keep the next instruction, where a kernel starts, aligned.
    Padding(Op),
    /// An `s_code_end` for bytes that are left behind.
    Stop,
}

const KINDS: [SpliceKind; 6] = {
    use SpliceKind::*;
    [Replacement, Island, Prefix, Padding(Op::S_NOP), Padding(Op::S_CODE_END), Stop]
};
const KIND_BITS: u32 = 3;

/// Code that normal flow passes over: a branch past it if need be, then hops, then trampolines.
#[derive(Default)]
pub struct Island {
    pub offset: u32,
    pub is_fallen_into: bool,
    pub hops: Vec<Hop>,
    /// The size of each, with its branch back.
    trampolines: Vec<u32>,
}

/// An `s_branch` on the way to `target`.
pub struct Hop {
    pub target: InstId,
    pub next: Option<HopId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HopId {
    pub island: usize,
    pub index: usize,
}

/// A branch of the input, or the start of a replacement and a branch's offset in it.
pub type BranchId = (InstId, u32);

impl Island {
    /// An island that stays empty costs nothing.
    pub fn has_jump_over(&self) -> bool {
        self.is_fallen_into && !(self.hops.is_empty() && self.trampolines.is_empty())
    }

    pub fn hop_offset(&self, index: usize) -> u32 {
        self.offset + BRANCH_SIZE * (u32::from(self.has_jump_over()) + index as u32)
    }

    fn trampoline_offsets(&self) -> impl Iterator<Item = u32> {
        let first = self.hop_offset(self.hops.len());
        self.trampolines
            .iter()
            .scan(first, |offset, size| Some(std::mem::replace(offset, *offset + size)))
    }
}

impl Splice {
    pub fn new(old: Range<InstId>, size: u32, kind: SpliceKind) -> Splice {
        let index = KINDS.iter().take_while(|&&it| it != kind).count() as u32;
        let old_size_and_kind = ((old.end.0 - old.start.0) / 4) << KIND_BITS | index;
        Splice { at: old.start, offset: 0, size, old_size_and_kind }
    }

    pub fn kind(&self) -> SpliceKind {
        KINDS[(self.old_size_and_kind % (1 << KIND_BITS)) as usize]
    }

    /// 0 for what is put in before the instruction.
    pub fn old_size(&self) -> u32 {
        4 * (self.old_size_and_kind >> KIND_BITS)
    }

    pub fn end(&self) -> InstId {
        self.at + self.old_size()
    }

    /// For an instruction from this splice on, and before the next.
    fn offset_of(&self, id: InstId) -> u32 {
        id.0.checked_sub(self.end().0).map_or(self.offset, |past| self.offset + self.size + past)
    }
}

impl Body {
    /// Fails with the reason why the function has to stay.
    pub(super) fn new(input: Input, index: usize, unprefixed: &[Address]) -> Result<Body, Reason> {
        let (text, function, fragment) =
            (&input.program.text, &input.program.functions[index], &input.fragments[index]);
        if fragment.is_pinned {
            return Err(PINNED);
        }
        let is_inline = match input.options.placement {
            Placement::Auto => fragment.grows_in_loop,
            Placement::Trampoline => false,
            Placement::Inline => true,
        };
        let (span, is_kernel) =
            (function.span.clone(), function.entries.iter().any(|entry| entry.1 == Entry::Kernel));
        let mut body = Body {
            base: Address(0),
            size: 0,
            span: span.clone(),
            splices: Vec::new(),
            islands: Vec::new(),
            detours: Vec::new(),
            has_trampolines: !is_inline && fragment.grows(),
            alignment: if is_kernel { Descriptor::ENTRY_ALIGNMENT } else { 4 },
        };
        let growing = || fragment.replacements.iter().filter(|it| it.grows());
        let inline = growing().filter(|it| is_inline || !it.is_fix());
        body.splices.reserve_exact(inline.clone().count() + 1);
        body.splices.extend(
            inline.map(|it| Splice::new(it.at..it.end(), it.size, SpliceKind::Replacement)),
        );
        if is_inline
            && fragment.grows()
            && unprefixed.binary_search(&text.address(span.start)).is_ok()
        {
            body.splices.push(Splice::new(
                span.start..span.start,
                entry_prefix::SIZE,
                SpliceKind::Prefix,
            ));
        }
        body.leave_gaps(input, function);

        let added = growing().map(|it| u64::from(it.size + BRANCH_SIZE)).sum::<u64>();
        let most = u64::from(span.end.0 - span.start.0)
            + added
            + function.entries.len() as u64 * u64::from(body.alignment);
        let is_long = most + 64 >= input.options.branch_reach.into();
        let is_changed = added != 0 || !body.splices.is_empty() || input.has_far_branch(index);
        if is_changed && (is_long || body.has_trampolines) {
            let points = if is_long { islands::choose_points(input, index) } else { Vec::new() };
            body.add_islands(fragment, points);
        }
        body.splices.sort_by_key(|splice| (splice.at, splice.old_size()));
        body.assign_offsets();
        if is_changed && is_long && !islands::route(input, index, &mut body) {
            return Err(TOO_MANY_LONG_BRANCHES);
        }
        Ok(body)
    }

    /// Adds splices for what does not move along, and for the padding before each later kernel.
    fn leave_gaps(&mut self, input: Input, function: &Function) {
        let (text, span) = (&input.program.text, &function.span);
        let later_kernels = function
            .entries
            .iter()
            .filter(|entry| entry.1 == Entry::Kernel && entry.0 != span.start);
        for &(entry, _) in later_kernels {
            let runs = &function.runs[..function.runs.partition_point(|run| run.start < entry)];
            let (start, fill) = match runs.last() {
                Some(run) if run.end < entry => (run.end, Op::S_CODE_END),
                _ => (start_of_nops(text, function, entry), Op::S_NOP),
            };
            self.splices.push(Splice::new(start..entry, 0, SpliceKind::Padding(fill)));
        }
        for gap in gaps(span.clone(), function.runs.iter().cloned()) {
            let size = gap.end.0 - gap.start.0;
            let stays = size >= input.options.branch_reach / 4
                || text.bytes(gap.start).len() < size as usize
                || !input.program.data_within(gap.clone()).is_empty();
            let is_padding = gap.end != span.end
                && function.entries.binary_search(&(gap.end, Entry::Kernel)).is_ok();
            self.splices
                .extend((stays && !is_padding).then(|| Splice::new(gap, 4, SpliceKind::Stop)));
        }
        if function.runs_off() {
            self.splices.push(Splice::new(span.end..span.end + 4, 4, SpliceKind::Stop));
        }
    }

    /// One at each point that lies clear of the other splices, and one at the end.
    fn add_islands(&mut self, fragment: &Fragment, mut points: Vec<(InstId, bool)>) {
        let mut paddings: Vec<_> =
            self.splices.iter().filter(|it| matches!(it.kind(), SpliceKind::Padding(_))).collect();
        paddings.sort_by_key(|padding| padding.at);
        points.retain(|point| {
            paddings
                .get(paddings.partition_point(|it| it.end() < point.0))
                .is_none_or(|it| point.0 < it.at)
        });
        let has_stop = self.splices.last().is_some_and(|last| last.at == self.span.end);
        points.push((self.span.end + if has_stop { 4 } else { 0 }, false));
        let has_trampolines = self.has_trampolines;
        let mut waiting = fragment
            .replacements
            .iter()
            .filter(|it| has_trampolines && is_fix_that_grows(it))
            .peekable();
        for (at, is_fallen_into) in points {
            let trampolines = std::iter::from_fn(|| waiting.next_if(|it| it.at < at))
                .map(|it| it.size + BRANCH_SIZE);
            self.splices.push(Splice::new(at..at, 0, SpliceKind::Island));
            self.islands.push(Island {
                is_fallen_into,
                trampolines: trampolines.collect(),
                ..Island::default()
            });
        }
    }

    pub(super) fn assign_offsets(&mut self) {
        let (mut offset, mut from) = (0_u32, self.span.start);
        let mut islands = self.islands.iter_mut();
        for splice in &mut self.splices {
            splice.offset = offset.saturating_add(splice.at.0 - from.0);
            match splice.kind() {
                SpliceKind::Padding(_) => {
                    splice.size = (splice.end().0 - self.span.start.0).wrapping_sub(splice.offset)
                        % self.alignment
                }
                SpliceKind::Island if let Some(island) = islands.next() => {
                    island.offset = splice.offset;
                    splice.size = island.hop_offset(island.hops.len()) - island.offset
                        + island.trampolines.iter().sum::<u32>();
                }
                _ => {}
            }
            (offset, from) = (splice.offset.saturating_add(splice.size), splice.end());
        }
        self.size = offset.saturating_add(self.span.end.0.saturating_sub(from.0));
    }

    /// Where a jump to `id` has to go. A replaced instruction maps to the start of its replacement.
    pub fn offset_of(&self, id: InstId) -> u32 {
        let id = if id < self.span.start { self.span.end } else { id.min(self.span.end) };
        let earlier = &self.splices[..self.splices.partition_point(|splice| splice.at <= id)];
        earlier.last().map_or(id.0 - self.span.start.0, |splice| splice.offset_of(id))
    }

    /// The end of what stands for the code before `id`, with any island there.
    pub fn end_offset(&self, id: InstId) -> u32 {
        if id >= self.span.end {
            return self.size;
        }
        let is_inside =
            |it: &Splice| it.at < id || (it.at == id && it.kind() == SpliceKind::Island);
        match self.splices[..self.splices.partition_point(is_inside)].last() {
            Some(splice)
                if matches!(splice.kind(), SpliceKind::Padding(_)) && id <= splice.end() =>
            {
                splice.offset
            }
            Some(splice) => splice.offset_of(id.max(splice.end())),
            None => id.0.saturating_sub(self.span.start.0),
        }
    }

    /// For each replacement, the offset of its site, and of its trampoline if it has one.
    pub(super) fn homes<'a>(
        &'a self,
        fragment: &'a Fragment,
    ) -> impl Iterator<Item = (u32, Option<u32>)> + 'a {
        let mut trampolines = self.islands.iter().flat_map(Island::trampoline_offsets);
        let (mut last, mut later) = (None::<&Splice>, &self.splices[..]);
        fragment.replacements.iter().map(move |it| {
            while let [next, rest @ ..] = later
                && next.at <= it.at
            {
                (last, later) = (Some(next), rest);
            }
            let site = last.map_or(it.at.0 - self.span.start.0, |splice| splice.offset_of(it.at));
            (
                site,
                if self.has_trampolines && is_fix_that_grows(it) {
                    trampolines.next()
                } else {
                    None
                },
            )
        })
    }

    /// Each splice, with its island if it is one.
    pub fn splices(&self) -> impl Iterator<Item = (&Splice, Option<&Island>)> {
        let mut islands = self.islands.iter();
        let splices = self.splices.iter();
        splices.map(move |it| {
            (it, (it.kind() == SpliceKind::Island).then(|| islands.next()).flatten())
        })
    }

    pub fn hop_offset(&self, hop: HopId) -> u32 {
        self.islands[hop.island].hop_offset(hop.index)
    }

    /// Whether the distance of any old branch may have changed.
    pub fn is_stretched(&self) -> bool {
        self.splices
            .first()
            .is_some_and(|first| first.at < self.span.end || first.kind() == SpliceKind::Stop)
    }

    pub fn has_prefix(&self) -> bool {
        self.splices.first().is_some_and(|first| first.kind() == SpliceKind::Prefix)
    }
}

fn is_fix_that_grows(replacement: &Replacement) -> bool {
    replacement.grows() && replacement.is_fix()
}

/// Of the `s_nop` directly before `end`, all but the first, which may guard what it follows.
fn start_of_nops(text: &Text, function: &Function, end: InstId) -> InstId {
    let start = function.start_before(end).unwrap_or(end);
    let words = text.parts(start..end).last().map_or(&[][..], |part| part.1.as_chunks().0);
    let nops = words.iter().rev().take_while(|&&word| word == Op::S_NOP.word().to_le_bytes());
    // The first of those words may be the end of another instruction.
    let likely = InstId(end.0 - 4 * nops.count() as u32);
    let first = text.insts(start..likely).last().map_or(likely, |(id, inst)| id + inst.size());
    end.min(first + 4)
}

impl<'a> Input<'a> {
    /// The function's branches and direct calls that no replacement has taken in.
    pub fn old_branches(self, index: usize) -> impl Iterator<Item = (InstId, InstId)> + 'a {
        let mut replacements = self.fragments[index].replacements.iter().peekable();
        let function = &self.program.functions[index];
        let is_direct = move |at| {
            let flow = || self.program.text.inst(at).info().flow;
            !function.has(Marks::CALL_OR_JUMP)
                || matches!(flow(), Flow::Branch | Flow::BranchIf | Flow::Call)
        };
        function.edges.iter().copied().filter(move |&(at, _)| {
            while replacements.next_if(|it| it.end() <= at).is_some() {}
            replacements.peek().is_none_or(|it| at < it.at) && is_direct(at)
        })
    }
}
