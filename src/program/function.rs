//! Code that is analysed and moved as one.

use super::{InstId, Marks, Text};
use crate::address::Address;
use crate::inst::{Inst, Op};
use smallvec::SmallVec;
use std::ops::Range;

/// How execution comes to an instruction from outside, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// A local function symbol that nothing is seen to call: perhaps only a label.
    Symbol,
    /// By a call, or through a pointer.
    Called,
    /// A kernel's old start, to which the stub that it now starts with jumps.
    BehindStub,
    Kernel,
}

#[derive(Clone, Copy)]
pub struct Marked {
    pub id: InstId,
    pub op: Op,
    pub marks: Marks,
}

impl Marked {
    pub fn size(&self) -> u32 {
        self.marks.size()
    }

    pub fn end(&self) -> InstId {
        self.id + self.size()
    }
}

/// A value that was made from the PC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub old: Address,
    /// It changes by as much as this instruction moves. With none, it keeps its value.
    pub follows: Option<InstId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefetch {
    pub base: Pointer,
    pub target: Address,
}

/// Why an instruction that can run cannot be examined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Defect {
    Undecodable,
    JumpsToNoInstruction,
}

/// Why bytes that can run must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Relocated,
    AlsoData,
    /// Nothing proves that they are code.
    MayBeData,
}

/// A function in the linker's sense, with whatever it branches to, falls into or calls directly,
/// and all that lies between. Only bytes in `runs` are instructions.
#[derive(Default)]
pub struct Function {
    pub span: Range<InstId>,
    /// The code that can run. Every list here is sorted.
    pub runs: SmallVec<[Range<InstId>; 1]>,
    pub marked: Vec<Marked>,
    pub all_marks: Marks,
    /// Branches, direct calls, and jumps with one known target in this function.
    pub edges: Vec<(InstId, InstId)>,
    pub entries: SmallVec<[(InstId, Entry); 1]>,
    /// Whether a jump may land on any instruction.
    pub is_opaque: bool,
    /// Whether it must keep its address.
    pub is_pinned: bool,
    pub(super) rare: Option<Box<Rare>>,
}

/// What most functions have none of.
#[derive(Default)]
pub struct Rare {
    /// Reads of the PC, and calls, whose value has to be kept right if code moves.
    pub pc_reads: Vec<(InstId, Pointer)>,
    pub prefetches: Vec<(InstId, Prefetch)>,
    /// Instructions whose old address may still be jumped to after a move.
    pub anchors: Vec<InstId>,
    pub locks: Vec<(Range<InstId>, Lock)>,
    pub defects: Vec<(InstId, Defect)>,
}

static NOTHING: Rare = Rare {
    pc_reads: Vec::new(),
    prefetches: Vec::new(),
    anchors: Vec::new(),
    locks: Vec::new(),
    defects: Vec::new(),
};

impl Function {
    pub fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&NOTHING)
    }

    pub(super) fn rare_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn has(&self, marks: Marks) -> bool {
        self.all_marks.meets(marks)
    }

    /// The instructions that have any of `marks`.
    pub fn marked(&self, marks: Marks) -> impl DoubleEndedIterator<Item = &Marked> {
        let candidates = if self.has(marks) { &self.marked[..] } else { &[] };
        candidates.iter().filter(move |it| it.marks.meets(marks))
    }

    pub fn marked_in(&self, range: Range<InstId>) -> &[Marked] {
        let later = &self.marked[self.marked.partition_point(|it| it.id < range.start)..];
        &later[..later.partition_point(|it| it.id < range.end)]
    }

    #[inline]
    pub fn run_at(&self, id: InstId) -> Option<&Range<InstId>> {
        self.runs[..self.runs.partition_point(|run| run.start <= id)]
            .last()
            .filter(|it| id < it.end)
    }

    pub fn target(&self, id: InstId) -> Option<InstId> {
        let index = self.edges.binary_search_by_key(&id, |edge| edge.0).ok()?;
        Some(self.edges[index].1)
    }

    pub fn entry_at(&self, id: InstId) -> Option<Entry> {
        let index = self.entries.binary_search_by_key(&id, |entry| entry.0).ok()?;
        Some(self.entries[index].1)
    }

    pub fn lock_on(&self, bytes: Range<InstId>) -> Option<Lock> {
        let locks = &self.rare().locks;
        let (range, lock) = locks.get(locks.partition_point(|lock| lock.0.end <= bytes.start))?;
        (range.start < bytes.end).then_some(*lock)
    }

    /// The nearest position before `id` at which an instruction is known to start, in the same run.
    pub fn start_before(&self, id: InstId) -> Option<InstId> {
        let run = self.run_at(InstId(id.0.checked_sub(1)?))?;
        Some(self.marked_in(run.start..id).last().map_or(run.start, |marked| marked.id))
    }

    /// The instruction that holds the byte before `id`.
    pub fn previous(&self, text: &Text, id: InstId) -> Option<(InstId, Inst)> {
        text.insts(self.start_before(id)?..id).last()
    }

    /// Whether execution can get to the bytes after the function.
    pub fn runs_off(&self) -> bool {
        let ends = |run: &Range<InstId>| {
            self.marked
                .last()
                .is_some_and(|it| !it.op.info().flow.continues() && it.end() >= run.end)
        };
        !self.runs.last().is_none_or(ends) || self.edges.iter().any(|it| !self.span.contains(&it.1))
    }
}
