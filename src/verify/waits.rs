//! Results that arrive late. The walk demands that every wait of the original is still there; this
//! checks that those waits still cover what they covered, and that a replacement awaits the rest.

use super::banks::Banks;
use super::graph::Graph;
use super::registers::{self, Register, read_by, written_by};
use crate::address::Address;
use crate::inst::{Class, Flow, Inst, LDS_DMA, Op};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    Lds,
    Load,
    /// The only one whose operations finish out of order.
    Scalar,
    Async,
    Tensor,
}

fn counter_of(inst: &Inst) -> Option<Counter> {
    let info = inst.info();
    match info.class {
        Class::Lds => Some(Counter::Lds),
        Class::Tensor => Some(Counter::Tensor),
        Class::Vmem if info.flags & LDS_DMA != 0 => Some(Counter::Async),
        Class::Vmem => registers::vectors(inst, Banks::ZERO)
            .any(|tuple| tuple.info.access.writes())
            .then_some(Counter::Load),
        Class::Smem => Some(Counter::Scalar),
        _ => matches!(
            inst.op(),
            Op::S_SENDMSG_RTN_B32 | Op::S_SENDMSG_RTN_B64 | Op::S_GET_BARRIER_STATE
        )
        .then_some(Counter::Scalar),
    }
}

/// How many operations of `counter` may still be under way after `inst`, if it is a wait for them.
fn limit(inst: &Inst, counter: Counter) -> Option<u8> {
    let [low, high] = inst.simm16().to_le_bytes().map(|byte| byte & 63);
    match (inst.op(), counter) {
        (Op::S_WAIT_IDLE, _) => Some(0),
        (Op::S_WAIT_DSCNT | Op::S_WAIT_LOADCNT_DSCNT | Op::S_WAIT_STORECNT_DSCNT, Counter::Lds)
        | (Op::S_WAIT_LOADCNT, Counter::Load)
        | (Op::S_WAIT_ASYNCCNT, Counter::Async)
        | (Op::S_WAIT_TENSORCNT, Counter::Tensor) => Some(low),
        (Op::S_WAIT_LOADCNT_DSCNT, Counter::Load) => Some(high),
        (Op::S_WAIT_KMCNT, Counter::Scalar) if low == 0 => Some(0),
        _ => None,
    }
}

/// Follows the memory operations of one replacement.
#[derive(Default)]
pub struct Timeline {
    /// The operations that may be under way, oldest first, with their results.
    pending: Vec<(Counter, Vec<Register>)>,
    issued: Vec<Counter>,
    drained: Vec<Counter>,
    /// What a memory instruction would read again if it were replayed after a page fault.
    replayed: Vec<Register>,
    /// Registers written while an operation from before the site may have been under way.
    exposed: Vec<(Register, Counter)>,
}

impl Timeline {
    pub fn step(&mut self, inst: &Inst, banks: Banks) -> Result<(), String> {
        let (own, reads, writes) =
            (counter_of(inst), read_by(inst, banks), written_by(inst, banks));
        for (counter, results) in &self.pending {
            let overtakes = |register| own != Some(*counter) && writes.contains(register);
            if let Some(early) = results.iter().find(|&r| reads.contains(r) || overtakes(r)) {
                return Err(format!("`{inst}` uses {early} before the load into it is awaited"));
            }
        }
        if let Some(early) = writes.iter().find(|r| own.is_none() && self.replayed.contains(r)) {
            return Err(format!("`{inst}` changes {early} while a load may be replayed with it"));
        }
        for &register in &writes {
            let counters = match register {
                Register::Scalar(_) => &[Counter::Scalar][..],
                Register::Vector(_) => &[Counter::Lds, Counter::Load],
            };
            for &counter in counters.iter().filter(|&&counter| own != Some(counter)) {
                if !self.drained.contains(&counter) && !self.exposed.contains(&(register, counter))
                {
                    self.exposed.push((register, counter));
                }
            }
        }
        self.retire(inst);
        if let Some(counter) = own {
            self.pending.push((counter, writes));
            self.issued.push(counter);
            self.replayed.extend(reads.into_iter().filter(|_| inst.info().class == Class::Vmem));
        }
        Ok(())
    }

    fn retire(&mut self, inst: &Inst) {
        use Counter::*;
        for counter in [Lds, Load, Scalar, Async, Tensor] {
            let Some(limit) = limit(inst, counter) else { continue };
            let count = self.pending.iter().filter(|(own, _)| *own == counter).count();
            let mut finished = 0..count.saturating_sub(limit.into());
            self.pending.retain(|(own, _)| *own != counter || finished.next().is_none());
            self.drained.extend((limit == 0).then_some(counter));
        }
        let awaits_translations = inst.op() == Op::S_WAIT_XCNT && inst.simm16() == 0;
        if awaits_translations || inst.op() == Op::S_WAIT_IDLE || inst.info().flow != Flow::Next {
            self.replayed.clear();
        }
    }

    /// Checks that the waits which follow `original` also do for the replacement. Returns the
    /// registers that are safe only if no older operation of the given counter still writes them.
    pub fn compare(
        &self,
        original: Option<&Inst>,
        banks: Banks,
    ) -> Result<Vec<(Register, Counter)>, String> {
        let own = original.and_then(counter_of);
        let reads = original.map_or_else(Vec::new, |inst| read_by(inst, banks));
        let writes = original.map_or_else(Vec::new, |inst| written_by(inst, banks));
        for (counter, results) in &self.pending {
            let is_awaited = |register| own == Some(*counter) && writes.contains(register);
            if let Some(late) = results.iter().find(|&register| !is_awaited(register)) {
                return Err(format!("a load into {late} is left under way, and nothing awaits it"));
            }
        }
        // More operations only make a later counted wait stricter; fewer would let it pass early.
        if own.is_some_and(|own| !self.issued.contains(&own) && !self.drained.contains(&own)) {
            return Err("later waits count a memory operation that is no longer issued".into());
        }
        let is_settled = |&(register, counter): &(Register, Counter)| {
            reads.contains(&register) || (writes.contains(&register) && own != Some(counter))
        };
        Ok(self.exposed.iter().copied().filter(|exposed| !is_settled(exposed)).collect())
    }
}

/// Looks back from a site for loads that may not have finished.
#[derive(Default)]
pub struct EarlierLoads {
    cleared: HashSet<(Address, Register, Counter)>,
}

impl EarlierLoads {
    pub fn find(
        &mut self,
        graph: &Graph,
        site: Address,
        (register, counter): (Register, Counter),
    ) -> Option<Address> {
        const UNLIMITED: u8 = u8::MAX;
        // Each entry has how many of the latest operations before it may still be under way.
        let (mut work, mut seen) = (vec![(site, UNLIMITED)], HashSet::new());
        while let Some((after, allowed)) = work.pop() {
            if allowed == 0 || self.cleared.contains(&(after, register, counter)) {
                continue;
            }
            for at in graph.predecessors(after).filter(|&at| seen.insert((at, allowed))) {
                let Some(inst) = graph.inst(at) else { continue };
                let is_counted = counter_of(&inst) == Some(counter);
                if is_counted && written_by(&inst, graph.context(at).banks).contains(&register) {
                    return Some(at);
                }
                let allowed = allowed - u8::from(is_counted && allowed != UNLIMITED);
                work.push((at, allowed.min(limit(&inst, counter).unwrap_or(UNLIMITED))));
            }
        }
        self.cleared.insert((site, register, counter));
        None
    }
}
