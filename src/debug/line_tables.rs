//! Reads line tables. They are found by walking the section, since hand-written kernels have tables
//! that no unit points at.

use super::bytes::{ADDRESS_SIZE, Reader, reader, records};
use super::{DAMAGED, Problem, Result};
use crate::address::Address;
use gimli::{ColumnType, DebugLine, DebugLineOffset, IncompleteLineProgram, LineProgramHeader};

pub type Table<'a> = IncompleteLineProgram<Reader<'a>>;
pub type Header<'a> = LineProgramHeader<Reader<'a>>;

#[derive(Clone, Copy, Default)]
pub struct Row {
    pub address: Address,
    pub file: u64,
    pub line: u64,
    pub column: u64,
    pub discriminator: u64,
    pub isa: u64,
    pub is_statement: bool,
    pub starts_block: bool,
    pub ends_prologue: bool,
    pub starts_epilogue: bool,
}

pub fn tables(section: &[u8]) -> impl Iterator<Item = Result<Table<'_>>> {
    let tables = DebugLine::from(reader(section));
    records(section).map(move |record| {
        Ok(tables.program(DebugLineOffset(record?.offset), ADDRESS_SIZE, None, None)?)
    })
}

/// Shows each sequence to `visit`: its rows, by address and at least one, and its end.
pub fn for_each_sequence<'a>(
    table: Table<'a>,
    mut visit: impl FnMut(&Header<'a>, &[Row], Address) -> Result<()>,
) -> Result<()> {
    let file_count = table.header().file_names().len();
    let (mut program, mut rows) = (table.rows(), Vec::new());
    while let Some((header, row)) = program.next_row()? {
        if header.file_names().len() != file_count {
            return Err(Problem("`DW_LNE_define_file` is not supported"));
        }
        if !row.end_sequence() {
            rows.push(Row {
                address: Address(row.address()),
                file: row.file_index(),
                line: row.line().map_or(0, u64::from),
                column: match row.column() {
                    ColumnType::Column(column) => column.get(),
                    ColumnType::LeftEdge => 0,
                },
                discriminator: row.discriminator(),
                isa: row.isa(),
                is_statement: row.is_stmt(),
                starts_block: row.basic_block(),
                ends_prologue: row.prologue_end(),
                starts_epilogue: row.epilogue_begin(),
            });
        } else if !rows.is_empty() {
            visit(header, &rows, Address(row.address()))?;
            rows.clear();
        }
    }
    if rows.is_empty() { Ok(()) } else { Err(DAMAGED) }
}
