//! Instructions as text, in LLVM's syntax with true 16-bit registers.

use super::operand::code;
use super::sign_extend_24;
use super::{Family, Field, HwReg, Inst, Kind, Modifier, ModifierInfo, Op, OpInfo};
use super::{Operand, OperandInfo, Sgpr, Style, words_of};
use std::fmt::{self, Debug, Display, Formatter};

impl Debug for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{self} ; {:08x?}", self.words())
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.op() == Op::UNKNOWN {
            return write!(f, ".long {:#010x}", self.words[0]);
        }
        self.print_half(self.info(), f)?;
        if let Some(partner) = self.partner() {
            f.write_str(" :: ")?;
            self.print_half(partner.info(), f)?;
        }
        self.dpp_code().map_or(Ok(()), |code| print_dpp(code, self.trailer(0), f))
    }
}

impl Inst {
    fn print_half(&self, info: &OpInfo, f: &mut Formatter) -> fmt::Result {
        let stem = info.mnemonic.trim_end_matches("_e32").trim_end_matches("_e64");
        match info.family {
            _ if !self.has_dpp() => f.write_str(info.mnemonic),
            Family::Vopc => f.write_str(stem),
            Family::Vop3 | Family::Vop3p => write!(f, "{stem}_e64_dpp"),
            _ => write!(f, "{stem}_dpp"),
        }?;
        // A scalar load with no offset register shows its immediate offset in that place.
        let offset_only = info.modifier(Modifier::Offset).is_some()
            && info.family == Family::Smem
            && self.operand(Field::Soffset).sgpr() == Some(Sgpr::NULL);

        let mut separator = " ";
        for operand in info.operands {
            let value = self.read(operand);
            let is_null = value.sgpr() == Some(Sgpr::NULL);
            let text = match (value, operand.absent) {
                (Operand::Absent, text) => text.unwrap_or_default().into(),
                (_, Some(text)) if is_null && self.op() != Op::TENSOR_SAVE => text.into(),
                (Operand::Imm(0), _) if self.op() == Op::S_ENDPGM => String::new(),
                _ if offset_only && operand.field == Field::Soffset => {
                    signed_hex(self.modifier(Modifier::Offset))
                }
                _ => self.operand_text(operand, value),
            };
            if !text.is_empty() {
                write!(f, "{separator}{text}")?;
                separator = ", ";
            }
        }
        for modifier in info.modifiers {
            let value = modifier.bits.gather(&self.words);
            let shown = match modifier.style {
                Style::List => value != modifier.bits.gather(&words_of(info.template)),
                Style::SignedHex => !offset_only,
                _ => value != 0,
            };
            if shown {
                write!(f, " {}", self.modifier_text(modifier, value))?;
            }
        }
        Ok(())
    }

    fn operand_text(&self, info: &OperandInfo, value: Operand) -> String {
        let is_short = matches!(self.info().family, Family::Vop1 | Family::Vop2 | Family::Vopc);
        let mut text = match (value, info.kind) {
            (Operand::Imm(_), Kind::Hwreg) => self.hwreg().map_or(String::new(), hwreg_text),
            (Operand::Imm(offset), _) if info.field == Field::Offset => signed_hex(offset),
            (Operand::Imm(number @ ..=64), Kind::Imm) | (Operand::Imm(number), Kind::Label) => {
                number.to_string()
            }
            (Operand::Literal(small @ ..=64), _) if self.op() == Op::S_SETREG_IMM32_B32 => {
                small.to_string()
            }
            (Operand::Literal(literal), Kind::Literal) => format!("{literal:#x}"),
            (Operand::Literal(literal), _) if info.half.is_some() => {
                Operand::Literal(literal & 0xffff).to_string()
            }
            _ => value.to_string(),
        };
        let (mut neg, mut abs, mut half) = (info.neg, info.abs, info.half);
        if is_short && info.field == Field::Src0 && self.has_dpp() {
            half = half.map(|_| 39);
        }
        if is_short && self.dpp_code() == Some(code::DPP16) {
            match info.field {
                Field::Src0 => (neg, abs) = (Some(52), Some(53)),
                Field::Src1 => (neg, abs) = (Some(54), Some(55)),
                _ => {}
            }
        }
        if half.is_some() && matches!(value, Operand::Vector { .. }) {
            text += if self.bit(half) { ".h" } else { ".l" };
        }
        let is_number = value.is_inline_constant() || matches!(value, Operand::Literal(_));
        match (self.bit(neg), self.bit(abs)) {
            (true, true) => format!("-|{text}|"),
            (true, false) if is_number => format!("neg({text})"),
            (true, false) => format!("-{text}"),
            (false, true) => format!("|{text}|"),
            (false, false) => text,
        }
    }

    fn modifier_text(&self, modifier: &ModifierInfo, value: u32) -> String {
        const SCOPE_SYS: u32 = 3;
        let name = modifier.name;
        let text_in =
            |texts: &[&'static str]| texts.get(value as usize).copied().filter(|t| !t.is_empty());
        match modifier.style {
            Style::Flag => name.into(),
            Style::Number => format!("{name}:{value}"),
            Style::Hex if value <= 10 => format!("{name}:{value}"),
            Style::Hex => format!("{name}:{value:#x}"),
            Style::Signed => format!("{name}:{}", sign_extend_24(value)),
            Style::SignedHex => format!("{name}:{}", signed_hex(value)),
            Style::List => format!("{name}:{}", list(value, 1, modifier.bits.count())),
            Style::Words(texts) => text_in(texts).unwrap_or_default().into(),
            Style::Names(texts) => match text_in(texts) {
                Some("TH_LOAD_LU") if self.modifier(Modifier::Scope) == SCOPE_SYS => {
                    "th:TH_LOAD_BYPASS".into()
                }
                Some("TH_STORE_WB") if self.modifier(Modifier::Scope) == SCOPE_SYS => {
                    "th:TH_STORE_BYPASS".into()
                }
                Some(text) => format!("{name}:{text}"),
                None => format!("{name}:{value}"),
            },
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut registers = |file: &str, first: u8, count: u8| match count {
            1 => write!(f, "{file}{first}"),
            _ => write!(f, "{file}[{first}:{}]", u32::from(first) + u32::from(count) - 1),
        };
        match *self {
            Operand::Vector { number, count } => registers("v", number, count),
            Operand::Scalar { first: Sgpr(first @ ..106), count } => registers("s", first, count),
            Operand::Scalar { first: Sgpr(first @ 108..124), count } => {
                registers("ttmp", first - 108, count)
            }
            Operand::Scalar { first, count } => f.write_str(match (first.0, count) {
                (106, 1) => "vcc_lo",
                (106, _) => "vcc",
                (107, _) => "vcc_hi",
                (124, _) => "null",
                (125, _) => "m0",
                (126, 1) => "exec_lo",
                (126, _) => "exec",
                _ => "exec_hi",
            }),
            Operand::Int(value) => write!(f, "{value}"),
            Operand::Special(code) => match special_name(code) {
                Some(name) => f.write_str(name),
                None => write!(f, "src_{code}"),
            },
            // Without the wrapper an assembler would choose a shorter encoding.
            Operand::Literal(value) if Operand::constant(value) != *self => {
                write!(f, "lit({value:#x})")
            }
            Operand::Literal64(value) if value >> 31 == 0 => write!(f, "lit64({value:#x})"),
            Operand::Literal(value) | Operand::Imm(value) => write!(f, "{value:#x}"),
            Operand::Literal64(value) => write!(f, "{value:#x}"),
            Operand::Absent => f.write_str("off"),
        }
    }
}

fn special_name(code: u8) -> Option<&'static str> {
    const APERTURES: [&str; 4] =
        ["src_shared_base", "src_shared_limit", "src_private_base", "src_private_limit"];
    const FLOATS: [&str; 9] =
        ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
    Some(match code {
        230 => "src_flat_scratch_base_lo",
        231 => "src_flat_scratch_base_hi",
        235..=238 => APERTURES[usize::from(code - 235)],
        240..=248 => FLOATS[usize::from(code - 240)],
        253 => "src_scc",
        _ => return None,
    })
}

fn hwreg_text(HwReg { id, offset, size }: HwReg) -> String {
    let name = match id {
        HwReg::MODE => "HW_REG_WAVE_MODE".into(),
        HwReg::STATUS => "HW_REG_WAVE_STATUS".into(),
        HwReg::SCHED_MODE => "HW_REG_WAVE_SCHED_MODE".into(),
        HwReg::IB_STS2 => "HW_REG_IB_STS2".into(),
        _ => id.to_string(),
    };
    match (offset, size) {
        (0, 32) => format!("hwreg({name})"),
        _ => format!("hwreg({name}, {offset}, {size})"),
    }
}

fn signed_hex(value: u32) -> String {
    let value = sign_extend_24(value);
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

/// `[a,b,c]`, from `count` numbers of `width` bits each.
fn list(packed: u32, width: usize, count: usize) -> String {
    let items =
        (0..count).map(|index| (packed >> (index * width) & ((1 << width) - 1)).to_string());
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

fn print_dpp(source: u32, controls: u32, f: &mut Formatter) -> fmt::Result {
    if source != code::DPP16 {
        let fetch_inactive = if source == code::DPP8 { "" } else { " fi:1" };
        return write!(f, " dpp8:{}{fetch_inactive}", list(controls >> 8, 3, 8));
    }
    let (pattern, amount) = (controls >> 8 & 0x1ff, controls >> 8 & 15);
    match pattern {
        ..=0xff => write!(f, " quad_perm:{}", list(pattern, 2, 4)),
        0x101..=0x10f => write!(f, " row_shl:{amount}"),
        0x111..=0x11f => write!(f, " row_shr:{amount}"),
        0x121..=0x12f => write!(f, " row_ror:{amount}"),
        0x140 => write!(f, " row_mirror"),
        0x141 => write!(f, " row_half_mirror"),
        0x150..=0x15f => write!(f, " row_share:{amount}"),
        0x160..=0x16f => write!(f, " row_xmask:{amount}"),
        _ => write!(f, " dpp_ctrl:{pattern:#x}"),
    }?;
    write!(f, " row_mask:{:#x} bank_mask:{:#x}", controls >> 28, controls >> 24 & 15)?;
    for (bit, text) in [(19, " bound_ctrl:1"), (18, " fi:1")] {
        if controls >> bit & 1 == 1 {
            f.write_str(text)?;
        }
    }
    Ok(())
}
