//! Halvik's GPU drivers, on wgpu: `vulkan`, `metal`, `dx12`, `gl`, and `wgpu` for the best adapter
//! of any of them.
//!
//! A device is one in-order queue. Submissions collect in `queue`; whichever thread waits for them,
//! or else the device's own thread, has the `engine` record them into batches, submit those and
//! complete them. `transfer` and `dispatch` turn each command into what wgpu accepts.
//! `docs/gpu.md` describes the options and limits.

mod adapters;
mod batch;
mod bindings;
mod buffer;
mod device;
mod dispatch;
mod driver;
mod engine;
mod errors;
mod executable;
mod exit;
mod gate;
mod gpu;
mod hazards;
mod loop_limit;
#[cfg(test)]
mod loss_tests;
mod native;
mod pipeline;
mod pipeline_cache;
mod queue;
mod requirements;
mod sharing;
mod staging;
mod timestamps;
mod transfer;

use adapters::Api;
use driver::GpuDriver;
#[doc(hidden)]
pub use {
    buffer::USAGE,
    sharing::{SHARING_PLUGIN, features, offer},
    wgpu,
};

halvik_driver_api::export_plugin!(
    GpuDriver::one(Api::Vulkan),
    GpuDriver::one(Api::Metal),
    GpuDriver::one(Api::Dx12),
    GpuDriver::one(Api::Gl),
    GpuDriver::best(),
);
