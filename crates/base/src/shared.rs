//! Reads and writes memory that other threads and devices may be using too.
//!
//! Safe code can leave two accesses to a buffer unordered. That must only leave its bytes
//! unspecified, but a race on a reference, or in [`std::ptr::copy`], is undefined behaviour. So no
//! reference to shared memory is ever made, and it is only touched by calls that the compiler can't
//! see into. To Rust those are relaxed atomic accesses to each byte, as a kernel's are.

use std::ffi::{c_int, c_void};

type Move = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
type Set = unsafe extern "C" fn(*mut c_void, c_int, usize) -> *mut c_void;

unsafe extern "C" {
    fn memmove(target: *mut c_void, source: *const c_void, length: usize) -> *mut c_void;
    fn memset(target: *mut c_void, byte: c_int, length: usize) -> *mut c_void;
}

/// The same function, which the compiler then can't replace with its own, that assumes no race.
fn opaque<F: Copy>(function: F) -> F {
    // SAFETY: it reads a local.
    unsafe { std::ptr::read_volatile(&function) }
}

/// Copies `length` bytes. The two sides may overlap.
///
/// # Safety
/// `source` can be read and `target` written, and no reference forbids that.
#[inline]
pub unsafe fn copy(source: *const u8, target: *mut u8, length: usize) {
    if length > 0 {
        // SAFETY: the caller's promise.
        unsafe { opaque::<Move>(memmove)(target.cast(), source.cast(), length) };
    }
}

/// Repeats `word` over `length` bytes.
///
/// # Safety
/// `target` can be written, and no reference forbids that.
#[inline]
pub unsafe fn fill(word: [u8; 8], target: *mut u8, length: usize) {
    /// Long enough that a call costs little beside its stores.
    const WORDS: usize = 128;
    if word == [word[0]; 8] && length > 0 {
        // SAFETY: the caller's promise.
        unsafe { opaque::<Set>(memset)(target.cast(), word[0].into(), length) };
        return;
    }
    let words = [word; WORDS];
    for at in (0..length).step_by(WORDS * 8) {
        // SAFETY: the caller's promise, and the piece lies inside both.
        unsafe { copy(words.as_ptr().cast(), target.add(at), (length - at).min(WORDS * 8)) };
    }
}
