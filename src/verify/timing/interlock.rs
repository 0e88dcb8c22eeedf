//! Under SCHED_MODE 2 the vector ALU and memory operations do not wait for one another by themselves.

use super::search::{Cleared, Judgement, Question};
use super::{Hazard, Timing};
use crate::address::Address;
use crate::inst::{Class, Family, Inst};
use crate::verify::counterpart::is_v_nop;
use crate::verify::counters::{Counter, counter_of, limit};
use crate::verify::graph::{Graph, Located};
use crate::verify::model::MatrixShape;
use crate::verify::registers::{Vectors, vectors};

/// A full counter stalls issue, so an operation with this many after it is done.
const MOST_RESULTS: u8 = 15;
const MOST_SOURCES: u8 = 7;

fn is_vector_memory(inst: &Inst) -> bool {
    matches!(inst.info().class, Class::Lds | Class::Vmem)
}

/// By how much `later` raises the count in the pipe that `first` runs in. Pipes overtake each other.
fn increment(first: &Inst, later: &Inst) -> u8 {
    let (own, info) = (first.info().class, later.info());
    match info.family {
        Family::Scale | Family::Scale16 if own.is_matrix() => 2,
        _ if own.is_matrix() => info.class.is_matrix().into(),
        _ => (info.class == own && !is_v_nop(later)).into(),
    }
}

/// An operation of the other unit that touches what `first` may still be using, and that `counts`.
/// `is_only_added` tells apart the two kinds of `counts` that share one `cleared`.
fn dependent(
    graph: &Graph,
    first @ (start, inst): &Located,
    (cleared, is_only_added): (&mut Cleared, bool),
    counts: impl Fn(Address) -> bool,
) -> Option<Address> {
    let is_memory = is_vector_memory(inst);
    let operands: Vec<_> = vectors(inst, graph.context(*start).banks).collect();
    let (counter, most) = match is_memory {
        true => (Counter::MemorySource, MOST_SOURCES),
        false => (Counter::VectorResult, MOST_RESULTS),
    };
    let own = counter_of(inst);
    let conflicts = |theirs: Vectors| {
        operands
            .iter()
            .filter(|own| own.overlaps(&theirs))
            .any(|own| theirs.info.access.writes() || (!is_memory && own.info.access.writes()))
    };
    let judge = |at, later: &Inst, count: u8| {
        let is_done = |counter| limit(later, counter).is_some_and(|limit| limit <= count);
        if count >= most || is_done(counter) || own.is_some_and(is_done) {
            return Judgement::Safe;
        }
        let context = graph.context(at);
        let is_other_unit =
            if is_memory { later.info().class.is_vector_alu() } else { is_vector_memory(later) };
        match is_other_unit
            && context.is_unlocked
            && vectors(later, context.banks).any(conflicts)
            && counts(at)
        {
            true => Judgement::Found,
            false if is_memory => Judgement::GoOn(count + u8::from(counter_of(later) == own)),
            false => Judgement::GoOn(count + increment(inst, later)),
        }
    };
    let question = Question::Interlock { class: inst.info().class, counter: own, is_only_added };
    cleared.ask(question, &operands).after(graph, first, judge).map(|(at, _)| at)
}

impl Timing<'_> {
    /// A0 is slower at the narrow WMMAs, so even code that B0 runs safely needs the wait.
    pub(super) fn early_memory_operation(
        &self,
        step: &Located,
        cleared: &mut Cleared,
    ) -> Option<Hazard> {
        if step.1.info().class != Class::Wmma || !self.new.context(step.0).is_unlocked {
            return None;
        }
        MatrixShape::of(&step.1)?;
        let at = dependent(self.new, step, (cleared, false), |_| true)?;
        let text = format!("the memory operation at {at:?} can run before this WMMA is complete");
        Some((text, Some(at)))
    }

    /// Splits that keep to their original's registers only repeat its dependencies.
    pub(super) fn has_new_dependencies(&self) -> bool {
        self.added.iter().any(|&at| {
            let is_new = |inst: Inst| {
                (inst.info().class == Class::Valu && !is_v_nop(&inst))
                    || inst.info().family == Family::Vscratch
                    || self.uses_other_vgprs(&(at, inst))
            };
            self.new.context(at).is_unlocked && self.new.inst(at).is_some_and(is_new)
        })
    }

    fn uses_other_vgprs(&self, (at, inst): &Located) -> bool {
        let old =
            self.original(*at).map(|(at, it)| vectors(&it, self.old.context(at).banks).collect());
        let old: Vec<_> = old.unwrap_or_default();
        vectors(inst, self.new.context(*at).banks).any(|new| {
            let serves = |old: &&Vectors| old.info.access.writes() || !new.info.access.writes();
            !new.numbers
                .clone()
                .all(|it| old.iter().filter(serves).any(|old| old.numbers.contains(&it)))
        })
    }

    pub(super) fn unlocked_dependent(
        &self,
        step @ (start, inst): &Located,
        cleared: &mut Cleared,
    ) -> Option<Hazard> {
        let takes_part = inst.info().class.is_vector_alu() || is_vector_memory(inst);
        if !takes_part || !self.new.context(*start).is_unlocked {
            return None;
        }
        let is_only_added = !self.added.contains(start);
        let is_candidate = |at: Address| !is_only_added || self.added.contains(&at);
        // This answer can be shared, and it nearly always settles the matter.
        dependent(self.new, step, (cleared, is_only_added), is_candidate)?;
        let is_new = |at: Address| {
            let is_inherited = || {
                let (first, second) = (self.original(*start)?, self.origin(at)?);
                dependent(self.old, &first, (&mut Cleared::default(), false), |at| at == second)
            };
            is_candidate(at) && is_inherited().is_none()
        };
        let at = dependent(self.new, step, (&mut Cleared::default(), false), is_new)?;
        let text = format!(
            "under SCHED_MODE 2 the instruction at {at:?} can overtake this one, and no s_wait_alu holds it back"
        );
        Some((text, Some(at)))
    }
}
