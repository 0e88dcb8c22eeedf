//! The addresses in the executable sections that nothing has been given yet.

use crate::address::Address;
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Space {
    /// The start of each hole, by its end.
    holes: BTreeMap<Address, Address>,
    /// The starts of the sections, which no hole crosses. Sorted.
    walls: Vec<Address>,
    /// The end of the highest thing taken.
    pub used: Address,
}

impl Space {
    pub fn new(walls: Vec<Address>) -> Space {
        Space { holes: BTreeMap::new(), walls, used: Address(0) }
    }

    pub fn add(&mut self, Range { mut start, mut end }: Range<Address>) {
        if start >= end {
            return;
        }
        let is_open = |at: Address| self.walls.binary_search(&at).is_err();
        if let Some((&above, _)) =
            self.holes.range(end + 1..).next().filter(|hole| *hole.1 == end && is_open(end))
        {
            end = above;
        }
        if is_open(start) {
            start = self.holes.remove(&start).unwrap_or(start);
        }
        self.holes.insert(end, start);
    }

    /// Returns whether all of it was free.
    pub fn take_at(&mut self, start: Address, size: u32) -> bool {
        let Some((&end, &low)) =
            self.holes.range(start + size..).next().filter(|hole| *hole.1 <= start)
        else {
            return false;
        };
        self.holes.remove(&end);
        self.holes.extend(
            [(start, low), (end, start + size)].into_iter().filter(|(end, start)| start < end),
        );
        self.used = self.used.max(start + size);
        true
    }

    /// The lowest place in `window`.
    pub fn take_in(&mut self, window: Range<Address>, size: u32) -> Option<Address> {
        let holes = self
            .holes
            .range(window.start + size..)
            .map(|(&end, &start)| start.max(window.start)..end);
        let start = holes
            .take_while(|hole| hole.start + size <= window.end)
            .find(|hole| hole.start + size <= hole.end)?
            .start;
        self.take_at(start, size).then_some(start)
    }

    /// By address.
    pub fn holes(&self) -> Vec<Range<Address>> {
        self.holes.iter().map(|(&end, &start)| start..end).collect()
    }
}
