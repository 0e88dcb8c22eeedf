//! Gives every function and every replacement an address. Data that code may refer to keeps its
//! own. `docs/placement.md` has the method.

mod assign;
mod body;
mod islands;
mod map;
mod room;
mod slide;
mod space;

#[cfg(test)]
pub use body::Splice;
pub use body::{Body, Island, SpliceKind};
pub use map::{Home, Placed};
pub use room::LoadedImage;

use crate::address::Address;
use crate::elf::CodeObject;
use crate::error::Reason;
use crate::expand::Fragment;
use crate::inst::Sgpr;
use crate::options::Options;
use crate::program::{InstId, Program};
use crate::rules::entry_prefix;
use crate::workers::Workers;

pub const BRANCH_SIZE: u32 = 4;
/// `s_get_pc_i64`, an addition with a 64-bit literal, `s_set_pc_i64`.
pub const FAR_JUMP_SIZE: u32 = 20;
/// With a 32-bit literal, which goes less far.
const SHORT_FAR_JUMP_SIZE: u32 = 16;
pub const STUB_SIZE: u32 = entry_prefix::SIZE + FAR_JUMP_SIZE;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub object: &'a CodeObject<'a>,
    pub program: &'a Program<'a>,
    /// One for each function.
    pub fragments: &'a [Fragment],
    pub options: &'a Options,
}

pub struct Layout<'a> {
    pub input: Input<'a>,
    /// One for each function.
    pub places: Vec<Place>,
    /// Whether addresses that code makes from the PC have to be kept right.
    pub anything_moves: bool,
    pub veneers: Vec<Veneer>,
    /// The entries of the kernels that gain the entry prefix. Sorted.
    pub prefixed: Vec<Address>,
    /// By entry.
    pub stubs: Vec<Stub>,
    pub image: LoadedImage,
    pub unplaced: Vec<Unplaced>,
}

pub enum Place {
    /// With a trampoline for each replacement, by index, that cannot stand at its site.
    Stays(Vec<(usize, Option<Address>)>),
    Moves(Body),
}

/// A jump from where an instruction was to where it is.
pub struct Veneer {
    pub anchor: InstId,
    pub pair: Sgpr,
    /// Room for a far jump, at the old address or within a branch's reach of it, and its size.
    pub far: Option<(Address, u32)>,
}

impl Veneer {
    /// The start and the size of what it takes up, if `old` is the anchor's old address.
    pub fn extents(&self, old: Address) -> impl Iterator<Item = (Address, u32)> {
        let near = self.far.is_none_or(|far| far.0 != old).then_some((old, BRANCH_SIZE));
        near.into_iter().chain(self.far)
    }
}

/// The entry prefix and a jump, for a kernel that does not take the prefix in line.
pub struct Stub {
    pub entry: Address,
    pub address: Address,
}

/// A site whose fix has found no room. It becomes a trap.
pub struct Unplaced {
    pub site: InstId,
    pub reason: Reason,
}

pub fn lay_out<'a>(input: Input<'a>, workers: &Workers) -> Layout<'a> {
    let Input { object, fragments, options, .. } = input;
    let entries =
        object.kernels.iter().map(|kernel| kernel.entry).filter(|_| options.entry_trampolines);
    let mut unprefixed: Vec<_> =
        entries.filter(|&entry| !entry_prefix::is_present(object.code_at(entry))).collect();
    unprefixed.dedup();
    let mut layout = Layout {
        input,
        places: Vec::new(),
        anything_moves: false,
        veneers: Vec::new(),
        prefixed: unprefixed.clone(),
        stubs: Vec::new(),
        image: LoadedImage::unchanged(object),
        unplaced: Vec::new(),
    };
    if unprefixed.is_empty() && !(0..fragments.len()).any(|index| layout.is_too_tight(index)) {
        layout.places.resize_with(fragments.len(), || Place::Stays(Vec::new()));
        return layout;
    }
    layout.anything_moves = fragments.iter().any(|fragment| !fragment.is_pinned);
    let bodies =
        workers.map((0..fragments.len()).collect(), |index| Body::new(input, index, &unprefixed));
    assign::all(layout, bodies, unprefixed)
}

/// The 32-bit literal that a far jump at `from` adds to the PC or takes from it, if one will do. Its top
/// bit is clear, so it does not matter how the hardware extends it.
pub fn short_distance(from: Address, to: Address) -> Option<u32> {
    u32::try_from((to - (from + 4)).unsigned_abs()).ok().filter(|it| it >> 31 == 0)
}

/// Whether a branch at `from` can name `to`.
pub fn reaches(reach: u32, from: Address, to: Address) -> bool {
    (-i64::from(reach)..i64::from(reach)).contains(&(to - (from + BRANCH_SIZE)))
}
