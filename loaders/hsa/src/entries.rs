//! The C functions that go into the runtimes' tables. A call does not tell which copy of the
//! runtime it is for, so each copy gets functions of its own, which differ only in that number.

use crate::abi::*;
use crate::hooks::{self, Outcome};
use crate::policy::{Refusal, refusal};
use crate::session::{self, Session};
use hotswap_boundary::{contain, log};
use std::ffi::{c_char, c_int, c_void};

/// By the runtime's number.
pub static ENTRIES: [Entries; 8] = [
    Entries::of::<0>(),
    Entries::of::<1>(),
    Entries::of::<2>(),
    Entries::of::<3>(),
    Entries::of::<4>(),
    Entries::of::<5>(),
    Entries::of::<6>(),
    Entries::of::<7>(),
];

/// Runs a hook. A refusal is printed at every level of logging.
#[inline(never)]
fn enter(runtime: usize, hook: &dyn Fn(&Session) -> Outcome) -> Status {
    let Some(session) = session::current(runtime) else { return Status::ERROR };
    let result = contain(|| hook(session)).map_err(|panic| refusal(Status::ERROR, panic));
    result.flatten().unwrap_or_else(|Refusal { status, reason }| {
        log("error: ", &format!("refusing to load a code object: {reason}"));
        status
    })
}

macro_rules! entries {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        pub struct Entries {
            $(pub $name: unsafe extern "C" fn($($type),*) -> Status,)*
        }

        impl Entries {
            const fn of<const RUNTIME: usize>() -> Entries {
                $(unsafe extern "C" fn $name<const N: usize>($($argument: $type),*) -> Status {
                    // SAFETY: the hook has the contract of the function that the caller meant.
                    enter(N, &|session| unsafe { hooks::$name(session, $($argument),*) })
                })*
                Entries { $($name: $name::<RUNTIME>,)* }
            }
        }
    };
}

entries! {
    agent_get_info(agent: Agent, attribute: c_int, value: *mut c_void);
    get_extension_table(extension: u16, major: u16, minor: u16, table: *mut c_void);
    get_major_extension_table(extension: u16, major: u16, size: usize, table: *mut c_void);
    reader_from_memory(start: *const c_void, size: usize, reader: *mut Reader);
    reader_from_file(file: c_int, reader: *mut Reader);
    reader_from_file_part(file: c_int, offset: usize, size: usize, reader: *mut Reader);
    reader_destroy(reader: Reader);
    load_agent_code_object(
        executable: Executable, agent: Agent, reader: Reader, options: *const c_char,
        loaded: *mut c_void
    );
    load_program_code_object(
        executable: Executable, reader: Reader, options: *const c_char, loaded: *mut c_void
    );
    load_code_object(
        executable: Executable, agent: Agent, object: CodeObject, options: *const c_char
    );
    executable_destroy(executable: Executable);
}
