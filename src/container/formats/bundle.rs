//! Clang's offload bundle: a magic, a count, and for each entry an offset, a size and an id.

use crate::container::content::Content;
use crate::container::fields::{self, Fields};
use crate::container::format::{self, Container, Edit, Format, Member, Open, Opened, Role};
use crate::container::span::BUNDLE_ALIGNMENT;
use crate::container::splice::Splice;
use crate::container::workspace::{Framing, Workspace};
use crate::error::Result;
use std::ops::Range;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

pub const FORMAT: Format = Format {
    recognises: |start| start.starts_with(MAGIC),
    framing: Some(Framing { magic: MAGIC, noun: "bundle", alignment: BUNDLE_ALIGNMENT, measure }),
    is_file: false,
    open: Open::Loaded(open),
};

struct Bundle<'a> {
    bytes: &'a [u8],
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    /// Where its offset and size stand.
    record: usize,
    id: &'a [u8],
    payload: Range<usize>,
}

/// The entries, and the end of their table.
fn entries(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, usize)> {
    let fields = Fields::new("offload bundle", bytes);
    let (mut entries, mut record) = (Vec::new(), MAGIC.len() + 8);
    for _ in 0..fields.count(fields.number(MAGIC.len(), 8)?)? {
        let id = fields.range(record as u64 + 24, fields.number(record + 16, 8)?)?;
        entries.push(Entry { record, id: &bytes[id.clone()], payload: fields.range_at(record)? });
        record = id.end;
    }
    let payloads = entries.iter().map(|entry| entry.payload.clone());
    fields.require_disjoint(payloads.chain(std::iter::once(0..record)))?;
    Ok((entries, record))
}

/// The format stores no size.
fn measure(bytes: &[u8]) -> Result<(usize, u64)> {
    let (entries, table_end) = entries(bytes)?;
    let size = entries.iter().map(|entry| entry.payload.end).fold(table_end, usize::max);
    Ok((size, size as u64))
}

fn open<'a>(bytes: &'a [u8], _: &Workspace) -> Result<Opened<'a>> {
    let (entries, _) = entries(bytes)?;
    let member = |entry: &Entry| {
        let id = fields::name(entry.id);
        Member::new(id.clone(), Role::Entry(id), &bytes[entry.payload.clone()])
    };
    Ok(Opened::new(entries.iter().map(member).collect(), Bundle { bytes, entries }))
}

impl Container for Bundle<'_> {
    fn prefers_exact_entry(&self) -> bool {
        true
    }

    fn rebuild(
        &self,
        edits: &[Option<Edit>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let all = || self.entries.iter().zip(&outputs);
        let new = all().filter_map(|(entry, new)| Some((entry.payload.clone(), new.as_deref()?)));
        let splice = Splice::new(self.bytes, new, BUNDLE_ALIGNMENT);
        let mut bundle = splice.bytes(&workspace.buffers)?;
        let end = bundle.len();
        for (entry, new) in all() {
            fields::set(&mut bundle, entry.record, splice.new_offset(entry.payload.start).min(end));
            let size = new.as_ref().map_or(entry.payload.len(), |new| new.len());
            fields::set(&mut bundle, entry.record + 8, size);
        }
        Ok(bundle.into())
    }
}
