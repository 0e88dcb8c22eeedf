//! The two functions that the runtime looks for.

use crate::abi::{CORE_MAJOR, Core, RootTable, Version, offset};
use crate::{hooks, session, settings};
use hotswap_boundary::{contain, lock, log};
use std::ffi::c_char;
use std::sync::Mutex;

/// The entries that were replaced. There are none between `OnUnload` and the next `OnLoad`.
static REPLACED: Mutex<Vec<Replaced>> = Mutex::new(Vec::new());

struct Replaced {
    entry: *mut *const (),
    original: *const (),
    hook: *const (),
}

// SAFETY: these are addresses of functions and of the runtime's static table, which no thread owns.
unsafe impl Send for Replaced {}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    table: Option<&RootTable>,
    _runtime_version: u64,
    _failed_tool_count: u64,
    _failed_tool_names: *const *const c_char,
) -> bool {
    let root = table.filter(|root| root.version.table_size as usize >= size_of::<RootTable>());
    let core = root.map_or(std::ptr::null_mut(), |root| root.core);
    // SAFETY: the runtime gives its own table.
    let is_installed = contain(|| unsafe { install(core) }).unwrap_or(false);
    if !is_installed {
        log("error: ", "this HSA runtime's function table is unknown; NOTHING will be rewritten");
    }
    is_installed
}

/// # Safety
/// `table` is null or the runtime's core table, and no other thread uses it.
unsafe fn install(table: *mut Version) -> bool {
    let mut replaced = lock(&REPLACED);
    // The tool is listed twice. Hooks around our own hooks would call themselves for ever.
    if !replaced.is_empty() {
        return true;
    }
    // SAFETY: every version of the table begins with its version.
    if table.is_null() || unsafe { (*table).major } != CORE_MAJOR {
        return false;
    }
    // SAFETY: the version is the one that `Core` describes.
    let Some(core) = (unsafe { Core::read(table) }) else { return false };
    settings::announce();

    // The array makes each hook have the type of the entry that it replaces.
    macro_rules! hooks {
        ($($name:ident),*) => {
            [$((offset::$name, [hooks::$name, core.$name][0] as *const ())),*]
        };
    }
    let hooks = hooks![
        get_extension_table,
        get_major_extension_table,
        reader_from_file,
        reader_from_memory,
        reader_destroy,
        load_agent_code_object,
        load_program_code_object,
        load_code_object,
        executable_destroy
    ];
    session::begin(core);
    replaced.extend(hooks.map(|(offset, hook)| {
        // SAFETY: `Core::read` found an entry there.
        unsafe {
            let entry = table.byte_add(offset).cast::<*const ()>();
            Replaced { entry, original: entry.replace(hook), hook }
        }
    }));
    true
}

/// Frees no code: the loader outlives this call.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnUnload() {
    for Replaced { entry, original, hook } in lock(&REPLACED).drain(..) {
        // SAFETY: the runtime keeps its table until its tools are unloaded.
        unsafe {
            // A later tool may have put its own hook there, which is not ours to remove.
            if entry.read() == hook {
                entry.write(original);
            }
        }
    }
}
