//! Faults that must never take the process down, on `local-sync`, `local-task` and `vulkan`.
#![cfg(target_os = "linux")]

mod backlog;
mod calls;
mod child;
mod injected;
mod memory;
mod processes;
mod saving;
mod weights;

use fastrand::Rng;
use halvik::Device;
use halvik_soak::Station;
use halvik_soak::work::USES;

fn open(uri: &str) -> Device {
    halvik::drivers().open(uri).unwrap()
}

/// Every workload gives the right values.
fn works(station: &Station) {
    for (name, workload) in USES {
        workload([station; 2], &mut Rng::with_seed(1)).expect(name);
    }
}
