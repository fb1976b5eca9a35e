//! What wgpu doesn't offer and we take from the graphics API itself, where the platform has it.

#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))]
mod egl;
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
mod gl;
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
mod vulkan;

#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))]
pub(crate) use egl::OwnContext;
#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
pub(crate) use elsewhere::{check_memory, describe, import, open};
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
pub(crate) use {
    gl::check_memory,
    vulkan::{describe, import, open},
};

/// The abilities of a device that wgpu's features and limits don't describe.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras {
    /// The granularity at which host memory can be imported, if it can.
    pub(crate) import_alignment: Option<usize>,
    /// The version of Vulkan that the device runs at, packed as Vulkan does; 0 on another API.
    pub(crate) vulkan_version: u32,
    /// The size of all its memory heaps together, if that is known.
    pub(crate) memory_size: Option<u64>,
    pub(crate) int8: bool,
    pub(crate) storage_8bit: bool,
    pub(crate) dot_product: bool,
    pub(crate) variable_pointers: bool,
}

/// Without EGL there is none, and wgpu's own context serves.
#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "freebsd")))]
pub(crate) enum OwnContext {}

#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "freebsd")))]
impl OwnContext {
    pub(crate) fn replace(
        _: &wgpu::Instance,
        _: &wgpu::Adapter,
    ) -> Option<(wgpu::Adapter, &'static Self)> {
        None
    }

    pub(crate) fn enter(&self) {
        match *self {}
    }

    pub(crate) fn leave(&self) {
        match *self {}
    }

    pub(crate) fn has_failed(&self) -> bool {
        match *self {}
    }
}

/// An open device, or why there is none.
type Opened = Result<(wgpu::Device, wgpu::Queue, Extras), String>;

fn open_plainly(adapter: &wgpu::Adapter, descriptor: &wgpu::DeviceDescriptor<'_>) -> Opened {
    let opened = pollster::block_on(adapter.request_device(descriptor));
    let (device, queue) = opened.map_err(|why| why.to_string())?;
    Ok((device, queue, Extras::default()))
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
mod elsewhere {
    use halvik_driver_api::{HostMemory, Result, bail};

    pub(crate) fn open(
        adapter: &wgpu::Adapter,
        descriptor: &wgpu::DeviceDescriptor<'_>,
    ) -> super::Opened {
        super::open_plainly(adapter, descriptor)
    }

    pub(crate) fn describe(_: &wgpu::Device) -> super::Extras {
        super::Extras::default()
    }

    pub(crate) fn check_memory(_: &wgpu::Device) -> Result<()> {
        Ok(())
    }

    pub(crate) fn import(
        _: &crate::gpu::Gpu,
        _: HostMemory,
        _: wgpu::BufferUsages,
    ) -> Result<(wgpu::Buffer, u64)> {
        bail!(Unimplemented, "this adapter can't import host memory")
    }
}
