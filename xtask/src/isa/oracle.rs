//! Asks LLVM about encodings. It runs as a child process because its disassembler can crash.

use super::family::Family;
use crate::llvm::Llvm;
use crate::shell::{root, run, work_dir};
use anyhow::{Result, bail};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

/// Follows every encoding, in case it takes a literal.
const TRAILER: u128 = 0x1234_5678_1234_5678_1234_5678;

/// Few enough questions to fit a pipe, so that we never block while the child does.
const BATCH: usize = 120;

pub struct Oracle {
    program: PathBuf,
    child: Child,
    replies: BufReader<ChildStdout>,
}

/// LLVM's view of an instruction; for a dual one, the text is that of the family's half.
pub struct Answer {
    pub mnemonic: String,
    pub operands: Vec<String>,
    pub modifiers: Vec<String>,
    pub reencoded: u128,
    /// Register operands by LLVM's names, such as `vgpr32_vgpr33`.
    pub written: Vec<String>,
    pub read: Vec<String>,
    pub implicit_writes: Vec<String>,
    pub implicit_reads: Vec<String>,
    pub flow: String,
}

impl Oracle {
    pub fn start() -> Result<Self> {
        let llvm = Llvm::find_or_install()?.with_headers()?;
        let program = work_dir("isa")?.join("probe");
        let mut compile = llvm.command("clang++");
        compile.arg(root().join("xtask/src/isa/probe.cpp")).arg("-o").arg(&program);
        for option in ["--cxxflags", "--ldflags", "--libs"] {
            compile.args(llvm.config(option)?.split_whitespace());
        }
        run(&mut compile)?;
        Self::spawn(&program)
    }

    fn spawn(program: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().expect("piped above"));
        Ok(Self { program: program.into(), child, replies })
    }

    /// `None` if LLVM rejects the encoding or crashes on it.
    pub fn ask(&mut self, family: &Family, encoding: u128) -> Result<Option<Answer>> {
        Ok(self.ask_all(family, &[encoding])?.pop().flatten())
    }

    pub fn ask_all(&mut self, family: &Family, encodings: &[u128]) -> Result<Vec<Option<Answer>>> {
        let trailer = TRAILER.checked_shl(32 * u32::from(family.dwords)).unwrap_or(0);
        let mut answers = Vec::new();
        while answers.len() < encodings.len() {
            let batch = encodings[answers.len()..].iter().take(BATCH);
            let questions: Vec<_> =
                batch.map(|bits| format!("{:032x}\n", bits ^ trailer)).collect();
            self.child.stdin.as_mut().expect("piped").write_all(questions.concat().as_bytes())?;
            for _ in &questions {
                let mut reply = String::new();
                if self.replies.read_line(&mut reply)? == 0 {
                    self.child.wait()?;
                    *self = Self::spawn(&self.program)?;
                    answers.push(None);
                    break;
                }
                answers.push(Answer::parse(family, &reply)?);
            }
        }
        Ok(answers)
    }
}

impl Answer {
    fn parse(family: &Family, reply: &str) -> Result<Option<Self>> {
        let columns: Vec<_> = reply.trim_end().split('\t').collect();
        let [text, encoded, written, read, implicit_writes, implicit_reads, flow] = columns[..]
        else {
            return if columns == ["-"] { Ok(None) } else { bail!("odd reply from LLVM: {reply}") };
        };
        if encoded.len() < 8 * usize::from(family.dwords) {
            return Ok(None);
        }
        let text = match (family.half.as_deref(), text.split_once(" :: ")) {
            (Some("x"), Some((x, _))) => x,
            (Some(_), Some((_, y))) => y,
            (Some(_), None) => return Ok(None),
            (None, _) => text,
        };
        let (mnemonic, operands, modifiers) = split_text(family, text);
        let names = |list: &str| list.split_whitespace().map(Into::into).collect();
        Ok(Some(Answer {
            mnemonic,
            operands,
            modifiers,
            reencoded: u128::from_str_radix(encoded, 16)?,
            written: names(written),
            read: names(read),
            implicit_writes: names(implicit_writes),
            implicit_reads: names(implicit_reads),
            flow: flow.into(),
        }))
    }
}

/// Splits assembly text into mnemonic, operands and modifiers.
fn split_text(family: &Family, text: &str) -> (String, Vec<String>, Vec<String>) {
    let mut words: Vec<_> = text.split(' ').collect();
    let is_modifier = |word: &&str| {
        let name = word.split(':').next().unwrap_or_default();
        let has_value = word.contains(':') && name.bytes().all(|c| c != b'[' && c != b'(');
        has_value || family.modifiers.iter().any(|modifier| modifier.name() == name)
    };
    let first_modifier = words.iter().position(is_modifier).unwrap_or(words.len());
    let modifiers = words.drain(first_modifier..).map(Into::into).collect();

    let mut operands: Vec<String> = Vec::new();
    for piece in words[1..].join(" ").split(", ").filter(|piece| !piece.is_empty()) {
        match operands.last_mut() {
            Some(open) if open.contains('(') && !open.contains(')') => *open += piece,
            _ => operands.push(piece.into()),
        }
    }
    (words[0].into(), operands, modifiers)
}
