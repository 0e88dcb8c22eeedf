//! A bound on the work. Lists can be shared and ranges can overlap, so a small section could
//! otherwise ask for time and memory without end.

use super::{Obstacle, Result};
use std::cell::Cell;

const PER_INPUT_BYTE: usize = 16;
const MIN: usize = 1 << 20;
/// This also keeps every offset in a new section within 32 bits.
const MAX: usize = 1 << 30;

/// What is left, roughly in bytes read or written. Once overdrawn, it stays so.
pub struct Allowance(Cell<Option<usize>>);

impl Allowance {
    pub fn for_input(size: usize) -> Allowance {
        Allowance(Cell::new(Some(size.saturating_mul(PER_INPUT_BYTE).clamp(MIN, MAX))))
    }

    pub fn spend(&self, cost: usize) -> Result<()> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(cost)));
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        self.0.get().map(drop).ok_or(Obstacle("the work is out of all proportion to the data"))
    }
}
