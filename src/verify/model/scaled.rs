//! The conversions that take a scale from another lane. Which byte each lane takes is modelled; the
//! arithmetic is an unknown function of that byte and the lane's own source.

use super::{LANES, Lanes, NoResult, Result, Wave, mix};
use crate::inst::{Field, Inst, Modifier};

pub fn is_scaled_conversion(inst: &Inst) -> bool {
    inst.info().modifier(Modifier::ScaleSel).is_some()
}

/// Only the 8-bit sources take two dwords: eight 4-bit values take one, and sixteen of 6 bits three.
fn has_8_bit_source(inst: &Inst) -> bool {
    inst.info().operand(Field::Src0).is_some_and(|source| inst.width(source) == 2)
}

pub fn has_block_16_scales(inst: &Inst) -> bool {
    inst.modifier(Modifier::ScaleSel) >= if has_8_bit_source(inst) { 8 } else { 4 }
}

/// The half of the wave that holds the scales, and the byte for the lower and the upper lanes.
fn selection(inst: &Inst) -> Option<(u32, [u32; 2])> {
    let select = inst.modifier(Modifier::ScaleSel);
    let [s0, s1, s2] = [0, 1, 2].map(|bit| select >> bit & 1);
    Some(match (has_8_bit_source(inst), select) {
        (true, ..8) => (s0, [2 * s1 + s2; 2]),
        (true, 8..12) => (s1, [2 * s1, 2 * s1 + 1]),
        (true, _) => return None,
        (false, _) if s2 == 0 => (s0, [2 * s1, 2 * s1 + 1]),
        (false, _) => (s0, [s1, s1 + 2]),
    })
}

impl Wave {
    pub(super) fn scaled_conversion(&mut self, inst: &Inst) -> Result {
        let (half, bytes) = selection(inst).ok_or(NoResult::Unmodelled)?;
        let (sources, scales) = (self.read(inst, Field::Src0)?, self.read(inst, Field::Src1)?);
        let scales = scales.first().ok_or(NoResult::Unmodelled)?;
        // The opcode, and the bits for signs, clamping and output scaling.
        let [first, second, ..] = *inst.words() else { return Err(NoResult::Unmodelled) };
        let kind = mix(
            mix(self.mode as u64 & 0xfff0_0fff, (first & !0x78ff).into()),
            (second >> 27).into(),
        );
        let hashes: [u64; LANES] = std::array::from_fn(|lane| {
            let scale = scales[lane % 16 + 16 * half as usize] >> (8 * bytes[lane / 16]) & 0xff;
            sources
                .iter()
                .fold(mix(kind, scale.into()), |hash, dword| mix(hash, dword[lane].into()))
        });
        let dword = |index: usize| hashes.map(|hash| mix(hash, index as u64) as u32);
        let results: Vec<Lanes> = (0..self.tuple(inst, Field::Vdst).len()).map(dword).collect();
        self.write(inst, Field::Vdst, &results, self.exec())
    }
}
