//! What the hardware demands of the order and distance of instructions, checked on every path of the
//! rewritten code. A hazard that the original has on B0 as well is no finding.

mod earlier;
mod hints;
mod interlock;
mod neighbours;
mod recount;
mod scratch_base;
mod search;
mod spacing;

pub use earlier::Earlier;
pub use hints::ReuseHints;
pub use recount::Recount;

use super::finding::{Finding, FindingKind};
use super::graph::{Graph, Located};
use super::model::Chip;
use super::threads::Threads;
use super::walk::{MOST_FINDINGS, Pair};
use super::walks::Correspondence;
use crate::address::Address;
use rustc_hash::FxHashSet;
use std::sync::OnceLock;

/// What is wrong, and the other instruction that is involved.
pub type Hazard = (String, Option<Address>);

/// The two programs, and which instruction of the original each rewritten one stands for.
pub struct Timing<'a> {
    old: &'a Graph<'a>,
    new: &'a Graph<'a>,
    chip: Chip,
    /// For each dword of the rewritten code; `None` for padding that was added.
    origins: &'a [Option<Address>],
    /// The instructions of replacements and of inserted code.
    added: &'a FxHashSet<Address>,
    wrong_switches: OnceLock<FxHashSet<u16>>,
}

impl<'a> Timing<'a> {
    pub fn new([old, new]: [&'a Graph<'a>; 2], walked: &'a Correspondence, chip: Chip) -> Self {
        let Correspondence { origins, added, .. } = walked;
        Timing { old, new, chip, origins, added, wrong_switches: OnceLock::new() }
    }

    fn origin(&self, at: Address) -> Option<Address> {
        *self.origins.get(self.new.dword(at)?)?
    }

    fn original(&self, at: Address) -> Option<Located> {
        self.origin(at).and_then(|origin| Some((origin, self.old.inst(origin)?)))
    }

    /// `kernels` are the entries of both sides.
    pub fn findings(&self, kernels: &[Pair], threads: &Threads) -> Vec<Finding> {
        // The searches of each share may cover its whole function, and at worst all the code.
        const MOST_SHARES: usize = 64;
        const SMALLEST_SHARE: usize = 1 << 16;
        let reached = self.new.instructions().map(|(at, _)| at);
        let judged: Vec<_> =
            reached.filter(|at| self.origin(*at).is_some() || self.added.contains(at)).collect();
        let has_new_dependencies = self.has_new_dependencies();
        let (least, mut size) = (SMALLEST_SHARE.max(judged.len() / MOST_SHARES), 0);
        let goes_on = |_: &Address, next: &Address| {
            size =
                if size >= least && self.new.functions.contains_key(next) { 0 } else { size + 1 };
            size != 0
        };
        let shares: Vec<_> = judged.chunk_by(goes_on).collect();
        let hazards = threads.map(&shares, |share| self.check(share, has_new_dependencies));
        let first_operations = kernels.iter().filter_map(|&(old, new)| {
            let text =
                "this may be the wave's first vector ALU instruction, and the original's is v_nop";
            Some((self.harmful_first_operation(old, new)?, (text.into(), None)))
        });
        let finding = |(at, (text, other)): (Address, Hazard)| {
            let code =
                [at].into_iter().chain(other).filter_map(|at| Some((at, self.new.inst(at)?)));
            let pair = (self.origin(at).unwrap_or(at), at);
            Finding::in_code(self.old, pair, &code.collect::<Vec<_>>(), (FindingKind::Fault, text))
        };
        hazards
            .into_iter()
            .flatten()
            .chain(first_operations)
            .take(MOST_FINDINGS)
            .map(finding)
            .collect()
    }

    /// The hazards that begin or end at each of the instructions.
    fn check(&self, addresses: &[Address], has_new_dependencies: bool) -> Vec<(Address, Hazard)> {
        let (mut earlier, mut found) = (Earlier::default(), Vec::new());
        let cleared = &mut search::Cleared::default();
        for step in addresses.iter().filter_map(|&at| Some((at, self.new.inst(at)?))) {
            let step @ (at, inst) = &step;
            let is_added = self.added.contains(at);
            let on_a0 = || {
                spacing::check(self.new, *at, inst, cleared)
                    .or_else(|| self.early_memory_operation(step, cleared))
            };
            let hazards = [
                (self.chip == Chip::A0).then(on_a0).flatten(),
                self.bad_neighbour(step, cleared),
                is_added.then(|| earlier.check(self, step)).flatten(),
                is_added.then(|| self.early_read_of_base(step, cleared)).flatten(),
                has_new_dependencies.then(|| self.unlocked_dependent(step, cleared)).flatten(),
            ];
            found.extend(hazards.into_iter().flatten().map(|hazard| (*at, hazard)));
            if found.len() >= MOST_FINDINGS {
                break;
            }
        }
        found
    }
}
