//! What to do with something that is no container. Its own header decides, not its name.

use super::bitcode;
use super::content::Content;
use super::position::{Found, Part, Position, Purpose, StatedTarget};
use crate::elf::{Header, LE};
use crate::error::{Error, FailedSite, Result};
use crate::options::DeviceName;
use crate::pipeline;
use crate::processor::Processor;
use crate::report::{ObjectReport, SkippedKind, Verdict};
use object::read::elf::FileHeader;
use object::{elf, pod};

const SPIR_V: &str = "SPIR-V is compiled at run time, where only the HSA tool (--run) sees it";
const GENERIC: &str =
    "a gfx12-5-generic code object gets no A0 fixes; build it for gfx1250 or gfx1250-strict";
const UNLINKED: &str = "the code object is not linked; rewrite what it is linked into";
const UNKNOWN: &str = "the entry is for this GPU, but in no known format";

/// Archives that hide their contents from a search. A build with `archives` opens the first seven.
const CLOSED: [(&[u8], &str); 13] = [
    (b"PK\x03\x04", "a zip archive or a wheel"),
    (b"\x1f\x8b\x08", "a gzip file"),
    (b"\x28\xb5\x2f\xfd", "a zstd file"),
    (b"\xfd7zXZ\0", "an xz file"),
    (b"BZh91AY&SY", "a bzip2 file"),
    (b"AKS2", "an AOTriton kernel file"),
    (b"SQLite format 3\0", "a database"),
    (b"\xed\xab\xee\xdb", "an RPM package"),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"\x04\x22\x4d\x18", "an LZ4 file"),
    (b"LZIP\x01", "an lzip file"),
    (b"hsqs", "a SquashFS image"),
];
const SIGNATURE_SIZE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PayloadKind {
    CodeObject,
    Bitcode,
    SpirV,
    Closed(&'static str),
    Other,
}

fn kind(content: &Content) -> Result<PayloadKind> {
    let start = content.peek(0, SIGNATURE_SIZE)?;
    let is_text = start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    let closed = CLOSED.iter().find(|(magic, _)| start.starts_with(magic) && !is_text);
    Ok(match start[..] {
        _ if is_code_object(&start) => PayloadKind::CodeObject,
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => PayloadKind::Bitcode,
        [0x03, 0x02, 0x23, 0x07, ..] => PayloadKind::SpirV,
        _ => closed.map_or(PayloadKind::Other, |(_, name)| PayloadKind::Closed(name)),
    })
}

/// For any AMD GPU; or an ELF file that is too short to tell.
pub fn is_code_object(start: &[u8]) -> bool {
    super::fields::elf_machine(start).is_some_and(|it| it.is_none_or(|it| it == elf::EM_AMDGPU))
}

/// Whether [`visit`] knows what this is.
pub fn is_known(content: &Content) -> Result<bool> {
    Ok(kind(content)? != PayloadKind::Other)
}

pub fn visit(
    at: &Position,
    content: &Content,
    found: &mut Found,
) -> Result<Option<Content<'static>>> {
    // A loose file is a compiler's input, unless something shows that it is for this GPU.
    let is_ours = at.label == StatedTarget::Ours;
    let mut skip = |kind, message: &str, may_run| at.skip(kind, message, found).may_run = may_run;
    match kind(content)? {
        PayloadKind::CodeObject => {
            let start = content.peek(0, size_of::<Header>())?;
            let Ok((header, _)) = pod::from_bytes::<Header>(&start) else {
                return object(at, content, &start, found);
            };
            let processor = Processor::from_machine(header.e_flags.get(LE) as u8);
            let is_taken = processor.is_some_and(|processor| at.options.takes(processor));
            if is_taken || processor == Some(Processor::Generic) {
                let bytes = content.load(at.jobs)?;
                match header.e_type.get(LE) {
                    _ if is_debug_file(header, &bytes) => {}
                    _ if !is_taken => skip(SkippedKind::Generic, GENERIC, true),
                    elf::ET_REL => skip(SkippedKind::Unlinked, UNLINKED, true),
                    _ => return object(at, content, &bytes, found),
                }
            }
        }
        _ if at.label == StatedTarget::Other => {}
        PayloadKind::Bitcode => {
            let may_run = is_ours || bitcode::may_run(&content.load(1)?, at.options.processor);
            skip(SkippedKind::Bitcode, bitcode::ADVICE, may_run);
        }
        PayloadKind::SpirV => skip(SkippedKind::SpirV, SPIR_V, is_ours),
        PayloadKind::Closed(name) => {
            let message = format!("{name} is not looked into; unpack it first");
            skip(SkippedKind::UnknownFormat, &message, true);
        }
        PayloadKind::Other if is_ours && content.size() != 0 => {
            skip(SkippedKind::UnknownFormat, UNKNOWN, true);
        }
        PayloadKind::Other => {}
    }
    at.keep(content, found).map(|()| None)
}

/// What `objcopy --only-keep-debug` makes: the code has headers, but no bytes.
fn is_debug_file(header: &Header, bytes: &[u8]) -> bool {
    let sections = header.section_headers(LE, bytes).unwrap_or_default().iter();
    let mut code =
        sections.filter(|it| it.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0).peekable();
    let segments = header.program_headers(LE, bytes).unwrap_or_default().iter();
    code.peek().is_some()
        && code.all(|section| section.sh_type.get(LE) == elf::SHT_NOBITS)
        && segments
            .filter(|it| it.p_flags.get(LE) & elf::PF_X != 0)
            .all(|it| it.p_filesz.get(LE) == 0)
}

/// `bytes` are `content`, loaded.
pub fn object(
    at: &Position,
    content: &Content,
    bytes: &[u8],
    found: &mut Found,
) -> Result<Option<Content<'static>>> {
    let is_marked = at.marks_strict && at.frozen.is_none();
    let name = if is_marked { DeviceName::Strict } else { DeviceName::Gfx1250 };
    let (options, location) =
        (at.options.clone().jobs(at.jobs).device_name(name), at.location.clone());
    let locate = |sites: &mut [FailedSite]| {
        let shared = (!at.location.is_empty()).then(|| at.location.as_str().into());
        sites.iter_mut().for_each(|site| site.location.clone_from(&shared));
    };
    found.object_count += 1;
    match (at.purpose, at.frozen) {
        (Purpose::List, _) => {
            let copy = match content.in_memory() {
                // A part of a larger buffer would keep all of that alive.
                Some(_) => Content::from(bytes).to_static()?,
                None => content.to_static()?,
            };
            found.parts.push((location, Part::Object(at.workspace.set_aside(&copy)?)));
        }
        (_, Some(advice)) => match pipeline::dry_run(bytes, &options)? {
            report if report.verdict() == Verdict::Safe => {
                let size = (report.size.0, Some(report.size.0));
                found.objects.push(ObjectReport { location, size, is_changed: false, ..report });
            }
            _ => _ = at.skip(SkippedKind::Embedded, advice, found),
        },
        (Purpose::Check, None) => {
            let mut report = pipeline::dry_run(bytes, &options)?;
            locate(&mut report.failures);
            found.objects.push(ObjectReport { location, ..report });
        }
        (Purpose::Rewrite, None) => match pipeline::run(bytes, &options) {
            Ok((output, report)) => {
                found.objects.push(ObjectReport { location, ..report });
                return Ok(output.map(Content::from));
            }
            // The other objects are still tried, so that one run lists every failure.
            Err(Error::Unfixable(mut sites)) => {
                locate(&mut sites);
                found.failures.append(&mut sites);
            }
            Err(other) => return Err(other),
        },
    }
    Ok(None)
}
