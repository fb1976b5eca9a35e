//! Bytes on a device.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use halvik::hal::{Buffer, BufferParams, BufferUsage, HostBytes, HostMemory};
use halvik_base::ensure;

use crate::device::halvik_device_t;
use crate::handles::{Object, get};
use crate::pointers::{UserData, bytes_mut, create, items, place};
use crate::status::{guard, halvik_status_t};

/// Bytes on a device, for transfers, tensors and kernels.
pub struct halvik_buffer_t(pub(crate) Buffer);

impl Object for halvik_buffer_t {
    const KIND: &str = "buffer";
}

/// As a length: from the offset to the end.
pub const HALVIK_WHOLE_BUFFER: u64 = 0xffff_ffff_ffff_ffff;

/// A flag of halvik_buffer_import: the memory is never written.
pub const HALVIK_IMPORT_READ_ONLY: u32 = 1;

/// Gives the caller its `user` pointer back. It is called once, on any thread. Null does nothing.
pub type halvik_release_fn = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// A buffer from C can be bound in any way that a kernel asks for.
pub(crate) fn params() -> BufferParams {
    let mut params = BufferParams::default();
    params.usage |= BufferUsage::DISPATCH;
    params
}

/// Allocates `size` bytes, whose contents are unspecified. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_create(
    device: *const halvik_device_t,
    size: u64,
    out: *mut *mut halvik_buffer_t,
) -> halvik_status_t {
    let allocate = || get(device)?.device.allocator().allocate(params(), size);
    guard(|| create(out, || allocate().map(halvik_buffer_t)))
}

/// Makes a buffer that shares host memory, or fails if the device can't: it never copies. Kernels
/// need an address that 64 divides. The library holds the memory until it calls `release`, which it
/// does when the buffer and its work are gone, or at once if this fails. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_import(
    device: *const halvik_device_t,
    data: *mut c_void,
    size: usize,
    flags: u32,
    release: halvik_release_fn,
    user: *mut c_void,
    out: *mut *mut halvik_buffer_t,
) -> halvik_status_t {
    let owner = Arc::new(UserData::new(user, release));
    guard(|| {
        create(out, || {
            ensure!(
                flags & !HALVIK_IMPORT_READ_ONLY == 0,
                InvalidArgument,
                "unknown flags {flags:#x}"
            );
            items(data.cast::<u8>(), size, "data")?;
            let start = NonNull::new(data.cast()).unwrap_or(NonNull::dangling());
            let bytes = HostBytes::from_memory(HostMemory::new(start, size, flags == 0), owner);
            get(device)?.device.allocator().import(params(), bytes).map(halvik_buffer_t)
        })
    })
}

/// Makes a buffer that is part of another's memory. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_subspan(
    buffer: *const halvik_buffer_t,
    offset: u64,
    length: u64,
    out: *mut *mut halvik_buffer_t,
) -> halvik_status_t {
    guard(|| create(out, || get(buffer)?.0.subspan(offset, length).map(halvik_buffer_t)))
}

/// Gets its length in bytes. The buffer is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_size(
    buffer: *const halvik_buffer_t,
    size: *mut u64,
) -> halvik_status_t {
    guard(|| {
        let size = place(size, "size")?;
        get(buffer).map(|buffer| *size = buffer.0.len())
    })
}

/// Copies bytes to the host. It doesn't wait for queued work. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_read(
    buffer: *const halvik_buffer_t,
    offset: u64,
    data: *mut c_void,
    size: usize,
) -> halvik_status_t {
    guard(|| get(buffer)?.0.read(offset, bytes_mut(data, size)?))
}

/// Copies bytes from the host. It doesn't wait for queued work. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_buffer_write(
    buffer: *mut halvik_buffer_t,
    offset: u64,
    data: *const c_void,
    size: usize,
) -> halvik_status_t {
    guard(|| get(buffer)?.0.write(offset, items(data.cast(), size, "data")?))
}
