//! Runs the scalar control flow of a loaded image, from `llvm-objdump`'s text, and records the way
//! that it takes. It shares nothing with the rewriter.

use super::loader::{Image, load};
use std::collections::HashMap;

/// A register that test programs write to say where they are: `s_mov_b32 s90, N`.
const MARK: usize = 90;
const VCC: usize = 106;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Mark(u64),
    Loaded(u32),
    /// One element of an LDS access, by its byte offset.
    Lds(u64),
}

pub struct Program {
    pub image: Image,
    /// Each instruction's words and the address of the next.
    code: HashMap<u64, (Vec<String>, u64)>,
}

struct Wave {
    sgprs: [u32; 128],
    lanes: HashMap<(String, u64), u32>,
    scc: bool,
}

impl Program {
    pub fn new(file: &[u8]) -> Program {
        let listing = super::llvm::disassemble(file);
        let nexts = listing.iter().skip(1).map(|next| next.0).chain([u64::MAX]);
        let words = |text: &str| {
            text.split([' ', ',']).filter(|word| !word.is_empty()).map(Into::into).collect()
        };
        let code = listing
            .iter()
            .zip(nexts)
            .map(|((address, text), next)| (*address, (words(text), next)))
            .collect();
        Program { image: load(file), code }
    }

    /// Conditional branches on VCC go as the bits of `choices` say. Stops after `limit` events.
    pub fn trace(&self, kernel: &str, mut choices: u64, limit: usize) -> Vec<Event> {
        let mut wave = Wave { sgprs: [0; 128], lanes: HashMap::new(), scc: false };
        let (mut pc, mut events) = (self.image.entry(kernel), Vec::new());
        for _ in 0..10_000_000 {
            let (words, next) =
                self.code.get(&pc).unwrap_or_else(|| panic!("no instruction starts at {pc:#x}"));
            let (name, operands) = (words[0].as_str(), &words[1..]);
            let branch = || {
                (pc + 4).wrapping_add_signed(
                    4 * i64::from(operands.last().unwrap().parse::<u16>().unwrap() as i16),
                )
            };
            let offset = |key: &str| {
                operands.iter().find_map(|word| word.strip_prefix(key)).map_or(0, number)
            };
            let mut next = *next;
            match name {
                _ if events.len() >= limit => return events[..limit].to_vec(),
                "s_endpgm" => return events,
                "s_code_end" | "v_illegal" => panic!("ran into {name} at {pc:#x}"),
                "s_branch" => next = branch(),
                "s_cbranch_scc0" | "s_cbranch_scc1" if wave.scc == name.ends_with('1') => {
                    next = branch()
                }
                "s_cbranch_vccz" => {
                    choices = choices.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                    next = if choices >> 63 == 1 { branch() } else { next };
                }
                "s_get_pc_i64" => wave.write(&operands[0], pc + 4),
                "s_set_pc_i64" => next = wave.read(&operands[0]),
                "s_add_pc_i64" => next = next.wrapping_add(wave.read(&operands[0])),
                "s_call_i64" | "s_swap_pc_i64" => {
                    next = if name == "s_call_i64" { branch() } else { wave.read(&operands[1]) };
                    wave.write(&operands[0], pc + 4);
                }
                "s_load_b32" | "s_load_b64" => {
                    let address = wave.read(&operands[1]) + number(&operands[2]);
                    events.extend(
                        (name == "s_load_b32").then(|| Event::Loaded(self.image.u32_at(address))),
                    );
                    let value = if name == "s_load_b32" {
                        self.image.u32_at(address).into()
                    } else {
                        self.image.u64_at(address)
                    };
                    wave.write(&operands[0], value);
                }
                "ds_load_b32" => events.push(Event::Lds(offset("offset:"))),
                "ds_load_2addr_b32" => {
                    events.extend(["offset0:", "offset1:"].map(|key| Event::Lds(4 * offset(key))))
                }
                "s_mov_b32" if register(&operands[0]) == Some((MARK, false)) => {
                    events.push(Event::Mark(wave.read(&operands[1])))
                }
                _ => wave.compute(name, operands),
            }
            pc = next;
        }
        panic!("{kernel} goes round without an event");
    }
}

impl Wave {
    fn read(&self, operand: &str) -> u64 {
        match register(operand) {
            Some((first, true)) => {
                u64::from(self.sgprs[first + 1]) << 32 | u64::from(self.sgprs[first])
            }
            Some((first, false)) => self.sgprs[first].into(),
            None => number(operand),
        }
    }

    fn write(&mut self, operand: &str, value: u64) {
        let (first, is_pair) = register(operand).unwrap();
        self.sgprs[first] = value as u32;
        if is_pair {
            self.sgprs[first + 1] = (value >> 32) as u32;
        }
    }

    fn compute(&mut self, name: &str, operands: &[String]) {
        let source = |index: usize| self.read(&operands[index]);
        let narrow = |index: usize| i64::from(source(index) as u32);
        let carry = i64::from(self.scc && name.contains("_ci_"));
        let (value, scc) = match name {
            "s_mov_b32" | "s_mov_b64" => (source(1), self.scc),
            "s_add_nc_u64" => (source(1).wrapping_add(source(2)), self.scc),
            "s_add_co_u32" | "s_add_co_ci_u32" | "s_add_co_i32" => {
                let sum = narrow(1) + narrow(2) + carry;
                (sum as u64, sum >> 32 != 0)
            }
            "s_sub_co_u32" | "s_sub_co_ci_u32" => {
                let difference = narrow(1) - narrow(2) - carry;
                (difference as u64, difference < 0)
            }
            "s_abs_i32" => ((source(1) as i32).unsigned_abs().into(), source(1) != 0),
            "s_cmp_ge_i32" => {
                self.scc = source(0) as i32 >= source(1) as i32;
                return;
            }
            "v_writelane_b32" => {
                self.lanes.insert((operands[0].clone(), source(2)), source(1) as u32);
                return;
            }
            "v_readlane_b32" => (self.lanes[&(operands[1].clone(), source(2))].into(), self.scc),
            _ => return,
        };
        self.write(&operands[0], value);
        self.scc = scc;
    }
}

/// The first SGPR, and whether it is a pair.
fn register(operand: &str) -> Option<(usize, bool)> {
    match operand.strip_prefix("s[") {
        _ if operand == "vcc" => Some((VCC, true)),
        Some(range) => Some((range.split(':').next()?.parse().ok()?, true)),
        None => Some((operand.strip_prefix('s')?.parse().ok()?, false)),
    }
}

pub fn number(text: &str) -> u64 {
    let text = text.trim_start_matches("lit64(").trim_start_matches("lit(").trim_end_matches(')');
    match text.split_once("0x") {
        Some(("-", digits)) => u64::from_str_radix(digits, 16).unwrap().wrapping_neg(),
        Some((_, digits)) => u64::from_str_radix(digits, 16).unwrap(),
        None => text.parse::<i64>().unwrap_or_else(|_| panic!("not a number: {text}")) as u64,
    }
}
