//! What the file itself says of its executable sections, before any code is read.

use super::ranges::Ranges;
use super::{Entry, InstId, Text};
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor, LE};
use crate::inst::{Class, Flow, Inst, Op};
use object::elf;
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;

/// Our own symbols only name code that the program's branches lead to.
const OWN_SYMBOLS: &[u8] = b"__hotswap_";

#[derive(Default)]
pub struct Seeds {
    /// Kernels and function symbols, sorted.
    pub starts: Vec<InstId>,
    /// For each, how it is entered and where its symbol ends.
    pub details: Vec<(Entry, InstId)>,
    /// Exported symbols with no type, as hand-written functions often are.
    pub exported: Vec<InstId>,
    /// What object symbols and descriptors cover.
    pub objects: Vec<Range<InstId>>,
    /// What the loader overwrites.
    pub relocated: Ranges,
}

/// The part of `size` bytes at `address` that lies in an executable section, in whole dwords.
pub fn dwords_at(text: &Text, address: Address, size: u64) -> Option<Range<InstId>> {
    let start = text.position(address)?;
    let size = size.min(text.bytes(start).len() as u64) as u32;
    (size != 0).then(|| InstId(start.0 & !3)..InstId((start.0 + size).next_multiple_of(4)))
}

impl Seeds {
    pub fn of(object: &CodeObject, text: &Text) -> Seeds {
        let (mut seeds, mut all) = (Seeds::default(), Vec::new());
        for kernel in &object.kernels {
            // Hand-written code may have its descriptor among it, under a symbol with no type.
            seeds.objects.extend(dwords_at(text, kernel.address, size_of::<Descriptor>() as u64));
            let has_second = kernel.descriptor().preloads_arguments()
                && has_preload_header(object.code_at(kernel.entry));
            let second = has_second.then(|| kernel.entry + Descriptor::ENTRY_ALIGNMENT);
            let entries = [kernel.entry].into_iter().chain(second).filter_map(|it| text.id(it));
            all.extend(entries.map(|id| (id, Entry::Kernel, id)));
        }
        all.sort_by_key(|seed| seed.0);
        let kernels = all.len();
        let stubbed = LazyCell::new(|| {
            let kernels = object.kernels.iter().filter(|it| is_stub(text, it.entry));
            kernels.map(|it| it.name()).collect::<BTreeSet<_>>()
        });
        for (symbol, names) in object.code_symbols() {
            let (address, size) = (Address(symbol.st_value.get(LE)), symbol.st_size.get(LE));
            let is_local = symbol.st_bind() == elf::STB_LOCAL;
            let name = || names.get(symbol.st_name.get(LE));
            let is_own = || {
                names
                    .0
                    .get(symbol.st_name.get(LE) as usize..)
                    .is_some_and(|it| it.starts_with(OWN_SYMBOLS))
            };
            match (symbol.st_type(), text.id(address)) {
                (elf::STT_OBJECT, _) => seeds.objects.extend(dwords_at(text, address, size)),
                (elf::STT_FUNC, Some(id)) if !(is_local && is_own()) => {
                    let end = dwords_at(text, address, size).map_or(id, |range| range.end);
                    // Most functions are kernels, and finding those is faster than sorting them again.
                    match all[..kernels].binary_search_by_key(&id, |seed| seed.0) {
                        Ok(index) => all[index].2 = all[index].2.max(end),
                        Err(_) if is_local => all.push((id, Entry::Symbol, end)),
                        Err(_) if !stubbed.is_empty() && stubbed.contains(name()) => {
                            all.push((id, Entry::BehindStub, end))
                        }
                        Err(_) => all.push((id, Entry::Called, end)),
                    }
                }
                (elf::STT_NOTYPE, Some(id)) if !is_local => seeds.exported.push(id),
                _ => {}
            }
        }
        all.sort_by_key(|seed| seed.0);
        all.dedup_by(|other, kept| {
            if other.0 == kept.0 {
                (kept.1, kept.2) = (kept.1.max(other.1), kept.2.max(other.2));
            }
            other.0 == kept.0
        });
        (seeds.starts, seeds.details) =
            all.into_iter().map(|(id, entry, end)| (id, (entry, end))).unzip();
        let places =
            object.relocations.iter().filter_map(|it| dwords_at(text, it.place, it.size.into()));
        places.for_each(|place| seeds.relocated.add(place));
        seeds
    }

    /// Whether `from` is a kernel's stub, and `to` a kernel's old start.
    pub fn joins_stub(&self, text: &Text, from: InstId, to: InstId) -> bool {
        let entry = |id| self.starts.binary_search(&id).ok().map(|index| self.details[index].0);
        entry(to) == Some(Entry::BehindStub)
            && entry(from) == Some(Entry::Kernel)
            && is_stub(text, text.address(from))
    }

    /// Where the function symbol starts that ends at `end`.
    pub fn symbol_ending_at(&self, end: InstId) -> Option<InstId> {
        let index = self.starts.partition_point(|&start| start < end).checked_sub(1)?;
        (self.details[index].1 == end).then(|| self.starts[index])
    }
}

/// Whether the code at `entry` is only an entry prefix and a jump.
fn is_stub(text: &Text, entry: Address) -> bool {
    const LONGEST: u32 = 48;
    let is_harmless = |inst: &Inst| {
        let info = inst.info();
        (info.class == Class::Salu && info.flow == Flow::Next)
            || matches!(inst.op(), Op::V_NOP | Op::GLOBAL_PREFETCH_B8 | Op::GLOBAL_WB)
    };
    let mut insts = text.id(entry).into_iter().flat_map(|id| text.insts(id..id + LONGEST));
    let last = insts.find(|it| !is_harmless(&it.1));
    last.is_some_and(|it| matches!(it.1.op(), Op::S_BRANCH | Op::S_SET_PC_I64))
}

/// Firmware that preloads arguments skips a kernel's first 256 bytes, if the compiler put a header
/// there that loads them: a few instructions, a branch and padding.
fn has_preload_header(code: &[u8]) -> bool {
    let Some((header, [_, ..])) = code.split_at_checked(Descriptor::ENTRY_ALIGNMENT as usize)
    else {
        return false;
    };
    let words = header.as_chunks::<4>().0.iter().rev().map(|word| Inst::decode(word));
    let last = words.zip(0..).find(|(inst, _)| inst.is_none_or(|inst| inst.op() != Op::S_NOP));
    matches!(last, Some((Some(branch), nops @ 1..)) if branch == Inst::sopp(Op::S_BRANCH, nops))
}
