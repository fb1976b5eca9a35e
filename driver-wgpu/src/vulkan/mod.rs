//! What only Vulkan has, and wgpu doesn't offer: more features, and imports of host memory.

#[cfg(not(gl_and_vulkan))]
mod absent;
#[cfg(gl_and_vulkan)]
mod device;
#[cfg(gl_and_vulkan)]
mod import;
#[cfg(gl_and_vulkan)]
mod matrices;

#[cfg(not(gl_and_vulkan))]
pub(crate) use absent::{describe, import, open};
use halvik_driver_api::{Result, ensure};
use halvik_shaders::{MatrixProduct, RETARGET};
#[cfg(gl_and_vulkan)]
pub(crate) use {
    device::{describe, open},
    import::import,
};

/// An open device, or why there is none.
type Opened = Result<(wgpu::Device, wgpu::Queue, Properties), String>;

/// What wgpu's features and limits don't say about a device. On another API it is the default.
#[derive(Default)]
pub(crate) struct Properties {
    /// The granularity at which host memory can be imported, if it can.
    pub(crate) import_alignment: Option<usize>,
    /// The version of Vulkan that the device runs at, packed as Vulkan does.
    pub(crate) version: u32,
    /// The size of all its memory heaps together, if that is known.
    pub(crate) memory_size: Option<u64>,
    pub(crate) int8: bool,
    pub(crate) storage_8bit: bool,
    /// Whether a kernel may ask that infinities, NaN and -0 be kept, in 16, 32 and 64 bits.
    pub(crate) special_floats: [bool; 3],
    pub(crate) dot_product: bool,
    pub(crate) variable_pointers: bool,
    pub(crate) matrix_products: Vec<MatrixProduct>,
}

impl Properties {
    /// Refuses SPIR-V that is newer than the device's Vulkan reads.
    pub(crate) fn check_spirv_version(&self, words: &[u32]) -> Result<()> {
        let minor = words.get(1).map_or(0, |version| version >> 8 & 0xff);
        let vulkan = self.version >> 12 & 0x3ff;
        let most = [0, 3, 5, 6][vulkan.min(3) as usize];
        ensure!(
            minor <= most,
            FailedPrecondition,
            "it is SPIR-V 1.{minor}, and this device's Vulkan 1.{vulkan} reads up to 1.{most}{RETARGET}"
        );
        Ok(())
    }
}
