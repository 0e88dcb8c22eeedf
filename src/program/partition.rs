//! Cuts the executable sections into pieces wherever code can be entered, and joins pieces that
//! branch or fall into each other. Symbols give a first answer, and decoding refines it.

use super::piece::{Entry, Piece, Pieces};
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor, LE};
use crate::inst::{Inst, Op};
use object::elf;
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeMap, BTreeSet};

/// Pieces, by address, that no direct branch leaves or enters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub pieces: SmallVec<[Piece; 1]>,
}

impl Unit {
    pub fn start(&self) -> Address {
        self.pieces[0].start
    }

    pub fn piece_at(&self, address: Address) -> Option<usize> {
        let index = self.pieces.partition_point(|piece| piece.start <= address).checked_sub(1)?;
        (address < self.pieces[index].end).then_some(index)
    }
}

/// What decoding one unit reveals about the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// The pieces at these addresses belong together.
    Link(Address, Address),
    /// The piece at this address belongs with every label up to the next function.
    LinkLabels(Address),
    Entry(Address),
    Data(Address),
    /// See `Piece::unsure`.
    Unsure(Address),
}

#[derive(Default)]
pub struct Partition {
    pieces: Pieces,
    facts: BTreeSet<Fact>,
    /// The end of each object symbol in code, by its start.
    objects: BTreeMap<Address, Address>,
}

impl Partition {
    pub fn new(object: &CodeObject) -> Partition {
        let piece = |start, entry| Piece {
            start,
            end: object.code_section_at(start).map_or(start, |section| section.end()),
            entry,
            symbol_size: None,
            is_launch_point: false,
            holds_data: false,
            unsure: Vec::new(),
        };
        let mut facts = BTreeSet::new();
        let (mut pieces, mut objects) = (Pieces::default(), BTreeMap::new());
        for table in &object.symbol_tables {
            for symbol in table.symbols.iter().filter(|symbol| object.names_code(symbol)) {
                let start = Address(symbol.st_value.get(LE));
                let entry =
                    if symbol.st_bind() == elf::STB_LOCAL { Entry::Local } else { Entry::Function };
                match symbol.st_type() {
                    elf::STT_OBJECT => {
                        facts.insert(Fact::Data(start));
                        objects
                            .insert(start, Address(start.0.saturating_add(symbol.st_size.get(LE))));
                    }
                    elf::STT_FUNC if start.is_dword_aligned() => {
                        let size = symbol.st_size.get(LE).try_into().unwrap_or(0);
                        pieces.push(Piece { symbol_size: Some(size), ..piece(start, entry) });
                    }
                    // Hand-written functions often lack a type.
                    elf::STT_NOTYPE if start.is_dword_aligned() => {
                        pieces.push(piece(start, Entry::Local))
                    }
                    _ => {}
                }
            }
            pieces.tidy();
        }
        for kernel in &object.kernels {
            // Hand-written code may have its descriptor among it, under a symbol with no type.
            if object.code_section_at(kernel.address).is_some() {
                facts.insert(Fact::Data(kernel.address));
                objects.insert(kernel.address, kernel.address + size_of::<Descriptor>() as u32);
            }
            pieces.push(Piece { is_launch_point: true, ..piece(kernel.entry, Entry::Kernel) });
            let second = kernel.entry + Descriptor::ENTRY_ALIGNMENT;
            if kernel.descriptor().preloads_arguments() && has_preload_header(object, kernel.entry)
            {
                pieces.push(Piece { is_launch_point: true, ..piece(second, Entry::Kernel) });
            }
        }
        object.code.iter().for_each(|section| pieces.push(piece(section.address, Entry::Local)));
        pieces.tidy();
        let pointers = object.relocations.iter().filter_map(|relocation| relocation.target);
        facts.extend(
            pointers.filter(|&target| object.code_section_at(target).is_some()).map(Fact::Entry),
        );
        let mut partition = Partition { pieces, facts, objects };

        // Joining is always safe, and doing it now spares both pieces a wasted examination.
        let open_ended =
            partition.pieces.iter().filter(|piece| seems_to_fall_through(object, piece));
        let links =
            open_ended.map(|piece| (piece.start, piece.end)).chain(partition.labels_in_functions());
        let mut links = links.map(|(from, to)| Fact::Link(from, to)).collect();
        partition.facts.append(&mut links);
        partition.apply_facts();
        partition
    }

    /// Each function with each label that its symbol covers, which a computed jump may reach.
    fn labels_in_functions(&self) -> impl Iterator<Item = (Address, Address)> {
        self.pieces.iter().enumerate().flat_map(|(index, function)| {
            let end = function.start + function.symbol_size.unwrap_or(0);
            self.labels_after(index)
                .take_while(move |&label| label < end)
                .map(|label| (function.start, label))
        })
    }

    fn labels_after(&self, index: usize) -> impl Iterator<Item = Address> {
        self.pieces[index + 1..]
            .iter()
            .take_while(|piece| piece.is_label())
            .map(|piece| piece.start)
    }

    /// Joins the unit with every label up to the next function.
    pub fn link_to_later_labels(&self, unit: &Unit) -> Option<Fact> {
        let last =
            unit.pieces.iter().rfind(|piece| piece.symbol_size.is_none_or(|size| size == 0))?;
        self.labels_after(self.index_at(last.start)?).next().map(|_| Fact::LinkLabels(last.start))
    }

    /// Returns whether any of the facts is new.
    pub fn learn(&mut self, facts: impl Iterator<Item = Fact>) -> bool {
        let known = self.facts.len();
        self.facts.extend(facts);
        let learnt = self.facts.len() > known;
        if learnt {
            self.apply_facts();
        }
        learnt
    }

    fn apply_facts(&mut self) {
        self.pieces.iter_mut().for_each(|piece| piece.unsure.clear());
        let mut cuts = Vec::new();
        for &fact in &self.facts {
            let (Fact::Entry(address) | Fact::Data(address)) = fact else { continue };
            let Some(index) = self.index_at(address) else { continue };
            let piece = &mut self.pieces[index];
            let is_in_object =
                self.objects.range(..=address).next_back().is_some_and(|(_, &end)| address < end);
            if !address.is_dword_aligned()
                || is_in_object
                || self.facts.contains(&Fact::Data(address))
            {
                piece.holds_data = true;
                if piece.start == address
                    && piece.entry == Entry::Local
                    && piece.symbol_size.is_none()
                {
                    piece.entry = Entry::Never;
                }
            } else {
                let (start, entry) = (address, Entry::Function);
                cuts.push(Piece {
                    start,
                    entry,
                    symbol_size: None,
                    is_launch_point: false,
                    ..piece.clone()
                });
            }
        }
        cuts.into_iter().for_each(|cut| self.pieces.push(cut));
        self.pieces.tidy();
        for &fact in self.facts.range(Fact::Unsure(Address(0))..) {
            if let Fact::Unsure(address) = fact
                && let Some(index) = self.index_at(address)
            {
                self.pieces[index].unsure.push(address);
            }
        }
    }

    fn index_at(&self, address: Address) -> Option<usize> {
        let index = self.pieces.partition_point(|piece| piece.start <= address).checked_sub(1)?;
        (address < self.pieces[index].end).then_some(index)
    }

    pub fn piece_at(&self, address: Address) -> Option<&Piece> {
        self.index_at(address).map(|index| &self.pieces[index])
    }

    /// The units, by their first address.
    pub fn units(&self) -> Vec<Unit> {
        // Union-find, in which the lowest piece leads.
        let mut leaders: Vec<_> = (0..self.pieces.len()).collect();
        fn leader(leaders: &mut [usize], mut index: usize) -> usize {
            while leaders[index] != index {
                leaders[index] = leaders[leaders[index]];
                index = leaders[index];
            }
            index
        }
        let mut join = |a, b| {
            let (a, b) = (leader(&mut leaders, a), leader(&mut leaders, b));
            leaders[a.max(b)] = a.min(b);
        };
        let mut last_label = 0;
        for &fact in &self.facts {
            match fact {
                Fact::Link(from, to)
                    if let Some((from, to)) = self.index_at(from).zip(self.index_at(to)) =>
                {
                    join(from, to)
                }
                // These come in order, so a run of labels is passed only once.
                Fact::LinkLabels(from)
                    if let Some(from) = self.index_at(from)
                        && from >= last_label =>
                {
                    last_label = from + self.labels_after(from).count();
                    (from..last_label).for_each(|index| join(index, index + 1));
                }
                _ => {}
            }
        }
        let (mut units, mut unit_of) =
            (Vec::<Unit>::with_capacity(self.pieces.len()), vec![0; self.pieces.len()]);
        for (index, piece) in self.pieces.iter().enumerate() {
            match leader(&mut leaders, index) {
                first if first == index => {
                    unit_of[index] = units.len();
                    units.push(Unit { pieces: smallvec![piece.clone()] });
                }
                first => units[unit_of[first]].pieces.push(piece.clone()),
            }
        }
        // Alone, a local function is entered like any other. Saying so now spares it a second
        // examination when its callers are found.
        for unit in &mut units {
            if let [piece @ Piece { entry: Entry::Local, .. }] = &mut unit.pieces[..] {
                piece.entry = Entry::Function;
            }
        }
        units
    }
}

/// Firmware that preloads arguments skips a kernel's first 256 bytes, if the compiler put a header
/// there that loads them: a few instructions, a branch and padding.
fn has_preload_header(object: &CodeObject, entry: Address) -> bool {
    let code = object.code_at(entry);
    let Some((header, [_, ..])) = code.split_at_checked(Descriptor::ENTRY_ALIGNMENT as usize)
    else {
        return false;
    };
    let words = header.as_chunks::<4>().0.iter().rev().map(|word| Inst::decode(word));
    let last = words.zip(0..).find(|(inst, _)| inst.is_none_or(|inst| inst.op() != Op::S_NOP));
    matches!(last, Some((Some(branch), nops @ 1..)) if branch == Inst::sopp(Op::S_BRANCH, nops))
}

/// Compilers leave a kernel that is never launched with a prologue and no `s_endpgm`, and real
/// libraries have thousands of those. Longer pieces are left for decoding to judge.
fn seems_to_fall_through(object: &CodeObject, piece: &Piece) -> bool {
    const SHORT: u32 = 16;
    let Some(size @ 4..=SHORT) = piece.symbol_size else { return false };
    let code = object.code_at(piece.start);
    let word_at = |offset: u32| Inst::decode(code.get(offset as usize..)?.get(..4)?);
    word_at(size - 4).is_none_or(|last| last.info().flow.continues())
        && word_at(size).is_some_and(|next| next.op() == Op::S_NOP)
}
