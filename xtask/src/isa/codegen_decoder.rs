//! Writes the decoder's look-up tables: from the top nine bits to a format, and on to an opcode.

use super::codegen::{camel, run_of};
use super::family::{Family, Field};
use super::opcode::Opcode;
use super::syntax::Bits;
use anyhow::Result;
use std::fmt::Write;

/// Marks an opcode slot that is empty, or whose length does not follow from prefix and sources.
const IRREGULAR: u64 = 0x8000;

/// A family as the decoder sees it. An X half is looked up together with its Y half, so that one
/// look-up checks both.
struct Format<'a> {
    family: &'a Family,
    partner: Option<&'a Family>,
    first_slot: usize,
}

impl Format<'_> {
    fn halves(&self) -> impl Iterator<Item = &Family> {
        self.partner.into_iter().chain([self.family])
    }

    fn opcode(&self) -> Bits {
        Bits(self.halves().flat_map(|half| half.opcode.0.clone()).collect())
    }

    fn sources(&self) -> impl Iterator<Item = &Field> {
        self.halves().flat_map(|half| &half.fields).filter(|field| is_source(field))
    }
}

fn is_source(field: &Field) -> bool {
    // The WMMA behind a scale prefix is only ever decoded field by field.
    matches!(&*field.kind, "any" | "scalar") && field.bits.0[0] < 64
}

/// The top bit of each field.
fn top_bits<'a>(fields: impl Iterator<Item = &'a Field>) -> u64 {
    fields.filter_map(|field| field.bits.0.last()).fold(0, |mask, bit| mask | 1 << bit)
}

pub fn write(out: &mut String, families: &[Family], opcodes: &[Opcode]) -> Result<()> {
    let (mut formats, mut slots) = (Vec::new(), vec![IRREGULAR]);
    for (index, family) in families.iter().enumerate() {
        let partner = families.get(index + 1).filter(|_| family.half.as_deref() == Some("x"));
        let format = Format { family, partner, first_slot: slots.len() };
        slots
            .extend((0..1 << format.opcode().0.len()).map(|number| slot(&format, number, opcodes)));
        formats.push(format);
    }
    writeln!(out, "\npub const IRREGULAR: u16 = {IRREGULAR:#x};")?;
    let source_starts = formats
        .iter()
        .flat_map(Format::sources)
        .fold(0_u64, |mask, field| mask | 1 << field.bits.0[0]);
    writeln!(out, "pub const SOURCE_STARTS: u64 = {source_starts:#x};")?;
    // A power of two spares the decoder its bounds checks.
    slots.resize(slots.len().next_power_of_two(), IRREGULAR);
    write_array(out, "SLOTS", "u16", &slots)?;

    let literal_sources = |opcode: &Opcode| {
        let format = formats.iter().find(|format| format.family.name == opcode.family);
        format.filter(|format| format.family.trailer.is_some()).map_or(0, |format| {
            let own = opcode
                .operands
                .iter()
                .filter(|operand| operand.kind != "imm")
                .filter_map(|operand| format.family.field(&operand.field));
            // Every Y half has a first source.
            top_bits(
                own.chain(format.partner.and_then(|y| y.field("src0")))
                    .filter(|field| is_source(field)),
            )
        })
    };
    let mut by_op: Vec<_> = [0].into_iter().chain(opcodes.iter().map(literal_sources)).collect();
    by_op.resize(by_op.len().next_power_of_two(), 0);
    write_array(out, "LITERAL_SOURCES", "u64", &by_op)?;
    write_formats(out, &formats)
}

fn slot(format: &Format, number: u32, opcodes: &[Opcode]) -> u64 {
    let encoding = format.opcode().set(0, number);
    let entry = |half: &Family| {
        let index = opcodes
            .iter()
            .position(|o| o.family == half.name && o.number == half.opcode.get(encoding))?;
        let has_literal = opcodes[index].operands.iter().any(|operand| operand.kind == "literal");
        let is_all_zero = half.prefix_bits() | encoding == 0;
        Some((index as u64 + 1) | if has_literal || is_all_zero { IRREGULAR } else { 0 })
    };
    let entries: Option<Vec<_>> = format.halves().map(entry).collect();
    entries
        .and_then(|entries| entries.into_iter().reduce(|y, x| x | y & IRREGULAR))
        .unwrap_or(IRREGULAR)
}

fn write_formats(out: &mut String, formats: &[Format]) -> Result<()> {
    writeln!(out, "\npub static FORMATS: [Format; {}] = [", formats.len())?;
    for (index, format) in formats.iter().enumerate() {
        writeln!(
            out,
            "    Format {{ lookup: LOOKUP_{index}, opcode: {}, literal_dwords: {}, partner: {} }},",
            run_of(&format.opcode()),
            format.family.trailer.as_ref().map_or(0, |name| 1 + u8::from(name == "literal64")),
            format.partner.map_or("None".into(), |y| format!("Some(Family::{})", camel(&y.name))),
        )?;
    }
    writeln!(out, "];\n")?;
    for (index, format) in formats.iter().enumerate() {
        let (sources, opcode) = (top_bits(format.sources()), format.opcode());
        writeln!(
            out,
            "const LOOKUP_{index}: Lookup = Lookup {{ sources: Sources::new({sources:#x}), first_slot: {}, opcode_mask: {:#x}, opcode_shift: {}, dwords: {} }};",
            format.first_slot,
            opcode.mask() >> opcode.0[0],
            opcode.0[0],
            format.family.dwords,
        )?;
    }
    let lookup = |top: u128| {
        let fits = |(_, format): &(usize, &Format)| {
            format.family.prefix.len() <= 9 && format.family.matches(top << 23)
        };
        let longest = formats
            .iter()
            .enumerate()
            .rev()
            .filter(fits)
            .max_by_key(|(_, format)| format.family.prefix.len());
        longest.map_or("Lookup::NONE".into(), |(index, _)| format!("LOOKUP_{index}"))
    };
    write_array(out, "BY_PREFIX", "Lookup", &(0..512).map(lookup).collect::<Vec<String>>())?;

    let long =
        formats.iter().map(|format| format.family).filter(|family| family.prefix.len() == 16);
    let long = long.map(|family| {
        format!("({:#x}, Family::{})", family.prefix_bits() >> 16, camel(&family.name))
    });
    write_array(out, "LONG_PREFIXES", "(u32, Family)", &long.collect::<Vec<_>>())
}

fn write_array(
    out: &mut String,
    name: &str,
    element: &str,
    values: &[impl ToString],
) -> Result<()> {
    writeln!(out, "\npub static {name}: [{element}; {}] = [", values.len())?;
    for row in values.chunks(32) {
        writeln!(
            out,
            "    {},",
            row.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        )?;
    }
    Ok(writeln!(out, "];")?)
}
