//! What the matrix rules share. Not a rule itself.

use crate::inst::{Field, Inst, Modifier, Op};
use crate::patch::{Arg, INVALID_OPERAND, Reason, Site, Vgprs};

/// An inline 0 as a scale stands for the byte 0x7f, which is 1.0.
pub const NEUTRAL_SCALE: i32 = 0;

/// The values of `matrix_a_fmt` and `matrix_b_fmt`.
pub mod format {
    pub const FP8: u32 = 0;
    pub const BF8: u32 = 1;
    pub const FP4: u32 = 4;
}

/// The element of `neg_lo` and `neg_hi` that applies to C.
const C_BIT: u32 = 0b100;

const RESERVED_BITS: Reason = Reason {
    problem: "it sets clamp, or negates A or B, which a floating-point WMMA of this width must not",
    advice: "correct the instruction in the kernel's source",
};

/// D = A * B + C.
#[derive(Clone, Copy)]
pub struct Product {
    pub d: Vgprs,
    pub a: Vgprs,
    pub b: Vgprs,
    pub c: Arg,
    /// The negation and absolute value of C.
    pub c_modifiers: [(Modifier, u32); 2],
}

impl Product {
    pub fn at(site: &Site) -> Result<Product, Reason> {
        let c_modifiers = [Modifier::NegLo, Modifier::NegHi].map(|id| (id, site.inst.modifier(id)));
        if has_clamp(&site.inst) || c_modifiers.iter().any(|(_, bits)| bits & !C_BIT != 0) {
            return Err(RESERVED_BITS);
        }
        let c = match site.arg(Field::Src2) {
            Arg::Other(constant) if !constant.is_inline_constant() => return Err(INVALID_OPERAND),
            c => c,
        };
        let (d, a, b) =
            (site.vgprs(Field::Vdst)?, site.vgprs(Field::Src0)?, site.vgprs(Field::Src1)?);
        Ok(Product { d, a, b, c, c_modifiers })
    }

    pub fn args(&self) -> [Arg; 4] {
        [self.d.into(), self.a.into(), self.b.into(), self.c]
    }
}

/// LLVM knows no clamp on these opcodes, so the tables do not either: it is bit 15 of each half.
fn has_clamp(inst: &Inst) -> bool {
    inst.words().iter().step_by(2).any(|word| word & 0x8000 != 0)
}

pub fn is_f8f6f4(op: Op) -> bool {
    op.info().modifier(Modifier::MatrixAFmt).is_some()
}
