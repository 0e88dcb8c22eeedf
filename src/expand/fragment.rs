//! A function's new code as bytes and fixups. It is to layout what an input section is to a linker.

use super::dispatch::Matched;
use crate::analysis::{Analysis, Claims};
use crate::inst::{Field, Flow, Inst, Op, Operand, ScalarSet, Sgpr};
use crate::patch::{Edit, Label, Line, When};
use crate::program::{InstId, Pointer, Prefetch};
use std::ops::Range;

/// New code for a run of the input's bytes.
pub struct Replacement {
    pub at: InstId,
    /// Where its bytes begin among the fragment's.
    offset: u32,
    /// At least `old_size`.
    pub size: u32,
    pub old_size: u16,
    /// How many of the old bytes come before the instruction that it is for.
    pub guard_size: u8,
    pub when: When,
}

impl Replacement {
    pub fn grows(&self) -> bool {
        self.size > self.old_size.into()
    }

    /// Whether it is needed even if nothing moves.
    pub fn is_fix(&self) -> bool {
        self.when == When::Always
    }

    pub fn site(&self) -> InstId {
        self.at + u32::from(self.guard_size)
    }

    pub fn end(&self) -> InstId {
        self.at + u32::from(self.old_size)
    }
}

/// A distance in new code, which is known only after layout.
#[derive(Clone, Copy)]
pub enum Fixup {
    Branch(InstId),
    /// The literal of an `s_add_nc_u64` that directly follows a read of the PC.
    Sum(Pointer),
    Prefetch(Prefetch),
}

/// Every list is in address order.
#[derive(Default)]
pub struct Fragment {
    pub replacements: Vec<Replacement>,
    bytes: Vec<u8>,
    /// Each with the index of its replacement, and its instruction's offset there.
    fixups: Vec<(u32, u32, Fixup)>,
    /// Runs of instructions that nothing may be put between.
    pub inseparable: Vec<Range<InstId>>,
    /// For each anchor of the function, the pair through which a veneer there can jump.
    pub veneer_pairs: Vec<Sgpr>,
    pub claims: Claims,
    pub is_pinned: bool,
    pub grows_in_loop: bool,
}

impl Fragment {
    pub(super) fn new(analysis: &Analysis, matched: &Matched) -> Fragment {
        let (function, edits) = (analysis.function, matched.edits.all());
        let mut fragment = Fragment {
            claims: matched.claims,
            is_pinned: function.is_pinned,
            ..Fragment::default()
        };
        fragment.inseparable = inseparable(analysis, matched);
        fragment.replacements.reserve_exact(edits.len());
        let total: u32 = edits.iter().map(|edit| edit.size().max(edit.old.size())).sum();
        fragment.bytes.reserve_exact(if total == 0 {
            0
        } else {
            (total + Inst::MAX_SIZE) as usize
        });
        let mut rest = edits;
        while let [edit, ..] = rest {
            let later = &fragment.inseparable
                [fragment.inseparable.partition_point(|run| run.end <= edit.site)..];
            let run = later.first().filter(|run| run.start <= edit.site).cloned();
            let inside = run
                .as_ref()
                .map_or(1, |run| rest.iter().take_while(|it| it.site < run.end).count());
            let (inside, after) = rest.split_at(inside);
            let grows = |edit: &Edit| edit.size() > edit.old.size() && edit.when == When::Always;
            match run.filter(|_| inside.iter().any(grows)) {
                // A branch to a trampoline would come between the guard and the site.
                Some(run) if !function.is_opaque => fragment.add_run(analysis, run, inside),
                Some(_) => inside
                    .iter()
                    .for_each(|edit| fragment.add_with_own_guard(analysis, matched, edit)),
                None => inside.iter().for_each(|edit| {
                    fragment.add(analysis, edit.site..edit.end(), edit, &edit.code)
                }),
            }
            rest = after;
        }
        fragment.keep_addresses(analysis, matched);
        fragment
    }

    fn add_run(&mut self, analysis: &Analysis, run: Range<InstId>, edits: &[Edit]) {
        let mut code = Vec::new();
        for (id, inst) in analysis.text().insts(run.clone()) {
            match edits.iter().find(|edit| edit.site == id) {
                Some(edit) => code.extend_from_slice(&edit.code),
                None => code.push(inst.into()),
            }
        }
        let main = edits.iter().find(|edit| edit.when == When::Always).unwrap_or(&edits[0]);
        self.add(analysis, run, main, &code);
    }

    /// Where a jump may land on any instruction, none can be taken in. So the guard is repeated.
    fn add_with_own_guard(&mut self, analysis: &Analysis, matched: &Matched, edit: &Edit) {
        let guarded = matched.guarded.binary_search_by_key(&edit.site, |it| it.0).ok();
        let run = guarded
            .filter(|_| edit.size() > edit.old.size())
            .map_or(edit.site..edit.end(), |it| matched.guarded[it].1.clone());
        let lines = |range| analysis.text().insts(range).map(|(_, inst)| Line::from(inst));
        let code: Vec<_> = lines(run.start..edit.site)
            .chain(edit.code.iter().copied())
            .chain(lines(edit.end()..run.end))
            .collect();
        self.add(analysis, edit.site..edit.end(), edit, &code);
    }

    fn add(&mut self, analysis: &Analysis, old: Range<InstId>, edit: &Edit, code: &[Line]) {
        let (index, offset) = (self.replacements.len() as u32, self.bytes.len() as u32);
        for line in code {
            let fixup = line.label.and_then(|label| fixup(analysis, edit, label, &line.inst));
            self.fixups.extend(fixup.map(|fixup| (index, self.bytes.len() as u32 - offset, fixup)));
            line.inst.write_to(&mut self.bytes);
        }
        let (old_size, size) = (old.end.0 - old.start.0, self.bytes.len() as u32 - offset);
        (size..old_size)
            .step_by(4)
            .for_each(|_| Inst::sopp(Op::S_NOP, 0).write_to(&mut self.bytes));
        self.replacements.push(Replacement {
            at: old.start,
            offset,
            size: size.max(old_size),
            old_size: old_size as u16,
            guard_size: (edit.site.0 - old.start.0).min(252) as u8,
            when: edit.when,
        });
    }

    /// Pins the function if some distance in it cannot be changed, or some anchor cannot get a veneer.
    fn keep_addresses(&mut self, analysis: &Analysis, matched: &Matched) {
        let (function, rare) = (analysis.function, analysis.function.rare());
        let is_edited = |id: InstId| {
            matched
                .edits
                .get(id)
                .is_some_and(|it| it.code.iter().all(|line| line.inst.op() != it.old.op()))
        };
        let jumps = function.marked(crate::program::Marks::CALL_OR_JUMP);
        let mut stuck = jumps.filter(|it| match it.op.info().flow {
            Flow::JumpBy => true,
            Flow::CallIndirect => rare.pc_reads.binary_search_by_key(&it.id, |read| read.0).is_ok(),
            _ => false,
        });
        self.is_pinned |= stuck.any(|it| !is_edited(it.id));
        for &anchor in rare.anchors.iter().take_while(|_| !function.is_pinned) {
            let busy = analysis.live_scalars_before(anchor)
                | analysis.scalar_usage_of_wave().loaded & !ScalarSet::of(Sgpr::VCC, 2);
            // The calling convention leaves VCC free at a function's entry, in other objects too.
            let mut pairs = [Sgpr::VCC].into_iter().chain((0..102).step_by(2).map(Sgpr));
            let Some(pair) = pairs.find(|&pair| !busy.meets(ScalarSet::of(pair, 2))) else {
                return self.is_pinned = true;
            };
            self.claims.sgpr_end =
                self.claims.sgpr_end.max(if pair == Sgpr::VCC { 0 } else { u16::from(pair.0) + 2 });
            self.veneer_pairs.push(pair);
        }
    }

    pub fn code(&self, replacement: &Replacement) -> &[u8] {
        &self.bytes[replacement.offset as usize..][..replacement.size as usize]
    }

    /// Those of the replacement with this index, by offset.
    pub fn fixups(&self, replacement: usize) -> impl Iterator<Item = (u32, Fixup)> {
        let later = &self.fixups[self.fixups.partition_point(|it| (it.0 as usize) < replacement)..];
        later.iter().take_while(move |it| it.0 as usize == replacement).map(|it| (it.1, it.2))
    }

    pub fn all_fixups(&self) -> impl Iterator<Item = Fixup> {
        self.fixups.iter().map(|it| it.2)
    }

    /// The branches in new code: the replacement's index, the offset there, and the target.
    pub fn branches(&self) -> impl Iterator<Item = (usize, u32, InstId)> {
        self.fixups.iter().filter_map(|&(index, offset, fixup)| match fixup {
            Fixup::Branch(target) => Some((index as usize, offset, target)),
            _ => None,
        })
    }

    /// Whether a fix needs more room than its site has.
    pub fn grows(&self) -> bool {
        self.replacements.iter().any(|it| it.grows() && it.is_fix())
    }
}

fn inseparable(analysis: &Analysis, matched: &Matched) -> Vec<Range<InstId>> {
    let reads = analysis.function.rare().pc_reads.iter().map(|read| read.0);
    let sums = reads.filter_map(|id| {
        Some(
            id..matched
                .edits
                .get(id + 4)
                .filter(|it| it.code[0].label == Some(Label::PcRead(id)))?
                .end(),
        )
    });
    let mut runs: Vec<_> = matched.guarded.iter().map(|it| it.1.clone()).chain(sums).collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    runs
}

fn fixup(analysis: &Analysis, edit: &Edit, label: Label, inst: &Inst) -> Option<Fixup> {
    let (text, rare) = (analysis.text(), analysis.function.rare());
    let pc_read =
        |id| Some(rare.pc_reads[rare.pc_reads.binary_search_by_key(&id, |read| read.0).ok()?].1);
    Some(match label {
        Label::Branch(target) => Fixup::Branch(target),
        Label::AddressOf(target) => {
            Fixup::Sum(Pointer { old: text.address(target), follows: Some(target) })
        }
        Label::OldReturn => Fixup::Sum(
            pc_read(edit.site).unwrap_or(Pointer { old: text.address(edit.end()), follows: None }),
        ),
        Label::PcRead(id) => {
            let (pointer, Operand::Literal64(added)) = (pc_read(id)?, inst.operand(Field::Src1))
            else {
                return None;
            };
            Fixup::Sum(Pointer { old: pointer.old.offset(added as i64), ..pointer })
        }
        Label::Prefetch => {
            let later = &rare.prefetches[rare.prefetches.partition_point(|it| it.0 < edit.site)..];
            Fixup::Prefetch(later.first()?.1)
        }
    })
}
