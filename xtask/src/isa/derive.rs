//! Learns each opcode's shape by decoding a sample with LLVM and then flipping its bits.

use super::family::{Family, Field, Modifier};
use super::opcode::{Opcode, Operand};
use super::oracle::{Answer, Oracle};
use anyhow::{Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const FIRST_VGPR: u32 = 256;
const NULL: u32 = 124;
const M0: u32 = 125;
const EXEC: u32 = 126;
const DPP16: u32 = 250;

pub fn all(families: &[Family], oracle: &mut Oracle) -> Result<Vec<Opcode>> {
    let (mut opcodes, mut problems) = (Vec::new(), Vec::new());
    for family in families {
        for number in 0..1 << family.opcode.0.len() {
            let bare = family.opcode.set(family.prefix_bits(), number);
            let shadows = |other: &Family| {
                other.prefix.len() > family.prefix.len() && other.dwords < 4 && other.matches(bare)
            };
            if families.iter().any(shadows) {
                continue;
            }
            let fields =
                family.fields.iter().filter(|f| f.only.is_empty() || f.only.contains(&number));
            let fields: Vec<_> = fields.collect();
            if let Some((encoding, answer)) = richest_sample(family, &fields, bare, oracle)? {
                let mut sample = Sample { family, fields, encoding, answer, oracle };
                match sample.describe(number) {
                    Ok(opcode) => opcodes.push(opcode),
                    Err(error) => problems.push(format!("{}: {error}", sample.answer.mnemonic)),
                }
            }
        }
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(opcodes)
}

/// Values to try in a field, best first. Each field gets registers of its own.
fn fillings(field: &Field, index: usize) -> Vec<u32> {
    let register = 16 * (index as u32 + 1);
    match field.kind.as_str() {
        "any" => vec![FIRST_VGPR + register, register, 0],
        "scalar" => vec![register, M0, 0],
        "sgpr_pair" | "dual_vgpr" => vec![register / 2, 0],
        "sgpr" => vec![register, NULL, 0],
        // The VOP3 form of `v_cmpx` has EXEC in its destination field.
        "vgpr" if index == 0 => vec![register, 0, EXEC],
        _ => vec![register, 0],
    }
}

/// The encoding of this opcode that shows the most operands and the fewest modifiers.
fn richest_sample(
    family: &Family,
    fields: &[&Field],
    bare: u128,
    oracle: &mut Oracle,
) -> Result<Option<(u128, Answer)>> {
    let mut candidates: Vec<_> = family.fillers.iter().map(|filler| bare | filler).collect();
    if family.half.is_none() {
        candidates.insert(0, bare);
    }
    for (index, field) in fields.iter().enumerate() {
        let fill = |base| fillings(field, index).into_iter().map(move |v| field.bits.set(base, v));
        candidates = candidates.into_iter().flat_map(fill).collect();
    }
    let answers = candidates.iter().zip(oracle.ask_all(family, &candidates)?);
    let valid = answers.filter_map(|(&encoding, answer)| Some((encoding, answer?)));
    Ok(valid.min_by_key(|(_, answer)| {
        let registers = answer.operands.iter().filter_map(|text| Registers::parse(text)).count();
        (Reverse((registers, answer.operands.len())), answer.modifiers.len())
    }))
}

/// A register operand's text, such as `v[16:19]`, taken apart.
#[derive(Clone, Copy)]
struct Registers {
    file: char,
    first: u32,
    count: u8,
}

impl Registers {
    fn parse(text: &str) -> Option<Self> {
        let file = text.chars().next().filter(|file| "sv".contains(*file))?;
        let numbers = text[1..].trim_end_matches(".l").trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        Some(Self { file, first, count: (last - first + 1) as u8 })
    }

    fn is_among(self, llvm_names: &[String]) -> bool {
        let first = format!("{}gpr{}", self.file, self.first);
        llvm_names.iter().any(|name| name.split('_').next() == Some(&first))
    }
}

struct Sample<'a> {
    family: &'a Family,
    fields: Vec<&'a Field>,
    encoding: u128,
    answer: Answer,
    oracle: &'a mut Oracle,
}

impl Sample<'_> {
    /// LLVM's answer for another encoding, if that is still this instruction.
    fn variant(&mut self, encoding: u128) -> Result<Option<Answer>> {
        let answer = self.oracle.ask(self.family, encoding)?;
        Ok(answer.filter(|answer| answer.mnemonic == self.answer.mnemonic))
    }

    fn describe(&mut self, number: u32) -> Result<Opcode> {
        let family = self.family;
        let identity = family.prefix_mask() | family.opcode.mask();
        let bits: Vec<_> = (0..32 * family.dwords).filter(|bit| identity >> bit & 1 == 0).collect();
        let flipped: Vec<_> = bits.iter().map(|bit| self.encoding ^ 1 << bit).collect();
        let flips: Vec<_> = (bits.into_iter().zip(self.oracle.ask_all(family, &flipped)?))
            .filter_map(|(bit, answer)| Some((bit, answer?)))
            .filter(|(_, answer)| answer.mnemonic == self.answer.mnemonic)
            .collect();
        let operands = (0..self.answer.operands.len()).map(|index| self.operand(index, &flips));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let modifiers = self.modifiers(&flips)?;

        let fields = operands.iter().filter_map(|operand| family.field(&operand.field));
        let mut own_bits = fields.fold(identity, |mask, field| mask | field.bits.mask());
        // A list's default need not be zero: `op_sel_hi` is all ones in packed arithmetic.
        for modifier in modifiers.iter().filter(|modifier| modifier.style != "list") {
            if self.variant(self.encoding & !modifier.bits.mask())?.is_some() {
                own_bits |= modifier.bits.mask();
            }
        }
        let in_family = u128::MAX >> (128 - 32 * u32::from(family.dwords));
        let is_dual = family.half.is_some();
        Ok(Opcode {
            family: family.name.clone(),
            number,
            mnemonic: self.answer.mnemonic.clone(),
            class: family.class.clone(),
            flow: self.answer.flow.clone(),
            reads: wave32_names(&self.answer.implicit_reads),
            writes: wave32_names(&self.answer.implicit_writes),
            may_write: Vec::new(),
            flags: self.has_dpp()?.then(|| "dpp".into()).into_iter().collect(),
            modifiers: modifiers.iter().map(|modifier| modifier.id.clone()).collect(),
            fill: if is_dual { 0 } else { self.answer.reencoded & in_family & !own_bits },
            operands,
        })
    }

    fn has_dpp(&mut self) -> Result<bool> {
        let Some(src0) = self.family.field("src0").filter(|field| field.kind == "any") else {
            return Ok(false);
        };
        // The second number turns the oracle's trailer into v16 with row_share:0.
        let dpp = (0x1234_5678 ^ 0xff01_5010_u128).checked_shl(32 * u32::from(self.family.dwords));
        let answer =
            self.oracle.ask(self.family, src0.bits.set(self.encoding, DPP16) | dpp.unwrap_or(0))?;
        Ok(answer.is_some_and(|answer| answer.modifiers.iter().any(|m| m.starts_with("row_mask"))))
    }

    fn operand(&mut self, index: usize, flips: &[(u8, Answer)]) -> Result<Operand> {
        let text = self.answer.operands[index].clone();
        let count = self.answer.operands.len();
        let bit_that_gives = |wanted: String| {
            flips.iter().find(|(_, flip)| flip.operands.get(index) == Some(&wanted)).map(|f| f.0)
        };
        let changes_it = |(_, flip): &&(u8, Answer)| {
            flip.operands.len() == count && flip.operands[index] != text
        };
        let registers = Registers::parse(&text);
        let field = self.fields.iter().copied().find(|field| match registers {
            Some(registers) => self.register_number(field) == registers.first,
            None => flips.iter().filter(changes_it).any(|(bit, _)| field.bits.0.contains(bit)),
        });
        let Some(field) = field else {
            return self.operand_without_field(&text);
        };
        let mut operand = Operand {
            field: field.name.clone(),
            access: "r".into(),
            kind: if text.starts_with("0x") { "hex" } else { "imm" }.into(),
            widths: vec![1],
            ..Operand::default()
        };
        let Some(registers) = registers else {
            return Ok(operand);
        };
        operand.kind = self.register_kind(field, registers)?;
        operand.bank = field.bank.clone().filter(|_| registers.file == 'v');
        operand.neg = bit_that_gives(format!("-{text}"));
        operand.abs = bit_that_gives(format!("|{text}|"));
        operand.half =
            text.strip_suffix(".l").and_then(|whole| bit_that_gives(format!("{whole}.h")));
        (operand.selector, operand.widths) = self.widths(field, registers)?;
        let read = registers.is_among(&self.answer.read);
        operand.access = match (read, registers.is_among(&self.answer.written)) {
            (true, true) => "rw",
            (true, false) => "r",
            (false, true) if text.ends_with(".l") => "part",
            (false, true) => "w",
            (false, false) => bail!("LLVM neither reads nor writes {text}"),
        }
        .into();
        Ok(operand)
    }

    fn register_number(&self, field: &Field) -> u32 {
        let value = field.bits.get(self.encoding) % FIRST_VGPR;
        if matches!(field.kind.as_str(), "sgpr_pair" | "dual_vgpr") { value * 2 } else { value }
    }

    fn operand_without_field(&self, text: &str) -> Result<Operand> {
        let (field, width) = match text {
            "vcc_lo" => ("vcc", 1),
            _ if text.contains("5678") => ("literal", 1 + u8::from(text.contains("567812345678"))),
            _ => bail!("no field encodes the operand {text}"),
        };
        // VCC's real access is among the implicit registers.
        let access = if field == "vcc" { "none" } else { "r" }.into();
        let (field, kind) = (field.into(), field.into());
        Ok(Operand { field, access, kind, widths: vec![width], ..Operand::default() })
    }

    /// Narrows the field's kind to what this opcode accepts there.
    fn register_kind(&mut self, field: &Field, registers: Registers) -> Result<String> {
        Ok(match (field.kind.as_str(), registers.file) {
            ("vgpr", 's') => "sgpr",
            ("any", 's') => "scalar",
            ("any", _) => {
                let sgpr = self.variant(field.bits.set(self.encoding, registers.first))?;
                let constant = self.variant(field.bits.set(self.encoding, 128))?;
                match (sgpr, constant) {
                    (Some(_), _) => "any",
                    (None, Some(_)) => "vector_or_constant",
                    (None, None) => "vector",
                }
            }
            (kind, _) => kind,
        }
        .into())
    }

    fn widths(&mut self, field: &Field, registers: Registers) -> Result<(Option<String>, Vec<u8>)> {
        for selector in &self.family.selectors {
            let values = match selector.not {
                Some(_) if selector.bits.mask() == field.bits.mask() => continue,
                Some(not) => vec![not, selector.bits.get(self.encoding)],
                None => (0..1 << selector.bits.0.len()).collect(),
            };
            let mut widths = Vec::new();
            for value in values {
                let variant = self.variant(selector.bits.set(self.encoding, value))?;
                widths.push(variant.map_or(registers.count, |variant| {
                    let mut all = variant.operands.iter().filter_map(|text| Registers::parse(text));
                    all.find(|other| other.first == registers.first).map_or(0, |same| same.count)
                }));
            }
            if widths.iter().any(|&width| width != registers.count) {
                return Ok((Some(selector.name.clone()), widths));
            }
        }
        Ok((None, vec![registers.count]))
    }

    /// The family's modifiers that account for what LLVM prints, all of which must be explained.
    fn modifiers(&self, flips: &[(u8, Answer)]) -> Result<Vec<Modifier>> {
        let mut sightings: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let flipped = flips.iter().map(|(bit, flip)| (self.encoding ^ 1 << bit, flip));
        for (encoding, answer) in flipped.chain([(self.encoding, &self.answer)]) {
            // LLVM has no name for some cache hints at some scopes, and prints `TH_ATOMIC_0x4`.
            for text in answer.modifiers.iter().filter(|text| !text.contains("_0x")) {
                sightings.entry(text.split(':').next()).or_default().push((encoding, text));
            }
        }
        let mut used = vec![false; self.family.modifiers.len()];
        for seen in sightings.values() {
            let explains = |m: &Modifier| {
                seen.iter().all(|&(bits, text)| prints_as(m, m.bits.get(bits), text))
            };
            let Some(index) = self.family.modifiers.iter().position(explains) else {
                bail!("no modifier of the family explains {seen:x?}");
            };
            used[index] = true;
        }
        let all = self.family.modifiers.iter().zip(used);
        Ok(all.filter(|(_, used)| *used).map(|(modifier, _)| modifier.clone()).collect())
    }
}

fn prints_as(modifier: &Modifier, value: u32, text: &str) -> bool {
    let (name, shown) = text.split_once(':').unwrap_or((text, ""));
    let named = modifier.texts.get(value as usize).map(String::as_str);
    if modifier.style == "words" {
        return named == Some(text);
    }
    name == modifier.name()
        && match modifier.style.as_str() {
            "flag" => value == 1,
            "names" => named == Some(shown),
            "list" => {
                let bits = (0..modifier.bits.0.len()).map(|index| (value >> index & 1).to_string());
                shown == format!("[{}]", bits.collect::<Vec<_>>().join(","))
            }
            // Other text is a negative number or a symbolic spelling such as `swizzle(...)`.
            _ => super::syntax::number::<u32>(shown).map_or(true, |number| number == value),
        }
}

/// LLVM's descriptors name the wave64 pairs, of which wave32 uses the low half. They also
/// list counters and the scratch base, which no instruction can borrow or overwrite.
fn wave32_names(registers: &[String]) -> Vec<String> {
    let mut names: Vec<String> =
        registers.iter().map(|r| r.trim_end_matches("_lo").into()).collect();
    names.retain(|name| !matches!(name.as_str(), "asynccnt" | "tensorcnt" | "flat_scr"));
    names.sort();
    names.dedup();
    names
}
