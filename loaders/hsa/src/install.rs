//! The two functions that the runtime looks for.

use crate::abi::{CORE_MAJOR, Core, RootTable, Version, offset};
use crate::{hooks, session, settings};
use hotswap_boundary::{contain, lock, log};
use std::ffi::c_char;
use std::sync::Mutex;

/// The entries that were replaced. There are none between `OnUnload` and the next `OnLoad`.
static REPLACED: Mutex<Vec<Replaced>> = Mutex::new(Vec::new());

struct Replaced {
    table: *mut Version,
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
    let result = contain(|| unsafe { install(core) }).unwrap_or(Err("the tool has a bug"));
    if let Err(why) = result {
        log("error: ", &format!("{why}; NOTHING will be rewritten for this HSA runtime"));
    }
    result.is_ok()
}

/// # Safety
/// `table` is null or the runtime's core table, and no other thread uses it.
unsafe fn install(table: *mut Version) -> Result<(), &'static str> {
    const UNKNOWN: &str = "the function table is unknown";
    let mut replaced = lock(&REPLACED);
    match replaced.first() {
        // The tool is listed twice. Hooks around our own hooks would call themselves for ever.
        Some(first) if first.table == table => return Ok(()),
        // A hook cannot tell which runtime it is called for.
        Some(_) => return Err("the tool already serves another runtime in this process"),
        None => {}
    }
    // SAFETY: every version of the table begins with its version.
    if table.is_null() || unsafe { (*table).major } != CORE_MAJOR {
        return Err(UNKNOWN);
    }
    // SAFETY: the version is the one that `Core` describes.
    let core = unsafe { Core::read(table) }.ok_or(UNKNOWN)?;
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
            Replaced { table, entry, original: entry.replace(hook), hook }
        }
    }));
    Ok(())
}

/// Frees no code: the loader outlives this call.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnUnload() {
    for Replaced { entry, original, hook, .. } in lock(&REPLACED).drain(..) {
        // SAFETY: the runtime keeps its table until its tools are unloaded.
        unsafe {
            // A later tool may have put its own hook there, which is not ours to remove.
            if entry.read() == hook {
                entry.write(original);
            }
        }
    }
}
