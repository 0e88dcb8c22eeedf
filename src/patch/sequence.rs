//! Builds a replacement from physical registers. It notes the banks that each instruction needs and
//! what it has to wait for, so that no rule switches banks or chooses a wait.

use super::banks::{self, Wanted};
use super::scratch::Borrowed;
use super::{INVALID_OPERAND, Label, Need, Patch, PatchKind, Reason, Site, Step, Steps};
use crate::inst::{
    Field, HwReg, Inst, Modifier, Op, Operand, OperandInfo, Sgpr, Unencodable, Vgprs,
};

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
    pub(super) code: Steps,
    pub(super) borrowed: Borrowed,
    /// Whether each lane's result depends on that lane alone.
    pub(super) is_lanewise: bool,
    error: Option<Reason>,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(site: &'a Site<'a>) -> Self {
        Sequence {
            site,
            code: Steps::new(),
            borrowed: Borrowed::default(),
            is_lanewise: false,
            error: None,
        }
    }

    /// Says that the code may run for a few lanes at a time, which takes few SGPRs to save VGPRs in.
    pub fn lanewise(self) -> Self {
        Sequence { is_lanewise: true, ..self }
    }

    pub fn emit(&mut self, op: Op, args: &[Arg], modifiers: &[(Modifier, u32)]) {
        self.push(encode(op, args, modifiers), op.info().operands.iter().zip(args.iter().copied()));
    }

    /// Like `emit`, but the first source comes from the lanes that the site's DPP controls select.
    pub fn emit_with_site_dpp(&mut self, op: Op, args: &[Arg]) {
        let inst = encode(op, args, &[]).and_then(|inst| inst.with_dpp_of(&self.site.inst));
        self.is_lanewise = false;
        self.push(inst, op.info().operands.iter().zip(args.iter().copied()));
    }

    /// Like `emit`, for a scratch access whose address is only its offset.
    pub(super) fn emit_without_vaddr(
        &mut self,
        op: Op,
        args: &[Arg],
        modifiers: &[(Modifier, u32)],
    ) {
        let inst = encode(op, args, modifiers).and_then(Inst::without_vaddr);
        self.push(inst, op.info().operands.iter().zip(args.iter().copied()));
    }

    /// Emits `inst`, a variant of the site's instruction, with `changes` to its operands.
    /// The other operands keep the registers that they have at the site.
    pub fn emit_variant(&mut self, inst: Inst, changes: &[(Field, Arg)]) {
        let changed = changes
            .iter()
            .try_fold(inst, |inst, &(field, arg)| inst.with_operand(field, arg.encoded()));
        let banks = self.site.banks();
        let args = inst.operands().enumerate().map(|(index, (info, value))| {
            // The fields of a dual instruction's second half have the same names.
            let change = changes
                .iter()
                .find(|change| change.0 == info.field && index < inst.info().operands.len());
            let kept = || Vgprs::of(info, value, banks).map_or(Arg::Other(value), Arg::Vgprs);
            (info, change.map_or_else(kept, |change| change.1))
        });
        self.push(changed, args);
    }

    /// Gives the last instruction's distance its meaning.
    pub fn aim(&mut self, label: Label) {
        if let Some(Step::Run(line, _)) = self.code.last_mut() {
            line.label = Some(label);
        }
    }

    pub fn need(&mut self, need: Need) {
        self.code.push(Step::Need(need));
    }

    /// Writes `saved`, which was read from these bits in the site's banks, back to MODE.
    pub fn restore_mode(&mut self, bits: HwReg, saved: Sgpr) {
        self.write_mode(bits, saved);
        self.need(Need::EvidentBanks);
    }

    pub(super) fn write_mode(&mut self, bits: HwReg, source: Sgpr) {
        self.guard_mode_write(|code| emit!(code, S_SETREG_B32, bits, source));
    }

    pub(super) fn guard_mode_write(&mut self, write: impl FnOnce(&mut Self)) {
        // A replayed memory instruction must find the banks that it was issued with.
        self.need(Need::Translations);
        (0..2).for_each(|_| emit!(self, V_NOP));
        write(self);
        // A bank switch directly after a write to MODE may be lost.
        emit!(self, S_NOP, Operand::Imm(0));
    }

    #[inline]
    fn push(
        &mut self,
        inst: Result<Inst, Unencodable>,
        args: impl Iterator<Item = (&'static OperandInfo, Arg)>,
    ) {
        let vgprs = args.filter_map(|(info, arg)| Some((info, arg.vgprs()?)));
        match inst.ok().zip(Wanted::by(vgprs)) {
            Some((inst, wanted)) => self.code.push(Step::Run(inst.into(), wanted)),
            None => self.error = self.error.or(Some(INVALID_OPERAND)),
        }
    }

    #[inline]
    pub fn finish(mut self) -> Result<Patch, Reason> {
        if self.borrowed.is_any() || self.site.banks().immediate().is_none() {
            let parked = banks::park_for_switches(&mut self)?;
            self.save_what_was_borrowed()?;
            banks::resolve(&mut self, parked)?;
        }
        if self.borrowed.may_be_overtaken && self.site.may_lack_interlock() {
            self.need(Need::OwnVectorResults);
        }
        let mut steps = self.code;
        if !self.borrowed.needs.is_empty() {
            steps.insert_many(0, self.borrowed.needs.iter().map(|&need| Step::Need(need)));
        }
        let patch = Patch {
            change: PatchKind::Replace(steps),
            claims: self.borrowed.claims,
            warning: None,
        };
        self.error.map_or(Ok(patch), Err)
    }
}

#[inline]
fn encode(op: Op, args: &[Arg], modifiers: &[(Modifier, u32)]) -> Result<Inst, Unencodable> {
    Inst::new_modified(op, args.iter().map(|arg| arg.encoded()), modifiers)
}
