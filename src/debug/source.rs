//! The source file and line of an address, for reports.

use super::budget::Allowance;
use super::bytes::DwarfReader;
use super::line_tables::{LineHeader, for_each_sequence, tables};
use super::sections::{Name, Sections};
use super::units::Units;
use super::{DAMAGED, Result};
use crate::address::Address;
use crate::elf::CodeObject;
use crate::source_line::SourceLine;
use gimli::AttributeValue;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;

/// A longer string is no path.
const MAX_PATH: usize = 4096;

/// The source line of each address, where the object has one. Empty if it has no line table.
pub fn source_lines(
    object: &CodeObject,
    addresses: impl ExactSizeIterator<Item = Address>,
) -> Vec<Option<SourceLine>> {
    if addresses.len() == 0 || !object.has_debug_data() {
        return Vec::new();
    }
    look_up(&Sections::find(object), addresses.zip(0..).collect())
}

/// `wanted` has each address with its position in the answer.
fn look_up(sections: &Sections, mut wanted: Vec<(Address, usize)>) -> Vec<Option<SourceLine>> {
    let section = sections.get(Name::Line).unwrap_or_default();
    if section.is_empty() {
        return Vec::new();
    }
    wanted.sort_unstable();
    let budget = Allowance::for_input(sections.object.bytes.len() + section.len());
    let paths = Paths::new(sections, &budget);
    let mut found = vec![None; wanted.len()];
    for table in tables(section).flatten() {
        let mut files = BTreeMap::new();
        // Damage leaves the later addresses without a line.
        let _ = for_each_sequence(table, |header, rows, end| {
            // The linker leaves the rows of discarded functions at address 0.
            if sections.object.code_section_at(rows[0].address).is_none() {
                return Ok(());
            }
            let later = &wanted[wanted.partition_point(|site| site.0 < rows[0].address)..];
            let mut rows = rows;
            for &(address, position) in later.iter().take_while(|site| site.0 < end) {
                budget.spend(1)?;
                rows = &rows[rows[1..].iter().take_while(|row| row.address <= address).count()..];
                let row = &rows[0];
                let file = files.entry(row.file).or_insert_with(|| paths.of(header, row.file).ok());
                let file = file.clone().filter(|_| row.line != 0);
                found[position] = file.map(|file| SourceLine { file, line: row.line });
            }
            Ok(())
        });
    }
    found
}

struct Paths<'a> {
    sections: &'a Sections<'a>,
    budget: &'a Allowance,
    /// By the offset of the line table. From DWARF 5 on, the table itself has it.
    compilation_folders: std::cell::OnceCell<BTreeMap<usize, Vec<u8>>>,
}

impl<'a> Paths<'a> {
    fn new(sections: &'a Sections<'a>, budget: &'a Allowance) -> Self {
        Paths { sections, budget, compilation_folders: std::cell::OnceCell::new() }
    }

    fn of(&self, header: &LineHeader<'a>, file: u64) -> Result<Arc<str>> {
        let file = header.file(file).ok_or(DAMAGED)?;
        let folder = |index| header.directory(index).map_or(Ok(&[][..]), |name| self.string(name));
        let root = if header.version() >= 5 {
            folder(0)?
        } else {
            let folders =
                self.compilation_folders.get_or_init(|| self.read_folders().unwrap_or_default());
            folders.get(&header.offset().0).map_or(&[][..], Vec::as_slice)
        };
        let parent =
            if file.directory_index() == 0 { &[] } else { folder(file.directory_index())? };
        let mut path = Vec::new();
        for part in [root, parent, self.string(file.path_name())?] {
            self.budget.spend(part.len())?;
            if matches!(part, [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) {
                path.clear();
            } else if !part.is_empty() && path.last().is_some_and(|&last| last != b'/') {
                path.push(b'/');
            }
            path.extend_from_slice(part);
        }
        Ok(String::from_utf8_lossy(&path).into())
    }

    fn read_folders(&self) -> Result<BTreeMap<usize, Vec<u8>>> {
        let mut folders = BTreeMap::new();
        for (header, abbreviations) in Units::read(self.sections)?.iter() {
            let mut entries = header.entries_raw(abbreviations, None)?;
            let root = entries.read_abbreviation()?.ok_or(DAMAGED)?;
            self.budget.spend(root.attributes().len())?;
            let (mut table, mut folder) = (None, None);
            for &specification in root.attributes() {
                match (specification.name(), entries.read_attribute(specification)?.raw_value()) {
                    (gimli::DW_AT_stmt_list, AttributeValue::SecOffset(at)) => table = Some(at),
                    (gimli::DW_AT_comp_dir, name) => folder = self.string(name).ok(),
                    _ => {}
                }
            }
            folders.extend(table.zip(folder.map(<[u8]>::to_vec)));
        }
        Ok(folders)
    }

    fn string(&self, value: AttributeValue<DwarfReader<'a>>) -> Result<&'a [u8]> {
        let (section, offset) = match value {
            AttributeValue::String(text) if text.len() < MAX_PATH => return Ok(text.slice()),
            AttributeValue::DebugStrRef(offset) => (Name::Str, offset.0),
            AttributeValue::DebugLineStrRef(offset) => (Name::LineStr, offset.0),
            _ => return Err(DAMAGED),
        };
        let rest = self.sections.get(section)?.get(offset..).ok_or(DAMAGED)?;
        let text = CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_PATH)]).ok();
        self.budget.spend(text.map_or(MAX_PATH, CStr::count_bytes))?;
        text.map(CStr::to_bytes).ok_or(DAMAGED)
    }
}
