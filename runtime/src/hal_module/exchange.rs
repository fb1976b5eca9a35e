//! A collective as a step of a command buffer.

use std::sync::Arc;

use halvik_base::{Result, error};
use halvik_hal::{Buffer, Fence, Queue, Semaphore};
use halvik_vm::Object;
use parking_lot::Mutex;

use crate::channel::{Channel, Collective};

#[derive(Clone)]
pub(super) struct ChannelObject {
    pub(super) channel: Arc<dyn Channel>,
    /// The end of the last collective or split. They run in the order in which they were queued,
    /// because that is the only order on which all ranks agree.
    pub(super) last: Arc<Mutex<Fence>>,
}

impl Object for ChannelObject {
    const TYPE_NAME: &'static str = "hal.channel";
}

/// A range of a buffer, or with none, of a slot's.
pub(super) struct Side {
    pub(super) buffer: Option<Buffer>,
    pub(super) slot: u32,
    pub(super) offset: u64,
    pub(super) length: u64,
}

impl Side {
    fn resolve(&self, table: &[Option<Buffer>]) -> Result<Buffer> {
        let buffer = self.buffer.as_ref().or_else(|| table.get(self.slot as usize)?.as_ref());
        let buffer = buffer.ok_or_else(|| {
            error!(InvalidArgument, "a collective uses slot {}, which has no buffer", self.slot)
        })?;
        buffer.subspan(self.offset, self.length)
    }
}

/// A queued collective's use of its channel. If it is dropped unused, the other ranks are told.
struct Turn {
    channel: Arc<dyn Channel>,
    /// What it waits for, until it is taken.
    after: Option<Fence>,
}

impl Turn {
    fn take(
        mut self,
        collective: &Collective,
        send: Result<Buffer>,
        receive: Result<Buffer>,
    ) -> Result<()> {
        self.after = None;
        self.channel.collective_on_buffers(collective, send, receive)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(after) = &self.after {
            let cancelled = || error!(Cancelled, "a collective was cancelled before it began");
            self.channel.abandon(&after.is_reached().err().unwrap_or_else(cancelled));
        }
    }
}

/// A recorded collective.
pub(super) struct Exchange {
    pub(super) channel: ChannelObject,
    pub(super) collective: Collective,
    pub(super) send: Side,
    pub(super) receive: Side,
}

impl Exchange {
    /// Queues it as a host call after `wait`, and returns the fence of its end.
    pub(super) fn enqueue(
        &self,
        queue: &Queue,
        wait: &Fence,
        table: &[Option<Buffer>],
    ) -> Result<Fence> {
        let (channel, collective) = (self.channel.channel.clone(), self.collective);
        // A side that this rank doesn't use may name nothing.
        let (send, receive) = (self.send.resolve(table), self.receive.resolve(table));
        let (mut last, done) = (self.channel.last.lock(), Semaphore::new(0).at(1));
        let wait = Fence::join([wait, &last]);
        let turn = Turn { channel, after: Some(wait.clone()) };
        queue.host_call(&wait, &done, move || turn.take(&collective, send, receive))?;
        last.clone_from(&done);
        Ok(done)
    }
}
