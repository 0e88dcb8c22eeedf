//! The control-flow graph. A call is no edge: its target is an entry.

use crate::inst::{Flow, Op};
use crate::program::{Entry, Function, InstId, Marks, Text};
use std::ops::Range;

/// Where a question about one instruction walks its block, blocks are cut to this many.
const SHORT_BLOCK: usize = 64;

pub type Block = usize;

pub struct Cfg {
    blocks: Vec<Range<InstId>>,
    successors: Vec<[Option<u32>; 2]>,
    leaves: Vec<bool>,
    /// The predecessors of each block, one block after another, and where each block's begin.
    incoming: Vec<u32>,
    first_incoming: Vec<u32>,
    /// The blocks at which execution can begin.
    pub roots: Vec<(Block, Entry)>,
}

/// Whether execution can go from this instruction to code that the function's edges do not show.
pub fn leaves(function: &Function, id: InstId, op: Op) -> bool {
    match op.info().flow {
        Flow::Call => function.target(id) != Some(id + 4),
        Flow::CallIndirect => true,
        Flow::Jump | Flow::JumpBy => function.target(id).is_none(),
        _ => false,
    }
}

impl Cfg {
    /// With `text`, the blocks are short.
    pub fn new(function: &Function, labels: &[InstId], text: Option<&Text>) -> Cfg {
        type LastJump = Option<(InstId, Op)>;
        let mut blocks: Vec<(Range<InstId>, LastJump)> =
            Vec::with_capacity(labels.len() + function.edges.len());
        let (mut labels, mut jumps) =
            (labels.iter().copied().peekable(), function.marked(Marks::FLOW).peekable());
        for run in &function.runs {
            let mut start = run.start;
            while start < run.end {
                while labels.next_if(|&label| label <= start).is_some() {}
                let limit = labels.peek().map_or(run.end, |&label| label.min(run.end));
                let jump = jumps.next_if(|jump| jump.id < limit);
                let end = jump.map_or(limit, |jump| jump.end().min(limit));
                if let Some(text) = text.filter(|_| (end.0 - start.0) as usize > 4 * SHORT_BLOCK) {
                    for (cut, _) in text.insts(start..end).step_by(SHORT_BLOCK).skip(1) {
                        blocks.push((std::mem::replace(&mut start, cut)..cut, None));
                    }
                }
                blocks
                    .push((std::mem::replace(&mut start, end)..end, jump.map(|it| (it.id, it.op))));
            }
        }
        let count = blocks.len();
        let starting_at = |id: InstId| blocks.binary_search_by_key(&id, |it| it.0.start).ok();
        let (mut successors, mut leaving) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut first_incoming, mut edges) =
            (vec![0; count + 1], function.edges.iter().peekable());
        for (index, (range, jump)) in blocks.iter().enumerate() {
            let flow = jump.map_or(Flow::Next, |jump| jump.1.info().flow);
            let follows = blocks.get(index + 1).is_some_and(|next| next.0.start == range.end);
            let edge = std::iter::from_fn(|| edges.next_if(|edge| edge.0 < range.end)).last();
            let taken = edge.filter(|_| flow != Flow::Call).and_then(|edge| starting_at(edge.1));
            let both = [(flow.continues() && follows).then_some(index + 1), taken];
            both.iter().flatten().for_each(|&to| first_incoming[to] += 1);
            successors.push(both.map(|to| to.map(|to| to as u32)));
            let runs_off = flow.continues() && !follows;
            leaving.push(runs_off || jump.is_some_and(|(id, op)| leaves(function, id, op)));
        }
        // A counting sort: each count becomes the end of its block's run, and then its start.
        (1..=count).for_each(|block| first_incoming[block] += first_incoming[block - 1]);
        let mut incoming = vec![0; first_incoming[count] as usize];
        for (successors, from) in successors.iter().zip(0..) {
            for &to in successors.iter().flatten() {
                first_incoming[to as usize] -= 1;
                incoming[first_incoming[to as usize] as usize] = from;
            }
        }
        let roots = function
            .entries
            .iter()
            .filter_map(|&(id, entry)| Some((starting_at(id)?, entry)))
            .collect();
        let blocks = blocks.into_iter().map(|block| block.0).collect();
        Cfg { blocks, successors, leaves: leaving, incoming, first_incoming, roots }
    }

    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    pub fn block_of(&self, id: InstId) -> Block {
        self.blocks.partition_point(|block| block.start <= id).saturating_sub(1)
    }

    pub fn range(&self, block: Block) -> Range<InstId> {
        self.blocks[block].clone()
    }

    /// Whether the block ends in a call, a return or a jump that the graph does not show.
    pub fn leaves(&self, block: Block) -> bool {
        self.leaves[block]
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> + use<> {
        self.successors[block].into_iter().flatten().map(|block| block as Block)
    }

    pub fn predecessors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> {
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
