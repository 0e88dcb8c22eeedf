//! The states from which a site is executed. Everything is random, except that the original
//! instruction's inputs get values that are legal for it and that tell right from wrong.

use super::banks::{PossibleBanks, in_mode, into_mode};
use super::model::floats::{self, FP16_OVERFLOW_BIT, FloatFormat};
use super::model::{LANES, LDS_SIZE, Lanes, LdsAccess, MatrixShape, Wave, boundary_values, mix};
use super::registers::SCC;
use crate::inst::{Field, Inst, Op, Operand, Sgpr};

const TRIALS: usize = 8;
/// Each matrix trial compares 256 or more sums over all inputs.
const MATRIX_TRIALS: usize = 3;
/// Further trials try other combinations of the banks that are possible.
const UNCERTAIN_BANKS_FACTOR: usize = 8;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u32 {
        self.0 = mix(self.0, 0);
        self.0 as u32
    }

    fn below(&mut self, limit: u32) -> u32 {
        self.next() % limit
    }

    fn pick(&mut self, choices: &[u32]) -> u32 {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// A dword of elements that have `bits` each.
    fn packed(&mut self, bits: usize, mut element: impl FnMut(&mut Random) -> u32) -> u32 {
        (0..32).step_by(bits).fold(0, |dword, shift| dword | element(self) << shift)
    }
}

struct TrialInputs<'a> {
    wave: Wave,
    inst: &'a Inst,
    random: Random,
    number: usize,
}

/// The seed depends only on the instruction, so a verdict is the same on every run.
fn trial(inst: &Inst, banks: PossibleBanks, number: usize) -> TrialInputs<'_> {
    let seed_of =
        |it: usize| inst.words().iter().fold(it as u64, |seed, &word| mix(seed, word.into()));
    let seed = seed_of(number);
    let mut random = Random(!seed);
    let mut wave = Wave::new(seed, banks.pick(mix(seed, u64::MAX)));
    wave.scalars[usize::from(Sgpr::EXEC.0)] = match number % TRIALS {
        0 | 4 => u32::MAX,
        5 => 1 << random.below(32),
        7 => 0,
        _ => random.next(),
    };
    // A few random states could all agree on one bit, and hide that it is overwritten.
    let mode = mix(seed_of(number / 2), 0) as u32;
    wave.mode = into_mode(if number.is_multiple_of(2) { mode } else { !mode }, in_mode(wave.mode));
    wave.scalars[usize::from(SCC)] = number.div_ceil(2) as u32 % 2;
    wave.mode = wave.mode & !(1 << FP16_OVERFLOW_BIT) | (number as u32 % 2) << FP16_OVERFLOW_BIT;
    wave.cluster_id = if number % 4 < 2 { 0 } else { 1 + random.below(15) };
    wave.opaque = (inst.reads_scratch_base() && inst.op() != Op::S_MOV_B64).then(|| inst.op());
    TrialInputs { wave, inst, random, number }
}

pub fn states(inst: &Inst, banks: PossibleBanks) -> Vec<Wave> {
    let run = |count: usize, prepare: &dyn Fn(&mut TrialInputs)| {
        let count =
            if banks.is_certain() { count } else { count.max(TRIALS * UNCERTAIN_BANKS_FACTOR) };
        let prepared = |number| {
            let mut trial = trial(inst, banks, number);
            prepare(&mut trial);
            trial.wave
        };
        (0..count).map(prepared).collect()
    };
    if let Some(shape) = MatrixShape::of(inst) {
        let count = match shape.is_reordered_on_a0() {
            true if has_inexact_constant(inst) => 16,
            true if shape.result == FloatFormat::F16 => TRIALS,
            _ => MATRIX_TRIALS,
        };
        return run(count, &|trial| trial.exact_matrices(&shape));
    }
    if let Some(access) = LdsAccess::of(inst) {
        return run(TRIALS, &|trial| trial.lds_addresses(&access));
    }
    let values = match inst.op() {
        Op::V_CVT_PK_FP8_F32 | Op::V_CVT_SR_FP8_F32 => boundary_values(),
        // Each of the four bytes takes every value.
        Op::V_CVT_F32_FP8_E64 => (0..256).map(|code| (code * 0x0101_0101) ^ 0x9a5c_3700).collect(),
        _ => return run(TRIALS, &|_| ()),
    };
    // Every value is tried in both overflow modes with all lanes on. Partial EXEC comes after.
    let sweep = 2 * values.len().div_ceil(LANES);
    run(sweep + 2 * TRIALS, &|trial| trial.conversion_inputs(&values, sweep))
}

/// A state with matrices like real ones, whose sums depend on their order.
pub fn inexact_matrices(inst: &Inst, banks: PossibleBanks, shape: &MatrixShape) -> Wave {
    let mut trial = trial(inst, banks, 0);
    let sum = |random: &mut Random| encode(shape, f64::from(random.next() as i32) / 2e8);
    trial.fill(Field::Src2, |random| random.packed(shape.result.bits(), sum));
    // Every code up to 2.0, in both 8-bit formats.
    let byte = |random: &mut Random| random.below(0x41) | random.pick(&[0, 0x80]);
    [Field::Src0, Field::Src1].into_iter().for_each(|f| trial.fill(f, |r| r.packed(8, byte)));
    trial.wave
}

fn encode(shape: &MatrixShape, value: f64) -> u32 {
    if shape.result == FloatFormat::F16 { floats::to_f16(value) } else { floats::to_f32(value) }
}

/// Whether C is a constant that cannot be added to small integers without rounding.
fn has_inexact_constant(inst: &Inst) -> bool {
    !matches!(
        inst.operand(Field::Src2),
        Operand::Vector { .. } | Operand::Int(0) | Operand::Special(240..=247)
    )
}

impl TrialInputs<'_> {
    fn fill_vgpr(&mut self, number: u16, mut value: impl FnMut(&mut Random) -> u32) {
        self.wave.vgprs.insert(number, std::array::from_fn(|_| value(&mut self.random)));
    }

    /// Sets every lane of every register that an operand names.
    fn fill(&mut self, field: Field, mut value: impl FnMut(&mut Random) -> u32) {
        for number in self.wave.tuple(self.inst, field) {
            self.fill_vgpr(number, &mut value);
        }
        if let Some(Sgpr(number @ ..108)) = self.inst.operand(field).sgpr() {
            self.wave.scalars[usize::from(number)] = value(&mut self.random);
        }
    }

    fn enable_all_lanes(&mut self) {
        self.wave.scalars[usize::from(Sgpr::EXEC.0)] = u32::MAX;
    }

    /// Addresses are multiples of 4. No two lanes meet, since the winner would be undefined.
    fn lds_addresses(&mut self, access: &LdsAccess) {
        // One trial straddles the end of LDS, where loads give 0 and stores are dropped.
        let (first, last) = (access.offsets[0], access.offsets[access.offsets.len() - 1]);
        let (start, size) = match self.number % TRIALS {
            4 => (LDS_SIZE - first.max(last) - 2048, 4096),
            _ => (0, LDS_SIZE - first.max(last)),
        };
        if access.adds_lane {
            let ignored_bits = self.random.next() << 20;
            let address = (start + self.random.below(size)) & !3;
            self.wave.scalars[usize::from(Sgpr::M0.0)] = address | ignored_bits;
            return;
        }
        let mut used: Vec<u32> = Vec::new();
        self.fill(Field::Vaddr, |random| {
            loop {
                let address = (start + random.below(size)) & !3;
                let own = [address + first, address + last];
                if !used.iter().any(|other| own.iter().any(|own| own.abs_diff(*other) < 16)) {
                    used.extend(own);
                    return address;
                }
            }
        });
    }

    fn conversion_inputs(&mut self, values: &[u32], sweep: usize) {
        let is_encoding = self.inst.op() != Op::V_CVT_F32_FP8_E64;
        let is_sweep = self.number < sweep;
        if is_sweep {
            self.enable_all_lanes();
        }
        let first = self.number / 2 * LANES;
        for (field, skip) in [(Field::Src1, values.len() / 2), (Field::Src0, 0)] {
            if field == Field::Src1 && self.inst.op() == Op::V_CVT_SR_FP8_F32 {
                // The extreme seeds decide the values next to a code.
                self.fill(field, |random| {
                    let any = random.next();
                    random.pick(&[any, any, 0, u32::MAX])
                });
                continue;
            }
            let mut index = first + skip;
            self.fill(field, |random| {
                index += 1;
                let sign = if is_encoding { random.next() << 31 } else { 0 };
                // From below the smallest E5M3 number to above the largest.
                let in_range = 0x3500_0000 + random.below(0x1400_0000);
                sign | if is_sweep { values[(index - 1) % values.len()] } else { in_range }
            });
        }
    }

    /// Values so small and coarse that every partial sum is exact, in whatever order it is taken.
    fn exact_matrices(&mut self, shape: &MatrixShape) {
        /// 0 and 2, and 1 as fp8 or 0.5 as bf8.
        const FOR_F16: [u32; 4] = [0, 0, 0x38, 0x40];
        const FOR_F32: [u32; 6] = [0, 0x34, 0x38, 0x3c, 0x40, 0x45];
        self.enable_all_lanes();
        let sum = |random: &mut Random| encode(shape, f64::from(random.below(65)) - 32.0);
        self.fill(Field::Src2, |random| random.packed(shape.result.bits(), sum));
        let bytes = if shape.result == FloatFormat::F16 { &FOR_F16[..] } else { &FOR_F32 };
        let byte = |random: &mut Random| random.pick(bytes) | random.pick(&[0, 0x80]);
        for (field, format) in [Field::Src0, Field::Src1].into_iter().zip(shape.inputs) {
            self.fill(field, |r| if format.bits() == 8 { r.packed(8, byte) } else { r.next() });
        }
        for (field, format) in [Field::ScaleA, Field::ScaleB].into_iter().zip(shape.scales) {
            let one = match format {
                FloatFormat::E5m3 => 0x78,
                FloatFormat::Fp8 => 0x38,
                _ => 0x7f,
            };
            self.fill(field, |random| random.packed(8, |random| one - 3 + random.below(7)));
        }
        if shape.is_reordered_on_a0() {
            self.keep_sums_exact(shape);
        }
    }

    fn keep_sums_exact(&mut self, shape: &MatrixShape) {
        /// Infinities, a NaN, the largest values and denormals.
        const F16_EXTREMES: [u32; 8] = [0x7c00, 0xfc00, 0x7e00, 0x7bff, 0xfbff, 1, 0x83ff, 0x200];
        let [a, b, c] =
            [Field::Src0, Field::Src1, Field::Src2].map(|f| self.wave.tuple(self.inst, f));
        // With no products to add, an f16 result shows how extreme values pass through.
        let shows_extremes = shape.result == FloatFormat::F16
            && self.number % TRIALS >= 4
            && !has_inexact_constant(self.inst);
        for number in c {
            if a.contains(&number) || b.contains(&number) {
                // These mean 0, 2 and -2 as a sum and as an input.
                self.fill_vgpr(number, |random| random.pick(&[0, 0x4000_0000, 0xc000_0000]));
            } else if shows_extremes {
                self.fill_vgpr(number, |r| r.packed(16, |random| random.pick(&F16_EXTREMES)));
            }
        }
        // One register of A lies within one half and one block, so the sum is rounded only once.
        let is_sparse = has_inexact_constant(self.inst);
        for (index, number) in a.enumerate() {
            if shows_extremes || (is_sparse && index != self.number % 16) {
                self.wave.vgprs.insert(number, Lanes::default());
            }
        }
    }
}
