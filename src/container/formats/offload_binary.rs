//! LLVM's offload binary: a header, entries, their string maps, and an image for each.

use crate::container::content::Content;
use crate::container::fields::{self, Fields};
use crate::container::format::{self, Container, Edit, Format, Member, Open, Opened, Role};
use crate::container::splice::Splice;
use crate::container::workspace::{Framing, Workspace};
use crate::error::{Error, Result, malformed};
use std::ops::Range;

pub const FORMAT: Format = Format {
    recognises: |start| start.starts_with(MAGIC),
    framing: Some(Framing { magic: MAGIC, noun: "binary", alignment: ALIGNMENT, measure }),
    is_file: false,
    open: Open::Loaded(open),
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

struct Entry {
    record: usize,
    /// The triple and the processor.
    name: String,
    image: Range<usize>,
}

struct OffloadBinary<'a> {
    fields: Fields<'a>,
    entries: Vec<Entry>,
    /// The place of every field that holds an offset.
    offsets: Vec<usize>,
}

fn measure(bytes: &[u8]) -> Result<(usize, u64)> {
    size(bytes).map(|size| (size, size as u64))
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
fn entries(fields: Fields) -> Result<(Vec<Entry>, Vec<usize>)> {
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
        for pair in strings.clone().step_by(string_size) {
            let (key, value) = (text(fields, pair)?, text(fields, pair + 8)?);
            match key.as_str() {
                "triple" => triple = value,
                "arch" => arch = value,
                _ => {}
            }
            offsets.extend([pair, pair + 8]);
        }
        let image = fields.range_at(record + IMAGE)?;
        offsets.extend([record + STRINGS, record + IMAGE]);
        extents.extend([strings, image.clone()]);
        entries.push(Entry { record, name: format!("{triple}--{arch}"), image });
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
    let member = |Entry { name, image, .. }: &Entry| {
        Member::new(name, Role::Entry(name.clone()), &bytes[image.clone()])
    };
    Ok(Opened::new(
        entries.iter().map(member).collect(),
        OffloadBinary { fields, entries, offsets },
    ))
}

impl Container for OffloadBinary<'_> {
    fn rebuild(
        &self,
        edits: &[Option<Edit>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let all = || self.entries.iter().zip(&outputs);
        let new = all().filter_map(|(entry, new)| Some((entry.image.clone(), new.as_deref()?)));
        let splice = Splice::new(self.fields.bytes, new, ALIGNMENT);
        let mut binary = splice.bytes(&workspace.buffers)?;
        let size = binary.len();
        fields::set(&mut binary, TOTAL_SIZE, size);
        for &field in &self.offsets {
            let offset = splice.new_offset(self.fields.number(field, 8)? as usize);
            fields::set(&mut binary, splice.new_offset(field), offset);
        }
        for (entry, new) in all() {
            let size = new.as_ref().map_or(entry.image.len(), |new| new.len());
            fields::set(&mut binary, splice.new_offset(entry.record + IMAGE + 8), size);
        }
        Ok(binary.into())
    }
}
