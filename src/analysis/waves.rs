//! What is true of all the code that can share a wave. It is measured, since the register counts
//! that LLVM declares can be too low for calls across translation units, and for recursion.

use super::banks::BankChanges;
use super::call_graph::CallGraph;
use super::kernels::{Budget, Claims, Kernels};
use super::liveness::{LiveVgprs, Liveness};
use super::{Analysis, Live, ScalarUsage, VgprUsage, cfg};
use crate::elf::CodeObject;
use crate::inst::{Banks, Field, HwReg, Op, ScalarSet, Sgpr, VgprSet, Vgprs};
use crate::program::{Function, Marks, Program};
use std::sync::OnceLock;

/// Functions that calls connect. Each fact is found when it is first asked for.
#[derive(Default)]
pub struct Group {
    members: Vec<usize>,
    /// Whether it calls through a pointer, which may lead into another object.
    calls_out: bool,
    banks: OnceLock<Banks>,
    is_compiled: OnceLock<bool>,
    has_tail_calls: OnceLock<bool>,
    scalars: OnceLock<(ScalarUsage, ScalarSet)>,
    vgprs: OnceLock<Box<(VgprUsage, LiveVgprs)>>,
}

pub struct Waves<'a> {
    pub object: &'a CodeObject<'a>,
    pub program: &'a Program<'a>,
    pub kernels: Kernels<'a>,
    graph: OnceLock<CallGraph>,
    /// For each function, the index of its group.
    groups: OnceLock<(Vec<usize>, Vec<Group>)>,
    budgets: OnceLock<Vec<Option<Budget>>>,
    sets_sched_mode: OnceLock<bool>,
}

/// What the calling convention lets a function of another object read: its arguments.
pub(super) const ARGUMENT_SGPRS: u8 = 34;
pub(super) const ARGUMENT_VGPRS: u8 = 32;
const RETURN_ADDRESS: Sgpr = Sgpr(30);
/// What it lets a function overwrite, and a caller never find a result in.
const TEMPORARY_VGPRS: Vgprs = Vgprs { first: 32, count: 8, unknown_bank: None };
/// The runs of eight SGPRs of which that is true in the convention for graphics too.
const TEMPORARY_SGPRS: [Sgpr; 2] = [Sgpr(40), Sgpr(56)];

impl<'a> Waves<'a> {
    pub fn new(object: &'a CodeObject<'a>, program: &'a Program<'a>, kernels: Kernels<'a>) -> Self {
        Waves {
            object,
            program,
            kernels,
            graph: OnceLock::new(),
            groups: OnceLock::new(),
            budgets: OnceLock::new(),
            sets_sched_mode: OnceLock::new(),
        }
    }

    fn graph(&self) -> &CallGraph {
        self.graph.get_or_init(|| CallGraph::new(self.program))
    }

    fn group(&self, function: usize) -> &Group {
        let (numbers, groups) = self.groups.get_or_init(|| {
            let (mut numbers, mut groups) = (self.graph().components(), Vec::<Group>::new());
            let pointer = self.program.functions.len();
            for function in 0..pointer {
                numbers[function] = if numbers[function] == function {
                    groups.len()
                } else {
                    numbers[numbers[function]]
                };
                groups.resize_with(groups.len().max(numbers[function] + 1), Group::default);
                groups[numbers[function]].members.push(function);
                groups[numbers[function]].calls_out |= self.graph().calls(function, pointer);
            }
            (numbers, groups)
        });
        &groups[numbers[function]]
    }

    fn members<'s>(&'s self, group: &'s Group) -> impl Iterator<Item = Analysis<'s>> {
        group.members.iter().map(|&index| Analysis::new(self, index)).filter(|it| !it.is_alone())
    }

    /// Whether every function that the group can call starts as LLVM's do, and so keeps to the
    /// calling convention.
    pub(super) fn is_compiled(&self, function: usize) -> bool {
        let group = self.group(function);
        let is_compiled = |it: Analysis| !it.function.is_opaque && it.has_prologues();
        *group.is_compiled.get_or_init(|| self.members(group).all(is_compiled))
    }

    /// Whether, besides, only calls enter those functions. Each then reads only its arguments.
    pub(super) fn keeps_convention(&self, function: usize) -> bool {
        let (group, text) = (self.group(function), &self.program.text);
        let has_tail_call = |it: Analysis| {
            it.function.marked(Marks::CALL_OR_JUMP).any(|jump| {
                !jump.op.info().flow.continues()
                    && cfg::leaves(it.function, jump.id, jump.op)
                    && text.inst(jump.id).operand(Field::Src0).sgpr() != Some(RETURN_ADDRESS)
            })
        };
        self.is_compiled(function)
            && !group.has_tail_calls.get_or_init(|| self.members(group).any(has_tail_call))
    }

    /// The bank mode in which functions may call and return. Compilers keep it 0.
    pub(super) fn banks(&self, function: usize) -> Banks {
        let group = self.group(function);
        let at_exits = |analysis: Analysis| BankChanges::new(&analysis, Banks::ZERO).at_exits;
        *group.banks.get_or_init(|| {
            let is_opaque = self.program.functions[function].is_opaque;
            let set = |analysis: Analysis| {
                let setters =
                    analysis.function.marked(Marks::BANKS).map(|it| analysis.text().inst(it.id));
                setters.fold(Banks::ZERO, |all, inst| all.join(Banks::ZERO.after(&inst)))
            };
            // A jump that may land anywhere may also pass over the switch back.
            let each = self.members(group).map(|it| if is_opaque { set(it) } else { at_exits(it) });
            each.fold(Banks::ZERO, Banks::join)
        })
    }

    /// The scalar registers that the group names, and those whose value may be read across a call
    /// or a return.
    pub(super) fn scalars(&self, function: usize) -> &(ScalarUsage, ScalarSet) {
        let group = self.group(function);
        group.scalars.get_or_init(|| {
            let foreign = match () {
                _ if self.object.kernels.is_empty() => {
                    let special = ScalarSet::of(Sgpr::VCC, 2) | ScalarSet::of(Sgpr::M0, 1);
                    let temporaries = TEMPORARY_SGPRS.map(|first| ScalarSet::of(first, 8));
                    !(ScalarSet::SCC | special | temporaries[0] | temporaries[1])
                }
                _ if group.calls_out => ScalarSet::of(Sgpr(0), ARGUMENT_SGPRS),
                _ => ScalarSet::EMPTY,
            };
            self.members(group).fold(
                (ScalarUsage::default(), foreign),
                |(usage, read), analysis| {
                    let own = match analysis.function.is_opaque {
                        true => analysis.scalar_usage().named,
                        false => Liveness::new(&analysis, ScalarSet::EMPTY).inputs(&analysis),
                    };
                    (usage.union(*analysis.scalar_usage()), read | own)
                },
            )
        })
    }

    /// The same for VGPRs. `active_lanes` holds for a call: a callee may overwrite a register before
    /// anything can read it.
    pub(super) fn vgprs(&self, function: usize) -> &(VgprUsage, LiveVgprs) {
        let group = self.group(function);
        group.vgprs.get_or_init(|| {
            let mut foreign = VgprSet::default();
            if self.object.kernels.is_empty() {
                foreign = VgprSet::ALL;
                foreign.remove(TEMPORARY_VGPRS);
            } else if group.calls_out {
                foreign.add(Vgprs::physical(0, ARGUMENT_VGPRS));
            }
            let (mut usage, mut read) = (VgprUsage::default(), foreign);
            for analysis in self.members(group) {
                usage = usage.union(*analysis.vgpr_usage());
                read = match analysis.function.is_opaque {
                    true => VgprSet::ALL,
                    false => read.union(
                        &Liveness::new(&analysis, LiveVgprs::default()).inputs(&analysis).any_lane,
                    ),
                };
            }
            let at_entries = |analysis: Analysis| {
                let is_called = analysis.called_entries().next().is_some();
                is_called.then(|| {
                    Liveness::new(&analysis, LiveVgprs::in_all_lanes(read))
                        .at_called_entries(&analysis)
                })
            };
            let by_callees = self
                .members(group)
                .filter_map(at_entries)
                .fold(LiveVgprs::in_all_lanes(foreign), |a, b| a.union(&b));
            let is_opaque = self.program.functions[function].is_opaque;
            let active_lanes = if is_opaque { read } else { by_callees.active_lanes };
            Box::new((usage, LiveVgprs { active_lanes, any_lane: read }))
        })
    }

    /// Functions of other objects keep to the calling convention, and return with SCHED_MODE 0.
    pub(super) fn may_set_sched_mode(&self, analysis: &Analysis) -> bool {
        let sets_it = |function: &Function| {
            let writes = function.marked(Marks::BANKS).filter(|it| it.op != Op::S_GETREG_B32);
            writes
                .filter_map(|it| self.program.text.inst(it.id).hwreg())
                .any(|bits| bits.id == HwReg::SCHED_MODE)
        };
        if analysis.is_alone() {
            return sets_it(analysis.function);
        }
        self.object.kernels.is_empty()
            || *self.sets_sched_mode.get_or_init(|| self.program.functions.iter().any(sets_it))
    }

    pub(super) fn budget(&self, function: usize) -> Budget {
        let merge =
            |a: Option<Budget>, b: Option<Budget>| a.into_iter().chain(b).reduce(Budget::with);
        let own = |function: &Function| {
            let (kernels, text) = (&self.object.kernels, &self.program.text);
            let before = |id| kernels.partition_point(|kernel| kernel.entry < text.address(id));
            let own = before(function.span.start)..before(function.span.end);
            own.map(|kernel| self.kernels.budget(kernel)).reduce(Budget::with)
        };
        if self.program.calls.is_empty() {
            return own(&self.program.functions[function]).unwrap_or(Budget::OF_CALLEE);
        }
        let budgets = self.budgets.get_or_init(|| {
            let mut budgets: Vec<_> = self.program.functions.iter().map(own).collect();
            budgets.resize(self.graph().nodes, None);
            self.graph().to_callees(&mut budgets, merge);
            budgets
        });
        budgets[function].unwrap_or(Budget::OF_CALLEE)
    }

    /// For each kernel, what new code claims in any function that it can reach.
    pub fn claims_by_kernel(&self, by_function: impl Iterator<Item = Claims>) -> Vec<Claims> {
        let mut claims: Vec<_> = by_function.collect();
        if claims.iter().all(|claims| *claims == Claims::default()) {
            return vec![Claims::default(); self.object.kernels.len()];
        }
        claims.resize(self.graph().nodes, Claims::default());
        self.graph().to_callers(&mut claims, Claims::max);
        let owners =
            self.object.kernels.iter().map(|kernel| self.program.function_of(kernel.entry));
        owners.map(|owner| owner.map(|owner| claims[owner]).unwrap_or_default()).collect()
    }
}
