//! What the runtime knows of each kernel: its descriptor, and its record in the metadata note.

use super::{Plan, put};
use crate::address::FileOffset;
use crate::analysis::Claims;
use crate::elf::metadata;
use crate::error::{Result, malformed};
use crate::processor::strict_name;
use crate::workers::Workers;
use std::collections::BTreeMap;

/// Call after the code has been written.
pub fn patch_descriptors(plan: Plan, output: &mut [u8], workers: &Workers) -> Result<()> {
    let kernels = &plan.object.kernels;
    let launches = workers.map(kernels.iter().collect(), |kernel| plan.layout.launch(kernel));
    for ((kernel, claims), (entry, prefetch_lines)) in kernels.iter().zip(plan.claims).zip(launches)
    {
        let offset = plan.offset(kernel.offset);
        if !output[offset.0..].starts_with(&kernel.descriptor().0) {
            let name = kernel.symbol.escape_ascii();
            return Err(malformed(format!(
                "the kernel descriptor {name} is also run as code, which needs a fix"
            )));
        }
        let mut descriptor = kernel.descriptor();
        descriptor.set_entry_distance(entry - kernel.address);
        descriptor.set_prefetch_lines(prefetch_lines);
        descriptor.raise_vgprs(claims.vgpr_end);
        descriptor.raise_scratch(claims.scratch_end);
        put(output, offset, &descriptor.0);
    }
    Ok(())
}

/// New bytes for a run of the file.
struct Overwrite {
    offset: FileOffset,
    old_size: usize,
    bytes: Vec<u8>,
}

pub struct Metadata {
    in_place: Vec<Overwrite>,
    /// The new contents of each note section that has outgrown its place, by index.
    pub regrown: BTreeMap<usize, Vec<u8>>,
}

impl Metadata {
    pub fn new(plan: Plan, retags: bool) -> Result<Metadata> {
        let (file, kernels) = (plan.object.bytes, plan.kernels);
        let revisions = kernels
            .records
            .iter()
            .filter_map(|record| record.revision)
            .filter(|text| retags && *text == b"B0");
        let mut overwrites: Vec<_> = revisions
            .map(|text| Overwrite {
                offset: FileOffset::of(text, file),
                old_size: 2,
                bytes: b"A0".into(),
            })
            .collect();
        for (index, &claims) in
            plan.claims.iter().enumerate().filter(|(_, claims)| **claims != Claims::default())
        {
            for (count, value) in kernels
                .record(index)
                .into_iter()
                .flat_map(|record| claims.raised_counts(record))
                .flatten()
            {
                let mut bytes = rmp::encode::ByteBuf::new();
                let Ok(_) = rmp::encode::write_uint(&mut bytes, value.into()).map_err(drop) else {
                    continue;
                };
                overwrites.push(Overwrite {
                    offset: count.offset,
                    old_size: count.encoded_size,
                    bytes: bytes.into_vec(),
                });
            }
        }
        for target in plan
            .marks_strict
            .then(|| metadata::targets(plan.object))
            .transpose()?
            .into_iter()
            .flatten()
        {
            let mut bytes = rmp::encode::ByteBuf::new();
            let _ = rmp::encode::write_str(&mut bytes, &strict_name(target.text));
            let (offset, old_size) = (FileOffset::of(target.encoded, file), target.encoded.len());
            overwrites.push(Overwrite { offset, old_size, bytes: bytes.into_vec() });
        }
        // Descriptors that share a name share a record; the largest count serves them all.
        overwrites.sort_by(|a, b| (a.offset, &b.bytes).cmp(&(b.offset, &a.bytes)));
        overwrites.dedup_by_key(|it| it.offset);

        let mut regrown = BTreeMap::new();
        if overwrites.iter().any(Overwrite::resizes) {
            for notes in metadata::notes(plan.object)?.chunk_by(|a, b| a.section == b.section) {
                regrown.extend(
                    regrow(plan, notes, &overwrites).map(|bytes| (notes[0].section, bytes)),
                );
            }
        }
        overwrites.retain(|it| !it.resizes());
        Ok(Metadata { in_place: overwrites, regrown })
    }

    pub fn is_unchanged(&self) -> bool {
        self.in_place.is_empty() && self.regrown.is_empty()
    }

    pub fn patch(&self, plan: Plan, output: &mut [u8]) {
        self.in_place.iter().for_each(|it| put(output, plan.offset(it.offset), &it.bytes));
    }
}

impl Overwrite {
    fn resizes(&self) -> bool {
        self.bytes.len() != self.old_size
    }
}

/// The section that holds `notes` with the overwrites applied, if that changes the size of any.
fn regrow(plan: Plan, notes: &[metadata::Note], overwrites: &[Overwrite]) -> Option<Vec<u8>> {
    let (file, section) = (plan.object.bytes, plan.object.contents(notes[0].section));
    let (mut bytes, mut copied, mut is_resized) =
        (Vec::new(), FileOffset::of(section, file).0, false);
    let section_end = copied + section.len();
    for note in notes {
        let start = FileOffset::of(note.contents, file).0;
        let (end, size_field) =
            (start + note.contents.len(), bytes.len() + note.size_field.0 - copied);
        let new_start = bytes.len() + start - copied;
        let later = &overwrites[overwrites.partition_point(|it| it.offset.0 < start)..];
        for it in later.iter().take_while(|it| it.offset.0 < end) {
            bytes.extend_from_slice(&file[copied..it.offset.0]);
            bytes.extend_from_slice(&it.bytes);
            copied = it.offset.0 + it.old_size;
            is_resized |= it.resizes();
        }
        bytes.extend_from_slice(&file[copied..end]);
        let size = bytes.len() - new_start;
        put(&mut bytes, FileOffset(size_field), &(size as u32).to_le_bytes());
        bytes.resize(new_start + size.next_multiple_of(note.alignment), 0);
        copied = (start + note.contents.len().next_multiple_of(note.alignment)).min(section_end);
    }
    bytes.extend_from_slice(&file[copied..section_end]);
    is_resized.then_some(bytes)
}
