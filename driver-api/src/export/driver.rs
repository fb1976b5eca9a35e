//! The table of one driver, and its calls that come before a device exists.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use halvik_base::{Error, Result};

use super::device::{self, Opened};
use crate::abi::{
    HalvikBytes, HalvikDeviceInfo, HalvikDeviceListing, HalvikDriver, HalvikError, HalvikHost,
    HalvikOpenRequest, HalvikOption,
};
use crate::host::export_result;
use crate::loaded::Loaded;
use crate::raw::{read_sized, size_field};
use crate::{Driver, Host, OpenRequest};

struct Context<D> {
    driver: D,
    host: &'static HalvikHost,
}

impl<D> Context<D> {
    /// Runs a call for the host. With no device to lose, a panic is only an error.
    fn call(&self, work: impl FnOnce() -> Result<()>) -> *mut HalvikError {
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|payload| Err(Error::from_panic("the driver", &*payload)));
        export_result(self.host, result)
    }
}

pub(super) fn table<D: Driver>(driver: D, host: &'static HalvikHost) -> &'static HalvikDriver {
    let text = |text: &str| HalvikBytes::new(&*text.to_owned().leak());
    Box::leak(Box::new(HalvikDriver {
        size: size_field::<HalvikDriver>(),
        name: text(driver.name()),
        description: text(driver.description()),
        formats: text(&driver.formats().join(",")),
        context: Box::into_raw(Box::new(Context { driver, host })).cast(),
        list_devices: Some(list_devices::<D>),
        open_device: Some(open_device::<D>),
        close_device: Some(device::close::<D::Device>),
        allocate: Some(device::allocate::<D::Device, false>),
        free_buffer: Some(device::free::<D::Device, <D::Device as crate::Device>::Buffer>),
        submit: Some(device::submit::<D::Device>),
        load_executable: Some(device::load_executable::<D::Device>),
        describe_kernel: Some(device::describe_kernel::<D::Device>),
        free_executable: Some(
            device::free::<D::Device, Loaded<<D::Device as crate::Device>::Executable>>,
        ),
        query: Some(device::query::<D::Device>),
        flush: Some(device::flush::<D::Device>),
        wait: Some(device::wait::<D::Device>),
        trim: Some(device::trim::<D::Device>),
        extension: Some(device::extension::<D::Device>),
    }))
}

unsafe extern "C" fn list_devices<D: Driver>(
    context: *mut c_void,
    list: *mut c_void,
    add: unsafe extern "C" fn(*mut c_void, *const HalvikDeviceListing),
) -> *mut HalvikError {
    // SAFETY: `table` leaked this context.
    let context = unsafe { &*context.cast::<Context<D>>() };
    context.call(|| {
        for device in context.driver.devices()? {
            let listing = HalvikDeviceListing {
                size: size_field::<HalvikDeviceListing>(),
                kind: device.kind as u32,
                name: HalvikBytes::new(&device.name),
            };
            // SAFETY: the host's own callback and list; it copies the listing.
            unsafe { add(list, &listing) };
        }
        Ok(())
    })
}

unsafe extern "C" fn open_device<D: Driver>(
    context: *mut c_void,
    request: *const HalvikOpenRequest,
    device: *mut *mut c_void,
    info: *mut *const HalvikDeviceInfo,
) -> *mut HalvikError {
    // SAFETY: `table` leaked this context, and the request is valid during the call.
    let (context, request) = unsafe {
        let (context, raw) = (&*context.cast::<Context<D>>(), read_sized(request));
        let options = HalvikOption::read_list(raw.options, raw.option_count);
        let host = Host::new(context.host, raw.owner);
        (context, OpenRequest { ordinal: raw.ordinal as usize, options, host })
    };
    let error = context.call(|| {
        let opened = Box::into_raw(Opened::new(context.driver.open(&request)?, &request.host));
        // SAFETY: the host gives two places to store in; `opened` lives until `close`.
        unsafe {
            info.write(&raw const (*opened).info);
            device.write(opened.cast());
        }
        Ok(())
    });
    if !error.is_null() {
        request.host.close();
    }
    error
}
