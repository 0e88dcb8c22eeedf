//! A new section of lists, with DWARF 5's headers and tables of indices. Units that the linker
//! compiled together share one table, so a header stays open until a unit needs another.

use super::budget::Allowance;
use super::bytes::{ADDRESS_SIZE, DwarfWriter, OpenRecord};
use super::{DAMAGED, Result};
use gimli::Format;

/// A table of indices in the input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IndexTable {
    pub offset: usize,
    pub count: usize,
    pub format: Format,
}

#[derive(Default)]
pub struct ListSection {
    pub bytes: Vec<u8>,
    open: Option<OpenHeader>,
}

#[derive(Clone, Copy)]
struct OpenHeader {
    record: OpenRecord,
    old: IndexTable,
    /// The offset of its table, in which a slot is zero until it is filled.
    table: usize,
}

impl OpenHeader {
    fn slot(&self, index: usize) -> usize {
        self.table + index * usize::from(self.old.format.word_size())
    }

    fn is_free(&self, index: usize, bytes: &[u8]) -> bool {
        bytes[self.slot(index)..self.slot(index + 1)].iter().all(|&byte| byte == 0)
    }

    fn fill(&self, index: usize, list: usize, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.uint_at(self.slot(index), (list - self.table) as u64, self.old.format.word_size())
    }
}

impl ListSection {
    /// The offset of a table like `old` in which `indices` are free. A slot is never shared, since
    /// a list counts from the base of its unit.
    pub fn table_for(
        &mut self,
        old: IndexTable,
        indices: &[usize],
        budget: &Allowance,
    ) -> Result<usize> {
        if indices.iter().any(|&index| index >= old.count) {
            return Err(DAMAGED);
        }
        let has_room = |open: &OpenHeader| indices.iter().all(|&at| open.is_free(at, &self.bytes));
        match self.open.filter(|open| open.old == old && has_room(open)) {
            Some(open) => Ok(open.table),
            None => self.open_header(old, budget),
        }
    }

    /// `index` is one of those last given to `table_for`.
    pub fn set_index(&mut self, index: usize, list: usize) -> Result<()> {
        self.open.ok_or(DAMAGED)?.fill(index, list, &mut self.bytes)
    }

    /// A list that is found by its offset may stand under any header.
    pub fn ensure_header(&mut self, format: Format, budget: &Allowance) -> Result<()> {
        match self.open {
            Some(_) => Ok(()),
            None => self.open_header(IndexTable { offset: 0, count: 0, format }, budget).map(drop),
        }
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.close_header().map(|()| self.bytes)
    }

    fn open_header(&mut self, old: IndexTable, budget: &Allowance) -> Result<usize> {
        const VERSION: u64 = 5;
        self.close_header()?;
        let table_size = old.count.saturating_mul(old.format.word_size().into());
        budget.spend(table_size)?;
        let record = self.bytes.open_record(old.format);
        self.bytes.uint(VERSION, 2);
        self.bytes.extend_from_slice(&[ADDRESS_SIZE, 0]);
        self.bytes.uint(old.count as u64, 4);
        let table = self.bytes.len();
        self.bytes.resize(table + table_size, 0);
        self.open = Some(OpenHeader { record, old, table });
        Ok(table)
    }

    /// The indices that no unit has named get an empty list.
    fn close_header(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let empty = self.bytes.len();
        for index in 0..open.old.count {
            if open.is_free(index, &self.bytes) {
                self.bytes.resize(empty + 1, 0);
                open.fill(index, empty, &mut self.bytes)?;
            }
        }
        self.bytes.close_record(open.record)
    }
}
