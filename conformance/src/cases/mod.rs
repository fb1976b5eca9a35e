//! The cases, a file for each topic. Each name is a statement that the case checks.

mod alloca;
mod allocator;
mod binding_table;
mod buffer;
mod command_buffer;
mod contract;
mod device;
mod device_memory;
mod dispatch;
mod executable;
mod fence;
mod file;
mod host_call;
mod import;
mod indirect;
mod lifetime;
mod loss;
mod mapping;
mod ordering;
mod prelude;
mod profiling;
mod random;
mod reentry;
mod semaphore;
mod transfer;
mod two_devices;
mod validation;
mod wgsl;

use halvik_hal::DeviceInfo;

use crate::report::UNKNOWN_FORMAT;
use crate::rig::{Kernels, Outcome, Stop};
pub(crate) use prelude::Case;
use prelude::Topic;

type Topics = [(&'static str, fn(&mut Topic<'_>))];

/// Simple things come first, so that a driver's first failure is near its cause.
const GENERAL: &Topics = &[
    ("device", device::cases),
    ("allocator", allocator::cases),
    ("buffer", buffer::cases),
    ("fill", transfer::fills),
    ("update", transfer::updates),
    ("copy", transfer::copies),
    ("mapping", mapping::cases),
    ("import", import::cases),
    ("semaphore", semaphore::cases),
    ("fence", fence::cases),
    ("future", fence::futures),
    ("ordering", ordering::cases),
    ("failure", ordering::failures),
    ("two devices", two_devices::cases),
    ("device memory", device_memory::cases),
    ("pinned memory", device_memory::pinned_memory),
    ("command buffer", command_buffer::cases),
    ("binding table", binding_table::cases),
    ("validation", validation::cases),
    ("alloca", alloca::cases),
    ("file", file::cases),
    ("host call", host_call::cases),
    ("contract", contract::cases),
    ("lifetime", lifetime::cases),
    ("re-entry", reentry::cases),
    ("loss", loss::cases),
    ("profiling", profiling::cases),
    ("random", random::cases),
];

const FOR_EACH_FORMAT: &Topics = &[
    ("executable", executable::cases),
    ("dispatch", dispatch::cases),
    ("indirect", indirect::cases),
    ("validation", validation::dispatches),
    ("profiling", profiling::dispatches),
    ("random", random::dispatches),
];

/// Every case for a device, with the kernels that its author has `supplied`.
pub(crate) fn all(device: &DeviceInfo, supplied: &'static [Kernels]) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |topics: &Topics, format: &str, kernels: Outcome<_>| {
        for (topic, collect) in topics {
            let name = format!("{topic}{}{format}", if format.is_empty() { "" } else { "/" });
            collect(&mut Topic { cases: &mut cases, name, kernels: kernels.clone() });
        }
    };
    let skip = |reason: &str| Err(Stop::Skipped(reason.to_owned()));
    add(GENERAL, "", Ok(None));
    for format in &device.formats {
        match supplied.iter().find(|it| it.format == format).or(Kernels::of(format)) {
            Some(kernels) => add(FOR_EACH_FORMAT, format, Ok(Some(kernels))),
            None => {
                let reason = format!("the suite has no kernels in the format `{format}`");
                let one: &Topics = &[("dispatch", |s| s.case(UNKNOWN_FORMAT, |_| Ok(())))];
                add(one, format, skip(&reason));
            }
        }
    }
    if device.formats.is_empty() {
        add(FOR_EACH_FORMAT, "none", skip("the device loads no executables"));
    }
    let wgsl = match device.formats.iter().any(|format| format == "wgsl") {
        true => Ok(Kernels::of("wgsl")),
        false => skip("the device doesn't load WGSL"),
    };
    add(&[("language", wgsl::language), ("source", wgsl::source)], "wgsl", wgsl);
    cases
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use halvik_hal::{DeviceInfo, DeviceKind};

    #[test]
    fn every_case_has_a_name_of_its_own() {
        let mut device = DeviceInfo::new("any", DeviceKind::Other, 1 << 20);
        device.formats = ["wgsl", "vulkan-spirv-fb", "unheard-of"].map(String::from).into();
        let mut names = HashSet::new();
        for case in super::all(&device, &[]) {
            assert!(names.insert(case.name.clone()), "{} is there twice", case.name);
        }
        assert!(names.contains("dispatch/unheard-of: kernels run"));
    }
}
