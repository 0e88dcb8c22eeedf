//! A unit, decoded. Its buffers are reused from one unit to the next.

use super::{InstId, MarkTable, Stream, Unit};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::inst::Op;

#[derive(Default)]
pub struct Listing {
    pub stream: Stream,
    /// One for each piece of the unit.
    pub extents: Vec<Extent>,
}

/// The decoded part of a piece. The rest is padding that nothing executes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Address,
    pub end: Address,
    /// Whether execution can run on past the piece.
    pub falls_through: bool,
    /// Where it starts among the stream's bytes.
    offset: u32,
}

impl Listing {
    /// Decodes each piece from its start. No instruction reaches across one of the sorted
    /// `boundaries`; the bytes of one that would are left undecoded.
    pub fn decode(
        &mut self,
        object: &CodeObject,
        unit: &Unit,
        boundaries: &[Address],
        table: &MarkTable,
    ) {
        self.stream.clear();
        self.extents.clear();
        let (stream, mut offset) = (&mut self.stream, 0);
        for (index, piece) in unit.pieces.iter().enumerate() {
            stream.entries.push((stream.end(), piece.entry));
            let code = &object.code_at(piece.start)[..(piece.end - piece.start) as usize];
            let mut size = 0;
            let later =
                &boundaries[boundaries.partition_point(|&boundary| boundary <= piece.start)..];
            for &boundary in later.iter().take_while(|&&boundary| boundary < piece.end) {
                let before = &code[size..(boundary - piece.start) as usize];
                size += stream.append(before, before.len(), table);
            }
            size += stream.append(&code[size..], without_padding(&code[size..]).max(4), table);
            let last = |stream: &Stream| InstId(stream.end().0 - 1);
            while stream.flow(last(stream)).continues() && size < code.len() {
                size += match leading_nops(&code[size..]) {
                    0 => stream.append(&code[size..], 4, table),
                    nops => stream.append_nops(&code[size..][..nops]),
                };
            }

            let falls_through = stream.flow(last(stream)).continues();
            if falls_through
                && unit.pieces.get(index + 1).is_none_or(|next| next.start != piece.end)
            {
                stream.dead_ends.push(last(stream));
            }
            self.extents.push(Extent {
                start: piece.start,
                end: piece.start + size as u32,
                falls_through,
                offset,
            });
            offset += size as u32;
        }
    }

    #[inline]
    pub fn address(&self, id: InstId) -> Address {
        let offset = self.stream.span(id).start;
        let extent = match &self.extents[..] {
            [only] => only,
            all => &all[all.partition_point(|extent| extent.offset <= offset) - 1],
        };
        extent.start + (offset - extent.offset)
    }

    pub fn address_after(&self, id: InstId) -> Address {
        self.address(id) + self.stream.span(id).len() as u32
    }

    /// The instruction that starts at `address`.
    #[inline]
    pub fn find(&self, address: Address) -> Option<InstId> {
        let extent = self.extents[..self.extents.partition_point(|extent| extent.start <= address)]
            .last()?;
        (address < extent.end)
            .then(|| self.stream.starting_at(extent.offset + (address - extent.start) as u32))?
    }
}

fn leading_nops(code: &[u8]) -> usize {
    let nop = Op::S_NOP.word().to_le_bytes();
    4 * code.as_chunks().0.iter().take_while(|word| **word == nop).count()
}

/// The length of `code` less its trailing run of zeros, `s_nop 0` and `s_code_end`. The run may
/// begin inside the last instruction.
pub fn without_padding(code: &[u8]) -> usize {
    let [nop, end] = [Op::S_NOP, Op::S_CODE_END].map(|op| op.word().to_le_bytes());
    let is_code = |word: &[u8; 4]| (*word != nop) & (*word != end) & (*word != [0; 4]);
    // Vacated functions leave long runs, which this passes over a block at a time.
    let blocks = code.as_rchunks::<64>().1.iter().rev();
    let empty = blocks.take_while(|block| {
        !block.as_chunks().0.iter().fold(false, |any, word| any | is_code(word))
    });
    let code = &code[..code.len() - 64 * empty.count()];
    code.as_chunks().0.iter().rposition(is_code).map_or(0, |last| 4 * last + 4)
}
