//! Compares the addresses that the two programs make. Each must be the same number, or else be only
//! copied and jumped to, and lead to corresponding code.

use super::counterpart::{added_to, is_padding, line};
use super::finding::{FindingKind, Problem};
use super::graph::{Graph, Located};
use super::pc_sum::PcSum;
use super::readers::Carrier;
use super::registers::{Register, tuple};
use super::site::describe_reader;
use super::walk::Walk;
use crate::address::Address;
use crate::inst::{Field, Flow, Inst, Op};

impl Walk<'_> {
    /// The address from `origin` is the same on both sides, so all that it leads to must be in place.
    pub fn keep_targets(&mut self, origin: Address) {
        let fate = self.old.facts.fates.get(&origin);
        fate.into_iter().flat_map(|fate| &fate.targets).for_each(|&to| self.push((to, to)));
    }

    /// Whatever is computed from an address that differs is off by the same distance.
    fn compare_values(
        &mut self,
        origin: Address,
        expected: Address,
        actual: Address,
    ) -> Result<(), Problem> {
        let (facts, distance) = (&self.old.facts, actual - expected);
        let fate = facts.fates.get(&origin);
        let reader = match fate.and_then(|fate| fate.reader) {
            Some(at) => Some(describe_reader(self.old, at)),
            None => (!facts.landings.is_empty())
                .then(|| "a jump by an unknown amount may use it".into()),
        };
        if let Some(reader) = reader.filter(|_| distance != 0) {
            let text = format!(
                "the address is {actual:?} where the original gives {expected:?}, and {reader}"
            );
            return Err((FindingKind::Difference, text));
        }
        let targets = fate.into_iter().flat_map(|fate| &fate.targets);
        targets.for_each(|&to| self.push((to, to.offset(distance))));
        Ok(())
    }

    /// A call may be made by hand, so that its link is the original's. Returns where the rewritten
    /// code is once the link is set, and the link.
    pub fn imitated_call(&self, call: &Inst, get_pc: Address) -> Option<(Address, Address)> {
        let (pair, pc) = (call.operand(Field::Sdst).sgpr()?, get_pc + 4);
        if self.new.inst(get_pc)?.operand(Field::Sdst).sgpr() != Some(pair) {
            return None;
        }
        let addition = self.new.inst(pc)?;
        let (next, link) = (pc + addition.size(), pc.offset(added_to(pair, &addition)?));
        let Some(target) = call.operand(Field::Src0).sgpr() else { return Some((next, link)) };
        let (_, jump) = line(self.new, next).find(|(_, inst)| !is_padding(inst))?;
        let is_jump =
            jump.op() == Op::S_SET_PC_I64 && jump.operand(Field::Src0).sgpr() == Some(target);
        (is_jump && tuple(pair, 2) & tuple(target, 2) == 0).then_some((next, link))
    }

    pub fn compare_calls(
        &mut self,
        (at, call): &Located,
        (other, new): &Located,
    ) -> Result<(), Problem> {
        let link = *at + call.size();
        let (callee, new_link) = match self.imitated_call(call, *other) {
            Some((next, link)) if new.op() == Op::S_GET_PC_I64 => (Some(next), link),
            _ => (self.new.target(*other, new), *other + new.size()),
        };
        self.old.target(*at, call).zip(callee).into_iter().for_each(|pair| self.push(pair));
        // Code that no kernel reaches is not followed into code that one does, so its return may be unseen.
        let is_seen = self.old.may_run(*at) || self.new.context(new_link).banks.is_reached();
        if self.old.continuation(*at, call).is_some() && is_seen {
            self.push((link, new_link));
        }
        self.compare_values(*at, link, new_link)
    }

    pub fn compare_sums(&mut self, at: Address, other: Address) -> Result<(), Problem> {
        let (Some(old), Some(new)) =
            (self.old.facts.sums.get(&at), self.new.facts.sums.get(&other))
        else {
            return Err((FindingKind::NotVerified, "this read of the PC was not followed".into()));
        };
        // If at most the first addition differs, the rest is code like any other.
        for (skips_old, skips_new) in [(false, false), (false, true), (true, true)] {
            if let Some((expected, from, old_rest)) = after_addition(self.old, old, skips_old)
                && let Some((actual, to, new_rest)) = after_addition(self.new, new, skips_new)
                && old_rest == new_rest
            {
                self.push((from, to));
                return self.compare_values(at, expected, actual);
            }
        }
        for (side, sum) in [old, new].into_iter().enumerate() {
            self.skipped[side].extend(sum.arithmetic.iter().copied());
        }
        self.push((at + 4, other + 4));
        if is_entered_midway(self.old, old) || is_entered_midway(self.new, new) {
            let text = "other code jumps into the computation of this address";
            return Err((FindingKind::NotVerified, text.into()));
        }
        let is_shared = |entry| old.scratch.contains(entry) && new.scratch.contains(entry);
        for &(number, _) in old.scratch.iter().chain(&new.scratch).filter(|it| !is_shared(it)) {
            if let Some(reader) = self.sites.readers.find(old.finished, Carrier::Scalar(number)) {
                let (register, reader) =
                    (Register::Scalar(number), describe_reader(self.old, reader));
                let text = format!("{register} depends on where the code is, and {reader}");
                return Err((FindingKind::Difference, text));
            }
        }
        self.compare_values(at, old.value, new.value)
    }
}

/// After the read of the PC, and if `skips` after an addition that directly follows it: the value,
/// the next instruction, and the rest of the sum without its branches.
fn after_addition(
    graph: &Graph,
    sum: &PcSum,
    skips: bool,
) -> Option<(Address, Address, Vec<Inst>)> {
    let read = *sum.path.first()?;
    let (pair, pc) = (graph.inst(read)?.operand(Field::Sdst).sgpr()?, read + 4);
    let rest = sum
        .arithmetic
        .iter()
        .filter(|(at, _)| !skips || *at != pc)
        .filter_map(|&(at, _)| graph.inst(at));
    let rest = rest.filter(|inst| inst.info().flow == Flow::Next).collect();
    if !skips {
        return Some((pc, pc, rest));
    }
    let addition = graph.inst(pc)?;
    Some((pc.offset(added_to(pair, &addition)?), pc + addition.size(), rest))
}

fn is_entered_midway(graph: &Graph, sum: &PcSum) -> bool {
    let mut arrivals = sum.path.iter().skip(1).flat_map(|&at| graph.arrivals(at));
    arrivals.any(|from| !sum.path.contains(&from))
}
