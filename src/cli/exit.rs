//! Exit statuses. Of several, the latest in this list wins.

use hotswap::{Error, Verdict};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done,
    NeedsRewrite,
    /// The answer is no: not fixable, not known to be safe, not verified.
    Failed,
    /// There is no answer.
    Trouble,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Trouble => 2,
            Exit::NeedsRewrite => 3,
        }
    }

    pub fn unless(passed: bool) -> Exit {
        if passed { Exit::Done } else { Exit::Failed }
    }

    pub fn of_verdict(verdict: Verdict) -> Exit {
        match verdict {
            Verdict::Safe => Exit::Done,
            Verdict::NeedsRewrite => Exit::NeedsRewrite,
            _ => Exit::Failed,
        }
    }

    pub fn of_error(error: &anyhow::Error) -> Exit {
        match error.downcast_ref() {
            Some(Error::Unfixable(_) | Error::Internal(_)) => Exit::Failed,
            _ => Exit::Trouble,
        }
    }
}
