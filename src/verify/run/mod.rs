//! Runs each kernel of both objects from its entry to its end, on the same memory, and compares what
//! they store and the path that they take. This uses none of the analyses, so it tests their
//! assumptions. An instruction outside the model is an unknown but repeatable function of its inputs.

mod lanewise;
mod machine;
mod memory;

use super::finding::{Finding, FindingKind, Problem};
use super::graph::Graph;
use super::model::floats::FloatFormat;
use super::model::{Chip, MatrixShape};
use super::walk::Pair;
use crate::address::Address;
use machine::{Ending, Machine};
use rustc_hash::FxHashSet;

const SEEDS: u64 = 3;
/// A loop with an arbitrary bound need not end. Then the two runs are compared as far as this.
const MOST_STEPS: usize = 20_000;
/// The longest replacements have a few thousand instructions.
const MOST_STEPS_PER_STEP: usize = 4096;

pub struct KernelRuns<'a> {
    old: &'a Graph<'a>,
    new: &'a Graph<'a>,
    chip: Chip,
    /// The halves of the stored pointers that have followed their functions.
    moved_words: FxHashSet<(u32, u32)>,
    /// A product that goes through f32 has no counterpart in the arithmetic of a run.
    widens_products: bool,
}

impl<'a> KernelRuns<'a> {
    pub fn new(old: &'a Graph<'a>, new: &'a Graph<'a>, chip: Chip) -> Self {
        let pointers = old.object.relocations.iter().zip(&new.object.relocations);
        let pointers = pointers.filter_map(|(old, new)| old.target.zip(new.target));
        let halves = |(from, to): Pair| {
            [0, 32].map(|shift| ((from.0 >> shift) as u32, (to.0 >> shift) as u32))
        };
        let half_products = |graph: &Graph| -> usize {
            let shapes = graph.instructions().filter_map(|(_, inst)| MatrixShape::of(&inst));
            shapes.filter(|shape| shape.result == FloatFormat::F16).map(|shape| shape.depth).sum()
        };
        let widens_products = half_products(new) < half_products(old);
        KernelRuns {
            old,
            new,
            chip,
            moved_words: pointers.flat_map(halves).collect(),
            widens_products,
        }
    }

    /// Returns how many runs reached the kernel's end.
    pub fn kernel(&self, entries: Pair) -> Result<usize, Box<Finding>> {
        let run = |seed| {
            self.compare(entries, seed).map(usize::from).map_err(|(pair, problem)| {
                let code = self.new.inst(pair.1).map(|inst| (pair.1, inst));
                Box::new(Finding::in_code(self.old, pair, code.as_slice(), problem))
            })
        };
        (0..SEEDS).map(run).sum()
    }

    fn compare(&self, (from, to): Pair, seed: u64) -> Result<bool, (Pair, Problem)> {
        let mut old = Machine::new(self.old, Chip::B0, from, seed);
        old.stops_at_half_products = self.widens_products;
        let old_end = old.run(MOST_STEPS, usize::MAX);
        let has_ended = old_end == Ending::Finished;
        let mut new = Machine::new(self.new, self.chip, to, seed);
        let new_end = new.run(
            old.steps.saturating_mul(MOST_STEPS_PER_STEP),
            old.events.len() + usize::from(has_ended),
        );
        let difference = |pair, text: String| {
            Err((pair, (FindingKind::Difference, format!("in a run of the whole kernel, {text}"))))
        };
        let is_same =
            |(old, new): (&u32, &u32)| old == new || self.moved_words.contains(&(*old, *new));
        for (expected, actual) in old.events.iter().zip(&new.events) {
            let pair = (expected.at, actual.at);
            if expected.name != actual.name {
                return difference(
                    pair,
                    format!("there is {} where the original has {}", actual.name, expected.name),
                );
            }
            if expected.words.len() != actual.words.len()
                || !expected.words.iter().zip(&actual.words).all(is_same)
            {
                return difference(
                    pair,
                    format!("{} has other values than in the original", actual.name),
                );
            }
        }
        let pair = (old.events.get(new.events.len()).map_or(old.at, |it| it.at), new.at);
        match new_end {
            Ending::Fault(why) => {
                Err((pair, (FindingKind::Fault, format!("in a run of the whole kernel: {why}"))))
            }
            Ending::Lost => {
                difference(pair, "the rewritten code runs into what is no instruction".into())
            }
            Ending::Interrupted if !has_ended && new.events.len() >= old.events.len() => Ok(false),
            Ending::Finished if has_ended && new.events.len() == old.events.len() => {
                let mut written = old.wave.lds.keys().chain(new.wave.lds.keys());
                match written
                    .find(|&&at| !is_same((&old.wave.lds_dword(at), &new.wave.lds_dword(at))))
                {
                    Some(at) => difference(
                        pair,
                        format!("LDS ends up different at byte {:?}", Address((*at).into())),
                    ),
                    None => Ok(true),
                }
            }
            _ => difference(pair, "the two do not end at the same point".into()),
        }
    }
}
