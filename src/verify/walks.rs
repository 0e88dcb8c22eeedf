//! Shares the entries among threads, and joins what their walks have found.

use super::counters::{Counter, limit};
use super::finding::{Finding, FindingKind, Verification};
use super::graph::Graph;
use super::model::Chip;
use super::notebook::Notebook;
use super::threads::Threads;
use super::timing::Recount;
use super::walk::{MOST_FINDINGS, Pair, Walk};
use crate::address::Address;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Correspondence {
    /// For each dword of the rewritten code, the instruction of the original that it stands for.
    pub origins: Vec<Option<Address>>,
    /// The instructions of replacements and of inserted code.
    pub added: FxHashSet<Address>,
    pub verification: Verification,
}

/// `progress` gets the fraction that is done, on the calling thread.
pub fn compare(
    [old, new]: [&Graph; 2],
    entries: &[Pair],
    (chip, notebook): (Chip, &Notebook),
    threads: &Threads,
    progress: &dyn Fn(f64),
) -> Correspondence {
    // A jump by an unknown distance is right only if all that it can reach has stayed in place.
    let landings = old.facts.landings.iter().map(|&landing| (landing, landing));
    // Such a jump leads from any share of the code to all of it.
    let shares = if old.facts.landings.is_empty() { threads.count() } else { 1 };
    let mut walks: Vec<_> = (0..shares).map(|_| Walk::new(old, new, chip, notebook)).collect();
    for pair in entries.iter().copied().chain(landings).rev() {
        walks[old.dword(pair.0).map_or(0, |dword| dword * shares / old.dword_count)].start_at(pair);
    }
    let share = (old.instruction_count() / shares).max(1) as f64;
    let lead = |walk: &mut Walk| walk.run(&|visited| progress((visited as f64 / share).min(1.0)));
    threads.each(&mut walks, lead, |walk| walk.run(&|_| ()));
    join(walks, [old, new])
}

fn join(walks: Vec<Walk>, [old, new]: [&Graph; 2]) -> Correspondence {
    let (mut origins, mut is_visited) = (vec![None; new.dword_count], vec![false; old.dword_count]);
    let (mut added, mut executed) = (FxHashSet::default(), FxHashSet::default());
    let (mut replaced, mut raised_waits) = (FxHashMap::<_, u8>::default(), Vec::new());
    let mut result = Verification::empty();
    for walk in walks {
        walk.origins.into_iter().for_each(|(dword, origin)| origins[dword] = Some(origin));
        walk.visited.into_iter().for_each(|dword| is_visited[dword] = true);
        for (at, pieces) in walk.replaced {
            replaced.entry(at).and_modify(|it| *it = pieces.min(*it)).or_insert(pieces);
        }
        added.extend(walk.added);
        executed.extend(walk.executed);
        raised_waits.extend(walk.raised_waits);
        result.findings.extend(walk.findings);
        let roundings = result.rounding_difference.into_iter();
        result.rounding_difference =
            roundings.chain(walk.sites.rounding_difference).reduce(f64::max);
    }
    let mut recount = Recount::new(old, &replaced);
    for ((at, wait), raised) in raised_waits {
        let [youngest, count] = [wait, raised.1].map(|it| limit(&it, Counter::Lds).unwrap_or(0));
        if let Some(most) = recount.too_weak(at, youngest, count) {
            let text = format!(
                "the rewritten code lacks `{wait}` here: a count above {most} does not stand for it"
            );
            let problem = (FindingKind::Difference, text);
            result.findings.push(Finding::in_code(old, (at, raised.0), &[raised], problem));
        }
    }
    result.findings.truncate(MOST_FINDINGS);
    result.unchanged_instructions = is_visited.iter().filter(|&&it| it).count() - replaced.len();
    result.executed_sites = executed.len();
    Correspondence { origins, added, verification: result }
}
