//! Judges a wait whose count of LDS operations was raised after splits.

use crate::address::Address;
use crate::verify::counters::{Counter, counts_as_lds, limit};
use crate::verify::graph::{Graph, is_call};
use rustc_hash::FxHashMap;

/// The original's wait at `wait` leaves its `youngest` operations under way. `pieces` has how many
/// each has become. If on some path they are fewer than `raised`, returns how many they are.
pub fn too_weak(
    old: &Graph,
    pieces: &FxHashMap<Address, u8>,
    wait: Address,
    youngest: u8,
    raised: u8,
) -> Option<u8> {
    // For each point and number of original operations passed: the fewest that those have become.
    let (mut work, mut fewest) = (vec![(wait, 0_u8, 0_u8)], FxHashMap::default());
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
                false if limit(&inst, Counter::Lds).is_some_and(|it| passed + it <= youngest) => {
                    continue;
                }
                false => (at, passed, count),
            };
            let known = fewest.entry((step.0, step.1)).or_insert(u8::MAX);
            if step.2 < *known {
                *known = step.2;
                work.push(step);
            }
        }
    }
    None
}
