//! Compares what the loader sees apart from code, and pairs the places where execution can begin.

use super::finding::{Finding, FindingKind};
use super::graph::function_symbols;
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor, Kernel, LE, Relocation};
use crate::inst::{Inst, Op};
use object::elf;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

#[derive(Default)]
pub struct Comparison {
    /// Addresses in the original, with their counterparts.
    pub entries: BTreeSet<(Address, Address)>,
    pub findings: Vec<Finding>,
}

pub fn compare(old: &CodeObject, new: &CodeObject) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.kernels(old, new);
    comparison.functions(old, new);
    comparison.relocations(old, new);
    comparison.data(old, new);
    comparison
}

impl Comparison {
    fn differ(&mut self, symbol: &[u8], at: Address, detail: impl Into<String>) {
        self.findings.push(Finding {
            location: String::new(),
            kind: FindingKind::Difference,
            symbol: String::from_utf8_lossy(symbol).into(),
            original_address: at.0,
            rewritten_address: at.0,
            original_code: Vec::new(),
            rewritten_code: Vec::new(),
            detail: detail.into(),
        });
    }

    fn kernels(&mut self, old: &CodeObject, new: &CodeObject) {
        let mut others: BTreeMap<_, _> = new.kernels.iter().map(|k| (k.address, k)).collect();
        for kernel in &old.kernels {
            match others.remove(&kernel.address).filter(|other| other.symbol == kernel.symbol) {
                Some(other) => self.kernel(kernel, other, new),
                None => {
                    self.differ(kernel.name(), kernel.address, "the kernel's descriptor is gone")
                }
            }
        }
        for extra in others.into_values() {
            self.differ(extra.name(), extra.address, "the original has no such kernel");
        }
    }

    fn kernel(&mut self, old: &Kernel, new: &Kernel, object: &CodeObject) {
        self.entries.insert((old.entry, new.entry));
        let mut allowed = old.descriptor();
        allowed.set_entry_distance(new.descriptor().entry_distance());
        allowed.set_prefetch_lines(new.descriptor().prefetch_lines());
        allowed.raise_vgprs(new.descriptor().vgprs());
        let prefetched = new.descriptor().prefetch_lines() * Descriptor::PREFETCH_LINE;
        let is_launch_changed = new.entry != old.entry
            || new.descriptor().prefetch_lines() > old.descriptor().prefetch_lines();
        let problem = match first_difference(&allowed.0, &new.descriptor().0) {
            Some((byte, text)) => format!("byte {byte} of the kernel's descriptor {text}"),
            None if !is_launch_changed => return,
            None if !new.entry.0.is_multiple_of(Descriptor::ENTRY_ALIGNMENT.into()) => {
                "the kernel's entry is not aligned to 256 bytes".into()
            }
            None if new.entry + prefetched > object.image_end() => {
                "the launch prefetches code from beyond the image".into()
            }
            None => return,
        };
        self.differ(old.name(), old.address, problem);
    }

    /// Local functions can share a name; those are paired in the order of the tables.
    fn functions(&mut self, old: &CodeObject, new: &CodeObject) {
        let mut others = HashMap::<_, VecDeque<_>>::new();
        function_symbols(new).for_each(|(at, name)| others.entry(name).or_default().push_back(at));
        for (at, name) in function_symbols(old) {
            match others.get_mut(name).and_then(VecDeque::pop_front) {
                Some(other) => {
                    self.entries.insert((at, other));
                    // A moved function may leave a far jump behind, for pointers that were not changed.
                    let first = Inst::decode(new.code_at(at)).map(|inst| inst.op());
                    let is_kernel = old.kernels.binary_search_by_key(&at, |k| k.entry).is_ok();
                    if first == Some(Op::S_GET_PC_I64) && !is_kernel {
                        self.entries.insert((at, at));
                    }
                }
                None => self.differ(name, at, "the function's symbol is gone"),
            }
        }
    }

    fn relocations(&mut self, old: &CodeObject, new: &CodeObject) {
        const NAME: &[u8] = b"the relocations";
        let mut others = BTreeMap::<_, VecDeque<_>>::new();
        new.relocations.iter().for_each(|r| others.entry(r.place).or_default().push_back(r));
        for relocation in &old.relocations {
            let other = others.get_mut(&relocation.place).and_then(VecDeque::pop_front);
            let kind = |relocation: &Relocation| relocation.entry.r_type(LE, false);
            let other = other.filter(|other| kind(other) == kind(relocation));
            match (relocation.target, other.map(|other| (other.target, other))) {
                (Some(from), Some((Some(to), _))) if old.code_section_at(from).is_some() => {
                    self.entries.insert((from, to));
                }
                (Some(from), Some((Some(to), _))) if from == to => {}
                (None, Some((None, other))) if import(old, relocation) == import(new, other) => {}
                _ => self.differ(NAME, relocation.place, "the loader stores another address here"),
            }
        }
        for extra in others.into_values().flatten() {
            self.differ(NAME, extra.place, "the original has no relocation here");
        }
    }

    fn data(&mut self, old: &CodeObject, new: &CodeObject) {
        // Descriptors are compared by field, and the loader overwrites what it relocates.
        let descriptors = old.kernels.iter().map(|kernel| (kernel.address, 64));
        let relocated =
            old.relocations.iter().map(|relocation| (relocation.place, relocation.size));
        let exempt: BTreeMap<_, u32> = descriptors.chain(relocated).collect();
        let is_exempt = |at: Address| {
            exempt.range(..=at).next_back().is_some_and(|(&start, &size)| at < start + size)
        };
        for (index, section) in old.sections.iter().enumerate() {
            let (name, start) =
                (old.section_names.get(section.sh_name.get(LE)), Address(section.sh_addr.get(LE)));
            let flags = section.sh_flags.get(LE) as u32 & (elf::SHF_ALLOC | elf::SHF_EXECINSTR);
            let is_unread = name.starts_with(b".eh_frame") || name == b".relro_padding";
            let size = section.sh_size.get(LE);
            let (expected, actual) = match section.sh_type.get(LE) {
                _ if flags != elf::SHF_ALLOC || is_unread || size == 0 => continue,
                elf::SHT_NOBITS => {
                    if !is_zero_filled(new, start, size) && is_zero_filled(old, start, size) {
                        self.differ(name, start, "the section no longer starts out as zeros");
                    }
                    continue;
                }
                elf::SHT_PROGBITS | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => {
                    let expected = old.contents(index);
                    (expected, new.loaded(start, expected.len()))
                }
                _ => continue,
            };
            let Some(actual) = actual else {
                self.differ(name, start, "the section is no longer loaded at this address");
                continue;
            };
            let mut skip = 0;
            while let Some((byte, text)) = first_difference(&expected[skip..], &actual[skip..]) {
                let at = start + (skip + byte) as u32;
                if !is_exempt(at) {
                    self.differ(name, at, format!("the byte at {at:?} {text}"));
                    break;
                }
                skip += byte + 1;
            }
        }
    }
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
    let is_copied_to = |load: &crate::elf::Segment| {
        let (first, size) = (load.p_vaddr.get(LE), load.p_filesz.get(LE));
        size != 0 && first < end && start.0 < first + size
    };
    end <= object.image_end().0 && !object.loads().any(is_copied_to)
}

pub fn first_difference(expected: &[u8], actual: &[u8]) -> Option<(usize, String)> {
    let index = expected.iter().zip(actual).position(|(expected, actual)| expected != actual)?;
    Some((
        index,
        format!("is {:#04x} where the original has {:#04x}", actual[index], expected[index]),
    ))
}
