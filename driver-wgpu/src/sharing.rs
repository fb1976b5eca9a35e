//! Devices that a program lends: the driver that opens them, and what they must have.
//!
//! The table opens a device by its ordinal, so a lent one is listed under a number of its own for
//! as long as it takes to open it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use halvik_driver_api::{DeviceListing, Driver, OpenRequest, Plugin, Result, bail, ensure, error};
use parking_lot::Mutex;
use wgpu::Features;

use crate::device::GpuDevice;
use crate::gpu::Gpu;
use crate::gpu::capabilities::{ASK_FOR_MORE, WANTED};
use crate::kernels;

/// The driver `wgpu-31`, which opens what is [offered](offer). It is of use only when linked in.
pub const SHARING_PLUGIN: Plugin = halvik_driver_api::plugin!(SharingDriver);

/// The immediate bytes of the driver's own kernels.
const LEAST_IMMEDIATES: u32 = 16;

static OFFERS: Mutex<BTreeMap<u32, (wgpu::Device, wgpu::Queue)>> = Mutex::new(BTreeMap::new());

/// The features of `adapter` that the driver can use on a lent device.
pub fn features(adapter: &wgpu::Adapter) -> Features {
    // Asking for an experimental one takes `unsafe`.
    (adapter.features() & WANTED) - Features::all_experimental_mask()
}

/// Lists a device with [`SHARING_PLUGIN`]'s driver while `open`, which gets its ordinal, runs.
pub fn offer<T>(device: &wgpu::Device, queue: &wgpu::Queue, open: impl FnOnce(u32) -> T) -> T {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let ordinal = NEXT.fetch_add(1, Ordering::Relaxed);
    OFFERS.lock().insert(ordinal, (device.clone(), queue.clone()));
    let opened = open(ordinal);
    OFFERS.lock().remove(&ordinal);
    opened
}

struct SharingDriver;

impl Driver for SharingDriver {
    type Device = GpuDevice;

    fn name(&self) -> &str {
        "wgpu-31"
    }

    fn description(&self) -> &str {
        "The program's own wgpu devices"
    }

    fn formats(&self) -> Vec<String> {
        kernels::formats()
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        bail!(Unavailable, "it has only the devices that the program hands it")
    }

    fn open(&self, request: &OpenRequest) -> Result<GpuDevice> {
        request.check(usize::MAX, &[])?;
        let offered = OFFERS.lock().get(&(request.ordinal as u32)).cloned();
        let (device, queue) = offered
            .ok_or_else(|| error!(NotFound, "the program has handed over no such device"))?;
        check(&device, &queue)?;
        GpuDevice::new(Gpu::share(device, queue)?, request.host.clone())
    }
}

fn check(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<()> {
    let (Some(core), Some(queue)) = (device.as_core(), queue.as_core()) else {
        bail!(Unimplemented, "the device is not on one of wgpu's own native back ends")
    };
    let is_its = core.get_queue().is_some_and(|own| Arc::ptr_eq(&own, &queue));
    ensure!(is_its, InvalidArgument, "the queue belongs to another device");
    ensure!(
        device.features().contains(Features::IMMEDIATES),
        FailedPrecondition,
        "the device lacks `Features::IMMEDIATES`; {ASK_FOR_MORE}"
    );
    let (limits, least) = (device.limits(), wgpu::Limits::downlevel_defaults());
    macro_rules! at_least {
        ($($limit:ident),*) => {$(at_least!($limit: least.$limit);)*};
        ($limit:ident: $least:expr) => {
            ensure!(
                limits.$limit >= $least,
                FailedPrecondition,
                "the device's `{}` is {}, but must be at least {}; {ASK_FOR_MORE}",
                stringify!($limit),
                limits.$limit,
                $least
            )
        };
    }
    at_least!(max_immediate_size: LEAST_IMMEDIATES);
    at_least!(max_compute_invocations_per_workgroup: 128);
    at_least!(max_compute_workgroup_size_x: 128);
    at_least!(
        max_buffer_size,
        max_compute_workgroups_per_dimension,
        max_storage_buffer_binding_size,
        max_storage_buffers_per_shader_stage
    );
    Ok(())
}
