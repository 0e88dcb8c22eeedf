//! Dense WMMAs on floats of eight bits or fewer: D = A * B + C.

use super::floats::{self, FP16_OVERFLOW_BIT, FloatFormat};
use super::{LANES, Lanes, NoResult, Result, Wave, mix};
use crate::inst::{Family, Field, Inst, Modifier, Op, Operand};

const COLUMNS: usize = 16;
/// The element of `neg_lo` and `neg_hi` that applies to C.
const C_BIT: u32 = 0b100;

#[derive(Clone, Copy)]
pub struct MatrixShape {
    pub rows: usize,
    pub depth: usize,
    /// Of A and of B.
    pub inputs: [FloatFormat; 2],
    pub scales: [FloatFormat; 2],
    pub result: FloatFormat,
    /// How many values of K share a scale; `None` for the fp8 and bf8 opcodes, which have none.
    pub block: Option<usize>,
}

impl MatrixShape {
    pub fn of(inst: &Inst) -> Option<MatrixShape> {
        use FloatFormat::*;
        let selected =
            |id, formats: &[FloatFormat]| formats.get(inst.modifier(id) as usize).copied();
        let input = |id| selected(id, &[Fp8, Bf8, Fp6, Bf6, Fp4]);
        let scale = |id| selected(id, &[E8m0, E5m3, Fp8]);
        let scales = [scale(Modifier::MatrixAScaleFmt)?, scale(Modifier::MatrixBScaleFmt)?];
        let block = Some(if inst.info().family == Family::Scale16 { 16 } else { 32 });
        let blocks =
            |rows, inputs| MatrixShape { rows, depth: 128, inputs, scales, result: F32, block };
        let bytes = |result, depth, inputs| MatrixShape {
            rows: 16,
            depth,
            inputs,
            scales,
            result,
            block: None,
        };
        Some(match inst.op() {
            Op::V_WMMA_F32_32X16X128_F4
            | Op::V_WMMA_SCALE_F32_32X16X128_F4
            | Op::V_WMMA_SCALE16_F32_32X16X128_F4 => blocks(32, [Fp4; 2]),
            Op::V_WMMA_F32_16X16X128_F8F6F4
            | Op::V_WMMA_SCALE_F32_16X16X128_F8F6F4
            | Op::V_WMMA_SCALE16_F32_16X16X128_F8F6F4 => {
                blocks(16, [input(Modifier::MatrixAFmt)?, input(Modifier::MatrixBFmt)?])
            }
            Op::V_WMMA_F32_16X16X64_FP8_FP8 => bytes(F32, 64, [Fp8, Fp8]),
            Op::V_WMMA_F32_16X16X64_FP8_BF8 => bytes(F32, 64, [Fp8, Bf8]),
            Op::V_WMMA_F32_16X16X64_BF8_FP8 => bytes(F32, 64, [Bf8, Fp8]),
            Op::V_WMMA_F32_16X16X64_BF8_BF8 => bytes(F32, 64, [Bf8, Bf8]),
            Op::V_WMMA_F16_16X16X64_FP8_FP8 => bytes(F16, 64, [Fp8, Fp8]),
            Op::V_WMMA_F16_16X16X64_FP8_BF8 => bytes(F16, 64, [Fp8, Bf8]),
            Op::V_WMMA_F16_16X16X64_BF8_FP8 => bytes(F16, 64, [Bf8, Fp8]),
            Op::V_WMMA_F16_16X16X64_BF8_BF8 => bytes(F16, 64, [Bf8, Bf8]),
            Op::V_WMMA_F32_16X16X128_FP8_FP8 => bytes(F32, 128, [Fp8, Fp8]),
            Op::V_WMMA_F32_16X16X128_FP8_BF8 => bytes(F32, 128, [Fp8, Bf8]),
            Op::V_WMMA_F32_16X16X128_BF8_FP8 => bytes(F32, 128, [Bf8, Fp8]),
            Op::V_WMMA_F32_16X16X128_BF8_BF8 => bytes(F32, 128, [Bf8, Bf8]),
            Op::V_WMMA_F16_16X16X128_FP8_FP8 => bytes(F16, 128, [Fp8, Fp8]),
            Op::V_WMMA_F16_16X16X128_FP8_BF8 => bytes(F16, 128, [Fp8, Bf8]),
            Op::V_WMMA_F16_16X16X128_BF8_FP8 => bytes(F16, 128, [Bf8, Fp8]),
            Op::V_WMMA_F16_16X16X128_BF8_BF8 => bytes(F16, 128, [Bf8, Bf8]),
            _ => return None,
        })
    }

    /// Whether A0 can get this product only by summing in another order.
    pub fn is_reordered_on_a0(&self) -> bool {
        self.block.is_none() && self.depth == 128
    }

    pub(super) fn is_b0_only(&self) -> bool {
        self.rows == 32 || self.is_reordered_on_a0()
    }

    /// The rows of A or the columns of B, each with its `depth` values.
    fn unpack(&self, registers: &[Lanes], format: FloatFormat, lines: usize) -> Result<Vec<f64>> {
        let bits = format.bits();
        // Two lanes share a line, and take turns with runs of this many values.
        let run = match (self.block, bits) {
            (None, _) => 8,
            (_, 8) => 16,
            _ => 32,
        };
        let per_16_lines = self.depth / 2 * bits / 32;
        if registers.len() < per_16_lines * lines / 16 {
            return Err(NoResult::Unmodelled);
        }
        let table: Vec<_> = (0..1 << bits).map(|code| format.decode(code)).collect();
        let mut values = vec![0.0; lines * self.depth];
        for (line, values) in values.chunks_mut(self.depth).enumerate() {
            let registers = &registers[line / 16 * per_16_lines..];
            for (turn, values) in values.chunks_mut(run).enumerate() {
                let lane = line % 16 + 16 * (turn % 2);
                let word = |index: usize| registers.get(index).map_or(0, |r| u64::from(r[lane]));
                for (slot, value) in (turn / 2 * run..).zip(values) {
                    let (index, shift) = (slot * bits / 32, slot * bits % 32);
                    let code = (word(index) | word(index + 1) << 32) >> shift;
                    *value = table[code as usize & (table.len() - 1)];
                }
            }
        }
        Ok(values)
    }

    /// The register, the lane and the shift of an element of C or D.
    fn place(&self, row: usize, column: usize) -> (usize, usize, usize) {
        let bit = (row % 8 + row / 16 * 8) * self.result.bits();
        (bit / 32, column + 16 * (row / 8 % 2), bit % 32)
    }

    /// The elements of C or D, row by row.
    pub fn elements(&self, registers: &[Lanes]) -> Vec<f64> {
        let element = |index: usize| {
            let (register, lane, shift) = self.place(index / COLUMNS, index % COLUMNS);
            let word = registers.get(register).map_or(0, |lanes| lanes[lane]);
            self.result.decode(word >> shift & u32::MAX >> (32 - self.result.bits()))
        };
        (0..self.rows * COLUMNS).map(element).collect()
    }
}

impl Wave {
    pub(super) fn matrix(&mut self, inst: &Inst) -> Result {
        let shape = MatrixShape::of(inst).ok_or(NoResult::Unmodelled)?;
        let (negate, absolute) = (inst.modifier(Modifier::NegLo), inst.modifier(Modifier::NegHi));
        let has_clamp = inst.words().iter().step_by(2).any(|word| word & 0x8000 != 0);
        let is_vector = |field| !self.tuple(inst, field).is_empty();
        let has_reserved_bits = has_clamp || (negate | absolute) & !C_BIT != 0;
        if has_reserved_bits || !is_vector(Field::Src0) || !is_vector(Field::Src1) {
            return Err(NoResult::Unmodelled);
        }
        if self.exec() != u32::MAX && !self.takes_any_input {
            return Err(NoResult::Fault("a WMMA needs every lane enabled"));
        }
        let a = shape.unpack(&self.read(inst, Field::Src0)?, shape.inputs[0], shape.rows)?;
        let b = shape.unpack(&self.read(inst, Field::Src1)?, shape.inputs[1], COLUMNS)?;
        let (row_scales, column_scales) =
            (self.scales(inst, &shape, 0)?, self.scales(inst, &shape, 1)?);
        let block = shape.block.unwrap_or(shape.depth);
        if self.takes_any_input {
            return self.integer_product(inst, &shape, [&a, &b], [&row_scales, &column_scales]);
        }
        let limit =
            if self.mode_bit(FP16_OVERFLOW_BIT) { floats::LARGEST_F16 } else { f64::INFINITY };

        let mut d = vec![[0; LANES]; shape.rows / 2 * shape.result.bits() / 32];
        for (index, c) in
            shape.elements(&self.accumulator_registers(inst, &shape)?).into_iter().enumerate()
        {
            let (row, column) = (index / COLUMNS, index % COLUMNS);
            let c = if absolute == C_BIT { c.abs() } else { c };
            let mut sum = if negate == C_BIT { -c } else { c };
            let a = a[row * shape.depth..][..shape.depth].chunks(block);
            let b = b[column * shape.depth..][..shape.depth].chunks(block);
            for (number, (a, b)) in a.zip(b).enumerate() {
                let dot = a.iter().zip(b).fold(0.0, |dot, (a, b)| dot + a * b);
                sum += dot * row_scales[row][number] * column_scales[column][number];
                sum = f64::from(sum as f32);
            }
            let (register, lane, shift) = shape.place(row, column);
            d[register][lane] |= match shape.result {
                FloatFormat::F16 => floats::to_f16(sum.clamp(-limit, limit)) << shift,
                _ => floats::to_f32(sum),
            };
        }
        self.write(inst, Field::Vdst, &d, u32::MAX)
    }

    /// The same sum over wrapping integers that stand for the values. A scale of 1.0 stands for 1.
    fn integer_product(
        &mut self,
        inst: &Inst,
        shape: &MatrixShape,
        [a, b]: [&[f64]; 2],
        scales: [&[[f64; 8]]; 2],
    ) -> Result {
        let [a, b] = [a, b]
            .map(|values| values.iter().map(|it| mix(0, it.to_bits()) as u32).collect::<Vec<_>>());
        let factor = |scale: f64| (scale.to_bits().wrapping_sub(1_f64.to_bits()) >> 47) as u32 | 1;
        let (block, bits) = (shape.block.unwrap_or(shape.depth), shape.result.bits());
        let (mask, sign) = (u32::MAX >> (32 - bits), 1 << (bits - 1));
        let signs = |id| if inst.modifier(id) == C_BIT { sign } else { 0 };
        let c = self.accumulator_registers(inst, shape)?;
        let mut d = vec![[0; LANES]; c.len()];
        for (row, column) in (0..shape.rows * COLUMNS).map(|it| (it / COLUMNS, it % COLUMNS)) {
            let (register, lane, shift) = shape.place(row, column);
            let mut sum =
                (c[register][lane] >> shift & !signs(Modifier::NegHi)) ^ signs(Modifier::NegLo);
            let a = a[row * shape.depth..][..shape.depth].chunks(block);
            let b = b[column * shape.depth..][..shape.depth].chunks(block);
            for (number, (a, b)) in a.zip(b).enumerate() {
                let dot =
                    a.iter().zip(b).fold(0_u32, |dot, (a, b)| dot.wrapping_add(a.wrapping_mul(*b)));
                let scale =
                    factor(scales[0][row][number]).wrapping_mul(factor(scales[1][column][number]));
                sum = sum.wrapping_add(dot.wrapping_mul(scale));
            }
            d[register][lane] |= (sum & mask) << shift;
        }
        self.write(inst, Field::Vdst, &d, u32::MAX)
    }

    fn accumulator_registers(&self, inst: &Inst, shape: &MatrixShape) -> Result<Vec<Lanes>> {
        let is_f16 = shape.result == FloatFormat::F16;
        let code = match inst.operand(Field::Src2) {
            Operand::Vector { .. } => return self.read(inst, Field::Src2),
            Operand::Int(small) => i32::from(small) as u32 & if is_f16 { 0xffff } else { u32::MAX },
            Operand::Special(code) => {
                let value = floats::inline_constant(code).ok_or(NoResult::Unmodelled)?;
                if is_f16 { floats::to_f16(value) } else { floats::to_f32(value) }
            }
            _ => return Err(NoResult::Unmodelled),
        };
        let dword = if is_f16 { code << 16 | code } else { code };
        Ok(vec![[dword; LANES]; shape.rows / 2 * shape.result.bits() / 32])
    }

    /// The scale of each block, for each row of A (`side` 0) or column of B (`side` 1).
    fn scales(&self, inst: &Inst, shape: &MatrixShape, side: usize) -> Result<Vec<[f64; 8]>> {
        const NEUTRAL: u32 = 0x7f;
        let (field, upper_lanes, lines) = [
            (Field::ScaleA, Modifier::MatrixAScale, shape.rows),
            (Field::ScaleB, Modifier::MatrixBScale, COLUMNS),
        ][side];
        let (format, dwords) = (shape.scales[side], self.read(inst, field)?);
        let uniform = match inst.operand(field) {
            Operand::Absent => 1.0,
            Operand::Int(0) => format.decode(NEUTRAL),
            Operand::Scalar { .. } => format.decode(self.read_uniform(inst, field)? as u32 & 0xff),
            Operand::Vector { .. } => {
                let first =
                    if lines == LANES { 0 } else { 16 * inst.modifier(upper_lanes) as usize };
                let scale = |lane: usize, block: usize| {
                    let dword = dwords.get(block / 4).map_or(0, |lanes| lanes[lane]);
                    format.decode(dword >> (8 * (block % 4)) & 0xff)
                };
                let line = |lane| std::array::from_fn(|block| scale(lane, block));
                return Ok((first..first + lines).map(line).collect());
            }
            _ => return Err(NoResult::Unmodelled),
        };
        Ok(vec![[uniform; 8]; lines])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Address;
    use crate::inst::{Op, Sgpr};

    /// Runs `op v0, v32, v48, 1.0, v64, v65` with only the given (VGPR, lane, dword) nonzero, and
    /// returns the places of the result that are not 1.0.
    fn product(op: Op, inputs: &[(u16, usize, u32)]) -> Vec<(u16, usize, f32)> {
        let vgpr = |number| Operand::Vector { number, count: 1 };
        let operands = [vgpr(0), vgpr(32), vgpr(48), Operand::Special(242), vgpr(64), vgpr(65)];
        let inst = Inst::new(op, &operands[..op.info().operands.len()]).unwrap();
        let mut wave = Wave::new(0, 0);
        wave.scalars[usize::from(Sgpr::EXEC.0)] = u32::MAX;
        wave.vgprs.extend((32..66).map(|number| (number, [0; LANES])));
        for &(number, lane, dword) in inputs {
            wave.vgprs.get_mut(&number).unwrap()[lane] = dword;
        }
        wave.execute(Address(0), &inst).unwrap();
        let places =
            wave.tuple(&inst, Field::Vdst).flat_map(|n| (0..LANES).map(move |lane| (n, lane)));
        let all = places.map(|(n, lane)| (n, lane, f32::from_bits(wave.vgpr(n)[lane])));
        all.filter(|&(_, _, value)| value != 1.0).collect()
    }

    /// A[11][77] = 3 and B[77][5] = 4. That K is slot 37 of the upper lanes.
    #[test]
    fn one_product_lands_in_its_row_and_column() {
        let inputs = [(32 + 9, 16 + 11, 0x44 << 8), (48 + 9, 16 + 5, 0x44 << 8)];
        assert_eq!(product(Op::V_WMMA_F32_16X16X128_FP8_BF8, &inputs), [(3, 16 + 5, 13.0)]);
    }

    /// A[18][70] = 6 and B[70][5] = -0.5. That K is slot 38 of the lower lanes, and in block 2.
    #[test]
    fn scales_come_from_the_row_the_column_and_the_block() {
        let inputs = [
            (32 + 8 + 4, 2, 0x7 << 24),
            (48 + 4, 5, 0x9 << 24),
            (64, 18, 0x81 << 16),
            (65, 5, 0x80 << 16),
        ];
        assert_eq!(product(Op::V_WMMA_SCALE_F32_32X16X128_F4, &inputs), [(8 + 2, 5, -23.0)]);
    }
}
