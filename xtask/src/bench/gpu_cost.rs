//! What a rewrite costs the GPU, as far as it can be counted in LLVM's disassembly and the headers.

use super::Bench;
use crate::shell::{run, stdout_of};
use anyhow::{Context, Result};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

#[derive(Default)]
struct Cost {
    /// How often each mnemonic stands in a loop.
    in_loops: BTreeMap<String, i64>,
    waits: i64,
    image: u64,
    second_sections: usize,
    waves_per_simd: Vec<u32>,
}

pub fn measure(bench: &Bench, set: &str, objects: &[PathBuf]) -> Result<()> {
    let case = format!("gpu-{set}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let (mut old, mut new) = (Cost::default(), Cost::default());
    for input in objects {
        run(bench.rewrite(input).stdout(Stdio::null()).stderr(Stdio::null()))?;
        old.add(bench, input)?;
        new.add(bench, &bench.output())?;
    }
    let total = |cost: &Cost| cost.in_loops.values().sum::<i64>();
    let gain =
        |name: &str| new.in_loops.get(name).unwrap_or(&0) - old.in_loops.get(name).unwrap_or(&0);
    let waves = old.waves_per_simd.iter().zip(&new.waves_per_simd);
    println!(
        "{case}: {} objects; the loaded image grows by {:.1}%; {} of {} kernels lose occupancy",
        objects.len(),
        100.0 * (new.image as f64 / old.image as f64 - 1.0),
        waves.filter(|(old, new)| new < old).count(),
        old.waves_per_simd.len()
    );
    println!(
        "  {} waits are added; {} objects have a second executable section",
        new.waits - old.waits,
        new.second_sections
    );
    println!(
        "  loops: {} instructions gain {}, of which {} are taken branches",
        total(&old),
        total(&new) - total(&old),
        gain("s_branch")
    );
    if let Some(words) = old.in_loops.get(".long") {
        println!("  that gain is too low: LLVM rejects {words} words in the input's loops");
    }
    let mut gains: Vec<_> = new.in_loops.keys().map(|name| (-gain(name), name)).collect();
    gains.sort();
    let most = gains.iter().take(6).filter(|gain| gain.0 < 0);
    let most: Vec<_> = most.map(|(gain, name)| format!("{} {name}", -gain)).collect();
    println!("  most added there: {}", most.join(", "));
    Ok(())
}

impl Cost {
    fn add(&mut self, bench: &Bench, path: &Path) -> Result<()> {
        let text = stdout_of(&mut bench.disassemble(path))?;
        let code: Vec<_> = text.lines().filter_map(Line::parse).collect();
        for (line, _) in code.iter().zip(on_cycles(&successors(&code))).filter(|line| line.1) {
            *self.in_loops.entry(line.mnemonic.into()).or_default() += 1;
        }
        self.waits +=
            code.iter().filter(|line| line.mnemonic.starts_with("s_wait_")).count() as i64;

        let file = &*std::fs::read(path)?;
        let header = elf::FileHeader64::<LE>::parse(file)?;
        let loads =
            header.program_headers(LE, file)?.iter().filter(|s| s.p_type(LE) == elf::PT_LOAD);
        self.image += loads.map(|load| load.p_vaddr(LE) + load.p_memsz(LE)).max().unwrap_or(0);
        let sections = header.sections(LE, file)?;
        let code =
            sections.iter().filter(|it| it.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
        self.second_sections += usize::from(code.count() > 1);
        let symbols = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
        for symbol in symbols.iter() {
            if symbols.symbol_name(LE, symbol)?.ends_with(b".kd") {
                let section = sections.section(object::SectionIndex(symbol.st_shndx(LE).into()))?;
                let descriptor = (symbol.st_value(LE) - section.sh_addr(LE)) as usize;
                let blocks =
                    section.data(LE, file)?.get(descriptor + 48).context("no descriptor")?;
                // A SIMD has 64 blocks of 16 VGPRs, and 16 slots for waves.
                self.waves_per_simd.push((64 / (u32::from(blocks & 63) + 1)).min(16));
            }
        }
        Ok(())
    }
}

struct Line<'a> {
    mnemonic: &'a str,
    address: u64,
    low_half: i16,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (instruction, comment) = text.strip_prefix('\t')?.split_once("// ")?;
        let (address, words) = comment.split_once(": ")?;
        Some(Line {
            mnemonic: instruction.split(' ').next()?,
            address: u64::from_str_radix(address, 16).ok()?,
            low_half: u16::from_str_radix(words.get(4..8)?, 16).ok()? as i16,
        })
    }
}

/// Only direct branches are followed.
fn successors(code: &[Line]) -> Vec<[Option<usize>; 2]> {
    const ENDS: [&str; 5] = ["s_branch", "s_endpgm", "s_code_end", "s_set_pc_i64", "s_add_pc_i64"];
    let of = |(index, line): (usize, &Line)| {
        let is_branch = line.mnemonic == "s_branch" || line.mnemonic.starts_with("s_cbranch");
        let target = line.address.wrapping_add_signed(4 + 4 * i64::from(line.low_half));
        // Behind a word that LLVM rejects, a zero is the rest of that instruction.
        let traps = line.mnemonic == "v_illegal"
            && code[..index].last().is_none_or(|before| before.mnemonic != ".long");
        let ends = traps || ENDS.contains(&line.mnemonic);
        [
            Some(index + 1).filter(|&next| next < code.len() && !ends),
            is_branch
                .then(|| code.binary_search_by_key(&target, |line| line.address).ok())
                .flatten(),
        ]
    };
    code.iter().enumerate().map(of).collect()
}

fn on_cycles(successors: &[[Option<usize>; 2]]) -> Vec<bool> {
    let edges = successors
        .iter()
        .zip(0..)
        .flat_map(|(next, from)| next.iter().flatten().map(move |&to| (from, to as u32)));
    let graph = petgraph::graph::DiGraph::<(), ()>::from_edges(edges);
    let mut is_on_cycle = vec![false; successors.len()];
    for component in petgraph::algo::kosaraju_scc(&graph).into_iter().filter(|c| c.len() > 1) {
        component.into_iter().for_each(|node| is_on_cycle[node.index()] = true);
    }
    is_on_cycle
}
