//! The narrow floating-point formats. Every value of each is exact in an `f64`.

/// MODE's bit that makes a result too large for a narrow format its largest value.
pub const FP16_OVERFLOW_BIT: u32 = 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatFormat {
    F32,
    F16,
    Fp8,
    Bf8,
    Fp6,
    Bf6,
    Fp4,
    E5m3,
    E8m0,
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The value of a code with no sign, in a format with `mantissa_bits` and this exponent `bias`.
pub(super) fn magnitude(code: u32, mantissa_bits: u32, bias: i32) -> f64 {
    let (exponent, mantissa) = ((code >> mantissa_bits) as i32, code & ((1 << mantissa_bits) - 1));
    let significand = if exponent == 0 { mantissa } else { mantissa | 1 << mantissa_bits };
    f64::from(significand) * power_of_two(exponent.max(1) - bias - mantissa_bits as i32)
}

impl FloatFormat {
    pub fn bits(self) -> usize {
        match self {
            FloatFormat::F32 => 32,
            FloatFormat::F16 => 16,
            FloatFormat::Fp6 | FloatFormat::Bf6 => 6,
            FloatFormat::Fp4 => 4,
            _ => 8,
        }
    }

    pub fn decode(self, code: u32) -> f64 {
        let sign_bit = 1 << (self.bits() - 1);
        let unsigned = code & (sign_bit - 1);
        let value = match (self, unsigned) {
            (FloatFormat::F32, _) => return f32::from_bits(code).into(),
            (FloatFormat::E5m3 | FloatFormat::E8m0, _) if code == 0xff => return f64::NAN,
            (FloatFormat::E5m3, _) => return magnitude(code, 3, 15),
            (FloatFormat::E8m0, _) => return power_of_two(code as i32 - 127),
            (FloatFormat::F16, 0x7c00) | (FloatFormat::Bf8, 0x7c) => f64::INFINITY,
            (FloatFormat::F16, 0x7c01..)
            | (FloatFormat::Bf8, 0x7d..)
            | (FloatFormat::Fp8, 0x7f) => f64::NAN,
            (FloatFormat::F16, _) => magnitude(unsigned, 10, 15),
            (FloatFormat::Fp8, _) => magnitude(unsigned, 3, 7),
            (FloatFormat::Bf8, _) => magnitude(unsigned, 2, 15),
            (FloatFormat::Fp6, _) => magnitude(unsigned, 3, 1),
            (FloatFormat::Bf6, _) => magnitude(unsigned, 2, 3),
            (FloatFormat::Fp4, _) => magnitude(unsigned, 1, 1),
        };
        if code & sign_bit == 0 { value } else { -value }
    }
}

pub const LARGEST_F16: f64 = 65504.0;

/// Rounds to nearest even. The bits of a NaN are not documented, so all are alike here.
pub fn to_f32(value: f64) -> u32 {
    if value.is_nan() { 0x7fc0_0000 } else { (value as f32).to_bits() }
}

/// The same for f16.
pub fn to_f16(value: f64) -> u32 {
    const INFINITY: u32 = 0x7c00;
    if value.is_nan() {
        return 0x7e00;
    }
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(-14, 16);
    let units = (value.abs() * power_of_two(10 - exponent)).round_ties_even() as u32;
    let code = (((exponent + 14) as u32) << 10).saturating_add(units).min(INFINITY);
    code | u32::from(value.is_sign_negative()) << 15
}

pub fn inline_constant(code: u8) -> Option<f64> {
    const ALL: [f64; 9] =
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.5 * std::f64::consts::FRAC_1_PI];
    ALL.get(usize::from(code.checked_sub(240)?)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn largest_and_smallest_values_are_the_documented_ones() {
        let largest = [
            (FloatFormat::Fp8, 0x7e, 448.0),
            (FloatFormat::Bf8, 0x7b, 57344.0),
            (FloatFormat::Fp6, 0x1f, 7.5),
            (FloatFormat::Bf6, 0x1f, 28.0),
            (FloatFormat::Fp4, 0x7, 6.0),
            (FloatFormat::F16, 0x7bff, 65504.0),
            (FloatFormat::E5m3, 0xfe, 114688.0),
        ];
        let smallest = [-9, -16, -3, -4, -1, -24, -17].map(|exponent| 2_f64.powi(exponent));
        for ((format, code, largest), smallest) in largest.into_iter().zip(smallest) {
            assert_eq!((format.decode(code), format.decode(1)), (largest, smallest), "{format:?}");
        }
        assert_eq!((FloatFormat::E8m0.decode(0x7f), FloatFormat::Fp4.decode(0xb)), (1.0, -1.5));
    }

    #[test]
    fn f16_rounds_to_nearest_even() {
        for code in 0..0x7bff {
            let (low, high) = (FloatFormat::F16.decode(code), FloatFormat::F16.decode(code + 1));
            let tie = low.midpoint(high);
            let rounded = [low, tie.next_down(), tie, tie.next_up(), -low].map(to_f16);
            assert_eq!(rounded, [code, code, code + code % 2, code + 1, code | 0x8000]);
        }
        assert_eq!(
            [65519.0, 65520.0, 1e30, f64::INFINITY].map(to_f16),
            [0x7bff, 0x7c00, 0x7c00, 0x7c00]
        );
    }
}
