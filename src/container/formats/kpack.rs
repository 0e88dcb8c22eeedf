//! ROCm's kpack archive: a header, blobs, and a MessagePack table of contents at the end.
//! The table is changed as a tree, so that keys which we do not know survive.

use crate::container::codec::{Codec, zstd_size};
use crate::container::content::Content;
use crate::container::fields::{self, Fields};
use crate::container::format::{
    self, Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::message_pack;
use crate::container::splice::Overwrites;
use crate::container::workspace::Workspace;
use crate::error::{Error, Result, malformed};
use rmpv::Value;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| fields::has_versioned_magic(start, b"KPAK"),
    framing: None,
    is_file: false,
    open: Opener::Loaded(open),
};

const TABLE_OFFSET: usize = 8;
const HEADER_SIZE: usize = 16;
const FRAME_PREFIX: usize = 4;

struct Kpack<'a> {
    bytes: &'a [u8],
    /// All but the table.
    body: &'a [u8],
    table: Value,
    /// Where the blobs lie, if they are compressed.
    area: Option<Range<usize>>,
    blobs: Vec<Blob>,
}

#[derive(Default)]
struct Blob {
    /// With the length that stands before a compressed one.
    range: Range<usize>,
    /// The first binary and processor that the table lists it for.
    owner: Option<(String, String)>,
    expanded: Option<u64>,
}

fn number(map: &Value, key: &str) -> Result<u64> {
    map[key].as_u64().ok_or_else(|| malformed(format!("the kpack table lacks the number `{key}`")))
}

fn pairs(map: &mut Value) -> impl Iterator<Item = &mut (Value, Value)> {
    if let Value::Map(pairs) = map { pairs.iter_mut() } else { [].iter_mut() }
}

fn value_of<'v>(map: &'v mut Value, key: &str) -> Option<&'v mut Value> {
    pairs(map).find(|pair| pair.0.as_str() == Some(key)).map(|pair| &mut pair.1)
}

fn set(map: &mut Value, key: &str, number: usize) {
    value_of(map, key).into_iter().for_each(|value| *value = number.into());
}

/// Calls `each` with the binary, the processor and the record of every entry.
fn each_entry(
    table: &mut Value,
    mut each: impl FnMut(&Value, &Value, &mut Value) -> Result<()>,
) -> Result<()> {
    for (binary, targets) in value_of(table, "toc").into_iter().flat_map(pairs) {
        pairs(targets).try_for_each(|(target, record)| each(binary, target, record))?;
    }
    Ok(())
}

fn plain_blobs(fields: Fields, table: &Value) -> Result<Vec<Range<usize>>> {
    let blobs =
        table["blobs"].as_array().ok_or_else(|| malformed("the kpack table lacks `blobs`"))?;
    fields.count(blobs.len() as u64)?;
    blobs.iter().map(|blob| fields.range(number(blob, "offset")?, number(blob, "size")?)).collect()
}

/// The area starts with the count of its frames.
fn compressed_blobs(fields: Fields, area: Range<usize>) -> Result<Vec<Range<usize>>> {
    let fields = Fields::new("kpack archive's zstd area", &fields.bytes[..area.end]);
    let mut start = area.start + FRAME_PREFIX;
    let next = |_| {
        let size = FRAME_PREFIX as u64 + fields.number(start, FRAME_PREFIX)?;
        fields.range(start as u64, size).inspect(|range| start = range.end)
    };
    (0..fields.count(fields.number(area.start, FRAME_PREFIX)?)?).map(next).collect()
}

fn open<'a>(bytes: &'a [u8], _: &Workspace) -> Result<Opened<'a>> {
    let fields = Fields::new("kpack archive", bytes);
    let unknown = |what| Err(Error::WrongInput(format!("the kpack archive has {what}")));
    let version = fields.number(4, 4)?;
    if version != 1 {
        return unknown(format!("version {version}; only 1 is known"));
    }
    let (body, table) = bytes.split_at(fields.range(0, fields.number(TABLE_OFFSET, 8)?)?.end);
    let (fields, mut table) =
        (Fields::new("kpack archive", body), message_pack::read(table, "the kpack table")?);
    let version = number(&table, "format_version")?;
    if version != 1 {
        return unknown(format!("format_version {version}; only 1 is known"));
    }
    let area = match table["compression_scheme"].as_str() {
        None | Some("none") => None,
        Some("zstd-per-kernel") => {
            Some(fields.range(number(&table, "zstd_offset")?, number(&table, "zstd_size")?)?)
        }
        Some(other) => return unknown(format!("the unknown compression scheme {other:?}")),
    };
    let ranges = match area.clone() {
        Some(area) => compressed_blobs(fields, area)?,
        None => plain_blobs(fields, &table)?,
    };
    let header = fields.range(0, HEADER_SIZE as u64)?;
    fields.require_disjoint(ranges.iter().cloned().chain([header]))?;

    let mut blobs: Vec<_> =
        ranges.into_iter().map(|range| Blob { range, ..Blob::default() }).collect();
    let mut targets = HashMap::<_, Vec<_>>::new();
    each_entry(&mut table, |binary, target, record| {
        let name = |key: &Value| fields::name(key.as_slice().unwrap_or_default());
        let blob = blobs.get_mut(number(record, "ordinal")? as usize);
        let blob = blob.ok_or_else(|| malformed("the kpack table names a blob that is missing"))?;
        blob.owner.get_or_insert_with(|| (name(binary), name(target)));
        targets.entry(name(binary)).or_default().push(name(target));
        blob.expanded = blob.expanded.or(record["original_size"].as_u64());
        Ok(())
    })?;
    let targets: HashMap<_, Arc<[_]>> = targets.into_iter().map(|(k, v)| (k, v.into())).collect();
    let listed = |(ordinal, blob): (usize, &Blob)| {
        let unlisted = || (format!("blob {ordinal}"), "unlisted".into());
        let (binary, target) = blob.owner.clone().unwrap_or_else(unlisted);
        let name = format!("{binary} ({target})");
        let stored = Member::new(name, Role::Entry(target), &body[blob.range.clone()]);
        let rivals = targets.get(&binary).cloned().unwrap_or_default();
        Member { size: blob.expanded.unwrap_or(stored.size), rivals, ..stored }
    };
    let members = blobs.iter().enumerate().map(listed).collect();
    Ok(Opened::new(members, Kpack { bytes, body, table, area, blobs }))
}

impl Kpack<'_> {
    /// Puts the new ids and the twins into the table. Twins get the next ordinals.
    fn rename(&self, table: &mut Value, edits: &[Option<NewMember>]) {
        let ordinals: HashMap<_, _> =
            format::twins(edits).map(|twin| twin.0).zip(self.blobs.len()..).collect();
        let (mut retired, mut added) = (Vec::new(), Vec::new());
        for (_, targets) in value_of(table, "toc").into_iter().flat_map(pairs) {
            let Value::Map(targets) = targets else { continue };
            for place in 0..targets.len() {
                let (target, record) = targets[place].clone();
                let ordinal = record["ordinal"].as_u64().unwrap_or_default() as usize;
                let owner = self.blobs[ordinal].owner.as_ref().map(|owner| owner.1.as_str());
                let edit = edits[ordinal].as_ref().filter(|_| target.as_str() == owner);
                let is_free =
                    |id: &str, all: &[(Value, _)]| all.iter().all(|it| it.0.as_str() != Some(id));
                if let Some(id) =
                    edit.and_then(|it| it.id.as_deref()).filter(|id| is_free(id, targets))
                {
                    targets[place].0 = id.into();
                    note(&mut retired, target);
                    note(&mut added, id.into());
                }
                if let Some((id, twin)) =
                    edit.and_then(|it| it.twin.as_ref()).filter(|it| is_free(&it.0, targets))
                {
                    let (_, record) = targets.push_mut((id.as_str().into(), record));
                    set(record, "ordinal", ordinals[&ordinal]);
                    set(record, "original_size", twin.size as usize);
                    note(&mut added, id.as_str().into());
                }
            }
        }
        for (_, targets) in value_of(table, "toc").into_iter().flat_map(pairs) {
            pairs(targets).for_each(|(target, _)| retired.retain(|name| name != target));
        }
        if let Some(Value::Array(names)) = value_of(table, "gfx_arches") {
            names.retain(|name| !retired.contains(name));
            added.into_iter().for_each(|name| note(names, name));
        }
    }
}

fn note(list: &mut Vec<Value>, name: Value) {
    if !list.contains(&name) {
        list.push(name);
    }
}

impl Container for Kpack<'_> {
    fn expand(&self, index: usize, workspace: &Workspace) -> Result<Option<Content<'static>>> {
        let Some(blob) = self.area.as_ref().map(|_| &self.blobs[index]) else { return Ok(None) };
        let frame = &self.body[blob.range.clone()][FRAME_PREFIX..];
        let size = zstd_size(frame).or(blob.expanded);
        let size =
            size.ok_or_else(|| malformed("nothing tells the size of the compressed blob"))?;
        Ok(Some(workspace.expand(Codec::Zstd, frame, size)?.into()))
    }

    /// A compressed blob has its length before it.
    fn prepare(&self, new: Content<'static>, _: &Workspace) -> Result<Content<'static>> {
        if self.area.is_none() {
            return Ok(new);
        }
        let mut stored = Codec::Zstd.compress(&new.load(1)?, FRAME_PREFIX)?;
        let length = u32::try_from(stored.len() - FRAME_PREFIX)
            .map_err(|_| Error::TooLarge("the compressed blob would pass 4 GiB".into()))?;
        stored[..FRAME_PREFIX].copy_from_slice(&length.to_le_bytes());
        Ok(stored.into())
    }

    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let (Kpack { bytes, body, blobs, .. }, outputs) = (self, format::loaded(edits)?);
        let mut twins = Content::default();
        format::twins(edits).for_each(|(_, _, twin)| twins.append(twin.content.clone()));
        let (twins, end) = (twins.load(1)?, blobs.iter().map(|blob| blob.range.end).max());
        let end = end.unwrap_or(body.len());
        let new_blobs = || {
            let all = blobs.iter().zip(&outputs);
            let new = all.filter_map(|(blob, new)| Some((blob.range.clone(), new.as_deref()?)));
            new.chain([(end..end, &twins[..])])
        };
        let (splice, mut table) = (Overwrites::new(body, new_blobs(), 1), self.table.clone());
        each_entry(&mut table, |_, _, record| {
            let new = &edits[number(record, "ordinal")? as usize];
            new.iter().for_each(|new| set(record, "original_size", new.size as usize));
            Ok(())
        })?;
        self.rename(&mut table, edits);
        if let Some(area) = &self.area {
            set(&mut table, "zstd_size", splice.new_offset(area.end) - area.start);
        } else if let Some(Value::Array(records)) = value_of(&mut table, "blobs") {
            for ((record, blob), new) in records.iter_mut().zip(blobs).zip(edits) {
                set(record, "offset", splice.new_offset(blob.range.start));
                new.iter().for_each(|new| set(record, "size", new.size as usize));
            }
            let mut offset = splice.new_offset(end) - twins.len();
            for (model, _, twin) in format::twins(edits) {
                let record = records.push_mut(records[model].clone());
                set(record, "offset", offset);
                set(record, "size", twin.size as usize);
                offset += twin.size as usize;
            }
        }
        let mut encoded = Vec::new();
        rmpv::encode::write_value(&mut encoded, &table)
            .map_err(|e| Error::Internal(e.to_string()))?;
        let table = (body.len()..bytes.len(), &encoded[..]);
        let mut archive =
            Overwrites::new(bytes, new_blobs().chain([table]), 1).bytes(&workspace.buffers)?;
        fields::set(&mut archive, TABLE_OFFSET, splice.new_offset(body.len()));
        if let Some(area) = &self.area {
            let count = (blobs.len() + format::twins(edits).count()) as u32;
            archive[area.start..][..FRAME_PREFIX].copy_from_slice(&count.to_le_bytes());
        }
        Ok(archive.into())
    }
}
