//! ROCm's kpack archive: a header, blobs, and a MessagePack table of contents at the end.
//! The table is changed as a tree, so that keys which we do not know survive.

use super::codec::{Codec, zstd_size};
use super::fields::{self, Fields};
use super::splice::Splice;
use super::walk::{Found, Walk};
use crate::error::{Error, Result, malformed};
use crate::pipeline::Buffer;
use rmpv::Value;
use std::ops::Range;

const TABLE_OFFSET: usize = 8;
const HEADER_SIZE: usize = 16;
/// A tree takes some forty times the room of its encoding. An entry has about 100 bytes.
const MAX_TABLE_SIZE: usize = 16 << 20;
/// The reader counts two levels for each map.
const MAX_DEPTH: usize = 64;
const FRAME_PREFIX: usize = 4;

#[derive(Default)]
struct Blob {
    /// With the length that stands before a compressed one.
    range: Range<usize>,
    /// The first binary and processor that the table lists it for.
    owner: Option<(String, String)>,
    expanded: Option<u64>,
}

/// Reads one MessagePack value, within the limits.
pub fn message(bytes: &[u8], what: &str) -> Result<Value> {
    let mut allowed = &bytes[..bytes.len().min(MAX_TABLE_SIZE)];
    rmpv::decode::read_value_with_max_depth(&mut allowed, MAX_DEPTH).map_err(|error| {
        if allowed.is_empty() && bytes.len() > MAX_TABLE_SIZE {
            return Error::TooLarge(format!("{what} passes the limit of 16 MiB"));
        }
        malformed(format!("{what} cannot be read: {error}"))
    })
}

fn number(map: &Value, key: &str) -> Result<u64> {
    map[key].as_u64().ok_or_else(|| malformed(format!("the kpack table lacks the number `{key}`")))
}

fn members(map: &mut Value) -> impl Iterator<Item = &mut (Value, Value)> {
    if let Value::Map(members) = map { members.iter_mut() } else { [].iter_mut() }
}

fn member<'v>(map: &'v mut Value, key: &str) -> Option<&'v mut Value> {
    members(map).find(|member| member.0.as_str() == Some(key)).map(|member| &mut member.1)
}

fn set(map: &mut Value, key: &str, number: usize) {
    member(map, key).into_iter().for_each(|value| *value = number.into());
}

/// Calls `each` with the binary, the processor and the record of every entry.
fn each_entry(
    table: &mut Value,
    mut each: impl FnMut(&Value, &Value, &mut Value) -> Result<()>,
) -> Result<()> {
    for (binary, targets) in member(table, "toc").into_iter().flat_map(members) {
        members(targets).try_for_each(|(target, record)| each(binary, target, record))?;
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

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let fields = Fields::new("kpack archive", bytes);
    let unknown = |what| Err(Error::WrongInput(format!("the kpack archive has {what}")));
    let version = fields.number(4, 4)?;
    if version != 1 {
        return unknown(format!("version {version}; only 1 is known"));
    }
    let (body, table) = bytes.split_at(fields.range(0, fields.number(TABLE_OFFSET, 8)?)?.end);
    let (fields, mut table) =
        (Fields::new("kpack archive", body), message(table, "the kpack table")?);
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
    each_entry(&mut table, |binary, target, record| {
        let name = |key: &Value| fields::name(key.as_slice().unwrap_or_default());
        let blob = blobs.get_mut(number(record, "ordinal")? as usize);
        let blob = blob.ok_or_else(|| malformed("the kpack table names a blob that is missing"))?;
        blob.owner.get_or_insert_with(|| (name(binary), name(target)));
        blob.expanded = blob.expanded.or(record["original_size"].as_u64());
        Ok(())
    })?;
    let blobs: Vec<_> = blobs.into_iter().enumerate().collect();
    let outputs = walk.each(
        &blobs,
        |(_, blob)| blob.expanded.unwrap_or(blob.range.len() as u64),
        found,
        |walk, (ordinal, blob), found| {
            let unlisted = (format!("blob {ordinal}"), "unlisted".into());
            let (binary, target) = blob.owner.as_ref().unwrap_or(&unlisted);
            walk.within(&format!("{binary} ({target})"), |walk| {
                let (walk, stored) = (walk.labelled(target), &body[blob.range.clone()]);
                match area {
                    Some(_) => visit_frame(&walk, &stored[FRAME_PREFIX..], blob.expanded, found),
                    None => Ok(walk.visit(stored, found)?.map(|new| (new.len(), new))),
                }
            })
        },
    )?;

    let edits = || {
        let all = blobs.iter().zip(&outputs);
        all.filter_map(|((_, blob), new)| Some((blob.range.clone(), &*new.as_ref()?.1)))
    };
    let Some(splice) = Splice::new(body, edits(), 1) else { return Ok(None) };
    each_entry(&mut table, |_, _, record| {
        let new = &outputs[number(record, "ordinal")? as usize];
        new.iter().for_each(|(expanded, _)| set(record, "original_size", *expanded));
        Ok(())
    })?;
    if let Some(area) = area {
        set(&mut table, "zstd_size", splice.new_offset(area.end) - area.start);
    } else if let Some(Value::Array(records)) = member(&mut table, "blobs") {
        for ((record, (_, blob)), new) in records.iter_mut().zip(&blobs).zip(&outputs) {
            set(record, "offset", splice.new_offset(blob.range.start));
            new.iter().for_each(|(size, _)| set(record, "size", *size));
        }
    }
    let mut encoded = Vec::new();
    rmpv::encode::write_value(&mut encoded, &table).map_err(|e| Error::Internal(e.to_string()))?;
    let table = (body.len()..bytes.len(), &encoded[..]);
    let whole = Splice::new(bytes, edits().chain([table]), 1);
    let mut archive = whole.map(|whole| whole.bytes(walk.buffers)).transpose()?;
    let table_offset = splice.new_offset(body.len());
    archive.iter_mut().for_each(|archive| fields::set(archive, TABLE_OFFSET, table_offset));
    Ok(archive)
}

/// The new payload's size, and the new frame with its length before it.
fn visit_frame(
    walk: &Walk,
    frame: &[u8],
    declared: Option<u64>,
    found: &mut Found,
) -> Result<Option<(usize, Buffer)>> {
    let size = zstd_size(frame).or(declared);
    let size = size.ok_or_else(|| malformed("nothing tells the size of the compressed blob"))?;
    let Some(new) = walk.visit(&walk.expand(Codec::Zstd, frame, size)?, found)? else {
        return Ok(None);
    };
    let mut stored = Codec::Zstd.compress(&new, FRAME_PREFIX)?;
    let length = u32::try_from(stored.len() - FRAME_PREFIX)
        .map_err(|_| Error::TooLarge("the compressed blob would pass 4 GiB".into()))?;
    stored[..FRAME_PREFIX].copy_from_slice(&length.to_le_bytes());
    Ok(Some((new.len(), Buffer::Heap(stored))))
}
