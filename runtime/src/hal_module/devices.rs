//! The imports with which a program picks its devices and loads its executables.

use halvik_base::{Result, ensure};
use halvik_hal::Device;
use halvik_vm::{self as vm, Call};

use super::executables::Request;
use super::objects::{Arguments, DeviceObject, ExecutableObject};
use super::state::{Builder, State, give};
use crate::requirements::{checks, unchecked};

pub(super) fn add(module: Builder) -> Builder {
    module
        .function("devices.count", "0v_i", |state, call| give(call, state.devices.len() as i32))
        .function("devices.get", "0i_r", |state, call| {
            let device = state.device_objects.get(call.u32() as usize).cloned();
            give(call, device.unwrap_or_default())
        })
        .function("device.allocator", "0r_r", |_, call| {
            let allocator = call.get::<DeviceObject>()?.allocator.clone();
            give(call, allocator)
        })
        .function("device.query.i64", "0rrr_iI", |_, call| {
            let (device, category) = (call.get::<DeviceObject>()?, call.with_text(str::to_owned)?);
            let answer = call.with_text(|key| query(device, &category, key))?;
            call.push(answer.is_some());
            give(call, answer.unwrap_or(0))
        })
        .function("executable.create", "0rIrrr_r", |state, call| {
            let (device, _affinity) = (call.get::<DeviceObject>()?.device(), call.u64());
            create_executable(device, state, call)
        })
        .function("executable.lookup.function", "0rr_I", look_up_kernel)
}

pub(super) fn look_up_kernel(_: &mut State, call: &mut Call<'_>) -> Result<()> {
    let executable = call.get::<ExecutableObject>()?.0.get()?;
    let kernel = call.with_text(|name| executable.kernel(name))??;
    give(call, kernel.index() as i64)
}

/// A device claims to be exactly the target that was chosen for it. So any device that loads
/// SPIR-V is `vulkan` to a module that has only that, and none is where it has native code too.
fn query(object: &DeviceObject, category: &str, key: &str) -> Option<i64> {
    let device = object.device();
    let answer = match (category, &object.target) {
        ("hal.device.id", Some(target)) => {
            matches(key, &target.device) || matches(key, device.driver().name())
        }
        ("hal.device.id", None) => matches(key, device.driver().name()),
        ("hal.executable.format", Some(target)) => matches(key, &target.format),
        ("hal.executable.format", None) => device.info().formats.iter().any(|it| matches(key, it)),
        _ => return device.query(category, key),
    };
    Some(answer.into())
}

/// Matches `text` against a pattern in which `*` stands for any run of characters.
fn matches(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.all(|part| rest.split_once(part).map(|(_, after)| rest = after).is_some())
        && rest.ends_with(last)
}

/// Reads a format, its data and its constants.
pub(super) fn create_executable(
    device: &Device,
    state: &mut State,
    call: &mut Call<'_>,
) -> Result<()> {
    let (format, data) = (call.with_text(str::to_owned)?, call.get::<vm::Buffer>()?);
    // What a module says of its targets is its own word, so this is where the rule is enforced.
    if state.is_untrusted && !checks(device, &format) {
        return Err(unchecked(device, &format));
    }
    let constants = call.optional::<vm::Buffer>()?.map_or(Vec::new(), |it| it.read().to_vec());
    let (words, rest) = constants.as_chunks();
    ensure!(
        rest.is_empty(),
        InvalidArgument,
        "an executable's constants take {} bytes, which is not a number of 32-bit words",
        constants.len()
    );
    let constants = words.iter().copied().map(u32::from_le_bytes).collect();
    let request = Request { device: device.clone(), format, constants };
    let executable = match data.constant().filter(|_| state.is_initialising) {
        Some(data) => state.loader.defer(request, data.clone())?,
        None => state.loader.load_now(&request, &data.read())?,
    };
    give(call, ExecutableObject(executable))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_run() {
        for pattern in ["local-task", "local*", "*task", "l*-*k", "*", "local-task*"] {
            assert!(matches(pattern, "local-task"), "{pattern}");
        }
        for pattern in ["local", "task*", "*local", "l*x*k", "", "local-task*k"] {
            assert!(!matches(pattern, "local-task"), "{pattern}");
        }
    }
}
