//! Two runs that write to one place take turns. The second then finds the work done.

use crate::console::{complain, shown};
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Holds the file or folder until the result is dropped. Some file systems have no locks.
pub fn take(path: &Path) -> Option<File> {
    loop {
        let file = File::open(Some(path).filter(|path| path.is_file() || path.is_dir())?).ok()?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                complain(&format!("note: waiting for another run that writes to {}", shown(path)));
                file.lock().ok()?;
            }
            Err(TryLockError::Error(_)) => return None,
        }
        // The other run may have replaced the file.
        if file.metadata().ok()?.ino() == path.metadata().ok()?.ino() {
            return Some(file);
        }
    }
}
