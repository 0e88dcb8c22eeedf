//! Clang's offload bundle: a magic, a count, and for each entry an offset, a size and an id.

use super::fields::{self, Fields};
use super::format::BUNDLE_MAGIC;
use super::splice::Splice;
use super::walk::{Found, Walk};
use crate::error::Result;
use crate::pipeline::Buffer;
use crate::report::SkippedKind;
use std::ops::Range;

/// HIP puts bundles, and the code objects in them, on page boundaries.
pub const ALIGNMENT: usize = 4096;

struct Entry<'a> {
    /// Where its offset and size stand.
    record: usize,
    id: &'a [u8],
    payload: Range<usize>,
}

/// The entries, and the end of their table.
fn entries(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, usize)> {
    let fields = Fields::new("offload bundle", bytes);
    let (mut entries, mut record) = (Vec::new(), BUNDLE_MAGIC.len() + 8);
    for _ in 0..fields.count(fields.number(BUNDLE_MAGIC.len(), 8)?)? {
        let id = fields.range(record as u64 + 24, fields.number(record + 16, 8)?)?;
        entries.push(Entry { record, id: &bytes[id.clone()], payload: fields.range_at(record)? });
        record = id.end;
    }
    let payloads = entries.iter().map(|entry| entry.payload.clone());
    fields.require_disjoint(payloads.chain(std::iter::once(0..record)))?;
    Ok((entries, record))
}

/// The format stores no size.
pub fn size(bytes: &[u8]) -> Result<usize> {
    let (entries, table_end) = entries(bytes)?;
    Ok(entries.iter().map(|entry| entry.payload.end).fold(table_end, usize::max))
}

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let (entries, _) = entries(bytes)?;
    let (mut outputs, mut own, mut has_exact_entry) = (Vec::new(), Found::default(), false);
    for entry in &entries {
        let (id, known) = (fields::name(entry.id), own.object_count);
        outputs.push(walk.part(&id, &bytes[entry.payload.clone()], &mut own)?);
        has_exact_entry |=
            own.object_count > known && super::target::is_exact(&id, walk.options.processor);
    }
    // HIP takes generic code or SPIR-V only if no entry names the device's own processor.
    let fallbacks = own.skipped.iter_mut().filter(|code| code.kind != SkippedKind::Embedded);
    fallbacks.for_each(|code| code.may_run &= !has_exact_entry);
    found.append(own);

    let edits = entries.iter().zip(&outputs);
    let edits = edits.filter_map(|(entry, new)| Some((entry.payload.clone(), new.as_deref()?)));
    let Some(splice) = Splice::new(bytes, edits, ALIGNMENT) else { return Ok(None) };
    let mut bundle = splice.bytes(walk.buffers)?;
    let end = bundle.len();
    for (entry, new) in entries.iter().zip(&outputs) {
        fields::set(&mut bundle, entry.record, splice.new_offset(entry.payload.start).min(end));
        let size = new.as_ref().map_or(entry.payload.len(), |new| new.len());
        fields::set(&mut bundle, entry.record + 8, size);
    }
    Ok(Some(bundle))
}
