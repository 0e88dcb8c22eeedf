//! Addresses that are passed in registers. What a callee does with an argument is done, at each
//! call, with the value that the caller has there.

use super::InstId;
use super::values::{Addend, Base, ExitJump, Holder, Other, Set, Term, Transfer, Use};
use crate::inst::{ScalarSet, Sgpr, Vgprs};
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::discriminant;

/// Recursion can add to an offset without end, so past this many uses of one argument it is unknown.
const MAX_USES: usize = 16;

/// An entry, or with `None` whatever a pointer may lead to.
type Callee = Option<InstId>;

#[derive(Default)]
struct Node {
    uses: Vec<(Term, Use)>,
    /// Each with the entry that it is made from.
    transfers: Vec<(InstId, Transfer)>,
}

/// A use, behind `entry`, of a value that is no argument.
pub struct Resolved {
    pub entry: InstId,
    pub value: Set,
    pub how: Use,
}

#[derive(Default)]
pub struct Arguments {
    nodes: FxHashMap<Callee, Node>,
    pointed_at: FxHashSet<InstId>,
    exits: FxHashMap<ExitJump, Transfer>,
    taken_exits: FxHashSet<(ExitJump, Callee)>,
    pending: Vec<(Callee, Term, Use)>,
    resolved: Vec<Resolved>,
}

impl Arguments {
    pub fn add_use(&mut self, entry: InstId, term: Term, how: Use) {
        self.pending.push((Some(entry), term, how));
    }

    pub fn add_transfer(&mut self, from: InstId, transfer: Transfer) {
        let node = self.nodes.entry(transfer.to).or_default();
        for &(term, how) in &node.uses {
            apply(from, &transfer, term, how, &mut self.pending, &mut self.resolved);
        }
        node.transfers.push((from, transfer));
    }

    pub fn add_exit(&mut self, exit: ExitJump, transfer: Transfer) {
        self.exits.insert(exit, transfer);
    }

    /// Takes in that `exit` leads somewhere else than back to a call, as a return past data does.
    pub fn take_exit(&mut self, exit: ExitJump, to: Callee) {
        if let Some(transfer) = self.exits.get(&exit)
            && self.taken_exits.insert((exit, to))
        {
            self.add_transfer(
                exit.entry,
                Transfer { to, is_for_loads: to.is_none(), ..transfer.clone() },
            );
        }
    }

    pub fn is_resolved(&self) -> bool {
        self.pending.is_empty() && self.resolved.is_empty()
    }

    pub fn add_pointer_to(&mut self, entry: InstId) {
        if self.pointed_at.insert(entry) {
            let uses = self.nodes.get(&Some(entry)).into_iter().flat_map(|node| &node.uses);
            self.pending.extend(uses.map(|&(term, how)| (None, term, how)));
        }
    }

    pub fn resolve(&mut self) -> Vec<Resolved> {
        while let Some((callee, mut term, how)) = self.pending.pop() {
            let node = self.nodes.entry(callee).or_default();
            let how = match how {
                Use::Prefetch(_) => continue,
                Use::Load { .. } if term.addend == Addend::Unknown => {
                    Use::Load { size: 0, is_certain: false }
                }
                other => other,
            };
            let is_alike = |known: &&(Term, Use)| {
                known.0.base == term.base && discriminant(&known.1) == discriminant(&how)
            };
            if node.uses.iter().filter(is_alike).count() >= MAX_USES
                && !node.uses.contains(&(term, how))
            {
                if let Use::Onward(exit) = how {
                    self.take_exit(exit, None);
                    continue;
                }
                term = term.blurred();
            }
            if node.uses.contains(&(term, how)) {
                continue;
            }
            node.uses.push((term, how));
            for (from, transfer) in &node.transfers {
                apply(*from, transfer, term, how, &mut self.pending, &mut self.resolved);
            }
            self.pending.extend(
                callee.filter(|it| self.pointed_at.contains(it)).map(|_| (None, term, how)),
            );
        }
        std::mem::take(&mut self.resolved)
    }
}

fn apply(
    from: InstId,
    transfer: &Transfer,
    used: Term,
    how: Use,
    pending: &mut Vec<(Callee, Term, Use)>,
    resolved: &mut Vec<Resolved>,
) {
    let Base::Argument(holder) = used.base else { return };
    if transfer.is_for_loads && !matches!(how, Use::Load { .. }) {
        return;
    }
    let is_set = |it: &(Holder, Set)| it.0 == holder && it.1.other == Other::Nothing;
    match holder {
        Holder::Scalar(code) if transfer.unchanged.meets(ScalarSet::of(Sgpr(code), 1)) => {
            return pending.push((Some(from), used, how));
        }
        Holder::Lane(vgpr, _)
            if !transfer.hides_lanes && !transfer.arguments.iter().any(is_set) =>
        {
            pending.push((Some(from), used, how));
            if transfer.written.as_ref().is_some_and(|it| !it.meets(Vgprs::physical(vgpr, 1))) {
                return;
            }
        }
        _ => {}
    }
    let mut passed = transfer.arguments.iter().filter(|it| it.0 == holder).map(|it| &it.1);
    let mut given =
        passed.next().cloned().unwrap_or(Set { other: Other::Foreign, ..Set::default() });
    for set in passed {
        given.terms.extend(set.terms.iter().copied());
        given.other = given.other.max(set.other);
    }
    let is_sure = given.only().is_some() && transfer.to.is_some();
    let how = match how {
        Use::Load { size, is_certain } => Use::Load { size, is_certain: is_certain && is_sure },
        Use::Jump { .. } => Use::Jump { is_certain: false },
        other => other,
    };
    let mut value = Set { other: given.other, ..Set::default() };
    if given.other != Other::Nothing && used != Term::exact(used.base, 0) {
        value.other = Other::Sum;
    }
    for term in given.terms.iter().map(|term| term.plus(used)) {
        match term.base {
            Base::Argument(_) => pending.push((Some(from), term, how)),
            _ => value.terms.push(term),
        }
    }
    if !value.terms.is_empty() || matches!(how, Use::Jump { .. } | Use::Onward(_)) {
        resolved.push(Resolved { entry: from, value, how });
    }
}
