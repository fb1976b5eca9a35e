//! A GPU, and its primary context.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use halvik_base::{Result, ensure};
use halvik_driver_api::{DeviceKind, DeviceListing};

use crate::api::{Api, Handle};

/// A `CUdevice_attribute`.
#[derive(Clone, Copy)]
pub enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxGridX = 5,
    MaxGridY = 6,
    MaxGridZ = 7,
    Integrated = 18,
    UnifiedAddressing = 41,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    /// With a kernel's request for more than the usual 48 KiB.
    MaxSharedMemory = 97,
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub api: &'static Api,
    pub ordinal: c_int,
    device: c_int,
}

impl Gpu {
    pub fn count() -> Result<usize> {
        let mut count = 0;
        // SAFETY: it stores one integer.
        unsafe { Api::get()?.cuDeviceGetCount(&mut count) }?;
        ensure!(count > 0, Unavailable, "NVIDIA's driver finds no GPU");
        Ok(count as usize)
    }

    /// `ordinal` is below the [`count`](Self::count).
    pub fn get(ordinal: usize) -> Result<Self> {
        let (api, ordinal, mut device) = (Api::get()?, ordinal as c_int, 0);
        // SAFETY: it stores one integer.
        unsafe { api.cuDeviceGet(&mut device, ordinal) }?;
        Ok(Self { api, ordinal, device })
    }

    pub fn listing(&self) -> Result<DeviceListing> {
        let mut name = [0_u8; 256];
        // SAFETY: it stores at most 255 bytes, so the last stays 0.
        unsafe { self.api.cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device) }?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let kind = match self.attribute(Attribute::Integrated)? {
            0 => DeviceKind::DiscreteGpu,
            _ => DeviceKind::IntegratedGpu,
        };
        Ok(DeviceListing::new(name, kind))
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: it stores one integer.
        unsafe { self.api.cuDeviceGetAttribute(&mut value, attribute as c_int, self.device) }?;
        Ok(value as u32)
    }

    pub fn memory_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        // SAFETY: it stores one size.
        unsafe { self.api.cuDeviceTotalMem(&mut bytes, self.device) }?;
        Ok(bytes as u64)
    }

    /// The newest CUDA that the driver supports: 12040 for 12.4.
    pub fn cuda_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: it stores one integer.
        unsafe { self.api.cuDriverGetVersion(&mut version) }?;
        Ok(version as u32)
    }
}

/// A reference to a GPU's primary context. Everything that is made in it holds one.
pub struct Context {
    pub gpu: Gpu,
    handle: Handle,
}

impl Context {
    pub fn retain(gpu: Gpu) -> Result<Arc<Self>> {
        let mut handle = Handle::default();
        // SAFETY: it stores one handle.
        unsafe { gpu.api.cuDevicePrimaryCtxRetain(&mut handle, gpu.device) }?;
        Ok(Arc::new(Self { gpu, handle }))
    }

    /// Makes it the thread's context for a while. The thread may be another library's too, so it
    /// then gets back the one that it had.
    pub fn enter(&self) -> Result<Current<'_>> {
        self.gpu.api.check_process()?;
        // SAFETY: the context is retained.
        unsafe { self.gpu.api.cuCtxPushCurrent(self.handle) }?;
        Ok(Current { context: self, this_thread: PhantomData })
    }

    /// Frees something that was made in it. A destructor has nobody to tell of a failure.
    pub fn release(&self, free: impl FnOnce(&Current<'_>) -> Result<()>) {
        let _ = self.enter().and_then(|cuda| free(&cuda));
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let Gpu { api, device, .. } = self.gpu;
        // SAFETY: it was retained once, and nothing that was made in it is left.
        let _ = api.check_process().and_then(|()| unsafe { api.cuDevicePrimaryCtxRelease(device) });
    }
}

/// The API, on a thread whose current context is the device's.
pub struct Current<'a> {
    context: &'a Context,
    this_thread: PhantomData<*const ()>,
}

impl Deref for Current<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        self.context.gpu.api
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread pushed the context, and it stores one handle.
        let _ = unsafe { self.cuCtxPopCurrent(&mut Handle::default()) };
    }
}
