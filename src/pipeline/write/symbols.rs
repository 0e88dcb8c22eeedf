//! Symbols and relocations: the old ones follow their code, and new code gets names.

use super::{Plan, put};
use crate::address::{Address, FileOffset};
use crate::elf::{Descriptor, LE, Symbol, SymbolTable};
use crate::pipeline::place::{BRANCH_SIZE, FORWARDER_SIZE, Placed, has_forwarder};
use object::{U16, U32, U64, elf, pod};
use std::io::Write;

/// `symbol` as it must be in the output, where the new code's section has the index `new_section`.
pub fn followed(plan: Plan, symbol: &Symbol, new_section: u16) -> Symbol {
    let (mut new, old) = (*symbol, Address(symbol.st_value.get(LE)));
    if let Some(moved) =
        plan.layout.moved_at(plan.survey, old).filter(|_| plan.object.names_code(symbol))
    {
        let start = moved.new_symbol_address(old);
        new.st_value.set(LE, start.0);
        new.st_shndx.set(LE, new_section);
        if symbol.st_size.get(LE) != 0 {
            let end = moved.new_end(Address(old.0.saturating_add(symbol.st_size.get(LE))));
            new.st_size.set(LE, (end - start).max(0) as u64);
        }
    }
    new
}

/// Updates `.dynsym` and the relocations where they lie. The hash tables depend only on names.
pub fn patch_loaded_tables(plan: Plan, new_section: u16, file: &mut [u8]) {
    let Plan { object, survey, layout } = plan;
    let is_dynamic =
        |table: &&SymbolTable| object.sections[table.index].sh_type.get(LE) == elf::SHT_DYNSYM;
    for symbol in object.symbol_tables.iter().filter(is_dynamic).flat_map(|table| table.symbols) {
        put(
            file,
            FileOffset::of(symbol, object.bytes),
            pod::bytes_of(&followed(plan, symbol, new_section)),
        );
    }
    for relocation in &object.relocations {
        let Some(target) = relocation.target else { continue };
        let base = relocation
            .symbol
            .map_or(0, |symbol| followed(plan, symbol, new_section).st_value.get(LE));
        let mut entry = *relocation.entry;
        entry.r_addend.set(LE, layout.new_address(survey, target) - Address(base));
        put(file, FileOffset::of(relocation.entry, object.bytes), pod::bytes_of(&entry));
    }
}

/// Local symbols for new code. The loader registers only global ones, and refuses duplicates of those.
#[derive(Default)]
pub struct NewSymbols {
    /// Each name's offset counts from the start of `names`.
    pub symbols: Vec<Symbol>,
    pub names: Vec<u8>,
}

impl NewSymbols {
    pub fn new(plan: Plan, new_section: u16) -> NewSymbols {
        let mut new = NewSymbols::default();
        let mut add = |name: std::fmt::Arguments, kind: u8, address: Address, size: u32| {
            new.symbols.push(Symbol {
                st_name: U32::new(LE, new.names.len() as u32),
                st_info: elf::STB_LOCAL << 4 | kind,
                st_other: 0,
                st_shndx: U16::new(
                    LE,
                    plan.object
                        .code_section_at(address)
                        .map_or(new_section, |section| section.index as u16),
                ),
                st_value: U64::new(LE, address.0),
                st_size: U64::new(LE, size.into()),
            });
            // Writing to a vector cannot fail.
            let _ = write!(new.names, "{name}\0");
        };
        for (finding, placed) in plan.survey.findings.iter().zip(&plan.layout.units) {
            match placed {
                Placed::Stays(trampolines) => {
                    let edits = finding.edits.iter().filter(|edit| edit.grows()).zip(trampolines);
                    let all: Vec<_> = edits
                        .map(|(edit, &start)| (edit.at, start..start + edit.size + BRANCH_SIZE))
                        .collect();
                    for run in all.chunk_by(|(_, a), (_, b)| a.end == b.start) {
                        let (site, start, end) =
                            (run[0].0, run[0].1.start, run[run.len() - 1].1.end);
                        add(
                            format_args!("__hotswap_trampoline_{:x}", site.0),
                            elf::STT_FUNC,
                            start,
                            (end - start) as u32,
                        );
                    }
                }
                Placed::Moves(moved) => {
                    for piece in finding.unit.pieces.iter().filter(|piece| has_forwarder(piece)) {
                        add(
                            format_args!("__hotswap_forwarder_{:x}", piece.start.0),
                            elf::STT_FUNC,
                            piece.start,
                            FORWARDER_SIZE,
                        );
                    }
                    if finding.unit.pieces[0].symbol_size.is_none() {
                        add(
                            format_args!("__hotswap_moved_{:x}", moved.start().0),
                            elf::STT_NOTYPE,
                            moved.base,
                            moved.size,
                        );
                    }
                }
            }
        }
        for stub in &plan.layout.stubs {
            let kernel = &plan.object.kernels
                [plan.object.kernels.partition_point(|kernel| kernel.entry < stub.entry)];
            let name = String::from_utf8_lossy(kernel.name());
            add(
                format_args!("{name}.stub"),
                elf::STT_FUNC,
                stub.address,
                Descriptor::ENTRY_ALIGNMENT,
            );
        }
        new
    }
}
