//! Kernel descriptors: the 64 bytes from which the hardware launches a kernel.

use super::limits::NameReader;
use super::{CodeObject, LE};
use crate::address::{Address, FileOffset};
use crate::error::{Result, malformed};
use foldhash::HashMap;
use object::elf;
use std::collections::hash_map::Entry;

pub struct Kernel<'a> {
    /// The descriptor's symbol, which ends in `.kd` and is the key of the kernel's metadata.
    pub symbol: &'a [u8],
    pub address: Address,
    pub offset: FileOffset,
    descriptor: &'a [u8; 64],
    pub entry: Address,
}

impl<'a> Kernel<'a> {
    pub fn descriptor(&self) -> Descriptor {
        Descriptor(*self.descriptor)
    }

    pub fn name(&self) -> &'a [u8] {
        self.symbol.strip_suffix(b".kd").unwrap_or(self.symbol)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub [u8; 64]);

/// The first bit and the width of a field, counted across the descriptor.
type BitField = (usize, u32);
const PREFETCH_LINES: BitField = (44 * 8 + 4, 8);
const DYNAMIC_VGPRS: BitField = (44 * 8 + 17, 1);
const VGPR_BLOCKS: BitField = (48 * 8, 6);
const HAS_SCRATCH: BitField = (52 * 8, 1);
const DYNAMIC_STACK: BitField = (56 * 8 + 11, 1);
const PRELOADED_DWORDS: BitField = (58 * 8, 7);

impl Descriptor {
    pub const ENTRY_ALIGNMENT: u32 = 256;
    pub const VGPR_GRANULE: u16 = 16;
    /// The unit in which a launch prefetches code.
    pub const PREFETCH_LINE: u32 = 128;

    fn get(&self, (bit, width): BitField) -> u32 {
        let word = self.0.as_chunks::<4>().0[bit / 32];
        u32::from_le_bytes(word) >> (bit % 32) & ((1 << width) - 1)
    }

    fn set(&mut self, (bit, width): BitField, value: u32) {
        let word = &mut self.0.as_chunks_mut::<4>().0[bit / 32];
        let mask = ((1 << width) - 1) << (bit % 32);
        *word = (u32::from_le_bytes(*word) & !mask | value << (bit % 32) & mask).to_le_bytes();
    }

    /// From the descriptor to the kernel's first instruction.
    pub fn entry_distance(&self) -> i64 {
        i64::from_le_bytes(self.0.as_chunks::<8>().0[2])
    }

    pub fn set_entry_distance(&mut self, distance: i64) {
        self.0.as_chunks_mut::<8>().0[2] = distance.to_le_bytes();
    }

    /// How many VGPRs a wave is given.
    pub fn vgprs(&self) -> u16 {
        (self.get(VGPR_BLOCKS) as u16 + 1) * Self::VGPR_GRANULE
    }

    pub fn raise_vgprs(&mut self, count: u16) {
        self.set(VGPR_BLOCKS, u32::from(count.max(self.vgprs()).div_ceil(Self::VGPR_GRANULE) - 1));
    }

    pub fn has_dynamic_vgprs(&self) -> bool {
        self.get(DYNAMIC_VGPRS) == 1
    }

    /// How many bytes of scratch memory each lane is given, beside a dynamic stack.
    pub fn scratch_size(&self) -> u32 {
        u32::from_le_bytes(self.0.as_chunks::<4>().0[1])
    }

    pub fn raise_scratch(&mut self, size: u32) {
        if size != 0 {
            self.0.as_chunks_mut::<4>().0[1] = size.max(self.scratch_size()).to_le_bytes();
            self.set(HAS_SCRATCH, 1);
        }
    }

    pub fn has_dynamic_stack(&self) -> bool {
        self.get(DYNAMIC_STACK) == 1
    }

    pub fn preloads_arguments(&self) -> bool {
        self.get(PRELOADED_DWORDS) != 0
    }

    pub fn prefetch_lines(&self) -> u32 {
        self.get(PREFETCH_LINES)
    }

    pub fn set_prefetch_lines(&mut self, lines: u32) {
        self.set(PREFETCH_LINES, lines.min(255));
    }
}

pub fn read_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>> {
    let mut names = NameReader::new(object.bytes);
    // The second table mostly repeats the first, and names are slow to read.
    let (mut symbols, mut known) = (Vec::new(), HashMap::default());
    known.reserve(object.symbol_tables.first().map_or(0, |table| table.symbols.len() / 2));
    for table in &object.symbol_tables {
        let data = table.symbols.iter().filter(|symbol| {
            matches!(symbol.st_type(), elf::STT_OBJECT | elf::STT_NOTYPE | elf::STT_COMMON)
                && symbol.st_shndx.get(LE) != elf::SHN_UNDEF
        });
        for symbol in data {
            let address = Address(symbol.st_value.get(LE));
            if let Entry::Vacant(place) = known.entry(address) {
                let name = names.get(table.names, symbol.st_name.get(LE))?;
                if name.ends_with(b".kd") {
                    symbols.push((address, name));
                    place.insert(());
                }
            }
        }
    }
    symbols.sort_by_key(|symbol| symbol.0);
    let mut kernels = Vec::with_capacity(symbols.len());
    for (address, name) in symbols {
        kernels.push(read(object, address, name)?);
    }
    kernels.sort_by_key(|kernel| kernel.entry);
    Ok(kernels)
}

fn read<'a>(object: &CodeObject<'a>, address: Address, symbol: &'a [u8]) -> Result<Kernel<'a>> {
    let bad = |why| malformed(format!("the kernel descriptor {} {why}", symbol.escape_ascii()));
    let bytes = object.loaded(address, size_of::<Descriptor>()).and_then(<[u8]>::first_chunk);
    let descriptor = bytes.ok_or_else(|| bad("is not loaded"))?;
    let entry = address.offset(Descriptor(*descriptor).entry_distance());
    if object.code_section_at(entry).is_none() || !entry.is_dword_aligned() {
        return Err(bad("does not point at code"));
    }
    Ok(Kernel {
        symbol,
        address,
        offset: FileOffset::of(descriptor, object.bytes),
        descriptor,
        entry,
    })
}
