//! The cases that say what a machine has: its system, its drivers and their devices.

use std::env::consts::{ARCH, OS};
use std::{mem, thread};

use halvik::{Code, Device, DeviceUri, Registry, Result};
use halvik_conformance::{Check, Verdict};
use serde_json::{Value, json};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use wgpu::Backends;

use super::part::check;
use crate::devices::PluginFlags;

/// Its devices are those of the other GPU drivers again.
const ALIAS: &str = "wgpu";

/// The queries whose answers decide which of Halvik's kernels a device runs, and how.
const ABILITIES: [(&str, &str); 2] = [
    ("hal.cpu", "sse4.1 avx2 fma avxvnni avx512f avx512vnni neon dotprod i8mm"),
    ("vulkan.feature", "shader_float16 shader_float64 shader_int8 shader_int16 shader_int64"),
];
const LIMITS: [(&str, &str); 2] = [
    (
        "vulkan.device",
        "subgroup_size max_compute_workgroup_invocations max_compute_shared_memory_size",
    ),
    (
        "cuda.device",
        "compute_capability_major compute_capability_minor max_shared_memory_per_block cuda_version",
    ),
];

pub fn system() -> Check {
    check("the system is described", || {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let memory = MemoryRefreshKind::nothing().with_ram();
        let system = System::new_with_specifics(wanted.with_memory(memory)).ok();
        let brand = system.as_ref().and_then(|it| it.cpus().first()).map(|it| it.brand().trim());
        Ok(json!({
            "os": System::long_os_version().unwrap_or_else(|_| OS.to_owned()),
            "kernel": System::kernel_version().ok(),
            "architecture": ARCH,
            "processor": brand.filter(|it| !it.is_empty()),
            "threads": thread::available_parallelism().ok(),
            "memory_bytes": system.as_ref().map(System::total_memory),
        }))
    })
}

/// A case for each driver, by its name, which counts its devices. It is skipped if there are none.
pub fn drivers(plugins: &PluginFlags) -> Result<Vec<Check>> {
    let mut registry = halvik::drivers();
    let (drivers, problems) = match plugins.plugin.last() {
        Some(path) => (registry.load(path)?, &[][..]),
        None => (registry.drivers().into_iter().map(|it| it.driver).collect(), registry.problems()),
    };
    let list = |driver: halvik::hal::Driver| {
        Check::new(driver.name().to_lowercase(), move || match driver.devices() {
            Ok(none) if none.is_empty() => (Verdict::Skipped("it lists none".into()), Value::Null),
            Ok(devices) => (Verdict::Passed, devices.len().into()),
            Err(why) if why.code() == Code::Unavailable => {
                (Verdict::Skipped(why.to_string()), Value::Null)
            }
            Err(why) => (Verdict::Failed(why.to_string()), Value::Null),
        })
    };
    let broken = problems.iter().cloned().map(|it| check("search path", move || Err(it.clone())));
    Ok(drivers.into_iter().filter(|it| it.name() != ALIAS).map(list).chain(broken).collect())
}

pub fn device(registry: Registry, uri: &str) -> Check {
    let uri = uri.to_owned();
    check("the device opens", move || registry.open(&uri).map(|device| facts(&device)))
}

fn facts(device: &Device) -> Value {
    let abilities = ABILITIES.into_iter().flat_map(|(category, keys)| {
        keys.split(' ').filter(move |key| device.query(category, key) == Some(1))
    });
    let limits = LIMITS.into_iter().flat_map(|(category, keys)| {
        keys.split(' ').filter_map(move |key| Some((key, device.query(category, key)?)))
    });
    let info = device.info();
    let largest = ("max_buffer_size", info.max_buffer_size.try_into().unwrap_or(i64::MAX));
    json!({
        "name": info.name,
        "kind": info.kind.to_string(),
        "formats": info.formats,
        "abilities": Value::from_iter(abilities),
        "limits": Value::from_iter(limits.chain([largest])),
    })
}

/// The graphics APIs of a driver, which for most is none.
pub fn backends(driver: &str) -> Backends {
    match driver {
        "vulkan" => Backends::VULKAN,
        "metal" => Backends::METAL,
        "dx12" => Backends::DX12,
        "gl" => Backends::GL,
        ALIAS => Backends::all(),
        _ => Backends::empty(),
    }
}

/// A case that gives the name and the driver of each adapter that a device may be. A Halvik driver
/// has no way to tell the version of the GPU's own, so this asks wgpu.
pub fn adapters(uri: &str) -> Result<Vec<Check>> {
    let backends = backends(&uri.parse::<DeviceUri>()?.driver);
    Ok(vec![check("the GPU's driver is named", move || {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let adapters = pollster::block_on(instance.enumerate_adapters(backends));
        let found = Value::from_iter(adapters.iter().map(|adapter| {
            let wgpu::AdapterInfo { name, driver, driver_info, .. } = adapter.get_info();
            json!({"name": name, "driver": format!("{driver} {driver_info}").trim()})
        }));
        // Unloading a GPU's driver can crash, and the process is about to end.
        mem::forget((instance, adapters));
        Ok(found)
    })])
}
