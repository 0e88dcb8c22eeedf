//! What a load from a known address finds.

use crate::address::Address;
use crate::elf::{CodeObject, LE, Segment};
use object::elf;
use std::ops::Range;
use std::sync::OnceLock;

pub enum Word {
    Constant(u32),
    /// The host or a kernel may have changed what the file holds.
    Variable,
    /// The low half of an address that the loader stores.
    Pointer(Address),
    Unknown,
}

pub struct Memory<'a> {
    pub object: &'a CodeObject<'a>,
    tables: OnceLock<DataIndex>,
}

/// Each list is sorted. Most objects never need them.
struct DataIndex {
    /// With whether the section is writable.
    sections: Vec<(Range<Address>, bool)>,
    /// With the furthest end, up to this one, of those that the host can look up and so write to.
    objects: Vec<(Range<Address>, Address)>,
    relocations: Vec<(Range<Address>, Option<Address>)>,
}

fn last_from<T>(list: &[(Range<Address>, T)], address: Address) -> Option<&(Range<Address>, T)> {
    list[..list.partition_point(|it| it.0.start <= address)].last()
}

fn holding<T>(list: &[(Range<Address>, T)], address: Address) -> Option<&(Range<Address>, T)> {
    last_from(list, address).filter(|it| address < it.0.end)
}

impl<'a> Memory<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        Memory { object, tables: OnceLock::new() }
    }

    fn tables(&self) -> &DataIndex {
        self.tables.get_or_init(|| {
            let range = |start: u64, size| Address(start)..Address(start.saturating_add(size));
            let has = |flags: u64, flag: u32| flags & u64::from(flag) != 0;
            let sections = self.object.sections.iter().filter_map(|it| {
                let flags = it.sh_flags.get(LE);
                let range = range(it.sh_addr.get(LE), it.sh_size.get(LE));
                (has(flags, elf::SHF_ALLOC) && !range.is_empty())
                    .then_some((range, has(flags, elf::SHF_WRITE)))
            });
            let symbols = self.object.symbol_tables.iter().flat_map(|table| table.symbols);
            let objects = symbols.filter(|it| it.st_type() == elf::STT_OBJECT).map(|it| {
                let range = range(it.st_value.get(LE), it.st_size.get(LE));
                let end = if it.st_bind() == elf::STB_LOCAL { Address(0) } else { range.end };
                (range, end)
            });
            let relocations = self.object.relocations.iter();
            let mut tables = DataIndex {
                sections: sections.collect(),
                objects: objects.filter(|it| !it.0.is_empty()).collect(),
                relocations: relocations
                    .map(|it| (it.place..it.place + it.size, it.target))
                    .collect(),
            };
            tables.sections.sort_by_key(|it| it.0.start);
            tables.objects.sort_by_key(|it| it.0.start);
            tables.objects.iter_mut().fold(Address(0), |end, it| {
                it.1 = it.1.max(end);
                it.1
            });
            tables.relocations.sort_by_cached_key(|it| it.0.start);
            tables
        })
    }

    pub fn word(&self, address: Address) -> Word {
        let tables = self.tables();
        match last_from(&tables.relocations, address + 3).filter(|it| address < it.0.end) {
            Some((place, Some(target))) if place.start == address => return Word::Pointer(*target),
            Some(_) => return Word::Unknown,
            None => {}
        }
        let bytes = self.object.loaded(address, 4).and_then(<[u8]>::first_chunk);
        match bytes.filter(|_| holding(&tables.sections, address).is_some()) {
            Some(&bytes) if self.is_constant(address) => Word::Constant(u32::from_le_bytes(bytes)),
            Some(_) => Word::Variable,
            None => Word::Unknown,
        }
    }

    /// Whether only the loader writes there.
    pub fn is_constant(&self, address: Address) -> bool {
        let is_relro = |segment: &Segment| {
            segment.p_type.get(LE) == elf::PT_GNU_RELRO
                && address.0.wrapping_sub(segment.p_vaddr.get(LE)) < segment.p_memsz.get(LE)
        };
        let is_writable = holding(&self.tables().sections, address).is_none_or(|it| it.1);
        // Only the low halves of addresses are followed, and past 4 GiB those could be another's.
        (!is_writable || self.object.segments.iter().any(is_relro))
            && last_from(&self.tables().objects, address + 3)
                .is_none_or(|object| object.1 <= address)
            && self.object.image_end().0 < 1 << 32
    }

    /// The object that holds `address`, or else the bytes around it that no object claims.
    pub fn table_around(&self, address: Address) -> Option<Range<Address>> {
        let DataIndex { sections, objects, .. } = self.tables();
        let (section, _) = holding(sections, address)?;
        let (before, after) = objects.split_at(objects.partition_point(|it| it.0.start <= address));
        let range = match before.last() {
            Some((object, _)) if address < object.end => object.clone(),
            last => {
                let end = after.first().map_or(section.end, |next| next.0.start);
                last.map_or(section.start, |last| last.0.end)..end
            }
        };
        Some(range.start.max(section.start)..range.end.min(section.end))
    }
}
