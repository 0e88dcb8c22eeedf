//! A set of positions in the text, kept as ranges.

use super::InstId;
use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each range, by its start. None touch.
#[derive(Default)]
pub struct Ranges(BTreeMap<InstId, InstId>);

impl Ranges {
    pub fn add(&mut self, mut range: Range<InstId>) {
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back()
            && end >= range.start
        {
            range = range.start.min(start)..range.end.max(end);
            self.0.remove(&start);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn around(&self, id: InstId) -> Option<Range<InstId>> {
        let (&start, &end) = self.0.range(..=id).next_back()?;
        (id < end).then_some(start..end)
    }

    pub fn contains(&self, id: InstId) -> bool {
        self.around(id).is_some()
    }

    /// The parts that lie in `range`.
    pub fn within(&self, range: Range<InstId>) -> impl Iterator<Item = Range<InstId>> {
        let first = self.around(range.start).map_or(range.start, |first| first.start);
        let all = self.0.range(first..range.end.max(first));
        all.map(move |(&start, &end)| start.max(range.start)..end.min(range.end))
    }

    /// The parts of `range` that are not in the set.
    pub fn gaps(&self, range: Range<InstId>) -> impl Iterator<Item = Range<InstId>> {
        gaps(range.clone(), self.within(range))
    }

    /// The end of the last range before `id`, and the start of the first after it.
    pub fn neighbours(&self, id: InstId) -> (Option<InstId>, Option<InstId>) {
        let before = self.0.range(..=id).next_back().map(|(_, &end)| end);
        (before, self.0.range(id + 1..).next().map(|(&start, _)| start))
    }
}

/// What `parts`, which are sorted and lie in `whole`, leave of it.
pub fn gaps<T: Copy + Ord>(
    whole: Range<T>,
    parts: impl Iterator<Item = Range<T>>,
) -> impl Iterator<Item = Range<T>> {
    let mut from = whole.start;
    parts.chain([whole.end..whole.end]).filter_map(move |part| {
        let gap = from..part.start;
        from = from.max(part.end);
        (gap.start < gap.end).then_some(gap)
    })
}
