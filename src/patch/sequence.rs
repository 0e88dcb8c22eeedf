//! Builds a replacement from physical registers. It switches VGPR banks as needed and restores
//! them, and adds the waits that new code needs, so that no rule has to.

use super::scratch::Borrowed;
use super::{Change, INVALID_OPERAND, Patch, Reason, Site, UNKNOWN_BANKS, Vgprs};
use crate::analysis::Banks;
use crate::inst::{Class, Field, Inst, Modifier, Op, Operand, OperandInfo, Sgpr, Unencodable};

/// Immediates of `s_wait_alu`. With SCHED_MODE 2 the hardware leaves these waits to software.
pub mod wait_alu {
    /// Vector ALU results have been written.
    pub const VECTOR_RESULTS: u16 = 0x0f9f;
    /// Scalar ALU results have been written.
    pub const SCALAR_RESULTS: u16 = 0xff9e;
    /// Memory instructions have read their registers.
    pub const MEMORY_SOURCES: u16 = 0xff83;
    /// The vector ALU has read and written its scalar registers.
    pub const VECTOR_USE_OF_SCALARS: u16 = 0xf09f;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    Vgprs(Vgprs),
    Other(Operand),
}

impl Arg {
    pub fn vgprs(self) -> Option<Vgprs> {
        match self {
            Arg::Vgprs(vgprs) => Some(vgprs),
            Arg::Other(_) => None,
        }
    }

    fn encoded(self) -> Operand {
        match self {
            Arg::Vgprs(vgprs) => vgprs.encoded(),
            Arg::Other(operand) => operand,
        }
    }
}

impl From<Vgprs> for Arg {
    fn from(vgprs: Vgprs) -> Arg {
        Arg::Vgprs(vgprs)
    }
}

impl<T: Into<Operand>> From<T> for Arg {
    fn from(value: T) -> Arg {
        Arg::Other(value.into())
    }
}

/// `emit!(code, DS_LOAD_B32, result, address; Offset = 16)`: operands in printed order, then modifiers.
macro_rules! emit {
    ($code:expr, $op:ident $(, $arg:expr)* $(; $($modifier:ident = $value:expr),+)?) => {
        $code.emit(
            $crate::inst::Op::$op,
            &[$($crate::patch::Arg::from($arg)),*],
            &[$($(($crate::inst::Modifier::$modifier, $value)),+)?],
        )
    };
}
pub(crate) use emit;

/// The first error sticks, and `finish` returns it.
pub struct Sequence<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) code: Vec<Inst>,
    pub(super) borrowed: Borrowed,
    entry_banks: Banks,
    banks: Banks,
    /// False once a write to MODE has hidden the banks from anyone who reads the output.
    banks_are_evident: bool,
    error: Option<Reason>,
    has_vector_alu: bool,
    vector_result_pending: bool,
    memory_source_pending: bool,
    translation_pending: bool,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(site: &'a Site<'a>) -> Self {
        let banks = site.analysis().banks(site.id);
        Sequence {
            site,
            code: Vec::with_capacity(4),
            borrowed: Borrowed::default(),
            entry_banks: banks,
            banks,
            banks_are_evident: true,
            error: None,
            has_vector_alu: false,
            vector_result_pending: false,
            memory_source_pending: site.inst.info().class.is_memory(),
            translation_pending: true,
        }
    }

    pub fn emit(&mut self, op: Op, args: &[Arg], modifiers: &[(Modifier, u32)]) {
        let inst = encode(op, args, modifiers).map_err(Reason::from);
        self.push(inst, op.info().operands.iter().zip(args.iter().copied()));
    }

    /// Like `emit`, but the first source comes from the lanes that the site's DPP controls select.
    pub fn emit_with_site_dpp(&mut self, op: Op, args: &[Arg]) {
        let inst = encode(op, args, &[]).and_then(|inst| inst.with_dpp_of(&self.site.inst));
        self.push(inst.map_err(Reason::from), op.info().operands.iter().zip(args.iter().copied()));
    }

    /// Emits `inst`, a variant of the site's instruction, with `changes` to its operands.
    /// The other operands keep the registers that they have at the site.
    pub fn emit_variant(&mut self, inst: Inst, changes: &[(Field, Arg)]) {
        let changed = changes
            .iter()
            .try_fold(inst, |inst, &(field, arg)| inst.with_operand(field, arg.encoded()));
        let entry_banks = self.entry_banks;
        let args = inst.operands().enumerate().map(|(index, (info, value))| {
            // The fields of a dual instruction's second half have the same names.
            let change = changes
                .iter()
                .find(|change| change.0 == info.field && index < inst.info().operands.len());
            let kept = || Vgprs::of(info, value, entry_banks).map_or(Arg::Other(value), Arg::Vgprs);
            (info, change.map_or_else(kept, |change| change.1))
        });
        self.push(changed.map_err(Reason::from), args);
    }

    pub fn wait(&mut self, counter: Op, immediate: u16) {
        self.translation_pending &= counter != Op::S_WAIT_XCNT;
        self.code.push(Inst::sopp(counter, immediate));
    }

    /// Waits until no memory instruction can be replayed, which would read its registers again.
    pub fn drain_translations(&mut self) {
        if self.translation_pending {
            self.wait(Op::S_WAIT_XCNT, 0);
        }
    }

    /// Writes `saved`, which was read from these bits before any bank switch, back to MODE.
    pub fn restore_mode(&mut self, bits: crate::inst::HwReg, saved: Sgpr) {
        self.drain_translations();
        self.code.extend([Inst::v_nop(); 2]);
        emit!(self, S_SETREG_B32, bits, saved);
        // A bank switch directly after a write to MODE may be lost.
        self.code.push(Inst::sopp(Op::S_NOP, 0));
        (self.banks, self.banks_are_evident) = (self.entry_banks, false);
        self.switch_banks(self.entry_banks);
    }

    fn push(
        &mut self,
        inst: Result<Inst, Reason>,
        args: impl Iterator<Item = (&'static OperandInfo, Arg)>,
    ) {
        let result = inst.and_then(|inst| {
            self.select_banks(args)?;
            self.separate_from_earlier(inst.info().class);
            self.code.push(inst);
            Ok(())
        });
        self.error = self.error.or(result.err());
    }

    fn select_banks(
        &mut self,
        args: impl Iterator<Item = (&'static OperandInfo, Arg)>,
    ) -> Result<(), Reason> {
        let (mut wanted, mut must_switch) = (self.entry_banks.immediate().unwrap_or(0), false);
        for (info, vgprs) in args.filter_map(|(info, arg)| Some((info, arg.vgprs()?))) {
            match (info.slot, vgprs.unknown_bank) {
                (slot, Some(unknown)) if slot == Some(unknown) && vgprs.bank() == 0 => {}
                (_, Some(_)) => return Err(UNKNOWN_BANKS),
                (None, None) if vgprs.bank() == 0 => {}
                (Some(slot), None) if vgprs.end() <= Vgprs::LIMIT => {
                    must_switch |= self.banks.get(slot) != Some(vgprs.bank());
                    wanted = wanted & !(3 << (2 * slot as u8)) | vgprs.bank() << (2 * slot as u8);
                }
                _ => return Err(INVALID_OPERAND),
            }
        }
        if must_switch {
            self.switch_banks(Banks::exactly(wanted));
        }
        Ok(())
    }

    pub fn return_to_site_banks(&mut self) {
        if self.banks != self.entry_banks {
            self.switch_banks(self.entry_banks);
        }
    }

    fn switch_banks(&mut self, banks: Banks) {
        // A switch sets all four slots, so all four must be known to undo it.
        let Some((old, new)) = self.banks.immediate().zip(banks.immediate()) else {
            self.error = self.error.or(Some(UNKNOWN_BANKS));
            return;
        };
        if old != new || !self.banks_are_evident {
            // A replayed memory instruction must find the banks that it was issued with. The wait
            // also parts the switch from a write to MODE just before the site.
            self.drain_translations();
            // The trap handler reads the previous mode from the high byte.
            self.code.push(Inst::sopp(Op::S_SET_VGPR_MSB, u16::from_le_bytes([new, old])));
            (self.banks, self.banks_are_evident) = (banks, true);
        }
    }

    fn separate_from_earlier(&mut self, class: Class) {
        if class == Class::Valu {
            // A transcendental runs beside the next vector instruction, with no interlock.
            if !std::mem::replace(&mut self.has_vector_alu, true)
                && self.site.analysis().has_transcendental()
            {
                self.code.push(Inst::v_nop());
            }
            self.await_memory_sources();
            self.vector_result_pending = true;
        } else if class.is_memory() {
            self.await_vector_results();
            self.memory_source_pending = true;
            self.translation_pending |= matches!(class, Class::Smem | Class::Vmem);
        }
    }

    pub fn await_vector_results(&mut self) {
        if std::mem::take(&mut self.vector_result_pending) {
            self.wait(Op::S_WAIT_ALU, wait_alu::VECTOR_RESULTS);
        }
    }

    fn await_memory_sources(&mut self) {
        if std::mem::take(&mut self.memory_source_pending) {
            self.wait(Op::S_WAIT_ALU, wait_alu::MEMORY_SOURCES);
        }
    }

    pub fn finish(mut self) -> Result<Patch, Reason> {
        self.unpark();
        // The code that follows waits only for what the original instruction would have left pending.
        if self.site.inst.info().class.is_memory() {
            self.await_vector_results();
        }
        if self.borrowed.claims.vgpr_end != 0 {
            self.await_memory_sources();
        }
        self.return_to_site_banks();
        let change = Change::Replace { absorbed: 0, code: self.code };
        self.error.map_or(Ok(Patch { change, claims: self.borrowed.claims, warning: None }), Err)
    }
}

fn encode(op: Op, args: &[Arg], modifiers: &[(Modifier, u32)]) -> Result<Inst, Unencodable> {
    let mut operands = [Operand::Absent; 6];
    operands.iter_mut().zip(args).for_each(|(operand, arg)| *operand = arg.encoded());
    Inst::new_modified(op, operands.get(..args.len()).ok_or(Unencodable(op))?, modifiers)
}
