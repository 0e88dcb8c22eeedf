//! From the input's addresses to the output's.

use super::{BRANCH_SIZE, Layout, Moved, Placed};
use crate::address::Address;
use crate::elf::{Descriptor, Kernel};
use crate::pipeline::finding::{Edit, Finding};
use crate::pipeline::survey::Survey;

/// A stub is shorter than this many prefetch lines.
const STUB_PREFETCH_LINES: u32 = 2;

impl Placed {
    pub fn moved(&self) -> Option<&Moved> {
        match self {
            Placed::Moves(moved) => Some(moved),
            Placed::Stays(_) => None,
        }
    }

    /// Where a jump to `address`, which lies in this unit, now has to go.
    pub fn new_address(&self, address: Address) -> Address {
        self.moved().map_or(address, |moved| moved.new_address(address))
    }

    /// Each edit, the address of its code, and for a trampoline the address that it returns to.
    pub fn replacements<'a>(
        &'a self,
        finding: &'a Finding,
    ) -> impl Iterator<Item = (&'a Edit, Address, Option<Address>)> {
        let staying = match self {
            Placed::Stays(trampolines) => &trampolines[..],
            Placed::Moves(_) => &[],
        };
        let in_islands = self.moved().into_iter().flat_map(move |moved| {
            let offsets =
                moved.islands.iter().flat_map(|island| island.trampoline_offsets(finding));
            offsets.map(|(_, offset)| moved.base + offset)
        });
        let mut trampolines = staying.iter().copied().chain(in_islands);
        let mut chunks = self.moved().map_or(&[][..], |moved| &moved.chunks).iter();
        finding.edits.iter().map(move |edit| {
            let chunk = chunks.find(|chunk| chunk.old == edit.at && chunk.old_size != 0);
            let site =
                self.moved().zip(chunk).map_or(edit.at, |(moved, it)| moved.base + it.offset);
            let back = site + if self.moved().is_some() { BRANCH_SIZE } else { edit.old_size };
            let trampoline = if edit.grows() { trampolines.next() } else { None };
            (edit, trampoline.unwrap_or(site), trampoline.map(|_| back))
        })
    }
}

impl Layout {
    pub fn moved_at(&self, survey: &Survey, address: Address) -> Option<&Moved> {
        self.units[survey.owner(address)?].moved()
    }

    /// Where a jump or pointer to `address`, code or data, now has to go.
    pub fn new_address(&self, survey: &Survey, address: Address) -> Address {
        self.moved_at(survey, address).map_or(address, |moved| moved.new_address(address))
    }

    /// The same for a symbol.
    pub fn new_symbol_address(&self, survey: &Survey, address: Address) -> Address {
        self.moved_at(survey, address).map_or(address, |moved| moved.new_symbol_address(address))
    }

    /// Where the kernel now starts, and how many lines of code its launch prefetches.
    pub fn launch(&self, survey: &Survey, kernel: &Kernel) -> (Address, u32) {
        let lines = kernel.descriptor().prefetch_lines();
        if let Ok(index) = self.stubs.binary_search_by_key(&kernel.entry, |stub| stub.entry) {
            return (self.stubs[index].address, lines.min(STUB_PREFETCH_LINES));
        }
        let Some(moved) = self.moved_at(survey, kernel.entry) else { return (kernel.entry, lines) };
        let entry = moved.new_symbol_address(kernel.entry);
        if lines == 0 {
            return (entry, 0);
        }
        // It prefetches the same instructions as before.
        let end = moved.new_end(kernel.entry + lines * Descriptor::PREFETCH_LINE);
        (entry, ((end - entry) as u32).div_ceil(Descriptor::PREFETCH_LINE).clamp(lines, 255))
    }
}
