//! Compares what the loader, the runtime and a launch read, and pairs the places where execution can
//! begin.

mod data;
mod layout;
mod metadata;
mod symbols;

use super::finding::{Finding, FindingKind};
use super::graph::Graph;
use super::launch::{Launch, still_fits};
use super::walk::Pair;
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor, Kernel, LE, Section};
use crate::inst::{Inst, Op};
use std::collections::{BTreeMap, BTreeSet};

/// The hardware fetches this far beyond an instruction.
const PREFETCH_GUARD: i64 = 256;
/// In threads, for a kernel whose metadata gives none.
const LARGEST_WORKGROUP: u32 = 1024;

pub struct Comparison<'a> {
    old: &'a CodeObject<'a>,
    new: &'a CodeObject<'a>,
    /// Addresses in the original, with their counterparts.
    pub entries: BTreeSet<Pair>,
    pub findings: Vec<Finding>,
}

fn name_of<'a>(object: &CodeObject<'a>, section: &Section) -> &'a [u8] {
    object.section_names.get(section.sh_name.get(LE))
}

fn section_named<'a>(object: &CodeObject<'a>, name: &[u8]) -> Option<(usize, &'a Section)> {
    object.sections.iter().enumerate().find(|(_, section)| name_of(object, section) == name)
}

impl<'a> Comparison<'a> {
    /// Compares all that needs no knowledge of the code.
    pub fn of_tables(old: &'a CodeObject<'a>, new: &'a CodeObject<'a>) -> Self {
        let mut comparison =
            Comparison { old, new, entries: BTreeSet::new(), findings: Vec::new() };
        comparison.layout();
        comparison.kernels();
        comparison.symbols();
        comparison.metadata();
        comparison
    }

    /// Compares what the code can load or jump to.
    pub fn add_contents(&mut self, old: &Graph, new: &Graph) {
        self.relocations(old);
        self.data(old);
        let escaped = old.facts.escaped.intersection(&old.facts.taken);
        self.entries.extend(escaped.filter(|&&it| old.may_run(it)).map(|&entry| (entry, entry)));
        for &entry in &old.facts.indirect_callees {
            let starts_jump = |it: Inst| matches!(it.op(), Op::S_BRANCH | Op::S_GET_PC_I64);
            if new.is_compiled_function(entry) || new.inst(entry).is_some_and(starts_jump) {
                self.entries.insert((entry, entry));
            } else {
                let text =
                    "a computed pointer may lead here, and the function has left no jump behind";
                self.add(
                    FindingKind::NotVerified,
                    old.function_name(entry).as_bytes(),
                    entry,
                    text,
                );
            }
        }
        let room = |graph: &Graph| {
            let last = graph.instructions().last();
            last.map_or(i64::MAX, |(at, inst)| graph.object.image_end() - (at + inst.size()))
        };
        if room(new) < room(old).min(PREFETCH_GUARD) {
            let text =
                "the image ends so soon after the code that the hardware prefetches beyond it";
            self.add(FindingKind::Fault, b"the segments", self.new.image_end(), text);
        }
    }

    fn differ(&mut self, symbol: &[u8], at: Address, detail: impl Into<String>) {
        self.add(FindingKind::Difference, symbol, at, detail);
    }

    fn add(&mut self, kind: FindingKind, symbol: &[u8], at: Address, detail: impl Into<String>) {
        if self.findings.len() < super::walk::MOST_FINDINGS {
            self.findings.push(Finding::in_data(symbol, at, (kind, detail.into())));
        }
    }

    fn kernels(&mut self) {
        let mut others: BTreeMap<_, _> = self.new.kernels.iter().map(|k| (k.address, k)).collect();
        let records = crate::elf::metadata::records(self.old).unwrap_or_default();
        let sizes: BTreeMap<_, _> =
            records.iter().filter_map(|it| Some((it.symbol, it.max_workgroup_size?))).collect();
        for kernel in &self.old.kernels {
            let threads = sizes.get(kernel.symbol).copied().unwrap_or(LARGEST_WORKGROUP);
            match others.remove(&kernel.address).filter(|other| other.symbol == kernel.symbol) {
                Some(other) => self.kernel(kernel, other, threads),
                None => {
                    self.differ(kernel.name(), kernel.address, "the kernel's descriptor is gone")
                }
            }
        }
        for extra in others.into_values() {
            self.differ(extra.name(), extra.address, "the original has no such kernel");
        }
    }

    fn kernel(&mut self, old: &Kernel, new: &Kernel, threads: u32) {
        self.entries.insert((old.entry, new.entry));
        let mut allowed = Launch::of(old).with_scratch_of(&Launch::of(new));
        allowed.set_entry_distance(new.descriptor().entry_distance());
        allowed.set_prefetch_lines(new.descriptor().prefetch_lines());
        allowed.raise_vgprs(new.descriptor().vgprs());
        let overshoot = |kernel: &Kernel, object: &CodeObject| {
            (kernel.entry + kernel.descriptor().prefetch_lines() * Descriptor::PREFETCH_LINE)
                - object.image_end()
        };
        let problem = match first_difference(&allowed.0, &new.descriptor().0) {
            Some((byte, text)) => format!("byte {byte} of the kernel's descriptor {text}"),
            None if new.entry != old.entry
                && !new.entry.0.is_multiple_of(Descriptor::ENTRY_ALIGNMENT.into()) =>
            {
                "the kernel's entry is not aligned to 256 bytes".into()
            }
            None if overshoot(new, self.new) > overshoot(old, self.old).max(0) => {
                "the launch prefetches code from beyond the image".into()
            }
            None if !still_fits(threads, old, new) => {
                "with so many VGPRs the kernel's largest workgroup cannot be launched".into()
            }
            None => return,
        };
        self.differ(old.name(), old.address, problem);
    }
}

fn first_difference(expected: &[u8], actual: &[u8]) -> Option<(usize, String)> {
    let index = expected.iter().zip(actual).position(|(expected, actual)| expected != actual)?;
    Some((
        index,
        format!("is {:#04x} where the original has {:#04x}", actual[index], expected[index]),
    ))
}
