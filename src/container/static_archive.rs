//! A static archive. Nothing in it is linked yet, so its members are only examined.

use super::format::{Format, THIN_ARCHIVE_MAGIC};
use super::walk::{Found, Walk};
use super::{fields, host, payload};
use crate::error::{Result, malformed};
use crate::report::SkippedKind;
use object::read::archive::ArchiveFile;

const THIN: &str = "a thin archive only names its members, which are not looked into; rewrite \
                    what it is linked into";
const NESTED: &str = "an archive inside another is not looked into; extract it first";

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<()> {
    if bytes.starts_with(THIN_ARCHIVE_MAGIC) {
        walk.skip(SkippedKind::UnknownFormat, THIN, found);
        walk.keep(bytes, found);
        return Ok(());
    }
    let damaged = |error| malformed(format!("the static archive cannot be read: {error}"));
    let mut has_bitcode = false;
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let bytes = member.data(bytes).map_err(damaged)?;
        walk.within(&fields::name(member.name()), |mut walk| {
            walk.is_frozen = true;
            match Format::of(bytes) {
                Format::Host => return host::visit(&walk, bytes, found),
                // With -flto, a bundle is hidden in the host's bitcode. Its symbols are plain text.
                Format::Bitcode => {
                    let is_hip = memchr::memmem::find(bytes, b"__hipRegisterFatBinary").is_some();
                    if is_hip || !std::mem::replace(&mut has_bitcode, true) {
                        walk.skip(SkippedKind::Bitcode, payload::BITCODE, found).may_run = is_hip;
                    }
                }
                Format::StaticArchive => _ = walk.skip(SkippedKind::UnknownFormat, NESTED, found),
                _ => return walk.visit(bytes, found),
            }
            walk.keep(bytes, found);
            Ok(None)
        })?;
    }
    Ok(())
}
