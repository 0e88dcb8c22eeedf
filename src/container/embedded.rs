//! GPU code that a file holds as plain data: an array, for one. Its users know its size in ways that
//! we cannot see, so it cannot be changed. It is still looked for, since the file must not be
//! called safe without that.

use super::format::{BUNDLE_MAGIC, COMPRESSED_MAGIC, Format, OFFLOAD_MAGIC};
use super::sequence::Member;
use super::walk::{Found, Label, Walk};
use super::{fields, payload};
use crate::elf::{Header, LE, Section};
use crate::error::{Error, Result};
use crate::report::SkippedKind;
use memchr::memmem::Finder;
use object::pod;
use std::ops::Range;

/// With the OS ABI of HSA.
const CODE_OBJECT_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";
/// All the magics are looked for in this much while it is in the cache.
const BLOCK: usize = 128 << 10;
/// Real programs hold a few, as constants. Each may cost as much as the file is long.
const MAX_FALSE_MAGICS: usize = 4096;

/// `known` is in order, and has been visited.
pub fn scan(walk: &Walk, bytes: &[u8], known: &[Range<usize>], found: &mut Found) -> Result<()> {
    let finders =
        [CODE_OBJECT_MAGIC, BUNDLE_MAGIC, COMPRESSED_MAGIC, OFFLOAD_MAGIC].map(Finder::new);
    let (mut done, mut misses) = (0, 0);
    for block in (0..bytes.len()).step_by(BLOCK) {
        let text = &bytes[block..bytes.len().min(block + BLOCK + BUNDLE_MAGIC.len())];
        let hits = finders.iter().flat_map(|finder| finder.find_iter(text));
        let mut hits: Vec<_> = hits.filter(|&hit| hit < BLOCK).map(|hit| block + hit).collect();
        hits.sort_unstable();
        for start in hits {
            let next_known = known.get(known.partition_point(|range| range.end <= start));
            if start < done || next_known.is_some_and(|range| range.contains(&start)) {
                continue;
            }
            let name = format!("data at offset {start:#x}");
            match walk.within(&name, |walk| visit(walk, &bytes[start..], found))? {
                Some(size) => done = start + size,
                None => misses += 1,
            }
            if misses > MAX_FALSE_MAGICS {
                let message = format!("over {MAX_FALSE_MAGICS} places only look like GPU code");
                return Err(Error::TooLarge(message));
            }
        }
    }
    Ok(())
}

/// The size of what `bytes` start with, or `None` if its magic is there by chance.
fn visit(mut walk: Walk, bytes: &[u8], found: &mut Found) -> Result<Option<usize>> {
    walk.is_frozen = true;
    let size = match Format::of(bytes) {
        Format::CodeObject => code_object_size(bytes),
        Format::Bundle if bytes[BUNDLE_MAGIC.len()..].starts_with(b"hip") => {
            return Ok(Some(section_name(walk, bytes, found)));
        }
        _ => Member::at(bytes, 0).ok().filter(|it| it.is_known).map(|member| member.range.end),
    };
    let Some(size) = size else { return Ok(None) };
    match walk.visit(&bytes[..size], found) {
        Err(Error::Malformed(why) | Error::WrongInput(why)) => {
            walk.skip(SkippedKind::UnknownFormat, why, found);
        }
        result => _ = result?,
    }
    Ok(Some(size))
}

/// As the ROCm loader finds it.
fn code_object_size(bytes: &[u8]) -> Option<usize> {
    let (header, _) = pod::from_bytes::<Header>(bytes).ok()?;
    let table_size = u64::from(header.e_shnum.get(LE)) * size_of::<Section>() as u64;
    let end = header.e_shoff.get(LE).checked_add(table_size)?;
    (table_size != 0 && end <= bytes.len() as u64).then_some(end as usize)
}

/// With `-fgpu-rdc`, bitcode lies in a section whose name is the magic and an entry's id.
fn section_name(walk: Walk, bytes: &[u8], found: &mut Found) -> usize {
    let size = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    let walk = walk.labelled(&fields::name(&bytes[..size]));
    if walk.label == Label::Ours {
        walk.skip(SkippedKind::Bitcode, payload::BITCODE, found);
    }
    size
}
