//! A read-only view of a code object. Whatever it hands out has been checked against the file.

mod identify;
mod kernel;
pub mod limits;
pub mod metadata;
mod relocation;
mod roles;

pub use identify::header as identify;
pub use kernel::{Descriptor, Kernel};
pub use relocation::Relocation;

use crate::address::{Address, FileOffset};
use crate::error::{Error, Result, malformed};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, U32, U64, elf, pod};

pub const LE: LittleEndian = LittleEndian;
pub type Header = elf::FileHeader64<LittleEndian>;
pub type Segment = elf::ProgramHeader64<LittleEndian>;
pub type Section = elf::SectionHeader64<LittleEndian>;
pub type Symbol = elf::Sym64<LittleEndian>;

/// The GPU's virtual addresses have 57 bits.
const ADDRESS_LIMIT: u64 = 1 << 57;

pub struct CodeObject<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub segments: &'a [Segment],
    pub sections: &'a [Section],
    pub section_names: Strings<'a>,
    /// The executable sections that hold anything, by address.
    pub code: Vec<CodeSection<'a>>,
    /// `.symtab` and `.dynsym`, in that order, where present.
    pub symbol_tables: Vec<SymbolTable<'a>>,
    /// By entry address.
    pub kernels: Vec<Kernel<'a>>,
    /// Those that the loader applies.
    pub relocations: Vec<Relocation<'a>>,
}

pub struct CodeSection<'a> {
    pub index: usize,
    pub address: Address,
    pub bytes: &'a [u8],
}

pub struct SymbolTable<'a> {
    pub index: usize,
    pub symbols: &'a [Symbol],
    pub names: Strings<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Strings<'a>(pub &'a [u8]);

impl<'a> Strings<'a> {
    /// Whether each section's name ends inside the table, so that what is added changes none.
    pub fn holds_names_of(self, sections: &[Section]) -> bool {
        self.is_terminated()
            && sections.iter().all(|it| (it.sh_name.get(LE) as usize) < self.0.len())
    }

    fn is_terminated(self) -> bool {
        self.0.last().is_none_or(|&last| last == 0)
    }

    /// Empty if there is no such string.
    pub fn get(self, offset: u32) -> &'a [u8] {
        let rest = self.0.get(offset as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }
}

impl CodeSection<'_> {
    pub fn end(&self) -> Address {
        self.address + self.bytes.len() as u32
    }
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (header, _) = identify(bytes)?;
        if bytes.len() > limits::FILE_SIZE {
            return Err(Error::TooLarge("the code object is larger than 2 GiB".into()));
        }
        let truncated =
            |what| malformed(format!("the file is truncated or its {what} are invalid"));
        let segments =
            header.program_headers(LE, bytes).map_err(|_| truncated("program headers"))?;
        let sections =
            header.section_headers(LE, bytes).map_err(|_| truncated("section headers"))?;
        if usize::from(header.e_shstrndx.get(LE)) >= sections.len() || header.e_shnum.get(LE) == 0 {
            return Err(malformed("it has no usable section headers, which the ROCm loader needs"));
        }
        limits::ensure(segments.len(), limits::SEGMENTS, "segments")?;
        let mut object = CodeObject {
            bytes,
            header,
            segments,
            sections,
            section_names: Strings::default(),
            code: Vec::new(),
            symbol_tables: Vec::new(),
            kernels: Vec::new(),
            relocations: Vec::new(),
        };
        object.check_extents()?;
        object.section_names = Strings(object.contents(header.e_shstrndx.get(LE).into()));
        roles::check_sections(&object)?;
        let mut names = limits::NameReader::new(bytes);
        for section in sections {
            names.get(object.section_names, section.sh_name.get(LE))?;
        }
        object.code = object.read_code()?;
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            object.symbol_tables.extend(object.read_symbols(kind)?);
        }
        object.kernels = kernel::read_all(&object)?;
        roles::check_descriptors(&object)?;
        object.relocations = relocation::read_all(&object)?;
        Ok(object)
    }

    /// Everything lies inside the file, and no byte belongs to two sections. So a patch to one
    /// cannot damage another, and repeated headers cannot multiply the work.
    fn check_extents(&self) -> Result<()> {
        let fits = |offset: u64, size: u64| {
            size == 0 || offset.checked_add(size).is_some_and(|end| end <= self.bytes.len() as u64)
        };
        for (index, segment) in self.segments.iter().enumerate() {
            if !fits(segment.p_offset.get(LE), segment.p_filesz.get(LE)) {
                return Err(malformed(format!(
                    "the file is truncated: segment {index} lies past its end"
                )));
            }
            let size = segment.p_memsz.get(LE).max(segment.p_filesz.get(LE));
            if segment.p_vaddr.get(LE).saturating_add(size) > ADDRESS_LIMIT {
                return Err(malformed(format!("segment {index} lies outside the address space")));
            }
        }
        let table = |part: &[u8]| (FileOffset::of(part, self.bytes).0 as u64, part.len() as u64);
        let mut extents =
            vec![(0, size_of::<Header>() as u64), table(pod::bytes_of_slice(self.sections))];
        if !self.segments.is_empty() {
            extents.push(table(pod::bytes_of_slice(self.segments)));
        }
        for (index, section) in self.sections.iter().enumerate() {
            let Some((offset, size)) = section.file_range(LE).filter(|range| range.1 != 0) else {
                continue;
            };
            if !fits(offset, size) {
                return Err(malformed(format!(
                    "the file is truncated: section {index} lies past its end"
                )));
            }
            extents.push((offset, size));
        }
        extents.sort_unstable();
        match extents.windows(2).find(|pair| pair[0].0 + pair[0].1 > pair[1].0) {
            Some(pair) => {
                Err(malformed(format!("two sections share the file offset {:#x}", pair[1].0)))
            }
            None => Ok(()),
        }
    }

    fn read_code(&self) -> Result<Vec<CodeSection<'a>>> {
        let mut code = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            let wanted = u64::from(elf::SHF_ALLOC | elf::SHF_EXECINSTR);
            let (address, bytes) = (Address(section.sh_addr.get(LE)), self.contents(index));
            if section.sh_flags.get(LE) & wanted != wanted || bytes.is_empty() {
                continue;
            }
            // The loader copies segments, so those must hold the very bytes that we patch.
            if self
                .loaded(address, bytes.len())
                .is_none_or(|loaded| loaded.as_ptr() != bytes.as_ptr())
            {
                return Err(malformed(format!("no segment loads the code of section {index}")));
            }
            if !address.is_dword_aligned() {
                return Err(malformed(format!(
                    "the code of section {index} is not 4-byte aligned"
                )));
            }
            code.push(CodeSection { index, address, bytes: &bytes[..bytes.len() & !3] });
        }
        code.retain(|section| !section.bytes.is_empty());
        code.sort_by_cached_key(|section| section.address);
        Ok(code)
    }

    fn read_symbols(&self, kind: u32) -> Result<Option<SymbolTable<'a>>> {
        let Some(index) = self.sections.iter().position(|section| section.sh_type.get(LE) == kind)
        else {
            return Ok(None);
        };
        let names = self.sections[index].sh_link.get(LE) as usize;
        let has_names =
            self.sections.get(names).is_some_and(|names| names.sh_type.get(LE) == elf::SHT_STRTAB)
                && Strings(self.contents(names)).is_terminated();
        match pod::slice_from_all_bytes(self.contents(index)) {
            Ok(symbols) if has_names => {
                limits::ensure(symbols.len(), limits::SYMBOLS, "symbols in a table")?;
                Ok(Some(SymbolTable { index, symbols, names: Strings(self.contents(names)) }))
            }
            _ => Err(malformed(format!("the symbol table in section {index} is invalid"))),
        }
    }

    /// A section's bytes; empty if it has none.
    pub fn contents(&self, index: usize) -> &'a [u8] {
        self.sections
            .get(index)
            .and_then(|section| section.data(LE, self.bytes).ok())
            .unwrap_or_default()
    }

    pub fn loads(&self) -> impl DoubleEndedIterator<Item = &'a Segment> + use<'a> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }

    /// The bytes of the file that the loader puts at `address`. A later segment wins.
    pub fn loaded(&self, address: Address, size: usize) -> Option<&'a [u8]> {
        self.loads().rev().find_map(|segment| {
            let skip = address.0.checked_sub(segment.p_vaddr.get(LE))?;
            let end =
                skip.checked_add(size as u64).filter(|&end| end <= segment.p_filesz.get(LE))?;
            self.bytes.get(segment.p_offset.get(LE) as usize..)?.get(skip as usize..end as usize)
        })
    }

    /// The first address above everything loaded.
    pub fn image_end(&self) -> Address {
        let end =
            |load: &Segment| load.p_vaddr.get(LE) + load.p_memsz.get(LE).max(load.p_filesz.get(LE));
        Address(self.loads().map(end).max().unwrap_or(0))
    }

    #[inline]
    pub fn code_section_at(&self, address: Address) -> Option<&CodeSection<'a>> {
        let section = match &self.code[..] {
            [only] => only,
            all => all[..all.partition_point(|section| section.address <= address)].last()?,
        };
        (section.address..section.end()).contains(&address).then_some(section)
    }

    /// The code from `address` to the end of its section; empty outside code.
    pub fn code_at(&self, address: Address) -> &'a [u8] {
        self.code_section_at(address)
            .map_or(&[], |section| &section.bytes[(address - section.address) as usize..])
    }

    /// The symbols that name an address in code, each with its table's strings.
    pub fn code_symbols(&self) -> impl Iterator<Item = (&'a Symbol, Strings<'a>)> {
        let all = self
            .symbol_tables
            .iter()
            .flat_map(|t| t.symbols.iter().map(|symbol| (symbol, t.names)));
        all.filter(|(symbol, _)| self.names_code(symbol))
    }

    /// For callers that go on to read every symbol's name, which a rewrite does not.
    pub fn check_symbol_names(&self) -> Result<()> {
        let mut names = limits::NameReader::new(self.bytes);
        self.symbol_tables.iter().try_for_each(|table| {
            let mut offsets = table.symbols.iter().map(|symbol| symbol.st_name.get(LE));
            offsets.try_for_each(|offset| names.get(table.names, offset).map(drop))
        })
    }

    pub fn names_code(&self, symbol: &Symbol) -> bool {
        let section = self.code_section_at(Address(symbol.st_value.get(LE)));
        symbol.st_type() != elf::STT_SECTION
            && section.is_some_and(|section| section.index == usize::from(symbol.st_shndx.get(LE)))
    }

    /// False only if the object was built for XNACK off.
    pub fn may_use_xnack(&self) -> bool {
        const XNACK: u32 = 0x300;
        const XNACK_OFF: u32 = 0x200;
        self.header.e_flags.get(LE) & XNACK != XNACK_OFF
    }

    pub fn has_debug_data(&self) -> bool {
        let mut names =
            self.sections.iter().map(|section| self.section_names.get(section.sh_name.get(LE)));
        names.any(|name| {
            name.starts_with(b".debug_") || name.starts_with(b".zdebug_") || name == b".eh_frame"
        })
    }
}

/// A program header whose bytes all lie in the file.
pub fn segment(
    kind: u32,
    flags: u32,
    offset: FileOffset,
    address: Address,
    size: usize,
    alignment: u64,
) -> Segment {
    let (address, size) = (U64::new(LE, address.0), U64::new(LE, size as u64));
    Segment {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, flags),
        p_offset: U64::new(LE, offset.0 as u64),
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: U64::new(LE, alignment),
    }
}
