//! Free space for trampolines: the start of the new segment, unreachable padding, vacated bodies.

use super::BRANCH_SIZE;
use crate::address::Address;
use std::collections::BTreeMap;
use std::ops::Range;

/// The shortest trampoline replaces one dword by two, and branches back.
const MIN_HOLE: i64 = 3 * BRANCH_SIZE as i64;
/// The branch back may aim this far past the site, and leaves from its own end.
const SITE_ALLOWANCE: u32 = 32;

pub struct Space {
    reach: u32,
    pool: Range<Address>,
    /// The start of each hole, by its end.
    holes: BTreeMap<Address, Address>,
}

fn is_usable(hole: &Range<Address>) -> bool {
    hole.end - hole.start >= MIN_HOLE
}

impl Space {
    pub fn new(
        reach: u32,
        segment_start: Address,
        holes: impl Iterator<Item = Range<Address>>,
    ) -> Space {
        let holes = holes.filter(is_usable).map(|hole| (hole.end, hole.start)).collect();
        Space { reach, pool: segment_start..segment_start, holes }
    }

    pub fn pool_end(&self) -> Address {
        self.pool.end
    }

    /// Where a trampoline can lie so that a branch gets there from `site`, and one gets back.
    pub fn window(&self, site: Address) -> Range<Address> {
        Address((site + SITE_ALLOWANCE).0.saturating_sub(self.reach.into()))
            ..site + (self.reach - SITE_ALLOWANCE)
    }

    pub fn add(&mut self, hole: Range<Address>) {
        if hole.end == self.pool.end && hole.start >= self.pool.start {
            self.pool.end = hole.start;
        } else if is_usable(&hole) {
            self.holes.insert(hole.end, hole.start);
        }
    }

    pub fn take(&mut self, site: Address, size: u32) -> Option<Address> {
        let window = self.window(site);
        if self.pool.end + size <= window.end {
            let start = self.pool.end;
            self.pool.end = start + size;
            return Some(start);
        }
        // The lowest that fits: later sites lie higher, and can reach less of what is low.
        let (end, start, low) = self
            .holes
            .range_mut(window.start + size..)
            .map(|(&end, low)| (end, window.start.max(*low), low))
            .take_while(|&(_, start, _)| start + size <= window.end)
            .find(|&(end, start, _)| start + size <= end)?;
        let below = std::mem::replace(low, start + size)..start;
        if !is_usable(&(start + size..end)) {
            self.holes.remove(&end);
        }
        self.add(below);
        Some(start)
    }

    /// Undoes `take`, in reverse order.
    pub fn give_back(&mut self, start: Address, size: u32) {
        let after =
            self.holes.range(start + size + 1..).next().filter(|&(_, &next)| next == start + size);
        let end = after.map_or(start + size, |(&end, _)| end);
        let start = self.holes.remove(&start).unwrap_or(start);
        self.add(start..end);
    }
}
