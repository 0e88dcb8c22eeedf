//! The executable sections as one run of bytes, in which a small number names any instruction.

use crate::address::Address;
use crate::elf::CodeObject;
use crate::inst::{Inst, Shape, window};
use std::ops::{Add, Range};

/// An instruction of the input, by its position in the [`Text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstId(pub u32);

impl Add<u32> for InstId {
    type Output = InstId;

    fn add(self, size: u32) -> InstId {
        InstId(self.0 + size)
    }
}

pub struct Text<'a> {
    /// Where each section starts, and its bytes. Those that do not adjoin in memory lie a dword
    /// apart here, so that nothing runs from one into the next.
    sections: Vec<(InstId, Address, &'a [u8])>,
}

impl<'a> Text<'a> {
    pub fn new(object: &CodeObject<'a>) -> Text<'a> {
        let (mut next, mut end) = (InstId(0), None);
        let sections = object.code.iter().map(|section| {
            let first = next + if end.is_some_and(|end| end != section.address) { 4 } else { 0 };
            (next, end) = (first + section.bytes.len() as u32, Some(section.end()));
            (first, section.address, section.bytes)
        });
        Text { sections: sections.collect() }
    }

    pub fn sections(&self) -> impl Iterator<Item = Range<InstId>> {
        self.sections.iter().map(|&(first, _, bytes)| first..first + bytes.len() as u32)
    }

    pub fn end(&self) -> InstId {
        self.sections.last().map_or(InstId(0), |&(first, _, bytes)| first + bytes.len() as u32)
    }

    #[inline(always)]
    fn section(&self, id: InstId) -> (InstId, Address, &'a [u8]) {
        match &self.sections[..] {
            [] => (id, Address(0), &[]),
            &[only] => only,
            all => all[all.partition_point(|section| section.0 <= id) - 1],
        }
    }

    #[inline]
    pub fn address(&self, id: InstId) -> Address {
        let (first, address, _) = self.section(id);
        address + (id.0 - first.0)
    }

    /// The position of any byte of a section, or of its end.
    #[inline]
    pub fn position(&self, address: Address) -> Option<InstId> {
        let earlier = &self.sections[..self.sections.partition_point(|it| it.1 <= address)];
        let &(first, start, bytes) = earlier.last()?;
        (address.0 - start.0 <= bytes.len() as u64).then(|| first + (address - start) as u32)
    }

    /// The same, if an instruction could start there.
    pub fn id(&self, address: Address) -> Option<InstId> {
        self.position(address).filter(|&id| id.0 % 4 == 0 && !self.bytes(id).is_empty())
    }

    /// From `id` to the end of its section.
    #[inline(always)]
    pub fn bytes(&self, id: InstId) -> &'a [u8] {
        let (first, _, bytes) = self.section(id);
        bytes.get((id.0 - first.0) as usize..).unwrap_or_default()
    }

    /// The bytes of `range`, section by section.
    pub fn parts(&self, range: Range<InstId>) -> impl Iterator<Item = (InstId, &'a [u8])> {
        let mut at = range.start;
        std::iter::from_fn(move || {
            while at < range.end && self.bytes(at).is_empty() {
                at = at + 4;
            }
            let bytes = self.bytes(at);
            let part = (at, &bytes[..bytes.len().min(range.end.0.checked_sub(at.0)? as usize)]);
            at = at + part.1.len() as u32;
            (!part.1.is_empty()).then_some(part)
        })
    }

    /// A dword that starts no whole instruction gives [`Op::UNKNOWN`](crate::inst::Op::UNKNOWN).
    #[inline(always)]
    pub fn inst(&self, id: InstId) -> Inst {
        self.decode(id).0
    }

    /// The size comes apart, since it is known sooner and the next instruction waits for it.
    #[inline(always)]
    pub fn decode(&self, id: InstId) -> (Inst, u32) {
        let bytes = self.bytes(id);
        let window = window(bytes);
        let (shape, size) = Shape::within(&window, bytes.len());
        (Inst::with_shape(&window, shape), size as u32)
    }

    /// The instructions that start in `range`, one after another.
    #[inline]
    pub fn insts(&self, range: Range<InstId>) -> impl Iterator<Item = (InstId, Inst)> {
        Insts { text: self, rest: self.bytes(range.start), range }
    }
}

/// A type of its own, so that `next` is always inlined into the loops of the analyses.
struct Insts<'a> {
    text: &'a Text<'a>,
    /// The bytes from the start of `range` to the end of that section.
    rest: &'a [u8],
    range: Range<InstId>,
}

impl Iterator for Insts<'_> {
    type Item = (InstId, Inst);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let id = self.range.start;
        if id >= self.range.end {
            return None;
        }
        let Some(bytes) = self.rest.first_chunk() else {
            return Some((id, self.near_the_end()));
        };
        let (shape, size) = Shape::with_size(bytes);
        (self.range.start, self.rest) = (id + size as u32, &self.rest[size..]);
        Some((id, Inst::with_shape(bytes, shape)))
    }
}

impl Insts<'_> {
    #[cold]
    fn near_the_end(&mut self) -> Inst {
        let (inst, size) = self.text.decode(self.range.start);
        self.range.start = self.range.start + size;
        self.rest = self.text.bytes(self.range.start);
        inst
    }
}
