//! A unit, decoded. Its buffers are reused from one unit to the next.

use super::{InstId, Stream, Unit};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::inst::{Inst, Op};

#[derive(Default)]
pub struct Listing {
    pub stream: Stream,
    pub addresses: Vec<Address>,
    /// One for each piece of the unit.
    pub extents: Vec<Extent>,
    /// For each decoded dword, the instruction that starts there. Other slots hold stale values.
    starts: Vec<InstId>,
}

/// The decoded part of a piece. The rest is padding that nothing executes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Address,
    pub end: Address,
    /// Whether execution can run on past the piece.
    pub falls_through: bool,
    first_dword: usize,
}

impl Listing {
    /// Decodes each piece from its start. No instruction reaches across one of the sorted
    /// `boundaries`; the bytes of one that would are left undecoded.
    pub fn decode(&mut self, object: &CodeObject, unit: &Unit, boundaries: &[Address]) {
        self.stream.insts.clear();
        self.stream.entries.clear();
        self.stream.dead_ends.clear();
        self.addresses.clear();
        self.extents.clear();
        let mut first_dword = 0;
        for (index, piece) in unit.pieces.iter().enumerate() {
            self.stream.entries.push((InstId(self.addresses.len() as u32), piece.entry));
            let code = &object.code_at(piece.start)[..(piece.end - piece.start) as usize];
            let mut extent =
                Extent { start: piece.start, end: piece.start, falls_through: true, first_dword };

            let later =
                &boundaries[boundaries.partition_point(|&boundary| boundary <= piece.start)..];
            for &boundary in later.iter().take_while(|&&boundary| boundary < piece.end) {
                let before = &code[..(boundary - piece.start) as usize];
                self.sweep(before, before.len(), &mut extent);
            }
            let at_least = without_padding(code).max((extent.end - piece.start) as usize + 4);
            self.sweep(code, at_least, &mut extent);
            while extent.falls_through && extent.end < piece.end {
                self.sweep(code, (extent.end - piece.start) as usize + 4, &mut extent);
            }

            if extent.falls_through
                && unit.pieces.get(index + 1).is_none_or(|next| next.start != piece.end)
            {
                self.stream.dead_ends.push(InstId(self.addresses.len() as u32 - 1));
            }
            first_dword += (extent.end - extent.start) as usize / 4;
            self.extents.push(extent);
        }
    }

    /// Extends `extent` over the instructions of `code` that start before the offset `stop`.
    fn sweep(&mut self, code: &[u8], stop: usize, extent: &mut Extent) {
        let needed = extent.first_dword + stop / 4;
        if self.starts.len() < needed {
            self.starts.resize(needed, InstId(0));
        }
        let starts = &mut self.starts[extent.first_dword..];
        let mut offset = (extent.end - extent.start) as usize;
        while offset < stop {
            let rest = &code[offset..];
            let inst = Inst::decode(rest).unwrap_or_else(|| undecoded(rest));
            starts[offset / 4] = InstId(self.addresses.len() as u32);
            self.addresses.push(extent.start + offset as u32);
            self.stream.insts.push(inst);
            offset += inst.size() as usize;
        }
        extent.end = extent.start + offset as u32;
        extent.falls_through =
            self.stream.insts.last().is_some_and(|last| last.info().flow.continues());
    }

    pub fn address(&self, id: InstId) -> Address {
        self.addresses[id.index()]
    }

    pub fn address_after(&self, id: InstId) -> Address {
        self.address(id) + self.stream[id].size()
    }

    /// The instruction that starts at `address`.
    pub fn find(&self, address: Address) -> Option<InstId> {
        let extent = self.extents[..self.extents.partition_point(|extent| extent.start <= address)]
            .last()?;
        let dword =
            extent.first_dword.checked_add(usize::try_from(address - extent.start).ok()? / 4)?;
        self.starts
            .get(dword)
            .copied()
            .filter(|id| self.addresses.get(id.index()) == Some(&address))
    }
}

#[cold]
fn undecoded(code: &[u8]) -> Inst {
    Inst::unknown(code.first_chunk().map_or(0, |word| u32::from_le_bytes(*word)))
}

/// The length of `code` less its trailing run of zeros, `s_nop 0` and `s_code_end`. The run may
/// begin inside the last instruction.
fn without_padding(code: &[u8]) -> usize {
    let padding = [Op::V_ILLEGAL, Op::S_NOP, Op::S_CODE_END].map(|op| op.info().template as u32);
    let is_code = |word: &[u8; 4]| !padding.contains(&u32::from_le_bytes(*word));
    code.as_chunks().0.iter().rposition(is_code).map_or(0, |last| 4 * last + 4)
}
