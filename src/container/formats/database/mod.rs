//! An SQLite database. MIOpen's is rewritten. In any other, the values are only examined: a search
//! of the file would not do, since a long value is scattered over pages.

mod copy;
mod miopen;

use crate::container::compression::Method;
use crate::container::content::{BLOCK, Content};
use crate::container::format::{ContainerFormat, Member, Opened, Opener, ReadOnly, Role};
use crate::container::workspace::Workspace;
use crate::container::{fields, search};
use crate::error::Result;
use crate::report::{SkippedCode, SkippedKind};
use copy::{PrivateCopy, damaged};

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| start.starts_with(b"SQLite format 3\0"),
    framing: None,
    is_file: true,
    open: Opener::Streamed(open),
};

/// A write-ahead log holds rows that its database does not have yet.
pub const LOG: ContainerFormat = ContainerFormat {
    recognises: |start| matches!(start, [0x37, 0x7f, 0x06, 0x82 | 0x83, ..]),
    framing: None,
    is_file: true,
    open: Opener::Streamed(open_log),
};

const UNMERGED: &str = "this log of a database may hold kernels; rewrite the folder or the file \
                        of the database itself, unpacked, which merges it";
const FOREIGN: &str =
    "B0 code lies in a database whose layout is unknown; run the program with --run";
/// MIOpen compresses its kernels, and each block of bzip2 starts so.
const BZIP2_BLOCK: &[u8] = b"1AY&SY";

fn open<'a>(content: &'a Content<'a>, workspace: &Workspace) -> Result<Opened<'a>> {
    let copy = PrivateCopy::of(content)?;
    let tables = copy.tables()?;
    if tables.iter().any(|table| table == miopen::TABLE) {
        return miopen::open(copy);
    }
    let mut members = vec![Member::new("", Role::Fixed, content.clone())];
    tables.iter().try_for_each(|table| add_values(&copy, table, workspace, &mut members))?;
    Ok(Opened::new(members, ReadOnly))
}

/// Adds those that may hold code.
fn add_values(
    copy: &PrivateCopy,
    table: &str,
    workspace: &Workspace,
    members: &mut Vec<Member>,
) -> Result<()> {
    const SMALLEST_CODE: usize = 64;
    let query = format!("SELECT * FROM \"{}\"", table.replace('"', "\"\""));
    let mut statement = copy.connection.prepare(&query).map_err(damaged)?;
    let columns = statement.column_count();
    let (mut rows, mut number) = (statement.query([]).map_err(damaged)?, 0u64);
    while let Some(row) = rows.next().map_err(damaged)? {
        number += 1;
        let values = (0..columns).filter_map(|column| row.get_ref(column).ok()?.as_bytes().ok());
        for bytes in values.filter(|bytes| bytes.len() >= SMALLEST_CODE) {
            // A computed column can be far larger than its file.
            workspace.count_unpacked(bytes.len() as u64)?;
            let is_packed = Method::of(bytes).is_some() || bytes.starts_with(b"PK\x03\x04");
            if is_packed || search::has_magic(&bytes.into(), workspace)? {
                let name = format!("{} (row {number})", fields::name(table.as_bytes()));
                let value = workspace.set_aside(&bytes.to_vec().into())?;
                members.push(Member::new(name, Role::File, value).frozen(FOREIGN));
                fields::require_few_files(members.len())?;
            }
        }
    }
    Ok(())
}

fn contains(content: &Content, text: &[u8]) -> Result<bool> {
    for offset in content.filled_ranges().flat_map(|range| range.step_by(BLOCK)) {
        if memchr::memmem::find(&content.peek(offset, BLOCK + text.len())?, text).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn open_log<'a>(content: &'a Content<'a>, _: &Workspace) -> Result<Opened<'a>> {
    let mut log = Opened::new(vec![Member::new("", Role::Data, content.clone())], ReadOnly);
    if contains(content, BZIP2_BLOCK)? {
        log.skipped.push(SkippedCode::new(String::new(), SkippedKind::UnknownFormat, UNMERGED));
    }
    Ok(log)
}
