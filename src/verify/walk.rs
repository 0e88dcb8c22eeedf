//! Walks both programs together, from every pair of entries, along every path.

use super::counterpart::{following, is_padding, is_same, line, past_arithmetic};
use super::finding::{Finding, FindingKind, Problem, Verification};
use super::graph::{Graph, Located, is_call};
use super::hazards;
use super::image::first_difference;
use super::model::Chip;
use super::pc_sum::{PcSum, Usage};
use super::readers::Holder;
use super::registers::Register;
use super::site::{Rejection, Sites, describe_reader};
use crate::address::Address;
use crate::inst::{Class, Flow, Inst, Op};
use std::collections::{HashMap, HashSet};

/// After this many findings, more would help nobody.
const MOST_FINDINGS: usize = 1000;
/// An instruction is met at several rewritten addresses only where padding precedes a label.
const MOST_COUNTERPARTS: usize = 256;
const STEPS_PER_PROGRESS_CALL: usize = 4096;

/// An address in the original, and where the rewritten code is at the same moment.
type Pair = (Address, Address);

pub struct Walk<'a> {
    old: &'a Graph<'a>,
    new: &'a Graph<'a>,
    chip: Chip,
    sites: Sites<'a>,
    work: Vec<Pair>,
    /// For each dword of the original, 1 more than the first rewritten dword met with it.
    first_counterparts: Vec<u32>,
    other_counterparts: HashMap<Address, Vec<u32>>,
    visited: usize,
    replaced: HashSet<Address>,
    executed: HashSet<Address>,
    findings: Vec<Finding>,
}

impl<'a> Walk<'a> {
    pub fn new(old: &'a Graph<'a>, new: &'a Graph<'a>, chip: Chip, findings: Vec<Finding>) -> Self {
        Walk {
            old,
            new,
            chip,
            sites: Sites::new(old, new, chip),
            work: Vec::new(),
            first_counterparts: vec![0; old.dword_count()],
            other_counterparts: HashMap::new(),
            visited: 0,
            replaced: HashSet::new(),
            executed: HashSet::new(),
            findings,
        }
    }

    /// `progress` gets the fraction that is done.
    pub fn run(mut self, entries: Vec<Pair>, progress: &dyn Fn(f64)) -> Verification {
        self.work = entries;
        self.work.reverse();
        let total = self.old.instruction_count().max(1) as f64;
        for steps in 0.. {
            let Some(pair) = self.work.pop().filter(|_| self.findings.len() < MOST_FINDINGS) else {
                break;
            };
            if steps % STEPS_PER_PROGRESS_CALL == 0 {
                progress((self.visited as f64 / total).min(1.0));
            }
            self.visit(pair);
        }
        progress(1.0);
        self.findings
            .sort_by(|a, b| (a.original_address, &a.detail).cmp(&(b.original_address, &b.detail)));
        self.findings
            .dedup_by(|a, b| (a.original_address, &a.detail) == (b.original_address, &b.detail));
        Verification {
            findings: self.findings,
            unchanged_instructions: self.visited - self.replaced.len(),
            executed_sites: self.executed.len(),
            rounding_difference: self.sites.rounding_difference,
        }
    }

    fn report(&mut self, (at, other): Pair, code: &[Located], (kind, detail): Problem) {
        self.findings.push(Finding {
            location: String::new(),
            kind,
            symbol: self.old.function_name(at),
            original_address: at.0,
            rewritten_address: other.0,
            original_code: self.old.inst(at).iter().map(Inst::to_string).collect(),
            rewritten_code: code.iter().map(|(_, inst)| inst.to_string()).collect(),
            detail,
        });
    }

    fn is_first_visit(&mut self, dword: usize, pair: Pair) -> bool {
        let mark = self.new.dword(pair.1).map_or(u32::MAX, |dword| dword as u32 + 1);
        let first = &mut self.first_counterparts[dword];
        if *first == 0 {
            *first = mark;
            self.visited += 1;
            return true;
        }
        if *first == mark {
            return false;
        }
        let others = self.other_counterparts.entry(pair.0).or_default();
        if others.contains(&mark) {
            return false;
        }
        if others.len() == MOST_COUNTERPARTS {
            let text = "too many places in the rewritten code stand for this instruction";
            self.report(pair, &[], (FindingKind::NotVerified, text.into()));
            return false;
        }
        others.push(mark);
        true
    }

    fn visit(&mut self, (at, other): Pair) {
        let at = past_arithmetic(self.old, at);
        // What code does once it has run off the end is undefined.
        let Some(dword) = self.old.dword(at) else { return };
        let pair = (at, other);
        if !self.is_first_visit(dword, pair) {
            return;
        }
        let Some(inst) = self.old.inst(at) else {
            let text = "the original does not decode here";
            return self.report(pair, &[], (FindingKind::NotVerified, text.into()));
        };
        if !self.chip.may_mishandle(&inst) || self.is_plain_jump(at, &inst) {
            let same = line(self.new, other).next().filter(|(_, new)| is_same(&inst, new));
            if let Some(same) = same {
                return self.unchanged((at, inst), same);
            }
            if let Some(end) = self.end_of_alignment(at) {
                return self.work.push((end, other));
            }
            let rejected_insertion = match self.after_insertion(pair, &inst) {
                Ok(same) => return self.unchanged((at, inst), same),
                Err(rejection) => rejection,
            };
            if let Some(rejection) = rejected_insertion.or_else(|| self.missing(&inst, other)) {
                return self.report(pair, &rejection.code, rejection.problem);
            }
        }
        self.replaced.insert(at);
        self.changed((at, inst), other);
    }

    fn is_plain_jump(&self, at: Address, inst: &Inst) -> bool {
        inst.info().flow == Flow::JumpBy && self.old.target(at, inst).is_some()
    }

    /// A function with no terminator runs through filler, of which a moved one has another amount.
    fn end_of_alignment(&self, at: Address) -> Option<Address> {
        let is_filler = |at: &Address| self.old.inst(*at) == Some(Inst::sopp(Op::S_NOP, 0));
        let end = std::iter::successors(Some(at), |&at| Some(at + 4)).find(|at| !is_filler(at))?;
        let is_boundary = self.old.functions.contains_key(&end)
            || self.old.dword(end).is_none()
            || self.old.inst(end).is_some_and(|inst| inst.op() == Op::S_CODE_END);
        (end != at && is_boundary).then_some(end)
    }

    /// Looks for `inst` behind inserted code. No rejection means that it is not there.
    fn after_insertion(&mut self, pair: Pair, inst: &Inst) -> Result<Located, Option<Rejection>> {
        let mut code = Vec::new();
        let mut steps = line(self.new, pair.1);
        let same = loop {
            let step = steps.next().ok_or(None)?;
            if is_same(inst, &step.1) {
                break step;
            }
            let is_prefix = matches!(step.1.op(), Op::GLOBAL_PREFETCH_B8 | Op::GLOBAL_WB);
            let is_alu = matches!(step.1.info().class, Class::Salu | Class::Valu);
            // The same instruction further on may be the next site's, or a later one of the original.
            let stands_for_it = step.1.op() == inst.op() || step.1.op() == Op::S_BARRIER_SIGNAL;
            if !is_padding(&step.1) && (stands_for_it || !(is_alu || is_prefix)) {
                return Err(None);
            }
            code.push(step);
        };
        if !code.iter().all(|(_, inst)| is_padding(inst)) {
            if let Err(problem) = self.sites.insertion(pair.0, &code) {
                let is_dropped = is_padding(inst) && problem.0 == FindingKind::NotVerified;
                code.push(same);
                return Err((!is_dropped).then_some(Rejection { problem, code, resumes: None }));
            }
            self.executed.insert(pair.0);
            code.iter().for_each(|step| self.check_hazards(pair.0, step));
        }
        Ok(same)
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

    fn changed(&mut self, original: Located, other: Address) {
        let (at, next) = (original.0, following(self.old, &original));
        match self.sites.replacement(&original, other) {
            Ok(code) => {
                self.executed.insert(at);
                code.iter().for_each(|step| self.check_hazards(at, step));
                if let Some(hinted) = hazards::stale_reuse_hint(self.new, &original.1, &code) {
                    let text = "a reuse hint is next to a matrix instruction that has changed";
                    self.report((at, hinted.0), &[hinted], (FindingKind::Fault, text.into()));
                }
                match next.zip(code.last().and_then(|last| following(self.new, last))) {
                    Some(pair) => self.work.push(pair),
                    None => self.land_in_place(at),
                }
            }
            Err(Rejection { problem, code, resumes }) => {
                self.report((at, other), &code, problem);
                self.work.extend(next.zip(resumes));
            }
        }
    }

    /// A jump by an unknown distance is right only if all that it can reach has stayed where it was.
    fn land_in_place(&mut self, jump: Address) {
        self.work.extend(self.old.landings(jump).iter().map(|&landing| (landing, landing)));
    }

    fn check_hazards(&mut self, at: Address, step: &Located) {
        if self.chip != Chip::A0 {
            return;
        }
        if let Some((text, early)) = hazards::check(self.new, step.0, &step.1) {
            let early = early.and_then(|early| Some((early, self.new.inst(early)?)));
            let code: Vec<_> = [*step].into_iter().chain(early).collect();
            self.report((at, step.0), &code, (FindingKind::Fault, text));
        }
    }

    fn unchanged(&mut self, (at, inst): Located, same: Located) {
        let (other, new) = same;
        self.check_hazards(at, &same);
        let problem = match new.op() {
            Op::S_GET_PC_I64 => self.compare_sums(at, other).err(),
            Op::S_CLAUSE => self.compare_clauses(at, other, &inst),
            Op::S_ADD_PC_I64 => {
                self.chip.certain_fault(&new).map(|why| (FindingKind::Fault, why.into()))
            }
            _ => None,
        };
        if let Some(problem) = problem {
            self.report((at, other), &[same], problem);
        }
        if inst.info().flow != Flow::Next {
            match (self.old.target(at, &inst), self.new.target(other, &new)) {
                (Some(from), Some(to)) => self.work.push((from, to)),
                (None, None) => self.land_in_place(at),
                _ => {
                    let kind = if is_call(&inst) { "call" } else { "jump" };
                    let text = format!("only one side of this {kind} has a known target");
                    self.report((at, other), &[same], (FindingKind::NotVerified, text));
                }
            }
        }
        if inst.info().flow.continues() {
            self.work.push((at + inst.size(), other + new.size()));
        }
    }

    /// A clause that is kept must still hold instructions of the same kinds.
    fn compare_clauses(&self, at: Address, other: Address, clause: &Inst) -> Option<Problem> {
        let kinds = |graph: &'a Graph, start| {
            let length = usize::from(clause.simm16() & 63) + 2;
            line(graph, start).take(length).map(|(_, inst)| (inst.info().class, inst.size()))
        };
        let text = "the clause now holds other instructions than it was made for";
        (!kinds(self.old, at).eq(kinds(self.new, other))).then(|| (FindingKind::Fault, text.into()))
    }

    /// Checks that two reads of the PC lead to the same data or to corresponding code.
    fn compare_sums(&mut self, at: Address, other: Address) -> Result<(), Problem> {
        let (Some(old), Some(new)) = (self.old.sums.get(&at), self.new.sums.get(&other)) else {
            return Err((FindingKind::NotVerified, "this read of the PC was not followed".into()));
        };
        let is_unmoved = at == other && old.value == new.value && old.scratch == new.scratch;
        if !is_unmoved {
            if is_entered_midway(self.old, old) || is_entered_midway(self.new, new) {
                let text = "other code jumps into the computation of this address";
                return Err((FindingKind::NotVerified, text.into()));
            }
            let is_shared = |entry| old.scratch.contains(entry) && new.scratch.contains(entry);
            for &(number, _) in old.scratch.iter().chain(&new.scratch).filter(|e| !is_shared(e)) {
                self.require_unread(old, Holder::Scalar(number), number)?;
            }
        }
        let is_in_code = self.old.dword(old.value).is_some();
        match old.usage {
            Usage::Transfer(_) if is_in_code => Ok(()),
            _ if old.arithmetic.is_empty() && old.value != new.value => {
                let mut halves = [old.pair.0, old.pair.0 + 1].into_iter();
                halves.try_for_each(|half| self.require_unread(old, Holder::PcInScalar(half), half))
            }
            // An address in code that is never entered may be the base of an array elsewhere.
            Usage::Kept
                if !old.arithmetic.is_empty()
                    && self.old.taken.contains(&old.value)
                    && (old.value == new.value || self.old.is_ever_entered(old)) =>
            {
                self.work.push((old.value, new.value));
                Ok(())
            }
            _ if old.value != new.value => {
                let (actual, expected) = (new.value, old.value);
                let text =
                    format!("the address is {actual:?} where the original gives {expected:?}");
                Err((FindingKind::Difference, text))
            }
            Usage::Data | Usage::Kept if !self.old.is_in_instruction(old.value) => {
                self.compare_data_in_code(old.value)
            }
            _ => Ok(()),
        }
    }

    fn require_unread(&mut self, sum: &PcSum, holder: Holder, number: u8) -> Result<(), Problem> {
        self.sites.readers.find(sum.finished, holder).map_or(Ok(()), |reader| {
            let (register, reader) = (Register::Scalar(number), describe_reader(self.old, reader));
            Err((
                FindingKind::Difference,
                format!("{register} depends on where the code is, and {reader}"),
            ))
        })
    }

    /// A table in a code section reaches as far as the next instruction that can run.
    fn compare_data_in_code(&self, start: Address) -> Result<(), Problem> {
        let (expected, actual) = (self.old.object.code_at(start), self.new.object.code_at(start));
        let is_code = |&size: &usize| self.old.context(start + size as u32).banks.is_reached();
        let size = (1..expected.len()).find(is_code).unwrap_or(expected.len());
        let gone = || (actual.len() < size).then(|| (actual.len(), "is gone".into()));
        first_difference(&expected[..size], actual).or_else(gone).map_or(Ok(()), |(byte, text)| {
            Err((FindingKind::Difference, format!("the byte at {:?} {text}", start + byte as u32)))
        })
    }
}

fn is_entered_midway(graph: &Graph, sum: &PcSum) -> bool {
    let mut arrivals = sum.path.iter().skip(1).flat_map(|&at| graph.arrivals(at));
    arrivals.any(|from| !sum.path.contains(from))
}
