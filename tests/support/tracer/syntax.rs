//! Reads a line of `llvm-objdump`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The first register, and how many. VCC, M0 and EXEC have their selectors' numbers.
    Sgprs(usize, usize),
    /// The first register within its bank, and how many.
    Vgprs(usize, usize),
    /// Half a VGPR, or one with a source modifier. The tracer does not follow its value.
    PartOfVgpr(usize),
    Constant(u64),
    /// The register's id, the first bit, and how many bits.
    Hardware(u32, u32, u32),
    /// `off`, `null`, and whatever else has no value here.
    Other,
}

pub const VCC: usize = 106;
pub const M0: usize = 125;
pub const EXEC: usize = 126;
pub const MODE: u32 = 1;

#[derive(Debug)]
pub struct Instruction {
    /// With no suffix for its encoding.
    pub name: String,
    pub operands: Vec<Operand>,
    modifiers: Vec<String>,
    /// The Y half of a dual instruction.
    pub partner: Option<Box<Instruction>>,
    pub size: u64,
}

impl Instruction {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|it| it == modifier)
    }

    pub fn has_modifiers(&self) -> bool {
        !self.modifiers.is_empty()
    }

    /// The N of `key:N`, or 0.
    pub fn value_of(&self, key: &str) -> u64 {
        let value = |it: &String| integer(it.strip_prefix(key)?.strip_prefix(':')?);
        self.modifiers.iter().find_map(value).unwrap_or(0)
    }
}

/// An instruction's address, its text, and its words in hexadecimal; `None` for any other line.
pub fn columns(line: &str) -> Option<(u64, &str, &str)> {
    let (text, comment) = line.strip_prefix('\t')?.rsplit_once('/')?;
    let (address, words) = comment.split_once(':')?;
    Some((u64::from_str_radix(address.trim(), 16).ok()?, text.strip_suffix('/')?, words))
}

pub fn parse(text: &str, words: &str) -> Option<Instruction> {
    let words: Vec<_> =
        words.split_whitespace().map_while(|it| u32::from_str_radix(it, 16).ok()).collect();
    let (first, size) = (*words.first()?, 4 * words.len() as u64);
    let mut parsed = match text.starts_with(".long") {
        // LLVM 22 cannot read two valid things: a scale prefix whose unused source is not v0,
        true if first >> 16 == 0xcc35 => instruction("v_nop", 8)?,
        // and a 64-bit move from src_flat_scratch_base_hi.
        true if first & 0xff80_ffff == 0xbe80_01e7 => {
            let pair = first >> 16 & 0x7f;
            instruction(&format!("s_mov_b64 s[{pair}:{}], base", pair + 1), 4)?
        }
        _ => instruction(text, size)?,
    };
    // A branch's distance may be shown as a label.
    if ["s_branch", "s_cbranch_", "s_call_"].iter().any(|start| text.starts_with(start)) {
        *parsed.operands.last_mut()? = Operand::Constant((first & 0xffff).into());
    }
    Some(parsed)
}

fn instruction(text: &str, size: u64) -> Option<Instruction> {
    if let Some((x, y)) = text.split_once(" :: ") {
        let half = |text: &str| instruction(&text.replace("v_dual_", "v_"), size);
        return Some(Instruction { partner: Some(half(y)?.into()), ..half(x)? });
    }
    // Only the commas of `hwreg(...)` part no operands.
    let text = match text.split_once("hwreg(").and_then(|(a, b)| Some((a, b.split_once(')')?))) {
        Some((before, (inside, after))) => format!("{before}@{}{after}", inside.replace(", ", "@")),
        None => text.to_owned(),
    };
    let mut words = text.split([' ', ',']).filter(|it| !it.is_empty() && !it.starts_with("/*"));
    let name = words.next()?.trim_end_matches("_e32").trim_end_matches("_e64").to_owned();
    let is_modifier = |word: &&str| {
        ["clamp", "scale_offset"].contains(word)
            || word.split('[').next().is_some_and(|start| start.contains(':'))
    };
    let (modifiers, operands): (Vec<_>, Vec<_>) = words.partition(is_modifier);
    Some(Instruction {
        name,
        operands: operands.into_iter().map(|it| operand(it).unwrap_or(Operand::Other)).collect(),
        modifiers: modifiers.into_iter().map(Into::into).collect(),
        partner: None,
        size,
    })
}

fn operand(word: &str) -> Option<Operand> {
    let range = |text: &str| match text.trim_matches(['[', ']']).split_once(':') {
        Some((first, last)) => {
            let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
            Some((first, last - first + 1))
        }
        None => Some((text.parse().ok()?, 1)),
    };
    Some(match word {
        "vcc" => Operand::Sgprs(VCC, 2),
        "vcc_lo" => Operand::Sgprs(VCC, 1),
        "vcc_hi" => Operand::Sgprs(VCC + 1, 1),
        "m0" => Operand::Sgprs(M0, 1),
        "exec" => Operand::Sgprs(EXEC, 2),
        "exec_lo" => Operand::Sgprs(EXEC, 1),
        _ if word.starts_with('@') => {
            let mut parts = word[1..].split('@');
            let id = if parts.next()?.ends_with("WAVE_MODE") { MODE } else { 0 };
            let mut next = |default| parts.next().map_or(Some(default), |it| it.parse().ok());
            Operand::Hardware(id, next(0)?, next(32)?)
        }
        _ if word.starts_with('s') => range(&word[1..]).map(|(at, n)| Operand::Sgprs(at, n))?,
        _ if word.starts_with('v') => match word[1..].split_once('.') {
            Some((whole, _)) => Operand::PartOfVgpr(whole.parse().ok()?),
            None => range(&word[1..]).map(|(at, n)| Operand::Vgprs(at, n))?,
        },
        _ => Operand::Constant(
            integer(word).or(word.parse().ok().map(|it| f32::to_bits(it).into()))?,
        ),
    })
}

pub fn integer(text: &str) -> Option<u64> {
    let text = text.trim_start_matches("lit64(").trim_start_matches("lit(").trim_end_matches(')');
    match text.split_once("0x") {
        Some(("-", digits)) => u64::from_str_radix(digits, 16).ok().map(u64::wrapping_neg),
        Some((_, digits)) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse::<i64>().ok().map(|value| value as u64),
    }
}
