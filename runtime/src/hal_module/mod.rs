//! The `hal` module that compiled programs import: their whole view of devices.
//!
//! Each import reads its arguments in the order of its signature, and calls `halvik-hal`, which
//! validates them. Versions 6 and 7 of the module are both served; where they differ, an import
//! has two signatures.

mod buffers;
mod commands;
mod devices;
mod fences;
pub(crate) mod objects;
mod queue;

use std::sync::LazyLock;

use halvik_hal::Device;
use halvik_status::Result;
use halvik_vm::{Context, NativeModule, NativeModuleBuilder, Ref};

use crate::{Requirements, Tensor};
use objects::DeviceObject;

const VERSION: u32 = 7;

pub(crate) type TraceSink = Box<dyn FnMut(&str, &[Tensor]) -> Result<()> + Send>;

/// One context's part of the module.
struct State {
    devices: Vec<Device>,
    /// The same devices, as programs hold them.
    device_objects: Vec<Ref>,
    trace: TraceSink,
}

type Builder = NativeModuleBuilder<State>;

static MODULE: LazyLock<Result<NativeModule<State>>> = LazyLock::new(|| {
    let parts = [buffers::add, commands::add, devices::add, fences::add, queue::add];
    parts.iter().fold(NativeModule::builder("hal", VERSION), |module, add| add(module)).build()
});

/// Gives `context` these devices, each of which must suit one of the targets in `needs`.
pub(crate) fn add(
    context: &mut Context,
    devices: &[Device],
    needs: &Requirements,
    trace: Option<TraceSink>,
) -> Result<()> {
    let object = |device| Ok(Ref::new(DeviceObject::new(device, needs.choose(device)?.cloned())));
    let state = State {
        devices: devices.to_vec(),
        device_objects: devices.iter().map(object).collect::<Result<_>>()?,
        trace: trace.unwrap_or_else(|| Box::new(print_trace)),
    };
    context.add_native(MODULE.as_ref().map_err(Clone::clone)?, state);
    Ok(())
}

fn print_trace(key: &str, tensors: &[Tensor]) -> Result<()> {
    let mut text = format!("=== {} ===\n", key.escape_debug());
    for tensor in tensors {
        text += &format!("{}\n", tensor.to_array()?.abridged(1024));
    }
    Ok(std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes())?)
}
