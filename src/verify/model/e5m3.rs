//! B0's conversions to and from unsigned E5M3. The sign of an input is ignored.

use super::floats::{FloatFormat, magnitude};

const NAN: u32 = 0xff;
const LARGEST: u32 = 0xfe;
const DECODED_NAN: u32 = 0x7fa3_d000;

/// Also gives a value to the codes past the largest, which tells where overflow begins.
fn value_of(code: u32) -> f64 {
    magnitude(code, 3, 15)
}

pub fn decode(code: u32) -> u32 {
    if code == NAN { DECODED_NAN } else { (FloatFormat::E5m3.decode(code) as f32).to_bits() }
}

/// Rounds to nearest even, or with a `seed`, up with a chance equal to the fraction dropped.
pub fn encode(bits: u32, seed: Option<u32>, saturates: bool) -> u32 {
    let value = f64::from(f32::from_bits(bits).abs());
    if value.is_nan() {
        return NAN;
    }
    let below = (0..8).rev().fold(0, |code, bit| {
        if value_of(code | 1 << bit) <= value { code | 1 << bit } else { code }
    });
    let fraction = (value - value_of(below)) / (value_of(below + 1) - value_of(below));
    let rounds_up = match seed {
        None => fraction > 0.5 || (fraction == 0.5 && below % 2 == 1),
        Some(_) if value < value_of(1) / 2.0 => false,
        Some(seed) => fraction + f64::from(seed) / 2_f64.powi(32) >= 1.0,
    };
    (below + u32::from(rounds_up)).min(if saturates { LARGEST } else { NAN })
}

/// Every f32 at or next to a code or a tie between two codes, then the special values.
pub fn boundary_values() -> Vec<u32> {
    let exact =
        (0..=NAN).flat_map(|code| [value_of(code), value_of(code).midpoint(value_of(code + 1))]);
    let around = |bits: u32| [bits.saturating_sub(1), bits, bits + 1];
    let special = [0x007f_ffff, 0x7f80_0000, 0x7fc0_0000, 0x7fff_fffe];
    exact.map(|value| (value as f32).to_bits()).chain(special).flat_map(around).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_the_reference_vectors() {
        let vectors = [
            (0x3f80_0000, 0x78),
            (0x3f88_0000, 0x78),
            (0x3f88_0001, 0x79),
            (0x3f97_ffff, 0x79),
            (0xbf80_0000, 0x78),
            (0x3680_0001, 0x01),
            (0x4788_0000, 0xf8),
            (0x47e8_0001, 0xff),
            (0x7f80_0000, 0xff),
        ];
        for (bits, code) in vectors {
            assert_eq!(encode(bits, None, false), code, "{bits:#x}");
            assert_eq!(encode(bits, None, true), code.min(0xfe), "{bits:#x}");
            assert!(boundary_values().contains(&(bits & 0x7fff_ffff)), "{bits:#x} is not tried");
        }
        assert_eq!(encode(0x7f80_0001, None, true), 0xff);
    }

    #[test]
    fn every_code_survives_a_round_trip() {
        for code in 0..=0xff {
            assert_eq!(encode(decode(code), None, true), code);
            assert_eq!(encode(decode(code), Some(u32::MAX), true), code);
        }
        assert_eq!([0x01, 0x78].map(decode), [2_f32.powi(-17), 1.0].map(f32::to_bits));
    }

    #[test]
    fn the_top_of_the_seed_is_added_to_the_dropped_bits() {
        let a_quarter_above_one = 0x3f84_0000;
        assert_eq!(encode(a_quarter_above_one, Some(0xbfff_ffff), false), 0x78);
        assert_eq!(encode(a_quarter_above_one, Some(0xc000_0000), false), 0x79);
    }
}
