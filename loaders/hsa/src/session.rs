//! What the tool knows of one run of a runtime, from `hsa_init` to `hsa_shut_down`.

use crate::abi::{Core, Executable, Reader, ReaderFromFilePart};
use crate::policy::Code;
use crate::source::Source;
use hotswap_boundary::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// None is ever freed, since profilers read the loaded code at exit. Each has tables of its own,
/// since the next run may use the same handles for other things.
static SESSIONS: Mutex<Vec<&'static Session>> = Mutex::new(Vec::new());

pub struct Session {
    /// Which of the process's copies of the runtime this is, from 0.
    pub runtime: usize,
    /// The functions as they were before our hooks.
    pub core: Core,
    /// The same for the loader extension, once the program has asked for its table.
    pub reader_from_file_part: Mutex<Option<ReaderFromFilePart>>,
    pub readers: Mutex<HashMap<Reader, Arc<Source>>>,
    /// The loader keeps pointers into these, even after a load that failed.
    pub loaded: Mutex<HashMap<Executable, Vec<Code>>>,
}

pub fn begin(runtime: usize, core: Core) {
    // Programs keep an extension's table across a shutdown.
    let kept = current(runtime).and_then(|last| *lock(&last.reader_from_file_part));
    let session = Session {
        runtime,
        core,
        reader_from_file_part: Mutex::new(kept),
        readers: Mutex::default(),
        loaded: Mutex::default(),
    };
    lock(&SESSIONS).push(Box::leak(Box::new(session)));
}

/// After a shutdown it is still the last one, since others may have kept our hooks.
pub fn current(runtime: usize) -> Option<&'static Session> {
    lock(&SESSIONS).iter().rfind(|session| session.runtime == runtime).copied()
}
