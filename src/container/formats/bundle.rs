//! Clang's offload bundle: a magic, a count, and for each entry an offset, a size and an id.

use crate::container::content::{Content, Loaded, Store};
use crate::container::fields::{self, Fields};
use crate::container::format::{
    self, Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::span::BUNDLE_ALIGNMENT;
use crate::container::splice::Overwrites;
use crate::container::workspace::{Framing, Workspace};
use crate::error::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const FIRST_RECORD: usize = MAGIC.len() + 8;
/// An offset, a size, and the length of the id that follows.
const RECORD_SIZE: usize = 24;
const VISIBLE_TABLE: usize = 4096;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(MAGIC),
    framing: Some(Framing {
        magic: MAGIC,
        noun: "bundle",
        alignment: BUNDLE_ALIGNMENT,
        measure,
        ids: |_| Vec::new(),
    }),
    is_file: false,
    open: Opener::Loaded(open),
};

struct Bundle<'a> {
    bytes: &'a [u8],
    entries: Vec<BundleEntry<'a>>,
    table_end: usize,
}

struct BundleEntry<'a> {
    id: &'a [u8],
    payload: Range<usize>,
}

/// The entries, and the end of their table.
fn entries(bytes: &[u8]) -> Result<(Vec<BundleEntry<'_>>, usize)> {
    let fields = Fields::new("offload bundle", bytes);
    let (mut entries, mut record) = (Vec::new(), FIRST_RECORD);
    for _ in 0..fields.count(fields.number(MAGIC.len(), 8)?)? {
        let id = fields.range((record + RECORD_SIZE) as u64, fields.number(record + 16, 8)?)?;
        entries.push(BundleEntry { id: &bytes[id.clone()], payload: fields.range_at(record)? });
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
    let (entries, table_end) = entries(bytes)?;
    let rivals: Arc<[_]> = entries.iter().map(|entry| fields::name(entry.id)).collect();
    let member = |entry: &BundleEntry| {
        let id = fields::name(entry.id);
        let member = Member::new(id.clone(), Role::Entry(id), &bytes[entry.payload.clone()]);
        Member { rivals: rivals.clone(), ..member }
    };
    Ok(Opened::new(entries.iter().map(member).collect(), Bundle { bytes, entries, table_end }))
}

impl Container for Bundle<'_> {
    fn prefers_exact_entry(&self) -> bool {
        true
    }

    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let twins = format::twins(edits).map(|(_, id, twin)| Ok((id, twin.content.load(1)?)));
        let twins = twins.collect::<Result<Vec<_>>>()?;
        let kept_ids = self.entries.iter().zip(edits).map(|(entry, edit)| {
            edit.as_ref().and_then(|edit| edit.id.as_ref()).map_or(entry.id, String::as_bytes)
        });
        let ids: Vec<_> = kept_ids.chain(twins.iter().map(|(id, _)| id.as_bytes())).collect();
        let table =
            vec![0; ids.iter().fold(FIRST_RECORD, |size, id| size + RECORD_SIZE + id.len())];
        if table.len() > VISIBLE_TABLE && self.table_end <= VISIBLE_TABLE {
            let why =
                "the new names would push the bundle's table past the 4096 bytes that HIP reads";
            return Err(Error::TooLarge(why.into()));
        }

        // The table may grow into the padding that follows it.
        let payloads = self.entries.iter().filter(|entry| !entry.payload.is_empty());
        let room = 0..payloads.map(|entry| entry.payload.start).fold(self.bytes.len(), usize::min);
        let all = || self.entries.iter().zip(&outputs);
        let new = all().filter_map(|(entry, new)| Some((entry.payload.clone(), new.as_deref()?)));
        let splice = Overwrites::new(self.bytes, new.chain([(room, &table[..])]), BUNDLE_ALIGNMENT);
        let mut bundle = Content::from(splice.bytes(&workspace.buffers)?);
        let end = bundle.size() as usize;
        let place = |(entry, new): (&BundleEntry, &Option<Loaded>)| {
            let size = new.as_ref().map_or(entry.payload.len(), |new| new.len());
            (splice.new_offset(entry.payload.start).min(end), size)
        };
        let mut places: Vec<_> = all().map(place).collect();
        for (_, twin) in &twins {
            let offset = bundle.size().next_multiple_of(BUNDLE_ALIGNMENT as u64);
            bundle.push(Store::Zeros, bundle.size()..offset);
            bundle.append(&twin[..]);
            places.push((offset as usize, twin.len()));
        }

        let mut table = [MAGIC, &(ids.len() as u64).to_le_bytes()].concat();
        for (id, (offset, size)) in ids.into_iter().zip(places) {
            table.extend(
                [offset, size, id.len()].map(|it| (it as u64).to_le_bytes()).as_flattened(),
            );
            table.extend(id);
        }
        let mut bundle = bundle.into_buffer()?;
        bundle[..table.len()].copy_from_slice(&table);
        Ok(bundle.into())
    }
}
