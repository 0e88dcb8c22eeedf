//! The relocations that the ROCm loader applies.

use super::{CodeObject, LE, Symbol};
use crate::address::Address;
use crate::error::{Result, malformed};
use object::{LittleEndian, elf, pod};

const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const ABS32: u32 = 6;
const RELATIVE64: u32 = 13;

pub struct Relocation<'a> {
    pub entry: &'a elf::Rela64<LittleEndian>,
    /// The bytes that the loader overwrites.
    pub place: Address,
    pub size: u32,
    pub symbol: Option<&'a Symbol>,
    /// The address that is stored, unless it lies in another object.
    pub target: Option<Address>,
}

pub fn read_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Relocation<'a>>> {
    let mut relocations = Vec::new();
    for (index, section) in object.sections.iter().enumerate() {
        // The others are left by `--emit-relocs`, and have been applied.
        if section.sh_type.get(LE) != elf::SHT_RELA || section.sh_info.get(LE) != 0 {
            continue;
        }
        let bad = |what| malformed(format!("the relocations in section {index} have {what}"));
        let entries: &[elf::Rela64<LittleEndian>] =
            pod::slice_from_all_bytes(object.contents(index)).map_err(|()| bad("a wrong size"))?;
        let table = object
            .symbol_tables
            .iter()
            .find(|table| table.index == section.sh_link.get(LE) as usize);
        for entry in entries {
            let kind = entry.r_type(LE, false);
            let symbol = match (kind, entry.r_sym(LE, false) as usize) {
                (RELATIVE64, _) | (ABS32_LO | ABS32_HI | ABS32 | ABS64, 0) => None,
                (ABS32_LO | ABS32_HI | ABS32 | ABS64, number) => Some(
                    table
                        .and_then(|table| table.symbols.get(number))
                        .ok_or_else(|| bad("an unknown symbol"))?,
                ),
                _ => return Err(bad("a type that the ROCm loader refuses")),
            };
            let base = match symbol {
                Some(symbol) => {
                    (symbol.st_shndx.get(LE) != elf::SHN_UNDEF).then(|| symbol.st_value.get(LE))
                }
                None => (kind == RELATIVE64).then_some(0),
            };
            relocations.push(Relocation {
                entry,
                place: Address(entry.r_offset.get(LE)),
                size: if matches!(kind, ABS64 | RELATIVE64) { 8 } else { 4 },
                symbol,
                target: base.map(|base| Address(base).offset(entry.r_addend.get(LE))),
            });
        }
    }
    Ok(relocations)
}
