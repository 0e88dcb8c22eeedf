//! What the tool knows of one run of the runtime, from `hsa_init` to `hsa_shut_down`.

use crate::abi::{Core, Executable, Reader};
use crate::policy::Code;
use crate::source::Source;
use hotswap_boundary::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// None is ever freed, since profilers read the loaded code at exit. Each has tables of its own,
/// since the next run may use the same handles for other things.
static SESSIONS: Mutex<Vec<&'static Session>> = Mutex::new(Vec::new());

pub struct Session {
    /// The functions as they were before our hooks.
    pub core: Core,
    pub readers: Mutex<HashMap<Reader, Arc<Source>>>,
    /// The loader keeps pointers into these, even after a load that failed.
    pub loaded: Mutex<HashMap<Executable, Vec<Code>>>,
}

pub fn begin(core: Core) {
    let session = Session { core, readers: Mutex::default(), loaded: Mutex::default() };
    lock(&SESSIONS).push(Box::leak(Box::new(session)));
}

/// After a shutdown it is still the last one, since others may have kept our hooks.
pub fn current() -> Option<&'static Session> {
    lock(&SESSIONS).last().copied()
}
