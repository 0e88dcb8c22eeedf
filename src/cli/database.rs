//! MIOpen's databases keep their latest rows in a write-ahead log beside them, which only SQLite
//! can merge.

use crate::console::shown;
use anyhow::{Context, Result, ensure};
use hotswap::files::Contents;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const LOG: &str = "-wal";
const LOG_INDEX: &str = "-shm";

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Whether `path` is a database of kernels with a log.
pub fn has_log(path: &Path) -> bool {
    // The schema is among the first pages of one of the two.
    let start = |path: &Path| {
        let mut bytes = Vec::new();
        let _ = File::open(path).map(|file| file.take(1 << 20).read_to_end(&mut bytes));
        bytes
    };
    let names_kernels = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"kern_db").is_some();
    let log = beside(path, LOG);
    log.is_file() && path.is_file() && {
        let both = [start(path), start(&log)];
        both[0].starts_with(b"SQLite format 3\0") && both.iter().any(names_kernels)
    }
}

/// Whether `path` is such a log or its index, and so is read with its database.
pub fn is_log(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let database = [LOG, LOG_INDEX].iter().find_map(|suffix| name.strip_suffix(suffix));
    database.is_some_and(|database| has_log(&path.with_file_name(database)))
}

/// Moves the log's rows into the database. A log that stayed would be applied to the new file.
pub fn merge_log(path: &Path) -> Result<()> {
    let merge = || {
        let connection = rusqlite::Connection::open(path)?;
        connection
            .execute_batch("SELECT count(*) FROM sqlite_master; PRAGMA wal_checkpoint(TRUNCATE)")?;
        connection.close().map_err(|(_, error)| error)?;
        ensure!(!beside(path, LOG).exists(), "another program has it open");
        Ok(())
    };
    merge().with_context(|| format!("cannot merge the log of {}", shown(path)))
}

/// The database with its log's rows. Both files stay as they are.
pub fn merged_copy(path: &Path) -> Result<Contents> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("database");
    for suffix in ["", LOG] {
        io::copy(
            &mut File::open(beside(path, suffix))?,
            &mut fs::File::create(beside(&copy, suffix))?,
        )?;
    }
    merge_log(&copy)?;
    Ok(Contents::open(&copy)?)
}
