//! Compares the addresses that the two programs make. Each must be the same number, or else be only
//! copied and jumped to, and lead to corresponding code.

use super::counterpart::{added_to, is_padding, line};
use super::finding::{FindingKind, Problem};
use super::graph::{Graph, Located};
use super::pc_sum::PcSum;
use super::readers::Holder;
use super::registers::{Register, tuple};
use super::site::describe_reader;
use super::walk::Walk;
use crate::address::Address;
use crate::inst::{Field, Inst, Op};

impl Walk<'_> {
    /// The address from `origin` is the same on both sides, so all that it leads to must be in place.
    pub fn keep_targets(&mut self, origin: Address) {
        let fate = self.old.facts.fates.get(&origin);
        fate.into_iter().flat_map(|fate| &fate.targets).for_each(|&to| self.push((to, to)));
    }

    fn compare_values(
        &mut self,
        origin: Address,
        expected: Address,
        actual: Address,
    ) -> Result<(), Problem> {
        let Some(fate) = self.old.facts.fates.get(&origin) else { return Ok(()) };
        match fate.reader {
            _ if expected == actual => self.keep_targets(origin),
            None if fate.targets.iter().all(|&target| target == expected) => {
                self.push((expected, actual))
            }
            reader => {
                let reader =
                    reader.map_or("it is jumped to".into(), |at| describe_reader(self.old, at));
                let text = format!(
                    "the address is {actual:?} where the original gives {expected:?}, and {reader}"
                );
                return Err((FindingKind::Difference, text));
            }
        }
        Ok(())
    }

    /// The address after the code at `get_pc`, if that puts `wanted` in its pair.
    fn after_imitation(&self, get_pc: Address, wanted: Address) -> Option<Address> {
        let inst = self.new.inst(get_pc)?;
        let (pair, pc) = (inst.operand(Field::Sdst).sgpr()?, get_pc + inst.size());
        if pc == wanted {
            return Some(pc);
        }
        let addition = self.new.inst(pc)?;
        (pc.offset(added_to(pair, &addition)?) == wanted).then(|| pc + addition.size())
    }

    /// A call may be made by hand, so that its link is the original's. Returns where the rewritten
    /// code is once the link is set.
    pub fn imitated_call(&self, (at, call): &Located, get_pc: Address) -> Option<Address> {
        let link = call.operand(Field::Sdst);
        let mut next = self.after_imitation(get_pc, *at + call.size())?;
        if let Some(nothing) = self
            .new
            .inst(next)
            .filter(|it| link.sgpr().and_then(|pair| added_to(pair, it)) == Some(0))
        {
            next = next + nothing.size();
        }
        if self.new.inst(get_pc)?.operand(Field::Sdst) != link {
            return None;
        }
        let Some(target) = call.operand(Field::Src0).sgpr() else { return Some(next) };
        let is_jump = |jump: &Inst| {
            jump.op() == Op::S_SET_PC_I64 && jump.operand(Field::Src0).sgpr() == Some(target)
        };
        let jump = line(self.new, next).find(|(_, inst)| !is_padding(inst))?;
        (is_jump(&jump.1) && tuple(link.sgpr()?, 2) & tuple(target, 2) == 0).then_some(next)
    }

    pub fn compare_calls(
        &mut self,
        original @ (at, call): &Located,
        (other, new): &Located,
    ) -> Result<(), Problem> {
        let link = *at + call.size();
        let (callee, new_link) = match new.op() {
            Op::S_GET_PC_I64 => (self.imitated_call(original, *other), link),
            _ => (self.new.target(*other, new), *other + new.size()),
        };
        self.old.target(*at, call).zip(callee).into_iter().for_each(|pair| self.push(pair));
        if self.old.continuation(*at, call).is_some() {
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
        let summands = |graph: &Graph, sum: &PcSum, first: Address| -> Vec<_> {
            let own = sum.arithmetic.iter().filter(|(at, _)| !(sum.path[0]..first).contains(at));
            own.map(|&(at, _)| {
                graph.inst(at).filter(|it| it.info().flow == crate::inst::Flow::Next)
            })
            .collect()
        };
        // With the original's PC in the pair, the arithmetic is code like any other.
        if let Some(next) = self.after_imitation(other, at + 4)
            && summands(self.old, old, at)
                .iter()
                .zip(summands(self.new, new, next))
                .all(|(a, b)| *a == b)
        {
            self.push((at + 4, next));
            self.keep_targets(at);
            return Ok(());
        }
        if let Some(pair) = self.with_only_first_addition_changed(at, other) {
            self.push(pair);
            self.keep_targets(at);
            return Ok(());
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
            if let Some(reader) = self.sites.readers.find(old.finished, Holder::Scalar(number)) {
                let (register, reader) =
                    (Register::Scalar(number), describe_reader(self.old, reader));
                let text = format!("{register} depends on where the code is, and {reader}");
                return Err((FindingKind::Difference, text));
            }
        }
        self.compare_values(at, old.value, new.value)
    }

    /// The addresses after two additions that directly follow the reads and give the same number.
    fn with_only_first_addition_changed(
        &self,
        at: Address,
        other: Address,
    ) -> Option<(Address, Address)> {
        let (pair, addition) =
            (self.old.inst(at)?.operand(Field::Sdst).sgpr()?, self.old.inst(at + 4)?);
        let wanted = (at + 4).offset(added_to(pair, &addition)?);
        Some((at + 4 + addition.size(), self.after_imitation(other, wanted)?))
    }
}

fn is_entered_midway(graph: &Graph, sum: &PcSum) -> bool {
    let mut arrivals = sum.path.iter().skip(1).flat_map(|&at| graph.arrivals(at));
    arrivals.any(|from| !sum.path.contains(&from))
}
