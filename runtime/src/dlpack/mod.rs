//! Exchanges tensors with other libraries through [DLPack](https://dmlc.github.io/dlpack/) 1.x.
//!
//! A [`ManagedTensor`] is memory on its way in or out. It converts from and to DLPack's two C
//! structs. [`Tensor::from_dlpack`] takes one; [`Tensor::to_dlpack`] makes one in host memory, and
//! [`Tensor::to_dlpack_on`] in that of a CUDA device.
//!
//! ```
//! use halvik::Tensor;
//! use halvik::dlpack::{Copying, ManagedTensor};
//!
//! let device = halvik::drivers().open("local-sync")?;
//! let tensor = Tensor::from_slice(&device, &[2], &[1.0_f32, 2.0])?;
//! let raw = tensor.to_dlpack(Copying::Never)?.into_versioned();
//! // SAFETY: `raw` is a valid tensor that nothing else owns.
//! let managed = unsafe { ManagedTensor::from_versioned(raw) }?;
//! let shared = Tensor::from_dlpack(&device, managed, Copying::Never)?;
//! assert_eq!(shared.to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), halvik::Error>(())
//! ```

mod layout;
#[allow(unsafe_code)]
mod managed;
mod on_device;
#[cfg(all(test, feature = "cpu"))]
mod on_device_tests;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod types;

use halvik_base::{Result, bail};
use halvik_hal::{BufferView, Device, Features, HostBytes, MemoryAccess, MemoryKind, Timeout};

use crate::tensor::{self, ALIGNMENT, Tensor};
use layout::Layout;
pub use managed::{
    CUDA, CUDA_HOST, CUDA_MANAGED, DLManagedTensor, DLManagedTensorVersioned,
    LEGACY_DEFAULT_STREAM, ManagedTensor,
};
pub use on_device::{Consumer, shares};

/// DLPack's device type and number for host memory.
pub const CPU: (i32, i32) = (1, 0);

/// Whether an exchange copies the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copying {
    /// Share the memory. Where that can't be, the error is
    /// [`FailedPrecondition`](crate::Code::FailedPrecondition) and says why.
    Never,
    /// Share the memory where that can be.
    IfNeeded,
    /// Copy. The copy can be written even if the original can't.
    Always,
}

/// DLPack's device type and number for `device`'s memory: [`CPU`] if that is the host's.
pub fn device_of(device: &Device) -> (i32, i32) {
    if has_host_memory(device) {
        return CPU;
    }
    if let Some(place) = device.info().dlpack_device {
        return place;
    }
    let kind = match device.driver().name() {
        "vulkan" => 7,
        "metal" => 8,
        "dx12" | "gl" | "wgpu" | "wgpu-31" => 15,
        _ => 12,
    };
    (kind, device.uri().parse::<crate::DeviceUri>().map_or(0, |uri| uri.ordinal as i32))
}

fn has_host_memory(device: &Device) -> bool {
    device.info().features.contains(Features::HOST_MEMORY)
}

impl Tensor {
    /// Puts another library's tensor on `device`.
    ///
    /// Its memory is shared if that is the host's and the device works on host memory, or if the
    /// device [`shares`] it; and if the elements are dense, row-major and at an address that 64
    /// divides. The tensor and the work queued on it then keep that memory alive. What is read-only
    /// stays so, unless `copying` is [`Always`](Copying::Always).
    pub fn from_dlpack(device: &Device, source: ManagedTensor, copying: Copying) -> Result<Self> {
        let mut params = tensor::params();
        if source.is_read_only() && copying != Copying::Always {
            params.access = MemoryAccess::READ;
        }
        let (shape, element_type) = (source.layout.shape.clone(), source.layout.element_type);
        if shares(device, source.place) {
            let buffer = on_device::import(device, source, params, copying)?;
            return Self::from_view(device, BufferView::new(buffer, &shape, element_type)?);
        }
        source.check_is_on_host(device)?;
        let allocator = device.allocator();
        let buffer = match (copying, obstacle(device, &source)) {
            (Copying::Never, Some(why)) => {
                bail!(FailedPrecondition, "the tensor requires a copy, because {why}")
            }
            (Copying::Never | Copying::IfNeeded, None) => {
                allocator.import(params, source.into_bytes())?
            }
            _ if source.layout.is_dense() => allocator.allocate_with(params, source.span())?,
            _ => allocator.allocate_with(params, &source.layout.gather(source.span())?)?,
        };
        Self::from_view(device, BufferView::new(buffer, &shape, element_type)?)
    }

    /// Waits for the work queued on it, and hands it to another library, in host memory.
    ///
    /// That is its own memory on a device that works on the host's, or if it was allocated as pinned
    /// memory, and otherwise a copy.
    pub fn to_dlpack(&self, copying: Copying) -> Result<ManagedTensor> {
        let layout = Layout::dense(self.shape(), self.element_type())?;
        let _ahead = self.read_ahead();
        self.ready().wait(Timeout::Never)?;
        let buffer = self.view().buffer().subspan(0, self.view().byte_length())?;
        let is_on_host =
            has_host_memory(self.device()) || buffer.memory_kind() == MemoryKind::Pinned;
        let shares = copying != Copying::Always && is_on_host;
        match (if shares { buffer.export()? } else { None }, copying) {
            (Some(bytes), _) => Ok(ManagedTensor::over(bytes, layout, false)),
            (None, Copying::Never) => bail!(
                FailedPrecondition,
                "the tensor requires a copy, because the memory of {} is not the host's",
                self.device().uri()
            ),
            (None, _) => {
                let mut bytes = aligned_copy(buffer.len(), |target| buffer.read(0, target))?;
                if copying == Copying::IfNeeded && !buffer.access().contains(MemoryAccess::WRITE) {
                    bytes = bytes.into_read_only();
                }
                Ok(ManagedTensor::over(bytes, layout, true))
            }
        }
    }
}

/// Why `device` can't use `source` where it lies.
fn obstacle(device: &Device, source: &ManagedTensor) -> Option<String> {
    if !has_host_memory(device) || !device.info().imports_host_memory {
        Some(format!("the memory of {} is not the host's", device.uri()))
    } else {
        source.obstacle()
    }
}

/// New host memory that `fill` writes, aligned so that the consumer can share it in its turn.
fn aligned_copy(length: u64, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<HostBytes> {
    let mut bytes = crate::array::zeroed::<u8>(length.saturating_add(ALIGNMENT as u64))?;
    let start = bytes.as_ptr().align_offset(ALIGNMENT);
    fill(&mut bytes[start..][..length as usize])?;
    HostBytes::writable(bytes).slice(start as u64, length)
}
