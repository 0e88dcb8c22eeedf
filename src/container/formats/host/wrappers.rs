//! HIP's fat binary wrappers: a magic, a version, a pointer to a bundle, and one more word.

use super::file::Host;
use crate::address::{Address, FileOffset};
use crate::container::workspace::Workspace;
use crate::elf::{LE, Symbol};
use crate::error::{Result, malformed};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, elf, pod};
use std::collections::BTreeMap;
use std::ops::Range;

type Rela = elf::Rela64<LittleEndian>;

pub const SECTION: &str = ".hipFatBinSegment";
const BUNDLE_MAGIC: &[u8] = b"FPIH\x01\0\0\0";
const KPACK_MAGIC: &[u8] = b"HIPK\x01\0\0\0";
const POINTER: usize = 8;

pub struct Wrapper {
    /// Where the pointer is stored.
    pub field: FileOffset,
    /// The RELA entry that fills it in. With RELR, or at a fixed address, the field is the pointer.
    relocation: Option<FileOffset>,
    pub target: Address,
    pub target_offset: FileOffset,
    pub segment_end: FileOffset,
    pub names_kpack: bool,
}

impl Wrapper {
    /// The bytes that `aim` writes.
    pub fn extents(&self) -> impl Iterator<Item = Range<usize>> {
        let relocation = self.relocation.map(|at| at.0..at.0 + size_of::<Rela>());
        relocation.into_iter().chain(std::iter::once(self.field.0..self.field.0 + 8))
    }

    pub fn aim(&self, host: &Host, file: &mut [u8], target: Address) {
        file[self.field.0..][..8].copy_from_slice(&target.0.to_le_bytes());
        let entry = self.relocation.and_then(|at| pod::from_bytes_mut(&mut file[at.0..]).ok());
        if let Some(((entry, _), kind)) = entry.zip(relative_kind(host)) {
            let entry: &mut Rela = entry;
            entry.set_r_info(LE, false, 0, kind);
            entry.r_addend.set(LE, target.0 as i64);
        }
    }
}

/// The relocation that adds the load address to its addend.
fn relative_kind(host: &Host) -> Option<u32> {
    Some(match host.header.e_machine.get(LE) {
        elf::EM_X86_64 => elf::R_X86_64_RELATIVE,
        elf::EM_AARCH64 => elf::R_AARCH64_RELATIVE,
        elf::EM_PPC64 => elf::R_PPC64_RELATIVE,
        elf::EM_RISCV => elf::R_RISCV_RELATIVE,
        elf::EM_LOONGARCH => elf::R_LARCH_RELATIVE,
        _ => return None,
    })
}

/// In the order in which they are stored.
pub fn read(host: &Host, workspace: &Workspace) -> Result<Vec<Wrapper>> {
    let pointers = pointer_fields(host)?;
    if pointers.is_empty() {
        return Ok(Vec::new());
    }
    let mut relocations = BTreeMap::new();
    let size = dynamic_table(host, elf::DT_RELASZ).unwrap_or(0) as usize;
    let table = loaded_table(host, elf::DT_RELA).get(..size).unwrap_or_default();
    for entry in pod::slice_from_all_bytes::<Rela>(table).unwrap_or_default() {
        if pointers.contains_key(&Address(entry.r_offset.get(LE))) {
            relocations.insert(Address(entry.r_offset.get(LE)), entry);
        }
    }
    let symbols = loaded_table(host, elf::DT_SYMTAB);
    let mut wrappers = Vec::new();
    for (address, field) in pointers {
        let relocation = relocations.get(&address).copied();
        let target = match relocation {
            None => Address(host.fields().number(field.0, 8)?),
            Some(entry) => {
                let symbol = symbols.get(entry.r_sym(LE, false) as usize * size_of::<Symbol>()..);
                let symbol = symbol.and_then(|bytes| pod::from_bytes::<Symbol>(bytes).ok());
                let base = symbol.map_or(0, |(symbol, _)| symbol.st_value.get(LE));
                Address(base).offset(entry.r_addend.get(LE))
            }
        };
        let names_kpack = host.bytes[..field.0].ends_with(KPACK_MAGIC);
        let extent = host.loaded_from(target).filter(|_| target != Address(0));
        let is_bundle = |extent: &Range<usize>| {
            names_kpack || workspace.framing(&host.bytes[extent.clone()]).is_some()
        };
        let extent = match extent {
            Some(extent) if !host.sections.is_empty() || is_bundle(&extent) => extent,
            // Without section names, a magic in the data is only a guess at a wrapper.
            _ if host.sections.is_empty() => continue,
            // Another file defines the symbol, and holds the bundle.
            None if relocation.is_some_and(|entry| entry.r_sym(LE, false) != 0) => continue,
            _ => return Err(malformed("a fat binary wrapper points outside the file")),
        };
        if relocation.is_some() && relative_kind(host).is_none() {
            return Err(malformed("the relocations of this host processor are not known"));
        }
        wrappers.push(Wrapper {
            field,
            relocation: relocation.map(|entry| FileOffset::of(entry, host.bytes)),
            target,
            target_offset: FileOffset(extent.start),
            segment_end: FileOffset(extent.end),
            names_kpack,
        });
    }
    Ok(wrappers)
}

/// The address and the place in the file of each wrapper's pointer.
fn pointer_fields(host: &Host) -> Result<BTreeMap<Address, FileOffset>> {
    let mut areas = Vec::new();
    for (index, extent) in host.extents(SECTION)? {
        areas.push((Address(host.sections[index].sh_addr.get(LE)), extent));
    }
    for load in host.loads().filter(|_| host.sections.is_empty()) {
        let extent = host.fields().range(load.p_offset.get(LE), load.p_filesz.get(LE))?;
        areas.push((Address(load.p_vaddr.get(LE)), extent));
    }
    // Segments that map the same bytes again need no second search.
    areas.sort_by_key(|(_, extent)| extent.start);
    let (mut fields, mut searched) = (BTreeMap::new(), 0);
    for (address, extent) in areas {
        let first = extent.start.max(searched).next_multiple_of(8);
        for start in (first..extent.end.saturating_sub(POINTER + 7)).step_by(8) {
            if [BUNDLE_MAGIC, KPACK_MAGIC].contains(&&host.bytes[start..start + POINTER]) {
                let distance = (start + POINTER - extent.start) as i64;
                fields.insert(address.offset(distance), FileOffset(start + POINTER));
                host.fields().count(fields.len() as u64)?;
            }
        }
        searched = searched.max(extent.end);
    }
    Ok(fields)
}

fn dynamic_table(host: &Host, tag: u32) -> Option<u64> {
    let entries = host.segments.iter().find_map(|it| it.dynamic(LE, host.bytes).ok()?)?;
    entries
        .iter()
        .find(|entry| entry.d_tag.get(LE) == u64::from(tag))
        .map(|entry| entry.d_val.get(LE))
}

/// From the address that the dynamic table gives for `tag`, to the end of its segment.
fn loaded_table<'a>(host: &Host<'a>, tag: u32) -> &'a [u8] {
    let extent = dynamic_table(host, tag).and_then(|address| host.loaded_from(Address(address)));
    &host.bytes[extent.unwrap_or_default()]
}
