//! A unit's instructions and the ways between them, with no addresses. Analyses and rules see
//! only this, so they work alike on the input and on patched code.

use super::{Entry, MarkTable, Marks};
use crate::inst::{Field, Flow, Inst, Op, Sgpr, Shape, window};
use std::ops::Range;

/// The bytes of 64 dwords.
const GROUP_SIZE: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstId(pub u32);

impl InstId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn next(self) -> InstId {
        InstId(self.0 + 1)
    }
}

#[derive(Default)]
pub struct Stream {
    /// The instructions' bytes, one after another.
    code: Vec<u8>,
    /// Where each instruction starts in `code`. An `Inst` is built only when someone asks.
    slots: Vec<(u32, Shape)>,
    /// For every 64 dwords of `code`: which of them start an instruction, and the first one's id.
    starts: Vec<(u64, InstId)>,
    marked: Vec<(InstId, Marks)>,
    all_marks: Marks,
    /// Each branch or jump whose target is known and in the unit, by source.
    pub edges: Vec<(InstId, InstId)>,
    /// The first instruction of each piece.
    pub entries: Vec<(InstId, Entry)>,
    /// The instructions after which the section ends, so that nothing is known to follow.
    pub dead_ends: Vec<InstId>,
    /// Whether a computed jump may land anywhere in the unit.
    pub is_opaque: bool,
    /// Whether some of its words are known to be read as data.
    pub holds_data: bool,
    /// For each instruction, how many edges lead to it; an entry counts twice.
    arrivals: Vec<u8>,
}

impl Stream {
    /// Empties the stream, and keeps its buffers.
    pub fn clear(&mut self) {
        self.code.clear();
        self.slots.clear();
        self.starts.clear();
        self.marked.clear();
        self.edges.clear();
        self.entries.clear();
        self.dead_ends.clear();
        (self.all_marks, self.is_opaque, self.holds_data) = (Marks::default(), false, false);
    }

    /// Decodes and appends the instructions of `code` that start before the offset `stop`, and
    /// returns their size. Every byte of an object passes through this loop.
    pub fn append(&mut self, code: &[u8], stop: usize, table: &MarkTable) -> usize {
        let (base, mut offset) = (self.code.len(), 0);
        let mut slots = [(0, Shape::UNKNOWN); 64];
        while offset < stop {
            let (start, rest) = (base + offset, &code[offset..]);
            let room = (stop - offset).min(GROUP_SIZE - start % GROUP_SIZE);
            let mut padded;
            let bytes: &[u8; GROUP_SIZE + 16] = match rest.first_chunk() {
                Some(bytes) => bytes,
                None => {
                    padded = [0; GROUP_SIZE + 16];
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let (mut size, mut count, mut marked, mut starts) = (0, 0_u8, 0_u64, 0_u64);
            while size < room
                && let Some(window) = bytes[size..].first_chunk()
            {
                let (shape, own_size) = Shape::with_size(window);
                slots[usize::from(count % 64)] = (size as u32, shape);
                starts |= 1 << (size / 4);
                // No branch: about one instruction in ten is marked, and which is unpredictable.
                marked = 2 * marked + u64::from(table.get(shape) != Marks::default());
                (size, count) = (size + own_size, count + 1);
            }
            if size > rest.len() {
                let cut_off = &mut slots[usize::from(count - 1)];
                (size, cut_off.1) = (cut_off.0 as usize + 4, Shape::UNKNOWN);
                marked |= 1;
            }
            // The first instruction's bit was the highest.
            marked = marked.reverse_bits() >> (64 - count);
            let first = self.end();
            self.add_starts(start, starts);
            self.add_marks((0..marked.count_ones()).map(|_| {
                let index = marked.trailing_zeros();
                marked &= marked - 1;
                (InstId(first.0 + index), table.get(slots[index as usize % 64].1))
            }));
            let new = slots[..count.into()].iter();
            self.slots.extend(new.map(|&(skip, shape)| (start as u32 + skip, shape)));
            offset += size;
        }
        self.code.extend_from_slice(&code[..offset]);
        offset
    }

    /// Like `append` for a run of `s_nop 0`, which nobody looks at, as fast as a copy.
    pub fn append_nops(&mut self, code: &[u8]) -> usize {
        let (mut start, end) = (self.code.len(), self.code.len() + code.len());
        while start < end {
            let stop = (start + 1).next_multiple_of(GROUP_SIZE).min(end);
            self.add_starts(start, u64::MAX >> (64 - (stop - start) / 4));
            let shape = Inst::sopp(Op::S_NOP, 0).shape();
            self.slots.extend((start as u32 / 4..stop as u32 / 4).map(|dword| (4 * dword, shape)));
            start = stop;
        }
        self.code.extend_from_slice(code);
        code.len()
    }

    /// `dwords` has a bit for each one from the offset `start` on that begins a new instruction.
    fn add_starts(&mut self, start: usize, dwords: u64) {
        self.starts.resize(start / GROUP_SIZE + 1, (0, self.end()));
        self.starts[start / GROUP_SIZE].0 |= dwords << (start / 4 % 64);
    }

    fn add_marks(&mut self, marked: impl Iterator<Item = (InstId, Marks)>) {
        self.marked.extend(marked.inspect(|&(_, marks)| self.all_marks = self.all_marks | marks));
    }

    /// An empty stream with room for this one and `extra` more instructions.
    pub fn with_room_for(&self, extra: usize) -> Stream {
        Stream {
            code: Vec::with_capacity(self.code.len() + Inst::MAX_SIZE as usize * (extra + 1)),
            slots: Vec::with_capacity(self.slots.len() + extra),
            marked: Vec::with_capacity(self.marked.len() + extra),
            ..Stream::default()
        }
    }

    /// Appends one instruction. Like `extend_from`, it is for streams that have no addresses:
    /// `starting_at` does not find it.
    pub fn push(&mut self, inst: &Inst, table: &MarkTable) {
        let marks = table.get(inst.shape());
        self.add_marks((marks != Marks::default()).then_some((self.end(), marks)).into_iter());
        self.slots.push((self.code.len() as u32, inst.shape()));
        inst.write_to(&mut self.code);
    }

    /// Appends instructions of another stream.
    pub fn extend_from(&mut self, other: &Stream, ids: Range<InstId>) {
        if ids.is_empty() {
            return;
        }
        let bytes = other.span(ids.start).start..other.span(InstId(ids.end.0 - 1)).end;
        let (first, base) = (self.end().0, self.code.len() as u32);
        let later = &other.marked[other.marked.partition_point(|&(id, _)| id < ids.start)..];
        let marked = later.iter().take_while(|&&(id, _)| id < ids.end);
        self.add_marks(marked.map(|&(id, marks)| (InstId(id.0 - ids.start.0 + first), marks)));
        let slots = other.slots[ids.start.index()..ids.end.index()].iter();
        self.slots.extend(slots.map(|&(offset, shape)| (offset - bytes.start + base, shape)));
        self.code.extend_from_slice(&other.code[bytes.start as usize..bytes.end as usize]);
    }

    /// The id that the next instruction would get.
    pub fn end(&self) -> InstId {
        InstId(self.slots.len() as u32)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = InstId> + use<> {
        (0..self.end().0).map(InstId)
    }

    #[inline(always)]
    pub fn inst(&self, id: InstId) -> Inst {
        let (offset, shape) = self.slots[id.index()];
        Inst::with_shape(&window(&self.code[offset as usize..]), shape)
    }

    /// The low half of the first dword: the immediate of a SOPP or SOPK instruction.
    #[inline]
    pub fn simm16(&self, id: InstId) -> u16 {
        let bytes =
            self.code.get(self.slots[id.index()].0 as usize..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u16::from_le_bytes(*bytes))
    }

    #[inline]
    pub fn op(&self, id: InstId) -> Op {
        self.slots[id.index()].1.op()
    }

    pub fn flow(&self, id: InstId) -> Flow {
        self.op(id).info().flow
    }

    /// The bytes that the instruction takes, counted from the stream's start.
    pub fn span(&self, id: InstId) -> Range<u32> {
        let (offset, shape) = self.slots[id.index()];
        offset..offset + shape.size() as u32
    }

    /// The decoded instruction that starts this many bytes into the stream.
    pub fn starting_at(&self, offset: u32) -> Option<InstId> {
        let &(starts, first) = self.starts.get(offset as usize / GROUP_SIZE)?;
        let bit = 1 << (offset / 4 % 64);
        (offset.is_multiple_of(4) && starts & bit != 0)
            .then(|| InstId(first.0 + (starts & (bit - 1)).count_ones()))
    }

    pub fn has(&self, marks: Marks) -> bool {
        self.all_marks.meets(marks)
    }

    /// The instructions that have any of `marks`.
    pub fn marked(&self, marks: Marks) -> impl DoubleEndedIterator<Item = InstId> {
        let candidates = if self.has(marks) { &self.marked[..] } else { &[] };
        candidates.iter().filter(move |(_, own)| own.meets(marks)).map(|&(id, _)| id)
    }

    /// Call after a change to `edges` or `entries`.
    pub fn count_arrivals(&mut self) {
        self.arrivals.clear();
        self.arrivals.resize(self.slots.len(), 0);
        let entries =
            self.entries.iter().filter(|(_, entry)| *entry > Entry::Local).map(|&(id, _)| (id, 2));
        for (id, count) in self.edges.iter().map(|&(_, to)| (to, 1)).chain(entries) {
            self.arrivals[id.index()] = self.arrivals[id.index()].saturating_add(count);
        }
    }

    pub fn target(&self, id: InstId) -> Option<InstId> {
        let index = self.edges.binary_search_by_key(&id, |&(from, _)| from).ok()?;
        Some(self.edges[index].1)
    }

    /// Whether execution can arrive here other than from the instruction before.
    pub fn is_label(&self, id: InstId) -> bool {
        self.arrivals[id.index()] != 0
    }

    /// The next instruction in memory, if execution can go on to it.
    #[inline]
    pub fn fall_through(&self, id: InstId) -> Option<InstId> {
        let goes_on = self.flow(id).continues() && id.next().index() < self.slots.len();
        (goes_on && self.dead_ends.binary_search(&id).is_err()).then(|| id.next())
    }

    /// Whether execution is seen to get from one instruction to a later one with no conditional branch
    /// taken.
    pub fn runs_straight(&self, mut from: InstId, to: InstId) -> bool {
        let later = &self.marked[self.marked.partition_point(|&(id, _)| id < from)..];
        for &(id, _) in later.iter().take_while(|&&(id, _)| id < to) {
            if id >= from && !self.flow(id).continues() {
                match self.target(id).filter(|&target| id < target && target <= to) {
                    Some(target) => from = target,
                    None => return false,
                }
            }
        }
        self.dead_ends.is_empty()
    }

    /// A jump through the pair in which the calling convention keeps the return address.
    pub fn is_return(&self, id: InstId) -> bool {
        self.op(id) == Op::S_SET_PC_I64
            && self.inst(id).operand(Field::Src0).sgpr() == Some(Sgpr(30))
    }

    /// Whether execution can go from here to code that the stream does not show.
    pub fn leaves(&self, id: InstId) -> bool {
        match self.flow(id) {
            Flow::End => false,
            Flow::Call | Flow::CallIndirect => true,
            Flow::Next => self.fall_through(id).is_none(),
            Flow::BranchIf => self.fall_through(id).is_none() || self.target(id).is_none(),
            Flow::Branch | Flow::Jump | Flow::JumpBy => self.target(id).is_none(),
        }
    }

    /// The instruction that always runs just before this one.
    pub fn sole_predecessor(&self, id: InstId) -> Option<InstId> {
        let previous = InstId(id.0.checked_sub(1)?);
        let is_entry = self.entries.binary_search_by_key(&id, |&(start, _)| start).is_ok();
        (!self.is_label(id) && !is_entry && self.fall_through(previous) == Some(id))
            .then_some(previous)
    }

    /// The instruction that always runs next and is reached no other way. A branch into or out of
    /// a trampoline does not break such a line.
    pub fn next_in_line(&self, id: InstId) -> Option<InstId> {
        match self.flow(id) {
            Flow::Next => self.fall_through(id).filter(|&next| !self.is_label(next)),
            Flow::Branch => self
                .target(id)
                .filter(|&to| self.arrivals[to.index()] == 1 && !self.is_fallen_into(to)),
            _ => None,
        }
    }

    fn is_fallen_into(&self, id: InstId) -> bool {
        // A trampoline's site has at most this many dwords of unreachable filler.
        const FILLER: usize = 4;
        let before = (0..id.0).rev().map(InstId).take(FILLER + 1);
        let mut real =
            before.skip_while(|&before| self.op(before) == Op::S_NOP && !self.is_label(before));
        real.next().map_or(id.0 != 0, |last| self.fall_through(last).is_some())
    }
}
