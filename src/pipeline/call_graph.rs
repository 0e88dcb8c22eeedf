//! Which units can run in the same wave.

use super::survey::Survey;
use crate::elf::CodeObject;
use crate::program::ReferenceKind;
use std::collections::BTreeSet;

/// The nodes that follow those of the findings, and are no unit.
pub const EXTRA_NODES: usize = 2;

/// The call graph as (caller, callee), by finding. One more node stands for every function
/// pointer: whoever calls through one reaches every function whose address is taken. Another
/// leads from every kernel to every function that none reaches.
pub fn calls(object: &CodeObject, survey: &Survey) -> Vec<(usize, usize)> {
    let (pointer, anyone) = (survey.findings.len(), survey.findings.len() + 1);
    let stored =
        object.relocations.iter().filter_map(|relocation| survey.owner(relocation.target?));
    let mut edges: Vec<_> = stored.map(|callee| (pointer, callee)).collect();
    for (caller, finding) in survey.findings.iter().enumerate() {
        edges.extend(finding.calls_pointers.then_some((caller, pointer)));
        for reference in &finding.references {
            if let (ReferenceKind::Idiom(_), Some(callee)) =
                (&reference.kind, survey.owner(reference.target))
            {
                // An address that is called can be stored as well.
                edges.extend([(caller, callee), (pointer, callee)]);
            }
        }
    }
    // A function that nothing is seen to reach could be reached by anything.
    let kernels: Vec<_> =
        object.kernels.iter().filter_map(|kernel| survey.owner(kernel.entry)).collect();
    let mut is_reached = vec![false; anyone + 1];
    kernels.iter().for_each(|&kernel| is_reached[kernel] = true);
    spread(&mut is_reached, edges.clone(), |a, b| a | b);
    edges.extend(kernels.into_iter().map(|kernel| (kernel, anyone)));
    edges.extend((0..pointer).filter(|&unit| !is_reached[unit]).map(|unit| (anyone, unit)));
    edges
}

/// Merges each node's value into those that `edges` lead to, until nothing changes.
pub fn spread<T: Copy + PartialEq>(
    values: &mut [T],
    mut edges: Vec<(usize, usize)>,
    merge: impl Fn(T, T) -> T,
) {
    edges.sort_unstable();
    edges.dedup();
    let mut pending: BTreeSet<_> = edges.iter().map(|&(from, _)| from).collect();
    while let Some(node) = pending.pop_first() {
        let outgoing = edges[edges.partition_point(|&(from, _)| from < node)..]
            .iter()
            .take_while(|edge| edge.0 == node);
        for &(_, next) in outgoing {
            let merged = merge(values[next], values[node]);
            if std::mem::replace(&mut values[next], merged) != merged {
                pending.insert(next);
            }
        }
    }
}
