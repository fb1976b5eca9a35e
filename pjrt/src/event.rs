//! PJRT's events, which are fences.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

use halvik::hal::{Fence, FenceFuture, Semaphore};
use halvik_base::{Error, Result};
use parking_lot::Mutex;

type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// Calls back once, on whichever thread reaches or fails the fence.
pub(crate) fn on_ready(fence: &Fence, callback: impl FnOnce(Result<()>) + Send + 'static) {
    match fence.is_reached() {
        Ok(false) => {
            Arc::new(Watch(Some((fence.into_future(), Box::new(callback) as _)).into())).wake()
        }
        known => callback(known.map(drop)),
    }
}

struct Watch(Mutex<Option<(FenceFuture, Callback)>>);

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        let mut waiting = self.0.lock();
        let Some((future, _)) = &mut *waiting else { return };
        let polled = Pin::new(future).poll(&mut Context::from_waker(&self.clone().into()));
        if let Poll::Ready(outcome) = polled
            && let Some((_, callback)) = waiting.take()
        {
            drop(waiting);
            callback(outcome);
        }
    }
}

pub(crate) fn pending() -> Fence {
    Semaphore::new(0).at(1)
}

/// Reaches or fails a fence that is [`pending`].
pub(crate) fn settle(fence: &Fence, outcome: Result<()>) {
    outcome.and_then(|()| fence.signal()).unwrap_or_else(|cause| fence.fail(cause));
}

/// Reaches a fence when it is dropped.
pub(crate) struct Release(pub(crate) Fence);

impl Drop for Release {
    fn drop(&mut self) {
        settle(&self.0, Ok(()));
    }
}

/// Turns a panic into an error, for work whose fence someone waits for.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Error::from_panic("the PJRT plugin", &*payload)))
}
