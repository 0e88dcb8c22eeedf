//! Encodes rows as a line program, with the parameters of the header that is kept.

use super::bytes::{ADDRESS_SIZE, DwarfWriter};
use super::line_tables::{LineHeader, SourceRow};
use super::{DAMAGED, Result};
use crate::address::Address;
use gimli::{DwLne, DwLns, LineEncoding};

pub struct LineEncoder<'a> {
    pub bytes: &'a mut Vec<u8>,
    encoding: LineEncoding,
    first_special: u8,
    /// The last row of the open sequence.
    last: Option<SourceRow>,
}

impl<'a> LineEncoder<'a> {
    pub fn new(header: &LineHeader, bytes: &'a mut Vec<u8>) -> Result<Self> {
        let (encoding, first_special) = (header.line_encoding(), header.opcode_base());
        // The input can have used a later opcode only if the header has room for it.
        let has_basic_opcodes = first_special > gimli::DW_LNS_fixed_advance_pc.0;
        if !has_basic_opcodes
            || encoding.maximum_operations_per_instruction != 1
            || encoding.minimum_instruction_length == 0
            || header.address_size() != ADDRESS_SIZE
        {
            return Err(DAMAGED);
        }
        Ok(LineEncoder { bytes, encoding, first_special, last: None })
    }

    pub fn row(&mut self, row: SourceRow) {
        let is_statement = self.encoding.default_is_stmt;
        let last = self.last.unwrap_or(SourceRow {
            file: 1,
            line: 1,
            is_statement,
            ..SourceRow::default()
        });
        let steps = self.steps_to(row.address);
        self.last = Some(row);
        for (opcode, old, new) in [
            (gimli::DW_LNS_set_file, last.file, row.file),
            (gimli::DW_LNS_set_column, last.column, row.column),
            (gimli::DW_LNS_set_isa, last.isa, row.isa),
        ] {
            if old != new {
                self.standard(opcode, new);
            }
        }
        for (opcode, is_due) in [
            (gimli::DW_LNS_negate_stmt, last.is_statement != row.is_statement),
            (gimli::DW_LNS_set_basic_block, row.starts_block),
            (gimli::DW_LNS_set_prologue_end, row.ends_prologue),
            (gimli::DW_LNS_set_epilogue_begin, row.starts_epilogue),
        ] {
            if is_due {
                self.bytes.push(opcode.0);
            }
        }
        if row.discriminator != 0 {
            let operand = gimli::leb128::write::Leb128::unsigned(row.discriminator);
            self.extended(gimli::DW_LNE_set_discriminator, operand.bytes());
        }
        self.advance(steps, row.line.wrapping_sub(last.line) as i64);
    }

    /// Ends the open sequence, if there is one.
    pub fn end_sequence(&mut self, end: Address) {
        if self.last.is_some() {
            let steps = self.steps_to(end);
            self.standard(gimli::DW_LNS_advance_pc, steps);
            self.extended(gimli::DW_LNE_end_sequence, &[]);
            self.last = None;
        }
    }

    /// How far the address is still to advance. It is set outright if steps cannot get there.
    fn steps_to(&mut self, address: Address) -> u64 {
        let step = u64::from(self.encoding.minimum_instruction_length);
        match self.last.and_then(|last| address.0.checked_sub(last.address.0)) {
            Some(distance) if distance % step == 0 => distance / step,
            _ => {
                self.extended(gimli::DW_LNE_set_address, &address.0.to_le_bytes());
                0
            }
        }
    }

    /// Appends the row.
    fn advance(&mut self, mut steps: u64, mut lines: i64) {
        if self.special(0, lines).is_none() {
            self.bytes.push(gimli::DW_LNS_advance_line.0);
            self.bytes.sleb(std::mem::take(&mut lines));
        }
        if self.special(steps, lines).is_none() {
            self.standard(gimli::DW_LNS_advance_pc, std::mem::take(&mut steps));
        }
        self.bytes.push(self.special(steps, lines).unwrap_or(gimli::DW_LNS_copy.0));
    }

    fn special(&self, steps: u64, lines: i64) -> Option<u8> {
        let LineEncoding { line_base, line_range, .. } = self.encoding;
        let lines = u8::try_from(lines.checked_sub(line_base.into())?).ok()?;
        let steps = u8::try_from(steps).ok().filter(|_| lines < line_range)?;
        steps.checked_mul(line_range)?.checked_add(lines)?.checked_add(self.first_special)
    }

    fn standard(&mut self, opcode: DwLns, operand: u64) {
        self.bytes.push(opcode.0);
        self.bytes.uleb(operand);
    }

    fn extended(&mut self, opcode: DwLne, operand: &[u8]) {
        self.bytes.extend_from_slice(&[0, 1 + operand.len() as u8, opcode.0]);
        self.bytes.extend_from_slice(operand);
    }
}
