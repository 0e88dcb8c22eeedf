//! Judges a wait whose count of LDS operations was raised after splits.

use crate::address::Address;
use crate::verify::counters::{Counter, counts_as_lds, limit};
use crate::verify::graph::{Graph, is_call};
use rustc_hash::FxHashMap;

pub struct Recount<'a> {
    old: &'a Graph<'a>,
    /// How many LDS operations each replaced instruction has become.
    pieces: &'a FxHashMap<Address, u8>,
    /// For the two counts of a wait, a point, and the number of original operations passed: the
    /// fewest that those have become. Searches that found nothing leave theirs for the next.
    fewest: FxHashMap<([u8; 2], Address, u8), u8>,
}

impl<'a> Recount<'a> {
    pub fn new(old: &'a Graph<'a>, pieces: &'a FxHashMap<Address, u8>) -> Self {
        Recount { old, pieces, fewest: FxHashMap::default() }
    }

    /// The original's wait at `wait` leaves its `youngest` operations under way. If on some path
    /// they have become fewer than `raised`, returns how many.
    pub fn too_weak(&mut self, wait: Address, youngest: u8, raised: u8) -> Option<u8> {
        self.search(wait, youngest, raised).inspect(|_| self.fewest = FxHashMap::default())
    }

    fn search(&mut self, wait: Address, youngest: u8, raised: u8) -> Option<u8> {
        let Recount { old, pieces, fewest } = self;
        let mut work = vec![(wait, 0_u8, 0_u8)];
        while let Some((after, passed, count)) = work.pop() {
            let before = old.predecessors(after);
            let has_foreign_caller =
                old.is_entry(after) && before.is_empty() && old.kernels_at(after).next().is_none();
            let follows_foreign_code = old.previous(after).is_some_and(|(at, inst)| {
                is_call(&inst) && old.transfer(at).is_some_and(|it| it.is_unknown)
            });
            let unsplit = count.saturating_add(youngest - passed);
            if unsplit >= raised {
                continue;
            }
            if has_foreign_caller || follows_foreign_code {
                return Some(unsplit);
            }
            for at in before {
                let Some(inst) = old.inst(at) else { continue };
                let step = match counts_as_lds(&inst) {
                    true if passed == youngest => return Some(count),
                    true => (
                        at,
                        passed + 1,
                        count.saturating_add(pieces.get(&at).map_or(1, |&it| it.max(1))),
                    ),
                    // An earlier wait, which is judged in its turn, has seen to the rest.
                    false
                        if limit(&inst, Counter::Lds).is_some_and(|it| passed + it <= youngest) =>
                    {
                        continue;
                    }
                    false => (at, passed, count),
                };
                let known = fewest.entry(([youngest, raised], step.0, step.1)).or_insert(u8::MAX);
                if step.2 < *known {
                    *known = step.2;
                    work.push(step);
                }
            }
        }
        None
    }
}
