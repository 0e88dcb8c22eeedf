//! The values of a wave's registers at one instruction.

use super::value::{Interner, Value};
use crate::inst::{Banks, Sgpr, VgprSet, Vgprs};

/// A part of a VGPR that holds a value which we follow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum VgprPart {
    One(u8),
    /// The same after a write to the VGPR, which EXEC may have kept from that lane.
    Overwritten(u8),
    All,
}

#[derive(Clone)]
pub struct State {
    /// By operand code, with SCC in the place of `null`.
    pub scalars: [Value; 128],
    /// Sorted by physical register.
    pub vectors: Vec<((u16, VgprPart), Value)>,
    /// The VGPRs that hold a sum on every path.
    pub sums: VgprSet,
    /// The VGPRs that may have been written since the entry, if that can have brought lanes.
    pub written: VgprSet,
    pub banks: Banks,
    /// False behind a branch that known values keep from being taken.
    pub is_feasible: bool,
}

impl State {
    pub const SCC: usize = Sgpr::NULL.0 as usize;

    pub fn at_entry(is_kernel: bool) -> State {
        let value =
            |code: usize| if is_kernel { Value::FOREIGN } else { Value::at_entry(code as u8) };
        State { scalars: std::array::from_fn(value), is_feasible: true, ..State::infeasible() }
    }

    pub fn infeasible() -> State {
        State {
            scalars: [Value::NEVER; 128],
            vectors: Vec::new(),
            sums: VgprSet::default(),
            written: VgprSet::default(),
            banks: Banks::ZERO,
            is_feasible: false,
        }
    }

    pub fn lane(&self, key: (u16, VgprPart)) -> Option<Value> {
        Some(self.vectors[self.vectors.binary_search_by_key(&key, |it| it.0).ok()?].1)
    }

    /// Whether an operand that names `vgpr` finds what it would have found at the entry.
    pub fn keeps(&self, vgpr: u16) -> bool {
        self.banks == Banks::ZERO && !self.written.meets(Vgprs::physical(vgpr, 1))
    }

    pub fn set_lane(&mut self, key: (u16, VgprPart), value: Option<Value>) {
        match (self.vectors.binary_search_by_key(&key, |it| it.0), value) {
            (Ok(index), Some(value)) => self.vectors[index].1 = value,
            (Ok(index), None) => _ = self.vectors.remove(index),
            (Err(index), Some(value)) => self.vectors.insert(index, (key, value)),
            (Err(_), None) => {}
        }
    }

    /// What is followed in any register that `vgprs` may be.
    pub fn held_in(&self, vgprs: Vgprs) -> impl Iterator<Item = ((u16, VgprPart), Value)> {
        let candidates = match vgprs.unknown_bank {
            None => &self.vectors[self.vectors.partition_point(|it| it.0.0 < vgprs.first)..],
            Some(_) => &self.vectors[..],
        };
        let is_near = move |it: &&((u16, VgprPart), Value)| {
            vgprs.unknown_bank.is_some() || it.0.0 < vgprs.end()
        };
        let near = candidates.iter().take_while(is_near).copied();
        near.filter(move |it| vgprs.may_overlap(Vgprs::physical(it.0.0, 1)))
    }

    /// Takes in another path, and returns whether that changed anything.
    pub fn join(&mut self, other: &State, values: &mut Interner, in_loop: bool) -> bool {
        if !other.is_feasible {
            return false;
        }
        if !self.is_feasible {
            self.clone_from(other);
            return true;
        }
        let mut is_changed = false;
        for (own, &theirs) in self.scalars.iter_mut().zip(&other.scalars).filter(|it| it.0 != it.1)
        {
            let joined = values.join(*own, theirs, in_loop);
            is_changed |= std::mem::replace(own, joined) != joined;
        }
        if self.vectors != other.vectors {
            let mut keys: Vec<_> =
                self.vectors.iter().chain(&other.vectors).map(|it| it.0).collect();
            keys.sort();
            keys.dedup();
            for key in keys {
                let [own, theirs] =
                    [&*self, other].map(|it| it.lane(key).unwrap_or(Value::FOREIGN));
                let joined = values.join(own, theirs, in_loop);
                self.set_lane(key, Some(joined).filter(|&it| it != Value::FOREIGN));
                is_changed |= joined != own;
            }
        }
        let before = (self.sums, self.written, self.banks);
        self.sums = self.sums.intersection(&other.sums);
        self.written = self.written.union(&other.written);
        self.banks = self.banks.join(other.banks);
        is_changed || before != (self.sums, self.written, self.banks)
    }
}
