//! The faults of both steppings that depend on which instruction runs next.

use super::search::{Cleared, Judgement, PathSearch, Question};
use super::{Hazard, Timing};
use crate::address::Address;
use crate::inst::{Class, Inst, Op};
use crate::verify::banks::written_mode_bits;
use crate::verify::counterpart::is_v_nop;
use crate::verify::graph::{Graph, Located};
use crate::verify::registers::vectors;
use rustc_hash::FxHashSet;

fn next(graph: &Graph, (at, inst): &Located) -> Option<Inst> {
    graph.inst(*at + inst.size())
}

/// A vector ALU instruction other than `v_nop` that can be the first from `start` on, and `counts`.
fn first_vector_operation(
    search: PathSearch,
    graph: &Graph,
    start: Address,
    counts: impl Fn(Address, &Inst) -> bool,
) -> Option<Address> {
    let judge = |at, inst: &Inst, _| match inst.info().class.is_vector_alu() {
        true if !is_v_nop(inst) && counts(at, inst) => Judgement::Found,
        true => Judgement::Safe,
        false => Judgement::GoOn(0),
    };
    search.from(graph, &[start], judge).map(|(at, _)| at)
}

fn has_wrong_previous_mode(graph: &Graph, (at, inst): &Located) -> bool {
    inst.op() == Op::S_SET_VGPR_MSB
        && graph.context(*at).banks.exact().is_some_and(|it| it != (inst.simm16() >> 8) as u8)
}

impl Timing<'_> {
    /// Assembly often leaves the previous mode out.
    fn wrong_switches(&self) -> &FxHashSet<u16> {
        self.wrong_switches.get_or_init(|| {
            let wrong = self.old.instructions().filter(|it| has_wrong_previous_mode(self.old, it));
            wrong.map(|(_, inst)| inst.simm16()).collect()
        })
    }

    pub(super) fn bad_neighbour(
        &self,
        step @ (at, inst): &Located,
        cleared: &mut Cleared,
    ) -> Option<Hazard> {
        let old_next = || self.original(*at).and_then(|original| next(self.old, &original));
        let is_switch = |inst: Option<Inst>| inst.is_some_and(|it| it.op() == Op::S_SET_VGPR_MSB);
        let text = match inst.op() {
            Op::V_PERM_PK16_B4_U4 | Op::V_PERM_PK16_B6_U4 | Op::V_PERM_PK16_B8_U4 => {
                let new_next = next(self.new, step)?;
                let is_vector = |inst: Inst| inst.info().class.is_vector_alu();
                let is_worse = Some(new_next) != old_next() && old_next().is_some_and(is_vector);
                (is_worse && !is_v_nop(&new_next))
                    .then_some("v_perm_pk16 is no longer followed by a harmless vector instruction")
            }
            Op::S_SET_VGPR_MSB => {
                let is_inherited = || self.wrong_switches().contains(&inst.simm16());
                (has_wrong_previous_mode(self.new, step) && !is_inherited())
                    .then_some("this bank switch tells the trap handler of a wrong previous mode")
            }
            _ if written_mode_bits(inst).is_some() => {
                let is_inherited = !self.added.contains(at) && is_switch(old_next());
                (is_switch(next(self.new, step)) && !is_inherited)
                    .then_some("a bank switch directly after this write to MODE may be lost")
            }
            _ if inst.info().class == Class::Trans => {
                return self.early_after_transcendental(step, cleared);
            }
            _ => None,
        };
        text.map(|text| (text.into(), None))
    }

    fn early_after_transcendental(
        &self,
        (start, inst): &Located,
        cleared: &mut Cleared,
    ) -> Option<Hazard> {
        let conflict = |graph: &Graph, start: Address, at: Address, later: &Inst| {
            vectors(later, graph.context(at).banks).any(|theirs| {
                let mut own =
                    vectors(inst, graph.context(start).banks).filter(|own| own.overlaps(&theirs));
                own.any(|own| {
                    if own.info.access.writes() {
                        theirs.info.access.reads()
                    } else {
                        theirs.info.access.writes()
                    }
                })
            })
        };
        let is_new =
            |at, later: &Inst| self.added.contains(&at) && conflict(self.new, *start, at, later);
        let operands: Vec<_> = vectors(inst, self.new.context(*start).banks).collect();
        let search = cleared.ask(Question::AfterTranscendental, &operands);
        let at = first_vector_operation(search, self.new, *start + inst.size(), is_new)?;
        let old_start = self.origin(*start)?;
        let is_old = |at, later: &Inst| conflict(self.old, old_start, at, later);
        let text = format!(
            "the instruction at {at:?} depends on this transcendental one, with no slot between them"
        );
        first_vector_operation(
            Cleared::default().ask_once(),
            self.old,
            old_start + inst.size(),
            is_old,
        )
        .is_none()
        .then_some((text, Some(at)))
    }

    /// A wave's first vector ALU instruction must be harmless. Returns one that may not be, in a
    /// kernel whose original starts with `v_nop` on every path.
    pub(super) fn harmful_first_operation(
        &self,
        old_entry: Address,
        new_entry: Address,
    ) -> Option<Address> {
        let first = |graph, entry, counts: &dyn Fn(Address, &Inst) -> bool| {
            first_vector_operation(Cleared::default().ask_once(), graph, entry, counts)
        };
        let harmful = first(self.new, new_entry, &|at, _| self.added.contains(&at))?;
        let has_vector_operation = |_, inst: &Inst, _| match is_v_nop(inst) {
            true => Judgement::Found,
            false => Judgement::GoOn(0),
        };
        Cleared::default().ask_once().from(self.old, &[old_entry], has_vector_operation)?;
        first(self.old, old_entry, &|_, _| true).is_none().then_some(harmful)
    }
}
