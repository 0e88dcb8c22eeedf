//! What a register may hold. Only the low half of an address is followed: the high half says where
//! the object was loaded, and nothing about what is meant.

use crate::address::Address;
use crate::inst::{Banks, Sgpr};
use crate::program::InstId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most alternatives that one value keeps apart.
const MAX_TERMS: usize = 64;
const MAX_CONSTANTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    Zero,
    /// The PC that this instruction read, or saved for a return. The offset is the whole address.
    Pc(InstId),
    /// A pointer to this address that the loader stored. The offset is the whole address.
    Relocated(Address),
    /// What this place held at the entry.
    Argument(Holder),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    /// By its operand code.
    Scalar(u8),
    /// A VGPR and a lane. Only a jump passes these on; a callee has no business with them.
    Lane(u16, u8),
}

/// What is added beyond a known offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Addend {
    Nothing,
    /// Some entry of the table at this address.
    Entry(Address),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub base: Base,
    pub offset: i64,
    pub addend: Addend,
}

impl Term {
    pub fn exact(base: Base, offset: i64) -> Term {
        Term { base, offset, addend: Addend::Nothing }
    }

    pub fn blurred(self) -> Term {
        let offset = if let Base::Argument(_) = self.base { 0 } else { self.offset };
        Term { addend: Addend::Unknown, offset, ..self }
    }

    /// The address in the image from which it counts, if it has one.
    pub fn address(self) -> Option<Address> {
        matches!(self.base, Base::Pc(_) | Base::Relocated(_)).then_some(Address(self.offset as u64))
    }

    pub fn is_constant(self) -> bool {
        (self.base, self.addend) == (Base::Zero, Addend::Nothing)
    }

    pub fn is_table_entry(self) -> bool {
        matches!((self.base, self.addend), (Base::Zero, Addend::Entry(_)))
    }

    /// `other` must have no base.
    pub fn plus(self, other: Term) -> Term {
        let sum = Term { offset: self.offset.wrapping_add(other.offset), ..self };
        match (self.addend, other.addend) {
            (Addend::Unknown, _) => self,
            (addend, Addend::Nothing) | (Addend::Nothing, addend) => Term { addend, ..sum },
            _ => self.blurred(),
        }
    }
}

/// What else a value may be, besides its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Other {
    #[default]
    Nothing,
    /// Something that came from memory or from a launch.
    Foreign,
    /// A sum of such things.
    Sum,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set {
    pub terms: SmallVec<[Term; 2]>,
    pub other: Other,
}

impl Set {
    pub fn of(term: Term) -> Set {
        Set { terms: [term].into_iter().collect(), other: Other::Nothing }
    }

    pub fn only(&self) -> Option<Term> {
        self.terms
            .first()
            .copied()
            .filter(|_| self.terms.len() == 1 && self.other == Other::Nothing)
    }

    pub fn is_constants(&self) -> bool {
        self.other == Other::Nothing && self.terms.iter().all(|term| term.is_constant())
    }

    pub fn based(&self) -> impl Iterator<Item = Term> {
        self.terms.iter().copied().filter(|term| term.base != Base::Zero)
    }
}

/// A [`Set`] in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Other(Other),
    Constant(u32),
    /// A copy of MODE, of which only the banks are known.
    Mode(Banks),
    Argument(u8),
    Interned(u32),
}

impl Value {
    /// On a path that cannot be taken.
    pub const NEVER: Value = Value::Other(Other::Nothing);
    pub const FOREIGN: Value = Value::Other(Other::Foreign);
    pub const SUM: Value = Value::Other(Other::Sum);

    /// What a register holds where a function is entered. Pairs start on even registers.
    pub fn at_entry(code: u8) -> Value {
        if code <= Sgpr::VCC.0 && code.is_multiple_of(2) {
            Value::Argument(code)
        } else {
            Value::FOREIGN
        }
    }

    pub fn has_terms(self) -> bool {
        matches!(self, Value::Argument(_) | Value::Interned(_))
    }
}

#[derive(Default)]
pub struct Interner {
    sets: Vec<Set>,
    numbers: FxHashMap<Set, u32>,
    /// The terms of values that had too many to keep.
    pub dropped: Vec<Term>,
}

impl Interner {
    pub fn set(&self, value: Value) -> Set {
        match value {
            Value::Other(other) => Set { other, ..Set::default() },
            Value::Mode(_) => self.set(Value::FOREIGN),
            Value::Constant(bits) => Set::of(Term::exact(Base::Zero, (bits as i32).into())),
            Value::Argument(code) => Set::of(Term::exact(Base::Argument(Holder::Scalar(code)), 0)),
            Value::Interned(number) => self.sets[number as usize].clone(),
        }
    }

    pub fn value(&mut self, mut set: Set) -> Value {
        set.terms.sort_unstable();
        set.terms.dedup();
        if set.terms.iter().filter(|term| term.is_constant()).count() > MAX_CONSTANTS {
            set.other = set.other.max(Other::Foreign);
        }
        if set.terms.len() > MAX_TERMS {
            self.dropped.extend(set.terms.drain(..));
            set.other = set.other.max(Other::Foreign);
        }
        if set.other != Other::Nothing {
            set.terms.retain(|term| !term.is_constant());
        }
        match set.only() {
            _ if set.terms.is_empty() => Value::Other(set.other),
            Some(term) if term.is_constant() => Value::Constant(term.offset as u32),
            Some(Term {
                base: Base::Argument(Holder::Scalar(code)),
                offset: 0,
                addend: Addend::Nothing,
            }) => Value::Argument(code),
            _ => Value::Interned(*self.numbers.entry(set).or_insert_with_key(|set| {
                self.sets.push(set.clone());
                self.sets.len() as u32 - 1
            })),
        }
    }

    /// `in_loop` gives up on offsets that change, so that a loop settles at once.
    pub fn join(&mut self, old: Value, new: Value, in_loop: bool) -> Value {
        match (old, new) {
            _ if old == new => return old,
            (Value::NEVER, only) | (only, Value::NEVER) => return only,
            (Value::Other(a), Value::Other(b)) => return Value::Other(a.max(b)),
            (Value::Other(_), Value::Constant(_)) => return old,
            (Value::Constant(_), Value::Other(_)) => return new,
            _ => {}
        }
        let (mut set, new) = (self.set(old), self.set(new));
        set.other = set.other.max(new.other);
        let known = set.terms.clone();
        for term in new.terms.into_iter().filter(|term| !known.contains(term)) {
            match known.iter().find(|it| it.base == term.base).filter(|_| in_loop) {
                Some(_) if term.base == Base::Zero => set.other = set.other.max(Other::Foreign),
                Some(earlier) => set.terms.push(earlier.blurred()),
                None => set.terms.push(term),
            }
        }
        // A blurred term stands for every other with its base, which keeps loops finite.
        let blurred = set.terms.iter().filter(|term| term.addend == Addend::Unknown);
        let mut blurred: SmallVec<[Term; 2]> = blurred.copied().collect();
        blurred.sort_by_key(|term| term.base);
        blurred.dedup_by_key(|term| term.base);
        set.terms.retain(|term| blurred.iter().all(|it| it.base != term.base));
        set.terms.extend(blurred);
        // Terms that were dropped once must not come back, or a loop would never settle.
        if set.terms.len() > MAX_TERMS {
            self.dropped.extend(set.terms.drain(..).filter(|term| !known.contains(term)));
            set = Set { terms: known, other: set.other.max(Other::Foreign) };
        }
        self.value(set)
    }

    pub fn sum(&mut self, a: &Set, b: &Set) -> Value {
        let is_never = |set: &Set| *set == Set::default();
        if is_never(a) || is_never(b) {
            return Value::NEVER;
        }
        let is_open = a.other.max(b.other) != Other::Nothing;
        let mut sum = Set::default();
        for (own, others) in [(a, b), (b, a)] {
            for term in own.based() {
                let parts = others.terms.iter();
                let parts = parts
                    .map(|&it| if it.base == Base::Zero { term.plus(it) } else { term.blurred() });
                sum.terms
                    .extend(parts.chain((others.other != Other::Nothing).then(|| term.blurred())));
            }
        }
        let plain =
            |set: &Set| set.other != Other::Nothing || set.based().count() < set.terms.len();
        if is_open && plain(a) && plain(b) {
            sum.other = Other::Sum;
        }
        for x in a.terms.iter().filter(|term| term.base == Base::Zero) {
            for y in b.terms.iter().filter(|term| term.base == Base::Zero) {
                match x.plus(*y) {
                    Term { addend: Addend::Unknown, .. } => sum.other = Other::Sum,
                    term => sum.terms.push(Term { offset: (term.offset as i32).into(), ..term }),
                }
            }
        }
        self.value(sum)
    }
}
