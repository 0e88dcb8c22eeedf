//! The lane from which DPP takes an instruction's first source.

use super::{LANES, Lanes, NoResult, Result};
use crate::inst::{Family, Field, Inst};

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;

/// The first source as each lane sees it, and the lanes that write their result.
pub fn apply(inst: &Inst, source: &Lanes, exec: u32) -> Result<(Lanes, u32)> {
    let (words, field) =
        (inst.words(), inst.info().operand(Field::Src0).ok_or(NoResult::Unmodelled)?);
    let kind = words[usize::from(field.bits.low / 32)] >> (field.bits.low % 32) & field.bits.max();
    let control = words[words.len() - 1];
    let is_active = |lane: &usize| exec >> lane & 1 == 1;
    let (mut values, mut written) = ([0; LANES], exec);
    if matches!(kind, DPP8 | DPP8_FETCH_INACTIVE) {
        for (lane, value) in values.iter_mut().enumerate() {
            let from = lane & !7 | (control >> (8 + 3 * (lane % 8)) & 7) as usize;
            *value = if kind == DPP8_FETCH_INACTIVE || is_active(&from) { source[from] } else { 0 };
        }
        return Ok((values, written));
    }
    // The short encodings keep their negation and absolute value here.
    if inst.info().family != Family::Vop3 && control >> 20 & 15 != 0 {
        return Err(NoResult::Unmodelled);
    }
    let flag = |bit: usize| control >> bit & 1 == 1;
    let (fetches_inactive, zeroes_invalid) = (flag(18), flag(19));
    for (lane, value) in values.iter_mut().enumerate() {
        let from = in_row((control >> 8 & 0x1ff) as usize, lane % 16)?.map(|n| lane & 16 | n);
        let from = from.filter(|from| fetches_inactive || is_active(from));
        *value = from.map_or(0, |from| source[from]);
        let is_selected = flag(28 + lane / 16) && flag(24 + lane / 4 % 4);
        if !is_selected || (from.is_none() && !zeroes_invalid) {
            written &= !(1 << lane);
        }
    }
    Ok((values, written))
}

/// Within a row of 16 lanes; `None` if the source lies outside it.
fn in_row(pattern: usize, lane: usize) -> Result<Option<usize>> {
    let amount = pattern & 15;
    Ok(match pattern {
        0x000..=0x0ff => Some(lane & !3 | pattern >> (2 * (lane % 4)) & 3),
        0x101..=0x10f => Some(lane + amount).filter(|&from| from < 16),
        0x111..=0x11f => lane.checked_sub(amount),
        0x121..=0x12f => Some((lane + 16 - amount) % 16),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x150..=0x15f => Some(amount),
        0x160..=0x16f => Some(lane ^ amount),
        _ => return Err(NoResult::Unmodelled),
    })
}
