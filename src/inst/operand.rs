//! Operand values, and reading them out of an instruction.

use super::tables::OPS;
use super::{Field, Flow, INDEXES_SGPRS, Inst, Kind, Op, OperandInfo, Width};

/// Source codes that are neither registers nor constants.
pub(super) mod code {
    pub const SCRATCH_BASE_LO: u32 = 230;
    pub const SCRATCH_BASE_HI: u32 = 231;
    pub const DPP8: u32 = 233;
    pub const DPP8_FETCH_INACTIVE: u32 = 234;
    pub const DPP16: u32 = 250;
    pub const SCC: u32 = 253;
    pub const LITERAL64: u32 = 254;
    pub const LITERAL: u32 = 255;
    pub const FIRST_VGPR: u32 = 256;
}

/// For each opcode, the bit of each source that tells a VGPR. All bits, which no instruction has, if
/// some operand cannot be one.
static VGPR_BITS: [u128; Op::COUNT] = {
    let (mut all, mut op) = ([0; Op::COUNT], 0);
    while op < Op::COUNT {
        let mut operands = OPS[op].operands;
        while let [operand, rest @ ..] = operands {
            all[op] |= match operand.kind {
                Kind::Any | Kind::Vector | Kind::VectorOrConstant if operand.bits.count == 9 => {
                    1 << (operand.bits.low + 8)
                }
                Kind::Vgpr | Kind::DualVgpr | Kind::Literal => 0,
                Kind::Imm | Kind::Hex | Kind::Label | Kind::Hwreg => 0,
                _ => u128::MAX,
            };
            operands = rest;
        }
        op += 1;
    }
    all
};

/// For each opcode, whether it may change a scalar register or SCC.
static WRITES_SCALARS: [bool; Op::COUNT] = {
    let (mut all, mut op) = ([false; Op::COUNT], 0);
    while op < Op::COUNT {
        let (info, mut operands) = (&OPS[op], OPS[op].operands);
        all[op] = info.writes | info.may_write != 0 || info.flags & INDEXES_SGPRS != 0;
        while let [operand, rest @ ..] = operands {
            all[op] |=
                operand.access.writes() && !matches!(operand.kind, Kind::Vgpr | Kind::DualVgpr);
            operands = rest;
        }
        op += 1;
    }
    all
};

/// A scalar register by its 7-bit code: s0 to s105, VCC, the trap temporaries, null, M0 or EXEC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sgpr(pub u8);

impl Sgpr {
    pub const VCC: Sgpr = Sgpr(106);
    pub const NULL: Sgpr = Sgpr(124);
    pub const M0: Sgpr = Sgpr(125);
    pub const EXEC: Sgpr = Sgpr(126);

    pub fn next(self) -> Sgpr {
        Sgpr(self.0 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// VGPRs as encoded; which ones they are depends on the bank mode.
    Vector {
        number: u8,
        count: u8,
    },
    Scalar {
        first: Sgpr,
        count: u8,
    },
    /// An inline integer, -16 to 64.
    Int(i8),
    /// An inline float or a hardware value, by its source code.
    Special(u8),
    Literal(u32),
    Literal64(u64),
    /// A number in a field of its own.
    Imm(u32),
    Absent,
}

impl Operand {
    pub const SCRATCH_BASE_LO: Operand = Operand::Special(code::SCRATCH_BASE_LO as u8);
    pub const SCRATCH_BASE_HI: Operand = Operand::Special(code::SCRATCH_BASE_HI as u8);
    pub const SCC: Operand = Operand::Special(code::SCC as u8);

    /// The shortest encoding of a 32-bit integer.
    pub fn constant(value: u32) -> Operand {
        match value as i32 {
            small @ -16..=64 => Operand::Int(small as i8),
            _ => Operand::Literal(value),
        }
    }

    /// The value of a constant in a 32-bit integer operand.
    pub fn as_u32(self) -> Option<u32> {
        match self {
            Operand::Int(value) => Some(i32::from(value) as u32),
            Operand::Literal(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_inline_constant(self) -> bool {
        matches!(self, Operand::Int(_) | Operand::Special(240..=248))
    }

    pub fn sgpr(self) -> Option<Sgpr> {
        match self {
            Operand::Scalar { first, .. } => Some(first),
            _ => None,
        }
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Operand::constant(value as u32)
    }
}

impl From<Sgpr> for Operand {
    fn from(first: Sgpr) -> Self {
        Operand::Scalar { first, count: 1 }
    }
}

/// The bits of a hardware register that `s_getreg` or `s_setreg` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HwReg {
    pub id: u8,
    pub offset: u8,
    pub size: u8,
}

impl HwReg {
    pub const MODE: u8 = 1;
    pub const STATUS: u8 = 2;
    pub const STATE_PRIV: u8 = 4;
    pub const SCHED_MODE: u8 = 26;
    pub const IB_STS2: u8 = 28;
    /// Whether several memory operations may be replayed together. LLVM sets it as a kernel starts.
    pub const REPLAY_MODE: HwReg = HwReg { id: Self::MODE, offset: 25, size: 1 };
    /// Whether a result too large for a narrow float becomes its largest value.
    pub const FP16_OVERFLOW: HwReg = HwReg { id: Self::MODE, offset: 23, size: 1 };

    /// Whether these are bits of MODE that hold all the banks, in their own position.
    pub fn holds_banks(self) -> bool {
        matches!(self, HwReg { id: Self::MODE, offset: 0, size: 20.. })
    }

    fn from_immediate(bits: u32) -> Self {
        Self {
            id: (bits & 63) as u8,
            offset: (bits >> 6 & 31) as u8,
            size: (bits >> 11 & 31) as u8 + 1,
        }
    }
}

impl From<HwReg> for Operand {
    fn from(HwReg { id, offset, size }: HwReg) -> Self {
        Operand::Imm(u32::from(id) | u32::from(offset) << 6 | u32::from(size - 1) << 11)
    }
}

impl Inst {
    /// Every operand in printed order, both halves of a dual instruction included.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = (&'static OperandInfo, Operand)> {
        let second = self.partner().map_or(&[][..], |op| op.info().operands);
        self.info().operands.iter().chain(second).map(|info| (info, self.read(info)))
    }

    /// Calls `visit` with each operand that is a VGPR. The analyses go through every instruction of
    /// a unit, so this passes over the others without reading them.
    #[inline(always)]
    pub fn visit_vgprs(&self, mut visit: impl FnMut(&'static OperandInfo, Operand)) {
        self.visit_infos(|info| {
            let read = || {
                let may_be_one = matches!(info.kind, Kind::Vgpr | Kind::DualVgpr)
                    || (info.kind.is_source() && self.get(info.bits) >= code::DPP8);
                may_be_one.then(|| self.read(info))
            };
            if let Some(value @ Operand::Vector { .. }) = self.plain_vgprs(info).or_else(read) {
                visit(info, value);
            }
        })
    }

    /// The same for scalar registers and SCC.
    #[inline(always)]
    pub fn visit_scalars(&self, mut visit: impl FnMut(&'static OperandInfo, Operand)) {
        self.visit_infos(|info| {
            let is_candidate = match info.kind {
                Kind::Sgpr | Kind::SgprPair | Kind::Vcc => true,
                kind => kind.is_source() && matches!(self.get(info.bits), ..128 | code::SCC),
            };
            if is_candidate
                && let value @ (Operand::Scalar { .. } | Operand::SCC) = self.read_inline(info)
            {
                visit(info, value);
            }
        })
    }

    /// False for most vector instructions, whatever their operands.
    #[inline(always)]
    pub fn may_write_scalars(&self) -> bool {
        WRITES_SCALARS[self.op().index()]
    }

    /// Tests all sources at once for a VGPR or a small integer, as most instructions have.
    #[inline(always)]
    pub(super) fn plainly_names_no_scalar(&self) -> bool {
        let partner = self.partner().map_or(0, |op| VGPR_BITS[op.index()]);
        let (wanted, bits) = (VGPR_BITS[self.op().index()] | partner, self.bits());
        (bits | bits << 1 & !(bits << 2)) & wanted == wanted
    }

    #[inline(always)]
    fn visit_infos(&self, mut visit: impl FnMut(&'static OperandInfo)) {
        let (mut half, mut partner) = (self.info().operands, self.partner());
        loop {
            for info in half {
                visit(info);
            }
            let Some(op) = partner.take() else { return };
            half = op.info().operands;
        }
    }

    pub fn operand(&self, field: Field) -> Operand {
        self.info().operand(field).map_or(Operand::Absent, |info| self.read(info))
    }

    /// The 16-bit immediate of a SOPP or SOPK instruction.
    pub fn simm16(&self) -> u16 {
        self.words[0] as u16
    }

    pub fn hwreg(&self) -> Option<HwReg> {
        let names_one =
            matches!(self.op(), Op::S_GETREG_B32 | Op::S_SETREG_B32 | Op::S_SETREG_IMM32_B32);
        names_one.then(|| HwReg::from_immediate(self.simm16().into()))
    }

    pub fn writes_mode(&self) -> bool {
        self.op() != Op::S_GETREG_B32 && self.hwreg().is_some_and(|bits| bits.id == HwReg::MODE)
    }

    pub fn is_v_nop(&self) -> bool {
        matches!(self.op(), Op::V_NOP | Op::V_NOP_VOP3)
    }

    /// How far a branch, a direct call or a constant `s_add_pc_i64` leads, from its own end.
    #[inline]
    pub fn distance(&self) -> Option<i64> {
        match self.info().flow {
            Flow::Branch | Flow::BranchIf | Flow::Call => Some(4 * i64::from(self.simm16() as i16)),
            Flow::JumpBy => match self.operand(Field::Src0) {
                Operand::Literal64(bits) => Some(bits as i64),
                // The operand is signed, so the hardware sign-extends a short literal.
                short => Some(i64::from(short.as_u32()? as i32)),
            },
            _ => None,
        }
    }

    /// Whether the first source comes from other lanes, and some lanes may go unwritten.
    pub fn has_dpp(&self) -> bool {
        self.dpp_code().is_some()
    }

    pub(super) fn dpp_code(&self) -> Option<u32> {
        let info = self.info();
        if info.flags & super::DPP == 0 || self.shape.dwords() == info.family.format().lookup.dwords
        {
            return None;
        }
        let source = self.get(info.operand(Field::Src0)?.bits);
        matches!(source, code::DPP8 | code::DPP8_FETCH_INACTIVE | code::DPP16).then_some(source)
    }

    /// An operand's size in dwords, whatever it holds.
    #[inline]
    pub fn width(&self, info: &OperandInfo) -> u8 {
        match info.width {
            Width::Fixed(count) => count,
            Width::Selected(selector) => {
                let value = selector.bits.gather(&self.words);
                selector.widths[selector.not.map_or(value, |not| u32::from(value != not)) as usize]
            }
        }
    }

    /// Most operands are these, and take much less work than [`Inst::read_inline`].
    #[inline(always)]
    pub fn plain_vgprs(&self, info: &OperandInfo) -> Option<Operand> {
        let value = self.get(info.bits);
        let count = if info.first_vgpr != u16::MAX && value >= info.first_vgpr.into() {
            self.width(info)
        } else {
            0
        };
        (count != 0).then_some(Operand::Vector { number: value as u8, count })
    }

    #[inline(never)]
    pub fn read(&self, info: &OperandInfo) -> Operand {
        self.read_inline(info)
    }

    /// `info` must be one of this instruction's.
    #[inline(always)]
    pub fn read_inline(&self, info: &OperandInfo) -> Operand {
        let (value, count) = (self.get(info.bits), self.width(info));
        let scalar = |code: u32| Operand::Scalar { first: Sgpr(code as u8 & 127), count };
        // The short encodings spend the top bit of a 16-bit VGPR's number on the half.
        let number_mask = if info.half == Some(info.bits.low + 7) { 127 } else { 255 };
        let vector = |number: u32| Operand::Vector { number: number as u8 & number_mask, count };
        let literal64 =
            || Operand::Literal64(u64::from(self.trailer(1)) << 32 | u64::from(self.trailer(0)));
        match info.kind {
            _ if count == 0 => Operand::Absent,
            Kind::Vgpr => vector(value),
            Kind::DualVgpr => vector(value * 2 + u32::from(!self.bit(Some(56)))),
            Kind::Sgpr if value < 128 => scalar(value),
            Kind::Sgpr => Operand::Special(value as u8),
            Kind::SgprPair => scalar(value * 2),
            Kind::Vcc => Sgpr::VCC.into(),
            Kind::Literal if count == 2 => literal64(),
            Kind::Literal => Operand::Literal(self.trailer(0)),
            Kind::Imm | Kind::Hex | Kind::Label | Kind::Hwreg => Operand::Imm(value),
            Kind::Any | Kind::Scalar | Kind::Vector | Kind::VectorOrConstant => match value {
                0..128 => scalar(value),
                128..=192 => Operand::Int((value - 128) as i8),
                193..=208 => Operand::Int((192 - value as i32) as i8),
                code::DPP8 | code::DPP8_FETCH_INACTIVE | code::DPP16 => vector(self.trailer(0)),
                code::LITERAL64 => literal64(),
                code::LITERAL => Operand::Literal(self.trailer(0)),
                code::FIRST_VGPR.. => vector(value),
                _ => Operand::Special(value as u8),
            },
        }
    }
}

/// The value of a memory instruction's signed offset field.
pub fn sign_extend_24(field: u32) -> i32 {
    (field << 8) as i32 >> 8
}
