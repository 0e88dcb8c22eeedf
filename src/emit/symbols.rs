//! Symbols and relocations: the old ones follow their code, and new code gets names.

use super::{Plan, put};
use crate::address::{Address, FileOffset};
use crate::elf::{LE, Symbol};
use crate::layout::{BRANCH_SIZE, Home, STUB_SIZE};
use crate::workers::Workers;
use object::{U16, U32, U64, elf, pod};
use std::io::Write;

/// The index of the output's executable section that holds `address`.
fn section_at(plan: Plan, address: Address) -> u16 {
    let (object, image) = (plan.object, &plan.layout.image);
    let section = if image.text.contains(&address) {
        object.code.last()
    } else {
        object.code_section_at(address)
    };
    section.map_or(object.sections.len(), |section| section.index) as u16
}

/// `symbol` as it must be in the output.
pub fn followed(plan: Plan, symbol: &Symbol) -> Symbol {
    let mut new = *symbol;
    match plan.layout.moved_symbol(symbol) {
        Some(extent) => {
            new.st_value.set(LE, extent.start.0);
            new.st_size.set(LE, (extent.end - extent.start) as u64);
            new.st_shndx.set(LE, section_at(plan, extent.start));
        }
        None => new.st_value.set(
            LE,
            symbol
                .st_value
                .get(LE)
                .wrapping_add(plan.layout.section_shift(symbol.st_shndx.get(LE).into())),
        ),
    }
    new
}

/// Updates the symbols and the relocations where they lie. The hash tables depend only on names.
pub fn patch_tables(plan: Plan, has_new_symtab: bool, output: &mut [u8], workers: &Workers) {
    const SHARE: usize = 2048;
    let Plan { object, layout, .. } = plan;
    let is_kept =
        |index: usize| !has_new_symtab || object.sections[index].sh_type.get(LE) == elf::SHT_DYNSYM;
    for table in object
        .symbol_tables
        .iter()
        .filter(|table| is_kept(table.index) && !table.symbols.is_empty())
    {
        let offset = plan.offset(FileOffset::of(table.symbols, object.bytes));
        let shares = output[offset.0..].chunks_mut(SHARE * size_of::<Symbol>());
        workers.each(shares.zip(table.symbols.chunks(SHARE)).collect(), |(slots, symbols)| {
            for (slot, symbol) in slots.chunks_exact_mut(size_of::<Symbol>()).zip(symbols) {
                slot.copy_from_slice(pod::bytes_of(&followed(plan, symbol)));
            }
        });
    }
    for relocation in &object.relocations {
        let Some(target) = relocation.target else { continue };
        let base = relocation.symbol.map_or(0, |symbol| followed(plan, symbol).st_value.get(LE));
        let mut entry = *relocation.entry;
        entry.r_addend.set(LE, layout.stored_pointer(target) - Address(base));
        put(
            output,
            plan.offset(FileOffset::of(relocation.entry, object.bytes)),
            pod::bytes_of(&entry),
        );
    }
}

/// Local symbols for new code outside any function. The loader registers only global ones, and
/// refuses duplicates of those.
#[derive(Default)]
pub struct NewSymbols {
    /// Each name's offset counts from the start of `names`.
    pub symbols: Vec<Symbol>,
    pub names: Vec<u8>,
}

impl NewSymbols {
    pub fn new(plan: Plan) -> NewSymbols {
        let (layout, text, mut new) =
            (plan.layout, &plan.layout.input.program.text, NewSymbols::default());
        let mut add = |name: std::fmt::Arguments, address: Address, size: u32| {
            new.symbols.push(Symbol {
                st_name: U32::new(LE, new.names.len() as u32),
                st_info: elf::STB_LOCAL << 4 | elf::STT_FUNC,
                st_other: 0,
                st_shndx: U16::new(LE, section_at(plan, address)),
                st_value: U64::new(LE, address.0),
                st_size: U64::new(LE, size.into()),
            });
            // Writing to a vector cannot fail.
            let _ = write!(new.names, "{name}\0");
        };
        for placed in layout.with_outer_trampolines() {
            let all = placed.replacements().filter_map(|(_, it, site, home)| match home {
                Home::Trampoline(start) => Some((site, start..start + it.size + BRANCH_SIZE)),
                _ => None,
            });
            for run in all.collect::<Vec<_>>().chunk_by(|(_, a), (_, b)| a.end == b.start) {
                let (site, start, end) = (run[0].0, run[0].1.start, run[run.len() - 1].1.end);
                add(format_args!("__hotswap_trampoline_{:x}", site.0), start, (end - start) as u32);
            }
        }
        for veneer in &layout.veneers {
            let old = text.address(veneer.anchor);
            veneer.extents(old).for_each(|(start, size)| {
                add(format_args!("__hotswap_veneer_{:x}", start.0), start, size)
            });
        }
        for stub in &layout.stubs {
            let kernel = &plan.object.kernels
                [plan.object.kernels.partition_point(|kernel| kernel.entry < stub.entry)];
            add(
                format_args!("{}.stub", String::from_utf8_lossy(kernel.name())),
                stub.address,
                STUB_SIZE,
            );
        }
        new
    }
}
