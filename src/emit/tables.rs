//! The section headers, and the sections that are written anew at the end of the file.

use super::Plan;
use super::symbols::{NewSymbols, followed};
use crate::debug::NewSection;
use crate::elf::{LE, Section, Symbol};
use object::{U32, U64, elf, pod};
use std::borrow::Cow;
use std::collections::BTreeMap;

pub const TABLE_ALIGNMENT: u64 = 8;

pub struct Tables<'a> {
    plan: Plan<'a>,
    pub sections: Vec<Section>,
    /// The contents, in parts, of each unloaded section that is written anew.
    pub contents: BTreeMap<usize, Vec<Cow<'a, [u8]>>>,
    /// Where `.symtab` takes in new symbols, and how many, if it is written anew.
    pub inserted_symbols: Option<(u32, u32)>,
}

impl<'a> Tables<'a> {
    pub fn new(plan: Plan<'a>) -> Self {
        Tables {
            plan,
            sections: plan.object.sections.to_vec(),
            contents: BTreeMap::new(),
            inserted_symbols: None,
        }
    }

    /// Returns the offset at which `bytes` will stand in the table.
    fn append(&mut self, table: usize, bytes: Cow<'a, [u8]>) -> u32 {
        let parts = self
            .contents
            .entry(table)
            .or_insert_with(|| vec![self.plan.object.contents(table).into()]);
        let offset = parts.iter().map(|part| part.len()).sum::<usize>() as u32;
        parts.push(bytes);
        offset
    }

    pub fn add_section(&mut self, name: &str, kind: u32) -> &mut Section {
        let name = self.append(
            self.plan.object.header.e_shstrndx.get(LE).into(),
            format!("{name}\0").into_bytes().into(),
        );
        let (zero, one) = (U64::new(LE, 0), U64::new(LE, 1));
        self.sections.push_mut(Section {
            sh_name: U32::new(LE, name),
            sh_type: U32::new(LE, kind),
            sh_flags: zero,
            sh_addr: zero,
            sh_offset: zero,
            sh_size: zero,
            sh_link: U32::new(LE, 0),
            sh_info: U32::new(LE, 0),
            sh_addralign: one,
            sh_entsize: zero,
        })
    }

    /// A stripped object gets a `.symtab` with what `.dynsym` has, as the loader would prefer it.
    pub fn rebuild_symtab(&mut self, mut new: NewSymbols) {
        let object = self.plan.object;
        let old = object.symbol_tables.first();
        let own = old
            .map(|table| table.index)
            .filter(|&index| self.sections[index].sh_type.get(LE) == elf::SHT_SYMTAB);
        let index = own.unwrap_or_else(|| {
            let section = self.add_section(".symtab", elf::SHT_SYMTAB);
            section.sh_entsize.set(LE, size_of::<Symbol>() as u64);
            section.sh_addralign.set(LE, 8);
            self.sections.len() - 1
        });
        // A loaded string table cannot grow.
        let names = own.map(|own| self.sections[own].sh_link.get(LE) as usize);
        let names = names.filter(|&names| {
            self.sections[names].sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) == 0
        });
        let names = names.unwrap_or_else(|| {
            self.add_section(".strtab", elf::SHT_STRTAB);
            self.append(
                self.sections.len() - 1,
                old.map_or(&[0][..], |table| table.names.0).into(),
            );
            self.sections.len() - 1
        });
        let first_name = self.append(names, new.names.into());
        new.symbols
            .iter_mut()
            .for_each(|symbol| symbol.st_name.set(LE, first_name + symbol.st_name.get(LE)));

        let old = old.map_or(&[][..], |table| table.symbols).iter();
        let mut symbols: Vec<_> = old.map(|symbol| followed(self.plan, symbol)).collect();
        symbols.resize(symbols.len().max(1), Symbol::default());
        let locals =
            1 + symbols[1..].iter().take_while(|symbol| symbol.st_bind() == elf::STB_LOCAL).count();
        self.inserted_symbols = Some((locals as u32, new.symbols.len() as u32));
        self.sections[index].sh_info.set(LE, (locals + new.symbols.len()) as u32);
        self.sections[index].sh_link.set(LE, names as u32);
        let parts = [&symbols[..locals], &new.symbols, &symbols[locals..]];
        self.contents
            .insert(index, parts.map(|part| pod::bytes_of_slice(part).to_vec().into()).into());
    }

    /// Returns those that are loaded. They expect to be the first to follow the new code.
    pub fn replace_debug_sections(&mut self, debug: &'a [NewSection]) -> Vec<(usize, &'a [u8])> {
        let (object, mut loaded) = (self.plan.object, Vec::new());
        let (mut is_replaced, mut first_gap) = (vec![false; object.sections.len()], u64::MAX);
        for new in debug {
            new.index.into_iter().for_each(|index| is_replaced[index] = true);
            let index = new.index.unwrap_or_else(|| {
                self.add_section(new.name, elf::SHT_PROGBITS);
                self.sections.len() - 1
            });
            let section = &mut self.sections[index];
            section.sh_flags.set(LE, section.sh_flags.get(LE) & !u64::from(elf::SHF_COMPRESSED));
            section.sh_addralign.set(LE, section.sh_addralign.get(LE).min(TABLE_ALIGNMENT));
            if new.is_loaded {
                loaded.push((index, &new.bytes[..]));
            } else {
                first_gap =
                    first_gap.min(new.index.map_or(u64::MAX, |_| section.sh_offset.get(LE)));
                self.contents.insert(index, vec![(&new.bytes[..]).into()]);
            }
        }
        for (index, section) in object.sections.iter().enumerate().filter(|_| !debug.is_empty()) {
            let contents = match section.sh_type.get(LE) {
                _ if section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0 => continue,
                // What `--emit-relocs` left describes the old contents.
                elf::SHT_RELA
                    if section.sh_info.get(LE) != 0
                        && is_replaced.get(section.sh_info.get(LE) as usize) == Some(&true) =>
                {
                    &[]
                }
                // These close up, or the file would keep the old debug data as well.
                elf::SHT_PROGBITS | elf::SHT_STRTAB
                    if section.sh_offset.get(LE) > first_gap
                        && section.sh_addralign.get(LE) <= TABLE_ALIGNMENT =>
                {
                    object.contents(index)
                }
                _ => continue,
            };
            self.contents.entry(index).or_insert_with(|| vec![contents.into()]);
        }
        loaded
    }
}
