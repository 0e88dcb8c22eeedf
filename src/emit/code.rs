//! Writes the executable sections: functions, trampolines, veneers, and every distance in them.

use super::Carver;
use crate::address::Address;
use crate::error::{Error, Result};
use crate::expand::{Fixup, Replacement, trap_for};
use crate::inst::{Field, Inst, Op, Operand, Sgpr, Unencodable};
use crate::layout::{
    BRANCH_SIZE, Body, Home, Island, Layout, Placed, SpliceKind, reaches, short_distance,
};
use crate::rules::entry_prefix;
use crate::workers::Workers;
use smallvec::SmallVec;
use std::ops::Range;

impl From<Unencodable> for Error {
    fn from(Unencodable(op): Unencodable) -> Error {
        Error::Internal(format!("cannot encode {}", op.info().mnemonic))
    }
}

/// A part of the output, and the address at which it is loaded.
type Window<'a> = (Address, &'a mut [u8]);

struct Writer<'a, 'w> {
    layout: &'a Layout<'a>,
    /// Sorted.
    windows: SmallVec<[Window<'w>; 1]>,
}

pub fn write(layout: &Layout, mut sections: Vec<Window>, workers: &Workers) -> Result<()> {
    sections.sort_by_key(|section| section.0);
    let text = &layout.input.program.text;
    let (mut functions, mut scattered) = (Vec::with_capacity(layout.places.len()), Vec::new());
    for placed in layout.functions() {
        let (span, size) =
            (&placed.function.span, placed.function.span.end.0 - placed.function.span.start.0);
        match placed.body {
            Some(body) => functions.push((body.base..body.base + body.size, placed.index)),
            None if text.bytes(span.start).len() < size as usize => scattered.push(placed),
            None => functions
                .push((text.address(span.start)..text.address(span.start) + size, placed.index)),
        }
    }
    functions.sort_by_key(|function| function.0.start);

    // Each function gets its own bytes and the gap before them, and the last gap is a job too.
    let (mut jobs, mut functions) =
        (Vec::with_capacity(functions.len() + sections.len()), functions.into_iter().peekable());
    for (start, bytes) in &mut sections {
        let (end, mut from) = (*start + bytes.len() as u32, *start);
        let mut carver = Carver::new(bytes);
        let own = std::iter::from_fn(|| functions.next_if(|it| it.0.start < end))
            .map(|(range, index)| (range, Some(index)));
        for (range, index) in own.chain([(end..end, None)]) {
            let window =
                carver.take((from - *start) as usize, (range.end - from).max(0) as usize)?;
            jobs.push((std::mem::replace(&mut from, range.end)..range.start, window, index));
        }
    }
    let results = workers.map(jobs, |(gap, window, index)| {
        let mut writer = Writer { layout, windows: SmallVec::from_buf([(gap.start, window)]) };
        writer.gap(gap)?;
        index.map_or(Ok(()), |index| writer.function(layout.placed(index))).map_err(Box::new)
    });
    results.into_iter().try_for_each(|result| result.map_err(|error| *error))?;

    let mut writer = Writer { layout, windows: sections.into() };
    for (id, bytes) in layout.input.program.data.iter().flat_map(|data| text.parts(data.clone())) {
        writer.copy(text.address(id), bytes)?;
    }
    scattered.into_iter().try_for_each(|placed| writer.function(placed))?;
    writer.outside_functions()
}

fn fill(bytes: &mut [u8], op: Op) {
    bytes.as_chunks_mut().0.fill(op.word().to_le_bytes());
}

impl Writer<'_, '_> {
    /// From `address` to the end of its window.
    #[inline(always)]
    fn rest(&mut self, address: Address) -> &mut [u8] {
        let window = match &mut self.windows[..] {
            [only] => Some(only),
            all => all.split_at_mut(all.partition_point(|window| window.0 <= address)).0.last_mut(),
        };
        window
            .and_then(|(start, bytes)| bytes.get_mut((address - *start) as usize..))
            .unwrap_or_default()
    }

    #[inline(always)]
    fn bytes(&mut self, address: Address, size: u32) -> Result<&mut [u8]> {
        let outside = || {
            Error::Internal(format!("code at {address:?} lies outside the space reserved for it"))
        };
        self.rest(address).get_mut(..size as usize).ok_or_else(outside)
    }

    fn copy(&mut self, address: Address, code: &[u8]) -> Result<()> {
        self.bytes(address, code.len() as u32).map(|bytes| bytes.copy_from_slice(code))
    }

    /// Returns the address after the code.
    fn put(&mut self, mut address: Address, code: &[Inst]) -> Result<Address> {
        for inst in code {
            let dwords = self.bytes(address, inst.size())?.as_chunks_mut().0;
            dwords
                .iter_mut()
                .zip(inst.words())
                .for_each(|(bytes, word)| *bytes = word.to_le_bytes());
            address = address + inst.size();
        }
        Ok(address)
    }

    fn reaches(&self, from: Address, to: Address) -> bool {
        reaches(self.layout.input.options.branch_reach, from, to)
    }

    /// Sets the distance of the branch or call at `from`.
    fn aim(&mut self, from: Address, to: Address) -> Result<()> {
        if !self.reaches(from, to) {
            return Err(Error::Internal(format!("the branch at {from:?} does not reach {to:?}")));
        }
        self.copy(from, &(((to - (from + BRANCH_SIZE)) / 4) as i16).to_le_bytes())
    }

    fn branch(&mut self, from: Address, to: Address) -> Result<()> {
        self.copy(from, &Op::S_BRANCH.word().to_le_bytes())?;
        self.aim(from, to)
    }

    /// Unlike `s_add_pc_i64` the far form is safe on A0, and unlike 32-bit additions it keeps SCC.
    fn jump(&mut self, from: Address, to: Address, pair: Sgpr) -> Result<()> {
        if self.reaches(from, to) {
            return self.branch(from, to);
        }
        let (op, distance) = match short_distance(from, to) {
            Some(short) if to > from => (Op::S_ADD_NC_U64, Operand::Literal(short)),
            Some(short) => (Op::S_SUB_NC_U64, Operand::Literal(short)),
            None => (Op::S_ADD_NC_U64, Operand::Literal64((to - (from + 4)) as u64)),
        };
        let pair = Operand::from(pair);
        let add = Inst::new(op, &[pair, pair, distance])?;
        self.put(
            from,
            &[Inst::new(Op::S_GET_PC_I64, &[pair])?, add, Inst::new(Op::S_SET_PC_I64, &[pair])?],
        )
        .map(drop)
    }

    /// Where code has moved, no B0 instruction survives, and a stray jump is loud.
    fn gap(&mut self, gap: Range<Address>) -> Result<()> {
        let old = if self.layout.anything_moves {
            &[]
        } else {
            self.layout.input.object.code_at(gap.start)
        };
        let bytes = self.bytes(gap.start, (gap.end - gap.start) as u32)?;
        let (kept, new) = bytes.split_at_mut(old.len().min(bytes.len()));
        kept.copy_from_slice(&old[..kept.len()]);
        fill(new, Op::S_CODE_END);
        Ok(())
    }

    /// All but the trampolines that lie outside it.
    fn function(&mut self, placed: Placed) -> Result<()> {
        placed.visit_copies(|_, address, bytes| self.copy(address, bytes))?;
        placed.body.map_or(Ok(()), |body| self.splices(body))?;
        for (index, replacement, site, home) in placed.replacements() {
            if !matches!(home, Home::Site) {
                fill(self.bytes(site, replacement.old_size.into())?, Op::S_NOP);
            }
            match home {
                Home::Site => self.replacement(placed, index, site)?,
                Home::Trampoline(start) => {
                    self.branch(site, start)?;
                    placed.body.map_or(Ok(()), |_| {
                        self.trampoline(placed, (index, replacement, site), start)
                    })?
                }
                Home::Nowhere => {
                    _ = self.put(
                        site,
                        &[trap_for(&self.layout.input.program.text.inst(replacement.site()))],
                    )?
                }
            }
        }
        placed.stretched_branches().try_for_each(|(at, target)| {
            self.aim(placed.address(at), placed.destination((at, 0), target))
        })
    }

    fn splices(&mut self, body: &Body) -> Result<()> {
        for (splice, island) in body.splices() {
            let address = body.base + splice.offset;
            match splice.kind() {
                SpliceKind::Replacement => {}
                SpliceKind::Prefix => _ = self.put(address, &entry_prefix::code()?)?,
                SpliceKind::Padding(op) => fill(self.bytes(address, splice.size)?, op),
                SpliceKind::Stop => fill(self.bytes(address, splice.size)?, Op::S_CODE_END),
                SpliceKind::Island => {
                    island.map_or(Ok(()), |it| self.island(body, it, splice.size))?
                }
            }
        }
        Ok(())
    }

    fn island(&mut self, body: &Body, island: &Island, size: u32) -> Result<()> {
        let start = body.base + island.offset;
        if island.has_jump_over() {
            self.branch(start, start + size)?;
        }
        for (index, hop) in island.hops.iter().enumerate() {
            let from = body.base + island.hop_offset(index);
            let to = body.base
                + hop.next.map_or(body.offset_of(hop.target), |next| body.hop_offset(next));
            // A hop that was abandoned for a nearer one may have drifted out of reach.
            match self.reaches(from, to) {
                true => self.branch(from, to)?,
                false => fill(self.bytes(from, BRANCH_SIZE)?, Op::S_CODE_END),
            }
        }
        Ok(())
    }

    fn replacement(&mut self, placed: Placed, index: usize, start: Address) -> Result<()> {
        let replacement = &placed.fragment.replacements[index];
        self.copy(start, placed.fragment.code(replacement))?;
        for (offset, fixup) in placed.fragment.fixups(index) {
            let at = start + offset;
            match fixup {
                Fixup::Branch(target) => {
                    self.aim(at, placed.destination((replacement.at, offset), target))?
                }
                Fixup::Sum(pointer) => {
                    self.copy(at + 4, &(self.layout.value(pointer) - at).to_le_bytes())?
                }
                Fixup::Prefetch(prefetch) => {
                    let offset =
                        Operand::Imm(self.layout.prefetch_offset(prefetch) as u32 & 0xff_ffff);
                    let changed = Inst::decode(self.rest(at))
                        .map(|inst| inst.with_operand(Field::Offset, offset));
                    self.put(at, changed.transpose()?.as_slice())?;
                }
            }
        }
        Ok(())
    }

    fn trampoline(
        &mut self,
        placed: Placed,
        (index, replacement, site): (usize, &Replacement, Address),
        start: Address,
    ) -> Result<()> {
        self.replacement(placed, index, start)?;
        match placed.way_back(replacement, site) {
            Some(back) => self.branch(start + replacement.size, back),
            None => self.put(start + replacement.size, &[Inst::sopp(Op::S_CODE_END, 0)]).map(drop),
        }
    }

    fn outside_functions(&mut self) -> Result<()> {
        let layout = self.layout;
        for placed in layout.with_outer_trampolines() {
            for (index, replacement, site, home) in placed.replacements() {
                let Home::Trampoline(start) = home else { continue };
                self.trampoline(placed, (index, replacement, site), start)?;
            }
        }
        for veneer in &layout.veneers {
            let (old, new) =
                (layout.input.program.text.address(veneer.anchor), layout.address(veneer.anchor));
            match veneer.far {
                _ if self.reaches(old, new) => self.branch(old, new)?,
                Some((far, _)) => {
                    self.branch(old, far).and_then(|()| self.jump(far, new, veneer.pair))?
                }
                None => {}
            }
        }
        layout.stubs.iter().try_for_each(|stub| {
            let from = self.put(stub.address, &entry_prefix::code()?)?;
            self.jump(from, layout.code_address(stub.entry), entry_prefix::PAIR)
        })
    }
}
