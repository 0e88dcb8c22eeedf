//! LLVM's offload binary: a header, entries, their string maps, and an image for each.

use crate::container::content::{Content, Store};
use crate::container::fields::{self, Fields};
use crate::container::format::{
    self, Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::splice::Overwrites;
use crate::container::workspace::{Framing, Workspace};
use crate::error::{Error, Result, malformed};
use crate::pipeline::Buffer;
use std::ops::Range;
use std::sync::Arc;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(MAGIC),
    framing: Some(Framing { magic: MAGIC, noun: "binary", alignment: ALIGNMENT, measure, ids }),
    is_file: false,
    open: Opener::Loaded(open),
};

const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const ALIGNMENT: usize = 8;
const NAME: &str = "offload binary";
const HEADER_SIZE: usize = 32;
const TOTAL_SIZE: usize = 8;
const ENTRIES: usize = 16;
const ENTRY_SIZE: usize = 40;
/// The offsets of fields in an entry.
const STRINGS: usize = 8;
const IMAGE: usize = 24;

struct OffloadEntry {
    record: usize,
    /// The triple and the processor.
    name: String,
    /// The string records of those two.
    id_records: [Option<usize>; 2],
    image: Range<usize>,
}

struct OffloadBinary<'a> {
    fields: Fields<'a>,
    entries: Vec<OffloadEntry>,
    /// The place of every field that holds an offset.
    offsets: Vec<usize>,
}

fn measure(bytes: &[u8]) -> Result<(usize, u64)> {
    size(bytes).map(|size| (size, size as u64))
}

fn ids(bytes: &[u8]) -> Vec<String> {
    let entries = size(bytes).and_then(|_| entries(Fields::new(NAME, bytes)));
    entries.unwrap_or_default().0.into_iter().map(|entry| entry.name).collect()
}

fn size(bytes: &[u8]) -> Result<usize> {
    let fields = Fields::new(NAME, bytes);
    match (fields.number(4, 4)?, fields.number(TOTAL_SIZE, 8)?) {
        (1 | 2, size) if size < HEADER_SIZE as u64 => {
            Err(malformed("the offload binary is shorter than its header"))
        }
        (1 | 2, size) => Ok(fields.range(0, size)?.end),
        (version, _) => Err(Error::WrongInput(format!(
            "the offload binary has version {version}; only 1 and 2 are known"
        ))),
    }
}

/// The entries, and the place of every field that holds an offset.
fn entries(fields: Fields) -> Result<(Vec<OffloadEntry>, Vec<usize>)> {
    let (count, string_size) = match fields.number(4, 4)? {
        1 => (1, 16),
        _ => (fields.count(fields.number(ENTRIES + 8, 8)?)?, 24),
    };
    let table = fields.range(fields.number(ENTRIES, 8)?, (count * ENTRY_SIZE) as u64)?;
    let (mut entries, mut offsets) = (Vec::new(), vec![ENTRIES]);
    let mut extents = vec![0..HEADER_SIZE, table.clone()];
    let mut all_strings = 0;
    for record in table.step_by(ENTRY_SIZE) {
        let count = fields.count(fields.number(record + STRINGS + 8, 8)?)?;
        all_strings = fields.count((all_strings + count) as u64)?;
        let strings = fields.number(record + STRINGS, 8)?;
        let strings = fields.range(strings, (count * string_size) as u64)?;
        let (mut triple, mut arch) = (String::new(), String::new());
        let mut id_records = [None; 2];
        for pair in strings.clone().step_by(string_size) {
            let (key, value) = (text(fields, pair)?, text(fields, pair + 8)?);
            match key.as_str() {
                "triple" => (triple, id_records[0]) = (value, Some(pair)),
                "arch" => (arch, id_records[1]) = (value, Some(pair)),
                _ => {}
            }
            offsets.extend([pair, pair + 8]);
        }
        let image = fields.range_at(record + IMAGE)?;
        offsets.extend([record + STRINGS, record + IMAGE]);
        extents.extend([strings, image.clone()]);
        entries.push(OffloadEntry { record, name: format!("{triple}--{arch}"), id_records, image });
    }
    fields.require_disjoint(extents.into_iter())?;
    Ok((entries, offsets))
}

/// The start of the string whose offset stands at `field`.
fn text(fields: Fields, field: usize) -> Result<String> {
    const ENOUGH: usize = 128;
    let rest = &fields.bytes[fields.range(fields.number(field, 8)?, 0)?.start..];
    let size = rest.iter().take(ENOUGH).take_while(|&&byte| byte != 0).count();
    Ok(fields::name(&rest[..size]))
}

fn open<'a>(bytes: &'a [u8], _: &Workspace) -> Result<Opened<'a>> {
    let fields = Fields::new(NAME, &bytes[..size(bytes)?]);
    let (entries, offsets) = entries(fields)?;
    let rivals: Arc<[_]> = entries.iter().map(|entry| entry.name.clone()).collect();
    let member = |OffloadEntry { name, image, .. }: &OffloadEntry| Member {
        rivals: rivals.clone(),
        ..Member::new(name, Role::Entry(name.clone()), &bytes[image.clone()])
    };
    Ok(Opened::new(
        entries.iter().map(member).collect(),
        OffloadBinary { fields, entries, offsets },
    ))
}

impl OffloadBinary<'_> {
    /// The binary with these images and ids, which are given for each entry.
    fn with(
        &self,
        images: &[Option<&[u8]>],
        ids: &[Option<&str>],
        workspace: &Workspace,
    ) -> Result<Content<'static>> {
        let (old, all) = (self.fields.bytes, || self.entries.iter().zip(images));
        // New strings go at the end. Each is noted with its record, and its place among them.
        let (mut strings, mut records) = (Vec::new(), Vec::new());
        for (entry, id) in self.entries.iter().zip(ids) {
            let Some((triple, arch)) = id.and_then(|id| id.rsplit_once("--")) else { continue };
            for (record, text) in entry.id_records.iter().zip([triple, arch]) {
                records.extend(record.map(|record| (record, strings.len(), text.len())));
                strings.extend(text.bytes().chain([0]));
            }
        }
        strings.resize(strings.len().next_multiple_of(ALIGNMENT), 0);
        let new = all().filter_map(|(entry, new)| Some((entry.image.clone(), (*new)?)));
        let splice = Overwrites::new(old, new, ALIGNMENT);
        let mut binary = Content::from(splice.bytes(&workspace.buffers)?);
        let first_string = (binary.size() as usize).next_multiple_of(ALIGNMENT);
        binary.push(Store::Zeros, binary.size()..first_string as u64);
        binary.append(strings);
        let mut binary = binary.into_buffer()?;

        let size = binary.len();
        fields::set(&mut binary, TOTAL_SIZE, size);
        for &field in &self.offsets {
            let offset = splice.new_offset(self.fields.number(field, 8)? as usize);
            fields::set(&mut binary, splice.new_offset(field), offset);
        }
        for (entry, new) in all() {
            let size = new.map_or(entry.image.len(), <[u8]>::len);
            fields::set(&mut binary, splice.new_offset(entry.record + IMAGE + 8), size);
        }
        for (record, place, length) in records {
            fields::set(&mut binary, splice.new_offset(record + 8), first_string + place);
            if self.has_table() {
                fields::set(&mut binary, splice.new_offset(record + 16), length);
            }
        }
        Ok(binary.into())
    }

    /// Version 1 has one entry, and no sizes for its strings.
    fn has_table(&self) -> bool {
        self.fields.number(4, 4).is_ok_and(|version| version != 1)
    }

    /// A binary of its own for the twin of an entry, since version 1 has no room for a second.
    fn twin(
        &self,
        index: usize,
        id: &str,
        twin: &NewMember,
        workspace: &Workspace,
    ) -> Result<Buffer> {
        let (image, count) = (twin.content.load(1)?, self.entries.len());
        let (mut images, mut ids) = (vec![Some(&[][..]); count], vec![None; count]);
        (images[index], ids[index]) = (Some(&image[..]), Some(id));
        let mut binary = self.with(&images, &ids, workspace)?.into_buffer()?;
        if self.has_table() {
            let first = Fields::new(NAME, &binary).number(ENTRIES, 8)? as usize;
            fields::set(&mut binary, ENTRIES, first + index * ENTRY_SIZE);
            fields::set(&mut binary, ENTRIES + 8, 1);
        }
        Ok(binary)
    }
}

impl Container for OffloadBinary<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let images: Vec<_> = outputs.iter().map(Option::as_deref).collect();
        let ids: Vec<_> = edits.iter().map(|edit| edit.as_ref()?.id.as_deref()).collect();
        let mut row = self.with(&images, &ids, workspace)?;
        for (index, id, twin) in format::twins(edits) {
            row.append(self.twin(index, id, twin, workspace)?);
        }
        Ok(row)
    }
}
