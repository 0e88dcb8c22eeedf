//! Runs one wave of a loaded image from `llvm-objdump`'s text, and records what it does. It shares
//! nothing with the rewriter or the verifier.
//!
//! It knows control flow, integer arithmetic, lanes, banks and memory. Any other instruction makes
//! its result unknown, so a register that a rewrite spoils shows as unknown or as wrong.

#[path = "tracer/arithmetic.rs"]
mod arithmetic;
#[path = "tracer/memory.rs"]
mod memory;
#[path = "tracer/syntax.rs"]
mod syntax;
#[path = "tracer/wave.rs"]
mod wave;

use super::llvm::{command, stdout_of};
use super::loader::{Image, load};
use memory::{Memory, Space};
use rustc_hash::FxHashMap as HashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use syntax::Instruction;
use wave::Wave;

/// Where `run` puts the image: just under a multiple of 4 GiB, so that sums must carry.
pub const BASE: u64 = 0x7f12_ffff_e000;
/// The kernel's first argument points here.
pub const BUFFER: u64 = 0x7000_0000_0000;
const ARGUMENTS: u64 = 0x6000_0000_0000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Test programs say where they are with `s_mov_b32 s90, N`.
    Mark(u64),
    /// By `s_load_b32`.
    Loaded(u32),
    /// One element of an LDS load, by its byte offset.
    Lds(u64),
}

/// What a wave did from its entry to its end.
#[derive(Debug)]
pub struct Run {
    /// Each word that lane 0 stored to global memory: its address, and its value if that is known.
    pub stored: Vec<(u64, Option<u32>)>,
    /// Whether it used no VGPR and no scratch memory beyond what its descriptor declares.
    pub is_within_bounds: bool,
}

pub struct Program {
    pub image: Image,
    file: Vec<u8>,
    is_on_a0: bool,
    /// Added to as the wave goes, since data among the code can mislead a pass over the file.
    code: RefCell<HashMap<u64, Rc<Instruction>>>,
}

pub fn number(text: &str) -> u64 {
    syntax::integer(text).unwrap_or_else(|| panic!("not a number: {text}"))
}

impl Program {
    pub fn new(file: &[u8]) -> Program {
        Program::several(&[file]).remove(0)
    }

    /// Quicker than one by one, since starting LLVM takes longer than its work on a small file.
    pub fn several(files: &[&[u8]]) -> Vec<Program> {
        let unread = |file: &&[u8]| Program {
            image: load(file),
            file: file.to_vec(),
            is_on_a0: false,
            code: RefCell::default(),
        };
        let programs: Vec<_> = files.iter().map(unread).collect();
        disassemble(&programs, 0..u64::MAX);
        programs
    }

    /// Makes a run fail at a two-address LDS operation or an `s_add_pc_i64`. Code that nothing
    /// reaches may still hold them.
    pub fn on_a0(self) -> Program {
        Program { is_on_a0: true, ..self }
    }

    /// Starts with one lane, zeroed SGPRs and the image at 0. Conditional branches on VCC go as the
    /// bits of `choices` say. Stops after `limit` events.
    pub fn trace(&self, kernel: &str, choices: u64, limit: usize) -> Vec<Event> {
        let mut wave = Wave::new(Memory::new(&self.image, 0));
        (wave.sgprs, wave.scc, wave.choices) = ([Some(0); 128], Some(false), Some(choices));
        wave.start(1);
        self.execute(&mut wave, kernel, limit).unwrap_or_else(|why| panic!("{kernel}: {why}"));
        wave.events.truncate(limit);
        wave.events
    }

    /// Launches `kernel(buffer, argument)`, with these words in the buffer.
    pub fn run(&self, kernel: &str, buffer: &[u32], argument: u32) -> Result<Run, String> {
        let mut memory = Memory::new(&self.image, BASE);
        let arguments = [BUFFER as u32, (BUFFER >> 32) as u32, argument];
        for (start, words) in [(BUFFER, buffer), (ARGUMENTS, &arguments)] {
            for (&word, address) in words.iter().zip((start..).step_by(4)) {
                memory.write(Space::Global, address, Some(word));
            }
        }
        let descriptor = self.image.address(&format!("{kernel}.kd"));
        let (private_size, properties) =
            (self.image.u32_at(descriptor + 4), self.image.u32_at(descriptor + 56));
        let mut wave = Wave::new(memory);
        // The dispatch and queue pointers come first, if the kernel asks for them.
        let first = 2 * (properties & 0b110).count_ones() as usize;
        wave.sgprs[first..][..2].copy_from_slice(&[Some(0), Some((ARGUMENTS >> 32) as u32)]);
        wave.start(u32::MAX);
        self.execute(&mut wave, kernel, usize::MAX)?;
        let has_dynamic_stack = properties & 1 << 11 != 0;
        let is_within_bounds = wave.vgprs_used <= self.image.vgprs(kernel) as usize
            && (has_dynamic_stack || wave.memory.scratch_used <= private_size.into());
        Ok(Run { stored: wave.stored, is_within_bounds })
    }

    fn execute(&self, wave: &mut Wave, kernel: &str, limit: usize) -> Result<(), String> {
        let base = wave.memory.base;
        let mut pc = base + self.image.entry(kernel);
        for _ in 0..10_000_000 {
            let address = pc.wrapping_sub(base);
            let instruction = self.fetch(address).ok_or(format!("no code is at {address:#x}"))?;
            let at = |why| format!("{why}: {} at {address:#x}", instruction.name);
            if self.is_on_a0
                && ["_2addr_", "s_add_pc"].iter().any(|it| instruction.name.contains(it))
            {
                return Err(at("A0 gets this wrong"));
            }
            match wave.step(&instruction, pc).map_err(at)? {
                Some(next) if wave.events.len() < limit => pc = next,
                _ => return Ok(()),
            }
        }
        Err("the wave does not end".into())
    }

    fn fetch(&self, address: u64) -> Option<Rc<Instruction>> {
        let known = || self.code.borrow().get(&address).cloned();
        known().or_else(|| {
            disassemble(std::slice::from_ref(self), address..address.checked_add(4096)?);
            known()
        })
    }
}

/// Adds the instructions of a range of addresses to each program's code.
fn disassemble(programs: &[Program], range: Range<u64>) {
    let (dir, mut objdump) = (tempfile::tempdir().unwrap(), command("llvm-objdump"));
    // Without -D, code after an object symbol is shown as data.
    objdump.current_dir(&dir).args(["-Dz", "--mattr=+real-true16"]);
    objdump.arg(format!("--start-address={}", range.start));
    objdump.arg(format!("--stop-address={}", range.end));
    for (index, program) in programs.iter().enumerate() {
        std::fs::write(dir.path().join(index.to_string()), &program.file).unwrap();
        objdump.args(program.image.code_sections.iter().map(|name| format!("--section={name}")));
        objdump.arg(index.to_string());
    }
    let listings = stdout_of(&mut objdump, &[]);
    let listings = String::from_utf8_lossy(&listings);
    let mut parsed: HashMap<&str, Option<Rc<Instruction>>> = HashMap::default();
    for (program, listing) in programs.iter().zip(listings.split("file format elf64").skip(1)) {
        for (address, text, words) in listing.lines().filter_map(syntax::columns) {
            let known =
                parsed.entry(words).or_insert_with(|| syntax::parse(text, words).map(Rc::new));
            program.code.borrow_mut().extend(known.clone().map(|it| (address, it)));
        }
    }
}
