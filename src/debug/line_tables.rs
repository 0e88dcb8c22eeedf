//! Reads line tables. They are found by walking the section, since hand-written kernels have tables
//! that no unit points at.

use super::bytes::{ADDRESS_SIZE, DwarfReader, reader, records};
use super::{DAMAGED, Obstacle, Result};
use crate::address::Address;
use gimli::{ColumnType, DebugLine, DebugLineOffset, IncompleteLineProgram};
use gimli::{LineInstruction, LineProgramHeader, LineRow};

/// A linker may give this address, or the next, to code that it has discarded.
const TOMBSTONE: u64 = u64::MAX - 1;

pub type LineTable<'a> = IncompleteLineProgram<DwarfReader<'a>>;
pub type LineHeader<'a> = LineProgramHeader<DwarfReader<'a>>;

#[derive(Clone, Copy, Default)]
pub struct SourceRow {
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

impl SourceRow {
    fn of(state: &LineRow) -> SourceRow {
        SourceRow {
            address: Address(state.address()),
            file: state.file_index(),
            line: state.line().map_or(0, u64::from),
            column: match state.column() {
                ColumnType::Column(column) => column.get(),
                ColumnType::LeftEdge => 0,
            },
            discriminator: state.discriminator(),
            isa: state.isa(),
            is_statement: state.is_stmt(),
            starts_block: state.basic_block(),
            ends_prologue: state.prologue_end(),
            starts_epilogue: state.epilogue_begin(),
        }
    }
}

pub fn tables(section: &[u8]) -> impl Iterator<Item = Result<LineTable<'_>>> {
    let tables = DebugLine::from(reader(section));
    records(section).map(move |record| {
        Ok(tables.program(DebugLineOffset(record?.offset), ADDRESS_SIZE, None, None)?)
    })
}

/// Shows each sequence to `visit`: its rows, by address and at least one, and its end.
pub fn for_each_sequence<'a>(
    mut table: LineTable<'a>,
    mut visit: impl FnMut(&LineHeader<'a>, &[SourceRow], Address) -> Result<()>,
) -> Result<()> {
    // `gimli`'s own loop would skip the rows behind a step back, in silence.
    let (mut program, mut state) = (table.header().instructions(), LineRow::new(table.header()));
    let (mut rows, mut is_discarded) = (Vec::new(), false);
    while let Some(instruction) = program.next_instruction(table.header())? {
        match instruction {
            LineInstruction::DefineFile(_) => {
                return Err(Obstacle("`DW_LNE_define_file` is not supported"));
            }
            LineInstruction::SetAddress(address) => {
                is_discarded = address >= TOMBSTONE;
                if address < state.address() || is_discarded && !rows.is_empty() {
                    return Err(DAMAGED);
                }
            }
            _ => {}
        }
        if !state.execute(instruction, &mut table)? {
            continue;
        }
        if state.end_sequence() {
            if !rows.is_empty() {
                visit(table.header(), &rows, Address(state.address()))?;
            }
            rows.clear();
            is_discarded = false;
        } else if !is_discarded {
            rows.push(SourceRow::of(&state));
        }
        state.reset(table.header());
    }
    if rows.is_empty() { Ok(()) } else { Err(DAMAGED) }
}
