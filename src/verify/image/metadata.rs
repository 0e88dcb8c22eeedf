//! The notes. Of the kernel metadata, only the fields that a rewrite has reason to change may differ.

use super::Comparison;
use crate::address::Address;
use crate::elf::{CodeObject, LE};
use crate::processor::strict_name;
use crate::verify::launch::Launch;
use object::read::elf::SectionHeader;
use rmpv::ValueRef;
use std::collections::HashMap;

const NAME: &[u8] = b"the metadata";
const NT_AMDGPU_METADATA: u32 = 32;
const DEEPEST: usize = 64;

/// The owner, the type and the contents of each note, up to the first that cannot be read.
fn notes<'a>(object: &CodeObject<'a>) -> Vec<(&'a [u8], u32, &'a [u8])> {
    let sections =
        object.sections.iter().filter_map(|it| it.notes(LE, object.bytes).ok().flatten());
    let notes = sections.flat_map(|notes| notes.map_while(Result::ok));
    notes.map(|note| (note.name(), note.n_type(LE), note.desc())).collect()
}

fn document(mut bytes: &[u8]) -> Option<ValueRef<'_>> {
    rmpv::decode::read_value_ref_with_max_depth(&mut bytes, DEEPEST).ok()
}

fn text<'a>(value: &'a ValueRef) -> Option<&'a [u8]> {
    if let ValueRef::String(text) = value { Some(text.as_bytes()) } else { None }
}

/// The two sides of each entry, if the maps have the same keys in the same order.
fn entries<'a, 'b>(
    old: &'a ValueRef<'b>,
    new: &'a ValueRef<'b>,
) -> Option<Vec<(&'a [u8], &'a ValueRef<'b>, &'a ValueRef<'b>)>> {
    let (ValueRef::Map(old), ValueRef::Map(new)) = (old, new) else { return None };
    let entry =
        |(old, new): (&'a (ValueRef<'b>, ValueRef<'b>), &'a (ValueRef<'b>, ValueRef<'b>))| {
            (old.0 == new.0).then(|| (text(&old.0).unwrap_or_default(), &old.1, &new.1))
        };
    old.iter().zip(new).map(entry).collect::<Option<_>>().filter(|_| old.len() == new.len())
}

impl Comparison<'_> {
    pub(super) fn metadata(&mut self) {
        let (old, new) = (notes(self.old), notes(self.new));
        if old.len() != new.len() {
            self.differ(NAME, Address(0), "the two objects have different numbers of notes");
        }
        for (old, new) in old.into_iter().zip(new) {
            let is_metadata = (old.0, old.1) == (b"AMDGPU", NT_AMDGPU_METADATA)
                && (old.0, old.1) == (new.0, new.1);
            let documents = is_metadata.then(|| document(old.2).zip(document(new.2))).flatten();
            let is_same = documents.and_then(|(old, new)| self.document(&old, &new)).is_some();
            if !is_same && old != new {
                self.differ(
                    NAME,
                    Address(0),
                    "a note has changed outside the fields of its kernels",
                );
            }
        }
    }

    fn document<'b>(&mut self, old: &ValueRef<'b>, new: &ValueRef<'b>) -> Option<()> {
        let by_name = |object: &'_ CodeObject<'_>| -> HashMap<Vec<u8>, usize> {
            object
                .kernels
                .iter()
                .zip(0..)
                .map(|(kernel, index)| (kernel.symbol.into(), index))
                .collect()
        };
        let names = [by_name(self.old), by_name(self.new)];
        for (key, old, new) in entries(old, new)? {
            match (key, old, new) {
                (b"amdhsa.kernels", ValueRef::Array(old), ValueRef::Array(new))
                    if old.len() == new.len() =>
                {
                    old.iter().zip(new).try_for_each(|(old, new)| self.record(old, new, &names))?;
                }
                (b"amdhsa.target", ..) if self.old.header.e_flags != self.new.header.e_flags => {
                    let strict = strict_name(str::from_utf8(text(old)?).ok()?);
                    if text(new)? != strict.as_bytes() {
                        self.differ(
                            NAME,
                            Address(0),
                            "amdhsa.target is not the header's processor",
                        );
                    }
                }
                _ => (old == new).then_some(())?,
            }
        }
        Some(())
    }

    fn record<'b>(
        &mut self,
        old: &ValueRef<'b>,
        new: &ValueRef<'b>,
        names: &[HashMap<Vec<u8>, usize>; 2],
    ) -> Option<()> {
        /// s0 to s105, and VCC.
        const SGPRS: u64 = 108;
        let fields = entries(old, new)?;
        let symbol =
            fields.iter().find(|field| field.0 == b".symbol").and_then(|field| text(field.1));
        let symbol = symbol.unwrap_or(NAME);
        let (before, after) = (names[0].get(symbol), names[1].get(symbol));
        let kernels =
            before.zip(after).map(|(&old, &new)| (&self.old.kernels[old], &self.new.kernels[new]));
        for (key, old, new) in fields {
            let numbers = old.as_u64().zip(new.as_u64());
            let is_right = match (key, numbers, kernels) {
                (b".vgpr_count", Some((old, new)), Some((_, after))) => {
                    new == old || (old..=after.descriptor().vgprs().into()).contains(&new)
                }
                (b".sgpr_count", Some((old, new)), _) => new == old || (old..=SGPRS).contains(&new),
                // The runtime sizes scratch memory by the metadata.
                (b".private_segment_fixed_size", Some((old, new)), Some((before, after))) => {
                    let [before, after] =
                        [before, after].map(|it| u64::from(Launch::of(it).private_size()));
                    if before == after {
                        new == old
                    } else {
                        new >= after.max(old) && new <= after + old
                    }
                }
                (b".gfx1250_revision", ..) => {
                    old == new || (text(old), text(new)) == (Some(b"B0"), Some(b"A0"))
                }
                _ => old == new,
            };
            if !is_right {
                let (key, at) = (key.escape_ascii(), kernels.map_or(Address(0), |it| it.0.address));
                let values =
                    numbers.map(|(old, new)| format!(": it is {new}, and {old} in the original"));
                self.differ(
                    symbol,
                    at,
                    format!("the metadata's {key} is wrong{}", values.unwrap_or_default()),
                );
            }
        }
        Some(())
    }
}
