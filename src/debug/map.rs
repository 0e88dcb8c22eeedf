//! Where each byte of the output's code comes from. Every byte has one origin, so scopes that were
//! nested or apart stay so.

use super::Result;
use super::budget::Allowance;
use crate::address::Address;
use std::ops::Range;

/// The budget's price for looking at one span.
const SPAN_COST: usize = 4;

/// A run of the output's code.
#[derive(Clone, Copy)]
pub struct CodeRun {
    pub old: Address,
    pub new: Address,
    size: u64,
    /// Whether it stands for the input byte by byte, or else as a whole for the byte at `old`.
    is_copy: bool,
    /// Whether it is besides the place where a jump to `old` arrives.
    pub is_added: bool,
}

impl CodeRun {
    pub fn copy(old: Address, new: Address, size: u32) -> CodeRun {
        CodeRun { old, new, size: size.into(), is_copy: true, is_added: false }
    }

    pub fn stand_in(old: Address, new: Address, size: u32) -> CodeRun {
        CodeRun { is_copy: false, ..CodeRun::copy(old, new, size) }
    }

    pub fn added(old: Address, new: Address, size: u32) -> CodeRun {
        CodeRun { is_added: true, ..CodeRun::stand_in(old, new, size) }
    }

    fn unmoved(range: Range<Address>) -> CodeRun {
        let size = range.end.0.saturating_sub(range.start.0);
        CodeRun { size, ..CodeRun::copy(range.start, range.start, 0) }
    }

    pub fn old_end(&self) -> Address {
        Address(self.old.0 + if self.is_copy { self.size } else { 1 })
    }

    pub fn new_end(&self) -> Address {
        Address(self.new.0 + self.size)
    }

    /// The point of the output that stands for `old`, or the nearer end.
    pub fn new_address(&self, old: Address) -> Address {
        match old.0.saturating_sub(self.old.0) {
            skip if self.is_copy || skip == 0 => Address(self.new.0 + skip.min(self.size)),
            _ => self.new_end(),
        }
    }

    fn clipped(&self, old: &Range<Address>) -> CodeRun {
        let (new, end) = (self.new_address(old.start), self.new_address(old.end));
        CodeRun { old: self.old.max(old.start), new, size: end.0 - new.0, ..*self }
    }
}

/// What a rewrite did, in any order.
#[derive(Default)]
pub struct Placements {
    /// Code that has left its address. Any other stays, unless a span is put there.
    pub vacated: Vec<Range<Address>>,
    pub spans: Vec<CodeRun>,
    /// Functions that now start before their first old instruction: the old and the new start.
    pub earlier_starts: Vec<(Address, Address)>,
}

pub struct AddressMap {
    /// From the first old instruction to the last. What starts elsewhere is data, or is code that the
    /// linker discarded, and keeps its addresses.
    code: Range<Address>,
    main: Layer,
    added: Layer,
    earlier_starts: Vec<(Address, Address)>,
}

/// Spans in the order of their origins.
struct Layer {
    spans: Vec<CodeRun>,
    /// For each, the index of the last span up to which the output has no gap. So a range is mapped
    /// in a time that does not depend on how many patches it holds.
    run_ends: Vec<usize>,
}

impl Layer {
    fn new(mut spans: Vec<CodeRun>) -> Layer {
        spans.sort_by_cached_key(|span| span.old);
        let mut run_ends: Vec<_> = (0..spans.len()).collect();
        for next in (1..spans.len()).rev() {
            if spans[next - 1].new_end() == spans[next].new {
                run_ends[next - 1] = run_ends[next];
            }
        }
        Layer { spans, run_ends }
    }

    fn within(&self, old: &Range<Address>) -> Range<usize> {
        let first = self.spans.partition_point(|span| span.old_end() <= old.start);
        first..first + self.spans[first..].partition_point(|span| span.old < old.end)
    }

    fn add_runs(&self, old: &Range<Address>, runs: &mut Vec<Range<Address>>) {
        let Range { start: mut first, end } = self.within(old);
        while first < end {
            let last = self.run_ends[first].min(end - 1);
            runs.push(
                self.spans[first].new_address(old.start)..self.spans[last].new_address(old.end),
            );
            first = last + 1;
        }
    }
}

impl AddressMap {
    pub fn new(code: Range<Address>, placements: Placements) -> AddressMap {
        let Placements { mut vacated, spans, mut earlier_starts } = placements;
        let (added, mut main): (Vec<_>, Vec<_>) =
            spans.into_iter().filter(|span| span.size != 0).partition(|span| span.is_added);
        let in_old_code = added.iter().filter(|span| code.contains(&span.new));
        vacated.extend(in_old_code.map(|span| span.new..span.new_end()));
        vacated.push(code.end..code.end);
        vacated.sort_by_cached_key(|range| range.start);
        let mut start = code.start;
        for range in vacated {
            main.extend((start < range.start).then(|| CodeRun::unmoved(start..range.start)));
            start = start.max(range.end);
        }
        earlier_starts.sort_unstable();
        AddressMap { code, main: Layer::new(main), added: Layer::new(added), earlier_starts }
    }

    /// Where `old` lies, counted from the span that holds `anchor` or is the last before it.
    fn beside(&self, anchor: Address, old: Address) -> Address {
        let spans = &self.main.spans;
        let span = spans[..spans.partition_point(|span| span.old <= anchor)].last();
        span.filter(|_| self.code.contains(&anchor)).map_or(old, |span| span.new_address(old))
    }

    /// The new address of a label, or of the start of a scope.
    pub(super) fn start(&self, old: Address) -> Address {
        match self.earlier_starts.binary_search_by_key(&old, |&(old, _)| old) {
            Ok(index) => self.earlier_starts[index].1,
            Err(_) => self.beside(old, old),
        }
    }

    /// Where the call that ended at `old` now returns to.
    pub(super) fn return_address(&self, old: Address) -> Address {
        self.beside(old.offset(-1), old)
    }

    /// Sets `spans` to the code that comes from `old`, in the output's order.
    pub(super) fn spans(
        &self,
        old: Range<Address>,
        spans: &mut Vec<CodeRun>,
        budget: &Allowance,
    ) -> Result<()> {
        spans.clear();
        if old.is_empty() {
            return Ok(());
        }
        if !self.code.contains(&old.start) {
            spans.push(CodeRun::unmoved(old));
            return Ok(());
        }
        for layer in [&self.main, &self.added] {
            let within = &layer.spans[layer.within(&old)];
            budget.spend(SPAN_COST * within.len())?;
            spans.extend(within.iter().map(|span| span.clipped(&old)));
        }
        spans.sort_by_cached_key(|span| span.new);
        Ok(())
    }

    /// Sets `ranges` to the code that comes from `old`. The first begins where `old` does, since a
    /// debugger takes that for the entry.
    pub(super) fn ranges(
        &self,
        old: Range<Address>,
        ranges: &mut Vec<Range<Address>>,
        budget: &Allowance,
    ) -> Result<()> {
        ranges.clear();
        if old.is_empty() || !self.code.contains(&old.start) {
            ranges.extend(Some(old).filter(|old| !old.is_empty()));
            return Ok(());
        }
        budget.check()?;
        self.main.add_runs(&old, ranges);
        self.added.add_runs(&old, ranges);
        budget.spend(SPAN_COST * ranges.len())?;
        if ranges.len() > 1 {
            let entry = self.start(old.start);
            ranges.sort_by_cached_key(|range| range.start);
            ranges.dedup_by(|next, kept| {
                let joins = kept.end == next.start && next.start != entry;
                kept.end = if joins { next.end } else { kept.end };
                joins
            });
            let first = ranges.iter().position(|range| range.contains(&entry));
            ranges[..=first.unwrap_or(0)].rotate_right(1);
        }
        Ok(())
    }
}
