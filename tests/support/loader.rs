//! Loads a code object as the ROCm loader does, reading it with `goblin`, not with our reader.
//! Whatever that loader would refuse, or get wrong, fails the test.

use goblin::elf::{Elf, program_header, section_header, sym};
use std::collections::{BTreeMap, HashSet};

pub struct Image {
    pub memory: Vec<u8>,
    /// The address and size of each named symbol.
    pub symbols: BTreeMap<String, (u64, u64)>,
    /// The places that hold a pointer into the image, which is loaded at 0.
    pub relocated: Vec<u64>,
    /// The names of the executable sections.
    pub code_sections: Vec<String>,
}

pub fn load(file: &[u8]) -> Image {
    let elf = Elf::parse(file).unwrap();
    assert_eq!(elf.header.e_machine, 224);
    let table_end = elf.header.e_shoff as usize + 64 * elf.section_headers.len();
    assert_eq!(table_end, file.len(), "the loader takes the section headers' end for the file's");
    assert!(
        elf.section_headers[1..].iter().all(|section| section.sh_type != section_header::SHT_NULL)
    );

    let loads: Vec<_> = elf
        .program_headers
        .iter()
        .filter(|segment| segment.p_type == program_header::PT_LOAD)
        .collect();
    assert!(loads.windows(2).all(|pair| pair[0].vm_range().end <= pair[1].vm_range().start));
    let mut memory = vec![0; loads.last().unwrap().vm_range().end];
    for load in &loads {
        assert_eq!(load.p_offset % load.p_align, load.p_vaddr % load.p_align);
        memory[load.p_vaddr as usize..][..load.p_filesz as usize]
            .copy_from_slice(&file[load.file_range()]);
    }
    for section in elf.section_headers.iter().filter(|section| section.is_alloc()) {
        assert!(section.file_range().is_none_or(|range| file[range] == memory[section.vm_range()]));
    }

    let (mut symbols, mut globals) = (BTreeMap::new(), HashSet::new());
    let locals = elf
        .section_headers
        .iter()
        .find(|section| section.sh_type == section_header::SHT_SYMTAB)
        .map_or(0, |s| s.sh_info);
    for (symbol, index) in elf.syms.iter().zip(0..).filter(|(symbol, _)| symbol.st_name != 0) {
        let name = &elf.strtab[symbol.st_name];
        assert_eq!(symbol.st_bind() == sym::STB_LOCAL, index < locals, "{name}");
        assert!(index < locals || globals.insert(name), "{name} is defined twice");
        if symbol.is_function() {
            let section = elf.section_headers[symbol.st_shndx].vm_range();
            assert!(
                section.start as u64 <= symbol.st_value
                    && symbol.st_value + symbol.st_size <= section.end as u64,
                "{name}"
            );
        }
        symbols.insert(name.to_owned(), (symbol.st_value, symbol.st_size));
    }
    for symbol in elf.dynsyms.iter().filter(|symbol| symbol.st_name != 0) {
        let (name, place) = (&elf.dynstrtab[symbol.st_name], (symbol.st_value, symbol.st_size));
        assert_eq!(
            *symbols.entry(name.to_owned()).or_insert(place),
            place,
            "the tables disagree on {name}"
        );
    }
    for relocation in &elf.dynrelas {
        let base = match relocation.r_type {
            13 => 0,
            3 => elf.dynsyms.get(relocation.r_sym).unwrap().st_value,
            other => panic!("relocation type {other}"),
        };
        let value = base.wrapping_add_signed(relocation.r_addend.unwrap());
        memory[relocation.r_offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
    }
    let relocated = elf.dynrelas.iter().map(|relocation| relocation.r_offset).collect();
    let code = elf.section_headers.iter().filter(|section| section.is_executable());
    let code_sections = code.map(|section| elf.shdr_strtab[section.sh_name].to_owned()).collect();
    Image { memory, symbols, relocated, code_sections }
}

impl Image {
    pub fn address(&self, symbol: &str) -> u64 {
        self.symbols.get(symbol).unwrap_or_else(|| panic!("no symbol {symbol}")).0
    }

    pub fn u32_at(&self, address: u64) -> u32 {
        u32::from_le_bytes(*self.memory[address as usize..].first_chunk().unwrap())
    }

    pub fn u64_at(&self, address: u64) -> u64 {
        u64::from_le_bytes(*self.memory[address as usize..].first_chunk().unwrap())
    }

    /// Where the hardware starts the kernel.
    pub fn entry(&self, kernel: &str) -> u64 {
        let descriptor = self.address(&format!("{kernel}.kd"));
        let entry = descriptor.wrapping_add(self.u64_at(descriptor + 16));
        assert_eq!(entry % 256, 0);
        entry
    }

    pub fn vgprs(&self, kernel: &str) -> u32 {
        16 * (self.u32_at(self.address(&format!("{kernel}.kd")) + 48) % 64 + 1)
    }

    /// How many bytes a launch prefetches.
    pub fn prefetched(&self, kernel: &str) -> u64 {
        128 * u64::from(self.u32_at(self.address(&format!("{kernel}.kd")) + 44) >> 4 & 0xff)
    }
}
