//! Runs the library without the GIL, and stops it when a signal handler raises, as for Ctrl-C.

use hotswap::Error;
use hotswap_boundary::contain;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// A bare code object of this size takes less than that interval, or not much more.
const BRIEF_SIZE: usize = 2 << 20;
const EM_AMDGPU: [u8; 2] = [224, 0];

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Starting a thread would be a noticeable part of it.
    Brief,
    /// Python handles signals only on its main thread, so the caller must be free to look for them.
    Long,
}

impl Work {
    /// A container may expand to any size.
    pub fn on(input: &[u8]) -> Work {
        let is_bare = input.starts_with(b"\x7fELF") && input.get(18..20) == Some(&EM_AMDGPU);
        if is_bare && input.len() <= BRIEF_SIZE { Work::Brief } else { Work::Long }
    }

    /// `work` gets the flag that tells it to stop. The outer error is the signal handler's.
    pub fn run<T: Send>(
        self,
        py: Python,
        work: impl Fn(Arc<AtomicBool>) -> Result<T, Error> + Sync,
    ) -> PyResult<Result<T, Error>> {
        let stop = Arc::<AtomicBool>::default();
        let work = || contain(|| work(stop.clone())).flatten();
        py.detach(|| match self {
            Work::Brief => Ok(work()),
            Work::Long => watch(&work, &stop),
        })
    }
}

fn watch<T: Send>(work: &(impl Fn() -> T + Sync), stop: &AtomicBool) -> PyResult<T> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let send = move || _ = sender.send(work());
        if thread::Builder::new().spawn_scoped(scope, send).is_err() {
            return Ok(work());
        }
        loop {
            if let Ok(result) = receiver.recv_timeout(SIGNAL_INTERVAL) {
                return Ok(result);
            }
            // There is no interpreter to ask once it shuts down under a daemon thread.
            if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                stop.store(true, Ordering::Relaxed);
                return Err(raised);
            }
        }
    })
}
