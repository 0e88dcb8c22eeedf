//! Tries the HSA tool in this process, before a program relies on it.

use anyhow::Result;
use libloading::os::unix::{Library, RTLD_NOW};
use object::Endianness;
use object::read::elf::ElfFile64;
use std::path::Path;

/// What a runtime looks for in a preloaded tool.
const ENTRY_POINTS: [&str; 2] = ["OnLoad", "HSA_AMD_TOOL_PRIORITY"];

#[allow(unsafe_code, reason = "loading a library runs its initializers")]
pub fn load(tool: &Path) -> Result<()> {
    // The dynamic linker crashes on a file that is cut short.
    ElfFile64::<Endianness>::parse(&*std::fs::read(tool)?)?;
    // SAFETY: it is the library that the user's program is about to be given.
    let library = unsafe { Library::open(Some(tool), RTLD_NOW) }?;
    for name in ENTRY_POINTS {
        // SAFETY: the address is not used.
        unsafe { library.get::<*const ()>(name) }?;
    }
    Ok(())
}
