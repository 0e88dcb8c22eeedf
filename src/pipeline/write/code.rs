//! Writes instructions: patches, trampolines, moved units, and every distance that has changed.

use super::Plan;
use crate::address::{Address, FileOffset};
use crate::error::{Error, Result};
use crate::inst::{Field, Inst, Op, Operand, Sgpr, Unencodable};
use crate::pipeline::finding::{Edit, Finding};
use crate::pipeline::place::{
    BRANCH_SIZE, ChunkKind, Island, MAX_PREFETCH, Moved, Placed, Stub, has_forwarder, reaches,
};
use crate::pipeline::{Job, entry_prefix};
use crate::program::{Idiom, ReferenceKind};

impl From<Unencodable> for Error {
    fn from(Unencodable(op): Unencodable) -> Error {
        Error::Internal(format!("cannot encode {}", op.info().mnemonic))
    }
}

/// Parts of the output, by the addresses at which they are loaded.
struct Image<'a> {
    /// Sorted.
    windows: Vec<(Address, &'a mut [u8])>,
    reach: u32,
}

pub fn write(job: &Job, plan: Plan, kept: &mut [u8], mut segment: &mut [u8]) -> Result<()> {
    let reach = job.options.branch_reach;
    let units = || plan.survey.findings.iter().zip(&plan.layout.units);
    // Each moved unit gets the bytes up to the next, and the last one the guard too.
    let mut moving = Vec::new();
    for (finding, moved) in
        units().rev().filter_map(|(finding, placed)| Some((finding, placed.moved()?)))
    {
        let (lower, own) = segment.split_at_mut((moved.base - plan.layout.segment.start) as usize);
        moving.push((finding, moved, own));
        segment = lower;
    }
    let write_moved = |(finding, moved, bytes): (&Finding, &Moved, &mut [u8])| {
        fill(&mut bytes[moved.size as usize..], Op::S_CODE_END);
        Image { windows: vec![(moved.base, bytes)], reach }.moved_unit(plan, finding, moved)
    };
    let write_rest = || {
        fill(segment, Op::S_CODE_END);
        let mut image = Image { windows: code_windows(plan, kept), reach };
        image.windows.push((plan.layout.segment.start, segment));
        // Trampolines may lie in what is vacated, so that comes first.
        units().try_for_each(|(finding, placed)| {
            placed.moved().map_or(Ok(()), |moved| image.vacate(finding, moved))
        })?;
        for (finding, placed) in units() {
            if let Placed::Stays(trampolines) = placed {
                image.staying_unit(plan, finding, trampolines)?;
            }
        }
        plan.layout.stubs.iter().try_for_each(|stub| image.stub(plan, stub))
    };
    let (rest, moved) = job.workers.join(write_rest, || job.workers.map(moving, write_moved));
    moved.into_iter().collect::<Result<()>>().and(rest)
}

fn code_windows<'a>(plan: Plan, mut file: &'a mut [u8]) -> Vec<(Address, &'a mut [u8])> {
    let mut sections: Vec<_> =
        plan.object.code.iter().map(|s| (FileOffset::of(s.bytes, plan.object.bytes), s)).collect();
    sections.sort_by_key(|&(offset, _)| std::cmp::Reverse(offset));
    let mut windows = Vec::new();
    for (offset, section) in sections {
        let (lower, upper) = file.split_at_mut(offset.0);
        windows.push((section.address, &mut upper[..section.bytes.len()]));
        file = lower;
    }
    windows.sort_by_key(|window| window.0);
    windows
}

fn fill(bytes: &mut [u8], op: Op) {
    bytes.as_chunks_mut().0.fill(op.word().to_le_bytes());
}

impl Image<'_> {
    /// From `address` to the end of its window.
    fn rest(&mut self, address: Address) -> &mut [u8] {
        let after = self.windows.partition_point(|window| window.0 <= address);
        let window = self.windows[..after].last_mut();
        window
            .and_then(|(start, bytes)| bytes.get_mut((address - *start) as usize..))
            .unwrap_or_default()
    }

    fn bytes(&mut self, address: Address, size: u32) -> Result<&mut [u8]> {
        let outside = || {
            Error::Internal(format!("code at {address:?} lies outside the space reserved for it"))
        };
        self.rest(address).get_mut(..size as usize).ok_or_else(outside)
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

    /// Replaces the instruction at `address` by one of the same size.
    fn change(
        &mut self,
        address: Address,
        change: impl FnOnce(&Inst) -> Option<Inst>,
    ) -> Result<()> {
        let changed = Inst::decode(self.rest(address)).and_then(|inst| change(&inst));
        let changed = changed
            .ok_or_else(|| Error::Internal(format!("the distance at {address:?} does not fit")))?;
        self.put(address, &[changed]).map(drop)
    }

    /// Sets the distance of the branch or call at `from`.
    fn aim(&mut self, from: Address, to: Address) -> Result<()> {
        if !reaches(self.reach, from, to) {
            return Err(Error::Internal(format!("the branch at {from:?} does not reach {to:?}")));
        }
        let dwords = ((to - (from + BRANCH_SIZE)) / 4) as i16;
        self.bytes(from, 2)?.copy_from_slice(&dwords.to_le_bytes());
        Ok(())
    }

    fn branch(&mut self, from: Address, to: Address) -> Result<()> {
        self.put(from, &[Inst::sopp(Op::S_BRANCH, 0)])?;
        self.aim(from, to)
    }

    /// Unlike `s_add_pc_i64` this is safe on A0, and unlike a pair of 32-bit additions it keeps SCC.
    fn far_jump(&mut self, from: Address, to: Address, pair: Sgpr) -> Result<()> {
        let (pair, distance) = (Operand::from(pair), to - (from + 4));
        let distance = if distance < 0 {
            Operand::Literal64(distance as u64)
        } else {
            Operand::Literal(distance as u32)
        };
        let add = Inst::new(Op::S_ADD_NC_U64, &[pair, pair, distance])?;
        self.put(
            from,
            &[Inst::new(Op::S_GET_PC_I64, &[pair])?, add, Inst::new(Op::S_SET_PC_I64, &[pair])?],
        )
        .map(drop)
    }

    fn copy(&mut self, address: Address, code: &[u8]) -> Result<()> {
        self.bytes(address, code.len() as u32).map(|bytes| bytes.copy_from_slice(code))
    }

    fn trampoline(
        &mut self,
        start: Address,
        finding: &Finding,
        edit: &Edit,
        back: Option<Address>,
    ) -> Result<()> {
        self.copy(start, finding.code(edit))?;
        if let Some((offset, add)) = finding.open_distance(edit) {
            // A replacement that reads the PC means the one that the original would have seen.
            let to_original = Operand::Literal64((edit.old_end() - (start + offset)) as u64);
            self.put(start + offset, &[add.with_operand(Field::Src1, to_original)?])?;
        }
        let address = start + edit.size;
        match back {
            Some(back) => self.branch(address, back),
            // The old code ran off the end of its section here.
            None => self.put(address, &[Inst::sopp(Op::S_CODE_END, 0)]).map(drop),
        }
    }

    fn staying_unit(
        &mut self,
        plan: Plan,
        finding: &Finding,
        trampolines: &[Address],
    ) -> Result<()> {
        for edit in finding.edits.iter().filter(|edit| !edit.grows()) {
            self.copy(edit.at, finding.code(edit))?;
        }
        for (edit, &trampoline) in finding.edits.iter().filter(|edit| edit.grows()).zip(trampolines)
        {
            fill(self.bytes(edit.at, edit.old_size)?, Op::S_NOP);
            self.branch(edit.at, trampoline)?;
            let back = finding.unit.piece_at(edit.old_end()).map(|_| edit.old_end());
            self.trampoline(trampoline, finding, edit, back)?;
        }
        if finding.has_new_branch {
            finding.branches.iter().try_for_each(|branch| self.aim(branch.at, branch.target))?;
        }
        for reference in &finding.references {
            if let (ReferenceKind::Idiom(idiom), Some(moved)) =
                (&reference.kind, plan.layout.moved_at(plan.survey, reference.target))
            {
                self.idiom(
                    idiom,
                    moved.new_address(reference.target) - (reference.at + 4),
                    |address| address,
                )?;
            }
        }
        Ok(())
    }

    fn idiom(
        &mut self,
        idiom: &Idiom,
        distance: i64,
        new_address: impl Fn(Address) -> Address,
    ) -> Result<()> {
        self.change(new_address(idiom.low.0), |low| idiom.low_for(low, distance))?;
        idiom.high.map_or(Ok(()), |(high, _)| {
            self.change(new_address(high), |high| idiom.high_for(high, distance))
        })
    }

    /// No B0 instruction survives, and a stray jump is loud.
    fn vacate(&mut self, finding: &Finding, moved: &Moved) -> Result<()> {
        for (piece, extent) in finding.unit.pieces.iter().zip(&finding.extents) {
            fill(self.bytes(extent.start, (extent.end - extent.start) as u32)?, Op::S_CODE_END);
            if has_forwarder(piece) {
                // The calling convention leaves VCC free at a function's entry.
                self.far_jump(piece.start, moved.new_address(piece.start), Sgpr::VCC)?;
            }
        }
        Ok(())
    }

    fn moved_unit(&mut self, plan: Plan, finding: &Finding, moved: &Moved) -> Result<()> {
        for chunk in &moved.chunks {
            let address = moved.base + chunk.offset;
            match chunk.kind {
                ChunkKind::Copy => {
                    self.copy(address, &plan.object.code_at(chunk.old)[..chunk.size as usize])?
                }
                ChunkKind::Edit(index) => {
                    self.copy(address, finding.code(&finding.edits[index]))?
                }
                ChunkKind::Widened(index) => _ = self.put(address, &[moved.widened[index]])?,
                ChunkKind::Prefix => _ = self.put(address, &entry_prefix::code()?)?,
                ChunkKind::Alignment => fill(self.bytes(address, chunk.size)?, Op::S_NOP),
                ChunkKind::Stop => fill(self.bytes(address, chunk.size)?, Op::S_CODE_END),
                ChunkKind::Island(index) => {
                    self.island(finding, moved, &moved.islands[index], chunk.size)?
                }
                // Written with its island.
                ChunkKind::Trampoline(_) => {}
            }
        }
        for branch in moved.stretched(&finding.branches) {
            self.aim(
                moved.new_address(branch.at),
                moved.branch_destination(branch.at, branch.target),
            )?;
        }
        for reference in &finding.references {
            let at = moved.new_address(reference.at);
            match &reference.kind {
                ReferenceKind::Idiom(idiom) => {
                    let target = plan.layout.new_address(plan.survey, reference.target);
                    self.idiom(idiom, target - (at + 4), |address| moved.new_address(address))?;
                }
                &ReferenceKind::Prefetch { origin } => {
                    let size = if origin == reference.at { 8 } else { 4 };
                    let base = moved.new_address(origin) + size;
                    let target = match finding.unit.piece_at(reference.target) {
                        Some(_) => moved.new_address(reference.target),
                        None => base.offset(reference.target - (origin + size)),
                    };
                    // It is only a hint, but one that must stay inside the image.
                    let last = plan.layout.segment.end.offset(-i64::from(MAX_PREFETCH));
                    let offset = (target - base)
                        .min(last - base)
                        .max(plan.layout.segment.start - base)
                        .clamp(-(1 << 23), (1 << 23) - 1);
                    self.change(at, |prefetch| {
                        prefetch
                            .with_operand(Field::Offset, Operand::Imm(offset as u32 & 0xff_ffff))
                            .ok()
                    })?;
                }
            }
        }
        Ok(())
    }

    fn island(
        &mut self,
        finding: &Finding,
        moved: &Moved,
        island: &Island,
        size: u32,
    ) -> Result<()> {
        let start = moved.base + island.offset;
        fill(self.bytes(start, size)?, Op::S_CODE_END);
        if island.has_jump_over() {
            self.branch(start, start + size)?;
        }
        for (index, hop) in island.hops.iter().enumerate() {
            let from = moved.base + island.hop_offset(index);
            let to = hop.next.map_or(moved.new_address(hop.target), |next| moved.hop_address(next));
            // A hop that was abandoned for a nearer one may have drifted out of reach.
            if reaches(self.reach, from, to) {
                self.branch(from, to)?;
            }
        }
        for (index, offset) in island.trampoline_offsets(finding) {
            let (edit, site) = (&finding.edits[index], moved.new_address(finding.edits[index].at));
            self.branch(site, moved.base + offset)?;
            self.trampoline(moved.base + offset, finding, edit, Some(site + BRANCH_SIZE))?;
        }
        Ok(())
    }

    fn stub(&mut self, plan: Plan, stub: &Stub) -> Result<()> {
        let (from, to) = (
            self.put(stub.address, &entry_prefix::code()?)?,
            plan.layout.new_address(plan.survey, stub.entry),
        );
        if reaches(self.reach, from, to) {
            self.branch(from, to)
        } else {
            self.far_jump(from, to, entry_prefix::PAIR)
        }
    }
}
