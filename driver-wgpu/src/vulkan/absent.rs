//! Stands in for Vulkan on a platform where wgpu has none.

use halvik_driver_api::{HostMemory, Result, bail};

use super::{Opened, Properties};

pub(crate) fn open(_: &wgpu::Adapter, _: &wgpu::DeviceDescriptor<'_>) -> Option<Opened> {
    None
}

pub(crate) fn describe(_: &wgpu::Device) -> Properties {
    Properties::default()
}

pub(crate) fn import(
    _: &wgpu::Device,
    _: &Properties,
    _: HostMemory,
    _: wgpu::BufferUsages,
) -> Result<(wgpu::Buffer, u64)> {
    bail!(Unimplemented, "this adapter can't import host memory")
}
