//! Which functions can run in the same wave.

use crate::program::{Entry, Program};
use std::collections::BTreeSet;

pub struct CallGraph {
    /// (caller, callee), sorted. Two nodes follow the functions: one for every pointer, and one that
    /// leads from every kernel to every function that none is seen to reach.
    edges: Vec<(usize, usize)>,
    pub nodes: usize,
}

impl CallGraph {
    pub fn new(program: &Program) -> CallGraph {
        let (functions, anyone) = (program.functions.len(), program.functions.len() + 1);
        let mut graph = CallGraph { edges: program.calls.clone(), nodes: anyone + 1 };
        graph.edges.sort_unstable();
        let has_kernel = |index: usize| {
            program
                .functions
                .get(index)
                .is_some_and(|it| it.entries.iter().any(|it| it.1 == Entry::Kernel))
        };
        let mut is_reached: Vec<_> = (0..graph.nodes).map(has_kernel).collect();
        graph.to_callees(&mut is_reached, |a, b| a | b);
        if is_reached[..functions].contains(&false) {
            graph
                .edges
                .extend((0..functions).filter(|&it| has_kernel(it)).map(|kernel| (kernel, anyone)));
            graph.edges.extend((0..functions).filter(|&it| !is_reached[it]).map(|it| (anyone, it)));
            graph.edges.sort_unstable();
        }
        graph.edges.dedup();
        graph
    }

    /// Merges each node's value into those of all that it reaches.
    pub fn to_callees<T: Copy + PartialEq>(&self, values: &mut [T], merge: impl Fn(T, T) -> T) {
        spread(values, &self.edges, merge)
    }

    /// Merges each node's value into those of all that reach it.
    pub fn to_callers<T: Copy + PartialEq>(&self, values: &mut [T], merge: impl Fn(T, T) -> T) {
        let mut edges: Vec<_> =
            self.edges.iter().map(|&(caller, callee)| (callee, caller)).collect();
        edges.sort_unstable();
        spread(values, &edges, merge)
    }

    /// For each node, the lowest one that calls connect it with.
    pub fn components(&self) -> Vec<usize> {
        fn leader(leaders: &mut [usize], mut node: usize) -> usize {
            while leaders[node] != node {
                leaders[node] = leaders[leaders[node]];
                node = leaders[node];
            }
            node
        }
        let mut leaders: Vec<_> = (0..self.nodes).collect();
        for &(caller, callee) in &self.edges {
            let (a, b) = (leader(&mut leaders, caller), leader(&mut leaders, callee));
            leaders[a.max(b)] = a.min(b);
        }
        (0..self.nodes).map(|node| leader(&mut leaders, node)).collect()
    }

    pub fn calls(&self, caller: usize, callee: usize) -> bool {
        self.edges.binary_search(&(caller, callee)).is_ok()
    }
}

fn spread<T: Copy + PartialEq>(
    values: &mut [T],
    edges: &[(usize, usize)],
    merge: impl Fn(T, T) -> T,
) {
    let mut pending: BTreeSet<_> = edges.iter().map(|&(from, _)| from).collect();
    while let Some(node) = pending.pop_first() {
        let later = &edges[edges.partition_point(|&(from, _)| from < node)..];
        for &(_, next) in later.iter().take_while(|edge| edge.0 == node) {
            let merged = merge(values[next], values[node]);
            if std::mem::replace(&mut values[next], merged) != merged {
                pending.insert(next);
            }
        }
    }
}
