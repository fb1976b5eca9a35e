//! The target for a CUDA device. The compiler has a table of GPUs, which lacks some and is wrong for
//! others, so this describes the device to it instead.

use halvik_base::{Result, error};
use halvik_hal::Device;

pub(crate) const FORMAT: &str = "cuda-nvptx-fb";

/// The compute capabilities, times ten, for which the compiler makes different code. NVIDIA's driver
/// compiles PTX for any later GPU, so a device gets the last that it has.
const LEVELS: [(i64, &str); 2] = [
    (60, ""),
    (
        80,
        "dot = dp4xi8toi32, mma = [<NV_MMA_SYNC_F32_16x8x16_F16>, <NV_MMA_SYNC_F16_16x8x16_F16>, \
         <NV_MMA_SYNC_F32_16x8x16_BF16>, <NV_WMMA_F32_16x16x16_F16>, <NV_WMMA_F16_16x16x16_F16>], ",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cuda {
    /// An index in [`LEVELS`].
    level: usize,
    shared_memory: i64,
}

impl Cuda {
    /// What every GPU that the compiler supports has.
    pub(crate) const ANY: Self = Self { level: 0, shared_memory: 48 << 10 };

    pub(crate) fn of(device: &Device) -> Result<Self> {
        let ask = |key| device.query("cuda.device", key);
        let major = ask("compute_capability_major").unwrap_or(LEVELS[0].0 / 10);
        let minor = ask("compute_capability_minor").unwrap_or(0);
        let level = LEVELS.iter().rposition(|it| it.0 <= major * 10 + minor).ok_or_else(|| {
            let uri = device.uri();
            error!(Unimplemented, "{uri} has compute capability {major}.{minor}, but 6.0 is needed")
        })?;
        let shared_memory = ask("max_shared_memory_per_block").unwrap_or(Self::ANY.shared_memory);
        Ok(Self { level, shared_memory })
    }

    /// What both can do.
    pub(crate) fn and(self, other: Self) -> Self {
        let shared_memory = self.shared_memory.min(other.shared_memory);
        Self { level: self.level.min(other.level), shared_memory }
    }

    /// The other limits are those of every CUDA device.
    pub(crate) fn attribute(&self) -> String {
        let ((capability, instructions), shared_memory) = (LEVELS[self.level], self.shared_memory);
        format!(
            "#hal.device.target<\"cuda\", [#hal.executable.target<\"cuda\", \"{FORMAT}\", \
             {{iree_codegen.target_info = #iree_gpu.target<arch = \"sm_{capability}\", \
             features = \"+ptx76\", wgp = <compute = fp64|fp32|fp16|int64|int32|int16|int8, \
             storage = b64|b32|b16|b8, subgroup = shuffle|arithmetic, {instructions}\
             subgroup_size_choices = [32], max_workgroup_sizes = [1024, 1024, 64], \
             max_thread_count_per_workgroup = 1024, max_workgroup_memory_bytes = {shared_memory}, \
             max_workgroup_counts = [2147483647, 65535, 65535]>>}}>]> : !hal.device"
        )
    }
}
