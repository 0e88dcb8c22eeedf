//! Code from one entry up to the next, and the list of such pieces that covers an object.

use crate::address::Address;
use std::ops::{Deref, DerefMut};

/// How a piece can be entered, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// A label or a section that begins with data.
    Never,
    /// A local symbol whose address nobody is known to take: perhaps only a label.
    Local,
    /// By a call, or through a pointer.
    Function,
    Kernel,
}

/// Code from one entry up to the next, padding included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub start: Address,
    pub end: Address,
    pub entry: Entry,
    /// The size of the function symbol at `start`, if there is one. It may be 0.
    pub symbol_size: Option<u32>,
    /// Whether the hardware may start a wave here, so that the address must stay aligned.
    pub is_launch_point: bool,
    /// Whether some of its bytes are read as data.
    pub holds_data: bool,
    /// Addresses in it that code makes, but is not seen to run or load from. Each may be a function
    /// pointer, a table, or the base of an array elsewhere with a constant folded in. All three stay
    /// right if the piece stays where it is.
    pub unsure: Vec<Address>,
}

impl Piece {
    /// Takes in what is known of another piece with the same start.
    fn absorb(&mut self, other: &Piece) {
        self.entry = self.entry.max(other.entry);
        self.symbol_size = self.symbol_size.max(other.symbol_size);
        self.is_launch_point |= other.is_launch_point;
        self.holds_data |= other.holds_data;
    }

    pub(super) fn is_label(&self) -> bool {
        self.symbol_size.is_none() && self.entry != Entry::Kernel
    }
}

/// By address, once tidied.
#[derive(Default)]
pub struct Pieces {
    all: Vec<Piece>,
    /// How many have been tidied.
    sorted: usize,
}

impl Pieces {
    /// Most starts are named three times, in two symbol tables and a descriptor. Finding the known
    /// piece is much faster than sorting them all.
    pub fn push(&mut self, piece: Piece) {
        match self.all[..self.sorted].binary_search_by_key(&piece.start, |known| known.start) {
            Ok(index) => self.all[index].absorb(&piece),
            Err(_) => self.all.push(piece),
        }
    }

    /// Sorts the pieces, merges those with one start, and ends each where the next begins.
    pub fn tidy(&mut self) {
        if self.sorted == self.all.len() {
            return;
        }
        self.all.sort_by_key(|piece| piece.start);
        self.all.dedup_by(|other, kept| {
            if other.start == kept.start {
                kept.absorb(other);
            }
            other.start == kept.start
        });
        for index in 1..self.all.len() {
            self.all[index - 1].end = self.all[index - 1].end.min(self.all[index].start);
        }
        self.sorted = self.all.len();
    }
}

impl Deref for Pieces {
    type Target = [Piece];

    fn deref(&self) -> &[Piece] {
        &self.all
    }
}

impl DerefMut for Pieces {
    fn deref_mut(&mut self) -> &mut [Piece] {
        &mut self.all
    }
}
