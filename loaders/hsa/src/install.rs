//! What the runtime looks for in a tool.

use crate::abi::{CORE_MAJOR, Core, RootTable, Version, offset};
use crate::entries::ENTRIES;
use crate::session;
use crate::settings::{self, SETTINGS};
use hotswap_boundary::{contain, lock, log};
use std::ffi::c_char;
use std::sync::Mutex;

/// The runtime starts any loaded library that has this, whatever `HSA_TOOLS_LIB` has become.
/// The lowest number comes first, nearest to the runtime.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 0;

/// The copies of the runtime that have been served. The position is a copy's number.
static RUNTIMES: Mutex<Vec<Runtime>> = Mutex::new(Vec::new());

struct Runtime {
    /// The address of its core table.
    table: usize,
    /// Whether some runtime has shut down since this one started. `OnUnload` does not tell which.
    may_have_ended: bool,
}

pub fn runtimes_served() -> usize {
    lock(&RUNTIMES).len()
}

/// A runtime that starts again gets its old number. One that has not ended gets a new one, since
/// our hooks may be in its table under another tool's, and would then call themselves for ever.
fn number_for(table: usize) -> Option<usize> {
    let mut runtimes = lock(&RUNTIMES);
    let ended = runtimes.iter().position(|it| it.table == table && it.may_have_ended);
    let started = Runtime { table, may_have_ended: false };
    match ended {
        Some(number) => runtimes[number] = started,
        None if runtimes.len() < ENTRIES.len() => runtimes.push(started),
        None => return None,
    }
    Some(ended.unwrap_or(runtimes.len() - 1))
}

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
    // SAFETY: every version of the table begins with its version.
    if table.is_null() || unsafe { (*table).major } != CORE_MAJOR {
        return Err(UNKNOWN);
    }
    // SAFETY: the version is the one that `Core` describes.
    let core = unsafe { Core::read(table) }.ok_or(UNKNOWN)?;

    // The tool may be listed twice.
    let load = core.load_agent_code_object;
    if ENTRIES.iter().any(|ours| std::ptr::fn_addr_eq(load, ours.load_agent_code_object)) {
        return Ok(());
    }
    let number =
        number_for(table.addr()).ok_or("this process has too many copies of the runtime")?;
    let ours = &ENTRIES[number];
    settings::announce();

    // The array makes each of ours have the type of the entry that it replaces.
    macro_rules! entries {
        ($($name:ident),*) => {
            vec![$((offset::$name, [ours.$name, core.$name][0] as *const ())),*]
        };
    }
    let mut entries = entries![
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
    if SETTINGS.reports_b0 {
        entries.extend(entries![agent_get_info]);
    }
    session::begin(number, core);
    for (offset, entry) in entries {
        // SAFETY: `Core::read` found an entry there.
        unsafe { table.byte_add(offset).cast::<*const ()>().write(entry) };
    }
    Ok(())
}

/// Removes no hooks: another runtime may still need its own, and the one that ends resets its
/// table. Frees no code: the loader outlives this call.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    lock(&RUNTIMES).iter_mut().for_each(|runtime| runtime.may_have_ended = true);
}
