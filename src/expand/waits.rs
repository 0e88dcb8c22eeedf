//! Chooses the waits and the bank switches for the steps of a patch.

use crate::analysis::{Analysis, Prologue};
use crate::inst::{Banks, Class, Flow, Inst, Op};
use crate::patch::{Edit, Edits, Line, Need, Step, Wanted, When};
use crate::program::InstId;

/// Immediates of `s_wait_alu`. With SCHED_MODE 2 the hardware leaves these waits to software.
pub mod wait_alu {
    pub const NOTHING: u16 = 0xff9f;
    pub const VECTOR_RESULTS: u16 = 0x0f9f;
    pub const SCALAR_RESULTS: u16 = 0xff9e;
    pub const MEMORY_SOURCES: u16 = 0xff83;
    pub const VECTOR_USE_OF_SCALARS: u16 = 0xf09f;
}

/// How far back we look for a memory instruction that may still be replayed.
const LOOK_BACK: u32 = 1024;

/// Lowers a function's patches in order.
pub struct Lowering<'a> {
    analysis: &'a Analysis<'a>,
    is_cautious: bool,
    /// The last edit, while its banks have yet to be restored.
    open: Option<OpenEdit>,
}

struct OpenEdit {
    edit: Edit,
    /// `None` if the site's are not known; its patch then takes care of them.
    banks: Option<Switches>,
    has_vector_alu: bool,
    vector_result_pending: bool,
    memory_source_pending: bool,
    /// `None` until someone asks about the code before the site.
    translation_pending: Option<bool>,
}

#[derive(Clone, Copy)]
struct Switches {
    at_site: u8,
    current: u8,
}

impl<'a> Lowering<'a> {
    pub fn new(analysis: &'a Analysis<'a>, is_cautious: bool) -> Self {
        Lowering { analysis, is_cautious, open: None }
    }

    /// `is_whole` if the steps are all one replacement, which then names the banks that it needs.
    pub fn push(
        &mut self,
        edits: &mut Edits,
        site: InstId,
        old: Inst,
        steps: &[Step],
        is_whole: bool,
    ) {
        let names_banks = steps
            .iter()
            .any(|step| matches!(step, Step::Run(_, wanted) if wanted.banks != Banks::UNKNOWN));
        // A patch that goes back to the site's banks midway has nothing to gain.
        let names_banks =
            names_banks && !steps.iter().any(|it| matches!(it, Step::Need(Need::SiteBanks)));
        let carried = self
            .open
            .as_ref()
            .filter(|open| is_whole && names_banks && self.shares_with(open, site));
        let carried = carried.map(|open| (open.banks, open.translation_pending));
        match self.open.take_if(|_| carried.is_some()) {
            Some(open) => edits.push(open.edit),
            None => self.close(edits),
        }
        let mut edit =
            Edit { site, old, code: Default::default(), when: When::Always, recounts: false };
        if let [Step::Run(line, Wanted::NONE)] = steps {
            edit.code.push(*line);
            return edits.push(edit);
        }
        let at_site = || {
            self.analysis.banks(site).immediate().map(|it| Switches { at_site: it, current: it })
        };
        let (banks, translation_pending) =
            carried.unwrap_or_else(|| (at_site(), self.is_cautious.then_some(true)));
        let memory_source_pending = old.info().class.is_memory();
        let mut open = OpenEdit {
            edit,
            banks,
            has_vector_alu: false,
            vector_result_pending: false,
            memory_source_pending,
            translation_pending,
        };
        for step in steps {
            match *step {
                Step::Run(line, wanted) => self.run(&mut open, line, wanted.banks),
                Step::Need(need) => self.meet(&mut open, need),
            }
        }
        // The code that follows waits only for what the original instruction would have left pending.
        if memory_source_pending {
            self.meet(&mut open, Need::OwnVectorResults);
        }
        if open.has_vector_alu && open.memory_source_pending && self.reads_other_vgprs(&open.edit) {
            self.meet(&mut open, Need::MemorySources);
        }
        self.open = Some(open);
    }

    /// Whether the last memory instruction of the edit may read a register that the site did not.
    fn reads_other_vgprs(&self, edit: &Edit) -> bool {
        let is_load =
            |inst: &Inst| inst.info().operands.first().is_some_and(|it| it.access.writes());
        // A load that computes its address in its own destination is awaited like the original.
        !(is_load(&edit.old) && edit.old.info().operands.len() <= 2)
    }

    fn shares_with(&self, open: &OpenEdit, next: InstId) -> bool {
        !self.is_cautious
            && open.banks.is_some_and(|banks| banks.current != banks.at_site)
            && open.edit.end() == next
            && open.edit.old.info().flow == Flow::Next
            && !self.analysis.function.is_opaque
            && self.analysis.function.run_at(next).is_some()
            && !self.analysis.is_label(next)
    }

    /// Restores the banks after the last edit.
    pub fn close(&mut self, edits: &mut Edits) {
        let Some(mut open) = self.open.take() else { return };
        let next = open.edit.end();
        let switch = self.shares_with(&open, next).then(|| self.analysis.text().inst(next));
        let Some((switch, banks)) =
            switch.filter(|it| it.op() == Op::S_SET_VGPR_MSB).zip(open.banks)
        else {
            self.meet(&mut open, Need::SiteBanks);
            return edits.push(open.edit);
        };
        // The code's own switch sets all four slots. Only the mode that it records as the last changes.
        let mut own = Edit::of(self.analysis.function, next, switch);
        own.code[0].inst = bank_switch(switch.simm16() as u8, banks.current);
        edits.push(open.edit);
        edits.push(own);
    }

    fn run(&self, open: &mut OpenEdit, line: Line, wanted: Banks) {
        if let Some(Switches { at_site, current }) = open.banks
            && wanted.or(Banks::exactly(current)) != Banks::exactly(current)
        {
            self.switch(open, wanted.or(Banks::exactly(at_site)).immediate().unwrap_or(at_site));
        }
        let class = line.inst.info().class;
        if class == Class::Valu && !line.inst.is_v_nop() {
            if line.inst != open.edit.old {
                self.meet(open, Need::VectorSlot);
            }
            if open.memory_source_pending {
                self.meet(open, Need::MemorySources);
            }
            (open.has_vector_alu, open.vector_result_pending) = (true, true);
        } else if class.is_memory() {
            self.meet(open, Need::OwnVectorResults);
            open.memory_source_pending = true;
            open.translation_pending = open
                .translation_pending
                .filter(|_| !is_replayed(class))
                .or(is_replayed(class).then_some(true));
        }
        open.edit.code.push(line);
    }

    fn switch(&self, open: &mut OpenEdit, to: u8) {
        // A replayed memory instruction must find the banks that it was issued with. The wait also
        // parts the switch from a write to MODE just before the site.
        self.meet(open, Need::Translations);
        if let Some(banks) = &mut open.banks {
            open.edit.code.push(bank_switch(to, std::mem::replace(&mut banks.current, to)).into());
        }
    }

    fn meet(&self, open: &mut OpenEdit, need: Need) {
        let (op, immediate) = match need {
            Need::Lds => (Op::S_WAIT_DSCNT, 0),
            Need::VectorLoads => (Op::S_WAIT_LOADCNT_DSCNT, 0),
            Need::Stores => (Op::S_WAIT_STORECNT, 0),
            Need::ScalarLoads => (Op::S_WAIT_KMCNT, 0),
            Need::TensorOps(most) => (Op::S_WAIT_TENSORCNT, most.into()),
            Need::Translations => match open.translation_pending.replace(false) {
                Some(false) => return,
                None if !self.may_be_replaying(open.edit.site) => return,
                _ => (Op::S_WAIT_XCNT, 0),
            },
            Need::MemorySources => {
                open.memory_source_pending = false;
                (Op::S_WAIT_ALU, wait_alu::MEMORY_SOURCES)
            }
            Need::OwnVectorResults if !open.vector_result_pending => return,
            Need::OwnVectorResults | Need::VectorResults => {
                open.vector_result_pending = false;
                (Op::S_WAIT_ALU, wait_alu::VECTOR_RESULTS)
            }
            Need::ScalarResults => (Op::S_WAIT_ALU, wait_alu::SCALAR_RESULTS),
            Need::VectorUseOfScalars => (Op::S_WAIT_ALU, wait_alu::VECTOR_USE_OF_SCALARS),
            Need::Scalars => {
                (Op::S_WAIT_ALU, wait_alu::SCALAR_RESULTS & wait_alu::VECTOR_USE_OF_SCALARS)
            }
            Need::SiteBanks | Need::EvidentBanks => {
                let Some(banks) = &mut open.banks else { return };
                let (at_site, is_restored) = (banks.at_site, need == Need::EvidentBanks);
                banks.current = if is_restored { at_site } else { banks.current };
                return if is_restored || banks.current != at_site {
                    self.switch(open, at_site)
                };
            }
            // A transcendental runs beside the next vector instruction, with no interlock, and a
            // wave's first one must be harmless.
            Need::VectorSlot => {
                let is_needed = !std::mem::replace(&mut open.has_vector_alu, true)
                    && (self.analysis.may_run_transcendental()
                        || !self.analysis.follows_in_prologue(open.edit.site, Prologue::VectorAlu));
                return open.edit.code.extend(is_needed.then(|| Inst::v_nop().into()));
            }
            Need::Recount => return open.edit.recounts = true,
        };
        open.edit.code.push(Inst::sopp(op, immediate).into());
    }

    /// Whether a memory instruction before `site` may still be replayed, or MODE has just been written.
    fn may_be_replaying(&self, site: InstId) -> bool {
        let (function, cfg) = (self.analysis.function, self.analysis.cfg());
        let start = cfg.range(cfg.block_of(site)).start;
        let near =
            function.marked_in(InstId(site.0.saturating_sub(LOOK_BACK)).max(start)..site).first();
        let from =
            if site.0 - start.0 <= LOOK_BACK { start } else { near.map_or(site, |it| it.id) };
        // Every branch drains the translations, but a label may also be fallen into.
        let at_start = from != start || self.analysis.is_label(start) || function.is_opaque;
        self.analysis.text().insts(from..site).fold(at_start, |is_pending, (id, inst)| {
            match inst.op() {
                Op::S_WAIT_XCNT if inst.simm16() == 0 => function.is_opaque,
                _ => {
                    is_pending
                        || is_replayed(inst.info().class)
                        || (inst.writes_mode() && id + inst.size() == site)
                }
            }
        })
    }
}

fn is_replayed(class: Class) -> bool {
    matches!(class, Class::Smem | Class::Vmem)
}

/// The trap handler reads the previous mode from the high byte.
fn bank_switch(new: u8, old: u8) -> Inst {
    Inst::sopp(Op::S_SET_VGPR_MSB, u16::from_le_bytes([new, old]))
}
