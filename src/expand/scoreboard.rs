//! One forward pass over the patched code that knows which matrix instructions are in flight, and
//! adds the pads and waits that the rules demand for them.

use super::dispatch::{Dispatcher, Matched};
use super::outcomes::{Match, Ruling};
use super::unfinished::{MAX_AGE, Unfinished};
use super::waits::wait_alu;
use crate::analysis::{Analysis, Block, Direction, solve};
use crate::inst::{Banks, Class, Family, Field, Flow, Inst, LDS_DMA, Op, Vgprs};
use crate::options::ChosenRule;
use crate::patch::{Change, Demand, Edits, Outcome, Patch, Site};
use crate::program::{Entry, InstId, Marks};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Past this many, the oldest is settled for the worst case. That keeps the time linear.
const MAX_FLIGHTS: usize = 96;
/// The same at the end of a block, since a path that skips a WMMA ages none of the others.
const MAX_CARRIED: usize = 24;
/// The same for all the paths into one block together.
const MAX_JOINED: usize = 16 * MAX_CARRIED;

/// How many more steps of the matrix pipe a wait may cover, so that it serves the next one too.
/// Two are one scaled WMMA, which a run of memory operations would wait for a moment later.
const MAX_SHARED: u8 = 2;

/// An instruction of the patched code: its site, and its position in that site's code.
type Place = (InstId, u16);

/// A matrix instruction that may yet need a pad or a wait directly after it.
#[derive(Clone, Copy, PartialEq)]
struct Flight {
    place: Place,
    result: Vgprs,
    inputs: [Vgprs; 5],
    /// The vector ALU slots that a dependent instruction needs, and how many have passed beside its pad.
    needed: u8,
    slots: u8,
    /// Whether it has to be complete when its run ends.
    is_in_run: bool,
    /// Whether it was issued in this block, so that all older ones have passed through it.
    is_local: bool,
}

#[derive(Clone, PartialEq)]
struct Board {
    banks: Banks,
    /// Oldest first.
    flights: Vec<Flight>,
    /// What memory operations have to wait for.
    unfinished: Unfinished,
}

/// What is added at one place, in the order of the code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Addition {
    WaitBefore,
    /// The instruction is an `s_wait_alu`, which takes the count.
    WaitItself,
    PadAfter,
    WaitAfter,
}

struct Pass<'a, 'e> {
    dispatcher: &'a Dispatcher,
    analysis: &'a Analysis<'a>,
    edits: &'e Edits,
    /// The size of each pad, and the count of each wait.
    additions: FxHashMap<(Place, Addition), u8>,
    /// The rules that have demanded slots, and completion.
    rules: [Option<&'a ChosenRule>; 2],
    /// The last wait added in this block since a matrix instruction, and the count that it needed.
    shared_wait: Option<((Place, Addition), u8)>,
}

pub fn guard(dispatcher: &Dispatcher, analysis: &Analysis, matched: &mut Matched) {
    let (cfg, outside) = (analysis.cfg(), analysis.banks_outside());
    let mut pass = Pass {
        dispatcher,
        analysis,
        edits: &matched.edits,
        additions: FxHashMap::default(),
        rules: [None; 2],
        shared_wait: None,
    };
    let mut boards = vec![None; cfg.len()];
    for &(block, entry) in &cfg.roots {
        let banks = if entry == Entry::Kernel { Banks::ZERO } else { outside };
        boards[block] = join(&boards[block], &Some(Board::empty(banks)));
    }
    solve(
        cfg,
        Direction::Forward,
        boards,
        |block, board| board.iter_mut().for_each(|it| pass.block(block, it)),
        join,
    );

    let Pass { additions, rules, .. } = pass;
    let mut additions = Vec::from_iter(additions);
    additions.sort_unstable();
    // From the back, so that the positions still to come keep their meaning.
    for (((id, position), addition), number) in additions.into_iter().rev() {
        let Some(chosen) = rules[usize::from(addition != Addition::PadAfter)] else { continue };
        let mut here = dispatcher.rules_at(analysis, id).iter();
        let chosen = here.find(|it| it.rule.id == chosen.rule.id).unwrap_or(chosen);
        let (rule, size) = (chosen.rule.id, analysis.text().inst(id).size());
        if let Some(lock) = analysis.function.lock_on(id..id + size).filter(|_| chosen.is_on) {
            dispatcher.fail(analysis, matched, id, rule, lock.into());
            continue;
        }
        let ruling = if chosen.is_on { Ruling::Patched } else { Ruling::Skipped };
        matched.matches.push(Match { id, rule, ruling, warning: None });
        if chosen.is_on {
            let (code, at) = (
                &mut matched.edits.get_or_add(analysis.function, analysis.text(), id).code,
                usize::from(position),
            );
            let wait =
                |others: u16| Inst::sopp(Op::S_WAIT_ALU, others & 0x0fff | u16::from(number) << 12);
            match addition {
                Addition::WaitBefore => code.insert(at, wait(wait_alu::NOTHING).into()),
                Addition::WaitItself => code[at].inst = wait(code[at].inst.simm16()),
                Addition::PadAfter => {
                    code.insert_many(at + 1, (0..number).map(|_| Inst::v_nop().into()))
                }
                Addition::WaitAfter => code.insert(at + 1, wait(wait_alu::NOTHING).into()),
            }
        }
    }
    matched.edits.sort();
}

fn join(known: &Option<Board>, arriving: &Option<Board>) -> Option<Board> {
    let Some(arriving) = arriving else { return known.clone() };
    let mut board = known.clone().unwrap_or(Board::empty(arriving.banks));
    board.banks = board.banks.join(arriving.banks);
    for &flight in &arriving.flights {
        let is_same = |it: &&mut Flight| {
            (it.place, it.result, it.inputs) == (flight.place, flight.result, flight.inputs)
        };
        match board.flights.iter_mut().find(is_same) {
            Some(known) => {
                known.slots = known.slots.min(flight.slots);
                known.is_in_run |= flight.is_in_run;
            }
            None => board.flights.push(Flight { is_local: false, ..flight }),
        }
    }
    board.unfinished.join(&arriving.unfinished);
    Some(board)
}

impl Flight {
    fn needs_slots(&self) -> bool {
        self.needed != 0 && self.slots <= self.needed
    }

    fn is_touched(&self, vgprs: Vgprs, writes: bool) -> bool {
        self.result.may_overlap(vgprs)
            || (writes && self.inputs.iter().any(|it| it.count != 0 && it.may_overlap(vgprs)))
    }
}

impl Board {
    fn empty(banks: Banks) -> Board {
        Board { banks, flights: Vec::new(), unfinished: Unfinished::NONE }
    }

    /// Takes in a wait for all but the youngest `count` of the matrix pipe.
    fn complete(&mut self, count: u8) {
        self.unfinished.wait(count);
        if count == 0 {
            self.flights.iter_mut().for_each(|it| it.is_in_run = false);
            self.tidy();
        }
    }

    fn pass_slots(&mut self, count: u8) {
        self.flights.iter_mut().for_each(|it| it.slots = (it.slots + count).min(it.needed + 1));
    }

    fn tidy(&mut self) {
        self.flights.retain(|flight| flight.is_in_run || flight.needs_slots());
    }
}

type Operands = SmallVec<[(Vgprs, Field, bool); 8]>;

impl Pass<'_, '_> {
    fn block(&mut self, block: Block, board: &mut Board) {
        let (analysis, cfg) = (self.analysis, self.analysis.cfg());
        let (range, outside) = (cfg.range(block), analysis.banks_outside());
        let mut edits = self.edits.from(range.start).iter().peekable();
        let marked = analysis.function.marked_in(range.clone()).iter();
        let mut relevant = marked
            .filter(|it| it.marks.meets(Marks::MATRIX | Marks::BANKS))
            .map(|it| it.id)
            .peekable();
        let (mut at, mut last_wait) = (range.start, None);
        self.shared_wait = None;
        while at < range.end {
            if board.flights.is_empty() && board.unfinished.is_empty() {
                // With nothing in flight, most instructions do not matter.
                while relevant.next_if(|&id| id < at).is_some() {}
                let edit = edits.peek().map_or(range.end, |edit| edit.site);
                at = relevant.peek().map_or(range.end, |&id| id).min(edit).min(range.end);
                if at == range.end {
                    break;
                }
            }
            let mut step = |place: Place, inst: &Inst, is_last: bool| {
                if analysis.function.is_opaque {
                    board.banks = board.banks.join(outside);
                }
                let leaves = is_last && cfg.leaves(block) && inst.info().flow != Flow::Next;
                self.step(board, place, inst, last_wait, leaves);
                last_wait = (inst.op() == Op::S_WAIT_ALU).then_some(place);
            };
            at = match edits.next_if(|edit| edit.site == at) {
                Some(edit) => {
                    let (last, ends_block) = (edit.code.len() - 1, edit.end() == range.end);
                    (edit.code.iter().enumerate()).for_each(|(it, line)| {
                        step((at, it as u16), &line.inst, ends_block && it == last)
                    });
                    edit.end()
                }
                None => {
                    let (inst, size) = analysis.text().decode(at);
                    step((at, 0), &inst, at + size == range.end);
                    at + size
                }
            };
        }
        if cfg.leaves(block) {
            self.settle(board, board.flights.len());
            *board = Board::empty(board.banks.join(outside));
        }
        let share = |next| MAX_JOINED / cfg.predecessors(next).len();
        let carried = cfg.successors(block).map(share).fold(MAX_CARRIED, usize::min);
        self.settle(board, board.flights.len().saturating_sub(carried));
        board.unfinished.rewind();
    }

    #[inline]
    fn step(
        &mut self,
        board: &mut Board,
        place: Place,
        inst: &Inst,
        last_wait: Option<Place>,
        leaves: bool,
    ) {
        let info = inst.info();
        match inst.op() {
            Op::S_NOP | Op::S_BRANCH => return,
            Op::S_WAIT_ALU if inst.simm16() >> 12 <= MAX_AGE.into() => {
                board.complete((inst.simm16() >> 12) as u8)
            }
            Op::S_WAIT_IDLE => board.complete(0),
            Op::S_TRAP if *inst == Inst::fatal_trap() => {
                self.end_run(board, |_| true);
                *board = Board::empty(board.banks);
            }
            Op::S_SET_VGPR_MSB => return board.banks = board.banks.after(inst),
            _ => {}
        }
        let (is_vector, is_memory) =
            (info.class.is_vector_alu(), matches!(info.class, Class::Lds | Class::Vmem));
        let mut operands = Operands::new();
        let needs_slots = (is_vector || info.flags & LDS_DMA != 0)
            && board.flights.iter().any(Flight::needs_slots);
        let awaits = (is_memory || leaves) && !board.unfinished.is_empty();
        if info.class.is_matrix() || needs_slots || awaits {
            Vgprs::visit(inst, board.banks, |info, vgprs| {
                operands.push((vgprs, info.field, info.access.writes()))
            });
        }
        if needs_slots {
            self.space(board, inst, &operands);
        }
        let demands = if info.class.is_matrix() { self.demands(place, inst) } else { (0, None) };
        match demands.1 {
            _ if inst.is_v_nop() => {}
            Some(Demand::CompleteAfterRun) => self.end_run(board, |it| {
                operands.iter().any(|(vgprs, _, writes)| !writes && it.result.may_overlap(*vgprs))
            }),
            _ => self.end_run(board, |_| true),
        }
        if awaits {
            self.wait_for_memory(board, place, last_wait, (!leaves).then_some(&operands));
        }
        if is_vector {
            board.pass_slots(1);
        }
        if info.class.is_matrix() {
            self.issue(board, place, inst, &operands, demands);
        }
        if needs_slots || info.class.is_matrix() {
            board.tidy();
        }
        board.banks = board.banks.after(inst);
    }

    fn demands(&mut self, place: Place, inst: &Inst) -> (u8, Option<Demand>) {
        let (site, mut demands) =
            (Site::new(self.analysis, self.dispatcher.limits, place.0, *inst), (0, None));
        for chosen in self.dispatcher.matrix_rules(self.analysis, place.0) {
            match (chosen.apply)(&site) {
                Outcome::Patched(Patch {
                    change: Change::Demand(Demand::Slots(slots)), ..
                }) => (demands.0, self.rules[0]) = (slots, Some(chosen)),
                Outcome::Patched(Patch { change: Change::Demand(demand), .. }) => {
                    (demands.1, self.rules[1]) = (Some(demand), Some(chosen))
                }
                _ => {}
            }
        }
        demands
    }

    fn issue(
        &mut self,
        board: &mut Board,
        place: Place,
        inst: &Inst,
        operands: &Operands,
        demands: (u8, Option<Demand>),
    ) {
        self.shared_wait = None;
        // A scaled WMMA counts twice, and the one that runs on the ordinary vector ALU not at all.
        let is_scaled = matches!(inst.info().family, Family::Scale | Family::Scale16);
        let steps = if is_scaled { 2 } else { u8::from(inst.op() != Op::V_WMMA_F32_16X16X4_F32) };
        board.unfinished.advance(steps);
        board.pass_slots(self.additions.get(&(place, Addition::PadAfter)).map_or(0, |&pad| pad));
        // The result is printed first.
        let Some((&(result, ..), sources)) = operands.split_first() else { return };
        let inputs = std::array::from_fn(|it| {
            sources.get(it).map_or(Vgprs::physical(0, 0), |source| source.0)
        });
        let (needed, is_in_run) = (demands.0, demands.1 == Some(Demand::CompleteAfterRun));
        board.flights.push(Flight {
            place,
            result,
            inputs,
            needed,
            slots: 0,
            is_in_run,
            is_local: true,
        });
        if demands.1 == Some(Demand::CompleteBeforeMemory) {
            operands.iter().for_each(|&(vgprs, _, writes)| board.unfinished.add(vgprs, writes));
        } else if is_in_run && self.additions.contains_key(&(place, Addition::WaitAfter)) {
            board.complete(0);
        }
        self.settle(board, board.flights.len().saturating_sub(MAX_FLIGHTS));
    }

    /// Pads each flight that `inst` depends on.
    fn space(&mut self, board: &mut Board, inst: &Inst, operands: &Operands) {
        let class = inst.info().class;
        // The hardware orders one WMMA's accumulator and result after another's.
        let is_ordered = |field| {
            class.is_matrix()
                && (field == Field::Vdst || (class == Class::Wmma && field == Field::Src2))
        };
        let is_touched = |flight: &Flight| {
            let mut unordered = operands.iter().filter(|it| !is_ordered(it.1));
            unordered.any(|&(vgprs, _, writes)| flight.is_touched(vgprs, writes))
        };
        // Pads are rare, and this order of the loops is much the faster.
        let mut unordered = operands.iter().filter(|it| !is_ordered(it.1));
        if !unordered.any(|it| board.flights.iter().any(|flight| flight.is_touched(it.0, it.2))) {
            return;
        }
        for index in (0..board.flights.len()).rev() {
            let flight = &board.flights[index];
            if flight.needs_slots() && is_touched(flight) {
                self.pad(board, index, flight.needed + u8::from(class.is_matrix()));
            }
        }
    }

    fn pad(&mut self, board: &mut Board, index: usize, slots: u8) {
        let flight = board.flights[index];
        let Some(size @ 1..) = slots.checked_sub(flight.slots) else { return };
        let known = self.additions.entry((flight.place, Addition::PadAfter)).or_default();
        let more = size.saturating_sub(std::mem::replace(known, size.max(*known)));
        if flight.is_local {
            board.flights[..index]
                .iter_mut()
                .for_each(|it| it.slots = (it.slots + more).min(it.needed + 1));
        }
    }

    /// Puts a full wait after each flight of a run for which `must_end` holds.
    fn end_run(&mut self, board: &mut Board, must_end: impl Fn(&Flight) -> bool) {
        if !board.flights.iter().any(|it| it.is_in_run) {
            return;
        }
        for index in (0..board.flights.len()).rev() {
            let flight = board.flights[index];
            if flight.is_in_run && must_end(&flight) {
                self.additions.insert((flight.place, Addition::WaitAfter), 0);
                let served = if flight.is_local { 0 } else { index };
                board.flights[served..=index].iter_mut().for_each(|it| it.is_in_run = false);
            }
        }
        board.tidy();
    }

    /// With no `operands`, the instruction leads to code that may touch any register.
    fn wait_for_memory(
        &mut self,
        board: &mut Board,
        place: Place,
        last_wait: Option<Place>,
        operands: Option<&Operands>,
    ) {
        let youngest =
            |all: &Operands| all.iter().filter_map(|it| board.unfinished.age(it.0, it.2)).min();
        let Some(count) = operands.map_or(Some(0), youngest) else { return };
        let own =
            last_wait.map_or((place, Addition::WaitBefore), |wait| (wait, Addition::WaitItself));
        let is_near = |(_, needed): &(_, u8)| last_wait.is_none() && *needed <= count + MAX_SHARED;
        let (key, _) =
            *self.shared_wait.insert(self.shared_wait.filter(is_near).unwrap_or((own, count)));
        self.additions.entry(key).and_modify(|known| *known = count.min(*known)).or_insert(count);
        board.complete(count);
    }

    /// Assumes the worst of what follows the oldest `count` flights.
    fn settle(&mut self, board: &mut Board, count: usize) {
        if count == 0 {
            return;
        }
        for index in (0..count).rev() {
            if board.flights[index].needs_slots() {
                self.pad(board, index, board.flights[index].needed + 1);
            }
        }
        for flight in board.flights.drain(..count).filter(|it| it.is_in_run) {
            self.additions.insert((flight.place, Addition::WaitAfter), 0);
        }
    }
}
