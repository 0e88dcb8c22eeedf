//! Changes to a stream, and the stream that results from them.

use crate::inst::{Inst, Op};
use crate::program::{InstId, Stream};
use std::collections::BTreeMap;

/// New code for the instructions from `first` up to the one under which it is filed.
pub struct Replacement {
    pub first: InstId,
    pub code: Vec<Inst>,
}

/// Replacements by the last instruction that each replaces. They do not overlap.
#[derive(Default)]
pub struct Edits(pub BTreeMap<InstId, Replacement>);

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
    /// The code that stands for `site`, to be changed further.
    pub fn code_mut(&mut self, stream: &Stream, site: InstId) -> &mut Vec<Inst> {
        &mut self
            .0
            .entry(site)
            .or_insert_with(|| Replacement { first: site, code: vec![stream[site]] })
            .code
    }

    /// The stream with these edits inline, and the origin of each of its instructions.
    pub fn applied_to(
        &self,
        stream: &Stream,
        notable: &[bool; Op::COUNT],
    ) -> (Stream, Vec<Origin>) {
        let mut patched = Stream::default();
        let (mut origins, mut new_ids) = (Vec::new(), Vec::with_capacity(stream.insts.len() + 1));
        let mut edits = self.0.iter().peekable();
        for site in stream.ids() {
            new_ids.push(InstId(patched.insts.len() as u32));
            let code = match edits.next_if(|&(&last, _)| last == site) {
                Some((_, replacement)) => &replacement.code[..],
                None if edits.peek().is_some_and(|(_, next)| next.first <= site) => &[],
                None => std::slice::from_ref(&stream[site]),
            };
            patched.insts.extend(code);
            origins.extend((0..code.len()).map(|position| Origin { site, position }));
        }
        new_ids.push(InstId(patched.insts.len() as u32));

        let last_of = |id: InstId| InstId(new_ids[id.index() + 1].0 - 1);
        // A jump that has become a trap leads nowhere.
        let edges = stream.edges.iter().map(|&(from, to)| (last_of(from), new_ids[to.index()]));
        patched.edges = edges.filter(|&(from, _)| patched[from].op() != Op::S_TRAP).collect();
        patched.entries =
            stream.entries.iter().map(|&(id, entry)| (new_ids[id.index()], entry)).collect();
        patched.dead_ends = stream.dead_ends.iter().map(|&id| last_of(id)).collect();
        patched.is_opaque = stream.is_opaque;
        patched.count_arrivals();
        patched.find_notable(notable);
        (patched, origins)
    }
}
