//! Follows every path from an instruction, with a count of what has passed.

use crate::address::Address;
use crate::inst::{Class, Flow, Inst, Op, VgprSet, Vgprs};
use crate::verify::counters::Counter;
use crate::verify::graph::{Graph, Located};
use crate::verify::registers::Vectors;
use rustc_hash::FxHashMap;

/// The trap after which a wave does not go on.
const ABORT: u16 = 2;

pub enum Judgement {
    Found,
    /// Nothing further on this path matters.
    Safe,
    GoOn(u8),
}

/// All that a search depends on, besides the registers that it watches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Question {
    /// Asked of an empty [`Cleared`], which is then dropped.
    Once,
    Spacing {
        slots: u8,
    },
    AfterTranscendental,
    ScratchBase,
    Interlock {
        class: Class,
        counter: Option<Counter>,
        is_only_added: bool,
    },
}

/// The registers that an instruction only reads, and those that it writes.
type Watched = [VgprSet; 2];

/// For each branch target and count, the registers for which searches have found nothing from there
/// on. Without this, a row of instructions that can each be skipped would take quadratic time.
#[derive(Default)]
pub struct Cleared(FxHashMap<(Question, Address, u8), Watched>);

pub struct PathSearch<'a> {
    cleared: &'a mut Cleared,
    question: Question,
    watched: Watched,
}

impl Cleared {
    pub fn ask(&mut self, question: Question, operands: &[Vectors]) -> PathSearch<'_> {
        let mut watched = Watched::default();
        for Vectors { info, numbers, .. } in operands {
            let vgprs = Vgprs::physical(numbers.start, numbers.len() as u8);
            watched[usize::from(info.access.writes())].add(vgprs);
        }
        PathSearch { cleared: self, question, watched }
    }

    pub fn ask_once(&mut self) -> PathSearch<'_> {
        self.ask(Question::Once, &[])
    }
}

impl PathSearch<'_> {
    /// The first instruction after this one that `judge` finds, with the count there.
    pub fn after(
        self,
        graph: &Graph,
        (at, inst): &Located,
        judge: impl FnMut(Address, &Inst, u8) -> Judgement,
    ) -> Option<(Address, u8)> {
        self.from(graph, &graph.successors(*at, inst), judge)
    }

    pub fn from(
        mut self,
        graph: &Graph,
        starts: &[Address],
        mut judge: impl FnMut(Address, &Inst, u8) -> Judgement,
    ) -> Option<(Address, u8)> {
        let mut work: Vec<_> = starts.iter().map(|&at| (at, 0)).collect();
        while let Some((at, count)) = work.pop() {
            let Some(inst) = graph.inst(at) else { continue };
            match judge(at, &inst, count) {
                Judgement::Found => {
                    *self.cleared = Cleared::default();
                    return Some((at, count));
                }
                Judgement::Safe => {}
                Judgement::GoOn(_) if inst.op() == Op::S_TRAP && inst.simm16() == ABORT => {}
                Judgement::GoOn(count) if inst.info().flow == Flow::Next => {
                    work.push((at + inst.size(), count))
                }
                Judgement::GoOn(count) => {
                    let next = graph.successors_or_hubs(at, &inst).into_iter();
                    let new = next.filter(|&at| self.is_new(at, count));
                    work.extend(new.flat_map(|at| graph.after_hub(at)).map(|at| (at, count)));
                }
            }
        }
        None
    }

    fn is_new(&mut self, at: Address, count: u8) -> bool {
        let (key, own) = ((self.question, at, count), self.watched);
        let known = self.cleared.0.get(&key);
        let all = known.map_or(own, |known| [0, 1].map(|it| known[it].union(&own[it])));
        self.cleared.0.insert(key, all) != Some(all)
    }
}
