//! A zip archive, such as a wheel. Its records are copied and not made anew, so that order, methods,
//! modes, times and extra fields stay. It gets 64-bit fields only if it needs them.

use crate::container::compression::{Method, crc32};
use crate::container::content::{Content, unreadable};
use crate::container::fields::{self, Fields};
use crate::container::format::{
    Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::workspace::Workspace;
use crate::error::{Error, Result, malformed};
use std::io;
use std::ops::Range;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(b"PK\x03\x04"),
    framing: None,
    is_file: true,
    open: Opener::Streamed(open),
};

const END_MAGIC: &[u8] = b"PK\x05\x06";
const END_SIZE: usize = 22;
const IS_ENCRYPTED: u8 = 1;
const HAS_DESCRIPTOR: u8 = 8;
const ZIP64_FIELD: u16 = 1;
const ZIP64_VERSION: u8 = 45;
const OUTSIDE: &str = "B0 code lies in a zip file, but in none of its entries; take it out first";

/// Where the fields of a header are. Both kinds have the same run of them, from `version` on.
struct HeaderLayout {
    size: usize,
    version: usize,
    /// The field for the offset of the local header. A comment's length comes with it.
    offset: Option<usize>,
}

const LOCAL: HeaderLayout = HeaderLayout { size: 30, version: 4, offset: None };
const CENTRAL: HeaderLayout = HeaderLayout { size: 46, version: 6, offset: Some(42) };
/// Distances from `version`.
const FLAGS: usize = 2;
const CRC: usize = 10;
const LENGTHS: usize = 22;

struct Zip<'a> {
    content: &'a Content<'a>,
    entries: Vec<ZipEntry>,
    directory: u64,
    comment: Range<u64>,
}

#[derive(Clone)]
struct ZipEntry {
    local: u64,
    central: u64,
    data: Range<u64>,
    /// `None` if it is stored.
    method: Option<Method>,
    size: u64,
    crc: u32,
}

struct Source<'a>(&'a Content<'a>);

impl rawzip::ReaderAt for Source<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset).map_err(io::Error::other)
    }
}

/// Whether `content` ends as an archive with entries and no comment does.
pub fn ends(content: &Content) -> Result<bool> {
    let end = content.peek(content.size().saturating_sub(END_SIZE as u64), END_SIZE)?;
    Ok(end.len() == END_SIZE
        && end.starts_with(END_MAGIC)
        && end[10..12] != [0, 0]
        && end.ends_with(&[0, 0]))
}

fn damaged(error: rawzip::Error) -> Error {
    unreadable("zip archive", io::Error::other(error))
}

fn open<'a>(content: &'a Content<'a>, workspace: &Workspace) -> Result<Opened<'a>> {
    // This holds a record with the longest name, extra field and comment.
    let mut buffer = vec![0; 1 << 18];
    let archive =
        rawzip::ZipLocator::new().locate_in_reader(Source(content), &mut buffer, content.size());
    let archive = archive.map_err(|(_, error)| damaged(error))?;
    let (mut members, mut entries) = (Vec::new(), Vec::new());
    let mut records = archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        let name = fields::path(record.file_path().as_ref());
        let entry =
            archive.get_entry(record.wayfinder()).map_err(|it| damaged(it).within(&name))?;
        let (start, end) = entry.compressed_data_range();
        let central = record.central_directory_offset();
        let mut header = header_at(content, central, &CENTRAL)?;
        let (role, method) = match Fields::new("zip archive", &header).number(10, 2)? {
            _ if header[CENTRAL.version + FLAGS] & IS_ENCRYPTED != 0 => {
                (Role::Unreadable("the entry is encrypted; unpack it first".into()), None)
            }
            0 => (Role::File, None),
            8 => (Role::File, Some(Method::Deflate)),
            12 => (Role::File, Some(Method::Bzip2)),
            93 => (Role::File, Some(Method::Zstd)),
            95 => (Role::File, Some(Method::Xz)),
            other => {
                (Role::Unreadable(format!("zip method {other} is unknown; unpack it first")), None)
            }
        };
        let (local, size) = (record.local_header_offset(), record.uncompressed_size_hint());
        let mut member = Member { size, ..Member::new(name, role, content.slice(start..end)) };
        if workspace.is_comparing {
            header[CENTRAL.version] = 0;
            header[CENTRAL.version + FLAGS] &= !HAS_DESCRIPTOR;
            member.attributes = patched(&header, &CENTRAL, 0, [0; 3])?;
        }
        members.push(member);
        entries.push(ZipEntry {
            local,
            central,
            data: start..end,
            method,
            size,
            crc: record.crc32(),
        });
        fields::require_few_files(members.len())?;
    }
    if entries.len() as u16 != archive.entries_hint() as u16 {
        return Err(malformed("the zip archive's directory lacks entries"));
    }
    // Entries that share bytes are how a small archive unpacks to terabytes.
    let directory = archive.directory_offset();
    let mut extents: Vec<_> = entries.iter().map(|entry| entry.local..entry.data.end).collect();
    extents.push(directory..archive.end_offset());
    let as_usize = |range: &Range<u64>| range.start as usize..range.end as usize;
    Fields::new("zip archive", &[]).require_disjoint(extents.iter().map(as_usize))?;
    if extents.iter().any(|extent| extent.start > directory) {
        return Err(malformed("an entry of the zip archive lies after its directory"));
    }
    let packed = entries.iter().filter(|entry| entry.method.is_some());
    workspace.require_room(packed.map(|entry| entry.size).fold(0, u64::saturating_add))?;
    members.extend(unlisted(content, extents));
    let comment = archive.comment().position()..archive.end_offset();
    Ok(Opened::new(members, Zip { content, entries, directory, comment }))
}

/// The bytes that no entry accounts for, such as a program that unpacks the rest.
fn unlisted<'a>(content: &Content<'a>, mut extents: Vec<Range<u64>>) -> Vec<Member<'a>> {
    const LARGEST_DESCRIPTOR: u64 = 24;
    extents.extend([0..0, content.size()..content.size()]);
    extents.sort_by_key(|extent| (extent.start, extent.end));
    let gaps = extents.windows(2).map(|pair| pair[0].end..pair[1].start);
    gaps.filter(|gap| gap.end > gap.start + LARGEST_DESCRIPTOR)
        .map(|gap| {
            Member::new("outside the entries", Role::File, content.slice(gap)).frozen(OUTSIDE)
        })
        .collect()
}

/// The header at `offset`, with its name, extra field and comment.
fn header_at(content: &Content, offset: u64, layout: &HeaderLayout) -> Result<Vec<u8>> {
    let fixed = content.peek(offset, layout.size)?;
    let lengths = (0..2 + usize::from(layout.offset.is_some())).map(|index| {
        Fields::new("zip header", &fixed).number(layout.version + LENGTHS + 2 * index, 2)
    });
    let size = layout.size as u64 + lengths.sum::<Result<u64>>()?;
    let header = content.peek(offset, size as usize)?;
    Fields::new("zip header", &header).range(0, size.max(layout.size as u64))?;
    Ok(header)
}

/// `header` with these values. The numbers are the size, the compressed size and the offset.
fn patched(header: &[u8], layout: &HeaderLayout, crc: u32, numbers: [u64; 3]) -> Result<Vec<u8>> {
    let (fields, lengths) = (Fields::new("zip header", header), layout.version + LENGTHS);
    let name = fields.range(layout.size as u64, fields.number(lengths, 2)?)?;
    let old_extra = fields.range(name.end as u64, fields.number(lengths + 2, 2)?)?;
    let (mut new, mut extra) = (header[..name.end].to_vec(), Vec::new());
    new[layout.version + CRC..][..4].copy_from_slice(&crc.to_le_bytes());

    let places =
        [layout.version + CRC + 8, layout.version + CRC + 4].into_iter().chain(layout.offset);
    let is_wide = places.clone().zip(numbers).any(|(_, number)| number >= u32::MAX.into());
    if is_wide {
        new[layout.version] = new[layout.version].max(ZIP64_VERSION);
        extra.extend(
            [ZIP64_FIELD, 8 * places.clone().count() as u16].map(u16::to_le_bytes).as_flattened(),
        );
    }
    for (place, number) in places.zip(numbers) {
        new[place..][..4]
            .copy_from_slice(&if is_wide { u32::MAX } else { number as u32 }.to_le_bytes());
        extra.extend(number.to_le_bytes().iter().filter(|_| is_wide));
    }
    let mut rest = &header[old_extra.clone()];
    while let [id_low, id_high, low, high, ..] = *rest
        && let Some((field, after)) =
            rest.split_at_checked(4 + usize::from(u16::from_le_bytes([low, high])))
    {
        extra.extend(if u16::from_le_bytes([id_low, id_high]) == ZIP64_FIELD {
            &[]
        } else {
            field
        });
        rest = after;
    }
    extra.extend(rest);
    let too_long = |_| Error::TooLarge("a zip header has no room for 64-bit sizes".into());
    new[lengths + 2..][..2]
        .copy_from_slice(&u16::try_from(extra.len()).map_err(too_long)?.to_le_bytes());
    Ok([&new, &extra, &header[old_extra.end..]].concat())
}

fn renamed(mut header: Vec<u8>, layout: &HeaderLayout, name: &str) -> Result<Vec<u8>> {
    let field = layout.version + LENGTHS;
    let old_length = Fields::new("zip header", &header).number(field, 2)? as usize;
    let too_long = |_| Error::TooLarge("a zip entry's new name is too long".into());
    header[field..][..2]
        .copy_from_slice(&u16::try_from(name.len()).map_err(too_long)?.to_le_bytes());
    header.splice(layout.size..layout.size + old_length, name.bytes());
    Ok(header)
}

/// The records that close an archive whose directory lies at `directory`.
fn end_records(count: u64, directory: Range<u64>, comment_size: u64) -> Vec<u8> {
    let (mut records, size) = (Vec::new(), directory.end - directory.start);
    let mut put = |magic: &[u8], numbers: &[(u64, usize)]| {
        records.extend(magic);
        for &(number, width) in numbers {
            records.extend(&number.min(u64::MAX >> (64 - 8 * width)).to_le_bytes()[..width]);
        }
    };
    if count >= u16::MAX.into() || directory.end >= u32::MAX.into() {
        let version = (ZIP64_VERSION.into(), 2);
        let disks = (0, 8);
        put(
            b"PK\x06\x06",
            &[
                (44, 8),
                version,
                version,
                disks,
                (count, 8),
                (count, 8),
                (size, 8),
                (directory.start, 8),
            ],
        );
        put(b"PK\x06\x07", &[(0, 4), (directory.end, 8), (1, 4)]);
    }
    put(
        END_MAGIC,
        &[(0, 4), (count, 2), (count, 2), (size, 4), (directory.start, 4), (comment_size, 2)],
    );
    records
}

impl Zip<'_> {
    /// The header, as it must be for `entry`, which is `edit` if that is given.
    fn header(
        &self,
        offset: u64,
        layout: &HeaderLayout,
        entry: &ZipEntry,
        edit: Option<&NewMember>,
    ) -> Result<Vec<u8>> {
        let mut header = header_at(self.content, offset, layout)?;
        if let Some(edit) = edit {
            header[layout.version + FLAGS] &= !HAS_DESCRIPTOR;
            edit.rename(&mut header[layout.size..]);
        }
        patched(
            &header,
            layout,
            entry.crc,
            [entry.size, entry.data.end - entry.data.start, entry.local],
        )
    }

    /// Where the entry ends, with the descriptor that may follow its data.
    fn end_of(&self, entry: &ZipEntry, next: u64) -> Result<u64> {
        let flags = header_at(self.content, entry.local, &LOCAL)?[LOCAL.version + FLAGS];
        let is_only_descriptor = flags & HAS_DESCRIPTOR != 0 && next - entry.data.end <= 24;
        Ok(if is_only_descriptor { next } else { entry.data.end })
    }
}

impl Container for Zip<'_> {
    fn expand(&self, index: usize, workspace: &Workspace) -> Result<Option<Content<'static>>> {
        let Some(entry) = self.entries.get(index) else { return Ok(None) };
        let stored = self.content.slice(entry.data.clone());
        // Some writers give an empty entry a method, but no stream.
        let method = entry.method.filter(|_| stored.size() != 0);
        let plain = method.map(|it| it.unpack(&stored, Some(entry.size), workspace)).transpose()?;
        let content = plain.as_ref().unwrap_or(&stored);
        if content.size() != entry.size || crc32(content)? != entry.crc {
            return Err(malformed("the entry's checksum or size is not that of its bytes"));
        }
        Ok(plain)
    }

    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        jobs: usize,
    ) -> Result<Content<'static>> {
        let (mut order, mut twins) = (Vec::from_iter(0..self.entries.len()), Vec::new());
        order.sort_by_key(|&index| self.entries[index].local);
        let (mut new, mut copied, mut moved) = (Content::default(), 0, self.entries.clone());
        for (rank, &index) in order.iter().enumerate() {
            let (old, entry) = (&self.entries[index], &mut moved[index]);
            entry.local = new.size() + (old.local - copied);
            let Some(edit) = &edits[index] else { continue };
            let stored = match old.method {
                Some(method) => {
                    let old_stream = self.content.slice(old.data.clone());
                    workspace.set_aside(&method.pack(&edit.content, &old_stream, jobs)?)?
                }
                None => edit.content.clone(),
            };
            (entry.size, entry.crc, entry.data) =
                (edit.size, crc32(&edit.content)?, 0..stored.size());
            new.append(self.content.slice(copied..old.local));
            new.append(self.header(old.local, &LOCAL, entry, Some(edit))?);
            new.append(stored.clone());
            if let Some((path, _)) = &edit.twin {
                let twin = ZipEntry { local: new.size(), ..entry.clone() };
                new.append(renamed(
                    self.header(old.local, &LOCAL, &twin, Some(edit))?,
                    &LOCAL,
                    path,
                )?);
                new.append(stored);
                twins.push(renamed(
                    self.header(old.central, &CENTRAL, &twin, Some(edit))?,
                    &CENTRAL,
                    path,
                )?);
            }
            let next = order.get(rank + 1).map_or(self.directory, |&next| self.entries[next].local);
            copied = self.end_of(old, next)?;
        }
        new.append(self.content.slice(copied..self.directory));
        let mut tail = Vec::new();
        for (entry, edit) in moved.iter().zip(edits) {
            tail.extend(self.header(entry.central, &CENTRAL, entry, edit.as_ref())?);
        }
        tail.extend(twins.concat());
        let directory = new.size()..new.size() + tail.len() as u64;
        tail.extend(end_records(
            (moved.len() + twins.len()) as u64,
            directory,
            self.comment.end - self.comment.start,
        ));
        new.append(tail);
        new.append(self.content.slice(self.comment.start..self.content.size()));
        new.to_static()
    }
}
