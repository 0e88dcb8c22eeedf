//! Decides whether the rewritten code at one place does what the original does there.
//!
//! Nothing says where a replacement ends. It is taken to end at the first instruction after which
//! the two sides agree, apart from registers that nothing reads. Whatever is left of it is then
//! judged like any other inserted code.

use super::banks::written_mode_bits;
use super::counterpart::{following, is_padding, is_same, line};
use super::experiment::{Leftovers, Skew};
use super::finding::{FindingKind, Problem};
use super::graph::{Graph, Located};
use super::launch::Launch;
use super::model::{Chip, scalar_result};
use super::notebook::{Inquiry, Notebook};
use super::readers::{Carrier, Readers};
use super::registers::{members, scalars, vectors};
use crate::address::Address;
use crate::inst::{Class, Family, Field, Flow, HwReg, Inst, Op, Sgpr};
use rustc_hash::FxHashMap;

/// A replacement that did not pass.
pub struct Rejection {
    pub problem: Problem,
    pub code: Vec<Located>,
    /// Where the rewritten code goes on with the original's next instruction, if that shows.
    pub resumes: Option<Address>,
}

/// Code that does what an instruction of the original does.
type Counterpart = (Vec<Located>, Leftovers);

pub struct Sites<'a> {
    old: &'a Graph<'a>,
    new: &'a Graph<'a>,
    chip: Chip,
    pub readers: Readers<'a>,
    notebook: &'a Notebook,
    used: Option<FxHashMap<Option<Address>, [u16; 2]>>,
    pub rounding_difference: Option<f64>,
}

impl<'a> Sites<'a> {
    pub fn new(old: &'a Graph<'a>, new: &'a Graph<'a>, chip: Chip, notebook: &'a Notebook) -> Self {
        Sites {
            old,
            new,
            chip,
            readers: Readers::new(old),
            notebook,
            used: None,
            rounding_difference: None,
        }
    }

    /// Checks that `code`, which runs before the instruction at `at`, changes nothing that matters.
    pub fn insertion(
        &mut self,
        at: Address,
        skew: Skew,
        code: &[Located],
    ) -> Result<Skew, Problem> {
        let banks = (self.old.context(at).banks, skew);
        let mut experiment = self.notebook.begin(&[], None, banks, self.chip)?;
        code.iter().try_for_each(|step| experiment.extend(&self.as_executed(step)))?;
        let leftovers = experiment.compare()?;
        self.settle(at, None, code, &leftovers).map(|()| leftovers.skew)
    }

    /// Finds the instructions from `start` on that stand for `original`.
    pub fn replacement(
        &mut self,
        original: &Located,
        (start, skew): (Address, Skew),
    ) -> Result<(Vec<Located>, Skew), Rejection> {
        let mut all = self.matches(original, (start, skew))?;
        let has_choice = all.len() > 1;
        let fitting = all.iter().rposition(|it| has_choice && self.leaves_next_site(original, it));
        let (code, leftovers) = all.swap_remove(fitting.unwrap_or(all.len() - 1));
        let banks = (self.old.context(original.0).banks, skew);
        if let Some(difference) = self.notebook.rounding_difference(original, &code, banks) {
            self.rounding_difference =
                Some(difference.max(self.rounding_difference.unwrap_or(0.0)));
        }
        Ok((code, leftovers.skew))
    }

    /// At least one, the shortest first.
    fn matches(
        &mut self,
        original: &Located,
        (start, skew): (Address, Skew),
    ) -> Result<Vec<Counterpart>, Rejection> {
        let (at, inst) = *original;
        if let Some(why) = blind_spot(&inst) {
            return Err(self.unmodelled((FindingKind::NotVerified, why.into()), start));
        }
        let banks = (self.old.context(at).banks, skew);
        let next = following(self.old, original)
            .and_then(|next| line(self.old, next).find(|(_, inst)| !is_padding(inst)))
            .map(|(_, inst)| inst);
        let prelude = self.guard_before(original, start);
        let experiment = self
            .notebook
            .begin(&prelude, Some(original), banks, self.chip)
            .map_err(|problem| self.unmodelled(problem, start))?;
        self.search(experiment, original, start, next)
    }

    /// The instructions after the first `length` that may put back what those have borrowed. `next`
    /// is the original's next instruction.
    fn restorers(
        &self,
        start: Address,
        length: usize,
        next: Option<Inst>,
    ) -> impl Iterator<Item = Located> + use<'a> {
        let may_restore = move |(_, inst): &Located| {
            let is_scalar = inst.info().class == Class::Salu && inst.op() != Op::S_GET_PC_I64;
            let moves_lanes = matches!(
                inst.op(),
                Op::V_READLANE_B32 | Op::V_WRITELANE_B32 | Op::SCRATCH_LOAD_B32 | Op::V_PERM_B32
            );
            (is_scalar || moves_lanes || is_padding(inst))
                && inst.info().flow == Flow::Next
                && next.is_none_or(|next| !is_same(&next, inst))
        };
        line(self.new, start).skip(length).take_while(may_restore)
    }

    fn search(
        &mut self,
        mut experiment: Inquiry,
        &(at, inst): &Located,
        start: Address,
        next: Option<Inst>,
    ) -> Result<Vec<Counterpart>, Rejection> {
        // The second is the last point at which only borrowed registers were wrong.
        let (mut likeliest, mut nearest, mut code) = (None, None, Vec::new());
        let mut problem = (FindingKind::Difference, "no code runs in its place".to_owned());
        for step in line(self.new, start) {
            // For the report, the replacement ends where the original's next instruction turns up.
            let is_next = next.is_some_and(|next| is_same(&next, &step.1));
            if is_next && likeliest.is_none() && !code.is_empty() {
                let resumes = code.iter().rfind(|(_, inst)| !is_padding(inst));
                let resumes = resumes.map_or(Some(start), |last| following(self.new, last));
                likeliest =
                    Some(Rejection { problem: problem.clone(), code: code.clone(), resumes });
            }
            if let Err(stop) = experiment.extend(&self.as_executed(&step)) {
                let is_past_it =
                    stop.0 == FindingKind::NotVerified && step.1.info().flow != Flow::Next;
                if !is_past_it {
                    problem = stop;
                    code.push(step);
                }
                break;
            }
            code.push(step);
            let outcome = experiment.compare().and_then(|leftovers| {
                let settled = self.settle(at, Some(&inst), &code, &leftovers);
                if let (Err(why), None) = (&settled, &likeliest) {
                    nearest =
                        Some(Rejection { problem: why.clone(), code: code.clone(), resumes: None });
                }
                settled.map(|()| leftovers)
            });
            match outcome {
                Ok(leftovers) => {
                    let restorers = self.restorers(start, code.len(), next);
                    return Ok(self.ends(experiment, &(at, inst), (code, leftovers), restorers));
                }
                Err(why) => problem = why,
            }
            if step.1.op() == Op::S_TRAP {
                break;
            }
        }
        Err(likeliest.or(nearest).unwrap_or(Rejection { problem, code, resumes: None }))
    }

    /// The ends that a replacement may have, from `shortest` on. A register may be restored though
    /// nothing reads it, and alone that code would seem to spoil it.
    fn ends(
        &mut self,
        mut experiment: Inquiry,
        (at, inst): &Located,
        shortest: Counterpart,
        restorers: impl Iterator<Item = Located>,
    ) -> Vec<Counterpart> {
        let is_mode_write = |(_, inst): &Located| written_mode_bits(inst).is_some();
        let (mut code, mut all) = (shortest.0.clone(), vec![shortest]);
        for step in restorers {
            let Some((best, left)) = all.last() else { break };
            // Where we know the banks and the rewriter did not, its last write to MODE changes nothing.
            // Neither does the switch by which it restates the banks after one.
            let is_mode_written =
                best.iter().rfind(|it| !is_padding(&it.1)).is_some_and(is_mode_write);
            let ends_mode = match is_mode_written {
                true => step.1.op() == Op::S_SET_VGPR_MSB,
                false => is_mode_write(&step) && best.iter().any(is_mode_write),
            };
            let is_clean = left.clobbered.is_empty() && left.skew.is_none();
            let may_end_mode = is_mode_written && (ends_mode || is_padding(&step.1));
            if (is_clean && !may_end_mode) || experiment.extend(&step).is_err() {
                break;
            }
            code.push(step);
            if let Ok(leftovers) = experiment.compare()
                && (leftovers.is_less_than(left) || (ends_mode && leftovers.skew.is_none()))
                && self.settle(*at, Some(inst), &code, &leftovers).is_ok()
            {
                all.push((code.clone(), leftovers));
            }
        }
        all
    }

    /// Whether the next instruction of the original is still found after `code`. The start of its
    /// replacement can look like the end of this one.
    fn leaves_next_site(&mut self, original: &Located, (code, leftovers): &Counterpart) -> bool {
        let next = following(self.old, original).and_then(|at| Some((at, self.old.inst(at)?)));
        let start = code.last().and_then(|last| following(self.new, last));
        match next.filter(|it| self.chip.may_mishandle(&it.1)).zip(start) {
            Some((next, start)) => self.matches(&next, (start, leftovers.skew)).is_ok(),
            None => true,
        }
    }

    /// The original cannot be executed, but what stands for it may be wrong in any case.
    fn unmodelled(&self, problem: Problem, start: Address) -> Rejection {
        let padding = line(self.new, start).take_while(|(_, inst)| is_padding(inst)).count();
        let code: Vec<_> = line(self.new, start).take(padding + 1).collect();
        let problem = match code.last().map(|(_, inst)| (inst, self.chip.certain_fault(inst))) {
            Some((inst, Some(why))) => (FindingKind::Fault, format!("`{inst}`: {why}")),
            Some((inst, _)) if matches!(inst.op(), Op::S_TRAP | Op::S_CODE_END) => {
                (FindingKind::Difference, "this makes a trap, and the original does not".into())
            }
            _ => (problem.0, format!("the instruction has changed, and {}", problem.1)),
        };
        Rejection { problem, code, resumes: None }
    }

    /// A load that was left alone may have had its mask cleared by the scalar code just before it.
    fn guard_before(&self, (at, inst): &Located, start: Address) -> Vec<Located> {
        const LONGEST_GUARD: usize = 8;
        let first = line(self.new, start).find(|(_, inst)| !is_padding(inst));
        let is_load = matches!(inst.info().class, Class::Vmem | Class::Tensor);
        if self.chip != Chip::StrictB0 || !is_load || first.is_none_or(|(_, first)| first != *inst)
        {
            return Vec::new();
        }
        let is_plain = |(_, inst): &Located| {
            let reads_cluster_id = inst.hwreg().is_some_and(|bits| bits.id == HwReg::IB_STS2);
            is_padding(inst) || reads_cluster_id || scalar_result(inst.op(), 0, 0, false).is_some()
        };
        let earlier = std::iter::successors(self.old.sole_previous(*at), |(at, _)| {
            self.old.sole_previous(*at)
        });
        let mut guard: Vec<_> = earlier.take(LONGEST_GUARD).take_while(is_plain).collect();
        guard.reverse();
        guard
    }

    /// A jump that the line follows is, to the model, a branch.
    fn as_executed(&self, step: &Located) -> Located {
        let is_followed = step.1.op() == Op::S_SET_PC_I64 && following(self.new, step).is_some();
        if is_followed { (step.0, Inst::sopp(Op::S_BRANCH, 0)) } else { *step }
    }

    /// Checks a replacement's side effects against the code around this site.
    fn settle(
        &mut self,
        at: Address,
        original: Option<&Inst>,
        code: &[Located],
        leftovers: &Leftovers,
    ) -> Result<(), Problem> {
        let after = original
            .map_or_else(|| [at].into_iter().collect(), |inst| self.old.successors(at, inst));
        for (holder, example) in &leftovers.clobbered {
            if self.is_free_for_entry_code(at, *holder, code) {
                continue;
            }
            if let Some(reader) = after.iter().find_map(|&next| self.readers.find(next, *holder)) {
                let text = format!("{example}, and {}", describe_reader(self.old, reader));
                return Err((FindingKind::Difference, text));
            }
        }
        self.check_allocations(at, code, leftovers)
    }

    /// An entry prefix or a far jump to an entry may use a pair that holds nothing there: a launch
    /// sets only the first SGPRs, and the calling convention passes nothing in VCC.
    fn is_free_for_entry_code(&self, at: Address, holder: Carrier, code: &[Located]) -> bool {
        /// The workgroup's ids and information, and the scratch offset.
        const SYSTEM_SGPRS: u8 = 5;
        let (Carrier::Scalar(number) | Carrier::Mask(number), true) =
            (holder, self.old.functions.contains_key(&at))
        else {
            return false;
        };
        let user_sgprs =
            self.old.kernels_at(at).map(|kernel| Launch::of(kernel).user_sgprs()).max();
        let first_unset = user_sgprs.map_or(Sgpr::VCC.0, |count| count + SYSTEM_SGPRS);
        let is_its_pair = code.iter().any(|(_, inst)| {
            let pair = match inst.op() {
                Op::S_GET_PC_I64 => inst.operand(Field::Sdst).sgpr(),
                Op::GLOBAL_PREFETCH_B8 => inst.operand(Field::Saddr).sgpr(),
                _ => None,
            };
            pair == Some(Sgpr(number & !1))
        });
        let is_unset = (first_unset..=Sgpr::VCC.next().0).contains(&number);
        is_its_pair && is_unset && self.old.arrivals(at).is_empty()
    }

    /// How many VGPRs and SGPRs the original uses where its metadata counts fewer: in the kernel that
    /// holds `at`, or else anywhere.
    fn undeclared_near(&mut self, at: Address) -> [u16; 2] {
        let old = self.old;
        let all = self.used.get_or_insert_with(|| {
            let mut all = FxHashMap::<_, [u16; 2]>::default();
            for (at, inst) in old.instructions() {
                let access = scalars(&inst);
                let sgprs =
                    members(access.reads | access.writes).filter(|&it| it < Sgpr::VCC.0).last();
                let vgprs = vectors(&inst, old.context(at).banks).map(|it| it.numbers.end).max();
                let counts = [vgprs.unwrap_or(0), sgprs.map_or(0, |it| u16::from(it) + 1)];
                let declared = old.context(at).declared.unwrap_or([u16::MAX; 2]);
                for kind in (0..2).filter(|&kind| counts[kind] > declared[kind]) {
                    for owner in [None, old.kernel_around(at)] {
                        let most = &mut all.entry(owner).or_default()[kind];
                        *most = counts[kind].max(*most);
                    }
                }
            }
            all
        });
        all.get(&old.kernel_around(at)).copied().unwrap_or_default()
    }

    /// Every kernel that gets here must have the VGPRs and the scratch memory that are borrowed.
    fn check_allocations(
        &mut self,
        at: Address,
        code: &[Located],
        leftovers: &Leftovers,
    ) -> Result<(), Problem> {
        let context = code.last().map(|(at, _)| self.new.context(*at)).unwrap_or_default();
        if let (Some(highest), Some(allocated)) = (leftovers.highest_vgpr, context.vgprs)
            && highest >= allocated
        {
            let text = format!("this uses v{highest}, but a kernel has only {allocated} VGPRs");
            return Err((FindingKind::Fault, text));
        }
        let borrowed = [leftovers.highest_vgpr, leftovers.highest_sgpr];
        for (kind, (highest, declared)) in
            borrowed.into_iter().zip(context.declared.into_iter().flatten()).enumerate()
        {
            // Compilers declare too few at times, and that need not be put right.
            if let Some(highest) =
                highest.filter(|&it| it >= declared && it >= self.undeclared_near(at)[kind])
            {
                let text = format!(
                    "this uses {}{highest}, but a kernel's metadata counts only {declared}",
                    ['v', 's'][kind]
                );
                return Err((FindingKind::Difference, text));
            }
        }
        let (Some(&first), Some(&last)) = (leftovers.scratch.first(), leftovers.scratch.last())
        else {
            return Ok(());
        };
        match (self.old.context(at).scratch, context.scratch) {
            (Some((_, used)), _) if first < used => Err((
                FindingKind::Difference,
                format!(
                    "this overwrites scratch memory at offset {first}, which a kernel may be using"
                ),
            )),
            (_, Some((usable, _))) if last + 4 > usable => Err((
                FindingKind::Fault,
                format!(
                    "this writes scratch memory at offset {last}, but a kernel has only {usable} bytes"
                ),
            )),
            (None, _) if self.old.object.kernels.is_empty() => Err((
                FindingKind::NotVerified,
                "this writes the scratch memory of an unknown kernel".into(),
            )),
            _ => Ok(()),
        }
    }
}

/// Why execution could not show that a replacement of `original` is wrong.
fn blind_spot(original: &Inst) -> Option<&'static str> {
    match (original.info().family, original.op()) {
        _ if original.reads_scratch_base() => None,
        (Family::Sopc, _) => Some("random inputs cannot tell comparisons apart"),
        (Family::Vscratch, _) => {
            Some("the model knows scratch memory only as a place for new spills")
        }
        (_, Op::GLOBAL_WB | Op::GLOBAL_PREFETCH_B8) => Some("the model has no caches"),
        _ => None,
    }
}

pub fn describe_reader(graph: &Graph, at: Address) -> String {
    match graph.inst(at) {
        Some(inst) => format!("the original's `{inst}` at {at:?} may read it"),
        None => format!("the undecodable code at {at:?} may read it"),
    }
}
