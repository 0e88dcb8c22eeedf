//! Reads the output as if it were an input, and compares it with the plan. A failure here is a bug
//! in the rewriter, and must never reach a GPU.

use super::dispatch::Verdict;
use super::finding::Finding;
use super::place::{BRANCH_SIZE, Layout, Placed};
use super::survey::{Purpose, Survey};
use super::{Job, entry_prefix};
use crate::address::Address;
use crate::elf::{CodeObject, Descriptor, LE, Section};
use crate::inst::{Field, Inst, Op, Operand};
use crate::program::ReferenceKind;
use object::elf;
use std::ops::Range;

type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

struct Comparison<'a> {
    old: &'a CodeObject<'a>,
    old_survey: &'a Survey<'a>,
    layout: &'a Layout,
    new: &'a CodeObject<'a>,
    new_survey: &'a Survey<'a>,
}

pub fn output(
    job: &Job,
    old: &CodeObject,
    old_survey: &Survey,
    layout: &Layout,
    bytes: &[u8],
) -> Check {
    let unreadable = |error| format!("the output cannot be read back: {error}");
    let new = CodeObject::parse(bytes).map_err(unreadable)?;
    let staying = old_survey
        .findings
        .iter()
        .zip(&layout.units)
        .filter(|(_, placed)| placed.moved().is_none());
    let trampolines = staying
        .flat_map(|(finding, placed)| placed.replacements(finding))
        .filter(|(_, _, back)| back.is_some());
    let mut run_end = None;
    // A run of trampolines has one symbol, and so is one piece.
    let links = trampolines.filter_map(|(edit, start, _)| {
        let continues_run = run_end
            .replace((start + edit.size + BRANCH_SIZE, old_survey.owner(edit.at)))
            == Some((start, old_survey.owner(edit.at)));
        (!continues_run).then_some((edit.at, start))
    });
    let new_survey =
        Survey::take(job, &new, Purpose::Check { links: links.collect() }).map_err(unreadable)?;
    let comparison = Comparison { old, old_survey, layout, new: &new, new_survey: &new_survey };
    comparison.nothing_is_left()?;
    let units = old_survey.findings.iter().zip(&layout.units).collect();
    let (units, tables) = job.workers.join(
        || job.workers.map(units, |(finding, placed)| comparison.unit(finding, placed)),
        || {
            comparison
                .loader_rules()
                .and(comparison.kernels(job))
                .and(comparison.symbols_and_pointers())
        },
    );
    units.into_iter().collect::<Check>().and(tables)
}

impl Comparison<'_> {
    /// This also shows that every branch that can run lands on an instruction, and that a second
    /// rewrite would change nothing.
    fn nothing_is_left(&self) -> Check {
        let is_left = |verdict: &Verdict| {
            matches!(verdict, Verdict::Patched | Verdict::Failed(_) | Verdict::Trapped(_))
        };
        let mut sites = self.new_survey.findings.iter().flat_map(|finding| &finding.sites);
        match sites.find(|site| is_left(&site.verdict)) {
            Some(site) => Err(format!(
                "{} still matches `{}` at {:?} of the output",
                site.rule, site.inst, site.address
            )),
            None => Ok(()),
        }
    }

    fn unit(&self, finding: &Finding, placed: &Placed) -> Check {
        for branch in &finding.branches {
            let (at, goal) = (placed.new_address(branch.at), placed.new_address(branch.target));
            ensure!(
                self.chain_ends_at(at, goal, false),
                "the branch at {at:?} does not lead to {goal:?}"
            );
        }
        for reference in &finding.references {
            let at = placed.new_address(reference.at);
            let found = self.new_target(at);
            if let ReferenceKind::Idiom(_) = reference.kind {
                let goal = self.layout.new_address(self.old_survey, reference.target);
                ensure!(
                    found == Some(goal),
                    "the address made at {at:?} is {found:?}, not {goal:?}"
                );
            } else if placed.moved().is_some() {
                ensure!(
                    found.is_some_and(|target| target < self.new.image_end()),
                    "the prefetch at {at:?} leaves the image"
                );
            }
        }
        for (edit, start, back) in placed.replacements(finding) {
            let (planned, found) = (finding.code(edit), self.new.code_at(start));
            let open = finding
                .open_distance(edit)
                .map_or(0..0, |(offset, inst)| offset as usize..(offset + inst.size()) as usize);
            let is_same = |part: Range<usize>| found.get(part.clone()) == Some(&planned[part]);
            ensure!(
                is_same(0..open.start) && is_same(open.end..planned.len()),
                "the replacement at {start:?} is not the planned one"
            );
            if let Some(back) = back {
                let site = placed.new_address(edit.at);
                ensure!(
                    self.leads_to(site, start),
                    "the site at {site:?} does not lead to its trampoline"
                );
                ensure!(
                    finding.unit.piece_at(edit.old_end()).is_none()
                        || self.leads_to(start + edit.size, back),
                    "the trampoline at {start:?} does not lead back"
                );
            }
        }
        Ok(())
    }

    /// Whether the `s_branch` at `from` gets to `goal`, through any number of others.
    fn leads_to(&self, from: Address, goal: Address) -> bool {
        self.chain_ends_at(from, goal, true)
    }

    fn chain_ends_at(&self, mut from: Address, goal: Address, must_be_unconditional: bool) -> bool {
        // A chain that is longer than this is going round in circles.
        const MAX_HOPS: u32 = 1 << 20;
        let s_branch = Op::S_BRANCH.info().template as u32;
        for hop in 0..MAX_HOPS {
            let Some(word) =
                self.new.code_at(from).first_chunk().map(|word| u32::from_le_bytes(*word))
            else {
                return false;
            };
            if word & !0xffff != s_branch && (hop != 0 || must_be_unconditional) {
                return false;
            }
            from = (from + BRANCH_SIZE).offset(4 * i64::from(word as i16));
            if from == goal {
                return true;
            }
        }
        false
    }

    fn new_target(&self, at: Address) -> Option<Address> {
        let references = &self.new_survey.findings[self.new_survey.owner(at)?].references;
        references
            .binary_search_by_key(&at, |reference| reference.at)
            .ok()
            .map(|index| references[index].target)
    }

    fn kernels(&self, job: &Job) -> Check {
        let by_descriptor = |object: &CodeObject| {
            let mut order: Vec<_> = (0..object.kernels.len()).collect();
            order.sort_unstable_by_key(|&index| object.kernels[index].address);
            order
        };
        ensure!(
            self.old.kernels.len() == self.new.kernels.len(),
            "the number of kernels has changed"
        );
        for (old_index, new_index) in
            by_descriptor(self.old).into_iter().zip(by_descriptor(self.new))
        {
            let (old, new) = (&self.old.kernels[old_index], &self.new.kernels[new_index]);
            let (name, start) = (
                old.name().escape_ascii(),
                self.layout.new_symbol_address(self.old_survey, old.entry),
            );
            let jump = new.entry + entry_prefix::SIZE;
            let code = self.layout.new_address(self.old_survey, old.entry);
            let has_prefix = || entry_prefix::is_present(self.new.code_at(new.entry));
            let is_stub = || {
                has_prefix()
                    && (self.leads_to(jump, code) || self.far_jump_target(jump) == Some(code))
            };
            ensure!(
                new.entry == start || is_stub(),
                "the kernel {name} does not start at its code"
            );
            let is_aligned = new.entry.0 % u64::from(Descriptor::ENTRY_ALIGNMENT) == 0;
            ensure!(new.entry == old.entry || is_aligned, "the kernel {name} is not aligned");
            let prefetched =
                new.entry + new.descriptor.prefetch_lines() * Descriptor::PREFETCH_LINE;
            ensure!(
                new.entry == old.entry || prefetched <= self.new.image_end(),
                "the launch of {name} prefetches past the image"
            );
            ensure!(
                !job.options.entry_trampolines || has_prefix(),
                "the kernel {name} has no entry prefix"
            );
            ensure!(
                new.descriptor.vgprs() >= self.layout.claims[old_index].vgpr_end,
                "the kernel {name} has too few VGPRs"
            );
        }
        Ok(())
    }

    fn far_jump_target(&self, at: Address) -> Option<Address> {
        let add = Inst::decode(self.new.code_at(at + BRANCH_SIZE))
            .filter(|inst| inst.op() == Op::S_ADD_NC_U64)?;
        match add.operand(Field::Src1) {
            Operand::Literal(distance) => Some(at + BRANCH_SIZE + distance),
            Operand::Literal64(distance) => Some((at + BRANCH_SIZE).offset(distance as i64)),
            _ => None,
        }
    }

    fn symbols_and_pointers(&self) -> Check {
        for old_table in &self.old.symbol_tables {
            let new_table =
                self.new.symbol_tables.iter().find(|table| table.index == old_table.index);
            // New symbols stand among the old ones, which keep their order and their names' offsets.
            let mut new_symbols = new_table.map_or(&[][..], |table| table.symbols).iter();
            for symbol in old_table.symbols.iter().filter(|symbol| self.old.names_code(symbol)) {
                let goal = self
                    .layout
                    .new_symbol_address(self.old_survey, Address(symbol.st_value.get(LE)));
                let is_it = |new: &crate::elf::Symbol| {
                    new.st_name == symbol.st_name
                        && new.st_value.get(LE) == goal.0
                        && self.new.names_code(new)
                };
                ensure!(
                    new_symbols.any(is_it),
                    "the symbol for {goal:?} has not followed its code"
                );
            }
        }
        ensure!(
            self.old.relocations.len() == self.new.relocations.len(),
            "the number of relocations has changed"
        );
        for (old, new) in self.old.relocations.iter().zip(&self.new.relocations) {
            let goal = old.target.map(|target| self.layout.new_address(self.old_survey, target));
            ensure!(
                (new.place, new.target) == (old.place, goal),
                "the pointer at {:?} is not {goal:?}",
                old.place
            );
        }
        Ok(())
    }

    /// What the ROCm loader needs beyond what our own reader does.
    fn loader_rules(&self) -> Check {
        let identity = |object: &CodeObject| (object.bytes[..20].to_vec(), object.header.e_flags);
        ensure!(identity(self.old) == identity(self.new), "the ELF header names another target");
        let extent =
            |load: &crate::elf::Segment| (load.p_vaddr, load.p_offset, load.p_filesz, load.p_memsz);
        let kept = self.old.loads().count();
        ensure!(
            self.old.loads().map(extent).eq(self.new.loads().take(kept).map(extent)),
            "an old segment has moved"
        );
        if let Some(added) = self.new.loads().nth(kept) {
            let start = Address(added.p_vaddr.get(LE));
            ensure!(start >= self.old.image_end(), "the new segment overlaps the old image");
            ensure!(
                self.new.image_end() >= self.layout.segment.end,
                "the new segment is cut short"
            );
        }
        if self.new.header.e_shoff != self.old.header.e_shoff {
            let table_end =
                self.new.header.e_shoff.get(LE) as usize + size_of_val(self.new.sections);
            ensure!(table_end == self.new.bytes.len(), "the section headers do not end the file");
        }
        let nulls = |sections: &[Section]| {
            sections.iter().filter(|section| section.sh_type.get(LE) == elf::SHT_NULL).count()
        };
        ensure!(nulls(self.new.sections) == nulls(self.old.sections), "a new section has no type");
        Ok(())
    }
}
