//! Which unit an address belongs to. Every symbol, pointer and kernel asks, several times.

use super::finding::Finding;
use crate::address::Address;
use std::ops::Range;

#[derive(Default)]
pub struct Owners {
    /// Each piece's addresses and the index of its finding, by address.
    pieces: Vec<(Range<Address>, usize)>,
    /// The span of the code, cut into as many equal buckets as there are pieces. For each bucket,
    /// and for the end, how many pieces start before it.
    buckets: Vec<u32>,
    bucket_shift: u32,
}

impl Owners {
    pub fn new(findings: &[Finding]) -> Owners {
        let mut pieces = Vec::with_capacity(findings.len());
        for (index, finding) in findings.iter().enumerate() {
            pieces.extend(finding.unit.pieces.iter().map(|piece| (piece.start..piece.end, index)));
        }
        pieces.sort_by_key(|piece| piece.0.start);
        let Some(((first, _), (last, _))) = pieces.first().zip(pieces.last()) else {
            return Owners::default();
        };
        let span = (last.end - first.start) as u64;
        let bucket_shift = (span / pieces.len() as u64).max(1).ilog2();
        let mut buckets = vec![0; (span >> bucket_shift) as usize + 2];
        pieces.iter().for_each(|(piece, _)| {
            buckets[((piece.start - first.start) >> bucket_shift) as usize + 1] += 1
        });
        (1..buckets.len()).for_each(|bucket| buckets[bucket] += buckets[bucket - 1]);
        Owners { pieces, buckets, bucket_shift }
    }

    pub fn of(&self, address: Address) -> Option<usize> {
        let bucket = usize::try_from(
            address.0.checked_sub(self.pieces.first()?.0.start.0)? >> self.bucket_shift,
        )
        .ok()?;
        let &[before, through] = self.buckets.get(bucket..)?.first_chunk()?;
        let inside = self.pieces[before as usize..through as usize]
            .partition_point(|piece| piece.0.start <= address);
        let (piece, index) = self.pieces[..before as usize + inside].last()?;
        piece.contains(&address).then_some(*index)
    }

    /// The findings that have a piece in `range`.
    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = usize> {
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.0.end <= range.start)..];
        later.iter().take_while(move |piece| piece.0.start < range.end).map(|piece| piece.1)
    }
}
