//! What is known at one point of a program.

use super::value::{self, Atom, Atoms, addresses, bounded, has_address};
use crate::address::Address;
use crate::elf::Kernel;
use crate::inst::Sgpr;
use crate::verify::banks::PossibleBanks;
use crate::verify::launch::Launch;
use crate::verify::registers::{bit, is_callee_saved, members, tuple};
use smallvec::smallvec;
use std::collections::{BTreeMap, BTreeSet};

/// Where the calling convention keeps the return address. The SGPRs below it are not preserved.
pub const RETURN_ADDRESS: Sgpr = Sgpr(30);
/// In the place of a lane's number: whichever lanes were active.
pub const ACTIVE_LANES: u8 = 32;

/// What holds whenever an instruction runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Context {
    pub banks: PossibleBanks,
    /// Whether SCHED_MODE may have turned off the interlock between vector ALU and memory.
    pub is_unlocked: bool,
    /// The smallest allocation of the kernels that can get here.
    pub vgprs: Option<u16>,
    /// The fewest VGPRs and SGPRs that their metadata declares.
    pub declared: Option<[u16; 2]>,
    /// The least and the most scratch memory that those kernels give a lane.
    pub scratch: Option<(u32, u32)>,
}

impl Context {
    pub fn or(self, other: Context) -> Context {
        let scratch = self.scratch.into_iter().chain(other.scratch);
        Context {
            banks: self.banks.or(other.banks),
            is_unlocked: self.is_unlocked || other.is_unlocked,
            vgprs: self.vgprs.into_iter().chain(other.vgprs).min(),
            declared: self
                .declared
                .into_iter()
                .chain(other.declared)
                .reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])]),
            scratch: scratch.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    Scalar(u8),
    /// No register: the links through which the running function returns.
    Frame,
    Lane(u16, u8),
    /// A lane of a VGPR that was spilled at this offset from this SGPR.
    Spill(u8, u32, u8),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Knowledge {
    pub context: Context,
    /// A place that is missing holds an unknown number.
    pub places: BTreeMap<Storage, Atoms>,
    /// The scalars that may have changed since the function was entered.
    pub written: u128,
    pub has_written_mode: bool,
    /// Whether it came by a way that a branch never takes. That way is code, and is followed, but its
    /// values must not blur those of real runs.
    pub is_dead: bool,
}

impl Knowledge {
    fn empty(context: Context) -> Knowledge {
        let places = BTreeMap::new();
        Knowledge { context, places, written: 0, has_written_mode: false, is_dead: false }
    }

    pub fn knowing_only(context: Context) -> Knowledge {
        Knowledge { written: u128::MAX, has_written_mode: true, ..Knowledge::empty(context) }
    }

    pub fn at_launch(kernel: &Kernel, declared: Option<[u16; 2]>) -> Knowledge {
        let launch = Launch::of(kernel);
        Knowledge::empty(Context {
            banks: PossibleBanks::ZERO,
            is_unlocked: false,
            vgprs: Some(kernel.descriptor().vgprs()),
            declared,
            scratch: Some((launch.usable_scratch(), launch.used_scratch())),
        })
    }

    /// For a function that is called from elsewhere, by the calling convention.
    pub fn at_conventional_entry(callee: Address) -> Knowledge {
        Knowledge::empty(Context { banks: PossibleBanks::ZERO, ..Context::default() })
            .entering(callee, RETURN_ADDRESS)
    }

    pub fn get(&self, place: Storage) -> Atoms {
        self.places.get(&place).cloned().unwrap_or_else(value::unknown)
    }

    pub fn set(&mut self, place: Storage, value: Atoms) {
        if let Storage::Scalar(number) = place {
            self.written |= bit(number);
        }
        match value[..] {
            [] | [Atom::UNKNOWN] => self.places.remove(&place),
            _ => self.places.insert(place, value),
        };
    }

    pub fn forget(&mut self, scalars: u128) {
        members(scalars).for_each(|number| self.set(Storage::Scalar(number), value::unknown()));
    }

    pub fn has_lanes(&self) -> bool {
        self.places.last_key_value().is_some_and(|(&place, _)| place > Storage::Frame)
    }

    pub fn lanes(&self, vgpr: u16) -> impl Iterator<Item = (u8, &Atoms)> {
        let all = self.places.range(Storage::Lane(vgpr, 0)..=Storage::Lane(vgpr, ACTIVE_LANES));
        all.filter_map(|(place, value)| match place {
            Storage::Lane(_, lane) => Some((*lane, value)),
            _ => None,
        })
    }

    /// Returns whether anything changed.
    pub fn merge(&mut self, other: &Knowledge, crowd: &mut BTreeSet<Atom>) -> bool {
        let summary = |it: &Knowledge| (it.context, it.has_written_mode, it.written, it.is_dead);
        let (before, mut has_changed) = (summary(self), false);
        if self.is_dead == other.is_dead {
            let written = self.written | other.written;
            has_changed = self.merge_places(other, crowd);
            self.written = written;
        } else if self.is_dead {
            (self.places, self.written, self.is_dead) =
                (other.places.clone(), other.written, false);
        }
        self.context = self.context.or(other.context);
        self.has_written_mode |= other.has_written_mode;
        has_changed || before != summary(self)
    }

    fn merge_places(&mut self, other: &Knowledge, crowd: &mut BTreeSet<Atom>) -> bool {
        // Most merges bring nothing new, and bounding a set is slow.
        let is_known = |place: &Storage, theirs: &[Atom]| {
            let own = self.places.get(place).map_or(&[Atom::UNKNOWN][..], |own| own);
            let is_covered = |atom: &Atom| match atom.is_number() {
                true => own.first() == Some(&Atom::UNKNOWN),
                false => own.last() == Some(&Atom::Crowd) && crowd.contains(atom),
            };
            own == theirs || theirs.iter().all(|it| own.binary_search(it).is_ok() || is_covered(it))
        };
        let theirs = other.places.iter().map(|(place, value)| (place, &value[..]));
        let missing = self.places.keys().filter(|place| !other.places.contains_key(place));
        let all = theirs.chain(missing.map(|place| (place, &[Atom::UNKNOWN][..])));
        let places: Vec<_> = all.filter(|it| !is_known(it.0, it.1)).map(|it| *it.0).collect();
        let mut has_changed = false;
        for place in places {
            let old = self.get(place);
            let new = bounded(old.iter().copied().chain(other.get(place)).collect(), crowd);
            has_changed |= new != old;
            self.set(place, new);
        }
        has_changed
    }

    /// What a callee sees. Lanes and spills belong to the caller.
    pub fn entering(&self, callee: Address, link: Sgpr) -> Knowledge {
        let mut state = Knowledge { is_dead: self.is_dead, ..Knowledge::empty(self.context) };
        state
            .places
            .extend(self.places.range(..Storage::Frame).map(|(&p, value)| (p, value.clone())));
        let pair = members(tuple(link, 2)).map(Storage::Scalar);
        pair.clone().for_each(|place| _ = state.places.remove(&place));
        // With its caller's return address it can leave both at once, with the writes of both.
        let is_link = |atom: &Atom| matches!(atom, Atom::Link { .. } | Atom::Crowd);
        if state.places.values().flatten().any(is_link) {
            (state.written, state.has_written_mode) = (self.written, self.has_written_mode);
        }
        let half = |is_high| smallvec![Atom::Link { callee, is_high }];
        state.places.insert(Storage::Frame, half(false));
        state.places.extend(pair.zip([false, true].map(half)));
        state
    }

    /// After a call whose callee went from `entry` to `exit`. Those two mix all of its callers, so a
    /// register that it saves and restores is given back what this caller had.
    pub fn resuming(
        &self,
        entry: &Knowledge,
        exit: &Knowledge,
        is_compiled: bool,
        crowd: &mut BTreeSet<Atom>,
    ) -> Knowledge {
        let mut state = self.clone();
        state.forget_parked_numbers();
        state.is_dead |= exit.is_dead;
        for number in members(exit.written) {
            let place = Storage::Scalar(number);
            let (own, before, after) = (self.get(place), entry.get(place), exit.get(place));
            let is_restored = has_address(&own) && addresses(&before).all(|it| after.contains(&it));
            let mut value = after;
            if is_compiled && is_callee_saved(number) && (has_address(&value) || has_address(&own))
            {
                value = own;
            } else if is_restored {
                value.retain(|atom| !before.contains(atom));
                value.extend(own);
            } else if has_address(&value) {
                value.retain(|atom| atom.is_number() || !before.contains(atom));
            }
            state.set(place, bounded(value, crowd));
        }
        if exit.has_written_mode {
            state.context.banks = exit.context.banks;
            state.context.is_unlocked = exit.context.is_unlocked;
            state.has_written_mode = true;
        }
        state
    }

    /// After code of another object has run, which keeps to the calling convention.
    pub fn after_foreign_code(&self) -> Knowledge {
        let mut state = self.clone();
        state.forget_parked_numbers();
        let is_kept = |number: &u8| {
            *number >= RETURN_ADDRESS.0 && has_address(&self.get(Storage::Scalar(*number)))
        };
        (0..128).filter(|number| !is_kept(number)).for_each(|number| state.forget(bit(number)));
        state.context.banks = state.context.banks.or(PossibleBanks::ZERO);
        state
    }

    pub fn forget_parked_numbers(&mut self) {
        self.places.retain(|&place, value| place <= Storage::Frame || has_address(value));
    }
}
