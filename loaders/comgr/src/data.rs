//! Data objects. A handle is a key, not an address, so a stale or foreign one is only an error.

use crate::status::invalid;
use hotswap::{Error, Rewritten};
use hotswap_boundary::{copy, lock};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

static OBJECTS: Mutex<BTreeMap<Handle, Data>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Handle(u64);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Kind(c_int);

impl Kind {
    pub const UNDEF: Kind = Kind(0);
    pub const RELOCATABLE: Kind = Kind(7);
    pub const EXECUTABLE: Kind = Kind(8);
    const LAST: Kind = Kind(0x15);
}

#[derive(Clone)]
pub struct Data {
    pub kind: Kind,
    /// Shared, so that no lock is held during a rewrite and an unchanged output is not copied.
    bytes: Option<Arc<Bytes>>,
}

pub enum Bytes {
    Set(Vec<u8>),
    Rewritten(Rewritten<'static>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Set(bytes) => bytes,
            Bytes::Rewritten(rewritten) => rewritten.bytes(),
        }
    }
}

impl Data {
    pub fn bytes(self) -> Result<Arc<Bytes>, Error> {
        self.bytes.ok_or_else(|| invalid("the data object holds no bytes"))
    }
}

pub fn create(kind: Kind, bytes: Option<Arc<Bytes>>) -> Result<Handle, Error> {
    if kind <= Kind::UNDEF || kind > Kind::LAST {
        return Err(invalid("there is no such data kind"));
    }
    let handle = Handle(NEXT_HANDLE.fetch_add(1, Ordering::Relaxed));
    lock(&OBJECTS).insert(handle, Data { kind, bytes });
    Ok(handle)
}

pub fn get(handle: Handle) -> Result<Data, Error> {
    lock(&OBJECTS).get(&handle).cloned().ok_or_else(unknown_handle)
}

pub fn set(handle: Handle, bytes: &[u8]) -> Result<(), Error> {
    let bytes = Arc::new(Bytes::Set(copy(bytes)?));
    lock(&OBJECTS).get_mut(&handle).ok_or_else(unknown_handle)?.bytes = Some(bytes);
    Ok(())
}

pub fn release(handle: Handle) -> Result<(), Error> {
    let released = lock(&OBJECTS).remove(&handle);
    released.map(drop).ok_or_else(unknown_handle)
}

fn unknown_handle() -> Error {
    invalid("the data object was released, or does not come from this library")
}
