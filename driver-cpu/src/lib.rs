//! The drivers for the host's own processor.
//!
//! | Driver | Where a submission runs | Options |
//! |---|---|---|
//! | `local-task` | On a pool of threads, and on any thread that waits for it | `workers=N`: how many threads run at once; by default, the cores that the process may use |
//! | `local-sync` | Inside the call that submits it | none of its own |
//!
//! Both take `isa=NAME`, the instruction set that Halvik's own kernels use in place of the best.
//!
//! Both keep buffers in host memory, and run the `embedded-elf-*` executables that `iree-compile`
//! emits. Such a kernel is native code, as trusted as a shared library. It runs on a 16 MiB stack
//! of the driver's own, with denormal numbers flushed to zero, as it does under IREE's runtime.
//!
//! On Linux they take `system-elf-*` too, which the system's loader opens. The kernels of
//! `vmvx-bytecode-fb` are interpreted, and are bounds-checked.
//!
//! With the feature `jit`, which is on by default, they also take `wgsl`, `vulkan-spirv-fb` and
//! `spirv`. Those kernels are compiled as they are loaded, and are bounds-checked.
//!
//! Imports run one way. `device` answers the host, and hands work to `pool/`, which runs a `plan`.
//! A plan uses `buffer`, `transfer` and `executable`, and executables come from `elf/`, `shader` or
//! `vmvx`.
//! `imports/` finds the functions that an ELF executable calls out to.

mod buffer;
mod device;
mod elf;
mod executable;
mod float_state;
mod imports;
mod plan;
mod pool;
mod processor;
mod scratch;
#[cfg(feature = "jit")]
mod shader;
mod stack;
mod transfer;
mod vmvx;

halvik_driver_api::export_plugin!(device::CpuDriver::Task, device::CpuDriver::Sync);
