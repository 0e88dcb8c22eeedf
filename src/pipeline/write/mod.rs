//! Turns a layout into a file: the input, patched where it lies, and then whatever is new.

mod code;
mod launch;
mod origins;
mod symbols;
mod tail;

use super::place::Layout;
use super::survey::Survey;
use super::{Buffer, Job};
use crate::address::{Address, FileOffset};
use crate::debug;
use crate::elf::CodeObject;
use crate::error::{Error, Result};
use crate::report::Warning;
use tail::Tail;

/// The short forms of the address idioms hold no greater distance.
const MAX_CODE_SPAN: i64 = 1 << 31;
/// The share of the copy that a thread takes at a time: one huge page.
const COPY_CHUNK: usize = 2 << 20;

/// Everything that has been decided.
#[derive(Clone, Copy)]
struct Plan<'a> {
    object: &'a CodeObject<'a>,
    survey: &'a Survey<'a>,
    layout: &'a Layout,
}

/// `None` if the output would equal the input.
pub fn object(
    job: &Job,
    object: &CodeObject,
    survey: &Survey,
    layout: &Layout,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Buffer>> {
    let plan = Plan { object, survey, layout };
    let lowest_code = object.code.first().map_or(Address(0), |section| section.address);
    if !layout.segment.is_empty() && layout.segment.end - lowest_code >= MAX_CODE_SPAN {
        return Err(Error::TooLarge("the new code would lie 2 GiB or more above the old".into()));
    }
    // With a fault left in on purpose, the object must not claim to be A0 code.
    let metadata = launch::Metadata::new(plan, job.converts_to_a0 && !survey.has_skipped_sites())?;
    let is_edited = survey.findings.iter().any(|finding| !finding.edits.is_empty());
    if !is_edited && layout.segment.is_empty() && metadata.is_unchanged() {
        return Ok(None);
    }

    let debug = if origins::any_differs(plan) {
        debug::follow(object, || origins::map(plan), layout.segment.end)
    } else {
        debug::Outcome::default()
    };
    let warning = |message: String| Warning { rule: None, place: None, message: message.into() };
    warnings.extend(debug.warnings.into_iter().map(warning));
    let tail = Tail::new(plan, &metadata, &debug.sections)?;
    let kept_size = tail.as_ref().map_or(object.bytes.len(), |tail| tail.kept_size);
    let mut output = Buffer::zeroed(tail.as_ref().map_or(kept_size, |tail| tail.file_size))?;
    let copies = output[..kept_size]
        .chunks_mut(COPY_CHUNK)
        .zip(object.bytes[..kept_size].chunks(COPY_CHUNK));
    job.workers.each(copies.collect(), |(to, from)| to.copy_from_slice(from));

    let segment_offset = tail.as_ref().map_or(kept_size, |tail| tail.segment_offset.0);
    let (kept, rest) = output.split_at_mut(segment_offset);
    let (segment, rest) = rest.split_at_mut((layout.segment.end - layout.segment.start) as usize);
    let (code, ()) = job.workers.join(
        || code::write(job, plan, kept, segment),
        || tail.iter().for_each(|tail| tail.write(rest)),
    );
    code?;
    metadata.patch(kept);
    launch::patch_descriptors(plan, kept)?;
    if let Some(tail) = &tail {
        symbols::patch_loaded_tables(plan, tail.code_section, kept);
        tail.patch_headers(kept);
    }
    Ok(Some(output))
}

/// Overwrites the bytes at `offset`, which the reader has checked to lie inside the file.
fn put(file: &mut [u8], offset: FileOffset, bytes: &[u8]) {
    file[offset.0..][..bytes.len()].copy_from_slice(bytes);
}
