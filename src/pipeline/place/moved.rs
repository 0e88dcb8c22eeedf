//! The layout of a unit in the new segment: its code in the old order, cut into chunks wherever
//! something is replaced or put in.

use super::{BRANCH_SIZE, islands};
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor};
use crate::inst::Inst;
use crate::options::{Options, Placement};
use crate::pipeline::entry_prefix;
use crate::pipeline::finding::Finding;
use crate::program::{Branch, ReferenceKind};

pub struct Moved {
    pub base: Address,
    pub size: u32,
    pub chunks: Vec<Chunk>,
    /// Whether the edits that grow are in islands, not inline.
    pub has_trampolines: bool,
    /// Instructions with a literal that holds any distance, in place of a shorter one.
    pub widened: Vec<Inst>,
    pub islands: Vec<Island>,
    /// Each branch that cannot reach its target, by address, and where it goes instead.
    pub detours: Vec<(Address, HopId)>,
}

#[derive(Clone, Copy)]
pub struct Chunk {
    pub old: Address,
    /// 0 for what is put in; that comes before the chunk that has the same old address.
    pub old_size: u32,
    pub offset: u32,
    pub size: u32,
    pub kind: ChunkKind,
}

#[derive(Clone, Copy)]
pub enum ChunkKind {
    Copy,
    /// The edit with this index, inline.
    Edit(usize),
    /// A branch to the edit with this index, which is in the next island.
    Trampoline(usize),
    /// Part of an address idiom, as the entry of `Moved::widened` with this index.
    Widened(usize),
    Island(usize),
    Prefix,
    /// `s_nop`, up to a launch point.
    Alignment,
    /// `s_code_end`, where the old code ran off its section.
    Stop,
}

/// Code that normal flow passes over: a branch past it if need be, then hops, then trampolines.
#[derive(Default)]
pub struct Island {
    pub offset: u32,
    pub is_fallen_into: bool,
    pub hops: Vec<Hop>,
    /// Indices of edits.
    pub trampolines: Vec<usize>,
}

/// An `s_branch` on the way to `target`.
pub struct Hop {
    pub target: Address,
    pub next: Option<HopId>,
}

#[derive(Clone, Copy)]
pub struct HopId {
    pub island: usize,
    pub index: usize,
}

impl Island {
    /// An island that stays empty costs nothing.
    pub fn has_jump_over(&self) -> bool {
        self.is_fallen_into && !(self.hops.is_empty() && self.trampolines.is_empty())
    }

    pub fn hop_offset(&self, index: usize) -> u32 {
        self.offset + BRANCH_SIZE * (u32::from(self.has_jump_over()) + index as u32)
    }

    /// Each trampoline's edit and offset.
    pub fn trampoline_offsets<'a>(
        &'a self,
        finding: &'a Finding,
    ) -> impl Iterator<Item = (usize, u32)> + 'a {
        self.trampolines.iter().scan(self.hop_offset(self.hops.len()), |offset, &edit| {
            Some((
                edit,
                std::mem::replace(offset, *offset + finding.edits[edit].size + BRANCH_SIZE),
            ))
        })
    }

    fn size(&self, finding: &Finding) -> u32 {
        let trampolines =
            self.trampolines.iter().map(|&edit| finding.edits[edit].size + BRANCH_SIZE);
        self.hop_offset(self.hops.len()) - self.offset + trampolines.sum::<u32>()
    }
}

impl Chunk {
    fn new(old: Address, old_size: u32, size: u32, kind: ChunkKind) -> Chunk {
        Chunk { old, old_size, offset: 0, size, kind }
    }
}

impl Moved {
    /// Fails with the address of a branch that islands cannot carry.
    pub fn lay_out(
        options: &Options,
        object: &CodeObject,
        finding: &Finding,
        takes_prefix: bool,
    ) -> Result<Moved, Address> {
        let (mut splices, widened) = replacements(options, object, finding);
        let has_trampolines =
            splices.iter().any(|chunk| matches!(chunk.kind, ChunkKind::Trampoline(_)));
        let mut moved = Moved {
            base: Address(0),
            size: 0,
            chunks: Vec::new(),
            has_trampolines,
            widened,
            islands: Vec::new(),
            detours: Vec::new(),
        };
        let old_size: i64 = finding.extents.iter().map(|extent| extent.end - extent.start).sum();
        let alignments =
            finding.unit.pieces.iter().filter(|piece| piece.is_launch_point).count() as u32;
        let new_code = splices.iter().map(|chunk| chunk.size).sum::<u32>()
            + alignments * Descriptor::ENTRY_ALIGNMENT;
        if has_trampolines || old_size + i64::from(new_code) >= options.branch_reach.into() {
            for (address, is_fallen_into) in
                islands::choose_points(options.branch_reach, object, finding)
            {
                splices.push(Chunk::new(address, 0, 0, ChunkKind::Island(moved.islands.len())));
                moved.islands.push(Island { is_fallen_into, ..Island::default() });
            }
        }
        splices.sort_by_key(|chunk| (chunk.old, chunk.old_size));
        if takes_prefix {
            moved.chunks.push(Chunk::new(
                finding.unit.start(),
                0,
                entry_prefix::SIZE,
                ChunkKind::Prefix,
            ));
        }
        moved.cut(finding, splices);
        moved.assign_offsets(finding);
        if !moved.islands.is_empty() {
            islands::route(options.branch_reach, finding, &mut moved)?;
        }
        Ok(moved)
    }

    fn cut(&mut self, finding: &Finding, splices: Vec<Chunk>) {
        let gaps = splices.windows(2).filter(|pair| pair[0].old + pair[0].old_size != pair[1].old);
        self.chunks.reserve_exact(splices.len() + gaps.count() + 1 + 2 * finding.extents.len());
        let (mut splices, mut waiting) = (splices.into_iter().peekable(), Vec::new());
        for (index, (piece, extent)) in finding.unit.pieces.iter().zip(&finding.extents).enumerate()
        {
            if piece.is_launch_point && index != 0 {
                self.chunks.push(Chunk::new(piece.start, 0, 0, ChunkKind::Alignment));
            }
            let mut copied = extent.start;
            // An island at the very end of a piece belongs to it, not to the next.
            let is_here = |chunk: &Chunk| {
                chunk.old < extent.end || (chunk.old == extent.end && chunk.old_size == 0)
            };
            loop {
                let splice = splices.next_if(is_here);
                let size = (splice.map_or(extent.end, |splice| splice.old) - copied) as u32;
                self.chunks
                    .extend((size != 0).then(|| Chunk::new(copied, size, size, ChunkKind::Copy)));
                let Some(splice) = splice else { break };
                match splice.kind {
                    ChunkKind::Trampoline(edit) => waiting.push(edit),
                    ChunkKind::Island(island) => {
                        self.islands[island].trampolines = std::mem::take(&mut waiting)
                    }
                    _ => {}
                }
                self.chunks.push(splice);
                copied = splice.old + splice.old_size;
            }
            if extent.falls_through && finding.unit.piece_at(piece.end).is_none() {
                self.chunks.push(Chunk::new(extent.end, 0, 4, ChunkKind::Stop));
            }
        }
    }

    pub(super) fn assign_offsets(&mut self, finding: &Finding) {
        self.size = 0;
        for chunk in &mut self.chunks {
            chunk.offset = self.size;
            match chunk.kind {
                ChunkKind::Alignment => {
                    chunk.size = self.size.wrapping_neg() % Descriptor::ENTRY_ALIGNMENT
                }
                ChunkKind::Island(index) => {
                    self.islands[index].offset = self.size;
                    chunk.size = self.islands[index].size(finding);
                }
                _ => {}
            }
            self.size = self.size.saturating_add(chunk.size);
        }
    }

    /// The unit's old address.
    pub fn start(&self) -> Address {
        self.chunks[0].old
    }

    /// An edited instruction maps to the start of its replacement, and padding to the end of the code before it.
    pub fn new_offset(&self, old: Address) -> u32 {
        let Some(chunk) =
            self.chunks[..self.chunks.partition_point(|chunk| chunk.old <= old)].last()
        else {
            return 0;
        };
        match (old - chunk.old, chunk.kind) {
            (skip, _) if skip >= chunk.old_size.into() => chunk.offset + chunk.size,
            (skip, ChunkKind::Copy) => chunk.offset + skip as u32,
            _ => chunk.offset,
        }
    }

    pub fn new_address(&self, old: Address) -> Address {
        self.base + self.new_offset(old)
    }

    /// A symbol takes in an entry prefix, which jumps do not.
    pub fn new_symbol_address(&self, old: Address) -> Address {
        if old == self.start() { self.base } else { self.new_address(old) }
    }

    /// The end of what stands for the code up to `old_end`, with any island there.
    pub fn new_end(&self, old_end: Address) -> Address {
        let is_inside = |c: &Chunk| {
            c.old < old_end || (c.old == old_end && matches!(c.kind, ChunkKind::Island(_)))
        };
        let Some(chunk) = self.chunks[..self.chunks.partition_point(is_inside)].last() else {
            return self.base;
        };
        let covered = if let ChunkKind::Copy = chunk.kind {
            (old_end - chunk.old).min(chunk.size.into()) as u32
        } else {
            chunk.size
        };
        self.base + chunk.offset + covered
    }

    /// The new size of the instruction at `old`, if it was widened.
    pub fn widened_size(&self, old: Address) -> Option<u32> {
        let chunk = self.chunks[..self.chunks.partition_point(|chunk| chunk.old <= old)].last()?;
        matches!(chunk.kind, ChunkKind::Widened(_)).then_some(chunk.size)
    }

    /// Those of `branches`, which are sorted, whose distance may change: all but the ones that are
    /// copied together with their target.
    pub fn stretched<'a>(&'a self, branches: &'a [Branch]) -> impl Iterator<Item = &'a Branch> {
        let mut chunks = self.chunks.iter().peekable();
        branches.iter().filter(move |branch| {
            while chunks.next_if(|chunk| chunk.old + chunk.old_size <= branch.at).is_some() {}
            let holds_both = |chunk: &&Chunk| {
                matches!(chunk.kind, ChunkKind::Copy)
                    && (chunk.old..chunk.old + chunk.old_size).contains(&branch.target)
            };
            !(self.detours.is_empty() && chunks.peek().is_some_and(holds_both))
        })
    }

    pub fn hop_address(&self, hop: HopId) -> Address {
        self.base + self.islands[hop.island].hop_offset(hop.index)
    }

    /// What the branch at the old address `at` has to name, to get to the old address `target`.
    pub fn branch_destination(&self, at: Address, target: Address) -> Address {
        match self.detours.binary_search_by_key(&at, |detour| detour.0) {
            Ok(index) => self.hop_address(self.detours[index].1),
            Err(_) => self.new_address(target),
        }
    }
}

fn replacements(
    options: &Options,
    object: &CodeObject,
    finding: &Finding,
) -> (Vec<Chunk>, Vec<Inst>) {
    let edits = finding.edits.iter().enumerate().map(|(index, edit)| match options.placement {
        Placement::Trampoline if edit.grows() => {
            Chunk::new(edit.at, edit.old_size, BRANCH_SIZE, ChunkKind::Trampoline(index))
        }
        _ => Chunk::new(edit.at, edit.old_size, edit.size, ChunkKind::Edit(index)),
    });
    let mut widened = Vec::new();
    let idioms = finding.references.iter().filter_map(|reference| {
        let ReferenceKind::Idiom(idiom) = &reference.kind else { return None };
        let narrow = Inst::decode(object.code_at(idiom.low.0))?;
        let wide = idiom.widened(&narrow)?;
        widened.push(wide);
        Some(Chunk::new(
            idiom.low.0,
            narrow.size(),
            wide.size(),
            ChunkKind::Widened(widened.len() - 1),
        ))
    });
    (edits.chain(idioms).collect(), widened)
}
