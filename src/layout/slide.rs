//! Fits what may go anywhere into the holes. Functions keep their order, and move up only as far
//! as those before them push, so padding soon takes up a growth.

use crate::address::Address;
use std::collections::BTreeSet;
use std::ops::Range;

/// How many holes that are long enough, but perhaps not once aligned, are tried.
const NEAR_FITS: usize = 16;

#[derive(Clone, Copy)]
pub struct Item {
    /// `None` for new code.
    pub old: Option<Address>,
    /// Its size at the old address, if it can stay there as it is.
    pub unchanged_size: Option<u32>,
    pub size: u32,
    /// The old address and the new must agree modulo this.
    pub alignment: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Assignment {
    Unchanged,
    At(Address),
    None,
}

impl Item {
    pub fn first_start_from(&self, address: Address) -> Address {
        address
            + (self.old.unwrap_or_default().0.wrapping_sub(address.0) % u64::from(self.alignment))
                as u32
    }
}

/// A slot for each item. `holes` and `items` are by address.
pub fn fit(mut holes: Vec<Range<Address>>, items: &[Item]) -> Vec<Assignment> {
    let (mut passed, mut next) = (Vec::new(), 0);
    let mut in_order = |item: &Item| {
        let old = item.old?;
        next += holes[next..].iter().take_while(|hole| hole.end <= old).count();
        let hole = holes.get_mut(next)?;
        let (slot, start, size) = match item.unchanged_size.filter(|_| hole.start <= old) {
            Some(size) => (Assignment::Unchanged, old, size),
            None => {
                let start = item.first_start_from(old.max(hole.start));
                (Assignment::At(start), start, item.size)
            }
        };
        (start + size <= hole.end)
            .then(|| passed.push(std::mem::replace(&mut hole.start, start + size)..start))?;
        Some(slot)
    };
    let mut slots: Vec<_> =
        items.iter().map(|item| in_order(item).unwrap_or(Assignment::None)).collect();
    if slots.contains(&Assignment::None) {
        let mut by_size = passed
            .into_iter()
            .chain(holes)
            .map(|hole| (hole.end - hole.start, hole.start))
            .collect();
        for (slot, item) in slots.iter_mut().zip(items).filter(|it| *it.0 == Assignment::None) {
            *slot = best_fit(&mut by_size, item).map_or(Assignment::None, Assignment::At);
        }
    }
    slots
}

fn best_fit(holes: &mut BTreeSet<(i64, Address)>, item: &Item) -> Option<Address> {
    let at_least = |size: u32| holes.range((i64::from(size), Address(0))..);
    let mut candidates = at_least(item.size)
        .take(NEAR_FITS)
        .chain(at_least(item.size.saturating_add(item.alignment)));
    let &(size, low) = candidates
        .find(|&&(size, low)| item.first_start_from(low) + item.size <= low.offset(size))?;
    let (start, high) = (item.first_start_from(low), low.offset(size));
    holes.remove(&(size, low));
    holes.extend([(start - low, low), (high - (start + item.size), start + item.size)]);
    Some(start)
}
