//! What must happen as the process ends.

#![cfg_attr(unix, allow(unsafe_code))]

use std::sync::OnceLock;

static HOOK: OnceLock<fn(i32)> = OnceLock::new();

/// Has `exit` call `hook` with its status, which only glibc tells; elsewhere that is 0. Only the
/// first hook counts. Handlers run last first, so it comes before those of a library that is
/// initialised already.
pub(crate) fn on_exit(hook: fn(i32)) {
    if HOOK.set(hook).is_ok() {
        register();
    }
}

#[cfg(unix)]
fn run(status: i32) {
    _ = std::panic::catch_unwind(|| HOOK.get().inspect(|hook| hook(status)));
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn register() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        run(status);
    }
    // SAFETY: Halvik's libraries are never unloaded, so the handler stays valid.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

#[cfg(all(unix, not(all(target_os = "linux", target_env = "gnu"))))]
fn register() {
    extern "C" fn handler() {
        run(0);
    }
    // SAFETY: Halvik's libraries are never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

#[cfg(not(unix))]
fn register() {}

/// Writes out what C's streams hold, which `exit` would do only after its handlers.
pub(crate) fn flush_streams() {
    #[cfg(unix)]
    // SAFETY: null stands for every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
    }
}

/// Asks MPICH's launcher to end the job, in the PMI-1 protocol, on the socket that it gave us.
#[cfg(unix)]
pub(crate) fn abort_through_pmi(socket: u32, status: u8) {
    let command = format!("cmd=abort exitcode={status}\n");
    // SAFETY: it only reads the command, and fails if the descriptor is no socket.
    unsafe { libc::send(socket as _, command.as_ptr().cast(), command.len(), 0) };
}

#[cfg(not(unix))]
pub(crate) fn abort_through_pmi(_: u32, _: u8) {}
