//! Looks for a reader of a register that differs between the two programs, by walking forward
//! along every path of the original until the register is overwritten.

use super::banks::Banks;
use super::graph::{Graph, is_call};
use super::pc_sum::is_prefetch;
use super::registers::{self, bit};
use crate::address::Address;
use crate::inst::{Access, Field, Flow, INDEXES_VGPRS, Inst, Op, Sgpr};
use std::collections::HashMap;

/// Where a differing value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Scalar(u8),
    /// The lanes that EXEC enables. An ordinary write replaces them all.
    ActiveLanes(u16),
    AllLanes(u16),
    /// Half of the program counter, which may be copied, and be the base of prefetches.
    PcInScalar(u8),
    PcInLane(u16, u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Search {
    holder: Holder,
    /// A call that the search itself entered returns to where the search goes on anyway.
    is_in_callee: bool,
}

enum Fate {
    Read,
    Overwritten,
    Held(Holder),
}

pub struct Readers<'a> {
    graph: &'a Graph<'a>,
    /// For each search, a bit for every dword from which it is known to find no reader.
    cleared: HashMap<Search, Vec<u64>>,
    return_points: HashMap<Address, Vec<Address>>,
}

impl<'a> Readers<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        Readers { graph, cleared: HashMap::new(), return_points: HashMap::new() }
    }

    /// An instruction, from `start` on, that may read `holder` or hand it to unknown code.
    pub fn find(&mut self, start: Address, holder: Holder) -> Option<Address> {
        let mut work = vec![(start, Search { holder, is_in_callee: false })];
        let mut visited = Vec::new();
        let reader = std::iter::from_fn(|| {
            let (at, search) = work.pop()?;
            Some(self.visit(at, search, &mut work, &mut visited).then_some(at))
        })
        .flatten()
        .next();
        if reader.is_some() {
            visited.into_iter().for_each(|(search, dword)| _ = self.mark(search, dword, false));
        }
        reader
    }

    /// Returns the previous mark.
    fn mark(&mut self, search: Search, dword: usize, is_cleared: bool) -> bool {
        let size = self.graph.dword_count().div_ceil(64);
        let word = &mut self.cleared.entry(search).or_insert_with(|| vec![0; size])[dword / 64];
        let (mask, before) = (1 << (dword % 64), *word);
        *word = if is_cleared { before | mask } else { before & !mask };
        before & mask != 0
    }

    /// Whether the instruction at `at` is a reader.
    fn visit(
        &mut self,
        at: Address,
        search: Search,
        work: &mut Vec<(Address, Search)>,
        visited: &mut Vec<(Search, usize)>,
    ) -> bool {
        let graph = self.graph;
        let Some(dword) = graph.dword(at) else { return false };
        if self.mark(search, dword, true) {
            return false;
        }
        visited.push((search, dword));
        let Some(inst) = graph.inst(at) else { return true };
        let context = graph.context(at);
        let copy = copy_of_pc(&inst, context.banks, search.holder);
        work.extend(copy.map(|holder| (at + inst.size(), Search { holder, ..search })));
        if is_indexed_read(graph, at, &inst, search.holder) {
            return true;
        }
        let search = match fate(&inst, context.banks, search.holder) {
            Fate::Read if copy.is_none() => return true,
            Fate::Read => search,
            Fate::Overwritten => return false,
            Fate::Held(holder) => Search { holder, ..search },
        };
        work.extend(graph.successors(at, &inst).map(|next| (next, search)));
        if inst.info().flow == Flow::Next {
            return false;
        }
        let callees = graph.callees(at, &inst);
        if is_call(&inst) && callees.is_empty() {
            return true;
        }
        let entered = Search { is_in_callee: search.is_in_callee || is_call(&inst), ..search };
        work.extend(callees.into_iter().map(|callee| (callee, entered)));
        if graph.is_open_jump(at, &inst) && !search.is_in_callee {
            // In an object with no kernel, a function returns to a caller in another. The calling
            // convention gives it v32 to v39, which carry no argument and no result.
            if graph.object.kernels.is_empty() {
                return !matches!(
                    search.holder,
                    Holder::ActiveLanes(32..40) | Holder::AllLanes(32..40)
                );
            }
            let points = self.return_points.entry(at).or_insert_with(|| graph.return_points(at));
            let in_kernels = points.iter().filter(|&&point| graph.context(point).vgprs.is_some());
            work.extend(in_kernels.map(|&point| (point, search)));
        }
        false
    }
}

/// An index in M0 can reach any VGPR that the original has.
fn is_indexed_read(graph: &Graph, at: Address, inst: &Inst, holder: Holder) -> bool {
    let (Holder::ActiveLanes(number) | Holder::AllLanes(number) | Holder::PcInLane(number, _)) =
        holder
    else {
        return false;
    };
    inst.info().flags & INDEXES_VGPRS != 0
        && graph.own_allocation(at).is_none_or(|count| number < count)
}

fn fate(inst: &Inst, banks: Banks, holder: Holder) -> Fate {
    let scalars = registers::scalars(inst);
    let number = match holder {
        Holder::PcInScalar(_) if is_prefetch(inst) => return Fate::Held(holder),
        Holder::Scalar(number) | Holder::PcInScalar(number) => {
            return match () {
                _ if scalars.reads & bit(number) != 0 => Fate::Read,
                _ if scalars.replaces & bit(number) != 0 => Fate::Overwritten,
                _ => Fate::Held(holder),
            };
        }
        Holder::PcInLane(number, lane) => match named_lane(inst, banks) {
            Some(named) if named != (number, lane) => return Fate::Held(holder),
            Some(_) if inst.op() == Op::V_WRITELANE_B32 => return Fate::Overwritten,
            _ => number,
        },
        Holder::ActiveLanes(number) | Holder::AllLanes(number) => number,
    };
    let uses = || registers::vectors(inst, banks).filter(|tuple| tuple.numbers.contains(&number));
    if uses().any(|tuple| tuple.info.access.reads()) {
        return Fate::Read;
    }
    let is_written = !inst.has_dpp()
        && uses().any(|tuple| {
            tuple.is_certain && tuple.info.access == Access::W && tuple.info.half.is_none()
        });
    // A matrix instruction runs only with every lane enabled.
    if is_written && (holder != Holder::AllLanes(number) || inst.info().class.is_matrix()) {
        return Fate::Overwritten;
    }
    let may_change_exec = scalars.writes & bit(Sgpr::EXEC.0) != 0 || is_call(inst);
    match holder {
        Holder::ActiveLanes(_) if may_change_exec => Fate::Held(Holder::AllLanes(number)),
        _ => Fate::Held(holder),
    }
}

/// The VGPR and the lane of a `v_readlane` or `v_writelane`, if both are certain.
fn named_lane(inst: &Inst, banks: Banks) -> Option<(u16, u32)> {
    if !matches!(inst.op(), Op::V_READLANE_B32 | Op::V_WRITELANE_B32) {
        return None;
    }
    let tuple = registers::vectors(inst, banks).next().filter(|tuple| tuple.is_certain)?;
    Some((tuple.numbers.start, inst.operand(Field::Src1).as_u32()? % 32))
}

/// Where `inst` puts the half of the program counter that is in `holder`.
fn copy_of_pc(inst: &Inst, banks: Banks, holder: Holder) -> Option<Holder> {
    let sgpr = |field| inst.operand(field).sgpr().map(|sgpr| sgpr.0);
    match (holder, inst.op()) {
        (Holder::PcInScalar(number), Op::S_MOV_B32 | Op::S_MOV_B64) => {
            let index = number.checked_sub(sgpr(Field::Src0)?)?;
            let to = sgpr(Field::Sdst).filter(|&to| to < Sgpr::NULL.0)?;
            (index <= u8::from(inst.op() == Op::S_MOV_B64)).then(|| Holder::PcInScalar(to + index))
        }
        (Holder::PcInScalar(number), Op::V_WRITELANE_B32) if sgpr(Field::Src0) == Some(number) => {
            named_lane(inst, banks).map(|(vgpr, lane)| Holder::PcInLane(vgpr, lane))
        }
        (Holder::PcInLane(vgpr, lane), Op::V_READLANE_B32)
            if named_lane(inst, banks) == Some((vgpr, lane)) =>
        {
            sgpr(Field::Vdst).map(Holder::PcInScalar)
        }
        _ => None,
    }
}
