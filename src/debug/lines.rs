//! Line tables keep their headers, and get new programs.

use super::bytes::{DwarfWriter, reader};
use super::line_encoder::LineEncoder;
use super::line_tables::{LineTable, SourceRow, for_each_sequence, tables};
use super::sections::Name;
use super::{CodeRun, Conversion, Result};
use crate::address::Address;

/// The old and the new offset of each table that was kept, in order.
#[derive(Default)]
pub struct LineOffsets(Vec<(usize, usize)>);

impl LineOffsets {
    pub fn get(&self, old: usize) -> Option<usize> {
        self.0.binary_search_by_key(&old, |&(old, _)| old).ok().map(|index| self.0[index].1)
    }
}

pub fn follow(task: &Conversion) -> LineOffsets {
    let warn = |problem| task.draft.warn("source lines were dropped", problem);
    let section = task.sections.get(Name::Line).inspect_err(|&problem| warn(problem));
    let section = section.unwrap_or_default();
    let (mut bytes, mut offsets) = (Vec::with_capacity(section.len()), LineOffsets::default());
    for table in tables(section) {
        let converted = table.and_then(|table| {
            let header = table.header();
            offsets.0.push((header.offset().0, bytes.len()));
            let record = bytes.open_record(header.format());
            let start = header.offset().0 + usize::from(header.format().initial_length_size());
            let end = header.raw_program_buf().offset_from(reader(section));
            bytes.extend_from_slice(&section[start..end]);
            // Without its rows, a table still names the files of declarations.
            let header_end = bytes.len();
            let rows = write_rows(task, table, &mut bytes);
            bytes.truncate(if rows.is_ok() { bytes.len() } else { header_end });
            bytes.close_record(record).and(rows)
        });
        converted.unwrap_or_else(warn);
    }
    task.draft.replace(Name::Line, bytes);
    offsets
}

fn write_rows(task: &Conversion, table: LineTable, bytes: &mut Vec<u8>) -> Result<()> {
    let (mut encoder, mut spans) = (LineEncoder::new(table.header(), bytes)?, Vec::new());
    for_each_sequence(table, |_, rows, end| {
        task.map.spans(rows[0].address..end, &mut spans, &task.budget)?;
        let size = encoder.bytes.len();
        for run in spans.chunk_by(|span, next| span.new_end() == next.new) {
            write_sequence(rows, run, &mut encoder);
        }
        task.budget.spend(encoder.bytes.len() - size)
    })
}

/// `spans` follow each other without a gap, and none starts before the first row.
fn write_sequence(rows: &[SourceRow], spans: &[CodeRun], encoder: &mut LineEncoder) {
    let (mut in_force, mut end) = (None, Address(0));
    for span in spans {
        let later = rows.partition_point(|row| row.address <= span.old);
        let governing = later.saturating_sub(1);
        let mut own = later;
        if !span.is_added && rows[governing].address == span.old {
            own -= rows[..later].iter().rev().take_while(|row| row.address == span.old).count();
        } else if in_force != Some(governing) {
            // This only continues a statement: a breakpoint here would stop twice, or be missed.
            let SourceRow { file, line, column, discriminator, isa, .. } = rows[governing];
            let address = span.new;
            encoder.row(SourceRow {
                address,
                file,
                line,
                column,
                discriminator,
                isa,
                ..SourceRow::default()
            });
        }
        while let Some(&row) = rows.get(own).filter(|row| row.address < span.old_end()) {
            encoder.row(SourceRow { address: span.new_address(row.address), ..row });
            own += 1;
        }
        (in_force, end) = (own.checked_sub(1), span.new_end());
    }
    encoder.end_sequence(end);
}
