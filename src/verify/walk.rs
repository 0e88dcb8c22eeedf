//! Walks both programs together, from every pair of entries, along every path.

use super::counterpart::{following, is_padding, is_same, line, starts_far_jump};
use super::counters::{Counter, counts_as_lds, limit};
use super::experiment::Skew;
use super::finding::{Finding, FindingKind, Problem};
use super::graph::{Graph, Located, is_call};
use super::model::Chip;
use super::notebook::Notebook;
use super::site::{Rejection, Sites};
use super::timing::{Earlier, ReuseHints};
use crate::address::Address;
use crate::inst::{Class, Flow, Inst, Op};
use rustc_hash::{FxHashMap, FxHashSet};

/// After this many findings, more would help nobody.
pub const MOST_FINDINGS: usize = 1000;
/// A line of this many jumps and pads is taken for an endless loop.
const LONGEST_SPIN: usize = 256;
const STEPS_PER_PROGRESS_CALL: usize = 4096;

/// An address in the original, and where the rewritten code is at the same moment.
pub type Pair = (Address, Address);

pub struct Walk<'a> {
    pub old: &'a Graph<'a>,
    pub new: &'a Graph<'a>,
    chip: Chip,
    pub sites: Sites<'a>,
    work: Vec<(Pair, Skew)>,
    /// For each dword of the original, a mark for the first rewritten dword and skew met with it.
    first_counterparts: Vec<u64>,
    other_counterparts: FxHashSet<(Address, u64)>,
    /// The instructions of sums that were compared as a whole, each with the one that runs next.
    pub skipped: [FxHashMap<Address, Address>; 2],
    /// The dwords of the original at which it has met an instruction.
    pub visited: Vec<usize>,
    /// How many LDS operations stand for each instruction that was replaced.
    pub replaced: FxHashMap<Address, u8>,
    pub executed: FxHashSet<Address>,
    pub raised_waits: Vec<(Located, Located)>,
    hints: ReuseHints,
    earlier: Earlier,
    /// Dwords of the rewritten code, each with the instruction that it stands for.
    pub origins: Vec<(usize, Address)>,
    pub added: FxHashSet<Address>,
    pub findings: Vec<Finding>,
}

impl<'a> Walk<'a> {
    pub fn new(old: &'a Graph<'a>, new: &'a Graph<'a>, chip: Chip, notebook: &'a Notebook) -> Self {
        Walk {
            old,
            new,
            chip,
            sites: Sites::new(old, new, chip, notebook),
            work: Vec::new(),
            first_counterparts: vec![0; old.dword_count],
            other_counterparts: FxHashSet::default(),
            skipped: Default::default(),
            visited: Vec::new(),
            replaced: FxHashMap::default(),
            executed: FxHashSet::default(),
            raised_waits: Vec::new(),
            hints: ReuseHints::default(),
            earlier: Earlier::default(),
            origins: Vec::new(),
            added: FxHashSet::default(),
            findings: Vec::new(),
        }
    }

    pub fn start_at(&mut self, entries: Pair) {
        self.work.push((entries, None));
    }

    /// `progress` gets the number of instructions so far.
    pub fn run(&mut self, progress: &dyn Fn(usize)) {
        for steps in 0.. {
            let Some((pair, skew)) =
                self.work.pop().filter(|_| self.findings.len() < MOST_FINDINGS)
            else {
                break;
            };
            if steps % STEPS_PER_PROGRESS_CALL == 0 {
                progress(self.visited.len());
            }
            self.visit(pair, skew);
        }
    }

    pub fn push(&mut self, pair: Pair) {
        // Once a jump may land on any instruction, all of those are pairs, and no other place is code.
        let landings = &self.old.facts.landings;
        if landings.is_empty() || landings.binary_search(&pair.0).is_ok() {
            self.work.push((pair, None));
        }
    }

    pub fn report(&mut self, pair: Pair, code: &[Located], problem: Problem) {
        self.findings.push(Finding::in_code(self.old, pair, code, problem));
    }

    fn is_first_visit(&mut self, dword: usize, pair: Pair, skew: Skew) -> bool {
        let place = self.new.dword(pair.1).map_or(u64::from(u32::MAX), |dword| dword as u64 + 1);
        let mark = place << 9 | skew.map_or(0, |skew| 256 | u64::from(skew));
        let first = &mut self.first_counterparts[dword];
        if *first == 0 {
            *first = mark;
            self.visited.push(dword);
            return true;
        }
        if *first == mark {
            return false;
        }
        if self.other_counterparts.contains(&(pair.0, mark)) {
            return false;
        }
        // An instruction is met again only by way of padding or a far jump, which each take room.
        if self.other_counterparts.len() > 2 * self.new.dword_count {
            let text = "too many places in the rewritten code stand for this instruction";
            self.report(pair, &[], (FindingKind::NotVerified, text.into()));
            return false;
        }
        self.other_counterparts.insert((pair.0, mark))
    }

    fn past_arithmetic(&self, side: usize, at: Address) -> Address {
        let steps = std::iter::successors(Some(at), |at| self.skipped[side].get(at).copied());
        steps.take(self.skipped[side].len() + 1).last().unwrap_or(at)
    }

    fn visit(&mut self, (at, other): Pair, skew: Skew) {
        let pair @ (at, other) = (self.past_arithmetic(0, at), self.past_arithmetic(1, other));
        // What code does once it has run off the end is undefined.
        let Some(dword) = self.old.dword(at) else { return };
        if !self.is_first_visit(dword, pair, skew) {
            return;
        }
        let Some(inst) = self.old.inst(at) else {
            if self.old.is_past_compiled_code(at) {
                return;
            }
            let text = "the original does not decode here";
            return self.report(pair, &[], (FindingKind::NotVerified, text.into()));
        };
        // The filler after a function traps, and only a branch that is never taken leads there.
        if inst.op() == Op::S_CODE_END {
            return;
        }
        if self.may_stay(&(at, inst), other) {
            let rejected_insertion = match self.after_insertion(pair, skew, &inst) {
                // The handler ends the wave, so what follows may be no code.
                Ok(_) if inst == Inst::fatal_trap() => return,
                Ok((same, skew)) => return self.unchanged((at, inst), same, skew),
                Err(rejection) => rejection,
            };
            if let Some(next) = self.end_of_nothing(at, &inst) {
                if inst.info().flow != Flow::Next {
                    self.check_dropped_jump(pair);
                }
                return self.work.push(((next, other), skew));
            }
            if let Some(rejection) = rejected_insertion.or_else(|| self.missing(&inst, other)) {
                return self.report(pair, &rejection.code, rejection.problem);
            }
        }
        self.changed((at, inst), (other, skew));
    }

    /// Whether finding the instruction again is proof enough.
    fn may_stay(&self, (at, inst): &Located, other: Address) -> bool {
        let has_no_mask = || {
            let first = line(self.new, other)
                .find(|(_, it)| !is_padding(it) && it.op() != Op::S_SET_VGPR_MSB);
            first.is_some_and(|(other, first)| {
                first == *inst
                    && self.new.context(other).banks.is_reached()
                    && !self.new.facts.multicasts.contains(&other)
            })
        };
        match inst.info().class {
            _ if !self.chip.may_mishandle(inst) => true,
            Class::Tensor | Class::Vmem => has_no_mask(),
            _ => inst.info().flow == Flow::JumpBy && self.old.target(*at, inst).is_some(),
        }
    }

    /// Where the original goes on after instructions that need no counterpart: a plain jump, a hint,
    /// or the filler through which a function with no terminator runs into the next.
    fn end_of_nothing(&self, at: Address, inst: &Inst) -> Option<Address> {
        if inst.op() == Op::S_DELAY_ALU {
            return Some(at + inst.size());
        }
        if matches!(inst.info().flow, Flow::Branch | Flow::JumpBy) {
            let is_idle = |(_, it): Located| is_padding(&it) || it.info().flow == Flow::JumpBy;
            let spins =
                line(self.old, at).all(is_idle) && line(self.old, at).nth(LONGEST_SPIN).is_some();
            return self.old.target(at, inst).filter(|_| !spins);
        }
        let is_filler = |at: &Address| self.old.inst(*at) == Some(Inst::sopp(Op::S_NOP, 0));
        let end = std::iter::successors(Some(at), |&at| Some(at + 4)).find(|at| !is_filler(at))?;
        let is_boundary = self.old.functions.contains_key(&end)
            || self.old.dword(end).is_none()
            || self.old.inst(end).is_some_and(|inst| inst.op() == Op::S_CODE_END);
        (end != at && is_boundary).then_some(end)
    }

    /// A jump ends the risk of a replay, and the code after it may rely on that.
    fn check_dropped_jump(&mut self, pair @ (_, other): Pair) {
        let drains = |(at, inst): &Located| {
            limit(inst, Counter::Translation) == Some(0) || starts_far_jump(self.new, *at)
        };
        let first = line(self.new, other).find(|it| drains(it) || !is_padding(&it.1));
        if !first.is_some_and(|it| drains(&it))
            && let Some(operation) = self.earlier.untranslated(self.new, other)
        {
            let text = format!("without this jump, the operation at {operation:?} may be replayed");
            self.report(pair, &[], (FindingKind::Fault, text));
        }
    }

    fn is_counterpart(&self, (at, inst): &Located, (other, new): &Located) -> bool {
        if new.op() != Op::S_GET_PC_I64 {
            return is_same(inst, new);
        }
        if is_call(inst) {
            // A far jump to the call may use the pair that the call overwrites.
            let mut later = line(self.old, *at + inst.size()).take(2);
            let is_far_jump_too =
                inst.simm16() == 0 && later.any(|it| it.1.op() == Op::S_SET_PC_I64);
            let is_call = |link| {
                link == *at + inst.size() || is_far_jump_too || !starts_far_jump(self.new, *other)
            };
            return self.imitated_call(inst, *other).is_some_and(|(_, link)| is_call(link));
        }
        // A veneer may use the pair that the code behind it reads the PC into.
        let jumps =
            |graph: &Graph, at| graph.facts.sums.get(&at).is_some_and(|sum| sum.jump.is_some());
        inst == new && (jumps(self.old, *at) || !starts_far_jump(self.new, *other))
    }

    /// Looks for `inst` behind any inserted code. No rejection means that it is not there.
    fn after_insertion(
        &mut self,
        (at, other): Pair,
        skew: Skew,
        inst: &Inst,
    ) -> Result<(Located, Skew), Option<Rejection>> {
        let mut code = Vec::new();
        let mut steps = line(self.new, other).filter(|(at, _)| !self.skipped[1].contains_key(at));
        let same = loop {
            let step = steps.next().ok_or(None)?;
            if self.is_counterpart(&(at, *inst), &step) {
                break step;
            }
            if inst.op() == Op::S_DELAY_ALU && !is_padding(&step.1) {
                return Err(None);
            }
            let is_prefix = matches!(step.1.op(), Op::GLOBAL_PREFETCH_B8 | Op::GLOBAL_WB);
            let is_alu = matches!(step.1.info().class, Class::Salu | Class::Valu);
            // The same instruction further on may be the next site's, or a later one of the original.
            let stands_for_it = step.1.op() == Op::S_BARRIER_SIGNAL
                || (step.1.op() == inst.op()
                    && !is_prefix
                    && !code
                        .iter()
                        .chain([&step])
                        .any(|it: &Located| starts_far_jump(self.new, it.0)));
            if !is_padding(&step.1) && (stands_for_it || !(is_alu || is_prefix)) {
                return Err(None);
            }
            code.push(step);
        };
        drop(steps);
        let mut skew = skew;
        if !code.iter().all(|(_, inst)| is_padding(inst)) {
            match self.sites.insertion(at, skew, &code) {
                Ok(left) => skew = left,
                Err(problem) => {
                    let is_dropped = is_padding(inst) && problem.0 == FindingKind::NotVerified;
                    code.push(same);
                    return Err((!is_dropped).then_some(Rejection {
                        problem,
                        code,
                        resumes: None,
                    }));
                }
            }
            self.executed.insert(at);
            self.added.extend(code.iter().map(|step| step.0));
        }
        let ignores_banks = is_padding(inst)
            || (inst.info().class == Class::Salu
                && inst.info().flow == Flow::Next
                && inst.hwreg().is_none()
                && inst.op() != Op::S_GET_PC_I64);
        match skew {
            Some(banks) if !ignores_banks => {
                let text = format!(
                    "the banks are left at {banks:#04x}, which the original does not have here"
                );
                code.push(same);
                Err(Some(Rejection {
                    problem: (FindingKind::Difference, text),
                    code,
                    resumes: None,
                }))
            }
            _ => Ok((same, skew.filter(|_| inst.op() != Op::S_SET_VGPR_MSB))),
        }
    }

    /// Waits, padding and control flow have no equivalent but themselves.
    fn missing(&self, inst: &Inst, other: Address) -> Option<Rejection> {
        if !is_padding(inst) && inst.info().flow == Flow::Next {
            return None;
        }
        let padding = line(self.new, other).take_while(|(_, inst)| is_padding(inst)).count();
        let problem = (FindingKind::Difference, format!("the rewritten code lacks `{inst}` here"));
        Some(Rejection {
            problem,
            code: line(self.new, other).take(padding + 1).collect(),
            resumes: None,
        })
    }

    fn note_origin(&mut self, at: Address, other: Address) {
        self.origins.extend(self.new.dword(other).map(|dword| (dword, at)));
        let is_relocated = self.old.is_relocated(at) || self.new.is_relocated(other);
        if is_relocated && (at, self.old.inst(at)) != (other, self.new.inst(other)) {
            let text = "the loader writes into this instruction, which has moved or changed";
            self.report((at, other), &[], (FindingKind::Difference, text.into()));
        }
        // The checks of timing see only the code that the analysis reaches.
        if !self.new.context(other).banks.is_reached() && self.findings.is_empty() {
            let text = "it is not known how the rewritten code gets here";
            self.report((at, other), &[], (FindingKind::NotVerified, text.into()));
        }
    }

    fn changed(&mut self, original: Located, start: (Address, Skew)) {
        let (at, next) = (original.0, following(self.old, &original));
        let outcome = self.sites.replacement(&original, start);
        let code = outcome.as_ref().map_or_else(|rejection| &rejection.code, |(code, _)| code);
        let pieces = code.iter().filter(|(_, inst)| counts_as_lds(inst)).count().min(63) as u8;
        self.replaced.entry(at).and_modify(|it| *it = pieces.min(*it)).or_insert(pieces);
        match outcome {
            Ok((code, skew)) => {
                self.executed.insert(at);
                self.added.extend(code.iter().map(|step| step.0));
                code.iter().for_each(|step| self.note_origin(at, step.0));
                if let Some(hinted) = self.hints.stale(self.new, &original.1, &code) {
                    let text = "a reuse hint is next to a matrix instruction that has changed";
                    self.report((at, hinted.0), &[hinted], (FindingKind::Fault, text.into()));
                }
                match (next, code.last().and_then(|last| following(self.new, last))) {
                    (Some(next), Some(other)) => self.work.push(((next, other), skew)),
                    (None, _) if skew.is_none() => self.keep_targets(at),
                    _ => {
                        let text = "it is not known how the rewritten code goes on";
                        self.report((at, start.0), &code, (FindingKind::NotVerified, text.into()));
                    }
                }
            }
            Err(Rejection { problem, code, resumes }) => {
                self.report((at, start.0), &code, problem);
                next.zip(resumes).into_iter().for_each(|pair| self.push(pair));
            }
        }
    }

    fn unchanged(&mut self, original @ (at, inst): Located, same: Located, skew: Skew) {
        let (other, new) = same;
        self.note_origin(at, other);
        if limit(&new, Counter::Lds) > limit(&inst, Counter::Lds) {
            self.raised_waits.push((original, same));
        }
        let outcome = match new.op() {
            _ if is_call(&inst) => self.compare_calls(&original, &same),
            Op::S_GET_PC_I64 => self.compare_sums(at, other),
            _ => {
                if inst.info().flow != Flow::Next {
                    self.follow_jump(&original, &same, skew);
                }
                if let Some(next) = self.old.continuation(at, &inst) {
                    self.work.push(((next, other + new.size()), skew));
                }
                match self.chip.certain_fault(&new) {
                    Some(why) => Err((FindingKind::Fault, why.into())),
                    None if new.op() == Op::S_CLAUSE => self.compare_clauses(&original, &same),
                    None => Ok(()),
                }
            }
        };
        if let Err(problem) = outcome {
            self.report((at, other), &[same], problem);
        }
    }

    /// Where a jump through a register leads is compared at the instruction that made the address.
    fn follow_jump(&mut self, (at, inst): &Located, (other, new): &Located, skew: Skew) {
        match (self.old.transfer(*at), self.new.target(*other, new)) {
            (None, Some(to)) => {
                let targets = self.old.targets(*at, inst).into_iter();
                self.work.extend(targets.map(|from| ((from, to), skew)));
            }
            _ if inst.info().flow != Flow::JumpBy => {}
            _ if at == other => self.keep_targets(*at),
            _ => {
                let text = "this jump counts from its own address, and has moved";
                self.report(
                    (*at, *other),
                    &[(*other, *new)],
                    (FindingKind::Difference, text.into()),
                );
            }
        }
    }

    /// A clause that is kept must hold instructions of the same kinds, or only LDS operations.
    fn compare_clauses(&self, old: &Located, new: &Located) -> Result<(), Problem> {
        let kinds = |graph: &'a Graph, (start, clause): &Located| {
            let members = line(graph, *start).skip(1).take(usize::from(clause.simm16() & 63) + 1);
            members.map(|(_, inst)| {
                (inst.info().class, inst.size(), super::counters::counter_of(&inst))
            })
        };
        let is_legal = kinds(self.old, old).eq(kinds(self.new, new))
            || (kinds(self.new, new).all(|(class, ..)| class == Class::Lds) && new.1.simm16() < 63);
        let text = "the clause now holds other instructions than it was made for";
        if is_legal { Ok(()) } else { Err((FindingKind::Fault, text.into())) }
    }
}
