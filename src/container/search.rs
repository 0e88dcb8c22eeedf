//! GPU code that a file holds as plain data: an array, a pickle's string, a row of a database. Its
//! users know its size in ways that we cannot see, so it cannot be changed. It is still looked for,
//! since the file must not be called safe without that.

use super::content::{BLOCK, Content};
use super::format::{Member, Opened, ReadOnly, Role};
use super::span::Span;
use super::workspace::{Framing, Workspace};
use super::{bitcode, fields, target};
use crate::elf::{Header, LE, Section};
use crate::error::{Error, Result};
use crate::processor::Processor;
use crate::report::{SkippedCode, SkippedKind};
use memchr::memmem::Finder;
use object::{elf, pod};
use std::ops::Range;

pub const EMBEDDED: &str = "B0 code is embedded where it cannot be changed; rewrite what this \
                            file is made from or linked into, or run the program with --run";
/// With the OS ABI of HSA.
const CODE_OBJECT_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";
/// With `-fgpu-rdc`, bitcode lies in a section whose name is a bundle's magic and an entry's id.
const BITCODE_SECTION: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__hip";
/// No magic is longer.
const OVERLAP: usize = 32;
/// Real programs hold a few, as constants. Each may cost as much as the file is long.
const MAX_FALSE_MAGICS: usize = 4096;

/// One for each magic.
fn finders(framings: &[Framing]) -> Vec<Finder<'static>> {
    let framed = framings.iter().map(|framing| framing.magic).filter(|&it| it != CODE_OBJECT_MAGIC);
    framed.chain([CODE_OBJECT_MAGIC, bitcode::MAGIC]).map(Finder::new).collect()
}

/// Whether [`open`] may find anything. This holds one block at a time, so any size will do.
pub fn has_magic(content: &Content, workspace: &Workspace) -> Result<bool> {
    const HEADER_SIZE: usize = 256;
    let finders = finders(&workspace.framings);
    // Four bytes occur by chance in any large file, but not with a known version after them.
    let is_likely = |header: &[u8]| {
        if header.starts_with(CODE_OBJECT_MAGIC) {
            return true;
        }
        let measured = workspace.framing(header).map(|framing| (framing.measure)(header));
        !matches!(measured, Some(Err(Error::WrongInput(_))))
    };
    let mut block = vec![0; content.size().min((BLOCK + OVERLAP) as u64) as usize];
    for offset in content.filled_ranges().flat_map(|range| range.step_by(BLOCK)) {
        let size = content.read_at(&mut block, offset)?;
        for hit in finders.iter().flat_map(|finder| finder.find_iter(&block[..size])) {
            if is_likely(&content.peek(offset + hit as u64, HEADER_SIZE)?) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// What lies in `bytes` outside the `known` ranges, which are in order.
pub fn open<'a>(
    bytes: &'a [u8],
    known: &[Range<usize>],
    workspace: &Workspace,
) -> Result<Opened<'a>> {
    let (finders, mut found) = (finders(&workspace.framings), Opened::new(Vec::new(), ReadOnly));
    let (mut done, mut misses) = (0, 0);
    // All the magics are looked for in a block while it is in the cache.
    for block in (0..bytes.len()).step_by(BLOCK) {
        let text = &bytes[block..bytes.len().min(block + BLOCK + OVERLAP)];
        let hits = finders.iter().flat_map(|finder| finder.find_iter(text));
        let mut hits: Vec<_> = hits.filter(|&hit| hit < BLOCK).map(|hit| block + hit).collect();
        hits.sort_unstable();
        for start in hits {
            let next_known = known.get(known.partition_point(|range| range.end <= start));
            if start < done || next_known.is_some_and(|range| range.contains(&start)) {
                continue;
            }
            match add(&bytes[start..], format!("data at offset {start:#x}"), workspace, &mut found)
            {
                Some(size) => done = start + size,
                None => misses += 1,
            }
            if misses > MAX_FALSE_MAGICS {
                let message = format!("over {MAX_FALSE_MAGICS} places only look like GPU code");
                return Err(Error::TooLarge(message));
            }
        }
        fields::Fields::new("file", bytes).count(found.members.len() as u64)?;
    }
    Ok(found)
}

/// Adds what `bytes` start with and returns its size, or `None` if its magic is there by chance.
fn add<'a>(
    bytes: &'a [u8],
    name: String,
    workspace: &Workspace,
    found: &mut Opened<'a>,
) -> Option<usize> {
    let (size, is_our_bitcode) = if bytes.starts_with(BITCODE_SECTION) {
        let size = memchr::memchr(0, bytes).unwrap_or(bytes.len());
        (size, target::may_suit(&fields::name(&bytes[..size]), workspace.processor))
    } else if bytes.starts_with(bitcode::MAGIC) {
        let size = bitcode::size(bytes)?;
        (size, bitcode::may_run(&bytes[..size], workspace.processor))
    } else {
        let framed = Span::at(bytes, 0, workspace).ok().filter(Span::is_known);
        let size = framed.map(|span| span.range.end).or_else(|| code_object_size(bytes))?;
        found.members.push(Member::new(name, Role::Guess, &bytes[..size]).frozen(EMBEDDED));
        return Some(size);
    };
    // One entry tells all that there is to do about a file's bitcode.
    if is_our_bitcode && found.skipped.is_empty() {
        found.skipped.push(SkippedCode::new(name, SkippedKind::Bitcode, bitcode::ADVICE));
    }
    Some(size)
}

/// As the ROCm loader finds it. Of one that is cut short or scattered, the header is reported.
fn code_object_size(bytes: &[u8]) -> Option<usize> {
    let (header, _) = pod::from_bytes::<Header>(bytes).ok()?;
    if !bytes.starts_with(CODE_OBJECT_MAGIC) || header.e_machine.get(LE) != elf::EM_AMDGPU {
        return None;
    }
    let table_size = u64::from(header.e_shnum.get(LE)) * size_of::<Section>() as u64;
    let end = header.e_shoff.get(LE).saturating_add(table_size);
    if table_size != 0 && end <= bytes.len() as u64 {
        return Some((end as usize).max(size_of::<Header>()));
    }
    Processor::from_machine(header.e_flags.get(LE) as u8).map(|_| size_of::<Header>())
}
