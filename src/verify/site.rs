//! Decides whether the rewritten code at one place does what the original does there.
//!
//! Nothing says where a replacement ends. It is taken to end at the first instruction after which
//! the two sides agree, apart from registers that nothing reads. Whatever is left of it is then
//! judged like any other inserted code.

use super::banks::Banks;
use super::counterpart::{following, is_padding, is_same, line};
use super::experiment::{Experiment, Leftovers, rounding_difference};
use super::finding::{FindingKind, Problem};
use super::graph::{Graph, Located};
use super::model::{Chip, scalar_result};
use super::readers::{Holder, Readers};
use super::registers::{Register, read_by, written_by};
use super::waits::EarlierLoads;
use crate::address::Address;
use crate::inst::{Class, Field, Flow, HwReg, Inst, Op, Sgpr};
use std::collections::HashMap;

/// A replacement that did not pass.
pub struct Rejection {
    pub problem: Problem,
    pub code: Vec<Located>,
    /// Where the rewritten code goes on with the original's next instruction, if that shows.
    pub resumes: Option<Address>,
}

/// A replacement that has been executed, for other sites with the same instructions and banks.
struct Proof {
    code: Vec<Inst>,
    leftovers: Leftovers,
}

pub struct Sites<'a> {
    old: &'a Graph<'a>,
    new: &'a Graph<'a>,
    chip: Chip,
    pub readers: Readers<'a>,
    earlier_loads: EarlierLoads,
    proofs: HashMap<(Option<Inst>, Banks), Vec<Proof>>,
    pub rounding_difference: Option<f64>,
}

impl<'a> Sites<'a> {
    pub fn new(old: &'a Graph<'a>, new: &'a Graph<'a>, chip: Chip) -> Self {
        Sites {
            old,
            new,
            chip,
            readers: Readers::new(old),
            earlier_loads: EarlierLoads::default(),
            proofs: HashMap::new(),
            rounding_difference: None,
        }
    }

    /// Checks that `code`, which runs before the instruction at `at`, changes nothing that matters.
    pub fn insertion(&mut self, at: Address, code: &[Located]) -> Result<(), Problem> {
        let key = (None, self.old.context(at).banks);
        let is_it = |proof: &&Proof| proof.code.iter().eq(code.iter().map(|(_, inst)| inst));
        let known = self.proofs.get(&key).and_then(|proofs| proofs.iter().find(is_it));
        let leftovers = match known.map(|proof| proof.leftovers.clone()) {
            Some(leftovers) => leftovers,
            None => {
                let mut experiment = Experiment::new(&[], None, key.1, self.chip)?;
                code.iter().try_for_each(|step| experiment.extend(&self.as_executed(step)))?;
                let leftovers = experiment.compare()?;
                self.remember(key, code, &leftovers);
                leftovers
            }
        };
        self.settle(at, None, code, &leftovers)
    }

    /// Finds the instructions from `start` on that stand for `original`.
    pub fn replacement(
        &mut self,
        original: &Located,
        start: Address,
    ) -> Result<Vec<Located>, Rejection> {
        let (at, inst) = *original;
        let key = (Some(inst), self.old.context(at).banks);
        let code_of = |proof: &Proof| line(self.new, start).take(proof.code.len());
        let is_here =
            |proof: &&Proof| code_of(proof).map(|(_, inst)| inst).eq(proof.code.iter().copied());
        let known = self.proofs.get(&key).and_then(|proofs| proofs.iter().find(is_here));
        if let Some(proof) = known {
            let (code, leftovers): (Vec<_>, _) =
                (code_of(proof).collect(), proof.leftovers.clone());
            if self.settle(at, Some(&inst), &code, &leftovers).is_ok() {
                return Ok(code);
            }
        }
        let prelude = self.guard_before(original, start);
        let (code, leftovers) = self.search(&prelude, original, start)?;
        if prelude.is_empty() {
            self.remember(key, &code, &leftovers);
        }
        if let Some(difference) = rounding_difference(original, &code, key.1) {
            self.rounding_difference =
                Some(difference.max(self.rounding_difference.unwrap_or(0.0)));
        }
        Ok(code)
    }

    fn search(
        &mut self,
        prelude: &[Located],
        original: &Located,
        start: Address,
    ) -> Result<(Vec<Located>, Leftovers), Rejection> {
        let (at, inst) = *original;
        let next = following(self.old, original)
            .and_then(|next| line(self.old, next).find(|(_, inst)| !is_padding(inst)));
        let mut experiment =
            Experiment::new(prelude, Some(original), self.old.context(at).banks, self.chip)
                .map_err(|problem| self.unmodelled(problem, start))?;
        let (mut code, mut likeliest) = (Vec::new(), None);
        let mut problem = (FindingKind::Difference, "no code runs in its place".to_owned());
        for step in line(self.new, start) {
            // For the report, the replacement ends where the original's next instruction turns up.
            let is_next = next.is_some_and(|(_, next)| is_same(&next, &step.1));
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
                self.settle(at, Some(&inst), &code, &leftovers).map(|()| leftovers)
            });
            match outcome {
                Ok(leftovers) => return Ok((code, leftovers)),
                Err(why) => problem = why,
            }
            if step.1.op() == Op::S_TRAP {
                break;
            }
        }
        Err(likeliest.unwrap_or(Rejection { problem, code, resumes: None }))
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
        if !is_load || first.is_none_or(|(_, first)| first != *inst) {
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

    fn remember(&mut self, key: (Option<Inst>, Banks), code: &[Located], leftovers: &Leftovers) {
        /// Bounds the search among those of one instruction.
        const MOST_PROOFS: usize = 64;
        let proofs = self.proofs.entry(key).or_default();
        let depends_on_address = code.iter().any(|(_, inst)| inst.op() == Op::S_GET_PC_I64);
        if !depends_on_address && proofs.len() < MOST_PROOFS {
            let code = code.iter().map(|(_, inst)| *inst).collect();
            proofs.push(Proof { code, leftovers: leftovers.clone() });
        }
    }

    /// Checks a replacement's side effects against the code around this site.
    fn settle(
        &mut self,
        at: Address,
        original: Option<&Inst>,
        code: &[Located],
        leftovers: &Leftovers,
    ) -> Result<(), Problem> {
        let after: Vec<_> = match original {
            Some(inst) => self.old.successors(at, inst).collect(),
            None => vec![at],
        };
        for (holder, example) in &leftovers.clobbered {
            if self.is_free_for_entry_code(at, *holder, code) {
                continue;
            }
            if let Some(reader) = after.iter().find_map(|&next| self.readers.find(next, *holder)) {
                let text = format!("{example}, and {}", describe_reader(self.old, reader));
                return Err((FindingKind::Difference, text));
            }
        }
        for &exposed in &leftovers.exposed {
            if let Some(load) = self.earlier_loads.find(self.old, at, exposed) {
                let text = format!(
                    "{} is overwritten while the load at {load:?} may be under way",
                    exposed.0
                );
                return Err((FindingKind::Fault, text));
            }
        }
        self.check_allocation(at, original, code)
    }

    /// An entry prefix or a far jump to an entry may use a pair that holds nothing there: a launch
    /// sets only the first SGPRs, and the calling convention passes nothing in VCC.
    fn is_free_for_entry_code(&self, at: Address, holder: Holder, code: &[Located]) -> bool {
        /// The workgroup's ids and information, and the scratch offset.
        const SYSTEM_SGPRS: u8 = 5;
        let (Holder::Scalar(number), true) = (holder, self.old.functions.contains_key(&at)) else {
            return false;
        };
        // The count is in bits 6:1 of RSRC2.
        let user_sgprs =
            self.old.kernels_at(at).map(|kernel| kernel.descriptor().0[52] >> 1 & 63).max();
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

    fn check_allocation(
        &self,
        at: Address,
        original: Option<&Inst>,
        code: &[Located],
    ) -> Result<(), Problem> {
        let named = |inst: &Inst, banks| [read_by(inst, banks), written_by(inst, banks)].concat();
        let own = original.map_or_else(Vec::new, |inst| named(inst, self.old.context(at).banks));
        for (address, inst) in code {
            let context = self.new.context(*address);
            let Some(allocated) = context.vgprs else { continue };
            let is_outside = |register: &Register| {
                *register >= Register::Vector(allocated) && !own.contains(register)
            };
            if let Some(register) = named(inst, context.banks).into_iter().find(is_outside) {
                let text =
                    format!("`{inst}` uses {register}, but a kernel has only {allocated} VGPRs");
                return Err((FindingKind::Fault, text));
            }
        }
        Ok(())
    }
}

pub fn describe_reader(graph: &Graph, at: Address) -> String {
    match graph.inst(at) {
        Some(inst) => format!("the original's `{inst}` at {at:?} may read it"),
        None => format!("the undecodable code at {at:?} may read it"),
    }
}
