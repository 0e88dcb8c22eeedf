//! The C API. `hotswap.h` is generated from this crate, comments included.

#![allow(unsafe_code, reason = "C passes raw pointers")]
#![allow(non_camel_case_types, reason = "the names are the header's")]
#![allow(clippy::missing_safety_doc, reason = "the comments give each contract in C's terms")]
#![warn(clippy::undocumented_unsafe_blocks)]

mod options;
mod result;

pub use options::*;
pub use result::*;

use hotswap::Error;
use hotswap_boundary::contain;
use std::ffi::{c_char, c_void};

/// Rewrites the `size` bytes at `input`: a code object, or a container of code objects.
///
/// `options` may be NULL, for the defaults. `*result` is set whatever the verdict; free it with
/// hotswap_result_free. It refers to the input, which must stay valid and unchanged until then.
/// With a NULL `result` the call only fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hotswap_rewrite(
    input: *const c_void,
    size: usize,
    options: *const hotswap_options_t,
    result: *mut *mut hotswap_result_t,
) -> hotswap_verdict_t {
    if result.is_null() {
        return hotswap_verdict_t::HOTSWAP_FAILED;
    }
    let made = contain(|| {
        // SAFETY: the caller vouches for both, and keeps the input for as long as the result.
        let (input, options) = unsafe { (bytes_at(input, size)?, options::read(options)?) };
        Ok(hotswap_result_t::of(input, options))
    });
    let made = made.flatten().unwrap_or_else(hotswap_result_t::failed);
    let verdict = made.verdict();
    // SAFETY: it is not null, and the caller gave it to be written.
    unsafe { result.write(Box::into_raw(Box::new(made))) };
    verdict
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// # Safety
/// Unless it is null, `start` leads to `size` bytes that do not change during `'a`.
unsafe fn bytes_at<'a>(start: *const c_void, size: usize) -> Result<&'a [u8], Error> {
    if start.is_null() || isize::try_from(size).is_err() {
        return Err(Error::InvalidOption("the input is NULL, or its size is impossible".into()));
    }
    // SAFETY: by this function's contract.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), size) })
}
