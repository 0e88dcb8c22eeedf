//! SQLite reads and changes a private copy, since it needs a file of its own.

use crate::container::content::Content;
use crate::container::disk::{file_content, temporary_failed};
use crate::error::{Error, Result, malformed};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// These two bytes of the header tell whether the database uses a write-ahead log.
const JOURNAL_KIND: u64 = 18;

pub struct PrivateCopy {
    pub connection: Connection,
    file: File,
    journal_kind: Vec<u8>,
}

pub fn damaged(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull | rusqlite::ErrorCode::SystemIoFailure) => {
            temporary_failed(error)
        }
        _ => malformed(format!("the database cannot be used: {error}")),
    }
}

impl PrivateCopy {
    /// The copy has no name once it is open, and so can have no journal beside it.
    pub fn of(content: &Content) -> Result<PrivateCopy> {
        let mut copy = tempfile::NamedTempFile::new().map_err(temporary_failed)?;
        content
            .write_to(&mut copy)
            .map_err(|error| error.downcast().unwrap_or_else(temporary_failed))?;
        copy.as_file().write_all_at(&[1, 1], JOURNAL_KIND).map_err(temporary_failed)?;
        let connection = Connection::open(copy.path()).map_err(damaged)?;
        // The file's own triggers and schema are not ours to run.
        for switch in
            [DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA]
        {
            connection.set_db_config(switch, false).map_err(damaged)?;
        }
        // The last of these leaves no B0 code in freed pages.
        let settings =
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON";
        connection.execute_batch(settings).map_err(damaged)?;
        Ok(PrivateCopy {
            connection,
            file: copy.into_file(),
            journal_kind: content.peek(JOURNAL_KIND, 2)?,
        })
    }

    /// The ordinary tables. A view or a virtual table could compute without end.
    pub fn tables(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage != 0";
        let mut statement = self.connection.prepare(query).map_err(damaged)?;
        statement.query_map([], |row| row.get(0)).and_then(Iterator::collect).map_err(damaged)
    }

    pub fn content(&self) -> Result<Content<'static>> {
        self.file.write_all_at(&self.journal_kind, JOURNAL_KIND).map_err(temporary_failed)?;
        self.file.try_clone().and_then(file_content).map_err(temporary_failed)
    }
}
