//! A tar file. Its headers are copied, not made anew, so that only the sizes of new members change.

use crate::container::content::{Content, Store, unreadable};
use crate::container::fields;
use crate::container::format::{
    Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::workspace::Workspace;
use crate::error::{Error, Result, malformed};
use std::io;
use std::ops::Range;
use tar::{EntryType, Header};

pub const FORMAT: ContainerFormat =
    ContainerFormat { recognises, framing: None, is_file: true, open: Opener::Streamed(open) };

const BLOCK: usize = 512;
const CHECKSUM: Range<usize> = 148..156;
/// For the long names and extended headers of one member.
const MAX_HEADERS: u64 = 16 << 20;
const SPARSE: &str = "B0 code lies in a sparse member; unpack the tar file, and rewrite that";

struct Tarball<'a> {
    content: &'a Content<'a>,
    entries: Vec<TarEntry>,
}

struct TarEntry {
    name: String,
    /// Long names and extended headers, and last its own.
    headers: Range<u64>,
    /// With its padding.
    end: u64,
}

/// The oldest format has no magic, but each has a checksum.
fn recognises(start: &[u8]) -> bool {
    let Some(block) = start.get(..BLOCK) else { return false };
    let mut header = Header::from_byte_slice(block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    let has_magic = block[257..].starts_with(b"ustar\0") || block[257..].starts_with(b"ustar  \0");
    has_magic || stated.is_some() && stated == header.cksum().ok()
}

fn open<'a>(content: &'a Content<'a>, workspace: &Workspace) -> Result<Opened<'a>> {
    let (mut members, mut entries) = (Vec::new(), Vec::<TarEntry>::new());
    let mut archive = tar::Archive::new(content.unbuffered_reader());
    let place = |members: &[Member]| match members.last() {
        Some(last) => format!("after {}", last.name),
        None => String::new(),
    };
    let listed = archive.entries_with_seek().map_err(|error| unreadable("tar file", error))?;
    for entry in listed {
        let start = entries.last().map_or(0, |last| last.end);
        let read = entry.and_then(|mut entry| read_entry(content, &mut entry, start));
        let (mut member, entry) =
            read.map_err(|error| unreadable("tar file", error).within(&place(&members)))?;
        if member.content.size() < member.size {
            return Err(malformed("the tar file ends inside this member").within(&member.name));
        }
        if workspace.is_comparing {
            member.attributes = with_size(headers(content, &entry)?, 0)?;
            let own = member.attributes.len() - BLOCK;
            member.attributes[own..][CHECKSUM].fill(0);
        }
        members.push(member);
        entries.push(entry);
        fields::require_few_files(members.len())?;
    }
    // What follows the end is ignored by `tar`, unless it is told that files were joined.
    let end = entries.last().map_or(0, |last| last.end);
    if let Some(start) = first_filled_block(content, end)? {
        let rest = content.slice(start..content.size());
        members.push(Member::new("after the end", Role::File, rest));
        entries.push(TarEntry { name: String::new(), headers: start..start, end: content.size() });
    }
    Ok(Opened::new(members, Tarball { content, entries }))
}

fn read_entry<'a>(
    content: &Content<'a>,
    entry: &mut tar::Entry<impl io::Read>,
    start: u64,
) -> io::Result<(Member<'a>, TarEntry)> {
    let (kind, own) = (entry.header().entry_type(), entry.raw_header_position());
    let (mut data, mut size) = (own + BLOCK as u64, entry.size());
    let mut is_sparse = kind.is_gnu_sparse();
    if is_sparse {
        const CONTINUES: u64 = 504;
        size = entry.header().entry_size()?;
        let mut has_map = entry.header().as_gnu().is_some_and(|header| header.is_extended());
        while has_map {
            has_map = content.peek(data + CONTINUES, 1).map_err(io::Error::other)? == [1];
            data += BLOCK as u64;
        }
    } else if !kind.is_pax_global_extensions() && !kind.is_pax_local_extensions() {
        let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
        is_sparse = records.any(|record| record.key_bytes().starts_with(b"GNU.sparse."));
    }
    let end = size.checked_next_multiple_of(BLOCK as u64).and_then(|size| size.checked_add(data));
    let end = end.ok_or(io::ErrorKind::InvalidData)?;
    let (name, stored) = (fields::path(&entry.path_bytes()), content.slice(data..data + size));
    // Unpacking makes a plain file of any kind that it does not know.
    let role = if size == 0 || kind.is_pax_global_extensions() { Role::Fixed } else { Role::File };
    let link =
        entry.link_name_bytes().map(|target| fields::path(&target)).map(|target| match kind {
            EntryType::Link => format!("/{target}"),
            _ => target,
        });
    let frozen = is_sparse.then_some(SPARSE);
    let member = Member { size, link, frozen, ..Member::new(&name, role, stored) };
    Ok((member, TarEntry { name, headers: start..own + BLOCK as u64, end }))
}

fn first_filled_block(content: &Content, from: u64) -> Result<Option<u64>> {
    const STEP: usize = 128 * BLOCK;
    let rest = content.slice(from..content.size());
    for offset in rest.filled_ranges().flat_map(|range| range.step_by(STEP)) {
        if let Some(index) = rest.peek(offset, STEP)?.iter().position(|&byte| byte != 0) {
            return Ok(Some((from + offset + index as u64) / BLOCK as u64 * BLOCK as u64));
        }
    }
    Ok(None)
}

fn headers(content: &Content, entry: &TarEntry) -> Result<Vec<u8>> {
    let size = entry.headers.end - entry.headers.start;
    if size > MAX_HEADERS {
        return Err(Error::TooLarge("a member's headers pass the limit of 16 MiB".into()));
    }
    content.peek(entry.headers.start, size as usize)
}

/// The headers for a member of this size, with right checksums.
fn with_size(headers: Vec<u8>, size: u64) -> Result<Vec<u8>> {
    edit_headers(&headers, |header, body| match body {
        None => header.set_size(size),
        // The header's own field can hold any size.
        Some(body) if header.entry_type().is_pax_local_extensions() => *body = without_size(body),
        Some(_) => {}
    })
}

/// Calls `edit` with each header and its body. The last header is the member's own, and has none.
fn edit_headers(
    mut rest: &[u8],
    edit: impl Fn(&mut Header, Option<&mut Vec<u8>>),
) -> Result<Vec<u8>> {
    let mut new = Vec::new();
    while let Some((block, after)) = rest.split_at_checked(BLOCK) {
        let (mut header, mut body) = (Header::from_byte_slice(block).clone(), Vec::new());
        rest = after;
        if after.is_empty() {
            edit(&mut header, None);
        } else {
            let size = header.entry_size().map_err(|error| unreadable("tar file", error))? as usize;
            body.extend(after.get(..size).ok_or_else(|| malformed("a tar header is cut short"))?);
            rest = after.get(size.next_multiple_of(BLOCK)..).unwrap_or_default();
            edit(&mut header, Some(&mut body));
            if body.len() != size {
                header.set_size(body.len() as u64);
            }
        }
        header.set_cksum();
        new.extend(header.as_bytes().iter().chain(&body));
        new.resize(new.len().next_multiple_of(BLOCK), 0);
    }
    Ok(new)
}

/// Each record is its own length in decimal, a space, a key, `=`, a value and a line end.
fn without_size(mut records: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some(digits) = records.iter().position(|&byte| byte == b' ')
        && let Some(length) = str::from_utf8(&records[..digits]).ok().and_then(|it| it.parse().ok())
        && let Some((record, rest)) = records.split_at_checked(length).filter(|_| length > digits)
    {
        kept.extend(if record[digits..].starts_with(b" size=") { &[] } else { record });
        records = rest;
    }
    kept.extend(records);
    kept
}

/// The headers that give the member called `target`, whose own header is `model`, a second name.
fn hard_link(target: &str, model: &Header, path: &str) -> io::Result<Vec<u8>> {
    let (mut header, mut builder) = (Header::new_gnu(), tar::Builder::new(Vec::new()));
    let (old, new) = (model.as_old(), header.as_old_mut());
    (new.mode, new.uid, new.gid, new.mtime) = (old.mode, old.uid, old.gid, old.mtime);
    header.set_entry_type(EntryType::Link);
    header.set_size(0);
    builder.append_link(&mut header, path.trim_start_matches('/'), target)?;
    Ok(builder.get_ref().clone())
}

impl Container for Tarball<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        _: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let (mut new, mut copied) = (Content::default(), 0);
        for (entry, edit) in self.entries.iter().zip(edits) {
            let Some(edit) = edit else { continue };
            let mut headers = with_size(headers(self.content, entry)?, edit.size)?;
            if edit.renamed.is_some() {
                headers = edit_headers(&headers, |header, body| {
                    edit.rename(header.as_mut_bytes());
                    body.into_iter().for_each(|body| edit.rename(body));
                })?;
            }
            let own = headers.last_chunk::<BLOCK>().copied();
            new.append(self.content.slice(copied..entry.headers.start));
            new.append(headers);
            new.append(edit.content.clone());
            new.push(Store::Zeros, edit.size..edit.size.next_multiple_of(BLOCK as u64));
            if let (Some((path, _)), Some(own)) = (&edit.twin, &own) {
                let own = Header::from_byte_slice(own);
                new.append(
                    hard_link(&entry.name, own, path).map_err(|it| unreadable("tar file", it))?,
                );
            }
            copied = entry.end;
        }
        new.append(self.content.slice(copied..self.content.size()));
        new.to_static()
    }
}
