//! Puts new payloads into a container's bytes. Everything else keeps its order and alignment.

use super::recycler::Recycler;
use crate::error::Result;
use crate::pipeline::Buffer;
use std::ops::Range;

pub struct Overwrites<'a> {
    old: &'a [u8],
    /// In order: what is replaced, by what, and the offset in the result of what follows it.
    edits: Vec<(Range<usize>, &'a [u8], usize)>,
}

impl<'a> Overwrites<'a> {
    /// The ranges must not overlap.
    pub fn new(
        old: &'a [u8],
        edits: impl Iterator<Item = (Range<usize>, &'a [u8])>,
        alignment: usize,
    ) -> Self {
        let mut edits: Vec<_> = edits.map(|(range, new)| (range, new, 0)).collect();
        edits.sort_unstable_by_key(|edit| (edit.0.start, edit.0.end));
        let (mut old_end, mut new_end) = (0, 0);
        for (range, new, next) in &mut edits {
            *next = new_end + (range.start - old_end) + new.len();
            if range.end != old.len() {
                *next += range.end.wrapping_sub(*next) % alignment;
            }
            (old_end, new_end) = (range.end, *next);
        }
        Overwrites { old, edits }
    }

    /// Where the byte at `offset`, or the payload that starts there, is in the result.
    pub fn new_offset(&self, offset: usize) -> usize {
        let earlier = &self.edits[..self.edits.partition_point(|edit| edit.0.end <= offset)];
        earlier.last().map_or(offset, |(range, _, next)| next + (offset - range.end))
    }

    pub fn bytes(&self, buffers: &Recycler) -> Result<Buffer> {
        let mut result = buffers.take(self.new_offset(self.old.len()))?;
        let (mut from, mut to) = (0, 0);
        for (range, new, next) in &self.edits {
            let kept = &self.old[from..range.start];
            result[to..][..kept.len()].copy_from_slice(kept);
            result[to + kept.len()..][..new.len()].copy_from_slice(new);
            result[to + kept.len() + new.len()..*next].fill(0);
            (from, to) = (range.end, *next);
        }
        result[to..].copy_from_slice(&self.old[from..]);
        Ok(result)
    }
}
