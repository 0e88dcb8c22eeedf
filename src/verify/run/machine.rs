//! One wave that follows its own branches.

use crate::address::Address;
use crate::inst::{Class, Field, Flow, Inst, Op, Sgpr};
use crate::verify::graph::Graph;
use crate::verify::model::floats::FloatFormat;
use crate::verify::model::{Chip, MatrixShape, NoResult, Wave};
use crate::verify::pc_sum::{direct_target, is_prefetch};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A matrix product takes the model about as long as this many other instructions.
const STEPS_OF_A_PRODUCT: usize = 100;

/// Something that both programs must do, in the same order.
pub struct Event {
    pub at: Address,
    pub name: &'static str,
    pub words: Vec<u32>,
}

#[derive(PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// It has used up its steps, or made the events that were asked for.
    Interrupted,
    /// It has left the code.
    Lost,
    Fault(&'static str),
}

pub struct Machine<'a> {
    pub graph: &'a Graph<'a>,
    pub wave: Wave,
    pub at: Address,
    /// The dwords that were stored, by address; those of scratch memory also by lane.
    pub memory: FxHashMap<u64, u32>,
    pub stack: BTreeMap<(u32, usize), u32>,
    pub events: Vec<Event>,
    pub steps: usize,
    pub stops_at_half_products: bool,
}

impl<'a> Machine<'a> {
    pub fn new(graph: &'a Graph<'a>, chip: Chip, entry: Address, seed: u64) -> Self {
        let mut wave = Wave::new(seed, 0);
        wave.chip = chip;
        wave.takes_any_input = true;
        wave.scalars[usize::from(Sgpr::EXEC.0)] = u32::MAX;
        wave.vgprs.insert(0, std::array::from_fn(|lane| lane as u32));
        // The workgroup's ids. Small ones let a kernel past its test of the bounds.
        wave.scalars[108..124].fill(seed as u32 % 2);
        Machine {
            graph,
            wave,
            at: entry,
            memory: FxHashMap::default(),
            stack: BTreeMap::new(),
            events: Vec::new(),
            steps: 0,
            stops_at_half_products: false,
        }
    }

    pub fn run(&mut self, most_steps: usize, most_events: usize) -> Ending {
        while self.steps < most_steps && self.events.len() < most_events {
            let Some(inst) = self.graph.inst(self.at) else { return Ending::Lost };
            self.steps += if inst.info().class.is_matrix() { STEPS_OF_A_PRODUCT } else { 1 };
            match inst.op() {
                Op::S_CODE_END | Op::V_ILLEGAL => return Ending::Lost,
                _ if inst.info().flow == Flow::End => return Ending::Finished,
                _ if self.stops_at_half_products
                    && MatrixShape::of(&inst).is_some_and(|it| it.result == FloatFormat::F16) =>
                {
                    break;
                }
                _ => {}
            }
            match self.step(&inst) {
                Ok(next) => self.at = next,
                Err(NoResult::Fault(why)) => return Ending::Fault(why),
                Err(NoResult::Unmodelled) => return Ending::Lost,
            }
        }
        Ending::Interrupted
    }

    pub fn event(&mut self, name: &'static str, words: Vec<u32>) {
        self.events.push(Event { at: self.at, name, words });
    }

    fn step(&mut self, inst: &Inst) -> Result<Address, NoResult> {
        if let Some(why) = self.wave.chip.certain_fault(inst) {
            return Err(NoResult::Fault(why));
        }
        if inst.info().flow != Flow::Next {
            return self.transfer(inst);
        }
        let outcome = match inst.info().class {
            _ if is_prefetch(inst)
                || matches!(inst.op(), Op::GLOBAL_PREFETCH_B8 | Op::GLOBAL_WB) =>
            {
                Ok(())
            }
            Class::Smem | Class::Vmem => self.access_memory(inst),
            _ => self.wave.execute(self.at, inst),
        };
        match outcome {
            Err(NoResult::Unmodelled) => self.lane_by_lane(inst)?,
            outcome => outcome?,
        }
        for effect in std::mem::take(&mut self.wave.effects) {
            self.event(effect.name, effect.values.into_iter().map(|it| it as u32).collect());
        }
        Ok(self.at + inst.size())
    }

    fn transfer(&mut self, inst: &Inst) -> Result<Address, NoResult> {
        const STACK_POINTER: usize = 32;
        let (at, next) = (self.at, self.at + inst.size());
        let source = self.wave.read_uniform(inst, Field::Src0)?;
        let target = match (direct_target(at, inst), inst.info().flow) {
            (Some(target), _) => target,
            (None, Flow::JumpBy) => next.offset(source as i64),
            (None, _) => Address(source),
        };
        // A dead frame holds return addresses, which differ. No valid program reads it.
        if inst.info().flow == Flow::Jump && inst.operand(Field::Src0).sgpr() == Some(Sgpr(30)) {
            self.stack.split_off(&(self.wave.scalars[STACK_POINTER], 0));
        }
        self.wave.write_uniform(inst, Field::Sdst, next.0)?;
        self.wave.follows_mode_write = false;
        let vcc = self.wave.scalars[usize::from(Sgpr::VCC.0)];
        let is_taken = match inst.op() {
            Op::S_CBRANCH_SCC0 => !self.wave.scc(),
            Op::S_CBRANCH_SCC1 => self.wave.scc(),
            Op::S_CBRANCH_VCCZ => vcc == 0,
            Op::S_CBRANCH_VCCNZ => vcc != 0,
            Op::S_CBRANCH_EXECZ => self.wave.exec() == 0,
            Op::S_CBRANCH_EXECNZ => self.wave.exec() != 0,
            _ => return Ok(target),
        };
        // A long jump may test which way its target lies.
        if !self.graph.facts.decided.contains_key(&at) {
            self.event(
                if is_taken { "a branch that is taken" } else { "a branch that is not taken" },
                Vec::new(),
            );
        }
        Ok(if is_taken { target } else { next })
    }
}
