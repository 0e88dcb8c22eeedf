//! `isa/families.txt`: the instruction formats.

use super::syntax::{Bits, Line, for_each_line};
use anyhow::{Context, Result, bail};

#[derive(Clone, Default)]
pub struct Family {
    pub name: String,
    /// Binary digits, from bit 31 down.
    pub prefix: String,
    pub dwords: u8,
    pub opcode: Bits,
    pub class: String,
    pub trailer: Option<String>,
    /// `x` or `y`, in a dual instruction.
    pub half: Option<String>,
    /// Other bits with which LLVM may decode an opcode.
    pub fillers: Vec<u128>,
    pub fields: Vec<Field>,
    pub selectors: Vec<Selector>,
    pub modifiers: Vec<Modifier>,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub bits: Bits,
    pub kind: String,
    pub bank: Option<String>,
    /// The text that stands for the operand when it is null or has no width.
    pub absent: Option<String>,
    /// The opcodes that have this field; empty means all.
    pub only: Vec<u32>,
}

/// Bits that choose an operand's width.
#[derive(Clone)]
pub struct Selector {
    pub name: String,
    pub bits: Bits,
    /// If set, the selector is 0 when the bits hold this value and 1 otherwise.
    pub not: Option<u32>,
}

#[derive(Clone)]
pub struct Modifier {
    /// The printed name, then a dot and a tag where the family has several layouts of it.
    pub id: String,
    pub bits: Bits,
    pub style: String,
    pub texts: Vec<String>,
}

impl Modifier {
    pub fn name(&self) -> &str {
        self.id.split('.').next().unwrap_or_default()
    }
}

impl Family {
    pub fn prefix_bits(&self) -> u128 {
        let digits = self.prefix.bytes().fold(0, |bits, digit| bits << 1 | u128::from(digit & 1));
        digits << (32 - self.prefix.len())
    }

    pub fn prefix_mask(&self) -> u128 {
        u128::from(u32::MAX << (32 - self.prefix.len()))
    }

    pub fn matches(&self, encoding: u128) -> bool {
        encoding & self.prefix_mask() == self.prefix_bits()
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

pub fn parse(text: &str) -> Result<Vec<Family>> {
    let mut families = Vec::new();
    for_each_line(text, |line| {
        if line.word(0)? == "family" {
            families.push(heading(&line, &families)?);
            return Ok(());
        }
        member(&line, families.last_mut().context("no family is open")?)
    })?;
    Ok(families)
}

fn heading(line: &Line, earlier: &[Family]) -> Result<Family> {
    line.allow_only(&["prefix", "like", "dwords", "opcode", "class", "trailer", "half", "try"])?;
    let need = |key| line.get(key).with_context(|| format!("`{key}` is missing"));
    let mut family = match line.get("like") {
        Some(name) => earlier.iter().find(|f| f.name == name).context("unknown family")?.clone(),
        None => Family {
            dwords: need("dwords")?.parse()?,
            opcode: Bits::parse(need("opcode")?)?,
            class: need("class")?.into(),
            trailer: line.get("trailer").map(Into::into),
            half: line.get("half").map(Into::into),
            ..Family::default()
        },
    };
    family.name = line.word(1)?.into();
    family.prefix = need("prefix")?.into();
    if line.get("try").is_some() {
        family.fillers = line.numbers("try")?;
    }
    Ok(family)
}

fn member(line: &Line, family: &mut Family) -> Result<()> {
    let (name, bits) = (line.word(1)?.to_owned(), Bits::parse(line.word(2)?)?);
    match line.word(0)? {
        "field" => {
            line.allow_only(&["bank", "absent", "only"])?;
            family.fields.retain(|inherited| inherited.name != name);
            family.fields.push(Field {
                name,
                bits,
                kind: line.word(3)?.into(),
                bank: line.get("bank").map(Into::into),
                absent: line.get("absent").map(Into::into),
                only: line.numbers("only")?,
            });
        }
        "selector" => {
            line.allow_only(&["not"])?;
            family.selectors.push(Selector { name, bits, not: line.number("not")? });
        }
        "modifier" => {
            line.allow_only(&["names", "words"])?;
            let style = line.settings.first().map_or_else(|| line.word(3), |(key, _)| Ok(key))?;
            let texts = line.list(style);
            family.modifiers.push(Modifier { id: name, bits, style: style.into(), texts });
        }
        other => bail!("unknown keyword `{other}`"),
    }
    Ok(())
}
