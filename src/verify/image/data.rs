//! The bytes that code can load, and the addresses that the loader stores among them.

use super::layout::permissions;
use super::symbols::UNIT_ID;
use super::{Comparison, first_difference, name_of, section_named};
use crate::address::Address;
use crate::elf::{CodeObject, LE, Relocation, Section, Segment};
use crate::inst::{Flow, Op};
use crate::verify::graph::Graph;
use crate::verify::site::describe_reader;
use object::elf;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

impl Comparison<'_> {
    pub(super) fn relocations(&mut self, graph: &Graph) {
        const NAME: &[u8] = b"the relocations";
        let (old, new) = (self.old, self.new);
        let mut others = BTreeMap::<_, VecDeque<_>>::new();
        new.relocations.iter().for_each(|r| others.entry(r.place).or_default().push_back(r));
        // Pointers that were equal must stay so. One that code has computed keeps its number.
        let mut moves: BTreeMap<_, _> = graph.facts.escaped.iter().map(|&at| (at, at)).collect();
        for relocation in &old.relocations {
            let other = others.get_mut(&relocation.place).and_then(VecDeque::pop_front);
            let kind =
                |it: &Relocation| (it.entry.r_type(LE, false), it.symbol.map(|it| it.st_type()));
            let other = other.filter(|other| kind(other) == kind(relocation));
            let fate = graph.facts.fates.get(&relocation.place);
            let problem = match (relocation.target, other.map(|other| (other.target, other))) {
                (Some(from), Some((Some(to), _))) if from == to => {
                    let jumps = fate.into_iter().flat_map(|fate| &fate.targets);
                    let targets =
                        jumps.chain(graph.facts.taken.get(&from)).filter(|&&it| graph.may_run(it));
                    self.entries.extend(targets.map(|&target| (target, target)));
                    let is_consistent = *moves.entry(from).or_insert(to) == to;
                    (!is_consistent)
                        .then(|| "another pointer to the same function has moved".into())
                }
                (Some(from), Some((Some(to), _))) if graph.facts.taken.contains(&from) => {
                    self.entries.insert((from, to));
                    match fate.and_then(|fate| fate.calculator) {
                        Some(at) => Some(format!(
                            "this pointer has moved, and {}",
                            describe_reader(graph, at)
                        )),
                        None if *moves.entry(from).or_insert(to) != to => Some(
                            "this pointer no longer equals another to the same function".into(),
                        ),
                        None => None,
                    }
                }
                (None, Some((None, other))) if import(old, relocation) == import(new, other) => {
                    None
                }
                _ => Some("the loader stores another address here".to_owned()),
            };
            problem.into_iter().for_each(|text| self.differ(NAME, relocation.place, text));
        }
        for extra in others.into_values().flatten() {
            self.differ(NAME, extra.place, "the original has no relocation here");
        }
    }

    pub(super) fn data(&mut self, graph: &Graph) {
        let old = self.old;
        // Descriptors are compared by field, and the loader overwrites what it relocates.
        let descriptors = old.kernels.iter().map(|kernel| (kernel.address, 64));
        let relocated = old.relocations.iter().map(|it| (it.place, it.size));
        let exempt: BTreeMap<_, u32> = descriptors.chain(relocated).collect();
        for (index, section) in old.sections.iter().enumerate() {
            let (name, start) = (name_of(old, section), Address(section.sh_addr.get(LE)));
            let flags = section.sh_flags.get(LE) as u32 & (elf::SHF_ALLOC | elf::SHF_EXECINSTR);
            let size = section.sh_size.get(LE);
            let range = start..Address(start.0.saturating_add(size));
            match section.sh_type.get(LE) {
                _ if flags != elf::SHF_ALLOC || size == 0 || name.starts_with(b".eh_frame") => {
                    continue;
                }
                elf::SHT_NOBITS | elf::SHT_DYNAMIC if self.may_move(graph, index, &range) => {
                    continue;
                }
                elf::SHT_NOBITS
                    if is_zero_filled(old, start, size)
                        && !is_zero_filled(self.new, start, size) =>
                {
                    self.differ(name, start, "the section no longer starts out as zeros");
                }
                elf::SHT_PROGBITS
                | elf::SHT_INIT_ARRAY
                | elf::SHT_FINI_ARRAY
                | elf::SHT_DYNAMIC => {
                    self.compare_bytes(name, range, &exempt);
                }
                elf::SHT_NOBITS => {}
                _ => continue,
            }
            let [before, after] = [old, self.new].map(|it| permissions(it, start).unwrap_or(0));
            if before & !after & (elf::PF_R | elf::PF_W) != 0 {
                self.differ(name, start, "the section's segment has lost a permission");
            }
        }
        for range in data_in_code(graph) {
            self.compare_bytes(graph.function_name(range.start).as_bytes(), range, &exempt);
        }
    }

    /// Whether nothing can tell where a section without data lies, as long as it still exists.
    fn may_move(&self, graph: &Graph, index: usize, range: &Range<Address>) -> bool {
        let (old, section) = (self.old, &self.old.sections[index]);
        let name = name_of(old, section);
        let names = old.symbol_tables.iter().flat_map(|table| {
            let own = table.symbols.iter().filter(|it| usize::from(it.st_shndx.get(LE)) == index);
            own.filter(|it| it.st_type() != elf::STT_SECTION)
                .map(|it| table.names.get(it.st_name.get(LE)))
        });
        let names: Vec<_> = names.collect();
        let is_still_there = |it: &Section| {
            it.sh_size.get(LE) == section.sh_size.get(LE)
                && is_zero_filled(self.new, Address(it.sh_addr.get(LE)), it.sh_size.get(LE))
        };
        let has_no_data = match name {
            b".dynamic" | b".relro_padding" => true,
            _ => {
                !names.is_empty()
                    && names.iter().all(|name| name.starts_with(UNIT_ID))
                    && section_named(self.new, name).is_some_and(|(_, it)| is_still_there(it))
            }
        };
        let stored = old.relocations.iter().flat_map(|it| it.target.into_iter().chain([it.place]));
        has_no_data
            && !stored.chain(graph.facts.referenced.iter().copied()).any(|at| range.contains(&at))
    }

    fn compare_bytes(
        &mut self,
        name: &[u8],
        range: Range<Address>,
        exempt: &BTreeMap<Address, u32>,
    ) {
        let (start, size) = (range.start, (range.end - range.start) as usize);
        let Some(expected) = self.old.loaded(start, size) else { return };
        let Some(actual) = self.new.loaded(start, size) else {
            return self.differ(
                name,
                start,
                format!("the data at {start:?} is gone, or is cut short"),
            );
        };
        let mut skip = 0;
        while let Some((byte, text)) = first_difference(&expected[skip..], &actual[skip..]) {
            let at = start + (skip + byte) as u32;
            if exempt.range(..=at).next_back().is_none_or(|(&start, &size)| at >= start + size) {
                return self.differ(name, at, format!("the byte at {at:?} {text}"));
            }
            skip += byte + 1;
        }
    }
}

/// What object symbols cover in code sections, and what loads can read there.
fn data_in_code(graph: &Graph) -> Vec<Range<Address>> {
    let facts = &graph.facts;
    let mut all: Vec<_> = graph.tables.iter().map(|(&start, &end)| start..end).collect();
    all.extend(facts.loads.iter().filter_map(|&(start, size)| Some(start..start + size?)));
    let stored = graph.object.relocations.iter().filter_map(|it| it.target);
    let handed_on =
        stored.chain(facts.escaped.iter().copied()).filter(|it| !facts.taken.contains(it));
    let indexed = facts.loads.iter().filter(|load| load.1.is_none()).map(|load| load.0);
    all.extend(indexed.clone().filter_map(|base| table_run_into(graph, base)));
    let mut bases: Vec<_> = indexed.chain(handed_on).map(|at| Address(at.0 & !3)).collect();
    bases.sort_unstable();
    let mut covered = Address(0);
    for base in bases {
        if base >= covered && !graph.is_in_table(base) && !graph.is_compiled_function(base) {
            let range = table_around(graph, base);
            covered = range.end;
            all.push(range);
        }
    }
    all
}

/// Bytes that are read by index may be a table up to the next label, if they run only when a branch is
/// not taken or a call returns. A compiler puts one only between functions.
fn table_run_into(graph: &Graph, base: Address) -> Option<Range<Address>> {
    graph.sole_previous(base).filter(|(_, previous)| previous.info().flow != Flow::Next)?;
    let next =
        |&at: &Address| Some(at + graph.inst(at).filter(|it| it.info().flow == Flow::Next)?.size());
    let starts_function = |at| graph.is_entry(at) || graph.is_compiled_function(at);
    let end = std::iter::successors(Some(base), next)
        .find(|&at| graph.sole_previous(at).is_none() || starts_function(at))?;
    (starts_function(end) || !graph.has_compiled_code()).then_some(base..end)
}

/// A table with no symbol reaches to the code on either side, without the filler. A base that lies
/// in an instruction is that of an array elsewhere, into which a compiler has folded a constant.
fn table_around(graph: &Graph, base: Address) -> Range<Address> {
    let is_data = |at: &Address| graph.dword(*at).is_some() && !graph.is_in_instruction(*at);
    let is_filler = |at: &Address| {
        graph.inst(*at).is_some_and(|it| matches!(it.op(), Op::S_NOP | Op::S_CODE_END))
    };
    let after: Vec<_> =
        std::iter::successors(Some(base), |&at| Some(at + 4)).take_while(is_data).collect();
    let before = std::iter::successors(Some(base), |at| Some(at.offset(-4)));
    let start = before.take_while(|at| is_data(at) && !is_filler(at)).last().unwrap_or(base);
    start..after.into_iter().rfind(|at| !is_filler(at)).map_or(start, |last| last + 4)
}

/// The name and the addend of a relocation against another object.
fn import<'a>(object: &CodeObject<'a>, relocation: &Relocation) -> (Option<&'a [u8]>, i64) {
    let name = relocation.symbol.and_then(|symbol| {
        let holds_it = |symbols: &[_]| symbols.as_ptr_range().contains(&std::ptr::from_ref(symbol));
        let table = object.symbol_tables.iter().find(|table| holds_it(table.symbols))?;
        Some(table.names.get(symbol.st_name.get(LE)))
    });
    (name, relocation.entry.r_addend.get(LE))
}

fn is_zero_filled(object: &CodeObject, start: Address, size: u64) -> bool {
    let end = start.0.saturating_add(size);
    let is_copied_to = |load: &Segment| {
        let (first, size) = (load.p_vaddr.get(LE), load.p_filesz.get(LE));
        size != 0 && first < end && start.0 < first + size
    };
    end <= object.image_end().0 && !object.loads().any(is_copied_to)
}
