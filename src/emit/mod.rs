//! Turns a layout into a file. Each byte of the input that is kept is copied once.

mod code;
mod file;
mod launch;
mod origins;
mod symbols;
mod tables;

use crate::address::FileOffset;
use crate::analysis::{Claims, Kernels};
use crate::buffer::Buffer;
use crate::debug;
use crate::elf::CodeObject;
use crate::error::Result;
use crate::layout::Layout;
use crate::workers::Workers;
use file::OutputFile;

/// The share of the copy that a thread takes at a time: one huge page.
const COPY_CHUNK: usize = 2 << 20;

/// Everything that has been decided.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub object: &'a CodeObject<'a>,
    pub kernels: &'a Kernels<'a>,
    pub layout: &'a Layout<'a>,
    /// For each kernel, what new code in its reach uses.
    pub claims: &'a [Claims],
    /// Whether the metadata is to say that this is A0 code.
    pub retags: bool,
    /// Whether it and the header are to name the processor `gfx1250-strict`.
    pub marks_strict: bool,
}

impl Plan<'_> {
    /// The output's `e_flags`, whose low byte names the processor.
    pub fn flags(&self) -> u32 {
        let old = self.object.header.e_flags.get(crate::elf::LE);
        let strict = crate::processor::Processor::Gfx1250Strict.machine();
        if self.marks_strict { old & !0xff | u32::from(strict) } else { old }
    }

    /// Where a byte of the input, outside its code, lies in the output.
    fn offset(&self, old: FileOffset) -> FileOffset {
        let (image, Some(text)) = (&self.layout.image, self.object.code.last()) else { return old };
        let growth = (image.text.end - image.text.start) as usize - text.bytes.len();
        let is_after = old >= FileOffset::of(text.bytes, self.object.bytes) + text.bytes.len();
        FileOffset(old.0.wrapping_add(if is_after {
            growth.next_multiple_of(image.page as usize)
        } else {
            0
        }))
    }
}

/// The output, unless it would equal the input, and warnings about its debug data.
pub fn object(plan: Plan, workers: &Workers) -> Result<(Option<Buffer>, Vec<String>)> {
    let (layout, metadata) = (plan.layout, launch::Metadata::new(plan, plan.retags)?);
    let is_rearranged = layout.is_rearranged();
    if !is_rearranged
        && !plan.marks_strict
        && metadata.is_unchanged()
        && layout.functions().all(|it| it.replacements().next().is_none())
    {
        return Ok((None, Vec::new()));
    }
    let debug = match is_rearranged {
        true => debug::follow(plan.object, || origins::map(layout), layout.image.annex.end),
        false => debug::NewDebugData::default(),
    };
    let file = OutputFile::new(plan, &metadata, &debug.sections)?;
    let mut output = Buffer::zeroed(file.size)?;

    let others = file.extents.iter().map(|(offset, bytes)| (offset.0, bytes.len(), Ok(&bytes[..])));
    let code = file
        .code
        .iter()
        .map(|(offset, range)| (offset.0, (range.end - range.start) as usize, Err(range.start)));
    let mut parts: Vec<_> = others.chain(code).collect();
    parts.sort_by_key(|part| (part.0, part.1));
    let (mut copies, mut sections, mut carver) = (Vec::new(), Vec::new(), Carver::new(&mut output));
    for (offset, size, contents) in parts {
        let bytes = carver.take(offset, size)?;
        match contents {
            Ok(from) => copies.extend(bytes.chunks_mut(COPY_CHUNK).zip(from.chunks(COPY_CHUNK))),
            Err(address) => sections.push((address, bytes)),
        }
    }
    let (code, ()) = workers.join(
        || code::write(layout, sections, workers),
        || workers.each(copies, |(to, from)| to.copy_from_slice(from)),
    );
    code?;
    metadata.patch(plan, &mut output);
    launch::patch_descriptors(plan, &mut output, workers)?;
    if is_rearranged {
        symbols::patch_tables(plan, file.tables.inserted_symbols.is_some(), &mut output, workers);
    }
    file.patch_headers(&mut output);
    Ok((Some(output), debug.warnings))
}

/// Cuts a buffer into parts that threads can write at once. They must be asked for in order.
struct Carver<'a> {
    rest: &'a mut [u8],
    offset: usize,
}

impl<'a> Carver<'a> {
    fn new(bytes: &'a mut [u8]) -> Self {
        Carver { rest: bytes, offset: 0 }
    }

    fn take(&mut self, offset: usize, size: usize) -> Result<&'a mut [u8]> {
        let part = offset
            .checked_sub(self.offset)
            .and_then(|skip| self.rest.split_off_mut(..skip + size)?.get_mut(skip..));
        self.offset = offset + size;
        part.ok_or_else(|| crate::error::Error::Internal("two parts of the output overlap".into()))
    }
}

/// Overwrites the bytes at `offset`, which the reader has checked to lie inside the file.
fn put(output: &mut [u8], offset: FileOffset, bytes: &[u8]) {
    output[offset.0..][..bytes.len()].copy_from_slice(bytes);
}
