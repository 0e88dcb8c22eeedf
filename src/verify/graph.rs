//! The code of one object that can run, and how control passes through it.

use super::code::Code;
use super::pc_sum::direct_target;
use super::values::{self, ANY_CALLEE, Context, Destinations, Facts};
use crate::address::Address;
use crate::elf::Kernel;
use crate::inst::{Flow, Inst};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type Located = (Address, Inst);
pub type Addresses = SmallVec<[Address; 2]>;

/// Every unknown jump can lead to every taken address, and every unbounded one to every landing. A
/// search that goes by way of these two made-up places need not follow each such pair.
const TAKEN: Address = Address(u64::MAX - 1);
const LANDINGS: Address = Address(u64::MAX - 2);

pub fn is_hub(at: Address) -> bool {
    matches!(at, TAKEN | LANDINGS)
}

pub struct Graph<'a> {
    code: Code<'a>,
    pub facts: Facts,
    /// The last instruction of each sum that ends in a jump, with where that goes.
    far_jumps: FxHashMap<Address, Address>,
    /// The branches, jumps and calls that are known to lead to each address.
    arrivals: FxHashMap<Address, Addresses>,
    /// The jumps that return from each function.
    exits: FxHashMap<Address, Addresses>,
    unknown_transfers: Vec<Address>,
    unbounded_transfers: Vec<Address>,
}

impl<'a> std::ops::Deref for Graph<'a> {
    type Target = Code<'a>;

    fn deref(&self) -> &Code<'a> {
        &self.code
    }
}

impl<'a> Graph<'a> {
    pub fn new(code: Code<'a>, functions: &[Address], landings: Option<&[Address]>) -> Self {
        let facts = values::analyse(&code, functions, landings);
        let (mut arrivals, mut exits) =
            (FxHashMap::<_, Addresses>::default(), FxHashMap::<_, Addresses>::default());
        for (&at, transfer) in &facts.transfers {
            transfer.targets.iter().for_each(|&to| arrivals.entry(to).or_default().push(at));
            transfer.returns.iter().for_each(|&callee| exits.entry(callee).or_default().push(at));
        }
        let those = |is_one: fn(&Destinations) -> bool| {
            facts.transfers.iter().filter(|(_, it)| is_one(it)).map(|(&at, _)| at).collect()
        };
        let only_target = |jump| match facts.transfers.get(&jump)? {
            Destinations { targets, is_unknown: false, is_unbounded: false, returns }
                if returns.is_empty() && targets.len() == 1 =>
            {
                Some((jump, *targets.first()?))
            }
            _ => None,
        };
        let mut graph = Graph {
            far_jumps: facts.sums.values().filter_map(|sum| only_target(sum.jump?)).collect(),
            unknown_transfers: those(|it| it.is_unknown),
            unbounded_transfers: those(|it| it.is_unbounded),
            arrivals: FxHashMap::default(),
            exits,
            code,
            facts,
        };
        for (at, inst) in graph.instructions() {
            if let Some(to) = direct_target(at, &inst) {
                arrivals.entry(to).or_default().push(at);
            }
        }
        graph.arrivals = arrivals;
        graph
    }

    /// Those that can run, by address.
    pub fn instructions(&self) -> impl Iterator<Item = Located> + use<'_, 'a> {
        let reached =
            self.dwords().zip(&self.facts.contexts).filter(|(_, it)| it.banks.is_reached());
        reached.filter_map(|(at, _)| Some((at, self.inst(at)?)))
    }

    pub fn instruction_count(&self) -> usize {
        self.facts.contexts.iter().filter(|context| context.banks.is_reached()).count()
    }

    pub fn context(&self, at: Address) -> Context {
        self.dword(at).map_or_else(Context::default, |dword| self.facts.contexts[dword])
    }

    /// False for code that no kernel of the object reaches, which is compared only if it has a symbol
    /// or has moved.
    pub fn may_run(&self, at: Address) -> bool {
        self.object.kernels.is_empty() || self.context(at).vgprs.is_some()
    }

    /// Whether `at` lies in an instruction that can run.
    pub fn is_in_instruction(&self, at: Address) -> bool {
        self.context(at).banks.is_reached() || self.is_inside_instruction(at, &self.facts.contexts)
    }

    /// The entry of the kernel in whose body `at` lies.
    pub fn kernel_around(&self, at: Address) -> Option<Address> {
        let (&entry, _) = self.functions.range(..=at).next_back()?;
        self.kernels_at(entry).next().map(|_| entry)
    }

    /// How many VGPRs there are at `at`, if it lies in the body of a kernel.
    pub fn own_allocation(&self, at: Address) -> Option<u16> {
        let entry = self.kernel_around(at)?;
        let size = |kernel: &Kernel| {
            let descriptor = kernel.descriptor();
            if descriptor.has_dynamic_vgprs() { u16::MAX } else { descriptor.vgprs() }
        };
        self.kernels_at(entry).map(size).max()
    }

    /// Where a branch or a direct call leads, or a jump to an address that was just computed.
    pub fn target(&self, at: Address, inst: &Inst) -> Option<Address> {
        direct_target(at, inst).or_else(|| self.far_jumps.get(&at).copied())
    }

    pub fn transfer(&self, at: Address) -> Option<&Destinations> {
        self.facts.transfers.get(&at)
    }

    /// Where an instruction can branch, jump or call to. Returns are left out.
    pub fn targets(&self, at: Address, inst: &Inst) -> Addresses {
        self.targets_or_hubs(at, inst).into_iter().flat_map(|to| self.after_hub(to)).collect()
    }

    /// Where a hub leads. Any other place stands for itself.
    pub fn after_hub(&self, at: Address) -> Addresses {
        match at {
            TAKEN => self.facts.taken.iter().copied().collect(),
            LANDINGS => Addresses::from_slice(&self.facts.landings),
            _ => Addresses::from_slice(&[at]),
        }
    }

    /// What leads to a hub. Any other place stands for itself.
    fn before_hub(&self, at: Address) -> Addresses {
        match at {
            TAKEN => Addresses::from_slice(&self.unknown_transfers),
            LANDINGS => Addresses::from_slice(&self.unbounded_transfers),
            _ => Addresses::from_slice(&[at]),
        }
    }

    fn targets_or_hubs(&self, at: Address, inst: &Inst) -> Addresses {
        let Some(transfer) = self.transfer(at) else {
            let decided = self.facts.decided.get(&at);
            let is_possible = |to: &Address| decided.is_none_or(|ways| ways.contains(to));
            return direct_target(at, inst).filter(is_possible).into_iter().collect();
        };
        let hubs =
            [transfer.is_unknown.then_some(TAKEN), transfer.is_unbounded.then_some(LANDINGS)];
        transfer.targets.iter().copied().chain(hubs.into_iter().flatten()).collect()
    }

    /// The instruction after this one, if it can run next or after a return.
    pub fn continuation(&self, at: Address, inst: &Inst) -> Option<Address> {
        let next = at + inst.size();
        let goes_on = match inst.info().flow {
            Flow::Next => true,
            Flow::BranchIf => self.facts.decided.get(&at).is_none_or(|ways| ways.contains(&next)),
            Flow::Call | Flow::CallIndirect => self.facts.returning_calls.contains(&at),
            _ => false,
        };
        goes_on.then_some(next)
    }

    /// The instructions after the calls of `callee`.
    pub fn return_points(&self, callee: Address) -> impl Iterator<Item = Address> + use<'_, 'a> {
        let calls = self.facts.callers.get(&callee).into_iter().flatten();
        calls.filter_map(|&call| Some(call + self.inst(call)?.size()))
    }

    /// What can run directly after an instruction: a call leads into its callee, a return out.
    pub fn successors(&self, at: Address, inst: &Inst) -> Addresses {
        self.successors_or_hubs(at, inst).into_iter().flat_map(|to| self.after_hub(to)).collect()
    }

    pub fn successors_or_hubs(&self, at: Address, inst: &Inst) -> Addresses {
        if inst.info().flow == Flow::Next {
            return Addresses::from_slice(&[at + inst.size()]);
        }
        let (mut all, transfer) = (self.targets_or_hubs(at, inst), self.transfer(at));
        if !is_call(inst) || transfer.is_some_and(|it| it.is_unknown) {
            all.extend(self.continuation(at, inst));
        }
        let returns = transfer.into_iter().flat_map(|it| &it.returns);
        all.extend(returns.flat_map(|&callee| self.return_points(callee)));
        all
    }

    /// The branches, jumps and calls that can lead to `at`.
    pub fn arrivals(&self, at: Address) -> Addresses {
        self.arrivals_or_hubs(at).into_iter().flat_map(|from| self.before_hub(from)).collect()
    }

    fn arrivals_or_hubs(&self, at: Address) -> Addresses {
        let mut all = self.arrivals.get(&at).cloned().unwrap_or_default();
        if !self.unknown_transfers.is_empty() && self.facts.taken.contains(&at) {
            all.push(TAKEN);
        }
        if self.facts.landings.binary_search(&at).is_ok() {
            all.push(LANDINGS);
        }
        all
    }

    /// The instruction that runs into `at` without a jump, or the call that returns there.
    pub fn previous(&self, at: Address) -> Option<Located> {
        (1..=4).map(|dwords| at.offset(-4 * dwords)).find_map(|before| {
            let inst = self.context(before).banks.is_reached().then(|| self.inst(before))??;
            (self.continuation(before, &inst) == Some(at)).then_some((before, inst))
        })
    }

    /// The same, if there is no other way to get there.
    pub fn sole_previous(&self, at: Address) -> Option<Located> {
        self.previous(at).filter(|_| !self.is_entry(at) && self.arrivals_or_hubs(at).is_empty())
    }

    /// Whether code that we cannot see may start running here.
    pub fn is_entry(&self, at: Address) -> bool {
        self.functions.contains_key(&at) || self.facts.taken.contains(&at)
    }

    /// What can run directly before `at`. The inverse of `successors`.
    pub fn predecessors(&self, at: Address) -> Addresses {
        self.predecessors_or_hubs(at).into_iter().flat_map(|from| self.before_hub(from)).collect()
    }

    /// `at` may be a hub itself.
    pub fn predecessors_or_hubs(&self, at: Address) -> Addresses {
        if is_hub(at) {
            return self.before_hub(at);
        }
        let mut all = self.arrivals_or_hubs(at);
        match self.previous(at) {
            Some((call, inst)) if is_call(&inst) => {
                let transfer = self.transfer(call);
                let known = transfer.into_iter().flat_map(|it| it.targets.iter().copied());
                let any =
                    transfer.filter(|it| it.is_unknown || it.is_unbounded).map(|_| ANY_CALLEE);
                let callees = direct_target(call, &inst).into_iter().chain(known).chain(any);
                all.extend(callees.filter_map(|it| self.exits.get(&it)).flatten().copied());
                all.extend(any.map(|_| call));
            }
            previous => all.extend(previous.map(|(before, _)| before)),
        }
        all
    }
}

pub fn is_call(inst: &Inst) -> bool {
    matches!(inst.info().flow, Flow::Call | Flow::CallIndirect)
}
