//! An `ar` archive: a static library, in which nothing is linked yet, or a Debian package, whose
//! checksums lie in it and in its repository. The members of both are only examined.

use crate::container::fields;
use crate::container::format::{ContainerFormat, Member, Opened, Opener, ReadOnly, Role};
use crate::container::search::EMBEDDED;
use crate::container::workspace::Workspace;
use crate::error::{Result, malformed};
use crate::report::{SkippedCode, SkippedKind};
use object::read::archive::ArchiveFile;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(b"!<arch>\n") || start.starts_with(THIN_MAGIC),
    framing: None,
    is_file: true,
    open: Opener::Loaded(open),
};

const THIN_MAGIC: &[u8] = b"!<thin>\n";
const THIN: &str = "a thin archive only names its members, which are not looked into; rewrite \
                    what it is linked into";
const DEBIAN: &str = "B0 code lies in a Debian package, where it cannot be changed; install or \
                      unpack the package, and rewrite its files";

fn open<'a>(bytes: &'a [u8], _: &Workspace) -> Result<Opened<'a>> {
    if bytes.starts_with(THIN_MAGIC) {
        let mut thin = Opened::new(vec![Member::new("", Role::Fixed, bytes)], ReadOnly);
        thin.skipped.push(SkippedCode::new(String::new(), SkippedKind::UnknownFormat, THIN));
        return Ok(thin);
    }
    let advice = if bytes.starts_with(b"!<arch>\ndebian-binary") { DEBIAN } else { EMBEDDED };
    let damaged = |error| malformed(format!("the static archive cannot be read: {error}"));
    let mut members = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let data = member.data(bytes).map_err(damaged)?;
        members.push(Member::new(fields::name(member.name()), Role::File, data).frozen(advice));
        fields::Fields::new("static archive", bytes).count(members.len() as u64)?;
    }
    Ok(Opened::new(members, ReadOnly))
}
