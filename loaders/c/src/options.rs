//! The options as C gives them.

use hotswap::{Detail, DeviceName, Error, OnFailure, Options, Placement, Preset};
use hotswap_boundary::with_rules;
use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// Trampolines outside loops; a function that grows inside a loop is moved.
pub const HOTSWAP_PLACEMENT_AUTO: u32 = 0;
/// Trampolines everywhere.
pub const HOTSWAP_PLACEMENT_TRAMPOLINE: u32 = 1;
/// Every function that grows is moved.
pub const HOTSWAP_PLACEMENT_INLINE: u32 = 2;

/// A site that cannot be fixed fails the rewrite.
pub const HOTSWAP_ON_FAILURE_ERROR: u32 = 0;
/// A site that cannot be fixed stops the wave that reaches it, and gives a warning.
pub const HOTSWAP_ON_FAILURE_TRAP: u32 = 1;

/// Start each kernel with a harmless memory instruction.
pub const HOTSWAP_FLAG_ENTRY_TRAMPOLINES: u32 = 1;
/// For a B0 target, clear the multicast mask of tensor loads outside a cluster.
pub const HOTSWAP_FLAG_STRICT_MODE: u32 = 2;
/// List every kernel in the JSON report. This takes time.
pub const HOTSWAP_FLAG_DETAILS: u32 = 4;
/// Keep the JSON report to counts, failures and warnings. This saves time and memory.
pub const HOTSWAP_FLAG_COUNTS_ONLY: u32 = 8;
/// Keep each kernel's occupancy and scratch memory, for a runtime that launches by the original's metadata.
pub const HOTSWAP_FLAG_KEEP_LAUNCH_LIMITS: u32 = 16;

/// Without the waits and pads that AMD's manual or compiler shows to be needless.
pub const HOTSWAP_PRESET_STANDARD: u32 = 0;
/// Every wait and pad. Try this first when a result is in doubt.
pub const HOTSWAP_PRESET_CAUTIOUS: u32 = 1;
/// Also without those that are likely needless.
pub const HOTSWAP_PRESET_FAST: u32 = 2;

/// The runtime calls an A0 gfx1250. Nothing is renamed.
pub const HOTSWAP_DEVICE_NAME_GFX1250: u32 = 0;
/// It calls it gfx1250-strict. Entries get that name, and code objects are marked as built for it.
pub const HOTSWAP_DEVICE_NAME_STRICT: u32 = 1;
/// Either. Each gfx1250 entry stays, and gets a gfx1250-strict twin.
pub const HOTSWAP_DEVICE_NAME_BOTH: u32 = 2;

const KNOWN_FLAGS: u32 = HOTSWAP_FLAG_ENTRY_TRAMPOLINES
    | HOTSWAP_FLAG_STRICT_MODE
    | HOTSWAP_FLAG_DETAILS
    | HOTSWAP_FLAG_COUNTS_ONLY
    | HOTSWAP_FLAG_KEEP_LAUNCH_LIMITS;
/// The first release's struct ended with `jobs`. Its callers pass this size for ever.
const MIN_SIZE: usize = std::mem::offset_of!(hotswap_options_t, jobs) + size_of::<u32>();
/// No version's struct will be larger, so a size above this was never set.
const MAX_SIZE: usize = 4096;
const DEFAULT_ISA: &str = "amdgcn-amd-amdhsa--gfx1250";

/// How to rewrite. Zero is each field's default, so start from
/// `hotswap_options_t options = {.size = sizeof options};`. Later versions add fields at the end.
/// A library that is older than the caller accepts them while they are zero, and a newer one takes
/// those that the caller lacks as zero.
#[repr(C)]
pub struct hotswap_options_t {
    /// sizeof(hotswap_options_t)
    pub size: usize,
    /// comgr's name for what the input was built for. NULL is gfx1250 B0.
    pub source_isa: *const c_char,
    /// comgr's name for what it is to run on. NULL is gfx1250 A0.
    pub target_isa: *const c_char,
    /// Rule modes, such as "all=off,wmma-k128=scaled". Later ones win.
    pub rules: *const c_char,
    /// A HOTSWAP_PLACEMENT_ value.
    pub placement: u32,
    /// A HOTSWAP_ON_FAILURE_ value.
    pub on_failure: u32,
    /// HOTSWAP_FLAG_ bits.
    pub flags: u32,
    /// The most threads to use. 0 allows one for each core; 1 starts none.
    pub jobs: u32,
    /// A HOTSWAP_PRESET_ value. `rules` overrides it.
    pub preset: u32,
    /// A HOTSWAP_DEVICE_NAME_ value.
    pub device_name: u32,
}

/// # Safety
/// `start` is null, or leads to as many bytes as its `size` says, with strings that end in a NUL.
pub(crate) unsafe fn read(start: *const hotswap_options_t) -> Result<Options, Error> {
    if start.is_null() {
        return Ok(Options::new());
    }
    // SAFETY: by this function's contract; every field is a number or a pointer.
    let given = unsafe { read_any_version(start) }?;
    if given.flags & !KNOWN_FLAGS != 0 {
        return invalid("a flag is set that this version does not know");
    }
    let named = match given.device_name {
        HOTSWAP_DEVICE_NAME_GFX1250 => Options::new(),
        HOTSWAP_DEVICE_NAME_STRICT => Options::new().device_name(DeviceName::Strict),
        HOTSWAP_DEVICE_NAME_BOTH => Options::new().device_name(DeviceName::Both),
        _ => return invalid("`device_name` is no HOTSWAP_DEVICE_NAME_ value"),
    };
    let placement = match given.placement {
        HOTSWAP_PLACEMENT_AUTO => Placement::Auto,
        HOTSWAP_PLACEMENT_TRAMPOLINE => Placement::Trampoline,
        HOTSWAP_PLACEMENT_INLINE => Placement::Inline,
        _ => return invalid("`placement` is no HOTSWAP_PLACEMENT_ value"),
    };
    let on_failure = match given.on_failure {
        HOTSWAP_ON_FAILURE_ERROR => OnFailure::Error,
        HOTSWAP_ON_FAILURE_TRAP => OnFailure::Trap,
        _ => return invalid("`on_failure` is no HOTSWAP_ON_FAILURE_ value"),
    };
    let preset = match given.preset {
        HOTSWAP_PRESET_STANDARD => Preset::Standard,
        HOTSWAP_PRESET_CAUTIOUS => Preset::Cautious,
        HOTSWAP_PRESET_FAST => Preset::Fast,
        _ => return invalid("`preset` is no HOTSWAP_PRESET_ value"),
    };
    let detail = match given.flags & (HOTSWAP_FLAG_DETAILS | HOTSWAP_FLAG_COUNTS_ONLY) {
        0 => Detail::Sites,
        HOTSWAP_FLAG_DETAILS => Detail::Code,
        HOTSWAP_FLAG_COUNTS_ONLY => Detail::Counts,
        _ => {
            return invalid("HOTSWAP_FLAG_DETAILS and HOTSWAP_FLAG_COUNTS_ONLY exclude each other");
        }
    };
    let text = |text: *const c_char, default: &'static str| match text.is_null() {
        true => Cow::from(default),
        // SAFETY: by this function's contract.
        false => unsafe { CStr::from_ptr(text) }.to_string_lossy(),
    };
    let options = named
        .isa(&text(given.source_isa, DEFAULT_ISA), &text(given.target_isa, DEFAULT_ISA))?
        .placement(placement)
        .on_failure(on_failure)
        .entry_trampolines(given.flags & HOTSWAP_FLAG_ENTRY_TRAMPOLINES != 0)
        .strict_mode(given.flags & HOTSWAP_FLAG_STRICT_MODE != 0)
        .keep_launch_limits(given.flags & HOTSWAP_FLAG_KEEP_LAUNCH_LIMITS != 0)
        .preset(preset)
        .detail(detail)
        .jobs(given.jobs as usize);
    with_rules(options, &text(given.rules, ""))
}

/// Copies a struct that may be older or newer than ours. The fields that it lacks become zero.
///
/// # Safety
/// `start` leads to a `size_t`, and to as many bytes as that says. Any bytes make a valid `T`.
unsafe fn read_any_version<T>(start: *const T) -> Result<T, Error> {
    // SAFETY: every version begins with the size.
    let size = unsafe { start.cast::<usize>().read() };
    if !(MIN_SIZE..=MAX_SIZE).contains(&size) {
        return invalid("`size` must be sizeof(hotswap_options_t)");
    }
    // SAFETY: there are `size` bytes.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), size) };
    let (known, newer) = bytes.split_at(size.min(size_of::<T>()));
    if newer.iter().any(|&byte| byte != 0) {
        return invalid("a field is set that this version does not know");
    }
    let mut copy = std::mem::MaybeUninit::<T>::zeroed();
    // SAFETY: `known` is no longer than a `T`, and any bytes make one.
    unsafe {
        copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(copy.assume_init())
    }
}

fn invalid<T>(why: &str) -> Result<T, Error> {
    Err(Error::InvalidOption(format!("bad options: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a caller's words as a library would whose struct has `WORDS` of them.
    fn read_as<const WORDS: usize>(caller: &[usize]) -> Option<[usize; WORDS]> {
        // SAFETY: each test gives at least as many bytes as its first word says.
        unsafe { read_any_version(caller.as_ptr().cast()) }.ok()
    }

    #[test]
    fn a_struct_that_has_grown_takes_the_first_releases_and_reads_nothing_past_it() {
        assert_eq!(read_as(&[48, 1, 2, 3, 4, 5, 66, 77]), Some([48, 1, 2, 3, 4, 5, 0, 0]));
        assert_eq!(read_as(&[56, 1, 2, 3, 4, 5, 66, 77]), Some([56, 1, 2, 3, 4, 5, 66, 0]));
        assert_eq!(read_as::<8>(&[47, 1, 2, 3, 4, 5, 66, 77]), None);
    }

    #[test]
    fn a_newer_callers_fields_must_be_zero() {
        assert_eq!(read_as(&[56, 1, 2, 3, 4, 5, 0]), Some([56, 1, 2, 3, 4, 5]));
        assert_eq!(read_as::<6>(&[56, 1, 2, 3, 4, 5, 1 << 56]), None);
    }
}
