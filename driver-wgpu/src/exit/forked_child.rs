//! Keeps Mesa's exit handler from running in a forked child.
//!
//! That handler joins the thread of Mesa's shader cache, which only the parent has. glibc reuses or
//! unmaps its stack once the child starts threads of its own, and the join then hangs or crashes.
//! The child needn't touch a GPU for that, so refusing it a device wouldn't help.

use std::ffi::{c_int, c_void};
use std::ptr;

use halvik_base::fork;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Has a forked child end without the exit handlers that have been registered so far.
pub(super) fn skip_earlier_handlers() {
    // SAFETY: plugins are never unloaded, so the handler stays valid.
    unsafe { on_exit(end_if_forked, ptr::without_provenance_mut(fork::watch() as usize)) };
}

extern "C" fn end_if_forked(status: c_int, generation: *mut c_void) {
    if generation.addr() != fork::generation() as usize {
        // SAFETY: the process is exiting, and this is how `exit` itself ends.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(status);
        }
    }
}
