//! Remembers how experiments came out. The outcome depends only on the instructions and the banks,
//! so it holds for every site, thread and object that has the same.

use super::banks::PossibleBanks;
use super::experiment::{Experiment, Leftovers, Skew, rounding_difference};
use super::finding::Problem;
use super::graph::Located;
use super::model::Chip;
use crate::address::Address;
use crate::inst::{Flow, Inst, Op};
use rustc_hash::FxHashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Mutex, PoisonError};

/// Bounds the memory. With more outcomes than this, all are forgotten.
const MOST_OUTCOMES: usize = 1 << 17;

/// A hash of all that has led to an outcome. It is too wide for two histories to share one.
type Key = [u64; 2];

#[derive(Default)]
pub struct Notebook {
    hashers: [RandomState; 2],
    steps: Page<Result<(), Problem>>,
    comparisons: Page<Result<Leftovers, Problem>>,
    roundings: Page<Option<f64>>,
}

struct Page<T>(Mutex<FxHashMap<Key, T>>);

impl<T> Default for Page<T> {
    fn default() -> Self {
        Page(Mutex::default())
    }
}

impl<T: Clone> Page<T> {
    fn recall(&self, key: Key, find_out: impl FnOnce() -> T) -> T {
        let outcomes = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = outcomes().get(&key).cloned();
        known.unwrap_or_else(|| {
            let (outcome, mut outcomes) = (find_out(), outcomes());
            if outcomes.len() >= MOST_OUTCOMES {
                outcomes.clear();
            }
            outcomes.insert(key, outcome.clone());
            outcome
        })
    }
}

/// The step without what cannot matter: a branch's distance, and the address of most instructions.
fn essence(&(at, inst): &Located) -> Located {
    match inst.op() {
        Op::S_BRANCH => (Address(0), Inst::sopp(Op::S_BRANCH, 0)),
        op if op == Op::S_GET_PC_I64 || inst.info().flow != Flow::Next => (at, inst),
        _ => (Address(0), inst),
    }
}

#[derive(Hash)]
struct Setup {
    prelude: Vec<Located>,
    original: Option<Located>,
    banks: (PossibleBanks, Skew),
    chip: Chip,
}

/// An [`Experiment`] that is carried out only as far as the notebook lacks an answer.
pub struct Inquiry<'a> {
    notebook: &'a Notebook,
    setup: Setup,
    key: Key,
    experiment: Option<Experiment>,
    /// The steps that the experiment has yet to take.
    backlog: Vec<Located>,
}

impl Notebook {
    fn key(&self, history: impl Hash) -> Key {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&history))
    }

    /// Takes what [`Experiment::new`] does.
    pub fn begin(
        &self,
        prelude: &[Located],
        original: Option<&Located>,
        banks: (PossibleBanks, Skew),
        chip: Chip,
    ) -> Result<Inquiry<'_>, Problem> {
        let prelude = prelude.iter().map(essence).collect();
        let setup = Setup { prelude, original: original.map(essence), banks, chip };
        let key = self.key(&setup);
        let mut inquiry =
            Inquiry { notebook: self, setup, key, experiment: None, backlog: Vec::new() };
        self.steps.recall(key, || inquiry.catch_up().map(drop))?;
        Ok(inquiry)
    }

    pub fn rounding_difference(
        &self,
        original: &Located,
        replacement: &[Located],
        banks: (PossibleBanks, Skew),
    ) -> Option<f64> {
        let (original, code): (_, Vec<_>) =
            (essence(original), replacement.iter().map(essence).collect());
        let key = self.key((original, &code, banks));
        self.roundings.recall(key, || rounding_difference(&original, &code, banks))
    }
}

impl Inquiry<'_> {
    fn catch_up(&mut self) -> Result<&Experiment, Problem> {
        let Setup { prelude, original, banks, chip } = &self.setup;
        let experiment = match &mut self.experiment {
            Some(begun) => begun,
            none => none.insert(Experiment::new(prelude, original.as_ref(), *banks, *chip)?),
        };
        self.backlog.drain(..).try_for_each(|step| experiment.extend(&step))?;
        Ok(experiment)
    }

    /// Adds an instruction to the replacement. An error ends the inquiry.
    pub fn extend(&mut self, step: &Located) -> Result<(), Problem> {
        self.key = self.notebook.key((self.key, self.backlog.push_mut(essence(step))));
        self.notebook.steps.recall(self.key, || self.catch_up().map(drop))
    }

    /// Judges the replacement as it is so far.
    pub fn compare(&mut self) -> Result<Leftovers, Problem> {
        self.notebook.comparisons.recall(self.key, || self.catch_up()?.compare())
    }
}
