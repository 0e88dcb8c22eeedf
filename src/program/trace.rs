//! Decodes what direct branches reach from one entry. Every byte of code passes through here.

use super::function::Marked;
use super::ranges::Ranges;
use super::{InstId, MarkTable, Marks, Text};
use crate::inst::{Flow, Inst, Op, Shape, window};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Why execution does not get to a place that it seems to run into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The call or trap before it never comes back. A branch may still lead there.
    NoReturn,
    Data,
}

pub type Stops = BTreeMap<InstId, Stop>;

/// Where a trace ends.
#[derive(Clone, Copy)]
pub struct Borders<'a> {
    pub text: &'a Text<'a>,
    /// The entries that were known at the start, sorted, and those found since.
    pub seeds: &'a [InstId],
    pub found: &'a BTreeSet<InstId>,
    pub stops: &'a Stops,
    /// Proven code, for a trace of bytes that may be data.
    pub proven: Option<&'a Ranges>,
}

impl Borders<'_> {
    pub fn is_entry(&self, id: InstId) -> bool {
        self.seeds.binary_search(&id).is_ok() || self.found.contains(&id)
    }

    pub fn is_closed(&self, id: InstId) -> bool {
        self.stops.get(&id) == Some(&Stop::Data)
            || self.proven.is_some_and(|proven| proven.contains(id))
            || self.text.bytes(id).is_empty()
    }

    /// Whether the instruction that ends at `id` can go on there.
    pub fn can_fall_into(&self, id: InstId) -> bool {
        self.stops.get(&id) != Some(&Stop::NoReturn)
    }

    /// No instruction from `id` on may reach past this.
    pub fn limit(&self, id: InstId) -> InstId {
        let proven = self.proven.and_then(|proven| proven.neighbours(id).1);
        proven.unwrap_or(InstId(u32::MAX))
    }

    /// The first border after `id`.
    pub fn next(&self, id: InstId) -> InstId {
        let found = self.found.range(id + 1..).next().copied();
        let stop = self.stops.range(id + 1..).next().map(|(&stop, _)| stop);
        let seed = self.seeds.get(self.seeds.partition_point(|&seed| seed <= id)).copied();
        let borders = [seed, found, stop, Some(self.limit(id))].into_iter().flatten();
        borders.fold(id + self.text.bytes(id).len() as u32, InstId::min)
    }
}

#[derive(Default)]
pub struct Trace {
    pub runs: SmallVec<[Range<InstId>; 1]>,
    pub marked: SmallVec<[Marked; 2]>,
    pub all_marks: Marks,
    pub edges: Vec<(InstId, InstId)>,
    /// The other entries that it branches to or falls into.
    pub links: Vec<InstId>,
    /// Branches that lead out of the executable sections, or between dwords.
    pub strays: Vec<InstId>,
}

/// Buffers that a thread keeps from one trace to the next.
#[derive(Default)]
pub struct Tracer {
    /// A bit for each dword that starts an instruction of this trace.
    starts: Vec<u64>,
    marked: Vec<Marked>,
    edges: Vec<(InstId, InstId)>,
    /// Each line of code that was decoded in one go, with its part of `marked` and of `edges`.
    lines: Vec<(Range<InstId>, [Range<usize>; 2])>,
    /// The targets of branches that are yet to be looked at.
    pending: Vec<InstId>,
    trace: Trace,
}

impl Tracer {
    /// Adds the code that `from` leads to. `entry` is where this trace began.
    pub fn extend(&mut self, borders: Borders, table: &MarkTable, entry: InstId, from: InstId) {
        if self.starts.is_empty() {
            self.starts = vec![0; borders.text.end().0 as usize / 256 + 1];
        }
        self.pending.push(from);
        let mut next = 0;
        while let Some(&id) = self.pending.get(next) {
            next += 1;
            if self.starts[id.0 as usize / 256] >> (id.0 / 4 % 64) & 1 == 1 {
                continue;
            }
            if id != entry && borders.is_entry(id) {
                self.trace.links.push(id);
            } else if id == entry || !borders.is_closed(id) {
                self.run(borders, table, id);
            }
        }
        self.pending.clear();
    }

    /// Decodes in a line, up to a jump, a border, or code that has been decoded.
    fn run(&mut self, borders: Borders, table: &MarkTable, start: InstId) {
        let (code, room) = (borders.text.bytes(start), (borders.next(start).0 - start.0) as usize);
        let (mut offset, limit) = (0, (borders.limit(start).0 - start.0) as usize);
        let clear = room.min(limit.min(code.len()).saturating_sub(Inst::MAX_SIZE as usize));
        let (marked, edges) = (self.marked.len(), self.edges.len());
        let falls_on = loop {
            offset = self.skim(table, start, code, offset..clear);
            let id = start + offset as u32;
            let (word, bit) = (&mut self.starts[id.0 as usize / 256], 1 << (id.0 / 4 % 64));
            if offset >= room || *word & bit != 0 {
                break offset == room;
            }
            *word |= bit;
            let bytes = window(&code[offset..]);
            let (shape, size) = Shape::within(&bytes, code.len() - offset);
            // A guess gives way where it does not agree with known code on where instructions start.
            if offset + size > limit {
                std::hint::cold_path();
                *word &= !bit;
                break false;
            }
            offset += size;
            let marks = table.get(shape);
            if marks != Marks::default() {
                self.mark(id, shape, marks);
            }
            if marks.meets(Marks::FLOW)
                && !self.follow(borders.text, id, &Inst::with_shape(&bytes, shape))
            {
                break false;
            }
        };
        let end = start + offset as u32;
        // Known code that reaches across a border goes on, and the conflict is found later.
        let goes_on =
            (falls_on && borders.can_fall_into(end)) || (room < offset && offset < code.len());
        self.pending.extend(goes_on.then_some(end));
        let parts = [marked..self.marked.len(), edges..self.edges.len()];
        self.lines.extend((start < end).then_some((start..end, parts)));
    }

    /// The same for new code with no change of flow, at offsets that are clear of every border.
    /// Returns where that ends. It is a loop of its own so that its values fit in registers.
    #[inline(never)]
    fn skim(
        &mut self,
        table: &MarkTable,
        start: InstId,
        code: &[u8],
        clear: Range<usize>,
    ) -> usize {
        let (mut offset, base) = (clear.start, start.0 as usize);
        while offset < clear.end {
            let index = (base + offset) / 256;
            let (mut word, end) = (self.starts[index], clear.end.min(256 * (index + 1) - base));
            while offset < end
                && let Some(bytes) = code[offset..].first_chunk()
            {
                let ((shape, size), bit) =
                    (Shape::with_size(bytes), 1 << ((base + offset) / 4 % 64));
                let marks = table.get(shape);
                if word & bit != 0 || marks.meets(Marks::FLOW) {
                    break;
                }
                if marks != Marks::default() {
                    self.mark(start + offset as u32, shape, marks);
                }
                (word, offset) = (word | bit, offset + size);
            }
            self.starts[index] = word;
            if offset < end {
                break;
            }
        }
        offset
    }

    #[inline(always)]
    fn mark(&mut self, id: InstId, shape: Shape, marks: Marks) {
        self.marked.push(Marked { id, op: shape.op(), marks: marks.with_size(shape.size()) });
        self.trace.all_marks = self.trace.all_marks | marks;
    }

    /// Returns whether the next instruction can follow.
    #[inline]
    fn follow(&mut self, text: &Text, id: InstId, inst: &Inst) -> bool {
        let flow = inst.info().flow;
        if let Some(distance) = inst.distance() {
            let target = text.position((text.address(id) + inst.size()).offset(distance));
            match target.filter(|target| target.0 % 4 == 0) {
                Some(target) => {
                    self.edges.push((id, target));
                    self.pending.extend((flow != Flow::Call).then_some(target));
                }
                None => self.trace.strays.push(id),
            }
        }
        flow.continues()
    }

    /// Whether the trace so far may have to do with addresses of code.
    pub fn handles_addresses(&self, is_kernel: bool) -> bool {
        let marks = self.trace.all_marks;
        !is_kernel
            || marks.meets(Marks::CALL_OR_JUMP)
            || (marks.meets(Marks::READS_PC)
                && self.marked.iter().any(|it| it.op == Op::S_GET_PC_I64))
    }

    /// Whether the trace so far calls, jumps, or leads to another entry.
    pub fn leaves(&self) -> bool {
        self.trace.all_marks.meets(Marks::CALL_OR_JUMP) || !self.trace.links.is_empty()
    }

    pub fn edges(&self) -> &[(InstId, InstId)] {
        &self.edges
    }

    pub fn add_edge(&mut self, from: InstId, to: InstId) {
        self.trace.edges.push((from, to));
    }

    /// The lists are in the order of the lines, which spares most functions a sort.
    pub fn finish(&mut self) -> Trace {
        let mut trace = std::mem::take(&mut self.trace);
        trace.marked.reserve_exact(self.marked.len());
        trace.edges.reserve_exact(self.edges.len());
        self.lines.sort_unstable_by_key(|line| line.0.start);
        for (line, [marked, edges]) in self.lines.drain(..) {
            self.starts[line.start.0 as usize / 256..=line.end.0 as usize / 256].fill(0);
            trace.marked.extend_from_slice(&self.marked[marked]);
            trace.edges.extend_from_slice(&self.edges[edges]);
            match trace.runs.last_mut().filter(|run| run.end == line.start) {
                Some(run) => run.end = line.end,
                None => trace.runs.push(line),
            }
        }
        self.marked.clear();
        self.edges.clear();
        trace
    }
}
