//! One forward pass over the patched code that knows which matrix instructions are in flight, and
//! adds the pads and waits that the rules demand for them.

use super::dispatch::{Dispatcher, Matched};
use super::outcomes::{Match, Ruling};
use super::unfinished::{MAX_AGE, Unfinished};
use super::waits::wait_alu;
use crate::analysis::{Analysis, Block, Direction, solve};
use crate::inst::{Banks, Class, Family, Field, Flow, Inst, LDS_DMA, Op, Vgprs};
use crate::options::ChosenRule;
use crate::patch::{Demand, Edits, Outcome, Patch, PatchKind, Site};
use crate::program::{Entry, InstId, Marks};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Past this many, the oldest is settled for the worst case. That keeps the time linear.
const MAX_FLIGHTS: usize = 96;
/// The same at the end of a block, since a path that skips a WMMA ages none of the others.
const MAX_CARRIED: usize = 24;
/// The same for all the paths into one block together.
const MAX_JOINED: usize = 16 * MAX_CARRIED;

/// How many more steps of the matrix pipe a wait may cover, so that it serves the next one too.
/// Two are one scaled WMMA, which a run of memory operations would wait for a moment later.
const MAX_SHARED: u8 = 2;

/// The clock at the start of a block, which is more than any flight needs.
const START: u32 = 1 << 8;
const NO_VGPRS: Vgprs = Vgprs { first: 0, count: 0, unknown_bank: None };

/// An instruction of the patched code: its site, and its position in that site's code.
type LineId = (InstId, u16);

/// A matrix instruction that may yet need a pad or a wait directly after it.
#[derive(Clone, Copy, PartialEq)]
struct Flight {
    place: LineId,
    result: Vgprs,
    inputs: [Vgprs; 5],
    /// The [coarse](Vgprs::coarse) set of the result, and of all its operands.
    coarse: [u64; 2],
    /// The vector ALU slots that a dependent instruction needs.
    needed: u8,
    /// The board's clock, less the slots that have passed beside its pad.
    since: u32,
    /// Whether it has to be complete when its run ends.
    is_in_run: bool,
    /// Whether it was issued in this block, so that all older ones have passed through it.
    is_local: bool,
}

#[derive(Clone, PartialEq)]
struct Board {
    banks: Banks,
    /// Oldest first. Within a block, some may be over already.
    flights: VecDeque<Flight>,
    /// Counts vector ALU slots.
    clock: u32,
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
    /// The banks with which each block was last entered.
    entered: Vec<Option<Banks>>,
    /// The size of each pad, and the count of each wait.
    additions: FxHashMap<(LineId, Addition), u8>,
    /// The rules that have demanded slots, and completion.
    rules: [Option<&'a ChosenRule>; 2],
    /// The last wait added in this block since a matrix instruction, and the count that it needed.
    shared_wait: Option<((LineId, Addition), u8)>,
    /// The instruction before, if it is an `s_wait_alu`.
    last_wait: Option<LineId>,
    /// Whether there has been any pad, and any flight in a run. Most functions have neither.
    has_pads: bool,
    has_runs: bool,
}

pub fn guard(dispatcher: &Dispatcher, analysis: &Analysis, matched: &mut Matched) {
    let (cfg, outside) = (analysis.cfg(), analysis.banks_outside());
    let mut pass = Pass {
        dispatcher,
        analysis,
        edits: &matched.edits,
        entered: vec![None; cfg.len()],
        additions: FxHashMap::default(),
        rules: [None; 2],
        shared_wait: None,
        last_wait: None,
        has_pads: false,
        has_runs: false,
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
        |block, board| *board = board.take().and_then(|it| pass.block(block, it)),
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
                known.since = known.since.max(flight.since);
                known.is_in_run |= flight.is_in_run;
            }
            None => board.flights.push_back(Flight { is_local: false, ..flight }),
        }
    }
    board.unfinished.join(&arriving.unfinished);
    Some(board)
}

impl Flight {
    fn needs_slots(&self, clock: u32) -> bool {
        self.needed != 0 && clock - self.since <= self.needed.into()
    }

    fn is_over(&self, clock: u32) -> bool {
        !self.is_in_run && !self.needs_slots(clock)
    }

    fn is_touched(&self, vgprs: Vgprs, writes: bool) -> bool {
        self.result.may_overlap(vgprs)
            || (writes && self.inputs.iter().any(|it| it.count != 0 && it.may_overlap(vgprs)))
    }
}

impl Board {
    fn empty(banks: Banks) -> Board {
        Board { banks, flights: VecDeque::new(), clock: START, unfinished: Unfinished::NONE }
    }

    /// Takes in a wait for all but the youngest `count` of the matrix pipe.
    fn complete(&mut self, count: u8) {
        self.unfinished.wait(count);
        if count == 0 {
            self.flights.iter_mut().for_each(|it| it.is_in_run = false);
        }
    }

    /// Whether all that was in flight at the start of the block is over.
    fn is_all_local(&self) -> bool {
        !self.unfinished.has_inherited() && self.flights.front().is_none_or(|it| it.is_local)
    }

    fn tidy(&mut self) {
        self.flights.retain(|flight| !flight.is_over(self.clock));
    }

    /// Sets the clocks back to the start, and keeps every age that matters.
    fn rewind(&mut self) {
        for flight in &mut self.flights {
            flight.since = START - (self.clock - flight.since).min(u32::from(flight.needed) + 1);
        }
        self.clock = START;
        self.unfinished.rewind();
    }
}

/// VGPRs, their field, and whether they are written.
type VgprUse = (Vgprs, Field, bool);

/// In printed order.
struct Operands {
    list: [VgprUse; 12],
    count: usize,
}

impl Operands {
    fn all(&self) -> &[VgprUse] {
        &self.list[..self.count]
    }

    #[inline(always)]
    fn read(&mut self, inst: &Inst, banks: Banks) {
        let mut count = 0;
        Vgprs::visit(inst, banks, |info, vgprs| {
            self.list[count] = (vgprs, info.field, info.access.writes());
            count += 1;
        });
        self.count = count;
    }
}

impl Pass<'_, '_> {
    /// `None` if the block hands on nothing that it did not before.
    fn block(&mut self, block: Block, mut state: Board) -> Option<Board> {
        let board = &mut state;
        let is_known = self.entered[block].replace(board.banks) == Some(board.banks);
        let (analysis, cfg) = (self.analysis, self.analysis.cfg());
        let (range, outside) = (cfg.range(block), analysis.banks_outside());
        let mut edits = self.edits.from(range.start).iter().peekable();
        let marked = analysis.function.marked_in(range.clone()).iter();
        let mut relevant = marked
            .filter(|it| it.marks.meets(Marks::MATRIX | Marks::BANKS))
            .map(|it| it.id)
            .peekable();
        let mut at = range.start;
        let operands = &mut Operands { list: [(NO_VGPRS, Field::Vdst, false); _], count: 0 };
        (self.shared_wait, self.last_wait) = (None, None);
        while at < range.end {
            // Pads and waits are only ever added, so those of the last visit still serve the rest.
            if is_known && board.is_all_local() {
                return None;
            }
            if board.flights.is_empty() && board.unfinished.is_empty() {
                // With nothing in flight, most instructions do not matter.
                while relevant.next_if(|&id| id < at).is_some() {}
                let edit = edits.peek().map_or(range.end, |edit| edit.site);
                at = relevant.peek().map_or(range.end, |&id| id).min(edit).min(range.end);
                if at == range.end {
                    break;
                }
            }
            let mut step = |place: LineId, inst: &Inst, is_last: bool| {
                if analysis.function.is_opaque {
                    board.banks = board.banks.join(outside);
                }
                let leaves = is_last && cfg.leaves(block) && inst.info().flow != Flow::Next;
                self.step(board, operands, place, inst, leaves);
                self.last_wait = (inst.op() == Op::S_WAIT_ALU).then_some(place);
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
        board.tidy();
        if cfg.leaves(block) {
            self.settle(board, board.flights.len());
            *board = Board::empty(board.banks.join(outside));
        }
        let share = |next| MAX_JOINED / cfg.predecessors(next).len();
        let carried = cfg.successors(block).map(share).fold(MAX_CARRIED, usize::min);
        self.settle(board, board.flights.len().saturating_sub(carried));
        board.rewind();
        Some(state)
    }

    #[inline]
    fn step(
        &mut self,
        board: &mut Board,
        operands: &mut Operands,
        place: LineId,
        inst: &Inst,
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
        let (is_vector, is_matrix) = (info.class.is_vector_alu(), info.class.is_matrix());
        let may_need_slots = (is_vector || info.flags & LDS_DMA != 0) && !board.flights.is_empty();
        let is_memory = matches!(info.class, Class::Lds | Class::Vmem);
        let awaits = (is_memory || leaves) && !board.unfinished.is_empty();
        if is_matrix || may_need_slots || awaits {
            operands.read(inst, board.banks);
        }
        let operands = operands.all();
        if may_need_slots {
            self.space(board, inst, operands);
        }
        let demands = if is_matrix { self.demands(place, inst) } else { (0, None) };
        match demands.1 {
            _ if !self.has_runs || inst.is_v_nop() => {}
            Some(Demand::CompleteAfterRun) => self.end_run(board, |it| {
                operands.iter().any(|(vgprs, _, writes)| !writes && it.result.may_overlap(*vgprs))
            }),
            _ => self.end_run(board, |_| true),
        }
        if awaits {
            self.wait_for_memory(board, place, (!leaves).then_some(operands));
        }
        board.clock += u32::from(is_vector);
        if is_matrix {
            self.issue(board, place, inst, operands, demands);
        }
        while board.flights.pop_front_if(|oldest| oldest.is_over(board.clock)).is_some() {}
        board.banks = board.banks.after(inst);
    }

    fn demands(&mut self, place: LineId, inst: &Inst) -> (u8, Option<Demand>) {
        let (site, mut demands) =
            (Site::new(self.analysis, self.dispatcher.limits, place.0, *inst), (0, None));
        for chosen in self.dispatcher.matrix_rules(self.analysis, place.0) {
            match (chosen.apply)(&site) {
                Outcome::Patched(Patch {
                    change: PatchKind::Demand(Demand::Slots(slots)), ..
                }) => (demands.0, self.rules[0]) = (slots, Some(chosen)),
                Outcome::Patched(Patch { change: PatchKind::Demand(demand), .. }) => {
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
        place: LineId,
        inst: &Inst,
        operands: &[VgprUse],
        demands: (u8, Option<Demand>),
    ) {
        self.shared_wait = None;
        // A scaled WMMA counts twice, and the one that runs on the ordinary vector ALU not at all.
        let is_scaled = matches!(inst.info().family, Family::Scale | Family::Scale16);
        let steps = if is_scaled { 2 } else { u8::from(inst.op() != Op::V_WMMA_F32_16X16X4_F32) };
        board.unfinished.advance(steps);
        if self.has_pads {
            board.clock +=
                self.additions.get(&(place, Addition::PadAfter)).map_or(0, |&it| u32::from(it));
        }
        // The result is printed first.
        let Some((&(result, ..), sources)) = operands.split_first() else { return };
        let (mut inputs, mut named) = ([NO_VGPRS; _], result.coarse());
        for (input, source) in inputs.iter_mut().zip(sources) {
            (*input, named) = (source.0, named | source.0.coarse());
        }
        let (needed, is_in_run) = (demands.0, demands.1 == Some(Demand::CompleteAfterRun));
        self.has_runs |= is_in_run;
        board.flights.push_back(Flight {
            place,
            result,
            inputs,
            needed,
            coarse: [result.coarse(), named],
            since: board.clock,
            is_in_run,
            is_local: true,
        });
        if demands.1 == Some(Demand::CompleteBeforeMemory) {
            operands.iter().for_each(|&(vgprs, _, writes)| board.unfinished.add(vgprs, writes));
        } else if is_in_run && self.additions.contains_key(&(place, Addition::WaitAfter)) {
            board.complete(0);
        }
        if board.flights.len() > MAX_FLIGHTS {
            board.tidy();
            self.settle(board, board.flights.len().saturating_sub(MAX_FLIGHTS));
        }
    }

    /// Pads each flight that `inst` depends on.
    fn space(&mut self, board: &mut Board, inst: &Inst, operands: &[VgprUse]) {
        let class = inst.info().class;
        // The hardware orders one WMMA's accumulator and result after another's.
        let is_ordered = |field| {
            class.is_matrix()
                && (field == Field::Vdst || (class == Class::Wmma && field == Field::Src2))
        };
        let unordered = || operands.iter().filter(|it| !is_ordered(it.1));
        let [named, written] = unordered().fold([0; 2], |[named, written], &(vgprs, _, writes)| {
            [named | vgprs.coarse(), if writes { written | vgprs.coarse() } else { written }]
        });
        if board.flights.iter().all(|it| it.coarse[0] & named | it.coarse[1] & written == 0) {
            return;
        }
        for index in (0..board.flights.len()).rev() {
            let flight = &board.flights[index];
            if flight.needs_slots(board.clock)
                && unordered().any(|it| flight.is_touched(it.0, it.2))
            {
                self.pad(board, index, flight.needed + u8::from(class.is_matrix()));
            }
        }
    }

    fn pad(&mut self, board: &mut Board, index: usize, slots: u8) {
        let flight = board.flights[index];
        let Some(size @ 1..) = slots.checked_sub((board.clock - flight.since) as u8) else {
            return;
        };
        self.has_pads = true;
        let known = self.additions.entry((flight.place, Addition::PadAfter)).or_default();
        let more = size.saturating_sub(std::mem::replace(known, size.max(*known)));
        if flight.is_local {
            let older = board.flights.range_mut(..index);
            older.for_each(|it| it.since = it.since.saturating_sub(more.into()));
        }
    }

    /// Puts a full wait after each flight of a run for which `must_end` holds.
    fn end_run(&mut self, board: &mut Board, must_end: impl Fn(&Flight) -> bool) {
        for index in (0..board.flights.len()).rev() {
            let flight = board.flights[index];
            if flight.is_in_run && must_end(&flight) {
                self.additions.insert((flight.place, Addition::WaitAfter), 0);
                let served = if flight.is_local { 0 } else { index };
                board.flights.range_mut(served..=index).for_each(|it| it.is_in_run = false);
            }
        }
    }

    /// With no `operands`, the instruction leads to code that may touch any register.
    fn wait_for_memory(&mut self, board: &mut Board, place: LineId, operands: Option<&[VgprUse]>) {
        let youngest = |all: &[VgprUse]| board.unfinished.age(all.iter().map(|it| (it.0, it.2)));
        let Some(count) = operands.map_or(Some(0), youngest) else { return };
        let last_wait = self.last_wait;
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
            if board.flights[index].needs_slots(board.clock) {
                self.pad(board, index, board.flights[index].needed + 1);
            }
        }
        for flight in board.flights.drain(..count).filter(|it| it.is_in_run) {
            self.additions.insert((flight.place, Addition::WaitAfter), 0);
        }
    }
}
