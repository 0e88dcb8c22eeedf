//! Results that arrive late inside one replacement: it must await those that it uses, and may leave
//! under way only what the original does.

use super::banks::PossibleBanks;
use super::counters::{Counter, counter_of, limit};
use super::registers::{Register, read_by, written_by};
use crate::inst::Inst;

#[derive(Default)]
pub struct Timeline {
    /// The operations that may be under way, oldest first, with their results.
    pending: Vec<(Counter, Vec<Register>)>,
    issued: Vec<Counter>,
    drained: Vec<Counter>,
}

impl Timeline {
    pub fn step(&mut self, inst: &Inst, banks: PossibleBanks) -> Result<(), String> {
        use Counter::*;
        let (own, reads, writes) =
            (counter_of(inst), read_by(inst, banks), written_by(inst, banks));
        for (counter, results) in &self.pending {
            let overtakes = |register| own != Some(*counter) && writes.contains(register);
            if let Some(early) = results.iter().find(|&r| reads.contains(r) || overtakes(r)) {
                return Err(format!("`{inst}` uses {early} before the load into it is awaited"));
            }
        }
        for counter in [Lds, Load, Store, Scalar, Async, Tensor] {
            let Some(limit) = limit(inst, counter) else { continue };
            let count = self.pending.iter().filter(|(own, _)| *own == counter).count();
            let mut finished = 0..count.saturating_sub(limit.into());
            self.pending.retain(|(own, _)| *own != counter || finished.next().is_none());
            self.drained.extend((limit == 0).then_some(counter));
        }
        if let Some(counter) = own {
            self.pending.push((counter, writes));
            self.issued.push(counter);
        }
        Ok(())
    }

    /// Checks that the waits which follow `original` also do for the replacement.
    pub fn compare(&self, original: Option<&Inst>, banks: PossibleBanks) -> Result<(), String> {
        let own = original.and_then(counter_of);
        let writes = original.map_or_else(Vec::new, |inst| written_by(inst, banks));
        for (counter, results) in &self.pending {
            let is_awaited = |register| own == Some(*counter) && writes.contains(register);
            if let Some(late) = results.iter().find(|&register| !is_awaited(register)) {
                return Err(format!("a load into {late} is left under way, and nothing awaits it"));
            }
        }
        // More operations only make a later counted wait stricter; fewer would let it pass early.
        let is_missed = |own| {
            own != Counter::Scalar && !self.issued.contains(&own) && !self.drained.contains(&own)
        };
        match own.is_some_and(is_missed) {
            true => Err("later waits count a memory operation that is no longer issued".into()),
            false => Ok(()),
        }
    }
}
