//! Finds the debug sections, and decompresses those that are asked for.

use super::{DAMAGED, Obstacle, Result};
use crate::address::Address;
use crate::elf::{CodeObject, LE};
use object::{LittleEndian, elf, pod};
use std::cell::OnceCell;

/// No section may claim to unpack to more than this many times the whole file.
const MAX_EXPANSION: u64 = 32;
const MAX_UNPACKED: u64 = 1 << 30;

macro_rules! names {
    ($($name:ident = $text:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Name { $($name,)* }

        const NAMES: &[(Name, &str)] = &[$((Name::$name, $text),)*];
    };
}

names! {
    Abbrev = ".debug_abbrev",
    Addr = ".debug_addr",
    Aranges = ".debug_aranges",
    Frame = ".debug_frame",
    GnuPubNames = ".debug_gnu_pubnames",
    GnuPubTypes = ".debug_gnu_pubtypes",
    Info = ".debug_info",
    Line = ".debug_line",
    LineStr = ".debug_line_str",
    Loc = ".debug_loc",
    LocLists = ".debug_loclists",
    Macro = ".debug_macro",
    Names = ".debug_names",
    PubNames = ".debug_pubnames",
    PubTypes = ".debug_pubtypes",
    Ranges = ".debug_ranges",
    RngLists = ".debug_rnglists",
    Str = ".debug_str",
    StrOffsets = ".debug_str_offsets",
    Types = ".debug_types",
    EhFrame = ".eh_frame",
    EhFrameHdr = ".eh_frame_hdr",
    GdbIndex = ".gdb_index",
    DebugLink = ".gnu_debuglink",
}

impl Name {
    /// The entries of `.debug_info`, and what is converted with them.
    pub const OF_ENTRIES: [Name; 10] = {
        use Name::*;
        [Info, Types, Abbrev, Addr, Aranges, Loc, LocLists, Ranges, RngLists, Macro]
    };
    /// These are never read, and mean nothing without the entries.
    pub const BESIDE_ENTRIES: [Name; 6] = {
        use Name::*;
        [Names, PubNames, PubTypes, GnuPubNames, GnuPubTypes, StrOffsets]
    };

    pub fn text(self) -> &'static str {
        NAMES[self as usize].1
    }
}

pub struct Sections<'a> {
    pub object: &'a CodeObject<'a>,
    /// By name.
    found: Vec<DebugSection>,
    /// Those that have no contents, and count as missing.
    empty: Vec<DebugSection>,
}

struct DebugSection {
    name: Name,
    index: usize,
    /// Whether it is a `.zdebug_` section, which LLVM no longer reads.
    is_obsolete: bool,
    unpacked: OnceCell<Result<Vec<u8>>>,
}

impl<'a> Sections<'a> {
    pub fn find(object: &'a CodeObject<'a>) -> Self {
        let found = object.sections.iter().enumerate().filter_map(|(index, section)| {
            let text = object.section_names.get(section.sh_name.get(LE));
            let is_obsolete = text.starts_with(b".zdebug_");
            let text = text.get(1 + usize::from(is_obsolete)..)?;
            let &(name, _) = NAMES.iter().find(|(_, known)| known.as_bytes()[1..] == *text)?;
            // Whatever its name, a section that the program needs is no debug data.
            let may_be_loaded = matches!(name, Name::EhFrame | Name::EhFrameHdr);
            let forbidden = elf::SHF_EXECINSTR | if may_be_loaded { 0 } else { elf::SHF_ALLOC };
            let is_debug_data = section.sh_type.get(LE) == elf::SHT_PROGBITS
                && section.sh_flags.get(LE) & u64::from(forbidden) == 0
                && index != usize::from(object.header.e_shstrndx.get(LE));
            is_debug_data.then(|| DebugSection {
                name,
                index,
                is_obsolete,
                unpacked: OnceCell::new(),
            })
        });
        let (empty, mut found): (Vec<_>, Vec<_>) =
            found.partition(|found| object.sections[found.index].sh_size.get(LE) == 0);
        found.sort_unstable_by_key(|found| (found.name, found.index));
        Sections { object, found, empty }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn named(&self, name: Name) -> impl Iterator<Item = &DebugSection> {
        let later = &self.found[self.found.partition_point(|found| found.name < name)..];
        later.iter().take_while(move |found| found.name == name)
    }

    pub fn indices(&self, name: Name) -> impl Iterator<Item = usize> {
        self.named(name).map(|found| found.index)
    }

    pub fn has(&self, name: Name) -> bool {
        self.named(name).next().is_some()
    }

    /// The index of an empty section, which new contents must fill: readers disagree on which of
    /// two with one name counts.
    pub fn vacancy(&self, name: Name) -> Option<usize> {
        let mut usable = self.empty.iter().filter(|found| !found.is_obsolete);
        usable.find(|found| found.name == name).map(|found| found.index)
    }

    /// `None` unless the section is loaded.
    pub fn address(&self, index: usize) -> Option<Address> {
        let section = &self.object.sections[index];
        let is_loaded = section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0;
        is_loaded.then(|| Address(section.sh_addr.get(LE)))
    }

    /// Empty if there is no such section.
    pub fn get(&self, name: Name) -> Result<&[u8]> {
        let mut named = self.named(name);
        match (named.next(), named.next()) {
            (None, _) => Ok(&[]),
            (Some(found), None) if found.is_obsolete => Err(Obstacle("`.zdebug` is not supported")),
            (Some(found), None) if !self.is_compressed(found) => {
                Ok(self.object.contents(found.index))
            }
            (Some(found), None) => {
                let contents = found.unpacked.get_or_init(|| self.unpack(found));
                contents.as_deref().map_err(|&problem| problem)
            }
            _ => Err(Obstacle("two sections have one name")),
        }
    }

    /// What can be read of them. A header may claim any size.
    pub fn size_of(&self, names: &[Name]) -> usize {
        names.iter().map(|&name| self.get(name).map_or(0, <[u8]>::len)).sum()
    }

    fn is_compressed(&self, found: &DebugSection) -> bool {
        self.object.sections[found.index].sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) != 0
    }

    fn unpack(&self, found: &DebugSection) -> Result<Vec<u8>> {
        let (header, stream): (&elf::CompressionHeader64<LittleEndian>, _) =
            pod::from_bytes(self.object.contents(found.index)).map_err(|()| DAMAGED)?;
        let size = header.ch_size.get(LE);
        if size > (self.object.bytes.len() as u64 * MAX_EXPANSION).min(MAX_UNPACKED) {
            return Err(Obstacle("a compressed section claims too great a size"));
        }
        let (method, size) = (header.ch_type.get(LE), size as usize);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| Obstacle("there is not enough memory"))?;
        let is_complete = match method {
            elf::ELFCOMPRESS_ZLIB => flate2::Decompress::new(true)
                .decompress_vec(stream, &mut bytes, flate2::FlushDecompress::Finish)
                .is_ok_and(|status| status == flate2::Status::StreamEnd),
            elf::ELFCOMPRESS_ZSTD => zstd::zstd_safe::decompress(&mut bytes, stream).is_ok(),
            _ => false,
        };
        if is_complete && bytes.len() == size { Ok(bytes) } else { Err(DAMAGED) }
    }
}
