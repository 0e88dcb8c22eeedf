//! Building instructions and changing them. A result is decoded back, unless all its operands are
//! VGPRs, which cannot change its length.

use super::operand::code;
use super::{
    Field, Inst, Kind, Modifier, Op, Operand, OperandInfo, Runs, Sgpr, Shape, Width, bits_of,
    words_of,
};

/// An operand or modifier that the opcode cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unencodable(pub Op);

impl Inst {
    /// Takes the operands in printed order. Their widths follow from the opcode.
    pub fn new(op: Op, operands: &[Operand]) -> Result<Inst, Unencodable> {
        Inst::new_modified(op, operands.iter().copied(), &[])
    }

    /// Like `new`, and then `with_modifier` for each of `modifiers`.
    #[inline]
    pub fn new_modified(
        op: Op,
        operands: impl ExactSizeIterator<Item = Operand>,
        modifiers: &[(Modifier, u32)],
    ) -> Result<Inst, Unencodable> {
        let info = op.info();
        if operands.len() != info.operands.len() {
            return Err(Unencodable(op));
        }
        let (mut builder, mut is_plain) = (Builder::new(op, info.template, false), true);
        for (info, operand) in info.operands.iter().zip(operands) {
            match operand {
                Operand::Vector { number, .. } if info.first_vgpr != u16::MAX => info
                    .bits
                    .set(&mut builder.words, u32::from(info.first_vgpr) + u32::from(number)),
                _ => is_plain = builder.put(info, operand).map(|()| false)?,
            }
        }
        modifiers.iter().try_for_each(|&(id, value)| builder.modify(id, value))?;
        if !is_plain {
            return builder.finish();
        }
        let shape = Shape::plain(op, info.family.format().lookup.dwords);
        let inst = Inst { words: builder.words, shape };
        debug_assert!(builder.finish() == Ok(inst));
        Ok(inst)
    }

    /// A SOPP instruction, whose only field is its immediate.
    pub fn sopp(op: Op, immediate: u16) -> Inst {
        debug_assert!(op.info().family == super::Family::Sopp);
        let words = [op.word() | u32::from(immediate), 0, 0, 0];
        Inst { words, shape: Shape::plain(op, 1) }
    }

    /// The trap at which the ROCm handler stops the wave for good.
    pub fn fatal_trap() -> Inst {
        Inst::sopp(Op::S_TRAP, 2)
    }

    pub fn v_nop() -> Inst {
        let words = [Op::V_NOP.word(), 0, 0, 0];
        Inst { words, shape: Shape::plain(Op::V_NOP, 1) }
    }

    /// The same bits under another opcode of the family.
    pub fn with_op(self, op: Op) -> Result<Inst, Unencodable> {
        let field = op.info().family.format().opcode.mask();
        Builder::new(op, self.bits() & !field | op.info().template & field, true).finish()
    }

    pub fn with_operand(self, field: Field, value: Operand) -> Result<Inst, Unencodable> {
        let info = self.info().operand(field).ok_or(Unencodable(self.op()))?;
        let is_literal = |value| matches!(value, Operand::Literal(_) | Operand::Literal64(_));
        let has_trailer = self.has_dpp()
            || self.operands().any(|(other, value)| other.field != field && is_literal(value));
        let mut builder = Builder::new(self.op(), self.bits(), has_trailer);
        builder.put(info, value)?;
        builder.finish()
    }

    /// Setting a modifier that the opcode lacks to 0 changes nothing.
    pub fn with_modifier(self, id: Modifier, value: u32) -> Result<Inst, Unencodable> {
        let mut builder = Builder::new(self.op(), self.bits(), true);
        builder.modify(id, value)?;
        if builder.words == self.words { Ok(self) } else { builder.finish() }
    }

    /// Sets the bits of `mask`, which no operand or modifier owns, as LLVM's assembler does.
    pub fn with_usual_filler(self, mask: u128) -> Result<Inst, Unencodable> {
        let bits = self.bits() & !mask | self.info().template & mask;
        if bits == self.bits() { Ok(self) } else { Builder::new(self.op(), bits, true).finish() }
    }

    /// Makes a scratch access ignore its address VGPR.
    pub fn without_vaddr(self) -> Result<Inst, Unencodable> {
        let (error, mut builder) =
            (Unencodable(self.op()), Builder::new(self.op(), self.bits(), false));
        let Some(Width::Selected(enable)) = self.info().operand(Field::Vaddr).map(|it| &it.width)
        else {
            return Err(error);
        };
        enable.bits.scatter(&mut builder.words, 0).ok_or(error)?;
        builder.finish()
    }

    /// Makes the first source, a VGPR, come from the lanes that `model` reads. Only VOP3 models
    /// are meant: the short encodings keep neg and abs among the DPP controls.
    pub fn with_dpp_of(self, model: &Inst) -> Result<Inst, Unencodable> {
        let error = Unencodable(self.op());
        let (info, source) = self.info().operand(Field::Src0).zip(model.dpp_code()).ok_or(error)?;
        let Operand::Vector { number, .. } = self.read(info) else { return Err(error) };
        let bits = self.bits() & !info.bits.mask() | u128::from(source) << info.bits.low;
        let mut builder = Builder::new(self.op(), bits, false);
        builder.trail((model.trailer(0) & !0xff | u32::from(number)).into(), 0).ok_or(error)?;
        builder.finish()
    }

    /// This instruction's bytes behind the scale prefix of `scaled`, whose operands are left to set.
    pub fn with_prefix_of(self, scaled: Op) -> Result<Inst, Unencodable> {
        let bits = u128::from(scaled.info().template as u64) | self.bits() << 64;
        Builder::new(scaled, bits, false).finish()
    }
}

struct Builder {
    op: Op,
    words: [u32; 4],
    has_trailer: bool,
}

impl Builder {
    fn new(op: Op, bits: u128, has_trailer: bool) -> Builder {
        Builder { op, words: words_of(bits), has_trailer }
    }

    #[inline]
    fn modify(&mut self, id: Modifier, value: u32) -> Result<(), Unencodable> {
        let runs = self.op.info().modifier(id).map_or(Runs::default(), |modifier| modifier.bits);
        runs.scatter(&mut self.words, value).ok_or(Unencodable(self.op))
    }

    fn put(&mut self, info: &OperandInfo, operand: Operand) -> Result<(), Unencodable> {
        let takes_vgpr = matches!(info.kind, Kind::Any | Kind::Vector | Kind::VectorOrConstant);
        let takes_scalar = matches!(info.kind, Kind::Any | Kind::Scalar);
        let takes_constant = takes_scalar || info.kind == Kind::VectorOrConstant;
        let value = match (operand, info.kind) {
            (Operand::Vector { number: 128.., .. }, _) if info.half == Some(info.bits.low + 7) => {
                None
            }
            (Operand::Vector { number, .. }, Kind::Vgpr) => Some(number.into()),
            (Operand::Vector { number, .. }, _) if takes_vgpr => {
                Some(code::FIRST_VGPR + u32::from(number))
            }
            (Operand::Scalar { first: Sgpr::VCC, .. }, Kind::Vcc) => Some(0),
            (Operand::Scalar { first, .. }, Kind::SgprPair) if first.0 % 2 == 0 => {
                Some(u32::from(first.0 / 2))
            }
            (Operand::Scalar { first, .. }, kind) if takes_scalar || kind == Kind::Sgpr => {
                Some(first.0.into())
            }
            (Operand::Int(value @ 0..=64), _) if takes_constant => Some(128 + value as u32),
            (Operand::Int(value @ -16..0), _) if takes_constant => {
                Some((192 - i32::from(value)) as u32)
            }
            (Operand::Special(code), _) if takes_constant => Some(code.into()),
            (Operand::Literal(value), Kind::Literal) => self.trail(value.into(), 0),
            (Operand::Literal64(value), Kind::Literal) => self.trail(value, 0),
            (Operand::Literal(value), _) if takes_scalar => self.trail(value.into(), code::LITERAL),
            (Operand::Literal64(value), _) if takes_scalar => self.trail(value, code::LITERAL64),
            (Operand::Imm(value), Kind::Imm | Kind::Hex | Kind::Label | Kind::Hwreg) => Some(value),
            (Operand::Absent, Kind::Vgpr) => Some(0),
            _ => None,
        };
        let value = value.filter(|&value| value <= info.bits.max()).ok_or(Unencodable(self.op))?;
        info.bits.set(&mut self.words, value);
        Ok(())
    }

    /// Appends a literal and returns `mark`, unless another trailer is already there.
    fn trail(&mut self, literal: u64, mark: u32) -> Option<u32> {
        let start = 32 * u32::from(self.op.info().family.format().lookup.dwords);
        let old = bits_of(self.words);
        let new = old & !u128::MAX.checked_shl(start)? | u128::from(literal) << start;
        if self.has_trailer && new != old {
            return None;
        }
        (self.words, self.has_trailer) = (words_of(new), true);
        Some(mark)
    }

    fn finish(self) -> Result<Inst, Unencodable> {
        Inst::from_bits(bits_of(self.words))
            .filter(|inst| inst.op() == self.op)
            .ok_or(Unencodable(self.op))
    }
}
