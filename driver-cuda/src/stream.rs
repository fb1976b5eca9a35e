//! Streams, and the events that mark places in them.

use std::ffi::c_uint;
use std::sync::Arc;

use halvik_base::Result;

use crate::api::Handle;
use crate::context::{Context, Current};

/// The stream has no implicit order with the legacy default stream.
const NON_BLOCKING: c_uint = 1;

pub struct Stream {
    pub context: Arc<Context>,
    pub handle: Handle,
}

impl Stream {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let mut handle = Handle::default();
        // SAFETY: it stores one handle.
        unsafe { context.enter()?.cuStreamCreate(&mut handle, NON_BLOCKING) }?;
        Ok(Self { context: context.clone(), handle })
    }

    pub fn synchronize(&self, cuda: &Current<'_>) -> Result<()> {
        // SAFETY: the stream lives.
        unsafe { cuda.cuStreamSynchronize(self.handle) }
    }

    /// An event that happens after the work so far.
    pub fn record(&self, cuda: &Current<'_>, purpose: Purpose) -> Result<Event> {
        // SAFETY: the stream lives.
        unsafe { Event::record(&self.context, cuda, self.handle, purpose) }
    }

    pub fn wait_for(&self, other: halvik_driver_api::Stream) -> Result<()> {
        // SAFETY: both streams live, the other by the promise of its type.
        unsafe { self.order(Handle(other.handle() as usize), self.handle) }
    }

    pub fn signal(&self, other: halvik_driver_api::Stream) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.order(self.handle, Handle(other.handle() as usize)) }
    }

    /// Has later work in `second` start after the work that is in `first` now.
    ///
    /// # Safety
    /// Both are live streams.
    unsafe fn order(&self, first: Handle, second: Handle) -> Result<()> {
        if first.0 == second.0 {
            return Ok(());
        }
        let cuda = self.context.enter()?;
        // SAFETY: the caller's promise. CUDA keeps an event that is destroyed while it is awaited.
        unsafe {
            let event = Event::record(&self.context, &cuda, first, Purpose::Order)?;
            cuda.cuStreamWaitEvent(second, event.handle, 0)
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: it is ours, and isn't used again.
        self.context.release(|cuda| unsafe { cuda.cuStreamDestroy(self.handle) });
    }
}

/// What an event is for, as its `CUevent_flags`.
#[derive(Clone, Copy)]
pub enum Purpose {
    Timing = 0,
    /// It keeps no time.
    Order = 2,
    /// It keeps no time, and a thread that waits for it sleeps.
    Completion = 3,
}

pub struct Event {
    context: Arc<Context>,
    handle: Handle,
}

impl Event {
    /// # Safety
    /// `stream` lives.
    unsafe fn record(
        context: &Arc<Context>,
        cuda: &Current<'_>,
        stream: Handle,
        purpose: Purpose,
    ) -> Result<Self> {
        let mut handle = Handle::default();
        // SAFETY: it stores one handle.
        unsafe { cuda.cuEventCreate(&mut handle, purpose as c_uint) }?;
        let event = Self { context: context.clone(), handle };
        // SAFETY: the event lives, and so does the stream, by the caller's promise.
        unsafe { cuda.cuEventRecord(handle, stream) }.map(|()| event)
    }

    pub fn synchronize(&self, cuda: &Current<'_>) -> Result<()> {
        // SAFETY: the event lives.
        unsafe { cuda.cuEventSynchronize(self.handle) }
    }

    /// Both are for timing, and have happened.
    pub fn nanoseconds_since(&self, cuda: &Current<'_>, earlier: &Self) -> Result<u64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events live, and it stores one float.
        unsafe { cuda.cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle) }?;
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: it is ours, and isn't used again.
        self.context.release(|cuda| unsafe { cuda.cuEventDestroy(self.handle) });
    }
}
