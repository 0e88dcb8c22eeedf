//! A unit's instructions and the ways between them, with no addresses. Analyses and rules see
//! only this, so they work alike on the input and on patched code.

use super::Entry;
use crate::inst::{Flow, Inst, Op};
use std::ops::Index;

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
    pub insts: Vec<Inst>,
    /// The instructions that change the flow or the bank mode, read the PC, or interest a rule.
    pub notable: Vec<InstId>,
    /// Each branch or jump whose target is known and in the unit, by source.
    pub edges: Vec<(InstId, InstId)>,
    /// The first instruction of each piece.
    pub entries: Vec<(InstId, Entry)>,
    /// The instructions after which the section ends, so that nothing is known to follow.
    pub dead_ends: Vec<InstId>,
    /// Whether a computed jump may land anywhere in the unit.
    pub is_opaque: bool,
    /// For each instruction, how many edges lead to it; an entry counts twice.
    pub(super) arrivals: Vec<u8>,
}

impl Index<InstId> for Stream {
    type Output = Inst;

    fn index(&self, id: InstId) -> &Inst {
        &self.insts[id.index()]
    }
}

impl Stream {
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = InstId> + use<> {
        (0..self.insts.len() as u32).map(InstId)
    }

    pub fn notable(&self) -> impl DoubleEndedIterator<Item = (InstId, &Inst)> {
        self.notable.iter().map(|&id| (id, &self[id]))
    }

    /// Lists the instructions whose opcode is marked in `wanted`.
    pub fn find_notable(&mut self, wanted: &[bool; Op::COUNT]) {
        self.notable.resize(self.insts.len() + 1, InstId(0));
        let mut count = 0;
        // No branch: about one instruction in ten is notable, and which is unpredictable.
        for (inst, id) in self.insts.iter().zip(0..) {
            self.notable[count] = InstId(id);
            count += usize::from(wanted[inst.op().index()] | inst.reads_scratch_base());
        }
        self.notable.truncate(count);
    }

    /// Call after a change to `edges` or `entries`.
    pub fn count_arrivals(&mut self) {
        self.arrivals.clear();
        self.arrivals.resize(self.insts.len(), 0);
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
    pub fn fall_through(&self, id: InstId) -> Option<InstId> {
        let goes_on = self[id].info().flow.continues() && id.next().index() < self.insts.len();
        (goes_on && self.dead_ends.binary_search(&id).is_err()).then(|| id.next())
    }

    /// Whether execution can go from here to code that the stream does not show.
    pub fn leaves(&self, id: InstId) -> bool {
        match self[id].info().flow {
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
        match self[id].info().flow {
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
            before.skip_while(|&before| self[before].op() == Op::S_NOP && !self.is_label(before));
        real.next().map_or(id.0 != 0, |last| self.fall_through(last).is_some())
    }
}
