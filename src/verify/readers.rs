//! Looks for a reader of a register that differs between the two programs, by walking forward
//! along every path of the original until the register is overwritten.

use super::banks::PossibleBanks;
use super::graph::{Graph, Located, is_call};
use super::registers::{self, bit};
use super::values::ANY_CALLEE;
use crate::address::Address;
use crate::inst::{
    Access, CROSSES_LANES, Class, EXEC, Field, Flow, INDEXES_VGPRS, Inst, Modifier, Op, Operand,
    Sgpr,
};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

/// Where a differing value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Carrier {
    Scalar(u8),
    /// The low half of an SGPR, which a tensor operation takes only for a multicast mask.
    Mask(u8),
    /// The lanes that EXEC enables. An ordinary write replaces them all.
    ActiveLanes(u16),
    /// The others, which an ordinary read does not see.
    InactiveLanes(u16),
    AllLanes(u16),
}

impl Carrier {
    fn vgpr(self) -> Option<u16> {
        match self {
            Carrier::ActiveLanes(number)
            | Carrier::InactiveLanes(number)
            | Carrier::AllLanes(number) => Some(number),
            _ => None,
        }
    }

    /// By the calling convention. The stack and frame pointers are among them.
    fn may_be_argument(self) -> bool {
        matches!(
            self,
            Carrier::Scalar(..34)
                | Carrier::Mask(..34)
                | Carrier::ActiveLanes(..32)
                | Carrier::AllLanes(..32)
        )
    }

    fn is_beyond_arguments(self) -> bool {
        matches!(self, Carrier::Scalar(34..106) | Carrier::Mask(34..106)) || self.vgpr() >= Some(32)
    }

    /// Whether it may be a result, or the convention has a callee preserve it.
    fn may_be_the_callers(self) -> bool {
        match self {
            Carrier::Scalar(number) | Carrier::Mask(number) => registers::is_callee_saved(number),
            Carrier::InactiveLanes(number)
            | Carrier::ActiveLanes(number)
            | Carrier::AllLanes(number) => number < 32 || (number < 256 && number % 16 >= 8),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Query {
    holder: Carrier,
    /// A call that the search itself entered returns to where the search goes on anyway.
    is_in_callee: bool,
    /// Whether it began in lanes that a caller may have disabled, which the convention never lends.
    is_in_callers_lanes: bool,
}

/// A point of the search. The second kind stands for the edges that many instructions share.
#[derive(Clone, Copy)]
enum SearchPoint {
    Instruction(Address),
    Shared(Shared),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    ReturnPoints(Address),
    Taken { skips_compiled: bool },
    Landings,
}

enum Aftermath {
    Read,
    Overwritten,
    Held(Carrier),
}

pub struct Readers<'a> {
    graph: &'a Graph<'a>,
    /// For each search and 64 nodes, a bit for those from which it is known to find no reader.
    cleared: FxHashMap<(Query, usize), u64>,
    /// Numbers the shared nodes after the dwords.
    shared: FxHashMap<Shared, usize>,
    answers: FxHashMap<(Address, Carrier), Address>,
    /// The largest allocation of any kernel. A bank that is not known cannot be one beyond it.
    most_vgprs: u16,
    exec_writes: OnceCell<Vec<Located>>,
}

impl<'a> Readers<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        let allocations =
            graph.object.kernels.iter().filter_map(|it| graph.own_allocation(it.entry));
        Readers {
            graph,
            most_vgprs: allocations.max().unwrap_or(u16::MAX),
            exec_writes: OnceCell::new(),
            cleared: FxHashMap::default(),
            shared: FxHashMap::default(),
            answers: FxHashMap::default(),
        }
    }

    /// An instruction, from `start` on, that may read `holder` or hand it to unknown code.
    pub fn find(&mut self, start: Address, holder: Carrier) -> Option<Address> {
        if let Some(&reader) = self.answers.get(&(start, holder)) {
            return Some(reader);
        }
        let is_in_callers_lanes = self.graph.object.kernels.is_empty()
            && match holder {
                Carrier::ActiveLanes(_) => self.is_whole_wave(start),
                _ => holder.vgpr().is_some(),
            };
        let search = Query { holder, is_in_callee: false, is_in_callers_lanes };
        let mut work = vec![(SearchPoint::Instruction(start), search)];
        let mut visited = Vec::new();
        while let Some((node, search)) = work.pop() {
            let Some(number) = self.number(node).filter(|&it| !self.mark(search, it, true)) else {
                continue;
            };
            visited.push((search, number));
            let next = |at| (SearchPoint::Instruction(at), search);
            match node {
                SearchPoint::Shared(Shared::ReturnPoints(callee)) => {
                    work.extend(self.graph.return_points(callee).map(next))
                }
                SearchPoint::Shared(Shared::Taken { skips_compiled }) => {
                    let may_read =
                        |to: &Address| !skips_compiled || !self.graph.is_compiled_function(*to);
                    work.extend(self.graph.facts.taken.iter().copied().filter(may_read).map(next))
                }
                SearchPoint::Shared(Shared::Landings) => {
                    work.extend(self.graph.facts.landings.iter().copied().map(next))
                }
                SearchPoint::Instruction(at) if self.is_reader(at, search, &mut work) => {
                    visited.into_iter().for_each(|(search, it)| _ = self.mark(search, it, false));
                    self.answers.insert((start, holder), at);
                    return Some(at);
                }
                SearchPoint::Instruction(_) => {}
            }
        }
        None
    }

    /// Whether the last write to EXEC before `at` is the one by which LLVM enables all lanes.
    fn is_whole_wave(&self, at: Address) -> bool {
        let writes = self.exec_writes.get_or_init(|| {
            let writes_exec =
                |it: &Located| registers::scalars(&it.1).writes & bit(Sgpr::EXEC.0) != 0;
            self.graph.instructions().filter(writes_exec).collect()
        });
        let last = writes[..writes.partition_point(|write| write.0 < at)].last();
        last.is_some_and(|write| write.1.operand(Field::Src0) == Operand::Int(-1))
    }

    fn number(&mut self, node: SearchPoint) -> Option<usize> {
        let fresh = self.graph.dword_count + self.shared.len();
        match node {
            SearchPoint::Instruction(at) => self.graph.dword(at),
            SearchPoint::Shared(shared) => Some(*self.shared.entry(shared).or_insert(fresh)),
        }
    }

    /// Returns the previous mark.
    fn mark(&mut self, search: Query, number: usize, is_cleared: bool) -> bool {
        let word = self.cleared.entry((search, number / 64)).or_default();
        let (mask, before) = (1 << (number % 64), *word);
        *word = if is_cleared { before | mask } else { before & !mask };
        before & mask != 0
    }

    fn is_reader(&self, at: Address, search: Query, work: &mut Vec<(SearchPoint, Query)>) -> bool {
        let graph = self.graph;
        let Some(inst) = graph.inst(at) else { return true };
        // Neither an index nor foreign code can reach a VGPR that the original does not have.
        let exists = |number| graph.own_allocation(at).is_none_or(|count| number < count);
        let is_indexed = |number| inst.info().flags & INDEXES_VGPRS != 0 && exists(number);
        let banks = graph.context(at).banks;
        let search = match fate(&inst, banks, search.holder) {
            _ if search.holder.vgpr().is_some_and(is_indexed) => return true,
            Aftermath::Read
                if !banks.is_certain() && search.holder.vgpr() >= Some(self.most_vgprs) =>
            {
                search
            }
            Aftermath::Read => return true,
            Aftermath::Overwritten => return false,
            Aftermath::Held(holder) => Query { holder, ..search },
        };
        work.extend(
            graph.continuation(at, &inst).map(|next| (SearchPoint::Instruction(next), search)),
        );
        if inst.info().flow == Flow::Next {
            return false;
        }
        let entered = Query { is_in_callee: search.is_in_callee || is_call(&inst), ..search };
        // A compiled function only saves and restores what is no argument.
        let is_passed_over = is_call(&inst) && search.holder.is_beyond_arguments();
        let may_read = |to: &Address| !is_passed_over || !graph.is_compiled_function(*to);
        let Some(transfer) = graph.transfer(at) else {
            let targets = graph.targets(at, &inst).into_iter().filter(may_read);
            work.extend(targets.map(|to| (SearchPoint::Instruction(to), entered)));
            return false;
        };
        let targets = transfer.targets.iter().copied().filter(may_read);
        work.extend(targets.map(|to| (SearchPoint::Instruction(to), entered)));
        let taken = Shared::Taken { skips_compiled: is_passed_over };
        work.extend(transfer.is_unknown.then_some((SearchPoint::Shared(taken), entered)));
        work.extend(
            transfer.is_unbounded.then_some((SearchPoint::Shared(Shared::Landings), entered)),
        );
        let returns = || transfer.returns.iter().filter(|_| !search.is_in_callee);
        work.extend(
            returns().map(|&callee| (SearchPoint::Shared(Shared::ReturnPoints(callee)), search)),
        );
        // An object with no kernel is called from another, and so may be a function whose address is taken.
        let may_leave = |&callee: &Address| {
            graph.object.kernels.is_empty()
                && (callee == ANY_CALLEE || graph.functions.contains_key(&callee))
        };
        (transfer.is_unknown
            && graph.may_run(at)
            && search.holder.may_be_argument()
            && search.holder.vgpr().is_none_or(exists))
            || (returns().any(may_leave)
                && (search.is_in_callers_lanes || search.holder.may_be_the_callers()))
    }
}

fn fate(inst: &Inst, banks: PossibleBanks, holder: Carrier) -> Aftermath {
    let scalars = registers::scalars(inst);
    let number = match holder {
        Carrier::Mask(number) if takes_as_mask(inst, number) => return Aftermath::Held(holder),
        Carrier::Scalar(number) | Carrier::Mask(number) => {
            return match () {
                _ if scalars.reads & bit(number) != 0 => Aftermath::Read,
                _ if scalars.replaces & bit(number) != 0 => Aftermath::Overwritten,
                _ => Aftermath::Held(holder),
            };
        }
        Carrier::ActiveLanes(number)
        | Carrier::InactiveLanes(number)
        | Carrier::AllLanes(number) => number,
    };
    let uses = || registers::vectors(inst, banks).filter(|tuple| tuple.numbers.contains(&number));
    let is_read = inst.op() != Op::V_WRITELANE_B32 && uses().any(|tuple| tuple.info.access.reads());
    if is_read && (holder != Carrier::InactiveLanes(number) || reads_other_lanes(inst)) {
        return Aftermath::Read;
    }
    let is_written = !inst.has_dpp()
        && uses().any(|tuple| {
            tuple.is_certain && tuple.info.access == Access::W && tuple.info.half.is_none()
        });
    let holder = match holder {
        // A matrix instruction runs only with every lane enabled.
        _ if is_written && inst.info().class.is_matrix() => return Aftermath::Overwritten,
        Carrier::ActiveLanes(_) if is_written => return Aftermath::Overwritten,
        _ if is_written => Carrier::InactiveLanes(number),
        _ => holder,
    };
    match holder {
        _ if scalars.writes & bit(Sgpr::EXEC.0) == 0 => Aftermath::Held(holder),
        Carrier::InactiveLanes(_) if only_disables_lanes(inst) => Aftermath::Held(holder),
        _ => Aftermath::Held(Carrier::AllLanes(number)),
    }
}

fn takes_as_mask(inst: &Inst, number: u8) -> bool {
    let holds = |field| match inst.operand(field) {
        Operand::Scalar { first, count } => registers::tuple(first, count) & bit(number) != 0,
        _ => false,
    };
    inst.info().class == Class::Tensor
        && inst.operand(Field::Group1).sgpr() == Some(Sgpr(number))
        && ![Field::Group0, Field::Group2, Field::Group3].into_iter().any(holds)
}

/// Whether it may see lanes that EXEC does not enable.
fn reads_other_lanes(inst: &Inst) -> bool {
    let info = inst.info();
    info.reads & EXEC == 0
        || inst.has_dpp()
        || info.class.is_matrix()
        || info.modifier(Modifier::ScaleSel).is_some()
        || info.flags & CROSSES_LANES != 0
}

fn only_disables_lanes(inst: &Inst) -> bool {
    let is_exec = |field| inst.operand(field).sgpr() == Some(Sgpr::EXEC);
    match inst.op() {
        Op::S_AND_SAVEEXEC_B32 => !is_exec(Field::Sdst),
        Op::S_AND_B32 => is_exec(Field::Src0) || is_exec(Field::Src1),
        Op::S_AND_NOT1_B32 => is_exec(Field::Src0),
        // A comparison gives 0 in the lanes that are off.
        _ => inst.info().class == Class::Valu && inst.info().writes & EXEC != 0,
    }
}
