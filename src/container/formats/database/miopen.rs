//! MIOpen's `.kdb` and `.ukdb`: a table of kernels, each with its size and MD5.

use super::copy::{PrivateCopy, damaged};
use crate::container::compression::Method;
use crate::container::content::Content;
use crate::container::fields;
use crate::container::format::{Container, Member, NewMember, Opened, Role};
use crate::container::workspace::Workspace;
use crate::error::Result;
use md5::{Digest, Md5};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const TABLE: &str = "kern_db";

struct KernelDatabase {
    copy: Mutex<PrivateCopy>,
    rows: Vec<KernelRow>,
}

struct KernelRow {
    id: i64,
    hash: String,
    /// 0 if it is not compressed.
    expanded: u64,
}

pub fn open(copy: PrivateCopy) -> Result<Opened<'static>> {
    let (members, rows) = list(&copy.connection)?.into_iter().unzip();
    Ok(Opened::new(members, KernelDatabase { copy: copy.into(), rows }))
}

fn list(connection: &Connection) -> Result<Vec<(Member<'static>, KernelRow)>> {
    let query = "SELECT rowid, kernel_name, kernel_args, kernel_hash, uncompressed_size, \
                 length(kernel_blob) FROM kern_db ORDER BY rowid";
    let read = |row: &rusqlite::Row| {
        let bytes =
            |index| row.get_ref(index).map(|it: ValueRef| it.as_bytes().unwrap_or_default());
        let (id, expanded, stored): (i64, i64, Option<i64>) =
            (row.get(0)?, row.get(4)?, row.get(5)?);
        let name = format!("{} (row {id})", fields::name(bytes(1)?));
        let size = expanded.max(stored.unwrap_or(0)) as u64;
        let member = Member {
            attributes: bytes(2)?.into(),
            ..Member::compressed(name, Role::Payload, size)
        };
        Ok((
            member,
            KernelRow { id, hash: fields::name(bytes(3)?), expanded: expanded.max(0) as u64 },
        ))
    };
    let (mut statement, mut rows) = (connection.prepare(query).map_err(damaged)?, Vec::new());
    for row in statement.query_map([], read).map_err(damaged)? {
        rows.push(row.map_err(damaged)?);
        fields::require_few_files(rows.len())?;
    }
    Ok(rows)
}

fn hash(bytes: &[u8]) -> String {
    fields::hex(&Md5::digest(bytes))
}

impl KernelDatabase {
    fn copy(&self) -> MutexGuard<'_, PrivateCopy> {
        self.copy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn blob(&self, row: &KernelRow) -> Result<Content<'static>> {
        let read =
            |row: &rusqlite::Row| Ok(row.get_ref(0)?.as_bytes().unwrap_or_default().to_vec());
        let query = "SELECT kernel_blob FROM kern_db WHERE rowid = ?";
        Ok(self.copy().connection.query_row(query, [row.id], read).map_err(damaged)?.into())
    }
}

impl Container for KernelDatabase {
    fn expand(&self, index: usize, workspace: &Workspace) -> Result<Option<Content<'static>>> {
        let row = &self.rows[index];
        match (self.blob(row)?, row.expanded) {
            (blob, 0) => Ok(Some(blob)),
            (blob, size) => Method::Bzip2.unpack(&blob, Some(size), workspace).map(Some),
        }
    }

    fn stale_hash(&self, index: usize, kernel: &Content) -> Option<&'static str> {
        let is_right = kernel.load(1).is_ok_and(|kernel| hash(&kernel) == self.rows[index].hash);
        (!is_right).then_some("the kernel's hash is stale, so MIOpen refuses it")
    }

    fn prepare(&self, new: Content<'static>, workspace: &Workspace) -> Result<Content<'static>> {
        workspace.set_aside(&new)
    }

    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        _: &Workspace,
        jobs: usize,
    ) -> Result<Content<'static>> {
        let update = "UPDATE kern_db SET kernel_blob = ?, kernel_hash = ?, uncompressed_size = ? WHERE rowid = ?";
        for (row, edit) in self.rows.iter().zip(edits) {
            let Some(NewMember { content, size, .. }) = edit else { continue };
            let (blob, expanded) = match row.expanded {
                0 => (content.clone(), 0),
                _ => (Method::Bzip2.pack(content, &self.blob(row)?, jobs)?, *size as i64),
            };
            let (blob, hash) = (blob.load(1)?, hash(&content.load(1)?));
            self.copy()
                .connection
                .execute(update, params![&*blob, hash, expanded, row.id])
                .map_err(damaged)?;
        }
        self.copy().content()
    }
}
