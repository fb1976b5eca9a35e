//! Real uses of a device, each of which checks its own results: what the soak mixes, and what the
//! tests in `tests/faults` inject faults into.
//!
//! A workload returns the error that it meets, and panics at a wrong value.

mod files;
pub mod injection;
pub mod process;
mod station;
pub mod work;

pub use files::Files;
pub use station::Station;

/// The devices that everything here runs on.
pub const DEVICES: [&str; 3] = ["local-sync", "local-task", "vulkan"];
