//! The control-flow graph. A call is no edge: its target is an entry.

use crate::inst::Op;
use crate::program::{Entry, InstId, Marks, Stream};

/// Longer blocks are cut, so that a question about one instruction walks only this far.
const MAX_BLOCK: usize = u64::BITS as usize;

pub type Block = usize;

pub struct Cfg {
    /// The first instruction of each block, and then the end of the stream.
    starts: Vec<InstId>,
    successors: Vec<[Option<u32>; 2]>,
    /// The predecessors of each block, one block after another, and where each block's begin.
    incoming: Vec<u32>,
    first_incoming: Vec<u32>,
    /// A bit for each instruction that starts a block; with each 64, how many blocks start before.
    start_bits: Vec<(u64, u32)>,
    reached: Vec<bool>,
    /// The blocks at which execution can begin.
    pub roots: Vec<(Block, Entry)>,
}

impl Cfg {
    pub fn new(stream: &Stream) -> Cfg {
        let count = stream.end().0;
        // Bit 0 of each word cuts blocks to `MAX_BLOCK`.
        let mut start_bits = vec![(1_u64, 0); count as usize / MAX_BLOCK + 1];
        let ends =
            stream.marked(Marks::FLOW | Marks::UNDECODED).map(InstId::next).chain([stream.end()]);
        let targets = stream
            .edges
            .iter()
            .map(|edge| edge.1)
            .chain(stream.entries.iter().map(|entry| entry.0));
        ends.chain(targets)
            .for_each(|id| start_bits[id.index() / MAX_BLOCK].0 |= 1 << (id.index() % MAX_BLOCK));
        let mut starts =
            Vec::with_capacity(start_bits.iter().map(|word| word.0.count_ones() as usize).sum());
        for (index, (bits, earlier)) in start_bits.iter_mut().enumerate() {
            *earlier = starts.len() as u32;
            let mut rest = *bits;
            while rest != 0 {
                starts.push(InstId((index * MAX_BLOCK) as u32 + rest.trailing_zeros()));
                rest &= rest - 1;
            }
        }

        let blocks = starts.len() - 1;
        let mut cfg = Cfg {
            starts,
            start_bits,
            successors: Vec::with_capacity(blocks),
            incoming: Vec::new(),
            first_incoming: vec![0; blocks + 1],
            reached: vec![false; blocks],
            roots: Vec::new(),
        };
        let mut edges = stream.edges.iter().peekable();
        for block in 0..blocks {
            let last = cfg.last(block);
            let taken =
                edges.next_if(|edge| edge.0 == last).map(|edge| cfg.block_of(edge.1) as u32);
            cfg.successors.push([stream.fall_through(last).map(|_| block as u32 + 1), taken]);
        }
        cfg.find_roots(stream);
        if stream.is_opaque {
            // A computed jump may land on anything but the table that it came from.
            let plausible = cfg.blocks_that_look_like_code(stream);
            (0..blocks)
                .filter(|&block| plausible[block] || !stream.holds_data)
                .for_each(|block| cfg.reach_from(block));
        }

        for (from, successors) in cfg.successors.iter_mut().enumerate() {
            for successor in successors {
                // Code that cannot run must not spoil what is known of code that can.
                successor.take_if(|to| cfg.reached[*to as usize] && !cfg.reached[from]);
                successor.iter().for_each(|&to| cfg.first_incoming[to as usize] += 1);
            }
        }
        // A counting sort: each count becomes the end of its block's run, and then its start.
        (1..=blocks).for_each(|block| cfg.first_incoming[block] += cfg.first_incoming[block - 1]);
        cfg.incoming.resize(cfg.first_incoming[blocks] as usize, 0);
        for (successors, from) in cfg.successors.iter().zip(0..) {
            for &to in successors.iter().flatten() {
                cfg.first_incoming[to as usize] -= 1;
                cfg.incoming[cfg.first_incoming[to as usize] as usize] = from;
            }
        }
        cfg
    }

    /// A local symbol is a function of its own only if nothing else leads to it.
    fn find_roots(&mut self, stream: &Stream) {
        let piece_of = |id| stream.entries.partition_point(|&(start, _)| start <= id) - 1;
        let mut is_branched_to = vec![false; stream.entries.len()];
        for &(from, to) in stream.edges.iter().filter(|_| stream.entries.len() > 1) {
            is_branched_to[piece_of(to)] |=
                stream.entries[piece_of(to)].0 == to && piece_of(from) != piece_of(to);
        }
        let certain = stream.entries.iter().filter(|(_, entry)| *entry > Entry::Local);
        let local = stream
            .entries
            .iter()
            .zip(is_branched_to)
            .filter(|((_, entry), to)| *entry == Entry::Local && !to);
        for &(id, entry) in certain.chain(local.map(|(entry, _)| entry)) {
            let root = self.block_of(id);
            if entry > Entry::Local || !self.reached[root] {
                self.roots.push((root, entry));
            }
            self.reach_from(root);
        }
    }

    fn reach_from(&mut self, root: Block) {
        let mut pending = vec![root];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut self.reached[block], true) {
                pending.extend(self.successors(block));
            }
        }
    }

    /// Whether each block leads, in a straight line, to a jump or the wave's end. Data seldom does:
    /// it runs into a word that does not decode, into padding, or into the next function.
    pub fn blocks_that_look_like_code(&self, stream: &Stream) -> Vec<bool> {
        let mut plausible = vec![false; self.len() + 1];
        for block in (0..self.len()).rev() {
            let last = self.last(block);
            let starts_function = stream
                .entries
                .binary_search_by_key(&last.next(), |entry| entry.0)
                .is_ok_and(|index| stream.entries[index].1 > Entry::Local);
            plausible[block] = match stream.op(last) {
                Op::UNKNOWN | Op::V_ILLEGAL | Op::S_CODE_END => false,
                _ if !stream.flow(last).continues() => true,
                _ => {
                    stream.fall_through(last).is_some() && !starts_function && plausible[block + 1]
                }
            };
        }
        plausible
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn block_of(&self, id: InstId) -> Block {
        let (bits, earlier) = self.start_bits[id.index() / MAX_BLOCK];
        earlier as usize + (bits << (MAX_BLOCK - 1 - id.index() % MAX_BLOCK)).count_ones() as usize
            - 1
    }

    pub fn insts(&self, block: Block) -> impl DoubleEndedIterator<Item = InstId> + use<> {
        (self.starts[block].0..self.starts[block + 1].0).map(InstId)
    }

    pub fn last(&self, block: Block) -> InstId {
        InstId(self.starts[block + 1].0 - 1)
    }

    pub fn is_reached(&self, block: Block) -> bool {
        self.reached[block]
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> + use<> {
        self.successors[block].into_iter().flatten().map(|block| block as Block)
    }

    pub fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        let range = self.first_incoming[block] as usize..self.first_incoming[block + 1] as usize;
        self.incoming[range].iter().map(|&from| from as Block)
    }

    /// Kosaraju's strongly connected components, without recursion.
    pub fn blocks_on_cycles(&self) -> Vec<bool> {
        let (mut finished, mut seen, mut stack) = (Vec::new(), vec![false; self.len()], Vec::new());
        for root in 0..self.len() {
            if !std::mem::replace(&mut seen[root], true) {
                stack.push(root);
            }
            while let Some(&block) = stack.last() {
                match self.successors(block).find(|&next| !seen[next]) {
                    Some(next) => {
                        seen[next] = true;
                        stack.push(next);
                    }
                    None => finished.extend(stack.pop()),
                }
            }
        }
        let mut component = vec![usize::MAX; self.len()];
        for &root in finished.iter().rev() {
            stack.push(root);
            while let Some(block) = stack.pop() {
                if component[block] == usize::MAX {
                    component[block] = root;
                    stack.extend(self.predecessors(block));
                }
            }
        }
        (0..self.len())
            .map(|block| self.successors(block).any(|next| component[next] == component[block]))
            .collect()
    }
}
