//! What the tool puts into the runtime's table. Each hook has the contract of the function that it
//! replaces, and passes its arguments on.

use crate::abi::*;
use crate::device::{self, Device, Stepping};
use crate::policy::{Refusal, decide, is_covered, refusal};
use crate::session::{self, Session};
use crate::source::Source;
use hotswap_boundary::{contain, lock, log};
use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

/// It is in no session, since programs keep an extension's table across a shutdown.
static READER_FROM_FILE_PART: Mutex<Option<ReaderFromFilePart>> = Mutex::new(None);

/// Runs the body of a hook. A refusal is printed at every level of logging.
fn hook(body: impl FnOnce(&Session) -> Result<Status, Refusal>) -> Status {
    let Some(session) = session::current() else { return Status::ERROR };
    let result = contain(|| body(session)).map_err(|panic| refusal(Status::ERROR, panic));
    result.flatten().unwrap_or_else(|Refusal { status, reason }| {
        log("error: ", &format!("refusing to load a code object: {reason}"));
        status
    })
}

/// Makes a reader with `make`, and notes what `source` finds behind it.
///
/// # Safety
/// If `make` succeeds, it has written `reader`.
unsafe fn new_reader(
    reader: *mut Reader,
    make: impl FnOnce(&Core) -> Status,
    source: impl FnOnce() -> Source,
) -> Status {
    hook(|session| {
        let status = make(&session.core);
        if status == Status::SUCCESS {
            // SAFETY: by this function's contract.
            let (reader, source) = (unsafe { *reader }, Arc::new(source()));
            lock(&session.readers).insert(reader, source);
        }
        Ok(status)
    })
}

pub unsafe extern "C" fn reader_from_memory(
    start: *const c_void,
    size: usize,
    reader: *mut Reader,
) -> Status {
    // SAFETY: the memory outlasts the reader, and the source goes with the reader.
    unsafe {
        let make = |core: &Core| (core.reader_from_memory)(start, size, reader);
        new_reader(reader, make, || Source::in_memory(start.cast(), size))
    }
}

pub unsafe extern "C" fn reader_from_file(file: c_int, reader: *mut Reader) -> Status {
    // SAFETY: the file is open if the runtime could make a reader of it.
    unsafe {
        let make = |core: &Core| (core.reader_from_file)(file, reader);
        new_reader(reader, make, || Source::in_file(file, None))
    }
}

unsafe extern "C" fn reader_from_file_part(
    file: c_int,
    offset: usize,
    size: usize,
    reader: *mut Reader,
) -> Status {
    let Some(original) = *lock(&READER_FROM_FILE_PART) else { return Status::ERROR };
    // SAFETY: the file is open if the runtime could make a reader of it.
    unsafe {
        let make = |_: &Core| original(file, offset, size, reader);
        new_reader(reader, make, || Source::in_file(file, Some((offset as u64, size as u64))))
    }
}

pub unsafe extern "C" fn reader_destroy(reader: Reader) -> Status {
    // SAFETY: the caller's argument.
    hook(|it| Ok(destroy(&it.readers, reader, || unsafe { (it.core.reader_destroy)(reader) })))
}

pub unsafe extern "C" fn executable_destroy(executable: Executable) -> Status {
    hook(|session| {
        // SAFETY: the caller's argument.
        let call = || unsafe { (session.core.executable_destroy)(executable) };
        Ok(destroy(&session.loaded, executable, call))
    })
}

/// Takes a handle's record out before the call, since right after it another thread may be given
/// the same handle. The record lives through the call, and goes back if that fails.
fn destroy<K: Eq + Hash, V>(
    records: &Mutex<HashMap<K, V>>,
    handle: K,
    call: impl FnOnce() -> Status,
) -> Status {
    let record = lock(records).remove(&handle);
    let status = call();
    if let Some(record) = record.filter(|_| status != Status::SUCCESS) {
        lock(records).insert(handle, record);
    }
    status
}

pub unsafe extern "C" fn load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut c_void,
) -> Status {
    hook(|Session { core, readers, loaded: owned }| {
        // SAFETY: the caller's arguments, with a reader that is the caller's or ours.
        let load = |reader| unsafe {
            (core.load_agent_code_object)(executable, agent, reader, options, loaded)
        };
        let source = lock(readers).get(&reader).cloned();
        // The program's own reader knows the file's name, which profilers show.
        let Some(code) = decide(Device::of(core, agent), source.as_deref())? else {
            return Ok(load(reader));
        };
        lock(owned).entry(executable).or_default().push(code.clone());
        let (code, mut ours) = (code.bytes(), Reader(0));
        // SAFETY: the code now lives as long as the executable, and so outlasts our reader.
        unsafe {
            let status = (core.reader_from_memory)(code.as_ptr().cast(), code.len(), &raw mut ours);
            if status != Status::SUCCESS {
                return Err(refusal(status, "the runtime gave no reader for the rewritten code"));
            }
            let status = load(ours);
            (core.reader_destroy)(ours);
            Ok(status)
        }
    })
}

/// Such an object serves every agent, so it cannot be rewritten for some.
pub unsafe extern "C" fn load_program_code_object(
    executable: Executable,
    reader: Reader,
    options: *const c_char,
    loaded: *mut c_void,
) -> Status {
    hook(|Session { core, readers, .. }| {
        let source = lock(readers).get(&reader).cloned();
        for device in device::present(core) {
            let device =
                if device == Device::Unknown { Device::Gfx1250(Stepping::A0) } else { device };
            if decide(device, source.as_deref())?.is_some() {
                let why = "it needs rewriting, but is loaded for no agent in particular";
                return Err(refusal(Status::INCOMPATIBLE_ARGUMENTS, why));
            }
        }
        // SAFETY: the caller's arguments.
        Ok(unsafe { (core.load_program_code_object)(executable, reader, options, loaded) })
    })
}

/// The deprecated load, whose handle does not show the bytes.
pub unsafe extern "C" fn load_code_object(
    executable: Executable,
    agent: Agent,
    object: CodeObject,
    options: *const c_char,
) -> Status {
    hook(|Session { core, .. }| {
        let devices = match agent {
            Agent(0) => device::present(core),
            _ => vec![Device::of(core, agent)],
        };
        if devices.into_iter().any(is_covered) {
            let why = "hsa_executable_load_code_object hides it from the tool; use a reader";
            return Err(refusal(Status::INCOMPATIBLE_ARGUMENTS, why));
        }
        // SAFETY: the caller's arguments.
        Ok(unsafe { (core.load_code_object)(executable, agent, object, options) })
    })
}

pub unsafe extern "C" fn get_major_extension_table(
    extension: u16,
    major: u16,
    size: usize,
    table: *mut c_void,
) -> Status {
    // SAFETY: the caller's arguments; the table has `size` bytes.
    hook(|session| unsafe {
        let status = (session.core.get_major_extension_table)(extension, major, size, table);
        let has_reader = (extension, major) == LOADER_EXTENSION && size >= size_of::<LoaderTable>();
        if status == Status::SUCCESS && has_reader {
            hook_loader_table(table.cast());
        }
        Ok(status)
    })
}

pub unsafe extern "C" fn get_extension_table(
    extension: u16,
    major: u16,
    minor: u16,
    table: *mut c_void,
) -> Status {
    // SAFETY: the caller's arguments; the table has the size of that version.
    hook(|session| unsafe {
        let status = (session.core.get_extension_table)(extension, major, minor, table);
        let has_reader =
            (extension, major) == LOADER_EXTENSION && minor >= LOADER_MINOR_WITH_READER;
        if status == Status::SUCCESS && has_reader {
            hook_loader_table(table.cast());
        }
        Ok(status)
    })
}

/// # Safety
/// The runtime has just filled `table`.
unsafe fn hook_loader_table(table: *mut LoaderTable) {
    // SAFETY: by this function's contract.
    let entry = unsafe { &mut (*table).reader_from_file_part };
    let ours: ReaderFromFilePart = reader_from_file_part;
    // One way to get the table may be built on the other, and then it is hooked already.
    if let Some(original) = entry.filter(|&found| !std::ptr::fn_addr_eq(found, ours)) {
        *lock(&READER_FROM_FILE_PART) = Some(original);
        *entry = Some(ours);
    }
}
