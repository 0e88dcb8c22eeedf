//! Cuts a frame's instructions into rules, each with the address from which it holds. A rule stays
//! the bytes that it was, so a vendor's expression need not be understood.

use super::bytes::{DwarfReader, DwarfWriter};
use super::{DAMAGED, Obstacle, Result};
use crate::address::Address;
use gimli::{DwCfa, Reader as _};

/// From AMD's extensions for heterogeneous debugging.
const DW_CFA_LLVM_DEF_ASPACE_CFA: DwCfa = DwCfa(0x30);
const DW_CFA_LLVM_DEF_ASPACE_CFA_SF: DwCfa = DwCfa(0x31);
/// Three instructions keep an operand in these bits of their opcode.
const INLINE_OPERAND: u8 = 0x3f;

pub struct FrameRule<'a> {
    pub address: Address,
    pub bytes: &'a [u8],
}

/// Sets `rules`, by address, for a frame that begins at `address` and advances in units of `step`.
pub fn read<'a>(
    mut code: DwarfReader<'a>,
    mut address: Address,
    step: u64,
    read_address: impl Fn(&mut DwarfReader<'a>) -> Result<Address>,
    rules: &mut Vec<FrameRule<'a>>,
) -> Result<()> {
    rules.clear();
    while !code.is_empty() {
        let (start, byte) = (code.slice(), code.read_u8()?);
        let steps = match DwCfa(if byte > INLINE_OPERAND { byte & !INLINE_OPERAND } else { byte }) {
            gimli::DW_CFA_nop => 0,
            gimli::DW_CFA_advance_loc => (byte & INLINE_OPERAND).into(),
            gimli::DW_CFA_advance_loc1 => code.read_u8()?.into(),
            gimli::DW_CFA_advance_loc2 => code.read_u16()?.into(),
            gimli::DW_CFA_advance_loc4 => code.read_u32()?,
            gimli::DW_CFA_set_loc => {
                address =
                    Some(read_address(&mut code)?).filter(|&a| a >= address).ok_or(DAMAGED)?;
                0
            }
            opcode => {
                skip_operands(opcode, &mut code)?;
                rules.push(FrameRule { address, bytes: &start[..start.len() - code.len()] });
                0
            }
        };
        address = Address(address.0.saturating_add(step.saturating_mul(steps.into())));
    }
    Ok(())
}

fn skip_operands(opcode: DwCfa, code: &mut DwarfReader) -> Result<()> {
    let (numbers, has_expression) = match opcode {
        gimli::DW_CFA_restore | gimli::DW_CFA_remember_state | gimli::DW_CFA_restore_state => {
            (0, false)
        }
        gimli::DW_CFA_offset
        | gimli::DW_CFA_restore_extended
        | gimli::DW_CFA_undefined
        | gimli::DW_CFA_same_value
        | gimli::DW_CFA_def_cfa_register
        | gimli::DW_CFA_def_cfa_offset
        | gimli::DW_CFA_def_cfa_offset_sf
        | gimli::DW_CFA_GNU_args_size => (1, false),
        gimli::DW_CFA_offset_extended
        | gimli::DW_CFA_offset_extended_sf
        | gimli::DW_CFA_register
        | gimli::DW_CFA_def_cfa
        | gimli::DW_CFA_def_cfa_sf
        | gimli::DW_CFA_val_offset
        | gimli::DW_CFA_val_offset_sf
        | gimli::DW_CFA_GNU_negative_offset_extended => (2, false),
        DW_CFA_LLVM_DEF_ASPACE_CFA | DW_CFA_LLVM_DEF_ASPACE_CFA_SF => (3, false),
        gimli::DW_CFA_def_cfa_expression => (0, true),
        gimli::DW_CFA_expression | gimli::DW_CFA_val_expression => (1, true),
        _ => return Err(Obstacle("a frame has an unknown instruction")),
    };
    (0..numbers).try_for_each(|_| code.skip_leb128())?;
    let length = if has_expression { code.read_uleb128()? } else { 0 };
    Ok(code.skip(length.try_into().map_err(|_| DAMAGED)?)?)
}

/// Writes the instruction that advances by `distance` bytes.
pub fn advance(bytes: &mut Vec<u8>, distance: u64, step: u64) -> Result<()> {
    let steps = distance.checked_div(step).filter(|steps| steps * step == distance);
    let steps = steps.ok_or(Obstacle("a frame cannot advance by the size of an instruction"))?;
    let (opcode, size) = match steps {
        ..=0x3f => (gimli::DW_CFA_advance_loc.0 | steps as u8, 0),
        0x40..=0xffff => (gimli::DW_CFA_advance_loc2.0, 2),
        0x1_0000..=0xffff_ffff => (gimli::DW_CFA_advance_loc4.0, 4),
        _ => return Err(DAMAGED),
    };
    bytes.push(opcode);
    bytes.uint(steps, size);
    Ok(())
}
