//! The operations of a device's queue.

use std::ffi::c_void;

use halvik::hal::{Fence, Queue};
use halvik_base::{Result, error};

use crate::buffer::{halvik_buffer_t, halvik_release_fn, params};
use crate::device::halvik_device_t;
use crate::handles::get;
use crate::pointers::{UserData, create, items};
use crate::semaphore::{fences, halvik_sync_t};
use crate::status::{HALVIK_OK, failure, guard, halvik_status_t};

/// Work on the host. A status other than HALVIK_OK fails what it signals.
pub type halvik_host_fn = Option<unsafe extern "C" fn(user: *mut c_void) -> halvik_status_t>;

pub(crate) unsafe fn submit<T>(
    device: *const halvik_device_t,
    sync: *const halvik_sync_t,
    operation: impl FnOnce(Queue, &Fence, &Fence) -> Result<T>,
) -> Result<T> {
    let (queue, (wait, signal)) = (get(device)?.device.queue(), fences(sync)?);
    operation(queue, &wait, &signal)
}

/// Queues work that only waits and signals. Like each halvik_queue_* function it never waits for a
/// semaphore, and takes null for a `sync` with nothing in it. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_barrier(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
) -> halvik_status_t {
    guard(|| submit(device, sync, |queue, wait, signal| queue.barrier(wait, signal)))
}

/// Allocates in queue order. The buffer can be given to later work at once, and has memory from the
/// signals on. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_alloca(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    size: u64,
    out: *mut *mut halvik_buffer_t,
) -> halvik_status_t {
    let alloca = |queue: Queue, wait: &_, signal: &_| queue.alloca(wait, signal, params(), size);
    guard(|| create(out, || submit(device, sync, alloca).map(halvik_buffer_t)))
}

/// Frees the memory of such a buffer in queue order. The caller still owns the buffer's handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_dealloca(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    buffer: *mut halvik_buffer_t,
) -> halvik_status_t {
    guard(|| {
        submit(device, sync, |queue, wait, signal| queue.dealloca(wait, signal, &get(buffer)?.0))
    })
}

/// Repeats a pattern of 1, 2, 4 or 8 bytes over a range that is aligned to it. The pattern is copied
/// now, and the rest is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_fill(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    target: *mut halvik_buffer_t,
    offset: u64,
    length: u64,
    pattern: *const c_void,
    pattern_size: usize,
) -> halvik_status_t {
    guard(|| {
        submit(device, sync, |queue, wait, signal| {
            let pattern = items(pattern.cast(), pattern_size, "pattern")?;
            queue.fill(wait, signal, get(target)?.0.range(offset, length), pattern)
        })
    })
}

/// Writes bytes to a buffer. They are copied now, and the rest is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_update(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    target: *mut halvik_buffer_t,
    offset: u64,
    data: *const c_void,
    size: usize,
) -> halvik_status_t {
    guard(|| {
        submit(device, sync, |queue, wait, signal| {
            let data = items(data.cast(), size, "data")?;
            queue.update(wait, signal, data, get(target)?.0.range(offset, size as u64))
        })
    })
}

/// Copies a range to one that doesn't overlap it. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_copy(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    source: *const halvik_buffer_t,
    source_offset: u64,
    target: *mut halvik_buffer_t,
    target_offset: u64,
    length: u64,
) -> halvik_status_t {
    guard(|| {
        submit(device, sync, |queue, wait, signal| {
            let (source, target) = (get(source)?, get(target)?);
            let source = source.0.range(source_offset, length);
            queue.copy(wait, signal, source, target.0.range(target_offset, length))
        })
    })
}

/// Runs `call` on a thread of the library's, where it may block and use this API. If a wait fails
/// it is not called. The library holds `user` until it calls `release`, which it does in every case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_queue_host_call(
    device: *mut halvik_device_t,
    sync: *const halvik_sync_t,
    call: halvik_host_fn,
    release: halvik_release_fn,
    user: *mut c_void,
) -> halvik_status_t {
    let user = UserData::new(user, release);
    guard(|| {
        let call = call.ok_or_else(|| error!(InvalidArgument, "`call` is null"))?;
        let work = move || match call(user.pointer()) {
            HALVIK_OK => Ok(()),
            code => Err(failure(code, &format!("a host call returned the status {code}"))?),
        };
        submit(device, sync, |queue, wait, signal| queue.host_call(wait, signal, work))
    })
}
