//! The new code of one function, site by site.

use super::{Label, Line};
use crate::inst::{Flow, Inst};
use crate::program::{Function, InstId, Text};
use smallvec::SmallVec;

/// When an edit is made. Those that only keep an address right are needless if nothing moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Always,
    AnythingMoves,
    ItsFunctionMoves,
}

pub struct Edit {
    pub site: InstId,
    pub old: Inst,
    pub code: SmallVec<[Line; 2]>,
    pub when: When,
    /// Whether later waits are to be recounted for its LDS operations.
    pub recounts: bool,
}

impl Edit {
    /// The instruction as it is.
    pub fn of(function: &Function, site: InstId, old: Inst) -> Edit {
        let is_direct = matches!(old.info().flow, Flow::Branch | Flow::BranchIf | Flow::Call);
        let label = is_direct.then(|| function.target(site)).flatten().map(Label::Branch);
        let code = std::iter::once(Line { inst: old, label }).collect();
        Edit { site, old, code, when: When::Always, recounts: false }
    }

    pub fn end(&self) -> InstId {
        self.site + self.old.size()
    }

    pub fn size(&self) -> u32 {
        self.code.iter().map(|line| line.inst.size()).sum()
    }
}

/// Those that `get_or_add` has added are found only after `sort`.
#[derive(Default)]
pub struct Edits {
    list: Vec<Edit>,
    sorted: usize,
}

impl Edits {
    pub fn reserve(&mut self, count: usize) {
        self.list.reserve(count);
    }

    /// `edit` must come after all others.
    pub fn push(&mut self, edit: Edit) {
        self.list.push(edit);
        self.sorted = self.list.len();
    }

    pub fn sort(&mut self) {
        if self.sorted != self.list.len() {
            self.list.sort_by_key(|edit| edit.site);
        }
        self.sorted = self.list.len();
    }

    /// In order.
    pub fn all(&self) -> &[Edit] {
        &self.list[..self.sorted]
    }

    /// Those from `site` on.
    pub fn from(&self, site: InstId) -> &[Edit] {
        &self.all()[self.all().partition_point(|edit| edit.site < site)..]
    }

    pub fn get(&self, site: InstId) -> Option<&Edit> {
        self.from(site).first().filter(|edit| edit.site == site)
    }

    /// The edit of `site`, to be changed further. Calls for one site must come in a row.
    pub fn get_or_add(&mut self, function: &Function, text: &Text, site: InstId) -> &mut Edit {
        let last = self.list.len().checked_sub(1).filter(|&last| self.list[last].site == site);
        match last.or_else(|| self.all().binary_search_by_key(&site, |edit| edit.site).ok()) {
            Some(index) => &mut self.list[index],
            None => self.list.push_mut(Edit::of(function, site, text.inst(site))),
        }
    }
}
