//! The driver `cuda`, for NVIDIA's GPUs. It runs what `iree-compile --iree-hal-target-device=cuda`
//! emits. NVIDIA's library is loaded when a device is first listed or opened, so building needs no
//! toolkit.
//!
//! A device is one stream in the GPU's primary context, which other libraries use too. The thread
//! that submits puts the commands in that stream, and a thread of the device waits for their end.
//!
//! Each file uses only those before it: `api`, `context`, `stream`, `memory`, `staging`,
//! `executable`, `commands`, `device`.

mod api;
mod commands;
mod context;
mod device;
mod executable;
mod memory;
mod staging;
mod stream;

use halvik_driver_api::{DeviceListing, Driver, OpenRequest, Result, export_plugin};

use crate::context::Gpu;
use crate::device::CudaDevice;

export_plugin!(CudaDriver);

struct CudaDriver;

impl Driver for CudaDriver {
    type Device = CudaDevice;

    fn name(&self) -> &str {
        "cuda"
    }

    fn description(&self) -> &str {
        "NVIDIA GPUs, through CUDA"
    }

    fn formats(&self) -> Vec<String> {
        vec![executable::FORMAT.into()]
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        (0..Gpu::count()?).map(|ordinal| Gpu::get(ordinal)?.listing()).collect()
    }

    fn open(&self, request: &OpenRequest) -> Result<CudaDevice> {
        request.check(Gpu::count()?, &[])?;
        CudaDevice::open(Gpu::get(request.ordinal)?, request.host.clone())
    }
}
