//! What a register may hold: a small set of numbers and of addresses that come from the PC.

use crate::address::Address;
use smallvec::{SmallVec, smallvec};

/// Larger sets are summarised, so that loops settle after a few rounds.
const MOST_NUMBERS: usize = 4;
const MOST_OFFSETS: usize = 8;
const MOST_ADDRESSES: usize = 24;

/// The bits of a dword that are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KnownBits {
    pub zeros: u32,
    pub ones: u32,
}

impl KnownBits {
    pub const UNKNOWN: KnownBits = KnownBits { zeros: 0, ones: 0 };

    pub fn exactly(value: u32) -> KnownBits {
        KnownBits { zeros: !value, ones: value }
    }

    pub fn exact(self) -> Option<u32> {
        (self.zeros | self.ones == u32::MAX).then_some(self.ones)
    }

    pub fn or(self, other: KnownBits) -> KnownBits {
        KnownBits { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }
}

/// An `origin` is the address of the instruction that read the PC, or of a relocated pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Number(KnownBits),
    /// The low half of an address. `is_offset` tells of arithmetic after the origin's own sum.
    Pointer {
        origin: Address,
        address: Address,
        is_offset: bool,
    },
    /// The low half of `base` plus an unknown amount.
    Near {
        origin: Address,
        base: Address,
    },
    /// Some dword of the constant table that starts here.
    Entry {
        table: Address,
    },
    /// The low half of `base` plus such an entry.
    Case {
        origin: Address,
        base: Address,
        table: Address,
    },
    /// A high half, or a carry.
    Trace {
        origin: Address,
    },
    /// A half of the return address of any call of `callee`.
    Link {
        callee: Address,
        is_high: bool,
    },
    /// Any of the addresses that did not fit in a set.
    Crowd,
}

impl Atom {
    pub const UNKNOWN: Atom = Atom::Number(KnownBits::UNKNOWN);

    pub fn is_number(&self) -> bool {
        matches!(self, Atom::Number(_))
    }

    /// Whether it is the same wherever the code lies.
    pub fn is_absolute(&self) -> bool {
        matches!(self, Atom::Number(_) | Atom::Entry { .. })
    }

    /// After arithmetic whose result is not known.
    pub fn blurred(self) -> Atom {
        match self {
            Atom::Pointer { origin, address: base, .. } | Atom::Case { origin, base, .. } => {
                Atom::Near { origin, base }
            }
            Atom::Entry { .. } => Atom::UNKNOWN,
            other => other,
        }
    }

    /// As it shows in a high half or a carry.
    pub fn traced(self) -> Atom {
        match self.blurred() {
            Atom::Near { origin, .. } => Atom::Trace { origin },
            other => other,
        }
    }

    fn low_origin(&self) -> Option<Address> {
        match *self {
            Atom::Pointer { origin, .. } | Atom::Near { origin, .. } => Some(origin),
            _ => None,
        }
    }
}

/// Sorted, with the numbers first.
pub type Atoms = SmallVec<[Atom; 1]>;

pub fn unknown() -> Atoms {
    smallvec![Atom::UNKNOWN]
}

pub fn number(value: u32) -> Atoms {
    smallvec![Atom::Number(KnownBits::exactly(value))]
}

pub fn addresses(value: &Atoms) -> impl Iterator<Item = Atom> + Clone + use<'_> {
    value.iter().copied().filter(|atom| !atom.is_number())
}

pub fn has_address(value: &Atoms) -> bool {
    value.last().is_some_and(|atom| !atom.is_number())
}

/// The bits on which all possibilities agree.
pub fn bits(value: &Atoms) -> KnownBits {
    let of = |atom: &Atom| if let Atom::Number(bits) = atom { *bits } else { KnownBits::UNKNOWN };
    value.iter().map(of).reduce(KnownBits::or).unwrap_or(KnownBits::UNKNOWN)
}

/// Every possibility, if all are known numbers.
pub fn constants(value: &Atoms) -> Option<SmallVec<[u32; MOST_NUMBERS]>> {
    value
        .iter()
        .map(|atom| if let Atom::Number(bits) = atom { bits.exact() } else { None })
        .collect()
}

/// Sorts a set and bounds its size. Addresses that are left out go to `crowd`.
pub fn bounded(mut value: Atoms, crowd: &mut impl Extend<Atom>) -> Atoms {
    if value.len() < 2 {
        return value;
    }
    value.sort_unstable();
    value.dedup();
    let count = value.iter().take_while(|atom| atom.is_number()).count();
    let numbers = Atoms::from_slice(&value[..count]);
    if count > MOST_NUMBERS || (count > 1 && constants(&numbers).is_none()) {
        value.drain(1..count);
        value[0] = Atom::Number(bits(&numbers));
    }
    // A pointer that a loop advances becomes its first base plus an unknown amount.
    let all = value.clone();
    for atom in value.iter_mut() {
        let Some(origin) = atom.low_origin() else { continue };
        let kin = || all.iter().filter(|other| other.low_origin() == Some(origin));
        let near = kin().find(|other| matches!(other, Atom::Near { .. }));
        if let Some(first) = near.or_else(|| kin().nth(MOST_OFFSETS).and(kin().next())) {
            *atom = first.blurred();
        }
    }
    value.sort_unstable();
    value.dedup();
    if value.last() == Some(&Atom::Crowd) || addresses(&value).count() > MOST_ADDRESSES {
        crowd.extend(addresses(&value).filter(|&atom| atom != Atom::Crowd));
        value.retain(|atom| atom.is_number());
        value.push(Atom::Crowd);
    }
    value
}
