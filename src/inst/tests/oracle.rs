//! `llvm-mc` as a batch assembler and disassembler.

use crate::test_llvm::{mc, run_with_input};

/// Separates the items of a batch in LLVM's output.
const MARK: &str = "s_setprio_inc_wg 0x7777";
const MARK_BYTES: &str = "[0x77,0x77,0xbe,0xbf]";

/// The text of each encoding that LLVM takes for exactly one instruction.
pub fn disassemble(encodings: &[Vec<u8>]) -> Vec<Option<String>> {
    let line = |bytes: &Vec<u8>| {
        let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
        format!("[{}]\n{MARK_BYTES}\n", numbers.join(","))
    };
    let input: String = encodings.iter().map(line).collect();
    let output = run_with_input(mc().arg("-disassemble"), input.as_bytes());
    let text = String::from_utf8(output.stdout).unwrap();
    if output.status.code().is_none() {
        // LLVM 22 crashes on some encodings.
        return match encodings.split_at(encodings.len() / 2) {
            ([], _) => vec![None],
            (first, second) => [disassemble(first), disassemble(second)].concat(),
        };
    }
    let one_line = |item: &str| {
        Some(item.trim().to_owned()).filter(|t| t.lines().count() == 1 && !t.contains("/*"))
    };
    let texts: Vec<_> = text.split(MARK).take(encodings.len()).map(one_line).collect();
    assert_eq!(text.matches(MARK).count(), encodings.len());
    texts
}

/// The bytes of each text that LLVM assembles.
pub fn assemble(texts: &[String]) -> Vec<Option<Vec<u8>>> {
    let input: String = texts.iter().map(|text| format!("{text}\n{MARK}\n")).collect();
    let output = run_with_input(mc().arg("-show-encoding"), input.as_bytes());
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(text.matches(MARK).count(), texts.len());
    let bytes = |item: &str| {
        let (_, encoding) = item.rsplit_once("encoding: ")?;
        let list = encoding.trim();
        let byte = |number: &str| u8::from_str_radix(&number[2..], 16).unwrap();
        (list != MARK_BYTES).then(|| list.trim_matches(['[', ']']).split(',').map(byte).collect())
    };
    text.split(MARK).take(texts.len()).map(bytes).collect()
}
