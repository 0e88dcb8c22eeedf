//! Both symbol tables. Data keeps its address, and each function is paired with its counterpart.

use super::{Comparison, name_of};
use crate::address::Address;
use crate::elf::{CodeObject, LE, Section, Symbol, SymbolTable};
use object::elf;
use std::collections::{BTreeMap, VecDeque};

/// HIP only takes this variable's name, to tell one translation unit from another.
pub const UNIT_ID: &[u8] = b"__hip_cuid_";

fn table<'a>(object: &'a CodeObject, kind: u32) -> Option<&'a SymbolTable<'a>> {
    object.symbol_tables.iter().find(|table| object.sections[table.index].sh_type.get(LE) == kind)
}

fn section_of<'a>(object: &CodeObject<'a>, symbol: &Symbol) -> Option<&'a Section> {
    let index = symbol.st_shndx.get(LE);
    object
        .sections
        .get(usize::from(index))
        .filter(|_| index != elf::SHN_UNDEF && index < elf::SHN_LORESERVE)
}

impl Comparison<'_> {
    pub(super) fn symbols(&mut self) {
        let [old_static, old_dynamic] =
            [elf::SHT_SYMTAB, elf::SHT_DYNSYM].map(|it| table(self.old, it));
        let [new_static, new_dynamic] =
            [elf::SHT_SYMTAB, elf::SHT_DYNSYM].map(|it| table(self.new, it));
        // A stripped object may gain a `.symtab`, which the loader then reads instead.
        let old_static = old_static.or(old_dynamic.filter(|_| new_static.is_some()));
        for (old, new) in [(old_static, new_static), (old_dynamic, new_dynamic)] {
            match (old, new) {
                (Some(old), Some(new)) => self.symbol_table(old, new),
                (None, None) => {}
                _ => self.differ(b"the symbols", Address(0), "only one side has this table"),
            }
        }
        let names = |table: Option<&SymbolTable>| {
            table.map(|table| table.symbols.iter().map(|it| it.st_name.get(LE)).collect::<Vec<_>>())
        };
        if names(old_dynamic) != names(new_dynamic) {
            self.differ(
                b".dynsym",
                Address(0),
                "the symbols are not in the order of the hash tables",
            );
        }
    }

    /// Local symbols can share a name; those are paired in the order of the tables.
    fn symbol_table(&mut self, old: &SymbolTable, new: &SymbolTable) {
        let mut others = BTreeMap::<_, VecDeque<_>>::new();
        for symbol in new.symbols {
            let key = (new.names.get(symbol.st_name.get(LE)), symbol.st_info);
            others.entry(key).or_default().push_back(symbol);
        }
        for symbol in old.symbols {
            let (name, at) =
                (old.names.get(symbol.st_name.get(LE)), Address(symbol.st_value.get(LE)));
            let is_label = symbol.st_bind() == elf::STB_LOCAL
                && match symbol.st_type() {
                    elf::STT_OBJECT => symbol.st_size.get(LE) == 0 && self.old.names_code(symbol),
                    kind => kind != elf::STT_FUNC,
                };
            let problem =
                match others.get_mut(&(name, symbol.st_info)).and_then(VecDeque::pop_front) {
                    _ if is_label => None,
                    Some(other) => self.symbol(name, symbol, other),
                    None => Some("the symbol is gone, or has another type"),
                };
            problem.into_iter().for_each(|text| self.differ(name, at, text));
        }
        for ((name, _), extras) in others {
            if let Some(extra) = extras.iter().find(|it| it.st_bind() != elf::STB_LOCAL) {
                self.differ(
                    name,
                    Address(extra.st_value.get(LE)),
                    "the original has no such global symbol",
                );
            }
        }
    }

    fn symbol(&mut self, name: &[u8], old: &Symbol, new: &Symbol) -> Option<&'static str> {
        let [from, to] = [old, new].map(|it| Address(it.st_value.get(LE)));
        let (old_section, new_section) = (section_of(self.old, old), section_of(self.new, new));
        let is_inside = |symbol: &Symbol, section: Option<&Section>| {
            section.is_some_and(|section| {
                let start = symbol.st_value.get(LE).checked_sub(section.sh_addr.get(LE));
                let end = start.and_then(|start| start.checked_add(symbol.st_size.get(LE)));
                end.is_some_and(|end| end <= section.sh_size.get(LE))
            })
        };
        if old.st_other != new.st_other {
            return Some("the symbol's visibility has changed");
        }
        if is_inside(old, old_section) && !is_inside(new, new_section) {
            return Some("the symbol lies outside its section");
        }
        let is_in_code =
            old_section.is_some_and(|it| it.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
        if is_in_code && old.st_type() != elf::STT_OBJECT && !name.ends_with(b".kd") {
            if old.st_type() == elf::STT_FUNC && self.old.names_code(old) {
                self.entries.insert((from, to));
            }
            return None;
        }
        let is_same_section = match (old_section, new_section) {
            (Some(old), Some(new)) => {
                is_in_code || name_of(self.old, old) == name_of(self.new, new)
            }
            _ => old.st_shndx.get(LE) == new.st_shndx.get(LE),
        };
        let offset = |at: Address, section: Option<&Section>| {
            section.map(|it| at - Address(it.sh_addr.get(LE)))
        };
        let has_followed = name.starts_with(UNIT_ID)
            && old_section.is_some()
            && offset(from, old_section) == offset(to, new_section);
        let is_same = is_same_section
            && (from == to || has_followed)
            && old.st_size.get(LE) == new.st_size.get(LE);
        (!is_same).then_some("the symbol has another address, size or section")
    }
}
