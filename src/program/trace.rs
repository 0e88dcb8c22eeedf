//! Decodes what direct branches reach from one entry. Every byte of code passes through here.

use super::function::Marked;
use super::ranges::Ranges;
use super::{InstId, MarkTable, Marks, Text};
use crate::inst::{Flow, Op, Shape, window};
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
    pub marked: Vec<Marked>,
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
        let falls_on = loop {
            let id = start + offset as u32;
            let (word, bit) = (&mut self.starts[id.0 as usize / 256], 1 << (id.0 / 4 % 64));
            if offset >= room || *word & bit != 0 {
                break offset == room;
            }
            *word |= bit;
            let (shape, size) = Shape::within(&window(&code[offset..]), code.len() - offset);
            // A guess gives way where it does not agree with known code on where instructions start.
            if offset + size > limit {
                std::hint::cold_path();
                *word &= !bit;
                break false;
            }
            offset += size;
            let marks = table.get(shape);
            if marks != Marks::default()
                && !self.note(borders.text, id, shape.op(), marks.with_size(size))
            {
                break false;
            }
        };
        let end = start + offset as u32;
        // Known code that reaches across a border goes on, and the conflict is found later.
        let goes_on =
            (falls_on && borders.can_fall_into(end)) || (room < offset && offset < code.len());
        self.pending.extend(goes_on.then_some(end));
        self.trace.runs.extend((start < end).then_some(start..end));
    }

    /// Returns whether the next instruction can follow.
    #[inline]
    fn note(&mut self, text: &Text, id: InstId, op: Op, marks: Marks) -> bool {
        self.marked.push(Marked { id, op, marks });
        self.trace.all_marks = self.trace.all_marks | marks;
        if !marks.meets(Marks::FLOW) {
            return true;
        }
        let inst = text.inst(id);
        if let Some(distance) = inst.distance() {
            let target = text.position((text.address(id) + inst.size()).offset(distance));
            match target.filter(|target| target.0 % 4 == 0) {
                Some(target) => {
                    self.edges.push((id, target));
                    self.pending.extend((op.info().flow != Flow::Call).then_some(target));
                }
                None => self.trace.strays.push(id),
            }
        }
        op.info().flow.continues()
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
        self.edges.push((from, to));
    }

    pub fn finish(&mut self) -> Trace {
        for run in &self.trace.runs {
            self.starts[run.start.0 as usize / 256..=run.end.0 as usize / 256].fill(0);
        }
        // Copied, so that what is kept has no room to spare.
        let (marked, edges) = (self.marked.to_vec(), self.edges.to_vec());
        self.marked.clear();
        self.edges.clear();
        Trace { marked, edges, ..std::mem::take(&mut self.trace) }
    }
}
