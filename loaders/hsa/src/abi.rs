//! The part of `hsa_api_trace.h` that the tool uses. The tests' host is compiled against that
//! header, and so checks these offsets.

use std::ffi::{c_char, c_int, c_void};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Status = Status(0);
    pub const INFO_BREAK: Status = Status(1);
    pub const ERROR: Status = Status(0x1000);
    pub const INVALID_AGENT: Status = Status(0x1004);
    pub const OUT_OF_RESOURCES: Status = Status(0x1008);
    pub const INCOMPATIBLE_ARGUMENTS: Status = Status(0x100d);
    pub const INVALID_CODE_OBJECT: Status = Status(0x1010);
    pub const INVALID_CODE_OBJECT_READER: Status = Status(0x1021);
}

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[repr(C)]
        pub struct $name(pub u64);
    )*};
}
handles!(Agent, Isa, Executable, Reader, CodeObject);

pub const AGENT_INFO_ASIC_REVISION: c_int = 0xa012;
pub const B0_REVISION: u32 = 1;
pub const ISA_INFO_NAME_LENGTH: c_int = 0;
pub const ISA_INFO_NAME: c_int = 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Version {
    pub major: u32,
    /// The header calls it `minor_id`.
    pub table_size: u32,
    step: u32,
    reserved: u32,
}

#[repr(C)]
pub struct RootTable {
    pub version: Version,
    pub core: *mut Version,
}

pub const CORE_MAJOR: u32 = 2;

pub type Visit<T> = unsafe extern "C" fn(T, *mut c_void) -> Status;

/// Declares `Core`, a copy of some entries of the core table, and in `offset` where each lies.
macro_rules! core_table {
    ($($offset:literal $name:ident($($parameter:ty),*);)*) => {
        pub struct Core {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        #[allow(non_upper_case_globals, reason = "named like the entries")]
        pub mod offset {
            $(pub const $name: usize = $offset;)*
        }

        impl Core {
            /// `None` if the table is too short for an entry, or holds null there.
            ///
            /// # Safety
            /// `table` is a core table of version `CORE_MAJOR`.
            #[allow(unsafe_code, reason = "reads the runtime's table")]
            pub unsafe fn read(table: *const Version) -> Option<Core> {
                // SAFETY: each entry is within the table's size, and has this type or is null.
                unsafe {
                    let size = (*table).table_size as usize;
                    let fits = |offset| offset + size_of::<usize>() <= size;
                    let entry = |offset| fits(offset).then(|| table.byte_add(offset));
                    Some(Core { $($name: entry(offset::$name)?.cast::<Option<_>>().read()?,)* })
                }
            }
        }
    };
}

core_table! {
    48 get_extension_table(u16, u16, u16, *mut c_void);
    56 iterate_agents(Visit<Agent>, *mut c_void);
    64 agent_get_info(Agent, c_int, *mut c_void);
    688 executable_destroy(Executable);
    696 load_code_object(Executable, Agent, CodeObject, *const c_char);
    800 get_major_extension_table(u16, u16, usize, *mut c_void);
    880 agent_iterate_isas(Agent, Visit<Isa>, *mut c_void);
    888 isa_get_info(Isa, c_int, *mut c_void);
    936 reader_from_file(c_int, *mut Reader);
    944 reader_from_memory(*const c_void, usize, *mut Reader);
    952 reader_destroy(Reader);
    968 load_program_code_object(Executable, Reader, *const c_char, *mut c_void);
    976 load_agent_code_object(Executable, Agent, Reader, *const c_char, *mut c_void);
}

/// The number and major version of AMD's loader extension.
pub const LOADER_EXTENSION: (u16, u16) = (0x201, 1);
/// The minor version that brought `reader_from_file_part`.
pub const LOADER_MINOR_WITH_READER: u16 = 2;

pub type ReaderFromFilePart = unsafe extern "C" fn(c_int, usize, usize, *mut Reader) -> Status;

#[repr(C)]
pub struct LoaderTable {
    earlier: [usize; 5],
    pub reader_from_file_part: Option<ReaderFromFilePart>,
}
