//! What a rewrite gave. Texts are made when first asked for, since a loader seldom wants them.

use hotswap::{Error, JsonWriter, Options, Rewritten};
use hotswap_boundary::{contain, explain, warnings};
use std::ffi::{CString, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;

/// How a rewrite ended. There will be no further values.
#[repr(C)]
pub enum hotswap_verdict_t {
    /// The bytes to load are the input's.
    HOTSWAP_UNCHANGED = 0,
    /// The bytes to load are new.
    HOTSWAP_REWRITTEN = 1,
    /// There is nothing to load.
    HOTSWAP_FAILED = 2,
}

/// Why a rewrite failed. Later versions may add values.
#[repr(C)]
pub enum hotswap_error_t {
    /// It did not fail.
    HOTSWAP_ERROR_NONE = 0,
    /// A pointer is NULL, or an option is not valid.
    HOTSWAP_ERROR_INVALID_ARGUMENT = 1,
    /// The input is neither a code object for the source processor nor a container.
    HOTSWAP_ERROR_WRONG_INPUT = 2,
    /// The input is damaged or cut short.
    HOTSWAP_ERROR_MALFORMED = 3,
    /// The input or the output passes a limit of the library or of its format.
    HOTSWAP_ERROR_TOO_LARGE = 4,
    /// There is no memory for the output.
    HOTSWAP_ERROR_OUT_OF_MEMORY = 5,
    /// The input holds an A0 fault that cannot be fixed.
    HOTSWAP_ERROR_UNFIXABLE = 6,
    /// The library has a bug.
    HOTSWAP_ERROR_INTERNAL = 7,
}

/// The outcome of hotswap_rewrite. It owns what its functions return, and many threads may read
/// it at once. They treat a NULL result as a failure.
pub struct hotswap_result_t {
    /// `'static` stands for the caller's promise to keep the input.
    request: Option<(&'static [u8], Options)>,
    outcome: Result<Rewritten<'static>, Error>,
    message: OnceLock<CString>,
    json: OnceLock<CString>,
}

impl hotswap_result_t {
    pub(crate) fn of(input: &'static [u8], options: Options) -> Self {
        let outcome = hotswap::rewrite(input, &options);
        let request = Some((input, options));
        Self { request, outcome, message: OnceLock::new(), json: OnceLock::new() }
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self { request: None, outcome: Err(error), message: OnceLock::new(), json: OnceLock::new() }
    }

    pub(crate) fn verdict(&self) -> hotswap_verdict_t {
        match self.outcome.as_ref().map(Rewritten::is_changed) {
            Ok(false) => hotswap_verdict_t::HOTSWAP_UNCHANGED,
            Ok(true) => hotswap_verdict_t::HOTSWAP_REWRITTEN,
            Err(_) => hotswap_verdict_t::HOTSWAP_FAILED,
        }
    }

    fn message(&self) -> String {
        match &self.outcome {
            Ok(rewritten) => warnings(rewritten.report()).collect::<Vec<_>>().join("\n"),
            Err(error) => explain(error),
        }
    }

    fn json(&self) -> String {
        match (&self.outcome, &self.request) {
            (Ok(rewritten), _) => rewritten.report().to_json(),
            // Only a check reports the sites that failed beside those that did not.
            (Err(Error::Unfixable(_)), Some((input, options))) => hotswap::check(input, options)
                .map_or_else(|error| error_json(&error), |report| report.to_json()),
            (Err(error), _) => error_json(error),
        }
    }
}

fn error_json(error: &Error) -> String {
    let written = JsonWriter::new(Vec::new()).and_then(|mut writer| {
        writer.error(None, &error.to_string())?;
        writer.finish()
    });
    String::from_utf8_lossy(&written.unwrap_or_default()).into_owned()
}

fn c_string(text: String) -> CString {
    CString::new(text.replace('\0', r"\0")).unwrap_or_default()
}

/// The bytes to load, and in `*size` their number. NULL and 0 after a failure.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_bytes(
    result: Option<&hotswap_result_t>,
    size: Option<&mut std::mem::MaybeUninit<usize>>,
) -> *const c_void {
    let bytes = result.and_then(|result| result.outcome.as_ref().ok()).map(Rewritten::bytes);
    if let Some(size) = size {
        size.write(bytes.map_or(0, <[u8]>::len));
    }
    bytes.map_or(null(), |bytes| bytes.as_ptr().cast())
}

/// Why the rewrite failed.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_error(result: Option<&hotswap_result_t>) -> hotswap_error_t {
    use hotswap_error_t::*;
    match result.map(|result| &result.outcome) {
        Some(Ok(_)) => HOTSWAP_ERROR_NONE,
        Some(Err(Error::InvalidOption(_))) | None => HOTSWAP_ERROR_INVALID_ARGUMENT,
        Some(Err(Error::WrongInput(_))) => HOTSWAP_ERROR_WRONG_INPUT,
        Some(Err(Error::Malformed(_))) => HOTSWAP_ERROR_MALFORMED,
        Some(Err(Error::TooLarge(_))) => HOTSWAP_ERROR_TOO_LARGE,
        Some(Err(Error::OutOfMemory(_))) => HOTSWAP_ERROR_OUT_OF_MEMORY,
        Some(Err(Error::Unfixable(_))) => HOTSWAP_ERROR_UNFIXABLE,
        Some(Err(_)) => HOTSWAP_ERROR_INTERNAL,
    }
}

/// How many parts of a container a gfx1250 may run although they could not be examined, such as
/// SPIR-V. Unless this is 0, a rewrite that succeeded has not made the input safe for A0.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_skipped(result: Option<&hotswap_result_t>) -> usize {
    let rewritten = result.and_then(|result| result.outcome.as_ref().ok());
    let skipped = rewritten.map_or(&[][..], |rewritten| rewritten.report().skipped());
    skipped.iter().filter(|code| code.may_run()).count()
}

/// Lines for the user, with no newline at the end: why the rewrite failed, or else what it skipped
/// and warns of. Empty if there is nothing to tell; never NULL. The wording may change.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_message(result: Option<&hotswap_result_t>) -> *const c_char {
    let Some(result) = result else { return c"the result is NULL".as_ptr() };
    let make = || contain(|| result.message()).unwrap_or_else(|error| error.to_string());
    result.message.get_or_init(|| c_string(make())).as_ptr()
}

/// The report as a JSON document, after a failure too. NULL only if `result` is.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_json(result: Option<&hotswap_result_t>) -> *const c_char {
    let Some(result) = result else { return null() };
    let make = || contain(|| result.json()).unwrap_or_else(|error| error_json(&error));
    result.json.get_or_init(|| c_string(make())).as_ptr()
}

/// Frees the result, and all that its functions returned.
#[unsafe(no_mangle)]
pub extern "C" fn hotswap_result_free(result: Option<Box<hotswap_result_t>>) {
    drop(result);
}
