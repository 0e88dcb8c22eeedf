//! Looks back from added code for memory operations that are still using its registers.

use super::{Hazard, Timing};
use crate::address::Address;
use crate::inst::{Class, Flow, Inst, Op};
use crate::verify::banks::written_mode_bits;
use crate::verify::counters::{Counter, counter_of, counts_as_lds, limit};
use crate::verify::graph::{Graph, Located, is_hub};
use crate::verify::pc_sum::is_prefetch;
use crate::verify::registers::{Register, read_by, written_by};
use rustc_hash::FxHashSet;

const UNLIMITED: u8 = u8::MAX;
/// The counters of the operations that a page fault replays.
const REPLAYED: [Counter; 4] = [Counter::Load, Counter::Store, Counter::Async, Counter::Scalar];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dependence {
    /// A load is to write it.
    Result(Register),
    /// After a page fault the operation is replayed, and reads it again.
    Source(Register),
    /// A replay would also see another bank mode.
    Banks,
}

#[derive(Default)]
pub struct Earlier {
    /// The points from which an earlier search found nothing.
    cleared: FxHashSet<(Address, Dependence, Counter)>,
}

impl Earlier {
    pub fn check(&mut self, timing: &Timing, (at, inst): &Located) -> Option<Hazard> {
        use Counter::*;
        let (graph, own) = (timing.new, counter_of(inst));
        let mut find = |used, counters: &[Counter], is_settled: &dyn Fn(Counter) -> bool| {
            let mut open = counters.iter().filter(|&&counter| !is_settled(counter));
            open.find_map(|&counter| self.find(graph, *at, used, counter))
        };
        let original = timing.original(*at);
        if inst.op() == Op::S_SET_VGPR_MSB && original.is_none_or(|(_, it)| it.op() != inst.op()) {
            let other = find(Dependence::Banks, &[Load, Store, Async], &|_| false)?;
            let text = format!("the banks change while the operation at {other:?} may be replayed");
            return Some((text, Some(other)));
        }
        // The original's own waits cover the registers that it uses in the same way.
        let (old_reads, old_writes) = original.map_or_else(Default::default, |(at, inst)| {
            let banks = timing.old.context(at).banks;
            (read_by(&inst, banks), written_by(&inst, banks))
        });
        let old_counter = original.and_then(|(_, inst)| counter_of(&inst));
        let banks = graph.context(*at).banks;
        let writes = written_by(inst, banks);
        let reads = if own.is_none() && inst.info().class.is_memory() {
            Vec::new()
        } else {
            read_by(inst, banks)
        };
        for &register in writes.iter().chain(&reads) {
            let (is_written, is_read) = (writes.contains(&register), reads.contains(&register));
            let is_settled = |counter| {
                (own == Some(counter) && !is_read)
                    || old_reads.contains(&register)
                    || (old_writes.contains(&register) && old_counter != Some(counter))
            };
            let is_scalar = matches!(register, Register::Scalar(_));
            let counters = if is_scalar { &[Scalar][..] } else { &[Lds, Load] };
            if let Some(load) = find(Dependence::Result(register), counters, &is_settled) {
                let verb = if is_written { "overwritten" } else { "read" };
                let text =
                    format!("{register} is {verb} while the load at {load:?} may be under way");
                return Some((text, Some(load)));
            }
            let is_settled = |counter| {
                !is_written || old_writes.contains(&register) || (counter == Scalar && !is_scalar)
                    // Translations are done in order.
                    || inst.info().class == Class::Vmem
            };
            if let Some(other) = find(Dependence::Source(register), &REPLAYED, &is_settled) {
                let text = format!(
                    "`{inst}` changes {register} while the operation at {other:?} may be replayed with it"
                );
                return Some((text, Some(other)));
            }
        }
        None
    }

    /// A memory operation before `at` that may still be replayed there.
    pub fn untranslated(&mut self, graph: &Graph, at: Address) -> Option<Address> {
        REPLAYED.into_iter().find_map(|counter| self.find(graph, at, Dependence::Banks, counter))
    }

    fn find(
        &mut self,
        graph: &Graph,
        site: Address,
        used: Dependence,
        counter: Counter,
    ) -> Option<Address> {
        // Each entry has how many of the latest operations before it may still be under way.
        let (mut work, mut seen) = (vec![(site, UNLIMITED)], FxHashSet::default());
        let mut passed = Vec::new();
        while let Some((after, allowed)) = work.pop() {
            if allowed == 0 || self.cleared.contains(&(after, used, counter)) {
                continue;
            }
            passed.extend((allowed == UNLIMITED).then_some((after, used, counter)));
            for at in graph
                .predecessors_or_hubs(after)
                .into_iter()
                .filter(|&at| seen.insert((at, allowed)))
            {
                work.extend(is_hub(at).then_some((at, allowed)));
                let Some(inst) = graph.inst(at) else { continue };
                let is_counted = match counter {
                    Counter::Lds => counts_as_lds(&inst),
                    _ => counter_of(&inst) == Some(counter),
                };
                if is_counted && uses(graph, at, &inst, used) {
                    return Some(at);
                }
                if matches!(used, Dependence::Result(_)) || !ends_replays(&inst, counter) {
                    let allowed = allowed - u8::from(is_counted && allowed != UNLIMITED);
                    // Scalar loads are translated in any order.
                    let translated = limit(&inst, Counter::Translation)
                        .filter(|&count| count == 0 || counter != Counter::Scalar)
                        .filter(|_| !matches!(used, Dependence::Result(_)));
                    let limits = limit(&inst, counter).into_iter().chain(translated);
                    work.push((at, limits.fold(allowed, u8::min)));
                }
            }
        }
        self.cleared.extend(passed);
        None
    }
}

fn uses(graph: &Graph, at: Address, inst: &Inst, used: Dependence) -> bool {
    let banks = graph.context(at).banks;
    match used {
        Dependence::Result(register) => written_by(inst, banks).contains(&register),
        _ if !inst.info().class.is_memory() || is_prefetch(inst) => false,
        Dependence::Source(register) => read_by(inst, banks).contains(&register),
        Dependence::Banks => true,
    }
}

/// Translations of scalar and of vector memory do not overlap, every branch drains them, and a change
/// of mode that has been judged already leaves none pending.
fn ends_replays(inst: &Inst, counter: Counter) -> bool {
    let other_kind = if counter == Counter::Scalar { Class::Vmem } else { Class::Smem };
    inst.info().class == other_kind
        || inst.info().flow != Flow::Next
        || inst.op() == Op::S_SET_VGPR_MSB
        || written_mode_bits(inst).is_some()
}
