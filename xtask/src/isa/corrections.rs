//! `isa/corrections.txt`: what LLVM's descriptors leave out or get wrong.

use super::opcode::Opcode;
use super::syntax::{Line, for_each_line};
use anyhow::{Context, Result, ensure};

pub fn parse(text: &str) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for_each_line(text, |line| {
        line.allow_only(&["class", "flow", "reads", "writes", "may_write", "flags"])?;
        for (_, operand) in &line.groups {
            operand.allow_only(&["access", "kind", "bank"])?;
        }
        lines.push(line);
        Ok(())
    })?;
    Ok(lines)
}

pub fn apply(corrections: &[Line], opcodes: &mut [Opcode]) -> Result<()> {
    for line in corrections {
        for pattern in &line.words {
            let mut matched = false;
            for opcode in opcodes.iter_mut().filter(|opcode| matches(pattern, &opcode.mnemonic)) {
                correct(line, opcode).with_context(|| opcode.mnemonic.clone())?;
                matched = true;
            }
            ensure!(matched, "the correction for `{pattern}` matches no opcode");
        }
    }
    Ok(())
}

fn correct(line: &Line, opcode: &mut Opcode) -> Result<()> {
    for (key, value) in [("class", &mut opcode.class), ("flow", &mut opcode.flow)] {
        if let Some(new) = line.get(key) {
            *value = new.into();
        }
    }
    for (key, list) in [
        ("reads", &mut opcode.reads),
        ("writes", &mut opcode.writes),
        ("may_write", &mut opcode.may_write),
        ("flags", &mut opcode.flags),
    ] {
        for change in line.list(key) {
            list.retain(|item| item != change.trim_start_matches('-'));
            list.extend((!change.starts_with('-')).then_some(change));
        }
    }
    for (field, changes) in &line.groups {
        let operand = opcode.operands.iter_mut().find(|operand| operand.field == *field);
        let operand = operand.with_context(|| format!("no operand `{field}`"))?;
        for (key, value) in changes.settings.iter().cloned() {
            match key.as_str() {
                "access" => operand.access = value,
                "kind" => operand.kind = value,
                _ => operand.bank = (value != "none").then_some(value),
            }
        }
    }
    Ok(())
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((head, tail)) => name
            .strip_prefix(head)
            .is_some_and(|rest| (0..=rest.len()).any(|skip| matches(tail, &rest[skip..]))),
    }
}
