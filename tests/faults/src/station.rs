//! A device with the program and a kernel loaded.

use std::sync::atomic::AtomicI32;

use halvik::parameters::{Index, Mode, Provider};
use halvik::{Context, Device, Kernel, Result};

use crate::Files;

const KERNEL: &str = "
    var<immediate> addend: u32;
    @group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&x) { x[id.x] = x[id.x] * 3u + addend; }
    }";

/// What [workloads](crate::work) run on, from any number of threads.
pub struct Station {
    /// The device.
    pub device: Device,
    /// The program.
    pub context: Context,
    pub(crate) kernel: Kernel,
    /// How many calls of `count` have begun, and how many have ended.
    pub(crate) counts: [AtomicI32; 2],
}

impl Station {
    /// Maps one weight, which the CPU uses in place, and has the queue read the other.
    pub fn new(device: &Device, files: &Files) -> Result<Self> {
        let mut weights = Index::open(files.weight("scale"), Mode::Map)?;
        weights.load(files.weight("shift"), Mode::Async)?;
        Self::with_weights(device, files, weights)
    }

    /// With weights from elsewhere.
    pub fn with_weights(device: &Device, files: &Files, weights: impl Provider) -> Result<Self> {
        let builder = Context::builder().device(device).module(&files.module(device)?);
        let context = builder.parameters("model", weights).build()?;
        let kernel = Kernel::from_wgsl(device, KERNEL)?;
        Ok(Self { device: device.clone(), context, kernel, counts: Default::default() })
    }
}
