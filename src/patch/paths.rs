//! Looking ahead of a site along every path, for the rules that guard against timing hazards.

use super::{Site, VgprOperand};
use crate::analysis::Analysis;
use crate::inst::{Inst, Op};
use crate::program::InstId;
use rustc_hash::FxHashSet;
use std::ops::ControlFlow;

/// Keeps the time linear. Whatever lies further counts as unseen.
const MAX_STEPS: usize = 1024;

/// One instruction on a path.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub op: Op,
    /// See [`Inst::simm16`].
    pub simm16: u16,
    /// `None` for appended code, which names no VGPR.
    place: Option<(&'a Analysis<'a>, InstId)>,
}

impl<'a> Step<'a> {
    #[inline]
    pub fn vgpr_operands(&self) -> &'a [VgprOperand] {
        self.place.map_or(&[], |(analysis, id)| analysis.vgpr_operands(id))
    }
}

/// What the second stage has added after instructions so far.
#[derive(Default)]
pub struct Appended {
    /// For each instruction, 0 or one more than the index of its list.
    numbers: Vec<u32>,
    lists: Vec<Vec<Inst>>,
}

impl Appended {
    #[inline]
    pub fn after(&self, id: InstId) -> &[Inst] {
        match self.numbers.get(id.index()) {
            Some(&number @ 1..) => &self.lists[number as usize - 1],
            _ => &[],
        }
    }

    pub fn add(&mut self, id: InstId, code: Vec<Inst>) {
        self.numbers.resize(self.numbers.len().max(id.index() + 1), 0);
        match &mut self.numbers[id.index()] {
            number @ 0 => {
                self.lists.push(code);
                *number = self.lists.len() as u32;
            }
            &mut number => self.lists[number as usize - 1].extend(code),
        }
    }
}

struct Walk<'a, V> {
    site: &'a Site<'a>,
    visit: V,
    steps: usize,
    /// Where paths go on, and with which count.
    pending: Vec<(InstId, u8)>,
}

impl Site<'_> {
    /// Shows `visit` what runs after the site, with a count that it carries along each path, until
    /// it ends that path. `None` stands for code that cannot be seen, as after a return.
    /// What other rules have appended is shown; unconditional branches are not.
    pub fn walk(&self, visit: impl FnMut(Option<Step>, u8) -> ControlFlow<(), u8>) {
        let mut walk = Walk { site: self, visit, steps: 0, pending: Vec::new() };
        let mut seen = FxHashSet::default();
        _ = walk.line(self.id, None);
        while let Some((id, count)) = walk.pending.pop() {
            if seen.insert((id, count)) {
                self.context.walked_back.update(|so_far| so_far || id <= self.id);
                _ = walk.line(id, Some(count));
            }
        }
    }
}

impl<V: FnMut(Option<Step>, u8) -> ControlFlow<(), u8>> Walk<'_, V> {
    /// Goes on from `id` up to the next label, and leaves the ways from there in `pending`.
    /// With no count yet, `id` is the site itself, which is not shown.
    fn line(&mut self, mut id: InstId, count: Option<u8>) -> ControlFlow<()> {
        let analysis = self.site.analysis();
        let (stream, cfg) = (analysis.stream, analysis.cfg());
        let (hidden, mut count) = (count.is_none().then_some(id), count.unwrap_or(0));
        loop {
            let last = cfg.last(cfg.block_of(id));
            for id in (id.0..last.next().0).map(InstId) {
                let (op, simm16) = (stream.op(id), stream.simm16(id));
                if Some(id) != hidden && op != Op::S_BRANCH {
                    count = self.show(Step { op, simm16, place: Some((analysis, id)) }, count)?;
                }
                if let appended @ [_, ..] = self.site.context.appended.after(id) {
                    count = self.show_all(appended, count)?;
                }
            }
            if stream.leaves(last) {
                return self.show_unseen(count);
            }
            self.pending.extend(stream.target(last).map(|target| (target, count)));
            match stream.fall_through(last) {
                Some(next) if !stream.is_label(next) => id = next,
                next => {
                    self.pending.extend(next.map(|next| (next, count)));
                    return ControlFlow::Continue(());
                }
            }
        }
    }

    #[inline(always)]
    fn show(&mut self, step: Step, count: u8) -> ControlFlow<(), u8> {
        // Filler and waits do not count, so that adding them cannot change a later answer.
        self.steps += usize::from(!matches!(step.op, Op::S_NOP | Op::V_NOP | Op::S_WAIT_ALU));
        if self.steps <= MAX_STEPS {
            return (self.visit)(Some(step), count);
        }
        self.show_unseen(count).map_continue(|()| count)
    }

    #[inline(never)]
    fn show_all(&mut self, code: &[Inst], count: u8) -> ControlFlow<(), u8> {
        code.iter().try_fold(count, |count, inst| {
            self.show(Step { op: inst.op(), simm16: inst.simm16(), place: None }, count)
        })
    }

    #[inline(never)]
    fn show_unseen(&mut self, count: u8) -> ControlFlow<()> {
        _ = (self.visit)(None, count);
        ControlFlow::Break(())
    }
}
