//! The code sections of one object, and what its symbols and relocations say about them.

use super::pc_sum::direct_target;
use super::values::Context;
use crate::address::Address;
use crate::elf::{CodeObject, Kernel, LE, metadata};
use crate::inst::{Flow, HwReg, Inst, Op};
use object::elf;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

pub struct Code<'a> {
    pub object: &'a CodeObject<'a>,
    /// The kernels and function symbols.
    pub functions: BTreeMap<Address, &'a [u8]>,
    /// The start and the end of each object symbol in a code section.
    pub tables: BTreeMap<Address, Address>,
    pub dword_count: usize,
    /// How many VGPRs and SGPRs the metadata gives for each descriptor's symbol.
    pub declared: HashMap<&'a [u8], [u16; 2]>,
    has_compiled_code: OnceLock<bool>,
    /// Where each function symbol starts, by its end.
    function_starts: HashMap<Address, Address>,
    /// The number of each code section's first dword.
    first_dwords: Vec<usize>,
    /// The size of each relocated place, and the address that it gets if that is whole and ours.
    relocations: BTreeMap<Address, (u32, Option<Address>)>,
    /// The start of each exported object, and the furthest end of those up to it.
    variables: OnceLock<Vec<(u64, u64)>>,
}

impl<'a> Code<'a> {
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        let (mut first_dwords, mut dword_count) = (Vec::new(), 0);
        for section in &object.code {
            first_dwords.push(dword_count);
            dword_count += section.bytes.len() / 4;
        }
        let kernels = object.kernels.iter().map(|kernel| (kernel.entry, kernel.name()));
        let extents = |kind| {
            object.code_symbols().filter_map(move |(symbol, _)| {
                let (start, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
                (symbol.st_type() == kind && size != 0)
                    .then_some((Address(start), Address(start.saturating_add(size))))
            })
        };
        let records = metadata::records(object).unwrap_or_default();
        let count = |count: Option<metadata::Count>| {
            count.and_then(|it| u16::try_from(it.value).ok()).unwrap_or(u16::MAX)
        };
        let relocations = object.relocations.iter();
        Code {
            object,
            functions: function_symbols(object).chain(kernels).collect(),
            tables: extents(elf::STT_OBJECT).collect(),
            function_starts: extents(elf::STT_FUNC).map(|(start, end)| (end, start)).collect(),
            dword_count,
            has_compiled_code: OnceLock::new(),
            declared: records
                .iter()
                .map(|it| (it.symbol, [it.vgpr_count, it.sgpr_count].map(count)))
                .collect(),
            first_dwords,
            variables: OnceLock::new(),
            relocations: relocations
                .map(|it| (it.place, (it.size, it.target.filter(|_| it.size == 8))))
                .collect(),
        }
    }

    /// Numbers the dwords of all code densely; `None` where no instruction can start.
    pub fn dword(&self, at: Address) -> Option<usize> {
        let index = self.object.code.partition_point(|code| code.address <= at).checked_sub(1)?;
        let section = &self.object.code[index];
        (at < section.end() && at.is_dword_aligned())
            .then(|| self.first_dwords[index] + (at - section.address) as usize / 4)
    }

    pub fn dwords(&self) -> impl Iterator<Item = Address> + use<'a> {
        self.object.code.iter().flat_map(|it| (it.address.0..it.end().0).step_by(4)).map(Address)
    }

    pub fn inst(&self, at: Address) -> Option<Inst> {
        Inst::decode(self.object.code_at(at)).filter(|_| at.is_dword_aligned())
    }

    pub fn function_name(&self, at: Address) -> String {
        let name = self.functions.range(..=at).next_back().map(|(_, name)| *name);
        String::from_utf8_lossy(name.unwrap_or(b"(unnamed code)")).into()
    }

    /// Where the function called at `at` lies. One that has moved leaves a branch behind.
    pub fn past_veneer(&self, at: Address) -> Address {
        let veneer = self.inst(at).filter(|inst| inst.op() == Op::S_BRANCH);
        veneer.and_then(|branch| direct_target(at, &branch)).unwrap_or(at)
    }

    /// Whether the code at `at` first waits for all that a caller may have left under way, as LLVM
    /// makes every function do.
    pub fn is_compiled_function(&self, at: Address) -> bool {
        let at = self.past_veneer(at);
        let next =
            |(at, inst): &(Address, Inst)| Some((*at + inst.size(), self.inst(*at + inst.size())?));
        let insts =
            std::iter::successors(self.inst(at).map(|inst| (at, inst)), next).map(|it| it.1);
        let waits =
            insts.take(5).skip_while(|it| matches!(it.op(), Op::S_SETREG_IMM32_B32 | Op::V_NOP));
        waits.take(2).eq([Op::S_WAIT_LOADCNT_DSCNT, Op::S_WAIT_KMCNT].map(|op| Inst::sopp(op, 0)))
    }

    /// Whether some function with a symbol starts as LLVM starts its functions or its kernels.
    pub fn has_compiled_code(&self) -> bool {
        let sets_replay_mode = |start: Address| {
            let insts = std::iter::successors(Some(start), |&at| Some(at + self.inst(at)?.size()));
            insts
                .take(3)
                .any(|at| self.inst(at).and_then(|it| it.hwreg()) == Some(HwReg::REPLAY_MODE))
        };
        *self.has_compiled_code.get_or_init(|| {
            self.functions.keys().any(|&it| sets_replay_mode(it) || self.is_compiled_function(it))
        })
    }

    /// Whether a compiled function's symbol ends at `at`, or the prefix that `-fsanitize=function`
    /// gives the next function starts there. Only an unreachable block leads to such a place.
    pub fn is_past_compiled_code(&self, at: Address) -> bool {
        let starts_function =
            |at| self.functions.contains_key(&at) || self.is_compiled_function(at);
        let is_prefix = self.object.code_at(at).starts_with(&0xc105_cafe_u32.to_le_bytes());
        (is_prefix && starts_function(at + 8))
            || self.function_starts.get(&at).is_some_and(|&start| self.is_compiled_function(start))
    }

    /// The kernels that start at `entry`.
    pub fn kernels_at(&self, entry: Address) -> impl Iterator<Item = &'a Kernel<'a>> + use<'a> {
        let kernels = &self.object.kernels;
        let first = kernels.partition_point(|kernel| kernel.entry < entry);
        kernels[first..].iter().take_while(move |kernel| kernel.entry == entry)
    }

    /// The relocated place that holds the dword at `at`, with the address that it gets.
    pub fn relocation_over(&self, at: Address) -> Option<(Address, Option<Address>)> {
        let (&place, &(size, target)) = self.relocations.range(..at + 4).next_back()?;
        (at < place + size).then_some((place, target))
    }

    /// Whether the loader writes into the instruction at `at`.
    pub fn is_relocated(&self, at: Address) -> bool {
        let near = self.relocations.range(..at + Inst::MAX_SIZE).rev();
        let mut near = near.take_while(|&(&place, &(size, _))| at < place + size);
        near.any(|(&place, _)| self.inst(at).is_some_and(|inst| place < at + inst.size()))
    }

    /// Whether nothing may write there once the object is loaded.
    pub fn is_constant(&self, at: Address) -> bool {
        !self.is_in_variable(at)
            && self.object.segments.iter().any(|segment| {
                let is_protected = match segment.p_type.get(LE) {
                    elf::PT_LOAD => segment.p_flags.get(LE) & elf::PF_W == 0,
                    kind => kind == elf::PT_GNU_RELRO,
                };
                is_protected && at.0.wrapping_sub(segment.p_vaddr.get(LE)) < segment.p_memsz.get(LE)
            })
    }

    /// The host can write to any object that it can look up, such as a `__constant__` of HIP.
    fn is_in_variable(&self, at: Address) -> bool {
        let variables = self.variables.get_or_init(|| {
            let symbols = self.object.symbol_tables.iter().flat_map(|table| table.symbols);
            let mut all: Vec<_> = symbols
                .filter(|it| it.st_type() == elf::STT_OBJECT && it.st_bind() != elf::STB_LOCAL)
                .map(|it| (it.st_value.get(LE), it.st_size.get(LE)))
                .collect();
            all.sort_unstable();
            let extend = |end: &mut u64, (start, size): (u64, u64)| {
                *end = start.saturating_add(size).max(*end);
                Some((start, *end))
            };
            all.into_iter().scan(0, extend).collect()
        });
        let earlier = &variables[..variables.partition_point(|it| it.0 < at.0.saturating_add(4))];
        earlier.last().is_some_and(|it| at.0 < it.1)
    }

    pub fn is_in_table(&self, at: Address) -> bool {
        self.tables.range(..=at).next_back().is_some_and(|(_, &end)| at < end)
    }

    /// Whether `at` lies past the first byte of an instruction that can run.
    pub fn is_inside_instruction(&self, at: Address, contexts: &[Context]) -> bool {
        (1..16).map(|back| at.offset(-back)).any(|start| {
            self.dword(start).is_some_and(|dword| contexts[dword].banks.is_reached())
                && self.inst(start).is_some_and(|inst| at < start + inst.size())
        })
    }

    /// Whether the bytes at `start` read as instructions up to a change of flow.
    pub fn could_run_from(&self, start: Address) -> bool {
        /// Data does not decode for this long by chance.
        const ENOUGH: usize = 4096;
        let mut at = start;
        for _ in 0..ENOUGH {
            match self.inst(at).filter(|_| !self.is_in_table(at)) {
                Some(inst) if matches!(inst.op(), Op::S_CODE_END | Op::V_ILLEGAL) => return false,
                Some(inst) if inst.info().flow == Flow::Next => at = at + inst.size(),
                found => return found.is_some(),
            }
        }
        true
    }

    /// Every instruction, without tables, what `loads` read, and the filler after functions.
    pub fn all_instructions(&self, loads: &BTreeSet<(Address, Option<u32>)>) -> Vec<Address> {
        let is_loaded = |at: Address| {
            let mut near = loads.range((Address(at.0.saturating_sub(64)), None)..(at + 4, None));
            near.any(|&(start, size)| at < start + size.unwrap_or(4))
        };
        let is_filler = |inst: Inst| matches!(inst.op(), Op::S_NOP | Op::S_CODE_END);
        let mut all = Vec::new();
        for section in &self.object.code {
            let mut at = section.address;
            while at < section.end() {
                let inst = self.inst(at).filter(|_| !self.is_in_table(at) && !is_loaded(at));
                // What runs into data is data too.
                let mut end = at;
                let runs_to = |at: Address, end| {
                    self.inst(at)
                        .is_some_and(|it| it.info().flow == Flow::Next && at + it.size() == end)
                };
                while let Some(last) = all.pop_if(|&mut last| inst.is_none() && runs_to(last, end))
                {
                    end = last;
                }
                all.extend(
                    inst.filter(|it| !matches!(it.op(), Op::S_CODE_END | Op::V_ILLEGAL))
                        .map(|_| at),
                );
                let next = at + inst.map_or(4, |inst| inst.size());
                let function = self.functions.range(at + 1..=next).next().map(|(&start, _)| start);
                at = function.unwrap_or(next);
                if function.is_some() || at >= section.end() {
                    while all.pop_if(|&mut at| self.inst(at).is_some_and(is_filler)).is_some() {}
                }
            }
        }
        all
    }
}

fn function_symbols<'a>(object: &CodeObject<'a>) -> impl Iterator<Item = (Address, &'a [u8])> {
    let functions = object.code_symbols().filter(|(symbol, _)| symbol.st_type() == elf::STT_FUNC);
    functions.map(|(symbol, names)| {
        (Address(symbol.st_value.get(LE)), names.get(symbol.st_name.get(LE)))
    })
}
