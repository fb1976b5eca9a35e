//! What drivers call in the host.

use std::ffi::c_void;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use halvik_base::{Code, Error, Result, error};
use halvik_driver_api::abi::{HalvikBytes, HalvikError, HalvikHost};
use halvik_driver_api::raw::size_field;

use crate::worklist;

/// Whoever is told what a driver reports about one device.
pub(crate) trait Listener: Send + Sync + RefUnwindSafe {
    /// The driver has ended a submission: inside a call of `submit`, or else on its own thread.
    fn complete(&self, ticket: u64, outcome: Result<()>, in_submit: bool);
    fn lose(&self, cause: &Error);
}

/// What a device's `owner` points to, as that pointer is thin.
pub(super) struct Owner(pub(super) Arc<dyn Listener>);

pub(super) static HOST: HalvikHost =
    HalvikHost { size: size_field::<HalvikHost>(), make_error, complete, lose_device };

/// Takes back the outcome of a call.
///
/// # Safety
/// `error` is null, or came from `make_error` and is not used again.
pub(super) unsafe fn take_result(error: *mut HalvikError) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    Err(*unsafe { Box::from_raw(error.cast::<Error>()) })
}

unsafe extern "C" fn make_error(code: u32, message: HalvikBytes) -> *mut HalvikError {
    // SAFETY: the message is valid during the call.
    let error = Error::new(Code::from_number(code), unsafe { message.text() });
    Box::into_raw(Box::new(error)).cast()
}

// In both of these the owner is borrowed only until the work list starts to drain, since the work
// may drop the device.

unsafe extern "C" fn complete(owner: *mut c_void, ticket: u64, error: *mut HalvikError) {
    let in_submit = worklist::is_running();
    // SAFETY: `owner` is an open device's, and the driver gives up the error.
    worklist::run(|| unsafe {
        (*owner.cast::<Owner>()).0.complete(ticket, take_result(error), in_submit)
    });
}

unsafe extern "C" fn lose_device(owner: *mut c_void, cause: *mut HalvikError) {
    // SAFETY: the driver gives up the error.
    let cause = unsafe { take_result(cause) }.err();
    let cause = cause.unwrap_or_else(|| error!(Unknown, "the driver gave no cause"));
    // SAFETY: `owner` is an open device's.
    worklist::run(|| unsafe { (*owner.cast::<Owner>()).0.lose(&cause) });
}
