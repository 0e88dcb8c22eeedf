//! Finds every address that a unit's code holds, and from those the edges of its stream.

use super::idiom::{self, Idiom, Usage};
use super::{
    Entry, Fact, InstId, Listing, Marks, Partition, ScalarEffect, ScalarSet, Stream, Unit,
};
use crate::address::Address;
use crate::inst::{Field, Flow, Op, Operand, Sgpr, sign_extend_24};
use std::collections::BTreeSet;

/// A branch, a direct call, or an `s_add_pc_i64` with a constant.
#[derive(Clone, Copy)]
pub struct Branch {
    pub at: Address,
    pub target: Address,
}

/// An address that is made from the PC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The prefetch, or the idiom's `s_get_pc_i64`.
    pub at: Address,
    pub target: Address,
    pub kind: ReferenceKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    Idiom(Box<Idiom>),
    /// A prefetch whose offset counts from the end of the instruction at `origin`.
    Prefetch {
        origin: Address,
    },
}

impl Reference {
    pub fn prefetch(listing: &Listing, id: InstId, origin: InstId) -> Option<Reference> {
        let Operand::Imm(offset) = listing.stream.inst(id).operand(Field::Offset) else {
            return None;
        };
        let target = listing.address_after(origin).offset(sign_extend_24(offset).into());
        let kind = ReferenceKind::Prefetch { origin: listing.address(origin) };
        Some(Reference { at: listing.address(id), target, kind })
    }
}

#[derive(Default)]
pub struct References {
    /// By address.
    pub branches: Vec<Branch>,
    /// The addresses of those that are `s_add_pc_i64`.
    pub add_pcs: Vec<Address>,
    /// By address.
    pub list: Vec<Reference>,
    pub facts: Vec<Fact>,
    /// Branches and jumps to where no decoded instruction starts.
    pub astray: Vec<(InstId, Address)>,
    /// Each `s_get_pc_i64` whose result is not seen to become an address.
    pub bare_pcs: Vec<InstId>,
    /// Registers that hold an idiom's distance after an instruction. Aiming the idiom changes them.
    pub leftovers: Vec<(InstId, Sgpr)>,
    /// Whether code adds a variable to a code address, which we cannot repair.
    pub has_unknown_pc_use: bool,
    /// Whether it jumps to a sum that we could not follow.
    pub has_computed_jump: bool,
}

impl References {
    /// Also fills in the stream's edges.
    pub fn find(listing: &mut Listing, unit: &Unit, partition: &Partition) -> References {
        let stream = &listing.stream;
        let jumps_away = |id| stream.flow(id) != Flow::Call && !stream.is_return(id);
        let mut finder = Finder {
            unit,
            partition,
            found: References::default(),
            edges: Vec::new(),
            resolved: BTreeSet::new(),
            may_jump_away: stream.marked(Marks::CALL_OR_JUMP).any(jumps_away),
        };
        finder.edges = std::mem::take(&mut listing.stream.edges);

        finder.found.branches.reserve_exact(listing.stream.marked(Marks::FLOW).count());
        listing.stream.marked(Marks::FLOW).for_each(|id| finder.direct(listing, id));
        for (extent, piece) in listing.extents.iter().zip(&unit.pieces) {
            if extent.falls_through
                && unit.piece_at(piece.end).is_none()
                && partition.piece_at(piece.end).is_some()
            {
                finder.found.facts.push(Fact::Link(piece.start, piece.end));
            }
        }
        listing.stream.edges = std::mem::take(&mut finder.edges);
        listing.stream.count_arrivals();

        if listing.stream.has(Marks::READS_PC) {
            for id in listing.stream.marked(Marks::READS_PC) {
                let jumps = finder.pc_read(listing, id);
                finder.resolved.extend(jumps);
            }
            finder.computed_jumps(listing);
            listing.stream.edges.append(&mut finder.edges);
            listing.stream.edges.sort_unstable();
            listing.stream.count_arrivals();
            finder.found.list.sort_by_key(|reference| reference.at);
        }
        finder.found
    }
}

/// Where a branch, a direct call or a constant `s_add_pc_i64` leads.
#[inline]
fn branch_target(stream: &Stream, id: InstId, address: Address) -> Option<Address> {
    let distance = match stream.flow(id) {
        Flow::Branch | Flow::BranchIf | Flow::Call => 4 * i64::from(stream.simm16(id) as i16),
        Flow::JumpBy => match stream.inst(id).operand(Field::Src0) {
            Operand::Literal64(bits) => bits as i64,
            // The operand is signed, so the hardware sign-extends a short literal.
            short => i64::from(short.as_u32()? as i32),
        },
        _ => return None,
    };
    Some((address + stream.span(id).len() as u32).offset(distance))
}

struct Finder<'a> {
    unit: &'a Unit,
    partition: &'a Partition,
    found: References,
    edges: Vec<(InstId, InstId)>,
    /// The jumps whose target an idiom explains.
    resolved: BTreeSet<InstId>,
    /// Whether the unit has an indirect jump or call that is no return.
    may_jump_away: bool,
}

impl Finder<'_> {
    fn direct(&mut self, listing: &Listing, id: InstId) {
        let (at, flow) = (listing.address(id), listing.stream.flow(id));
        let Some(target) = branch_target(&listing.stream, id, at) else {
            self.found.has_computed_jump |= flow == Flow::JumpBy;
            return;
        };
        self.found.branches.push(Branch { at, target });
        self.found.add_pcs.extend((flow == Flow::JumpBy).then_some(at));
        if flow == Flow::Call
            && target.is_dword_aligned()
            && self.partition.piece_at(target).is_some()
        {
            self.found.facts.extend([Fact::Link(at, target), Fact::Entry(target)]);
        } else {
            self.edge(listing, id, target);
        }
    }

    #[inline]
    fn edge(&mut self, listing: &Listing, from: InstId, target: Address) {
        match listing.find(target) {
            Some(to) => self.edges.push((from, to)),
            None if self.unit.piece_at(target).is_none()
                && self.partition.piece_at(target).is_some() =>
            {
                self.found.facts.push(Fact::Link(listing.address(from), target));
            }
            None => self.found.astray.push((from, target)),
        }
    }

    /// Returns the jumps whose target this explains.
    fn pc_read(&mut self, listing: &Listing, id: InstId) -> Vec<InstId> {
        if listing.stream.op(id) != Op::S_GET_PC_I64 {
            self.found.list.extend(Reference::prefetch(listing, id, id));
            return Vec::new();
        }
        let uses = idiom::follow(listing, id);
        if uses.is_bare {
            self.found.bare_pcs.push(id);
            return Vec::new();
        }
        self.found.list.extend(
            uses.prefetches
                .iter()
                .filter_map(|&prefetch| Reference::prefetch(listing, prefetch, id)),
        );
        self.found.leftovers.extend(uses.leftovers);
        let Some((idiom, target)) = uses.address else { return Vec::new() };
        self.found.list.push(Reference {
            at: listing.address(id),
            target,
            kind: ReferenceKind::Idiom(Box::new(idiom)),
        });

        let Some(piece) = self.partition.piece_at(target) else { return uses.jumps };
        let is_function =
            piece.start == target && (piece.symbol_size.is_some() || piece.entry == Entry::Kernel);
        match idiom.usage {
            Usage::Jump if !is_function => {
                uses.jumps.iter().for_each(|&jump| self.edge(listing, jump, target))
            }
            Usage::Load => self.found.facts.push(Fact::Data(target)),
            Usage::Jump | Usage::Call => self.found.facts.push(Fact::Entry(target)),
            // With an indirect jump in sight, this may be the base of a jump table.
            Usage::Offset if self.may_jump_away => {
                self.found.has_unknown_pc_use = true;
                self.found.facts.push(Fact::Link(listing.address(id), target));
            }
            Usage::Offset | Usage::Other => self.found.facts.push(Fact::Unsure(target)),
        }
        uses.jumps
    }

    /// Notices a jump to a fresh sum, such as a table's address plus an entry read from it.
    fn computed_jumps(&mut self, listing: &Listing) {
        const LOOK_BACK: usize = 64;
        let stream = &listing.stream;
        let idioms = self.found.list.iter().filter_map(|reference| match &reference.kind {
            ReferenceKind::Idiom(idiom) => Some(idiom.last),
            ReferenceKind::Prefetch { .. } => None,
        });
        let known_sums: BTreeSet<_> = idioms.collect();
        let jumps = stream.marked(Marks::CALL_OR_JUMP).filter(|&id| stream.flow(id) == Flow::Jump);
        for jump in jumps.filter(|id| !self.resolved.contains(id)) {
            let mut sources = ScalarEffect::of(&stream.inst(jump)).reads;
            let earlier = (0..jump.0).rev().take(LOOK_BACK).map(InstId);
            for id in earlier.take_while(|&id| stream.flow(id).continues()) {
                let inst = stream.inst(id);
                let effect = ScalarEffect::of(&inst);
                if !effect.writes.meets(sources) {
                    continue;
                }
                if idiom::is_addition(&inst) {
                    self.found.has_computed_jump |= !known_sums.contains(&listing.address(id));
                    break;
                }
                let is_copy = matches!(inst.op(), Op::S_MOV_B32 | Op::S_MOV_B64);
                sources = sources & !effect.writes
                    | if is_copy { effect.reads } else { ScalarSet::EMPTY };
            }
        }
    }
}
