//! comgr's two rewrite functions and the data objects that they need, under comgr's names.
//! This file is the C boundary; the contracts are those of `amd_comgr.h`.

#![allow(unsafe_code, reason = "C passes raw pointers")]
#![allow(clippy::missing_safety_doc, reason = "the contracts are comgr's")]
#![warn(clippy::undocumented_unsafe_blocks)]

mod data;
mod elf;
mod rewrite;
mod status;

use data::{Handle, Kind};
use status::{Status, invalid, status_of};
use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;

/// A pointer for a result, which may be null.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[repr(C)]
pub struct RewriteOptions {
    size: usize,
    flags: u64,
}

fn given<T>(pointer: Option<T>) -> Result<T, hotswap::Error> {
    pointer.ok_or_else(|| invalid("a required pointer is null"))
}

/// The version of comgr's interface that brought the newer rewrite function.
#[unsafe(no_mangle)]
pub extern "C" fn amd_comgr_get_version(major: Out<usize>, minor: Out<usize>) {
    for (out, number) in [(major, 3), (minor, 4)] {
        if let Some(out) = out {
            out.write(number);
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn amd_comgr_status_string(status: c_int, text: Out<*const c_char>) -> Status {
    status_of(|| {
        given(text)?.write(status::name(status)?.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn amd_comgr_create_data(kind: Kind, data: Out<Handle>) -> Status {
    status_of(|| {
        given(data)?.write(data::create(kind, None)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn amd_comgr_release_data(data: Handle) -> Status {
    status_of(|| data::release(data))
}

#[unsafe(no_mangle)]
pub extern "C" fn amd_comgr_get_data_kind(data: Handle, kind: Out<Kind>) -> Status {
    status_of(|| {
        let kind = given(kind)?.write(Kind::UNDEF);
        *kind = data::get(data)?.kind;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amd_comgr_set_data(data: Handle, size: usize, bytes: *const u8) -> Status {
    status_of(|| {
        if bytes.is_null() || !(1..=isize::MAX as usize).contains(&size) {
            return Err(invalid("there are no bytes to set"));
        }
        // SAFETY: the caller gives `size` bytes.
        data::set(data, unsafe { std::slice::from_raw_parts(bytes, size) })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amd_comgr_get_data(
    data: Handle,
    size: Out<usize>,
    bytes: *mut u8,
) -> Status {
    status_of(|| {
        let (stored, size) = (data::get(data)?.bytes()?, given(size)?);
        if bytes.is_null() {
            size.write(stored.len());
        } else {
            // SAFETY: a caller that gives a buffer has put its size in `size`.
            unsafe { fill(bytes, size.assume_init(), &stored) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amd_comgr_get_data_isa_name(
    data: Handle,
    size: Out<usize>,
    name: *mut u8,
) -> Status {
    status_of(|| {
        let (data, size) = (data::get(data)?, given(size)?);
        if ![Kind::RELOCATABLE, Kind::EXECUTABLE].contains(&data.kind) {
            return Err(invalid("only relocatable and executable data have an ISA"));
        }
        let text = elf::isa_name(&data.bytes()?)? + "\0";
        if !name.is_null() {
            // SAFETY: a caller that gives a buffer has put its size in `size`.
            unsafe { fill(name, size.assume_init(), text.as_bytes()) };
        }
        size.write(text.len());
        Ok(())
    })
}

/// # Safety
/// `buffer` has room for `size` bytes.
unsafe fn fill(buffer: *mut u8, size: usize, bytes: &[u8]) {
    // SAFETY: neither side is overrun, and the caller never sees our own bytes' address.
    unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), size.min(bytes.len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amd_comgr_hotswap_rewrite(
    input: Handle,
    source_isa: *const c_char,
    target_isa: *const c_char,
    output: Out<Handle>,
) -> Status {
    // SAFETY: the caller gives null or strings.
    status_of(|| unsafe { rewrite_into(output, input, [source_isa, target_isa], 0) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amd_comgr_hotswap_rewrite_with_options(
    input: Handle,
    source_isa: *const c_char,
    target_isa: *const c_char,
    options: *const RewriteOptions,
    output: Out<Handle>,
) -> Status {
    status_of(|| {
        // SAFETY: the size comes first, and is read alone until it says that there is more.
        if options.is_null() || unsafe { (*options).size } < size_of::<RewriteOptions>() {
            return Err(invalid("the options are null, or their size is too small"));
        }
        // SAFETY: the size covers the flags, and the caller gives null or strings.
        unsafe { rewrite_into(output, input, [source_isa, target_isa], (*options).flags) }
    })
}

/// # Safety
/// Each ISA name is null, or ends in a NUL.
unsafe fn rewrite_into(
    output: Out<Handle>,
    input: Handle,
    isa_names: [*const c_char; 2],
    flags: u64,
) -> Result<(), hotswap::Error> {
    // SAFETY: by this function's contract.
    let text = |name: *const c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let [source, target] = isa_names.map(|name| given(text(name)).map(CStr::to_string_lossy));
    given(output)?.write(rewrite::executable(input, &source?, &target?, flags)?);
    Ok(())
}
