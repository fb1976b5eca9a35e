//! The extension through which a device shares its memory and streams with other libraries.
//!
//! The host keeps the contract of [`HalvikDeviceMemory`], which is the safety condition of every
//! function here.

use std::ffi::c_void;

use super::device::Opened;
use crate::abi::{HalvikDeviceMemory, HalvikError};
use crate::raw::size_field;
use crate::{Device, ForeignMemory, Stream};

pub(super) fn table<D: Device>(device: &D, dlpack_device: (i32, i32)) -> HalvikDeviceMemory {
    HalvikDeviceMemory {
        size: size_field::<HalvikDeviceMemory>(),
        dlpack_device: dlpack_device.into(),
        stream: device.stream(),
        import: Some(import::<D>),
        export_buffer: Some(export_buffer::<D>),
        wait_for_stream: Some(wait_for_stream::<D>),
        signal_stream: Some(signal_stream::<D>),
    }
}

unsafe extern "C" fn import<D: Device>(
    handle: *mut c_void,
    address: u64,
    size: u64,
    buffer: *mut *mut c_void,
    offset: *mut u64,
    kind: *mut u32,
) -> *mut HalvikError {
    // SAFETY: see the module's comment.
    unsafe {
        Opened::<D>::get(handle).call(|device| {
            let (imported, start, found) =
                device.import_pointer(ForeignMemory { address, size })?;
            buffer.write(Box::into_raw(Box::new(imported)).cast());
            offset.write(start);
            kind.write(found as u32);
            Ok(())
        })
    }
}

unsafe extern "C" fn export_buffer<D: Device>(
    handle: *mut c_void,
    buffer: *mut c_void,
    address: *mut u64,
) -> *mut HalvikError {
    // SAFETY: see the module's comment.
    unsafe {
        Opened::<D>::get(handle)
            .call(|device| device.export_pointer(&*buffer.cast()).map(|it| address.write(it)))
    }
}

unsafe extern "C" fn wait_for_stream<D: Device>(
    handle: *mut c_void,
    stream: u64,
) -> *mut HalvikError {
    // SAFETY: see the module's comment.
    unsafe { Opened::<D>::get(handle).call(|it| it.wait_for_stream(Stream::from_handle(stream))) }
}

unsafe extern "C" fn signal_stream<D: Device>(
    handle: *mut c_void,
    stream: u64,
) -> *mut HalvikError {
    // SAFETY: see the module's comment.
    unsafe { Opened::<D>::get(handle).call(|it| it.signal_stream(Stream::from_handle(stream))) }
}
