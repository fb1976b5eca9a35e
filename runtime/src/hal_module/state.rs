//! What the module's imports share within one context.

use std::sync::Arc;

use halvik_base::Result;
use halvik_hal::{Device, Fence};
use halvik_vm::{self as vm, Call, NativeModuleBuilder, Ref};
use parking_lot::Mutex;

use super::executables::Loader;
use super::read_ahead::Guesses;
use super::uses::Uses;
use super::views::Views;
use crate::Tensor;
use crate::channel::ChannelProvider;

pub(crate) type TraceSink = Box<dyn FnMut(&str, &[Tensor]) -> Result<()> + Send>;

/// One context's part of the module.
pub(crate) struct State {
    pub(super) devices: Vec<Device>,
    /// The same devices, as programs hold them.
    pub(super) device_objects: Vec<Ref>,
    pub(super) trace: Arc<Mutex<TraceSink>>,
    /// The tensor whose check has just failed the call.
    pub(super) refused: Option<Ref>,
    /// The ends of the work that the program has queued, some of which may have been reached.
    pub(super) queued: Vec<Fence>,
    pub(super) channels: Arc<dyn ChannelProvider>,
    pub(super) is_untrusted: bool,
    pub(super) uses: Uses,
    pub(super) is_initialising: bool,
    pub(super) loader: Loader,
    pub(super) guesses: Guesses,
    pub(super) views: Views,
}

impl State {
    pub(super) fn new(
        devices: &[Device],
        trace: Arc<Mutex<TraceSink>>,
        channels: Arc<dyn ChannelProvider>,
    ) -> Self {
        Self {
            devices: devices.to_vec(),
            device_objects: Vec::new(),
            trace,
            refused: None,
            queued: Vec::new(),
            channels,
            is_untrusted: false,
            uses: Uses::default(),
            is_initialising: false,
            loader: Loader::default(),
            guesses: Guesses::default(),
            views: Views::default(),
        }
    }

    /// The state of another module in the same context, which has only this device.
    pub(super) fn for_device(&self, device: &Device) -> Self {
        let fresh =
            Self::new(std::slice::from_ref(device), self.trace.clone(), self.channels.clone());
        Self { is_untrusted: self.is_untrusted, ..fresh }
    }

    pub(super) fn note_queued(&mut self, done: &Fence) {
        if self.queued.len() == self.queued.capacity() {
            self.queued.retain(|fence| matches!(fence.is_reached(), Ok(false)));
            // Room for as many again keeps a long queue from being searched at every step.
            self.queued.reserve(self.queued.len());
        }
        self.queued.push(done.clone());
    }
}

pub(super) type Builder = NativeModuleBuilder<State>;

/// Ends an import with its last result.
pub(super) fn give(call: &mut Call<'_>, result: impl Into<vm::Value>) -> Result<()> {
    call.push(result);
    Ok(())
}
