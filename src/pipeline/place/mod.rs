//! Decides where each replacement goes. Data never moves. A unit either stays, with trampolines
//! for what grows, or is copied to one new segment, where branches alone solve every distance.

mod choose;
mod islands;
mod map;
mod moved;
mod space;

pub use moved::{ChunkKind, Island, Moved};

use super::survey::Survey;
use super::{Job, entry_prefix, kernels};
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor};
use crate::error::Reason;
use crate::patch::Claims;
use crate::program::{Entry, Piece, ReferenceKind};
use std::ops::Range;

pub const BRANCH_SIZE: u32 = 4;
/// `s_get_pc_i64`, an addition with a short literal, `s_set_pc_i64`.
pub const FORWARDER_SIZE: u32 = 16;

/// The new segment's address and file offset must agree modulo this.
pub const PAGE: u64 = 4096;
/// The hardware fetches ahead of the last instruction, and faults outside the image.
const MIN_GUARD: u32 = 384;
/// The most that one prefetch instruction asks for.
pub const MAX_PREFETCH: u32 = 4096;

/// The rule id under which a patch that has no room is reported.
pub const PLACEMENT: &str = "placement";

pub const NO_ROOM: Reason = Reason::recompile(
    "the function cannot move, because it holds data or computes with its own address, \
     and there is no room for a trampoline within a branch's reach",
);
const TOO_MANY_LONG_BRANCHES: Reason = Reason::recompile(
    "too many long branches cross one point of the function for islands to carry them",
);

/// A patch that has no place.
pub struct Homeless {
    pub address: Address,
    pub reason: Reason,
}

pub enum Placed {
    /// With the address of a trampoline for each edit that grows.
    Stays(Vec<Address>),
    Moves(Box<Moved>),
}

/// The prefix and a jump, for a kernel whose entry cannot take the prefix itself.
pub struct Stub {
    pub entry: Address,
    pub address: Address,
}

pub struct Layout {
    /// One for each finding.
    pub units: Vec<Placed>,
    /// By entry.
    pub stubs: Vec<Stub>,
    /// The new segment's code, its guard included. Empty if nothing needs one.
    pub segment: Range<Address>,
    /// For each kernel, the registers that new code in its reach uses.
    pub claims: Vec<Claims>,
    /// Whether any kernel gets the entry prefix, by a stub or in line.
    pub adds_entry_prefix: bool,
}

/// Whether a moved piece leaves a jump behind, for pointers that were made in ways we cannot see.
pub fn has_forwarder(piece: &Piece) -> bool {
    piece.symbol_size.is_some() && piece.entry != Entry::Kernel
}

pub fn all(job: &Job, object: &CodeObject, survey: &Survey) -> Result<Layout, Vec<Homeless>> {
    let start = object.image_end().align_up(PAGE);
    let (choices, pool_end) = choose::all(job.options, survey, start)?;

    let lacks_prefix = |entry: &Address| {
        job.options.entry_trampolines && !entry_prefix::is_present(object.code_at(*entry))
    };
    let mut unprefixed: Vec<_> =
        object.kernels.iter().map(|kernel| kernel.entry).filter(lacks_prefix).collect();
    unprefixed.dedup();
    let mut claims = kernels::claims_by_kernel(object, survey);
    for (claims, _) in
        claims.iter_mut().zip(&object.kernels).filter(|(_, kernel)| lacks_prefix(&kernel.entry))
    {
        claims.sgpr_end = claims.sgpr_end.max(u16::from(entry_prefix::PAIR.0) + 2);
    }
    let units = job.workers.map(
        choices.into_iter().zip(&survey.findings).collect(),
        |(choice, finding)| match choice {
            choose::Choice::Stay(trampolines) => Ok(Placed::Stays(trampolines)),
            choose::Choice::Move => {
                let takes_prefix = unprefixed.binary_search(&finding.unit.start()).is_ok();
                let moved = Moved::lay_out(job.options, object, finding, takes_prefix);
                moved
                    .map(|moved| Placed::Moves(Box::new(moved)))
                    .map_err(|address| Homeless { address, reason: TOO_MANY_LONG_BRANCHES })
            }
        },
    );
    let (mut layout, mut homeless) = (
        Layout {
            units: Vec::new(),
            stubs: Vec::new(),
            segment: start..start,
            claims,
            adds_entry_prefix: !unprefixed.is_empty(),
        },
        Vec::new(),
    );
    for unit in units {
        match unit {
            Ok(placed) => layout.units.push(placed),
            Err(site) => homeless.push(site),
        }
    }
    if !homeless.is_empty() {
        return Err(homeless);
    }

    let (mut end, alignment) = (pool_end, u64::from(Descriptor::ENTRY_ALIGNMENT));
    for entry in unprefixed {
        if layout.moved_at(survey, entry).is_none_or(|moved| moved.start() != entry) {
            layout.stubs.push(Stub { entry, address: end.align_up(alignment) });
            end = end.align_up(alignment) + Descriptor::ENTRY_ALIGNMENT;
        }
    }
    let mut guard = MIN_GUARD;
    for (placed, finding) in layout.units.iter_mut().zip(&survey.findings) {
        let Placed::Moves(moved) = placed else { continue };
        moved.base = if finding.unit.pieces.iter().any(|piece| piece.is_launch_point) {
            end.align_up(alignment)
        } else {
            end
        };
        end = moved.base + moved.size;
        if finding
            .references
            .iter()
            .any(|reference| matches!(reference.kind, ReferenceKind::Prefetch { .. }))
        {
            guard = MAX_PREFETCH;
        }
    }
    if end != start {
        let launches = object.kernels.iter().map(|kernel| layout.launch(survey, kernel));
        let prefetched = launches.map(|(entry, lines)| entry + lines * Descriptor::PREFETCH_LINE);
        layout.segment.end = prefetched.fold(end + guard, Address::max);
    }
    Ok(layout)
}

/// Whether a branch at `from` can name `to`.
pub fn reaches(reach: u32, from: Address, to: Address) -> bool {
    (-i64::from(reach)..i64::from(reach)).contains(&(to - (from + BRANCH_SIZE)))
}
