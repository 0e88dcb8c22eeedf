//! Checks that the output's code is the patched code that the rules have seen: each byte is the
//! input's or a replacement's, but for distances, and each distance leads where it should.

use super::{Check, Comparison, ensure};
use crate::address::Address;
use crate::inst::{Field, Inst, Op, Operand, sign_extend_24};
use crate::pipeline::finding::{Edit, Finding};
use crate::pipeline::place::{
    BRANCH_SIZE, ChunkKind, FORWARDER_SIZE, Moved, Placed, has_forwarder,
};
use crate::pipeline::{Job, entry_prefix};
use crate::program::{Branch, Reference, ReferenceKind, without_padding};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// One unit, in the input and in the output.
struct Unit<'a> {
    files: &'a Comparison<'a>,
    finding: &'a Finding,
    placed: &'a Placed,
    /// The branches whose distance may have changed.
    aimed: Vec<Branch>,
    /// The other instructions that hold a distance, by their old addresses.
    holders: Vec<Range<Address>>,
    /// All that lie in the old code, by address.
    trampolines: &'a [Range<Address>],
}

impl Comparison<'_> {
    pub(super) fn code(&self, job: &Job) -> Check {
        let units: Vec<_> = self.survey.findings.iter().zip(&self.layout.units).collect();
        let staying = units.iter().filter(|(_, placed)| placed.moved().is_none());
        let mut trampolines: Vec<_> = staying
            .flat_map(|(finding, placed)| placed.replacements(finding))
            .filter_map(|(edit, start, back)| back.map(|_| start..start + edit.size + BRANCH_SIZE))
            .collect();
        trampolines.sort_by_key(|trampoline| trampoline.start);
        let results = job.workers.map(units, |(finding, placed)| {
            let aimed = match placed.moved() {
                Some(moved) => moved.stretched(&finding.branches).copied().collect(),
                None if finding.has_new_branch => finding.branches.clone(),
                None => Vec::new(),
            };
            let trampolines = &trampolines;
            Unit { files: self, finding, placed, aimed, holders: Vec::new(), trampolines }.check()
        });
        results.into_iter().collect()
    }
}

impl Unit<'_> {
    fn check(mut self) -> Check {
        self.branches()?;
        self.finding.references.iter().try_for_each(|reference| self.reference(reference))?;
        self.holders.sort_by_key(|holder| holder.start);
        for (edit, start, back) in self.placed.replacements(self.finding) {
            self.replacement(edit, start)?;
            back.map_or(Ok(()), |back| self.trampoline(edit, start, back))?;
        }
        self.finding.inseparable.iter().try_for_each(|run| self.is_together(run))?;
        match self.placed.moved() {
            Some(moved) => self.chunks(moved).and_then(|()| self.vacated(moved)),
            None => self.in_place(),
        }
    }

    fn branches(&self) -> Check {
        let (new, mut followed) = (|old| self.placed.new_address(old), FxHashSet::default());
        for (at, goal) in self.aimed.iter().map(|branch| (new(branch.at), new(branch.target))) {
            let first = self.files.branch_target(at);
            ensure!(
                first == Some(goal)
                    || first.is_some_and(|first| self.files.arrives(first, goal, &mut followed)),
                "the branch at {at:?} does not lead to {goal:?}"
            );
        }
        Ok(())
    }

    fn reference(&mut self, reference: &Reference) -> Check {
        let (files, placed) = (self.files, self.placed);
        let at = placed.new_address(reference.at);
        match &reference.kind {
            ReferenceKind::Idiom(idiom) => {
                let (low, high) =
                    (self.holder(idiom.low), idiom.high.and_then(|it| self.holder(it)));
                let distance = low.and_then(|low| idiom.distance(&low, high.as_ref()));
                let found = distance.map(|distance| (at + 4).offset(distance));
                let goal = files.layout.new_address(files.survey, reference.target);
                ensure!(
                    found == Some(goal),
                    "the address made at {at:?} is {found:?}, not {goal:?}"
                );
            }
            &ReferenceKind::Prefetch { origin } if placed.moved().is_some() => {
                let base = placed.new_address(origin) + if origin == reference.at { 8 } else { 4 };
                let offset =
                    self.holder((reference.at, Field::Offset)).map(|it| it.operand(Field::Offset));
                let is_inside =
                    |bits| base.offset(sign_extend_24(bits).into()) < files.new.image_end();
                ensure!(
                    matches!(offset, Some(Operand::Imm(bits)) if is_inside(bits)),
                    "the prefetch at {at:?} leaves the image"
                );
            }
            ReferenceKind::Prefetch { .. } => {}
        }
        Ok(())
    }

    /// The output's form of an instruction that holds a distance, if only that field has changed.
    fn holder(&mut self, (at, field): (Address, Field)) -> Option<Inst> {
        let old = Inst::decode(self.files.old.code_at(at))?;
        let new = self.files.inst(self.placed.new_address(at))?;
        self.holders.push(at..at + old.size());
        let room = self
            .placed
            .moved()
            .map_or(old.size(), |moved| moved.widened_size(at).unwrap_or(old.size()));
        let is_same = new == old || new.with_operand(field, old.operand(field)) == Ok(old);
        (is_same && new.size() == room).then_some(new)
    }

    fn replacement(&self, edit: &Edit, start: Address) -> Check {
        let (planned, found) = (self.finding.code(edit), self.files.new.code_at(start));
        let (open, is_aimed) = match self.finding.open_distance(edit) {
            None => (0..0, true),
            // It is among the unit's branches.
            Some((offset, inst)) if inst.op() == Op::S_BRANCH => (offset..offset + 2, true),
            Some((offset, add)) => {
                let sum = self.files.sum_with_pc(start + (offset - 4));
                (offset + 4..offset + add.size(), sum == Some(edit.old_end()))
            }
        };
        let is_same = |part: Range<usize>| found.get(part.clone()) == Some(&planned[part]);
        ensure!(
            is_aimed
                && is_same(0..open.start as usize)
                && is_same(open.end as usize..planned.len()),
            "the replacement at {start:?} is not the planned one"
        );
        Ok(())
    }

    fn trampoline(&self, edit: &Edit, start: Address, back: Address) -> Check {
        let site = self.placed.new_address(edit.at);
        ensure!(
            self.files.hop(site) == Some(start)
                && self.is_filled(site + BRANCH_SIZE..back, Op::S_NOP),
            "the site at {site:?} does not lead to its trampoline"
        );
        ensure!(
            self.finding.unit.piece_at(edit.old_end()).is_none()
                || self.files.hop(start + edit.size) == Some(back),
            "the trampoline at {start:?} does not lead back"
        );
        Ok(())
    }

    /// A guard counts only directly before what it guards.
    fn is_together(&self, run: &Range<Address>) -> Check {
        let (edits, last) = (&self.finding.edits, run.end.offset(-4));
        let later = &edits[edits.partition_point(|edit| edit.old_end() <= run.start)..];
        let grows = later.iter().take_while(|edit| edit.at < run.end).any(Edit::grows);
        let length = self.placed.new_address(last) - self.placed.new_address(run.start);
        ensure!(
            !grows && length == last - run.start,
            "the guard at {:?} is parted from what it guards",
            run.start
        );
        Ok(())
    }

    fn in_place(&self) -> Check {
        let mut edits = self.finding.edits.iter().peekable();
        for (piece, extent) in self.finding.unit.pieces.iter().zip(&self.finding.extents) {
            // What looks like padding may be data.
            let end = if self.finding.is_pinned { piece.end } else { extent.end };
            let mut from = extent.start;
            while let Some(edit) = edits.next_if(|edit| edit.at < end) {
                self.copy(from..edit.at, from)?;
                from = edit.old_end();
            }
            self.copy(from..end, from)?;
            self.spare(end..piece.end)?;
        }
        Ok(())
    }

    /// The chunks must stand for all the old code, in order, and leave no gap.
    fn chunks(&self, moved: &Moved) -> Check {
        let mut extents = self.finding.extents.iter().map(|extent| extent.start..extent.end);
        let (mut rest, mut at) = (Address(0)..Address(0), moved.base);
        for chunk in &moved.chunks {
            if chunk.old_size != 0 && rest.is_empty() {
                rest = extents.next().unwrap_or(rest);
            }
            let (old, new) = (chunk.old..chunk.old + chunk.old_size, at..at + chunk.size);
            let is_in_order = at == moved.base + chunk.offset
                && (old.is_empty() || (old.start == rest.start && old.end <= rest.end));
            ensure!(is_in_order, "the moved code at {at:?} is out of order");
            let is_right = match chunk.kind {
                ChunkKind::Copy => self.copy(old, at).map(|()| chunk.size == chunk.old_size)?,
                ChunkKind::Edit(index) | ChunkKind::Trampoline(index) => {
                    let edit = &self.finding.edits[index];
                    let is_inline = matches!(chunk.kind, ChunkKind::Edit(_));
                    old == (edit.at..edit.old_end())
                        && chunk.size == if is_inline { edit.size } else { BRANCH_SIZE }
                }
                ChunkKind::Widened(_) => self.is_holder(chunk.old),
                ChunkKind::Island(index) => {
                    let is_passed = !moved.islands[index].is_fallen_into || new.is_empty();
                    is_passed || self.files.hop(at) == Some(new.end)
                }
                ChunkKind::Prefix => entry_prefix::is_present(self.files.new.code_at(at)),
                ChunkKind::Alignment => self.is_filled(new.clone(), Op::S_NOP),
                ChunkKind::Stop => self.is_filled(new.clone(), Op::S_CODE_END),
            };
            ensure!(is_right, "the moved code at {at:?} is not the planned one");
            (rest.start, at) = (rest.start + chunk.old_size, new.end);
        }
        ensure!(
            rest.is_empty() && extents.next().is_none(),
            "the moved code ends early, at {at:?}"
        );
        Ok(())
    }

    fn vacated(&self, moved: &Moved) -> Check {
        for piece in &self.finding.unit.pieces {
            let mut start = piece.start;
            if has_forwarder(piece) {
                ensure!(
                    self.files.jump_target(start) == Some(moved.new_address(start)),
                    "the old entry at {start:?} does not lead to the moved function"
                );
                start = start + FORWARDER_SIZE;
            }
            self.spare(start..piece.end)?;
        }
        Ok(())
    }

    /// The code at `new` must be the input's at `old`, but for distances, which have been checked.
    fn copy(&self, old: Range<Address>, new: Address) -> Check {
        let size = (old.end - old.start) as usize;
        let (before, after) = (self.files.old.code_at(old.start), self.files.new.code_at(new));
        let cut_short = || format!("the code at {new:?} is cut short");
        let (before, after) = before.get(..size).zip(after.get(..size)).ok_or_else(cut_short)?;
        let later = &self.aimed[self.aimed.partition_point(|branch| branch.at < old.start)..];
        let mut branches = later.iter().peekable();
        let mut offset = 0;
        while let Some(same) = first_difference(&before[offset..], &after[offset..]) {
            offset += same;
            let at = old.start + offset as u32;
            while branches.next_if(|branch| branch.at < at).is_some() {}
            let is_branch = branches.peek().is_some_and(|branch| branch.at == at)
                && before[offset + 2..offset + 4] == after[offset + 2..offset + 4];
            ensure!(
                is_branch || self.is_holder(at) || self.files.is_in_descriptor(at),
                "the code at {:?} is not the input's",
                new + offset as u32
            );
            offset += 4;
        }
        Ok(())
    }

    fn is_holder(&self, at: Address) -> bool {
        let earlier = &self.holders[..self.holders.partition_point(|holder| holder.start <= at)];
        earlier.last().is_some_and(|holder| at < holder.end)
    }

    /// Bytes that nothing runs any more must be padding, where they are no trampoline.
    fn spare(&self, range: Range<Address>) -> Check {
        if range.is_empty() {
            return Ok(());
        }
        let later =
            &self.trampolines[self.trampolines.partition_point(|it| it.end <= range.start)..];
        let inside = later.iter().take_while(|it| it.start < range.end).cloned();
        let mut from = range.start;
        for used in inside.chain([range.end..range.end]) {
            let gap = self.files.new.code_at(from).get(..(used.start - from).max(0) as usize);
            ensure!(
                gap.is_some_and(|gap| without_padding(gap) == 0),
                "old code is left after {from:?}"
            );
            from = used.end;
        }
        Ok(())
    }

    fn is_filled(&self, range: Range<Address>, op: Op) -> bool {
        let code = self.files.new.code_at(range.start).get(..(range.end - range.start) as usize);
        let word = op.word().to_le_bytes();
        code.is_some_and(|code| code.as_chunks().0.iter().all(|found| *found == word))
    }
}

/// The offset of the first dword that differs.
fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let same = 32 * blocks.take_while(|(a, b)| a == b).count();
    let mut dwords = a[same..].as_chunks::<4>().0.iter().zip(b[same..].as_chunks::<4>().0);
    dwords.position(|(a, b)| a != b).map(|index| same + 4 * index)
}
