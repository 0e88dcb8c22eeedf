//! The types of the generated tables.

use super::tables::{FORMATS, Family, Field, IRREGULAR, Modifier, OPS, SLOTS, SOURCE_STARTS};

/// An opcode in one encoding family. The constants, such as `Op::S_NOP`, are generated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op(pub(super) u16);

impl Op {
    /// Stands for a dword that does not decode.
    pub const UNKNOWN: Op = Op(0);
    pub const COUNT: usize = OPS.len();

    pub fn all() -> impl Iterator<Item = Op> {
        (0..Self::COUNT as u16).map(Op)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn info(self) -> &'static OpInfo {
        &OPS[self.index()]
    }

    /// Its number in its family.
    pub fn number(self) -> u32 {
        self.info().family.format().opcode.get(&super::words_of(self.info().template))
    }

    /// The first dword, with every operand zero.
    pub fn word(self) -> u32 {
        self.info().template as u32
    }
}

pub struct OpInfo {
    pub mnemonic: &'static str,
    /// One opcode that stands for all encodings of this operation, dual halves too.
    pub operation: Op,
    pub family: Family,
    pub class: Class,
    pub flow: Flow,
    /// In printed order.
    pub operands: &'static [OperandInfo],
    pub modifiers: &'static [ModifierInfo],
    pub places: Places,
    /// Implicit registers: a set of `SCC`, `VCC` and so on.
    pub reads: u8,
    pub writes: u8,
    pub may_write: u8,
    /// A set of `DPP`, `INDEXES_SGPRS` and so on.
    pub flags: u16,
    /// The encoding with every operand zero and no modifier.
    pub template: u128,
}

pub const SCC: u8 = 1;
pub const VCC: u8 = 2;
pub const EXEC: u8 = 4;
pub const M0: u8 = 8;
pub const MODE: u8 = 16;
pub const S0_S1: u8 = 32;

pub const DPP: u16 = 1;
pub const INDEXES_SGPRS: u16 = 2;
pub const INDEXES_VGPRS: u16 = 4;
pub const LDS_DMA: u16 = 8;
pub const SUMS: u16 = 16;
pub const NARROW_FLOATS: u16 = 32;
pub const INTEGER_MATRIX: u16 = 64;
pub const WAITS: u16 = 128;
pub const MULTICASTS: u16 = 256;
pub const COPIES: u16 = 512;
pub const CROSSES_LANES: u16 = 1024;
pub const MOVES_DWORDS: u16 = 2048;

impl OpInfo {
    pub(super) const UNKNOWN: OpInfo = OpInfo {
        mnemonic: ".long",
        operation: Op::UNKNOWN,
        family: Family::Sopp,
        class: Class::Unknown,
        flow: Flow::Next,
        operands: &[],
        modifiers: &[],
        places: Places::of(&[], &[]),
        reads: SCC | VCC | EXEC | M0 | MODE,
        writes: 0,
        may_write: SCC | VCC | EXEC | M0 | MODE,
        flags: INDEXES_SGPRS | INDEXES_VGPRS,
        template: 0,
    };

    #[inline]
    pub fn operand(&self, field: Field) -> Option<&'static OperandInfo> {
        self.operands.get(usize::from(self.places.operands[field as usize]))
    }

    #[inline]
    pub fn modifier(&self, id: Modifier) -> Option<&'static ModifierInfo> {
        self.modifiers.get(usize::from(self.places.modifiers[id as usize]))
    }
}

/// The index of each field among an opcode's operands, and of each modifier. 255 for none.
pub struct Places {
    operands: [u8; Field::COUNT],
    modifiers: [u8; Modifier::COUNT],
}

impl Places {
    pub(super) const fn of(mut operands: &[OperandInfo], mut modifiers: &[ModifierInfo]) -> Places {
        let mut places =
            Places { operands: [u8::MAX; Field::COUNT], modifiers: [u8::MAX; Modifier::COUNT] };
        while let [earlier @ .., last] = operands {
            (places.operands[last.field as usize], operands) = (earlier.len() as u8, earlier);
        }
        while let [earlier @ .., last] = modifiers {
            (places.modifiers[last.id as usize], modifiers) = (earlier.len() as u8, earlier);
        }
        places
    }
}

/// The unit that executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Salu,
    Smem,
    Valu,
    Trans,
    Wmma,
    Swmmac,
    Lds,
    Vmem,
    Tensor,
    Unknown,
}

impl Class {
    pub fn is_matrix(self) -> bool {
        matches!(self, Class::Wmma | Class::Swmmac)
    }

    pub fn is_vector_alu(self) -> bool {
        matches!(self, Class::Valu | Class::Trans) || self.is_matrix()
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Class::Smem | Class::Lds | Class::Vmem | Class::Tensor)
    }
}

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch,
    BranchIf,
    Call,
    CallIndirect,
    /// To the address in a register pair.
    Jump,
    /// By a 64-bit distance.
    JumpBy,
    End,
}

impl Flow {
    /// Whether the next instruction can follow, if need be after a return.
    pub fn continues(self) -> bool {
        matches!(self, Flow::Next | Flow::BranchIf | Flow::Call | Flow::CallIndirect)
    }
}

pub struct OperandInfo {
    pub field: Field,
    pub bits: Bits,
    pub access: Access,
    pub kind: Kind,
    /// A code from this one up is simply this plus a VGPR's number. Some other codes are VGPRs too.
    pub first_vgpr: u16,
    pub width: Width,
    /// `None` means bank 0, whatever the mode.
    pub slot: Option<Slot>,
    pub neg: Option<u8>,
    pub abs: Option<u8>,
    /// The bit that picks the high half of a 16-bit VGPR.
    pub half: Option<u8>,
    /// What to print for a null register or one of no width.
    pub absent: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    None,
    R,
    W,
    Rw,
    /// Written, but some of the old value may survive.
    Part,
}

impl Access {
    pub fn reads(self) -> bool {
        matches!(self, Access::R | Access::Rw)
    }

    pub const fn writes(self) -> bool {
        matches!(self, Access::W | Access::Rw | Access::Part)
    }
}

/// How a field's number is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vgpr,
    /// Half a VGPR number; the parity is the opposite of the X half's destination.
    DualVgpr,
    Sgpr,
    /// Half an SGPR number.
    SgprPair,
    Any,
    Scalar,
    Vector,
    VectorOrConstant,
    Vcc,
    Literal,
    Imm,
    Hex,
    Label,
    Hwreg,
}

impl Kind {
    /// Whether the field holds an operand code: a register, a constant or a trailer's mark.
    pub fn is_source(self) -> bool {
        matches!(self, Kind::Any | Kind::Scalar | Kind::Vector | Kind::VectorOrConstant)
    }
}

/// An operand's size in dwords.
pub enum Width {
    Fixed(u8),
    Selected(&'static Selector),
}

pub struct Selector {
    pub bits: Runs,
    /// If set, the index is 0 when the bits hold this value and 1 otherwise.
    pub not: Option<u32>,
    pub widths: &'static [u8],
}

/// Which two bits of `s_set_vgpr_msb` extend an operand, in the order of its immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Src0,
    Src1,
    Src2,
    Dst,
}

pub struct ModifierInfo {
    pub id: Modifier,
    pub name: &'static str,
    pub bits: Runs,
    pub style: Style,
}

pub enum Style {
    Flag,
    Number,
    Hex,
    Signed,
    SignedHex,
    List,
    /// `name:TEXT`, by value.
    Names(&'static [&'static str]),
    /// The whole word, by value.
    Words(&'static [&'static str]),
}

/// Adjacent bits of an encoding, within one dword.
#[derive(Clone, Copy)]
pub struct Bits {
    pub low: u8,
    pub count: u8,
}

impl Bits {
    pub fn max(self) -> u32 {
        (1 << self.count) - 1
    }

    pub fn mask(self) -> u128 {
        u128::from(self.max()) << self.low
    }

    pub(super) fn get(self, words: &[u32; 4]) -> u32 {
        words[usize::from(self.low / 32 % 4)] >> (self.low % 32) & self.max()
    }

    /// `value` must fit.
    pub(super) fn set(self, words: &mut [u32; 4], value: u32) {
        let word = &mut words[usize::from(self.low / 32 % 4)];
        *word = *word & !(self.max() << (self.low % 32)) | value << (self.low % 32);
    }
}

/// The bits of a value that lies in several places of an encoding, least significant first.
#[derive(Clone, Copy, Default)]
pub struct Runs(pub &'static [Bits]);

impl Runs {
    pub fn count(self) -> usize {
        self.0.iter().map(|run| usize::from(run.count)).sum()
    }

    #[inline]
    pub(super) fn gather(self, words: &[u32; 4]) -> u32 {
        match self.0 {
            [only] => only.get(words),
            all => all.iter().rev().fold(0, |value, run| value << run.count | run.get(words)),
        }
    }

    /// `None` if the value does not fit.
    pub(super) fn scatter(self, words: &mut [u32; 4], mut value: u32) -> Option<()> {
        for run in self.0 {
            run.set(words, value & run.max());
            value >>= run.count;
        }
        (value == 0).then_some(())
    }
}

/// The source fields of a family, with the constants that test them all at once.
#[derive(Clone, Copy)]
pub struct Sources {
    /// The top bit of each field.
    pub top_bits: u64,
    /// The bits that tell a VGPR, which only 9-bit fields have.
    vgpr_bits: u64,
    /// The bits from the fifth up.
    upper_bits: u64,
    addend: u64,
}

impl Sources {
    pub(super) const fn new(top_bits: u64) -> Sources {
        let vgpr_bits = top_bits & SOURCE_STARTS << 8;
        let starts = vgpr_bits >> 8 | (top_bits & !vgpr_bits) >> 7;
        Sources {
            top_bits,
            vgpr_bits,
            upper_bits: (starts * 0xf0) | vgpr_bits,
            addend: starts * 0x30,
        }
    }

    /// Whether any holds a code from 208 to 255. Just those carry out of their field when 48 is
    /// added, and the carry lands among the low bits of the next field, which have been cleared.
    pub(super) fn any_is_odd(&self, low: u64) -> bool {
        (((low ^ self.vgpr_bits) & self.upper_bits) + self.addend) & !self.upper_bits != 0
    }
}

/// What the first nine bits of an instruction tell.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub sources: Sources,
    pub first_slot: u16,
    pub opcode_mask: u16,
    pub opcode_shift: u8,
    /// The length without a trailer.
    pub dwords: u8,
}

impl Lookup {
    pub(super) const NONE: Lookup = Lookup {
        sources: Sources::new(0),
        first_slot: 0,
        opcode_mask: 0,
        opcode_shift: 0,
        dwords: 1,
    };

    /// `shifted` has the opcode at the bottom.
    pub(super) fn slot(&self, shifted: u32) -> u16 {
        SLOTS[(usize::from(self.first_slot) + usize::from(shifted as u16 & self.opcode_mask))
            % SLOTS.len()]
    }
}

pub struct Format {
    pub lookup: Lookup,
    pub opcode: Bits,
    /// The longest literal that a source may ask for.
    pub literal_dwords: u8,
    pub partner: Option<Family>,
}

impl Format {
    pub(super) fn op(&self, encoding: u128) -> Op {
        Op(self.lookup.slot((encoding >> self.opcode.low) as u32) & !IRREGULAR)
    }
}

impl Family {
    pub(super) fn format(self) -> &'static Format {
        &FORMATS[self as usize]
    }
}
