//! Changes to a stream, and the stream that results from them.

use crate::inst::{Flow, Inst};
use crate::program::{InstId, MarkTable, Stream};
use std::cmp::Ordering;
use std::ops::Range;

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

/// How the ids of a stream and of its patched form correspond.
#[derive(Default)]
pub struct IdMap {
    /// The old and the new instructions of each replacement.
    spans: Vec<(Range<InstId>, Range<InstId>)>,
}

impl IdMap {
    /// A replaced instruction maps to the start of its replacement.
    fn new_id(&self, id: InstId) -> InstId {
        match self.spans[..self.spans.partition_point(|(old, _)| old.start <= id)].last() {
            None => id,
            Some((old, new)) if id < old.end => new.start,
            Some((old, new)) => InstId(id.0 - old.end.0 + new.end.0),
        }
    }

    pub fn origin(&self, id: InstId) -> Origin {
        let (site, position) =
            match self.spans[..self.spans.partition_point(|(_, new)| new.start <= id)].last() {
                None => (id.0, 0),
                Some((old, new)) if id < new.end => (old.end.0 - 1, id.0 - new.start.0),
                Some((old, new)) => (id.0 - new.end.0 + old.end.0, 0),
            };
        Origin { site: InstId(site), position: position as usize }
    }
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

    /// In order, once sorted.
    pub fn all(&self) -> &[Replacement] {
        &self.list
    }

    pub fn into_sorted(mut self) -> Vec<Replacement> {
        self.sort();
        self.list
    }

    /// The stream with these edits inline.
    pub fn applied_to(&self, stream: &Stream, table: &MarkTable) -> (Stream, IdMap) {
        let mut patched = stream.with_room_for(self.list.iter().map(|edit| edit.code.len()).sum());
        let mut copied = InstId(0);
        let spans = self.list.iter().map(|edit| {
            patched.extend_from(stream, copied..edit.first);
            let start = patched.end();
            edit.code.iter().for_each(|inst| patched.push(inst, table));
            copied = edit.site.next();
            (edit.first..copied, start..patched.end())
        });
        let map = IdMap { spans: spans.collect() };
        patched.extend_from(stream, copied..stream.end());

        let last_of = |id: InstId| InstId(map.new_id(id.next()).0 - 1);
        // A jump that has become a trap leads nowhere.
        let edges = stream.edges.iter().map(|&(from, to)| (last_of(from), map.new_id(to)));
        patched.edges = edges
            .filter(|&(from, _)| !matches!(patched.flow(from), Flow::Next | Flow::End))
            .collect();
        patched.entries =
            stream.entries.iter().map(|&(id, entry)| (map.new_id(id), entry)).collect();
        patched.dead_ends = stream.dead_ends.iter().map(|&id| last_of(id)).collect();
        (patched.is_opaque, patched.holds_data) = (stream.is_opaque, stream.holds_data);
        patched.count_arrivals();
        (patched, map)
    }
}
