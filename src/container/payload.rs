//! What to do with something that is no container. Its own header decides, not its name.

use super::format::Format;
use super::walk::{Found, Label, Part, Purpose, Walk};
use crate::elf::{Header, LE};
use crate::error::{Error, FailedSite, Result};
use crate::pipeline::{self, Buffer};
use crate::processor::Processor;
use crate::report::{ObjectReport, SkippedKind, Verdict};
use object::read::elf::FileHeader;
use object::{elf, pod};

pub const BITCODE: &str =
    "LLVM bitcode is not machine code yet; rewrite what it is compiled and linked to";
const SPIR_V: &str = "SPIR-V is compiled at run time, where only the HSA tool (--run) sees it";
const GENERIC: &str =
    "a gfx12-5-generic code object gets no A0 fixes; build it for gfx1250 or gfx1250-strict";
const UNLINKED: &str = "the code object is not linked; rewrite what it is linked into";
const ZIP: &str = "a zip archive or a wheel is not looked into; unpack it first";
const UNKNOWN: &str = "the entry is for this GPU, but in no known format";
const EMBEDDED: &str = "B0 code is embedded where it cannot be changed; rewrite what this file is \
                        linked into, or run the program with --run";

pub fn visit(
    walk: &Walk,
    format: Format,
    bytes: &[u8],
    found: &mut Found,
) -> Result<Option<Buffer>> {
    let (kind, message) = match (format, walk.label) {
        (Format::CodeObject, _) => {
            let header = pod::from_bytes::<Header>(bytes).map(|(header, _)| header);
            let Ok(header) = header else { return object(walk, bytes, found) };
            match Processor::from_machine(header.e_flags.get(LE) as u8) {
                _ if is_debug_file(header, bytes) => return kept(walk, bytes, found),
                Some(processor) if walk.options.takes(processor) => {
                    if header.e_type.get(LE) != elf::ET_REL {
                        return object(walk, bytes, found);
                    }
                    (SkippedKind::Unlinked, UNLINKED)
                }
                Some(Processor::Generic) => (SkippedKind::Generic, GENERIC),
                _ => return kept(walk, bytes, found),
            }
        }
        (_, Label::Other) => return kept(walk, bytes, found),
        (Format::Bitcode, _) => (SkippedKind::Bitcode, BITCODE),
        (Format::SpirV, _) => (SkippedKind::SpirV, SPIR_V),
        (Format::Zip, _) => (SkippedKind::UnknownFormat, ZIP),
        (_, Label::Ours) if !bytes.is_empty() => (SkippedKind::UnknownFormat, UNKNOWN),
        _ => return kept(walk, bytes, found),
    };
    // A loose file of bitcode is a compiler's input, and nothing shows that it is for this GPU.
    walk.skip(kind, message, found).may_run =
        format == Format::CodeObject || walk.label == Label::Ours;
    kept(walk, bytes, found)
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

fn kept(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    walk.keep(bytes, found);
    Ok(None)
}

fn object(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let (options, location) = (walk.options.clone().jobs(walk.jobs), walk.location.clone());
    let locate = |sites: &mut [FailedSite]| {
        let shared = (!walk.location.is_empty()).then(|| walk.location.as_str().into());
        sites.iter_mut().for_each(|site| site.location.clone_from(&shared));
    };
    found.object_count += 1;
    match walk.purpose {
        Purpose::List => found.parts.push((location, Part::Object(bytes.to_vec()))),
        _ if walk.is_frozen => match pipeline::dry_run(bytes, &options)? {
            report if report.verdict() == Verdict::Safe => {
                let size = (report.size.0, Some(report.size.0));
                found.objects.push(ObjectReport { location, size, is_changed: false, ..report });
            }
            _ => _ = walk.skip(SkippedKind::Embedded, EMBEDDED, found),
        },
        Purpose::Check => {
            let mut report = pipeline::dry_run(bytes, &options)?;
            locate(&mut report.failures);
            found.objects.push(ObjectReport { location, ..report });
        }
        Purpose::Rewrite => match pipeline::run(bytes, &options) {
            Ok((output, report)) => {
                found.objects.push(ObjectReport { location, ..report });
                return Ok(output);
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
