//! `.debug_frame` and `.eh_frame`. A function gets one FDE for each run of code through which its
//! rules only advance; each begins by repeating the rules that hold at its origin.

use super::bytes::{
    ADDRESS_SIZE, DwarfReader, DwarfRecord, DwarfWriter, OpenRecord, reader, records,
};
use super::cie::{Cie, PointerEncoding};
use super::frame_rules::{self, FrameRule};
use super::sections::Name;
use super::{CodeRun, Conversion, DAMAGED, Obstacle, Result};
use crate::address::Address;
use gimli::{Format, Reader as _};
use std::collections::BTreeMap;

/// The budget's price for an FDE without its rules.
const FDE_COST: usize = 32;

pub fn follow_debug_frame(task: &Conversion) {
    let frames = Frames::convert(task, Name::Frame, Address(0), Address(0));
    task.draft.replace(Name::Frame, frames.bytes);
}

/// If the section is loaded, the new one will lie at `free`, and its index behind it.
pub fn follow_eh_frame(task: &Conversion, free: Address) {
    let address_of = |name| task.sections.address(task.sections.indices(name).next()?);
    let (old, new) = address_of(Name::EhFrame).map_or(Default::default(), |old| (old, free));
    let mut frames = Frames::convert(task, Name::EhFrame, old, new);
    if !frames.bytes.is_empty() {
        frames.bytes.uint(0, 4);
    }
    let index = address_of(Name::EhFrameHdr).and(address_of(Name::EhFrame)).map(|_| frames.index());
    let index = index.transpose().inspect_err(|&problem| {
        task.draft.warn("the index of unwind rules was dropped", problem);
    });
    task.draft.replace(Name::EhFrame, frames.bytes);
    task.draft.replace(Name::EhFrameHdr, index.ok().flatten().unwrap_or_default());
}

struct Frames<'a> {
    task: &'a Conversion<'a>,
    is_eh: bool,
    old_section: &'a [u8],
    /// Where the old and the new section are loaded.
    old_address: Address,
    address: Address,
    bytes: Vec<u8>,
    /// The start and the offset of each new FDE.
    starts: Vec<(Address, usize)>,
}

/// What the FDEs that come from an old one have in common.
struct OldFde<'a> {
    format: Format,
    cie: &'a Cie,
    cie_offset: usize,
}

struct OpenFde {
    record: OpenRecord,
    start: Address,
    length_offset: usize,
}

impl<'a> Frames<'a> {
    fn convert(
        task: &'a Conversion<'a>,
        name: Name,
        old_address: Address,
        address: Address,
    ) -> Self {
        let warn = |problem| task.draft.warn("unwind rules were dropped", problem);
        let old_section = task.sections.get(name).inspect_err(|&problem| warn(problem));
        let old_section = old_section.unwrap_or_default();
        let (is_eh, bytes, starts) = (name == Name::EhFrame, Vec::new(), Vec::new());
        let mut frames = Frames { task, is_eh, old_section, old_address, address, bytes, starts };

        let (mut cies, mut fdes) = (BTreeMap::new(), Vec::new());
        for record in records(old_section) {
            let sorted = record.and_then(|mut record| {
                let whole = record.body;
                match (!whole.is_empty())
                    .then(|| frames.read_cie_offset(&mut record))
                    .transpose()?
                {
                    Some(Some(cie_offset)) => fdes.push((cie_offset, record)),
                    Some(None) => {
                        let cie = Cie::read(record.body)?;
                        cies.insert(record.offset, (cie, frames.bytes.len()));
                        let copy = frames.bytes.open_record(record.format);
                        frames.bytes.extend_from_slice(&whole);
                        frames.bytes.close_record(copy)?;
                    }
                    None => {}
                }
                Ok(())
            });
            sorted.unwrap_or_else(warn);
        }

        let (mut spans, mut rules) = (Vec::new(), Vec::new());
        for (old_cie_offset, DwarfRecord { format, body, .. }) in fdes {
            let (size, count) = (frames.bytes.len(), frames.starts.len());
            let cie = cies.get(&old_cie_offset).ok_or(Obstacle("a frame has no usable CIE"));
            let converted = cie.and_then(|(cie, cie_offset)| {
                let origin = OldFde { format, cie, cie_offset: *cie_offset };
                frames.convert_fde(&origin, body, &mut spans, &mut rules)
            });
            if let Err(problem) = converted {
                warn(problem);
                frames.bytes.truncate(size);
                frames.starts.truncate(count);
            }
        }
        frames
    }

    fn old_offset(&self, part: &DwarfReader) -> usize {
        part.offset_from(reader(self.old_section))
    }

    fn cie_pointer_size(&self, format: Format) -> u8 {
        if self.is_eh { 4 } else { format.word_size() }
    }

    /// `None` if the record is itself a CIE.
    fn read_cie_offset(&self, record: &mut DwarfRecord) -> Result<Option<usize>> {
        let (at, size) = (self.old_offset(&record.body), self.cie_pointer_size(record.format));
        match record.body.read_uint(size.into())? {
            0 if self.is_eh => Ok(None),
            distance if self.is_eh => Ok(Some(at.checked_sub(distance as usize).ok_or(DAMAGED)?)),
            offset => Ok((offset != u64::MAX >> (64 - 8 * size)).then_some(offset as usize)),
        }
    }

    fn convert_fde(
        &mut self,
        origin: &OldFde,
        mut body: DwarfReader<'a>,
        spans: &mut Vec<CodeRun>,
        rules: &mut Vec<FrameRule<'a>>,
    ) -> Result<()> {
        let (cie, budget) = (origin.cie, &self.task.budget);
        // The loader would have to relocate an absolute address in a section that it loads.
        if self.address != Address(0) && !cie.pointers.is_relative {
            return Err(Obstacle("a loaded frame has absolute addresses"));
        }
        let read_address = |from: &mut DwarfReader| {
            cie.pointers.read(self.old_address + self.old_offset(from) as u32, from)
        };
        let start = read_address(&mut body)?;
        let length = body.read_uint(cie.pointers.size.into())?;
        if cie.has_augmentation_data && body.read_uleb128()? != 0 {
            return Err(DAMAGED);
        }
        let end = Address(start.0.saturating_add(length));
        self.task.map.spans(start..end, spans, budget)?;
        if let Err(problem) = frame_rules::read(body, start, cie.step, read_address, rules) {
            // What is not understood is still right for code that has not changed its place.
            let is_unmoved = matches!(spans[..], [all] if (all.new, all.new_end()) == (start, end));
            if !is_unmoved {
                return Err(problem);
            }
            *rules = vec![FrameRule { address: start, bytes: body.slice() }];
        }

        let rules_in_force = |at: Address| rules.partition_point(|rule| rule.address < at);
        let continues = |span: &CodeRun, next: &CodeRun| {
            span.new_end() == next.new
                && rules_in_force(span.old_end()) <= rules_in_force(next.old + 1)
        };
        for run in spans.chunk_by(continues) {
            let fde = self.open_fde(origin, run[0].new)?;
            let (mut pending, mut position, mut end) =
                (rules.iter().peekable(), fde.start, fde.start);
            for span in run {
                while let Some(rule) = pending.next_if(|rule| rule.address < span.old_end()) {
                    let address = span.new_address(rule.address);
                    if address != position {
                        frame_rules::advance(&mut self.bytes, address.0 - position.0, cie.step)?;
                    }
                    budget.spend(rule.bytes.len())?;
                    self.bytes.extend_from_slice(rule.bytes);
                    position = address;
                }
                end = span.new_end();
            }
            self.close_fde(origin, fde, end)?;
        }
        Ok(())
    }

    fn open_fde(&mut self, origin: &OldFde, start: Address) -> Result<OpenFde> {
        self.task.budget.spend(FDE_COST)?;
        let record = self.bytes.open_record(origin.format);
        self.starts.push((start, record.offset));
        let cie = if self.is_eh { self.bytes.len() - origin.cie_offset } else { origin.cie_offset };
        let size = self.cie_pointer_size(origin.format);
        self.bytes.uint(cie as u64, size);
        let here = self.address + self.bytes.len() as u32;
        origin.cie.pointers.write(here, start, &mut self.bytes)?;
        let length_offset = self.bytes.len();
        self.bytes.uint(0, origin.cie.pointers.size);
        self.bytes.extend(origin.cie.has_augmentation_data.then_some(0));
        Ok(OpenFde { record, start, length_offset })
    }

    fn close_fde(&mut self, origin: &OldFde, fde: OpenFde, end: Address) -> Result<()> {
        let size = (self.bytes.len() - fde.record.offset).next_multiple_of(ADDRESS_SIZE.into());
        self.bytes.resize(fde.record.offset + size, gimli::DW_CFA_nop.0);
        self.bytes.uint_at(fde.length_offset, end.0 - fde.start.0, origin.cie.pointers.size)?;
        self.bytes.close_record(fde.record)
    }

    /// `.eh_frame_hdr`, to be loaded at the next multiple of 8.
    fn index(&mut self) -> Result<Vec<u8>> {
        use gimli::{DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4};
        const VERSION: u8 = 1;
        let (address, pointers) =
            ((self.address + self.bytes.len() as u32).align_up(8), PointerEncoding::RELATIVE);
        let mut bytes = vec![
            VERSION,
            DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0,
            DW_EH_PE_udata4.0,
            DW_EH_PE_datarel.0 | DW_EH_PE_sdata4.0,
        ];
        pointers.write(address + 4, self.address, &mut bytes)?;
        bytes.uint(self.starts.len() as u64, 4);
        self.starts.sort_unstable();
        for &(start, offset) in &self.starts {
            pointers.write(address, start, &mut bytes)?;
            pointers.write(address, self.address + offset as u32, &mut bytes)?;
        }
        Ok(bytes)
    }
}
