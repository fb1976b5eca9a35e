//! Runs on a `wgpu::Device` of your own, and passes its buffers in and out with no trip through
//! host memory. It needs the feature `wgpu-31`; a later wgpu will get a module beside this one.
//!
//! # Order
//!
//! Halvik submits to your queue, so its work sees all that you submitted, or wrote with
//! `Queue::write_buffer`, before you asked for that work.
//!
//! A [`Call`](crate::Call) has finished with its buffers when it returns. [`Kernel::dispatch`]
//! returns before its work is submitted, so wait for its fence before you use its buffers yourself.
//!
//! # Callbacks
//!
//! Your handlers for errors and for a lost device stay yours, and Halvik's errors don't reach
//! them. Halvik polls the device, so your callbacks may run on its threads: they must not wait for
//! its work.
//!
//! [`Kernel::dispatch`]: crate::Kernel::dispatch

use std::sync::LazyLock;

use halvik_base::{Result, error};
/// The wgpu that this module takes.
pub use halvik_driver_wgpu::wgpu;
use halvik_hal::{Buffer, BufferView, Driver, Fence, Timeout};

use crate::control::Control;
use crate::{Device, ElementType, Tensor, tensor};

/// The usages that a buffer of yours must have. A module may bind, copy or fill any argument.
pub const USAGES: wgpu::BufferUsages = halvik_driver_wgpu::USAGE;

/// The features of `adapter` that Halvik can use, to add to your `required_features`.
///
/// Only `IMMEDIATES` is always needed. Without `PASSTHROUGH_SHADERS`, SPIR-V is translated by naga;
/// without another, kernels that need it fail to load.
pub fn features(adapter: &wgpu::Adapter) -> wgpu::Features {
    halvik_driver_wgpu::features(adapter)
}

/// The limits that let any module run that `adapter` can, for your `required_limits`.
///
/// wgpu's default limits with a `max_immediate_size` of 128 do for many modules; one that needs
/// more fails to load, and says what it needs.
pub fn limits(adapter: &wgpu::Adapter) -> wgpu::Limits {
    adapter.limits()
}

/// Makes a Halvik device of yours. Do this once and clone the result: tensors don't pass between
/// two of them.
pub fn share(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Device> {
    static DRIVERS: LazyLock<Result<Vec<Driver>>> =
        LazyLock::new(|| Driver::from_plugin(halvik_driver_wgpu::SHARING_PLUGIN));
    let driver = &DRIVERS.as_ref().map_err(Clone::clone)?[0];
    halvik_driver_wgpu::offer(device, queue, |ordinal| driver.open(ordinal, &[]))
}

/// Sees the start of your buffer as a tensor on a [shared](share) device, which it can be for any
/// number of calls. The buffer needs [`USAGES`] and a size that 4 divides, and must be neither
/// mapped nor destroyed while Halvik's work uses it.
pub fn import_tensor(
    device: &Device,
    buffer: &wgpu::Buffer,
    shape: &[u64],
    element_type: ElementType,
) -> Result<Tensor> {
    Tensor::from_view(device, BufferView::new(import_buffer(device, buffer)?, shape, element_type)?)
}

/// Sees your buffer as one of a [shared](share) device's, to take [parts](Buffer::subspan) of it or
/// to give a function the storage for a result. It needs what [`import_tensor`] does.
pub fn import_buffer(device: &Device, buffer: &wgpu::Buffer) -> Result<Buffer> {
    device.allocator().import_object(tensor::params(), buffer)
}

/// Waits for the work on a tensor of a [shared](share) device, and gives its place in a buffer
/// that has [`USAGES`].
///
/// The buffer stays valid after the tensor is dropped: Halvik never reuses its memory. So each
/// result that you export costs an allocation, which [`run_into`](crate::Call::run_into) a tensor of
/// yours avoids.
pub fn export_tensor(tensor: &Tensor) -> Result<Exported> {
    let tensor = tensor.for_binding(&Control::default(), &mut Fence::new())?;
    tensor.ready().wait(Timeout::Never)?;
    let (object, offset) = tensor.view().buffer().export_object()?;
    let buffer = object.downcast().map_err(|_| {
        error!(InvalidArgument, "{} is not a wgpu 31 device", tensor.device().uri())
    })?;
    Ok(Exported { buffer: *buffer, offset, size: tensor.view().byte_length() })
}

/// Where a tensor's elements are. The rest of the buffer may hold other tensors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The buffer.
    pub buffer: wgpu::Buffer,
    /// The byte at which they start, where a storage binding can.
    pub offset: u64,
    /// The bytes that they take.
    pub size: u64,
}

impl Exported {
    /// The elements, rounded up to whole words, for a bind group. wgpu can't bind an empty tensor.
    pub fn binding(&self) -> Option<wgpu::BindingResource<'_>> {
        let Self { buffer, offset, size } = self;
        let size = Some(wgpu::BufferSize::new(size.next_multiple_of(4))?);
        Some(wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: *offset, size }))
    }
}
