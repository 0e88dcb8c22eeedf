//! `.debug_aranges`, the index from addresses to units.

use super::bytes::{ADDRESS_SIZE, DwarfWriter, reader};
use super::sections::Name;
use super::{Conversion, DAMAGED, Result};
use crate::address::Address;

pub fn follow(task: &Conversion) {
    let bytes = convert(task).inspect_err(|&problem| {
        task.draft.warn("the index of addresses was dropped", problem);
    });
    task.draft.replace(Name::Aranges, bytes.unwrap_or_default());
}

fn convert(task: &Conversion) -> Result<Vec<u8>> {
    const PAIR: usize = 2 * ADDRESS_SIZE as usize;
    let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
    for header in gimli::DebugAranges::from(reader(task.sections.get(Name::Aranges)?)).headers() {
        let header = header?;
        let encoding = header.encoding();
        if encoding.address_size != ADDRESS_SIZE {
            return Err(DAMAGED);
        }
        let record = bytes.open_record(encoding.format);
        bytes.uint(encoding.version.into(), 2);
        bytes.uint(header.debug_info_offset().0 as u64, encoding.format.word_size());
        bytes.extend_from_slice(&[ADDRESS_SIZE, 0]);
        bytes.resize(bytes.len().next_multiple_of(PAIR), 0);
        for entry in header.entries() {
            let old = entry?.range();
            task.map.ranges(Address(old.begin)..Address(old.end), &mut ranges, &task.budget)?;
            task.budget.spend(PAIR * ranges.len())?;
            for range in &ranges {
                bytes.uint(range.start.0, ADDRESS_SIZE);
                bytes.uint(range.end.0 - range.start.0, ADDRESS_SIZE);
            }
        }
        bytes.extend_from_slice(&[0; PAIR]);
        bytes.close_record(record)?;
    }
    Ok(bytes)
}
