//! The code of one object that can run, and how control passes through it.

use super::banks::Banks;
use super::pc_sum::{self, PcSum, Usage, direct_target};
use super::registers;
use crate::address::Address;
use crate::elf::{CodeObject, Kernel, LE};
use crate::inst::{Field, Flow, Inst, Op, Sgpr};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

/// Where the calling convention keeps the return address.
const RETURN_ADDRESS: Sgpr = Sgpr(30);

pub type Located = (Address, Inst);

/// What holds whenever an instruction runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Context {
    pub banks: Banks,
    /// The smallest allocation of the kernels that can get here.
    pub vgprs: Option<u16>,
}

impl Context {
    const FUNCTION_ENTRY: Context = Context { banks: Banks::ZERO, vgprs: None };

    fn or(self, other: Context) -> Context {
        let vgprs = self.vgprs.into_iter().chain(other.vgprs).min();
        Context { banks: self.banks.or(other.banks), vgprs }
    }
}

pub struct Graph<'a> {
    pub object: &'a CodeObject<'a>,
    /// The kernels and function symbols.
    pub functions: BTreeMap<Address, &'a [u8]>,
    /// Code whose address is computed or stored, so that any indirect transfer may reach it.
    pub taken: BTreeSet<Address>,
    /// By the address of the `s_get_pc_i64`.
    pub sums: HashMap<Address, PcSum>,
    /// The instructions of those sums, each with the one that runs next.
    pub arithmetic: BTreeMap<Address, Address>,
    /// The number of each code section's first dword.
    first_dwords: Vec<usize>,
    /// For each dword.
    contexts: Vec<Context>,
    /// Where jumps and calls through registers are known to go.
    resolved: HashMap<Address, Address>,
    /// Everywhere that a jump by an unknown distance may land.
    landings: HashMap<Address, Vec<Address>>,
    /// The branches and jumps to each address.
    arrivals: HashMap<Address, Vec<Address>>,
    /// The addresses after the calls of each function; under `None`, after those of unknown ones.
    continuations: HashMap<Option<Address>, Vec<Address>>,
}

impl<'a> Graph<'a> {
    /// Explores from the kernels and from `functions`.
    pub fn new(object: &'a CodeObject<'a>, functions: impl Iterator<Item = Address>) -> Self {
        let (mut first_dwords, mut dwords) = (Vec::new(), 0);
        for section in &object.code {
            first_dwords.push(dwords);
            dwords += section.bytes.len() / 4;
        }
        let kernels = object.kernels.iter().map(|kernel| (kernel.entry, kernel.name()));
        let stored = object.relocations.iter().filter_map(|relocation| relocation.target);
        let mut graph = Graph {
            object,
            functions: function_symbols(object).chain(kernels).collect(),
            taken: stored.filter(|&target| object.code_section_at(target).is_some()).collect(),
            sums: HashMap::new(),
            arithmetic: BTreeMap::new(),
            first_dwords,
            contexts: vec![Context::default(); dwords],
            resolved: HashMap::new(),
            landings: HashMap::new(),
            arrivals: HashMap::new(),
            continuations: HashMap::new(),
        };
        let functions = functions.chain(graph.taken.iter().copied());
        let mut work: Vec<_> = functions.map(|entry| (entry, Context::FUNCTION_ENTRY)).collect();
        work.extend(object.kernels.iter().map(|kernel| {
            (kernel.entry, Context { banks: Banks::ZERO, vgprs: Some(kernel.descriptor().vgprs()) })
        }));
        // The smallest allocation goes first, so that larger ones change nothing.
        work.sort_by_key(|(_, context)| std::cmp::Reverse(context.vgprs.unwrap_or(u16::MAX)));
        graph.explore(work);
        graph
    }

    fn explore(&mut self, mut work: Vec<(Address, Context)>) {
        let mut at_indirect_transfers = Context::FUNCTION_ENTRY;
        while let Some((at, arriving)) = work.pop() {
            let Some(dword) = self.dword(at) else { continue };
            let before = self.contexts[dword];
            let mut context = before.or(arriving);
            self.contexts[dword] = context;
            let Some(inst) = self.inst(at).filter(|_| context != before) else { continue };
            context.banks = context.banks.after(&inst);
            if inst.info().flow == Flow::Next && inst.op() != Op::S_GET_PC_I64 {
                work.push((at + inst.size(), context));
                continue;
            }
            if !before.banks.is_reached() {
                let taken = self.record(at, &inst);
                work.extend(taken.map(|entry| (entry, at_indirect_transfers)));
            }
            if self.may_reach_taken(at, &inst) {
                let merged = at_indirect_transfers.or(context);
                if std::mem::replace(&mut at_indirect_transfers, merged) != merged {
                    work.extend(self.taken.iter().map(|&entry| (entry, merged)));
                }
            }
            if is_call(&inst) {
                work.extend(self.target(at, &inst).map(|callee| (callee, context)));
                // Compiled functions return in bank 0.
                context.banks = context.banks.or(Banks::ZERO);
            }
            work.extend(self.successors(at, &inst).map(|next| (next, context)));
        }
    }

    /// Notes the edges of an instruction met for the first time. Returns code whose address it takes.
    fn record(&mut self, at: Address, inst: &Inst) -> Option<Address> {
        if inst.op() == Op::S_GET_PC_I64 {
            return self.record_sum(at, pc_sum::evaluate(self.object, at, inst));
        }
        if inst.info().flow == Flow::JumpBy && direct_target(at, inst).is_none() {
            self.landings.insert(at, self.instructions_around(at));
        }
        let next = at + inst.size();
        if is_call(inst) {
            self.continuations.entry(self.target(at, inst)).or_default().push(next);
        } else {
            for target in self.successors(at, inst).collect::<Vec<_>>() {
                if target != next || !inst.info().flow.continues() {
                    self.arrivals.entry(target).or_default().push(at);
                }
            }
        }
        None
    }

    fn record_sum(&mut self, at: Address, sum: PcSum) -> Option<Address> {
        let is_code = self.dword(sum.value).is_some();
        let is_taken = match sum.usage {
            Usage::Transfer(transfer) => {
                self.resolved.insert(transfer, sum.value);
                // The pointer survives a call, and may serve another.
                self.inst(transfer).is_some_and(|inst| is_call(&inst))
            }
            Usage::ComputedJump(jump) => {
                let landings = self.instructions_around(if is_code { sum.value } else { at });
                self.landings.insert(jump, landings);
                false
            }
            Usage::Data => false,
            Usage::Kept => {
                !sum.arithmetic.is_empty() && is_code && self.starts_instruction(sum.value)
            }
        };
        self.arithmetic.extend(sum.arithmetic.iter().copied());
        let value = sum.value;
        self.sums.insert(at, sum);
        (is_code && is_taken && self.taken.insert(value)).then_some(value)
    }

    /// An array's base with a constant folded in can point anywhere, even into an instruction.
    fn starts_instruction(&self, at: Address) -> bool {
        self.functions.contains_key(&at) || self.instructions_around(at).binary_search(&at).is_ok()
    }

    /// Whether `at` lies in an instruction that can run.
    pub fn is_in_instruction(&self, at: Address) -> bool {
        (0..16).map(|back| at.offset(-back)).any(|start| {
            self.context(start).banks.is_reached()
                && self.inst(start).is_some_and(|inst| at < start + inst.size())
        })
    }

    /// Whether some path calls or jumps to the finished sum, which shows it to be a code address.
    pub fn is_ever_entered(&self, sum: &PcSum) -> bool {
        let (mut seen, mut work) = (HashSet::from([sum.finished]), VecDeque::from([sum.finished]));
        while let Some(at) = work.pop_front() {
            let Some(inst) = self.inst(at) else { continue };
            if matches!(inst.info().flow, Flow::Jump | Flow::CallIndirect)
                && inst.operand(Field::Src0).sgpr() == Some(sum.pair)
            {
                return true;
            }
            if registers::scalars(&inst).writes & registers::tuple(sum.pair, 2) == 0 {
                work.extend(self.successors(at, &inst).filter(|&next| seen.insert(next)));
            }
        }
        false
    }

    /// Every instruction of the function that holds `inside`, without the filler after it.
    fn instructions_around(&self, inside: Address) -> Vec<Address> {
        let start = self.functions.range(..=inside).next_back().map_or(inside, |(&start, _)| start);
        let end = self.functions.range(inside + 1..).next().map(|(&end, _)| end);
        let next = |&at: &Address| Some(at + self.inst(at)?.size());
        let mut all: Vec<_> = std::iter::successors(Some(start), next)
            .take_while(|&at| end.is_none_or(|end| at < end) && self.inst(at).is_some())
            .collect();
        let is_filler = |inst: Inst| matches!(inst.op(), Op::S_NOP | Op::S_CODE_END);
        while all.pop_if(|&mut at| self.inst(at).is_some_and(is_filler)).is_some() {}
        all
    }

    /// The kernels that start at `entry`.
    pub fn kernels_at(&self, entry: Address) -> impl Iterator<Item = &'a Kernel<'a>> + use<'a> {
        let kernels = &self.object.kernels;
        let first = kernels.partition_point(|kernel| kernel.entry < entry);
        kernels[first..].iter().take_while(move |kernel| kernel.entry == entry)
    }

    /// How many VGPRs there are at `at`, if it lies in the body of a kernel.
    pub fn own_allocation(&self, at: Address) -> Option<u16> {
        let (&entry, _) = self.functions.range(..=at).next_back()?;
        let size = |kernel: &Kernel| {
            let descriptor = kernel.descriptor();
            if descriptor.has_dynamic_vgprs() { u16::MAX } else { descriptor.vgprs() }
        };
        self.kernels_at(entry).map(size).max()
    }

    pub fn dword_count(&self) -> usize {
        self.contexts.len()
    }

    pub fn instruction_count(&self) -> usize {
        self.contexts.iter().filter(|context| context.banks.is_reached()).count()
    }

    /// Numbers the dwords of all code densely; `None` where no instruction can start.
    pub fn dword(&self, at: Address) -> Option<usize> {
        let index = self.object.code.partition_point(|code| code.address <= at).checked_sub(1)?;
        let section = &self.object.code[index];
        (at < section.end() && at.is_dword_aligned())
            .then(|| self.first_dwords[index] + (at - section.address) as usize / 4)
    }

    pub fn inst(&self, at: Address) -> Option<Inst> {
        Inst::decode(self.object.code_at(at)).filter(|_| at.is_dword_aligned())
    }

    pub fn context(&self, at: Address) -> Context {
        self.dword(at).map_or_else(Context::default, |dword| self.contexts[dword])
    }

    pub fn function_name(&self, at: Address) -> String {
        let name = self.functions.range(..=at).next_back().map(|(_, name)| *name);
        String::from_utf8_lossy(name.unwrap_or(b"(unnamed code)")).into()
    }

    /// The one place to which a branch, jump or call leads, if that is known.
    pub fn target(&self, at: Address, inst: &Inst) -> Option<Address> {
        match inst.info().flow {
            Flow::Jump | Flow::CallIndirect => self.resolved.get(&at).copied(),
            _ => direct_target(at, inst),
        }
    }

    pub fn landings(&self, at: Address) -> &[Address] {
        self.landings.get(&at).map_or(&[], Vec::as_slice)
    }

    /// What can run next in the same function. A call counts as returning.
    pub fn successors(&self, at: Address, inst: &Inst) -> impl Iterator<Item = Address> + use<'_> {
        let next = Some(at + inst.size());
        let (known, landings) = match inst.info().flow {
            Flow::Next | Flow::Call | Flow::CallIndirect => ([next, None], &[][..]),
            Flow::BranchIf => match self.arithmetic.get(&at) {
                Some(&decided) => ([Some(decided), None], &[][..]),
                None => ([self.target(at, inst), next], &[][..]),
            },
            _ => ([self.target(at, inst), None], self.landings(at)),
        };
        known.into_iter().flatten().chain(landings.iter().copied())
    }

    /// A jump through a register that nothing here explains: usually a return.
    pub fn is_open_jump(&self, at: Address, inst: &Inst) -> bool {
        inst.info().flow == Flow::Jump
            && !self.resolved.contains_key(&at)
            && !self.landings.contains_key(&at)
    }

    pub fn may_reach_taken(&self, at: Address, inst: &Inst) -> bool {
        match inst.info().flow {
            Flow::CallIndirect => !self.resolved.contains_key(&at),
            _ => {
                self.is_open_jump(at, inst)
                    && inst.operand(Field::Src0).sgpr() != Some(RETURN_ADDRESS)
            }
        }
    }

    /// The functions that an instruction may call or jump to.
    pub fn callees(&self, at: Address, inst: &Inst) -> Vec<Address> {
        match self.may_reach_taken(at, inst) {
            true => self.taken.iter().copied().collect(),
            false => self.target(at, inst).filter(|_| is_call(inst)).into_iter().collect(),
        }
    }

    pub fn arrivals(&self, at: Address) -> &[Address] {
        self.arrivals.get(&at).map_or(&[], Vec::as_slice)
    }

    /// The instruction that runs into `at` without a jump.
    pub fn previous(&self, at: Address) -> Option<Located> {
        (1..=4).map(|dwords| at.offset(-4 * dwords)).find_map(|before| {
            let inst = self.context(before).banks.is_reached().then(|| self.inst(before))??;
            (before + inst.size() == at && inst.info().flow.continues()).then_some((before, inst))
        })
    }

    /// The same, if there is no other way to get there.
    pub fn sole_previous(&self, at: Address) -> Option<Located> {
        let is_entered = !self.arrivals(at).is_empty()
            || self.functions.contains_key(&at)
            || self.taken.contains(&at)
            || self.continuations.contains_key(&Some(at));
        self.previous(at).filter(|_| !is_entered)
    }

    pub fn predecessors(&self, at: Address) -> impl Iterator<Item = Address> + use<'_> {
        let previous = self.previous(at).map(|(before, _)| before);
        self.arrivals(at).iter().copied().chain(previous)
    }

    /// Where the return at `jump` can lead: after each call of a function that runs into it.
    pub fn return_points(&self, jump: Address) -> Vec<Address> {
        let (mut seen, mut work, mut points) = (HashSet::from([jump]), vec![jump], Vec::new());
        let mut is_taken = false;
        while let Some(at) = work.pop() {
            points.extend(self.continuations.get(&Some(at)).into_iter().flatten());
            is_taken |= self.taken.contains(&at);
            work.extend(self.predecessors(at).filter(|&before| seen.insert(before)));
        }
        points.extend(self.continuations.get(&None).filter(|_| is_taken).into_iter().flatten());
        points
    }
}

pub fn is_call(inst: &Inst) -> bool {
    matches!(inst.info().flow, Flow::Call | Flow::CallIndirect)
}

pub fn function_symbols<'a>(object: &CodeObject<'a>) -> impl Iterator<Item = (Address, &'a [u8])> {
    let functions =
        object.code_symbols().filter(|(symbol, _)| symbol.st_type() == object::elf::STT_FUNC);
    functions.map(|(symbol, names)| {
        (Address(symbol.st_value.get(LE)), names.get(symbol.st_name.get(LE)))
    })
}
