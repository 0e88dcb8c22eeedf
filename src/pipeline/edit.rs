//! Changes to a stream, and the stream that results from them.

use crate::inst::{Flow, Inst};
use crate::program::{InstId, MarkTable, Stream};
use std::cmp::Ordering;

/// New code for the instructions from `first` to `site`.
pub struct Replacement {
    pub first: InstId,
    pub site: InstId,
    pub code: Vec<Inst>,
}

/// Replacements that do not overlap. Those added out of order are found only after `sort`.
#[derive(Default)]
pub struct Edits {
    list: Vec<Replacement>,
    sorted: usize,
}

/// Where an instruction of a patched stream comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub site: InstId,
    /// Its index in the site's replacement, if the site has one.
    pub position: usize,
}

pub fn size_of(code: &[Inst]) -> u32 {
    code.iter().map(Inst::size).sum()
}

impl Edits {
    pub fn sort(&mut self) {
        if self.sorted != self.list.len() {
            self.list.sort_by_key(|edit| edit.site);
        }
        self.sorted = self.list.len();
    }

    fn position(&self, site: InstId) -> Option<usize> {
        let last = self.list.len().checked_sub(1)?;
        match self.list[last].site.cmp(&site) {
            Ordering::Equal => Some(last),
            Ordering::Less if self.sorted == self.list.len() => None,
            _ => self.list[..self.sorted].binary_search_by_key(&site, |edit| edit.site).ok(),
        }
    }

    pub fn get(&self, site: InstId) -> Option<&Replacement> {
        self.position(site).map(|index| &self.list[index])
    }

    /// Those after `site`, in order.
    pub fn after(&self, site: InstId) -> &[Replacement] {
        &self.list[self.list[..self.sorted].partition_point(|edit| edit.site <= site)..self.sorted]
    }

    /// Adds a replacement, or overrides the one that its site has.
    pub fn set(&mut self, replacement: Replacement) -> &mut Replacement {
        if let Some(index) = self.position(replacement.site) {
            self.list[index] = replacement;
            return &mut self.list[index];
        }
        let is_in_order = self.sorted == self.list.len()
            && self.list.last().is_none_or(|last| last.site < replacement.site);
        self.sorted += usize::from(is_in_order);
        self.list.push_mut(replacement)
    }

    /// The code that stands for `site`, to be changed further.
    pub fn code_mut(&mut self, stream: &Stream, site: InstId) -> &mut Vec<Inst> {
        match self.position(site) {
            Some(index) => &mut self.list[index].code,
            None => {
                &mut self.set(Replacement { first: site, site, code: vec![stream.inst(site)] }).code
            }
        }
    }

    pub fn into_sorted(mut self) -> Vec<Replacement> {
        self.sort();
        self.list
    }

    /// The stream with these edits inline, and the origin of each of its instructions.
    pub fn applied_to(&self, stream: &Stream, table: &MarkTable) -> (Stream, Vec<Origin>) {
        let mut patched = Stream::default();
        let (mut origins, mut new_ids) = (
            Vec::with_capacity(stream.end().index()),
            Vec::with_capacity(stream.end().index() + 1),
        );
        let mut edits = self.list.iter().peekable();
        for site in stream.ids() {
            new_ids.push(patched.end());
            let code = match edits.next_if(|edit| edit.site == site) {
                Some(replacement) => &replacement.code[..],
                None if edits.peek().is_some_and(|next| next.first <= site) => &[],
                None => &[stream.inst(site)],
            };
            code.iter().for_each(|inst| patched.push(inst, table));
            origins.extend((0..code.len()).map(|position| Origin { site, position }));
        }
        new_ids.push(patched.end());

        let last_of = |id: InstId| InstId(new_ids[id.index() + 1].0 - 1);
        // A jump that has become a trap leads nowhere.
        let edges = stream.edges.iter().map(|&(from, to)| (last_of(from), new_ids[to.index()]));
        patched.edges = edges
            .filter(|&(from, _)| !matches!(patched.flow(from), Flow::Next | Flow::End))
            .collect();
        patched.entries =
            stream.entries.iter().map(|&(id, entry)| (new_ids[id.index()], entry)).collect();
        patched.dead_ends = stream.dead_ends.iter().map(|&id| last_of(id)).collect();
        (patched.is_opaque, patched.holds_data) = (stream.is_opaque, stream.holds_data);
        patched.count_arrivals();

        (patched, origins)
    }
}
