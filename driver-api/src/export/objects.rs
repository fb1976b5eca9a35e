//! The extension through which buffers pass as Rust values, such as a `wgpu::Buffer`.
//!
//! Rust has no stable ABI, so its name holds an address inside this crate. A driver answers to the
//! host's name only if both were linked with this very copy, and so by the same compiler.

use std::any::Any;
use std::ffi::c_void;
use std::sync::atomic::AtomicU8;

use halvik_base::Result;

use super::device::Opened;
use crate::Device;

/// The extension's table. Each call takes the open device that the table came from.
#[derive(Clone, Copy)]
pub struct RustObjects {
    /// [`Device::import_object`]: gives a buffer's handle and its size.
    pub import: unsafe fn(*mut c_void, &dyn Any) -> Result<(*mut c_void, u64)>,
    /// [`Device::export_object`], of a live buffer's handle.
    pub export: unsafe fn(*mut c_void, *mut c_void) -> Result<Object>,
}

type Object = Box<dyn Any + Send>;

impl RustObjects {
    /// The name to look it up by.
    pub fn name() -> String {
        static MARK: AtomicU8 = AtomicU8::new(0);
        format!("halvik.rust_objects@{:p}", &MARK)
    }

    pub(super) fn of<D: Device>() -> &'static Self {
        &Self { import: import::<D>, export: export::<D> }
    }
}

unsafe fn import<D: Device>(handle: *mut c_void, object: &dyn Any) -> Result<(*mut c_void, u64)> {
    // SAFETY: the host passes the open device that this table came from.
    let (buffer, size) =
        unsafe { Opened::<D>::get(handle) }.guard(|it| it.import_object(object))?;
    Ok((Box::into_raw(Box::new(buffer)).cast(), size))
}

unsafe fn export<D: Device>(handle: *mut c_void, buffer: *mut c_void) -> Result<Object> {
    // SAFETY: the host passes that device, and one of its live buffers.
    let (opened, buffer) = unsafe { (Opened::<D>::get(handle), &*buffer.cast::<D::Buffer>()) };
    opened.guard(|device| device.export_object(buffer))
}
