//! Decides whether bytes that an address points at are code. That they decode is no proof.

use super::prologue::{has_prologue, has_prologue_untagged, prologues};
use super::ranges::{Ranges, gaps};
use super::search::{Procedure, Search};
use super::trace::Borders;
use super::values::Other;
use super::{Entry, InstId, is_padding};
use crate::error::Result;
use crate::inst::{Flow, Op};
use std::collections::BTreeSet;
use std::ops::Range;

/// Why execution might begin somewhere, the best reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Candidate {
    /// A function whose address is stored.
    Function,
    /// It is one of the values that a jump goes to.
    Target,
    /// A jump goes by way of a table, and a word there leads to it. That may lie past the table's end.
    Case,
    /// An exported symbol with no type names it.
    Exported,
    /// A section or the program starts there, and no symbol says what it is.
    Unnamed,
    /// It starts as compiled functions do, and nothing else is known of it.
    Uncalled,
    /// Its address is stored, and may be meant for a load or for a jump.
    Pointer,
    /// A jump by an unknown distance may land there.
    Anywhere,
}

/// The code that has been found. It is brought up to date only when somebody asks.
#[derive(Default)]
pub struct Coverage {
    code: Ranges,
    /// The part of it that may be data.
    pub doubtful: Ranges,
    procedures: usize,
    /// The code that has been decoded again, and a bit for each dword that starts an instruction.
    decoded: Ranges,
    starts: Vec<u64>,
    /// Places that a jump may go to, though they lie inside an instruction.
    pub misfits: BTreeSet<InstId>,
    has_searched_gaps: bool,
    has_sought_prologues: bool,
}

impl Search<'_> {
    pub(super) fn covered(&mut self) -> &Ranges {
        let new = &self.procedures
            [std::mem::replace(&mut self.coverage.procedures, self.procedures.len())..];
        new.iter()
            .flat_map(|it| &it.trace.runs)
            .for_each(|run| self.coverage.code.add(run.clone()));
        &self.coverage.code
    }

    /// `None` outside the code that has been found.
    pub(super) fn starts_instruction(&mut self, id: InstId) -> Option<bool> {
        let run = self.covered().around(id)?;
        let Coverage { decoded, starts, .. } = &mut self.coverage;
        starts.resize(self.text.end().0 as usize / 256 + 1, 0);
        for gap in decoded.gaps(run.clone()) {
            self.text
                .insts(gap)
                .for_each(|(id, _)| starts[id.0 as usize / 256] |= 1 << (id.0 / 4 % 64));
        }
        decoded.add(run);
        Some(id.0.is_multiple_of(4) && starts[id.0 as usize / 256] >> (id.0 / 4 % 64) & 1 == 1)
    }

    /// Returns whether there was anything to judge.
    pub(super) fn judge_candidates(&mut self) -> Result<bool> {
        // These come before any guess, which might begin in the middle of one.
        let is_sure = |first: &(Candidate, InstId)| first.0 < Candidate::Pointer;
        if !self.pointers.candidates.first().is_some_and(is_sure)
            && self.propose_unnamed_functions()
        {
            return Ok(true);
        }
        let is_lost = self.pointers.is_lost();
        if is_lost && self.pointers.candidates.is_empty() && !self.coverage.has_searched_gaps {
            self.coverage.has_searched_gaps = true;
            self.propose_gaps();
            return Ok(true);
        }
        // With no jump through a pointer, nothing can run what only a pointer leads to.
        let may_run =
            |kind: Candidate| kind < Candidate::Pointer || self.pointers.jumps_to != Other::Nothing;
        let Some(&(kind, _)) = self.pointers.candidates.first().filter(|first| may_run(first.0))
        else {
            // Running out of steps cuts a judgement short.
            return self.spend(1).map(|()| false);
        };
        while let Some(&(_, id)) = self.pointers.candidates.first().filter(|first| first.0 == kind)
        {
            self.pointers.candidates.pop_first();
            self.judge(kind, id)?;
        }
        Ok(true)
    }

    fn judge(&mut self, kind: Candidate, id: InstId) -> Result<()> {
        let is_entry = self.borders().is_entry(id);
        let is_jumped_to = matches!(kind, Candidate::Target | Candidate::Case);
        let is_proven = match if is_entry { Some(true) } else { self.starts_instruction(id) } {
            Some(true)
                if matches!(
                    kind,
                    Candidate::Exported
                        | Candidate::Unnamed
                        | Candidate::Uncalled
                        | Candidate::Anywhere
                ) =>
            {
                return Ok(());
            }
            Some(true) => true,
            Some(false) => {
                self.coverage.misfits.extend(is_jumped_to.then_some(id));
                return Ok(());
            }
            None if self.pointers.data.contains(id) => return Ok(()),
            None if kind == Candidate::Uncalled && self.is_in_readable_gap(id) => {
                if self.pointers.jumps_to == Other::Nothing {
                    return Ok(());
                }
                false
            }
            None if has_prologue(self.text, id) => true,
            None if kind == Candidate::Pointer && self.pointers.arrays.contains(&id) => {
                return Ok(());
            }
            // Bytes that no code reads are safe to fix, whatever they are.
            None if kind == Candidate::Unnamed && self.pointers.are_read_through => return Ok(()),
            None if kind != Candidate::Target && !self.is_plausible(id, is_jumped_to) => {
                return Ok(());
            }
            None => match kind {
                Candidate::Function
                | Candidate::Target
                | Candidate::Case
                | Candidate::Unnamed
                | Candidate::Uncalled => true,
                Candidate::Exported | Candidate::Anywhere => !self.may_be_read(id),
                Candidate::Pointer => false,
            },
        };
        if kind == Candidate::Exported && !is_proven {
            self.pointers.propose(id, Candidate::Pointer);
            return Ok(());
        }
        self.calls.insert((None, Some(id)));
        self.arguments.add_pointer_to(id);
        if !is_proven || (!is_entry && self.coverage.doubtful.contains(id)) {
            self.add_guess(id, Candidate::Pointer)
        } else if kind == Candidate::Anywhere {
            self.add_guess(id, kind)
        } else {
            self.enter(id);
            Ok(())
        }
    }

    /// Follows bytes that may be data, but only up to the known code, which they must not upset.
    /// Behind a pointer they may also be read, and so must not change.
    fn add_guess(&mut self, id: InstId, kind: Candidate) -> Result<()> {
        self.called.insert(id);
        if !self.found.insert(id) {
            return Ok(());
        }
        let mut tracer = std::mem::take(&mut self.tracer);
        self.covered();
        let borders = Borders { proven: Some(&self.coverage.code), ..self.borders() };
        let mut procedure = self.explore(&mut tracer, borders, id);
        self.tracer = tracer;
        if procedure.trace.runs.is_empty() {
            return Ok(());
        }
        procedure.trace.edges.retain(|edge| self.starts_instruction(edge.1) != Some(false));
        if kind == Candidate::Pointer {
            procedure.trace.runs.iter().for_each(|run| self.coverage.doubtful.add(run.clone()));
        }
        self.add(Procedure { guess: Some(kind), ..procedure })
    }

    /// Whether an address from which an unknown stretch may be read can mean the bytes at `id`,
    /// which are no known code. One that points into code may mean any, since compilers fold
    /// constants into an array's address, unless it is a jump's target or lies in an object.
    fn may_be_read(&mut self, id: InstId) -> bool {
        let (before, after) = self.covered().neighbours(id);
        let gap = before.unwrap_or_default()..after.unwrap_or(self.text.end());
        self.steps_left = self.steps_left.saturating_sub(self.pointers.readable.len());
        self.steps_left == 0
            || self.pointers.readable.iter().any(|place| {
                match self.coverage.code.contains(*place) {
                    true => {
                        !self.borders().is_entry(*place) && !self.pointers.jumped_to.contains(place)
                    }
                    false => {
                        gap.contains(place)
                            && !self.seeds.objects.iter().any(|it| it.contains(place))
                    }
                }
            })
    }

    fn is_in_readable_gap(&mut self, id: InstId) -> bool {
        let (before, after) = self.covered().neighbours(id);
        let gap = before.unwrap_or_default()..after.unwrap_or(self.text.end());
        self.pointers.readable.range(gap).any(|&it| !has_prologue_untagged(self.text, it))
    }

    /// Whether execution could get from `id` to a jump, to the wave's end or into known code.
    /// Data seldom allows that: it runs into a word that does not decode, or into padding.
    fn is_plausible(&mut self, id: InstId, is_target: bool) -> bool {
        let (_, next) = self.covered().neighbours(id);
        let end = id + self.text.bytes(id).len() as u32;
        self.line(id..next.map_or(end, |next| next.min(end)), is_target).0
    }

    /// Whether the start of `gap` is plausible, and where the line of code from there ends.
    fn line(&mut self, gap: Range<InstId>, is_target: bool) -> (bool, InstId) {
        let (mut is_plausible, mut is_padded, mut end) = (false, false, gap.start);
        for (id, inst) in self.text.insts(gap.clone()) {
            self.steps_left = self.steps_left.saturating_sub(1);
            end = id + inst.size();
            if matches!(inst.op(), Op::UNKNOWN | Op::V_ILLEGAL | Op::S_CODE_END)
                || self.steps_left == 0
            {
                return (is_plausible, end);
            }
            if end > gap.end || self.pointers.data.within(id..end).next().is_some() {
                return (is_plausible, id + 4);
            }
            is_plausible |= inst.info().flow != Flow::Next;
            is_padded = inst.op() == Op::S_NOP;
            if !inst.info().flow.continues() {
                return (true, end);
            }
        }
        // Data may well be followed by padding and the next function, so that shows nothing.
        let is_function = self.seeds.starts.binary_search(&end).is_ok()
            || (is_padded && has_prologue(self.text, end));
        (is_plausible || (self.coverage.code.contains(end) && (is_target || !is_function)), end)
    }

    fn gaps(&mut self) -> Vec<Range<InstId>> {
        self.covered();
        self.text.sections().flat_map(|section| self.coverage.code.gaps(section)).collect()
    }

    /// A compiled function is fixed whether or not anything calls it, so stripping changes nothing.
    /// Returns whether there is one.
    fn propose_unnamed_functions(&mut self) -> bool {
        if std::mem::replace(&mut self.coverage.has_sought_prologues, true) {
            return false;
        }
        let (text, seeds) = (self.text, self.seeds);
        let symbols = seeds.starts.iter().zip(&seeds.details).map(|(&start, it)| start..it.1);
        let unnamed = match seeds.details.iter().any(|it| it.0 == Entry::Symbol) {
            // A pointer may also lead to one that the code before it seems to run into, or that lies
            // under another's symbol.
            _ if self.has_indirect_calls() => {
                gaps(InstId(0)..text.end(), symbols).chain(self.gaps()).collect()
            }
            false if !self.calls.is_empty() => self.gaps(),
            _ => Vec::new(),
        };
        let found: Vec<_> = unnamed.into_iter().flat_map(|range| prologues(text, range)).collect();
        for &id in &found {
            let is_run_into = self.covered().contains(id);
            let kind = if is_run_into { Candidate::Function } else { Candidate::Uncalled };
            self.pointers.propose(id, kind);
        }
        !found.is_empty()
    }

    fn propose_gaps(&mut self) {
        for gap in self.gaps() {
            let mut at = gap.start;
            while at < gap.end {
                if self.text.bytes(at).first_chunk().is_none_or(is_padding) {
                    at = at + 4;
                    continue;
                }
                let (is_plausible, end) = self.line(at..gap.end, false);
                if is_plausible {
                    self.pointers.propose(at, Candidate::Anywhere);
                }
                at = end;
            }
        }
    }
}
