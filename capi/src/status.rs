//! Errors, the version, and releasing handles.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use halvik_base::{Code, Error, Result, ensure};

use crate::{handles, pointers};

/// HALVIK_OK, or the HALVIK_CODE_* of a failure. Later releases may add codes.
pub type halvik_status_t = u32;

/// Success.
pub const HALVIK_OK: halvik_status_t = 0;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a function of the API, and keeps its failure or panic from crossing into C.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> halvik_status_t {
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let outcome = outcome.unwrap_or_else(|payload| Err(Error::from_panic("Halvik", &*payload)));
    let Err(error) = outcome else { return HALVIK_OK };
    // A thread that is ending has nowhere to keep the message.
    let _ = LAST_ERROR.try_with(|last| last.replace(pointers::c_string(error.message())));
    error.code().number()
}

/// The failure that the caller reports.
pub(crate) fn failure(code: halvik_status_t, message: &str) -> Result<Error> {
    ensure!(code != HALVIK_OK, InvalidArgument, "a failure's code can't be HALVIK_OK");
    Ok(Error::new(Code::from_number(code), message))
}

/// The cause of this thread's latest failure, or "" if it has had none. The library owns the text,
/// which lasts until the thread's next failure or its end.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's release, such as "0.1.0". The library owns the text, which lasts for ever.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Gives up a handle of any kind, in any order: what other objects and queued work use stays alive
/// for them. Null is ignored. The last use of a device waits for its running work, and cancels work
/// that is still blocked.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_release(handle: *const c_void) -> halvik_status_t {
    guard(|| if handle.is_null() { Ok(()) } else { handles::remove(handle.addr()) })
}

/// How many handles the process holds, for finding leaks. Nothing changes owner.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_handle_count() -> usize {
    handles::count()
}
