//! All that a rule needs: a view of one site, a builder for new code, and the three outcomes.
//! A rule sees no address and no byte of the file, and changes nothing.

mod banks;
mod edits;
mod save;
mod scratch;
mod sequence;
mod site;

pub(crate) use crate::error::Reason;
pub use crate::inst::Vgprs;
pub use banks::Wanted;
pub use edits::{Edit, Edits, When};
pub(crate) use sequence::emit;
pub use sequence::{Arg, Sequence};
pub use site::{Limits, Site};

use crate::analysis::Claims;
use crate::inst::{Inst, Unencodable};
use crate::program::InstId;
use smallvec::SmallVec;

pub enum Outcome {
    /// This rule has nothing to fix here.
    NoMatch,
    Patched(Patch),
    /// It has, and cannot.
    Failed(Reason),
}

pub struct Patch {
    pub change: PatchKind,
    pub claims: Claims,
    pub warning: Option<&'static Warning>,
}

pub enum PatchKind {
    /// The instruction stays; the patch only carries a warning.
    Keep,
    Replace(Steps),
    /// Several rules may each put something before one instruction, or after it.
    Before(Steps),
    After(Steps),
    /// What a matrix instruction demands of the code after it.
    Demand(Demand),
}

pub type Steps = SmallVec<[Step; 3]>;

#[derive(Clone, Copy)]
pub enum Step {
    /// An instruction, and the banks that its operands need.
    Run(Line, Wanted),
    Need(Need),
}

/// An instruction of new code.
#[derive(Clone, Copy)]
pub struct Line {
    pub inst: Inst,
    pub label: Option<Label>,
}

/// What the distance in an instruction refers to. Layout fills it in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// A branch or call goes there.
    Branch(InstId),
    /// The sum with the PC that was read just before is the address of this instruction.
    AddressOf(InstId),
    /// It is the address that followed the site in the input.
    OldReturn,
    /// It is what this read of the PC and this literal came to, or that value's counterpart.
    PcRead(InstId),
    /// It prefetches the same code as before.
    Prefetch,
}

/// What must be true before the next step. `expand` chooses the waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Earlier operations of this kind have finished.
    Lds,
    VectorLoads,
    Stores,
    ScalarLoads,
    /// No more than this many tensor operations are in flight.
    TensorOps(u8),
    /// No memory instruction can be replayed, which would read its registers again.
    Translations,
    /// Memory instructions have read their registers.
    MemorySources,
    /// The results of the patch's own vector instructions have been written, or of all.
    OwnVectorResults,
    VectorResults,
    /// A vector instruction that touches other registers than the site's may come next.
    VectorSlot,
    ScalarResults,
    /// The vector ALU has read and written its scalar registers.
    VectorUseOfScalars,
    /// Both of the last two.
    Scalars,
    /// The banks are the site's.
    SiteBanks,
    /// They are the site's again, but a write to MODE has hidden that from whoever reads the output.
    EvidentBanks,
    /// Later counted waits allow for the patch's extra LDS operations.
    Recount,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// This many vector ALU slots before one that depends on it; one more before a WMMA that does.
    Slots(u8),
    /// It is complete before anything but another such WMMA that is independent of it.
    CompleteAfterRun,
    /// It is complete before a memory operation that depends on it.
    CompleteBeforeMemory,
}

pub struct Warning {
    pub text: &'static str,
    pub once_per_function: bool,
}

impl From<Inst> for Line {
    fn from(inst: Inst) -> Line {
        Line { inst, label: None }
    }
}

/// An instruction that names no VGPR, or the same ones as the site.
impl From<Inst> for Step {
    fn from(inst: Inst) -> Step {
        Step::Run(inst.into(), Wanted::NONE)
    }
}

impl Patch {
    pub fn replace(inst: Inst) -> Patch {
        PatchKind::Replace(std::iter::once(inst.into()).collect()).into()
    }

    pub fn before<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Patch {
        PatchKind::Before(steps.into_iter().map(S::into).collect()).into()
    }

    pub fn after(inst: Inst) -> Patch {
        PatchKind::After(std::iter::once(inst.into()).collect()).into()
    }

    pub fn warn(self, warning: &'static Warning) -> Patch {
        Patch { warning: Some(warning), ..self }
    }
}

impl Outcome {
    pub fn warn(self, warning: &'static Warning) -> Outcome {
        match self {
            Outcome::Patched(patch) => patch.warn(warning).into(),
            other => other,
        }
    }
}

impl From<PatchKind> for Patch {
    fn from(change: PatchKind) -> Patch {
        Patch { change, claims: Claims::default(), warning: None }
    }
}

impl From<Patch> for Outcome {
    fn from(patch: Patch) -> Outcome {
        Outcome::Patched(patch)
    }
}

impl From<Result<Patch, Reason>> for Outcome {
    fn from(result: Result<Patch, Reason>) -> Outcome {
        result.map_or_else(Outcome::Failed, Outcome::Patched)
    }
}

/// The common case of one instruction for another.
impl From<Result<Inst, Unencodable>> for Outcome {
    fn from(result: Result<Inst, Unencodable>) -> Outcome {
        result.map(Patch::replace).map_err(Reason::from).into()
    }
}

impl From<Unencodable> for Reason {
    fn from(_: Unencodable) -> Reason {
        INVALID_OPERAND
    }
}

pub const INVALID_OPERAND: Reason = Reason {
    problem: "an operand is of a kind, or in a place, that the instruction does not allow",
    advice: "correct the instruction in the kernel's source",
};
