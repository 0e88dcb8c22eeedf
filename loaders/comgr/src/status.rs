//! comgr's statuses, and its log.

use hotswap::Error;
use hotswap_boundary::{contain, explain, is_on, log};
use std::ffi::{CStr, c_int};
use std::sync::LazyLock;

pub static IS_VERBOSE: LazyLock<bool> = LazyLock::new(|| is_on("AMD_COMGR_EMIT_VERBOSE_LOGS"));

#[repr(C)]
pub enum Status {
    Success,
    Error,
    InvalidArgument,
    OutOfResources,
}

pub fn name(status: c_int) -> Result<&'static CStr, Error> {
    const NAMES: [&CStr; 4] = [c"SUCCESS", c"ERROR", c"INVALID_ARGUMENT", c"OUT_OF_RESOURCES"];
    let name = usize::try_from(status).ok().and_then(|index| NAMES.get(index));
    name.copied().ok_or_else(|| invalid("there is no such status"))
}

pub fn invalid(why: &str) -> Error {
    Error::InvalidOption(why.into())
}

/// Runs the body of an exported function.
pub fn status_of(body: impl FnOnce() -> Result<(), Error>) -> Status {
    let Err(error) = contain(body).flatten() else { return Status::Success };
    if *IS_VERBOSE {
        let _ = contain(|| log("error: ", &explain(&error)));
    }
    match error {
        Error::InvalidOption(_) | Error::WrongInput(_) | Error::Malformed(_) => {
            Status::InvalidArgument
        }
        Error::OutOfMemory(_) => Status::OutOfResources,
        _ => Status::Error,
    }
}
