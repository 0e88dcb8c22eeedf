//! What the tool does in place of the runtime's functions. Each hook has the contract of the
//! function that it replaces, and passes its arguments on.

use crate::abi::*;
use crate::device::{self, Device, Stepping};
use crate::entries::ENTRIES;
use crate::policy::{Code, Refusal, decide, is_covered, refusal};
use crate::session::Session;
use crate::source::Source;
use hotswap_boundary::lock;
use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

/// The runtime's answer, or the tool's own.
pub type Outcome = Result<Status, Refusal>;

/// Shows an A0 as a B0, to libraries that otherwise hold back their kernels.
pub unsafe fn agent_get_info(
    Session { core, .. }: &Session,
    agent: Agent,
    attribute: c_int,
    value: *mut c_void,
) -> Outcome {
    // SAFETY: the caller's arguments.
    let status = unsafe { (core.agent_get_info)(agent, attribute, value) };
    if (status, attribute) == (Status::SUCCESS, AGENT_INFO_ASIC_REVISION)
        && Device::of(core, agent) == Device::Gfx1250(Stepping::A0)
    {
        // SAFETY: the runtime has just written a `u32` there.
        unsafe { value.cast::<u32>().write_unaligned(B0_REVISION) };
    }
    Ok(status)
}

/// Notes what `source` finds behind a reader, if `status` says that one was made.
///
/// # Safety
/// `status` is that of the call that was to write `reader`.
unsafe fn note_reader(
    session: &Session,
    status: Status,
    reader: *mut Reader,
    source: impl FnOnce() -> Source,
) -> Outcome {
    if status == Status::SUCCESS {
        // SAFETY: by this function's contract.
        let (reader, source) = (unsafe { *reader }, Arc::new(source()));
        lock(&session.readers).insert(reader, source);
    }
    Ok(status)
}

pub unsafe fn reader_from_memory(
    session: &Session,
    start: *const c_void,
    size: usize,
    reader: *mut Reader,
) -> Outcome {
    // SAFETY: the memory outlasts the reader, and the source goes with the reader.
    unsafe {
        let status = (session.core.reader_from_memory)(start, size, reader);
        note_reader(session, status, reader, || Source::in_memory(start.cast(), size))
    }
}

pub unsafe fn reader_from_file(session: &Session, file: c_int, reader: *mut Reader) -> Outcome {
    // SAFETY: the file is open if the runtime could make a reader of it.
    unsafe {
        let status = (session.core.reader_from_file)(file, reader);
        note_reader(session, status, reader, || Source::in_file(file, 0, 0))
    }
}

pub unsafe fn reader_from_file_part(
    session: &Session,
    file: c_int,
    offset: usize,
    size: usize,
    reader: *mut Reader,
) -> Outcome {
    let Some(original) = *lock(&session.reader_from_file_part) else { return Ok(Status::ERROR) };
    // SAFETY: the file is open if the runtime could make a reader of it.
    unsafe {
        let status = original(file, offset, size, reader);
        note_reader(session, status, reader, || Source::in_file(file, offset, size))
    }
}

pub unsafe fn reader_destroy(session: &Session, reader: Reader) -> Outcome {
    // SAFETY: the caller's argument.
    Ok(destroy(&session.readers, reader, || unsafe { (session.core.reader_destroy)(reader) }))
}

pub unsafe fn executable_destroy(session: &Session, executable: Executable) -> Outcome {
    // SAFETY: the caller's argument.
    let call = || unsafe { (session.core.executable_destroy)(executable) };
    Ok(destroy(&session.loaded, executable, call))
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

/// The code to load in place of the program's, if any. It lives as long as the executable.
fn replacement(
    session: &Session,
    executable: Executable,
    agent: Agent,
    source: Option<&Source>,
) -> Result<Option<Code>, Refusal> {
    let code = decide(Device::of(&session.core, agent), source)?;
    if let Some(code) = &code {
        lock(&session.loaded).entry(executable).or_default().push(code.clone());
    }
    Ok(code)
}

/// An object for no agent serves every agent, so it cannot be rewritten for some.
fn require_no_change(core: &Core, source: Option<&Source>) -> Result<(), Refusal> {
    for device in device::present(core) {
        let device = if device == Device::Unknown { Device::Gfx1250(Stepping::A0) } else { device };
        if decide(device, source)?.is_some() {
            let why = "it needs rewriting, but is loaded for no agent in particular";
            return Err(refusal(Status::INCOMPATIBLE_ARGUMENTS, why));
        }
    }
    Ok(())
}

pub unsafe fn load_agent_code_object(
    session: &Session,
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut c_void,
) -> Outcome {
    let core = &session.core;
    // SAFETY: the caller's arguments, with a reader that is the caller's or ours.
    let load = |reader| unsafe {
        (core.load_agent_code_object)(executable, agent, reader, options, loaded)
    };
    let source = lock(&session.readers).get(&reader).cloned();
    // The program's own reader knows the file's name, which profilers show.
    let Some(code) = replacement(session, executable, agent, source.as_deref())? else {
        return Ok(load(reader));
    };
    let (code, mut ours) = (code.bytes(), Reader(0));
    // SAFETY: the code lives as long as the executable, and so outlasts our reader.
    unsafe {
        let status = (core.reader_from_memory)(code.as_ptr().cast(), code.len(), &raw mut ours);
        if status != Status::SUCCESS {
            return Err(refusal(status, "the runtime gave no reader for the rewritten code"));
        }
        let status = load(ours);
        (core.reader_destroy)(ours);
        Ok(status)
    }
}

pub unsafe fn load_program_code_object(
    Session { core, readers, .. }: &Session,
    executable: Executable,
    reader: Reader,
    options: *const c_char,
    loaded: *mut c_void,
) -> Outcome {
    let source = lock(readers).get(&reader).cloned();
    require_no_change(core, source.as_deref())?;
    // SAFETY: the caller's arguments.
    Ok(unsafe { (core.load_program_code_object)(executable, reader, options, loaded) })
}

/// The deprecated load. The handle of its object is the address of the ELF file.
pub unsafe fn load_code_object(
    session: &Session,
    executable: Executable,
    agent: Agent,
    object: CodeObject,
    options: *const c_char,
) -> Outcome {
    let core = &session.core;
    // SAFETY: the caller's arguments, with an object that is the caller's or ours.
    let load = |object| unsafe { (core.load_code_object)(executable, agent, object, options) };
    let is_for_all = agent == Agent(0);
    if !is_for_all && !is_covered(Device::of(core, agent)) {
        return Ok(load(object));
    }
    // SAFETY: the runtime is about to read the same file, and the source goes with this call.
    let source = unsafe { Source::of_unknown_size(object.0 as *const u8) };
    let code = match is_for_all {
        true => require_no_change(core, Some(&source)).map(|()| None)?,
        false => replacement(session, executable, agent, Some(&source))?,
    };
    Ok(load(code.as_ref().map_or(object, |code| CodeObject(code.bytes().as_ptr() as u64))))
}

pub unsafe fn get_major_extension_table(
    session: &Session,
    extension: u16,
    major: u16,
    size: usize,
    table: *mut c_void,
) -> Outcome {
    // SAFETY: the caller's arguments; the table has `size` bytes.
    unsafe {
        let status = (session.core.get_major_extension_table)(extension, major, size, table);
        let has_reader = (extension, major) == LOADER_EXTENSION && size >= size_of::<LoaderTable>();
        if status == Status::SUCCESS && has_reader {
            hook_loader_table(session, table.cast());
        }
        Ok(status)
    }
}

pub unsafe fn get_extension_table(
    session: &Session,
    extension: u16,
    major: u16,
    minor: u16,
    table: *mut c_void,
) -> Outcome {
    // SAFETY: the caller's arguments; the table has the size of that version.
    unsafe {
        let status = (session.core.get_extension_table)(extension, major, minor, table);
        let has_reader =
            (extension, major) == LOADER_EXTENSION && minor >= LOADER_MINOR_WITH_READER;
        if status == Status::SUCCESS && has_reader {
            hook_loader_table(session, table.cast());
        }
        Ok(status)
    }
}

/// # Safety
/// The runtime has just filled `table`.
unsafe fn hook_loader_table(session: &Session, table: *mut LoaderTable) {
    // SAFETY: by this function's contract.
    let entry = unsafe { &mut (*table).reader_from_file_part };
    let ours = ENTRIES[session.runtime].reader_from_file_part;
    // One way to get the table may be built on the other, and then it is hooked already.
    if let Some(original) = entry.filter(|&found| !std::ptr::fn_addr_eq(found, ours)) {
        *lock(&session.reader_from_file_part) = Some(original);
        *entry = Some(ours);
    }
}
