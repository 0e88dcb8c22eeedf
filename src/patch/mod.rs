//! All that a rule needs: a view of one site, a builder for new code, and the three outcomes.
//! A rule sees no address and no byte of the file, and changes nothing.

mod paths;
mod scratch;
mod sequence;
mod site;

pub use crate::analysis::{VgprOperand, Vgprs};
pub(crate) use crate::error::Reason;
pub use paths::Step;
pub use scratch::{Budget, Claims};
pub(crate) use sequence::emit;
pub use sequence::{Arg, Sequence, wait_alu};
pub use site::{Context, Site};

use crate::inst::{Inst, Unencodable};

pub enum Outcome {
    /// This rule has nothing to fix here.
    NoMatch,
    Patched(Patch),
    /// It has, and cannot.
    Failed(Reason),
}

pub struct Patch {
    pub change: Change,
    pub claims: Claims,
    pub warning: Option<&'static Warning>,
}

pub enum Change {
    /// The instruction stays; the patch only carries a warning.
    Keep,
    Replace {
        /// How many instructions before the site are replaced with it.
        absorbed: u32,
        code: Vec<Inst>,
    },
    /// For the second stage, in which several rules may add to one instruction. It names no VGPR.
    Append(Vec<Inst>),
}

pub struct Warning {
    pub text: &'static str,
    pub once_per_function: bool,
}

impl Patch {
    pub fn replace(code: impl Into<Vec<Inst>>) -> Patch {
        Change::Replace { absorbed: 0, code: code.into() }.into()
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

impl From<Change> for Patch {
    fn from(change: Change) -> Patch {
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
        result.map(|inst| Patch::replace([inst])).map_err(Reason::from).into()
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

pub const UNKNOWN_BANKS: Reason = Reason {
    problem: "the VGPR bank mode here depends on the path taken, or on a value known only at run time",
    advice: "put an s_set_vgpr_msb before the instruction, or recompile for gfx1250-strict",
};
