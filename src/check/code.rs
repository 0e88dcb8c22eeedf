//! Checks that the output's code is the patched code that the rules have seen: each byte is the
//! input's or a replacement's, but for distances, and each distance leads where it should.

use super::{Check, OutputCheck, ensure};
use crate::address::Address;
use crate::expand::{Fixup, Replacement};
use crate::inst::{Field, Op, Operand, sign_extend_24};
use crate::layout::{BRANCH_SIZE, Body, Home, Placed, STUB_SIZE, SpliceKind};
use crate::program::{InstId, gaps, is_padding};
use crate::rules::entry_prefix;
use crate::workers::Workers;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// One function, in the input and in the output.
struct FunctionCheck<'a> {
    files: &'a OutputCheck<'a>,
    placed: Placed<'a>,
    /// The hops that are known to lead to a goal.
    followed: FxHashSet<(Address, Address)>,
}

impl OutputCheck<'_> {
    pub(super) fn code(&self, workers: &Workers) -> Check {
        let check = |index| {
            FunctionCheck {
                files: self,
                placed: self.layout.placed(index),
                followed: FxHashSet::default(),
            }
            .check()
        };
        workers
            .map((0..self.layout.places.len()).collect(), check)
            .into_iter()
            .collect::<Check>()?;
        self.data()?;
        self.veneers()?;
        self.spare_bytes()
    }

    fn data(&self) -> Check {
        let program = self.layout.input.program;
        for (id, bytes) in program.data.iter().flat_map(|data| program.text.parts(data.clone())) {
            let start = program.text.address(id);
            self.is_copy(bytes, start, |offset| self.is_in_descriptor(start + offset))
                .map_err(|at| format!("the data at {at:?} has changed"))?;
        }
        Ok(())
    }

    fn veneers(&self) -> Check {
        let stranded = |anchor: InstId| self.layout.unplaced.iter().any(|it| it.site == anchor);
        for veneer in &self.layout.veneers {
            let (old, goal) = (
                self.layout.input.program.text.address(veneer.anchor),
                self.layout.address(veneer.anchor),
            );
            let first = self.jump_target(old);
            ensure!(
                first == Some(goal)
                    || first.and_then(|far| self.jump_target(far)) == Some(goal)
                    || stranded(veneer.anchor),
                "the old address {old:?} does not lead to the moved code"
            );
        }
        Ok(())
    }

    /// No byte has two owners, and one that has none is padding.
    fn spare_bytes(&self) -> Check {
        let (layout, text) = (self.layout, &self.layout.input.program.text);
        let mut kept: Vec<_> = layout
            .functions()
            .filter(|it| it.body.is_none())
            .map(|it| it.function.span.clone())
            .collect();
        kept.extend(layout.input.program.data.iter().cloned());
        kept.sort_by_key(|range| range.start);
        kept.dedup_by(|next, last| {
            (next.start < last.end).then(|| last.end = last.end.max(next.end)).is_some()
        });
        let mut used: Vec<_> = kept
            .into_iter()
            .flat_map(|range| text.parts(range))
            .map(|(id, bytes)| (text.address(id), bytes.len() as u32))
            .collect();
        used.extend(layout.functions().filter_map(|it| it.body).map(|body| (body.base, body.size)));
        used.extend(layout.stubs.iter().map(|stub| (stub.address, STUB_SIZE)));
        used.extend(
            layout.veneers.iter().flat_map(|veneer| veneer.extents(text.address(veneer.anchor))),
        );
        used.extend(layout.with_outer_trampolines().flat_map(|it| it.replacements()).filter_map(
            |(_, it, _, home)| match home {
                Home::Trampoline(start) => Some((start, it.size + BRANCH_SIZE)),
                _ => None,
            },
        ));
        used.sort();
        if let Some(pair) = used.windows(2).find(|pair| pair[0].0 + pair[0].1 > pair[1].0) {
            return Err(format!("two pieces of code share {:?}", pair[1].0));
        }
        let mut used = used.into_iter().map(|(start, size)| start..start + size).peekable();
        for section in &self.new.code {
            for gap in gaps(
                section.address..section.end(),
                std::iter::from_fn(|| used.next_if(|it| it.start < section.end())),
            ) {
                let words =
                    self.new.code_at(gap.start)[..(gap.end - gap.start) as usize].as_chunks().0;
                ensure!(
                    words.iter().fold(true, |all, word| all & is_padding(word)),
                    "old code is left after {:?}",
                    gap.start
                );
            }
        }
        Ok(())
    }

    /// Fails with the address of a dword that differs, and whose offset is not excused.
    fn is_copy(
        &self,
        old: &[u8],
        start: Address,
        mut is_excused: impl FnMut(u32) -> bool,
    ) -> Result<(), Address> {
        let (new, mut offset) = (self.new.code_at(start).get(..old.len()).ok_or(start)?, 0);
        while let Some(same) = first_difference(&old[offset..], &new[offset..]) {
            offset += same + 4;
            is_excused(offset as u32 - 4).then_some(()).ok_or(start + (offset as u32 - 4))?;
        }
        Ok(())
    }

    fn is_filled(&self, range: Range<Address>, op: Op) -> bool {
        let (code, word) = (
            self.new.code_at(range.start).get(..(range.end - range.start) as usize),
            op.word().to_le_bytes(),
        );
        code.is_some_and(|code| code.as_chunks().0.iter().all(|found| *found == word))
    }
}

impl FunctionCheck<'_> {
    fn check(mut self) -> Check {
        let (files, placed, text) =
            (self.files, self.placed, &self.files.layout.input.program.text);
        let (mut branches, mut covered) = (placed.stretched_branches().peekable(), 0);
        placed.visit_copies(|id, start, bytes| {
            covered += bytes.len() as u32;
            // Both lists are in order, so each branch is met in the copy that holds it.
            let own = std::iter::from_fn(|| {
                branches.next_if(|branch| branch.0 < id + bytes.len() as u32)
            });
            let mut compared = 0;
            for (at, target) in own
                .map(|(at, target)| (at.0 - id.0, Some(target)))
                .chain([(bytes.len() as u32, None)])
            {
                let is_descriptor =
                    |offset| files.is_in_descriptor(text.address(id + compared + offset));
                let differs = files
                    .is_copy(
                        &bytes[compared as usize..at as usize],
                        start + compared,
                        is_descriptor,
                    )
                    .err();
                let Some(target) = target.filter(|_| differs.is_none()) else {
                    return differs.map_or(Ok(()), |at| {
                        Err(format!("the code at {at:?} is not the input's"))
                    });
                };
                let is_same_kind = files.new.code_at(start + at).get(2..4)
                    == bytes.get(at as usize + 2..at as usize + 4);
                ensure!(is_same_kind, "the code at {:?} is not the input's", start + at);
                self.branch(start + at, target)?;
                compared = at + BRANCH_SIZE;
            }
            Ok(())
        })?;
        for (index, replacement, site, home) in placed.replacements() {
            covered += u32::from(replacement.old_size);
            match home {
                Home::Site => self.replacement(index, site)?,
                Home::Trampoline(start) => self
                    .replacement(index, start)
                    .and_then(|()| self.trampoline(replacement, site, start))?,
                Home::Nowhere => {}
            }
        }
        let splices = placed.body.iter().flat_map(|body| &body.splices);
        covered += splices
            .filter(|it| it.kind() == SpliceKind::Padding(Op::S_NOP))
            .map(|it| it.old_size())
            .sum::<u32>();
        let code: u32 = placed.function.runs.iter().map(|run| run.end.0 - run.start.0).sum();
        ensure!(
            covered >= code,
            "some code of the function at {:?} is missing",
            text.address(placed.function.span.start)
        );
        placed.fragment.inseparable.iter().try_for_each(|run| self.is_together(run))?;
        placed.body.map_or(Ok(()), |body| self.splices(body))
    }

    fn branch(&mut self, at: Address, target: InstId) -> Check {
        let (first, goal) = (self.files.branch_target(at), self.placed.address(target));
        ensure!(
            first == Some(goal)
                || first.is_some_and(|first| self.files.arrives(first, goal, &mut self.followed)),
            "the branch at {at:?} does not lead to {goal:?}"
        );
        Ok(())
    }

    fn replacement(&mut self, index: usize, start: Address) -> Check {
        let (files, fragment) = (self.files, self.placed.fragment);
        let planned = fragment.code(&fragment.replacements[index]);
        let holds_distance = |offset: u32| {
            fragment.fixups(index).any(|(at, fixup)| match fixup {
                Fixup::Branch(_) => {
                    offset == at
                        && files.new.code_at(start + at)[2..4]
                            == planned[at as usize + 2..at as usize + 4]
                }
                Fixup::Sum(_) => offset == at + 4 || offset == at + 8,
                Fixup::Prefetch(_) => offset == at + 4,
            })
        };
        ensure!(
            files.is_copy(planned, start, holds_distance).is_ok(),
            "the replacement at {start:?} is not the planned one"
        );
        for (offset, fixup) in fragment.fixups(index) {
            let at = start + offset;
            match fixup {
                Fixup::Branch(target) => self.branch(at, target)?,
                Fixup::Sum(pointer) => {
                    let (found, goal) =
                        (files.sum_with_pc(at.offset(-4)), files.layout.value(pointer));
                    ensure!(
                        found == Some(goal),
                        "the address made at {at:?} is {found:?}, not {goal:?}"
                    );
                }
                Fixup::Prefetch(prefetch) => {
                    let offset = files.inst(at).map(|inst| inst.operand(Field::Offset));
                    let target = |bits| {
                        files.layout.value(prefetch.base).offset(sign_extend_24(bits).into())
                    };
                    let is_inside = |target: Address| {
                        target == prefetch.target || target < files.new.image_end()
                    };
                    ensure!(
                        matches!(offset, Some(Operand::Imm(bits)) if is_inside(target(bits))),
                        "the prefetch at {at:?} leaves the image"
                    );
                }
            }
        }
        Ok(())
    }

    fn trampoline(&self, replacement: &Replacement, site: Address, start: Address) -> Check {
        let rest = site + BRANCH_SIZE..site + u32::from(replacement.old_size);
        ensure!(
            self.files.hop(site) == Some(start) && self.files.is_filled(rest, Op::S_NOP),
            "the site at {site:?} does not lead to its trampoline"
        );
        ensure!(
            self.files.hop(start + replacement.size) == self.placed.way_back(replacement, site),
            "the trampoline at {start:?} does not lead back"
        );
        Ok(())
    }

    /// A guard counts only directly before what it guards.
    fn is_together(&self, run: &Range<InstId>) -> Check {
        let Some(body) = self.placed.body else { return Ok(()) };
        let later = &body.splices[body.splices.partition_point(|splice| splice.at <= run.start)..];
        let mut inside = later.iter().take_while(|splice| splice.at < run.end);
        ensure!(
            inside.all(|splice| splice.kind() == SpliceKind::Replacement || splice.size == 0),
            "the guard at {:?} is parted from what it guards",
            self.placed.address(run.start)
        );
        Ok(())
    }

    /// Execution must run through the body as it did through the old code.
    fn splices(&self, body: &Body) -> Check {
        let (mut old, mut offset) = (body.span.start, 0);
        for (splice, island) in body.splices() {
            let (at, end) = (body.base + splice.offset, body.base + splice.offset + splice.size);
            ensure!(
                old <= splice.at && splice.offset == offset + (splice.at.0 - old.0),
                "the moved code at {at:?} is out of order"
            );
            let is_right = match splice.kind() {
                SpliceKind::Replacement => true,
                SpliceKind::Island => {
                    island.is_some_and(|it| !it.is_fallen_into)
                        || at == end
                        || self.files.hop(at) == Some(end)
                }
                SpliceKind::Prefix => entry_prefix::is_present(self.files.new.code_at(at)),
                SpliceKind::Padding(op) => self.files.is_filled(at..end, op),
                SpliceKind::Stop => {
                    self.placed.function.run_at(splice.at).is_none()
                        && self.files.is_filled(at..end, Op::S_CODE_END)
                }
            };
            ensure!(is_right, "the moved code at {at:?} is not the planned one");
            (old, offset) = (splice.end(), splice.offset + splice.size);
        }
        Ok(())
    }
}

/// The offset of the first dword that differs.
fn first_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    if a == b {
        return None;
    }
    let mut dwords = a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
    dwords.position(|(a, b)| a != b).map(|index| 4 * index)
}
