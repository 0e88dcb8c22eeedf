//! Changes to instructions. LLVM's disassembly tells where they are, and what a change has made of one.

use super::{Mutant, Random};
use crate::support::llvm::disassemble;
use goblin::elf::Elf;
use hotswap::VerifyOptions;
use std::collections::HashSet;

struct Line {
    offset: usize,
    size: usize,
    text: String,
    /// Whether the original has no such instruction.
    is_new: bool,
}

pub struct Listing<'a> {
    original: &'a [u8],
    output: &'a [u8],
    lines: Vec<Line>,
}

fn mnemonic(text: &str) -> &str {
    text.split(' ').next().unwrap()
}

fn lines(file: &[u8]) -> Vec<Line> {
    let elf = Elf::parse(file).unwrap();
    let offset = |address: u64| {
        let mut code = elf.section_headers.iter().filter(|it| it.is_executable());
        let section = code.find(|it| it.vm_range().contains(&(address as usize))).unwrap();
        (section.sh_offset + address - section.sh_addr) as usize
    };
    let all = disassemble(file);
    let line = |pair: &[(u64, String)]| Line {
        offset: offset(pair[0].0),
        size: (pair[1].0.wrapping_sub(pair[0].0) as usize).min(16),
        text: pair[0].1.clone(),
        is_new: false,
    };
    all.windows(2).map(line).collect()
}

impl<'a> Listing<'a> {
    pub fn new(original: &'a [u8], output: &'a [u8]) -> Self {
        let known: HashSet<_> = disassemble(original).into_iter().map(|it| it.1).collect();
        let mut lines = lines(output);
        lines.retain(|line| !matches!(mnemonic(&line.text), "s_code_end" | "s_nop" | "v_illegal"));
        lines.iter_mut().for_each(|line| line.is_new = !known.contains(&line.text));
        Listing { original, output, lines }
    }

    /// Half of the changes go to what the rewrite has added.
    pub fn mutant(&self, kind: &str, random: &mut Random) -> Option<Mutant> {
        const S_NOP: u32 = 0xbf80_0000;
        let starts: &[&str] = match kind {
            "wait" => &["s_wait_"],
            "pad" => &["v_nop"],
            "branch" => &["s_branch", "s_cbranch", "s_call"],
            _ => &[""],
        };
        let mut fitting: Vec<_> = self
            .lines
            .iter()
            .filter(|line| starts.iter().any(|it| line.text.starts_with(it)))
            .collect();
        if random.below(2) == 0 && fitting.iter().any(|line| line.is_new) {
            fitting.retain(|line| line.is_new);
        }
        let line = random.pick(&fitting)?;
        let dword = if kind == "operand" { random.below(line.size / 4) } else { 0 };
        let at = line.offset + 4 * dword;
        let word = u32::from_le_bytes(self.output[at..at + 4].try_into().unwrap());
        let changed = match kind {
            "operand" => word ^ 1 << random.below(if dword == 0 { 16 } else { 32 }),
            "opcode" => word ^ 1 << (16 + random.below(12)),
            "branch" => {
                word & !0xffff
                    | (word as u16).wrapping_add_signed([-2, -1, 1, 2][random.below(4)]) as u32
            }
            "wait" if mnemonic(&line.text) == "s_wait_alu" && word >> 12 & 15 < 15 => word + 0x1000,
            "wait" if mnemonic(&line.text) != "s_wait_alu" && random.below(2) == 0 => word + 1,
            _ => S_NOP,
        };
        let mut file = self.output.to_vec();
        file[at..at + 4].copy_from_slice(&changed.to_le_bytes());
        Some(Mutant { file, offset: line.offset })
    }

    /// Why a change that has passed cannot matter, or else what it was.
    pub fn excuse(&self, mutant: &Mutant) -> Result<&'static str, String> {
        let old = self.lines.iter().find(|line| line.offset == mutant.offset).unwrap();
        let new = lines(&mutant.file).into_iter().find(|line| line.offset == mutant.offset);
        let new = new.map_or_else(String::new, |line| line.text);
        let (before, after) = (mnemonic(&old.text), mnemonic(&new));
        let is_idle = |name: &str| {
            name.starts_with("s_wait_") || matches!(name, "s_nop" | "v_nop" | "s_delay_alu")
        };
        let passes = |file: &[u8], options| {
            hotswap::verify(self.original, file, &options).is_ok_and(|it| it.passed())
        };
        let mut trapping = self.output.to_vec();
        trapping[old.offset..old.offset + 4].copy_from_slice(&0xbf90_0002_u32.to_le_bytes());
        Ok(match before {
            _ if !passes(&mutant.file, VerifyOptions::new().run_kernels(true)) => {
                return Err(format!("a run tells `{}` from `{new}`", old.text));
            }
            _ if passes(&trapping, VerifyOptions::new()) => "an instruction that nothing runs",
            _ if old.text == new => "bits that LLVM ignores too",
            "s_delay_alu" => "a hint for the scheduler",
            _ if before.starts_with("s_prefetch") && before == after => "the target of a prefetch",
            _ if is_idle(before) && is_idle(after) => {
                "a wait or pad that became stricter, or that no hazard of the model needs"
            }
            _ if is_idle(before) && old.is_new && after.starts_with("s_") => {
                "a needless wait that became a write to a dead register"
            }
            "s_setreg_imm32_b32"
                if old.text.rsplit_once(',').unwrap().0
                    == new.rsplit_once(',').map_or("", |it| it.0) =>
            {
                "bits of a value outside the field that it is written to"
            }
            "ds_load_b32" if old.is_new && after == "ds_load_b64" => {
                "a wider load, whose second dword is overwritten or dead"
            }
            "s_mov_b32" if new.starts_with("s_mov_b64 exec,") => {
                "a wider move into EXEC, whose high half is dead and enables no lane"
            }
            _ if before.contains("branch") && before == after => {
                "a branch that skips or gains only padding"
            }
            _ if after == ".long" || after.is_empty() => "a field that the opcode does not use",
            _ => return Err(format!("`{}` became `{new}`", old.text)),
        })
    }
}
