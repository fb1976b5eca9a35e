//! The `hal` module that compiled programs import: their whole view of devices.
//!
//! Each import reads its arguments in the order of its signature, and calls `halvik-hal`, which
//! validates them. Versions 6 and 7 of the module are both served; where they differ, an import
//! has two signatures.

mod buffers;
mod channels;
mod commands;
mod devices;
mod exchange;
mod executables;
mod fences;
pub(crate) mod inline;
pub(crate) mod objects;
mod queue;
mod read_ahead;
mod recording;
mod state;
mod uses;
mod views;

use std::sync::{Arc, LazyLock};

use halvik_base::Result;
use halvik_hal::{Device, Fence};
use halvik_vm::{Context, NativeModule, Ref};

use crate::channel::{ChannelProvider, LocalRank};
use crate::{Requirements, Tensor};
use objects::DeviceObject;
use state::State;
pub(crate) use state::TraceSink;
pub(crate) use uses::Uses;

const VERSION: u32 = 7;

pub(crate) static MODULE: LazyLock<Result<NativeModule<State>>> = LazyLock::new(|| {
    let parts = [buffers::add, channels::add, commands::add, devices::add, fences::add, queue::add];
    parts.iter().fold(NativeModule::builder("hal", VERSION), |module, add| add(module)).build()
});

/// Gives `context` these devices, each of which must suit one of the targets in `needs`.
pub(crate) fn add(
    context: &mut Context,
    devices: &[Device],
    needs: &Requirements,
    trace: Option<TraceSink>,
    channels: Option<Arc<dyn ChannelProvider>>,
) -> Result<()> {
    let object = |(device, target)| Ref::new(DeviceObject::new(device, target));
    let device_objects = devices.iter().zip(needs.assign(devices)?).map(object).collect();
    // A program for several devices passes its buffers from one to the next.
    for device in devices {
        let others = devices.iter().filter(|&other| other != device);
        others.for_each(|other| device.accept_buffers_of(other));
    }
    let trace = Arc::new(trace.unwrap_or_else(|| Box::new(print_trace)).into());
    let channels = channels.unwrap_or_else(|| Arc::new(LocalRank::group(1).remove(0)));
    let state = State {
        device_objects,
        is_untrusted: needs.is_untrusted,
        ..State::new(devices, trace, channels)
    };
    context.add_native(MODULE.as_ref().map_err(Clone::clone)?, state);
    Ok(())
}

/// Runs modules' initialisers, and then loads the executables that they created and didn't use.
pub(crate) fn initialise(
    context: &mut Context,
    run: impl FnOnce(&mut Context) -> Result<()>,
) -> Result<()> {
    context.states_mut::<State>().for_each(|state| state.is_initialising = true);
    let outcome = run(context);
    context.states_mut::<State>().for_each(|state| state.is_initialising = false);
    outcome?;
    context.states_mut::<State>().try_for_each(|state| state.loader.load_deferred())
}

/// Starts to download what the host is likely to read, of work that a call has left running.
pub(crate) fn read_ahead(context: &mut Context) {
    context.states_mut::<State>().for_each(|state| state.guesses.read_ahead());
}

/// The tensor that a failed call refused, if that is why it failed.
pub(crate) fn take_refused(context: &mut Context) -> Option<Ref> {
    context.states_mut::<State>().find_map(|state| state.refused.take())
}

/// What the last call did with the buffers that it borrowed.
pub(crate) fn take_uses(context: &mut Context) -> Uses {
    let mut uses = Uses::default();
    context.states_mut::<State>().for_each(|state| uses.append(&mut state.uses));
    uses
}

/// The end of the work that calls have queued, and that is unfinished.
pub(crate) fn take_unfinished(context: &mut Context) -> Fence {
    let mut unfinished = Fence::new();
    let queued = context.states_mut::<State>().flat_map(|state| state.queued.drain(..));
    queued.filter(|it| matches!(it.is_reached(), Ok(false))).for_each(|it| unfinished.extend(&it));
    unfinished
}

fn print_trace(key: &str, tensors: &[Tensor]) -> Result<()> {
    let mut text = format!("=== {} ===\n", key.escape_debug());
    for tensor in tensors {
        text += &format!("{}\n", tensor.to_array()?.abridged(1024));
    }
    Ok(std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes())?)
}
