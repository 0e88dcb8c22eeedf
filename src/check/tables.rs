//! Checks what the loader reads: headers, descriptors, symbols, relocations and metadata.

use super::{Check, OutputCheck, ensure, unreadable};
use crate::address::{Address, FileOffset};
use crate::elf::{CodeObject, Descriptor, LE, Section, metadata};
use crate::rules::entry_prefix;
use object::elf;

impl OutputCheck<'_> {
    pub(super) fn tables(&self) -> Check {
        self.loader_rules()?;
        self.kernels()?;
        self.symbols_and_pointers()?;
        self.metadata()
    }

    /// Unless only revision tags have changed, the notes must parse anew.
    fn metadata(&self) -> Check {
        let notes = |object| metadata::notes(object).map_err(unreadable);
        let (old_notes, new_notes) = (notes(self.old)?, notes(self.new)?);
        ensure!(old_notes.len() == new_notes.len(), "the number of metadata notes has changed");
        let offset = |bytes| FileOffset::of(bytes, self.old.bytes).0;
        let tags = self.plan.kernels.records.iter().filter_map(|record| record.revision);
        let mut tags = tags.peekable();
        let is_same = old_notes.iter().zip(&new_notes).all(|(old, new)| {
            let (old, new, mut compared) = (old.contents, new.contents, 0);
            while let Some(tag) = tags.next_if(|tag| old.as_ptr_range().contains(&tag.as_ptr())) {
                let start = offset(tag) - offset(old);
                if new.get(compared..start) != Some(&old[compared..start]) {
                    return false;
                }
                compared = start + tag.len();
            }
            new.get(compared..) == Some(&old[compared..])
        });
        if is_same { Ok(()) } else { metadata::records(self.new).map(drop).map_err(unreadable) }
    }

    fn kernels(&self) -> Check {
        let by_descriptor = |object: &CodeObject| {
            let mut order: Vec<_> = (0..object.kernels.len()).collect();
            order.sort_unstable_by_key(|&index| object.kernels[index].address);
            order
        };
        ensure!(
            self.old.kernels.len() == self.new.kernels.len(),
            "the number of kernels has changed"
        );
        let image_end = self.new.image_end();
        for (old_index, new_index) in
            by_descriptor(self.old).into_iter().zip(by_descriptor(self.new))
        {
            let (old, new) = (&self.old.kernels[old_index], &self.new.kernels[new_index]);
            let (name, code) = (old.name().escape_ascii(), self.layout.code_address(old.entry));
            let has_prefix = || entry_prefix::is_present(self.new.code_at(new.entry));
            let after_prefix = new.entry + entry_prefix::SIZE;
            ensure!(
                new.entry == code
                    || (has_prefix()
                        && (after_prefix == code || self.jump_target(after_prefix) == Some(code))),
                "the kernel {name} does not start at its code"
            );
            let phase = |entry: Address| entry.0 % u64::from(Descriptor::ENTRY_ALIGNMENT);
            ensure!(
                [0, phase(old.entry)].contains(&phase(new.entry)),
                "the kernel {name} is not aligned"
            );
            let prefetched =
                new.entry + new.descriptor().prefetch_lines() * Descriptor::PREFETCH_LINE;
            ensure!(
                new.entry == old.entry || prefetched <= image_end,
                "the launch of {name} prefetches past the image"
            );
            ensure!(
                !self.layout.input.options.entry_trampolines || has_prefix(),
                "the kernel {name} has no entry prefix"
            );
            ensure!(
                new.descriptor().vgprs() >= self.plan.claims[old_index].vgpr_end
                    && new.descriptor().scratch_size() >= self.plan.claims[old_index].scratch_end,
                "the kernel {name} has too few VGPRs, or too little scratch memory"
            );
            let vgprs = new.descriptor().vgprs();
            ensure!(
                vgprs == old.descriptor().vgprs()
                    || vgprs <= self.plan.kernels.budget(old_index).max_vgprs,
                "the kernel {name} has too many VGPRs to launch"
            );
        }
        Ok(())
    }

    fn symbols_and_pointers(&self) -> Check {
        for old_table in &self.old.symbol_tables {
            let new_table =
                self.new.symbol_tables.iter().find(|table| table.index == old_table.index);
            // New symbols stand among the old ones, which keep their order and their names' offsets.
            let mut new_symbols = new_table.map_or(&[][..], |table| table.symbols).iter();
            for symbol in old_table.symbols.iter().filter(|symbol| self.old.names_code(symbol)) {
                let kept = Address(
                    symbol.st_value.get(LE)
                        + self.layout.section_shift(symbol.st_shndx.get(LE).into()),
                );
                let goal = self.layout.moved_symbol(symbol).map_or(kept, |extent| extent.start);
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
            let goal = old.target.map(|target| self.layout.stored_pointer(target));
            ensure!(
                (new.place, new.target) == (old.place, goal),
                "the pointer at {:?} is not {goal:?}",
                old.place
            );
        }
        Ok(())
    }

    /// Each loaded section lies where the layout has it, by its header and by its segment.
    fn sections(&self) -> Check {
        let is_loaded = |object: &CodeObject, index: usize| {
            let contents = object.contents(index);
            let loaded =
                object.loaded(Address(object.sections[index].sh_addr.get(LE)), contents.len());
            !contents.is_empty()
                && loaded.is_some_and(|loaded| loaded.as_ptr() == contents.as_ptr())
        };
        for (index, (old, new)) in self.old.sections.iter().zip(self.new.sections).enumerate() {
            let address = Address(new.sh_addr.get(LE));
            let is_planned = address.0
                == old.sh_addr.get(LE).wrapping_add(self.layout.section_shift(index))
                || address >= self.layout.image.annex.end;
            let is_used =
                old.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0 && new.sh_size.get(LE) != 0;
            ensure!(
                !is_used
                    || (is_planned && (is_loaded(self.new, index) || !is_loaded(self.old, index))),
                "section {index} is not loaded where it should be"
            );
        }
        Ok(())
    }

    /// What the ROCm loader needs beyond what our own reader does.
    fn loader_rules(&self) -> Check {
        let has_flags = self.new.header.e_flags.get(LE) == self.plan.flags();
        let is_same_kind = self.old.bytes[..20] == self.new.bytes[..20];
        ensure!(is_same_kind && has_flags, "the ELF header names another target");
        self.sections()?;
        let ends_with_last = |object: &CodeObject| {
            let last = object.loads().last().map(|it| it.p_vaddr.get(LE) + it.p_memsz.get(LE));
            last == Some(object.image_end().0)
        };
        ensure!(
            !ends_with_last(self.old)
                || (ends_with_last(self.new) && self.new.image_end() >= self.layout.image.end),
            "the last segment does not end the image"
        );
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
