//! PJRT's events, which are fences.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use halvik::hal::{Fence, FenceFuture, Semaphore};
use halvik_base::{Error, Result};
use parking_lot::Mutex;

type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// Calls back once, on whichever thread reaches or fails the fence.
pub(crate) fn on_ready(fence: &Fence, callback: impl FnOnce(Result<()>) + Send + 'static) {
    match fence.is_reached() {
        Ok(false) => Watch::start(fence, Box::new(callback)),
        known => callback(known.map(drop)),
    }
}

/// Until it has called back, it and the future whose waker it is keep each other alive.
struct Watch {
    fence: Fence,
    waiting: Mutex<Option<(Callback, Option<FenceFuture>)>>,
}

impl Watch {
    fn start(fence: &Fence, callback: Callback) {
        let watch = Arc::new(Self { fence: fence.clone(), waiting: Some((callback, None)).into() });
        let (mut future, waker) = (fence.into_future(), Waker::from(watch.clone()));
        // A fence that ends meanwhile may wake it from inside the poll, so no lock is held there.
        if Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        } else if let Some((_, kept)) = &mut *watch.waiting.lock() {
            *kept = Some(future);
        }
    }
}

impl Wake for Watch {
    /// A fence wakes its waker only once it has ended.
    fn wake(self: Arc<Self>) {
        let waiting = self.waiting.lock().take();
        if let Some((callback, _)) = waiting {
            callback(self.fence.is_reached().map(drop));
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;
    use std::{hint, thread};

    use halvik_base::{Code, error};

    use super::*;

    #[test]
    fn a_callback_comes_once_however_near_to_its_start_the_fence_ends() {
        const ROUNDS: usize = 100_000;
        let (fences, to_end) = mpsc::channel::<Fence>();
        let (outcomes, reported) = mpsc::channel();
        // Neither is joined, so that one which is stuck fails the test.
        thread::spawn(move || {
            for round in 0..ROUNDS {
                // A thread that has slept would always come too late.
                let fence = std::iter::repeat_with(|| to_end.try_recv()).flatten().next().unwrap();
                settle(&fence, if round % 2 == 0 { Ok(()) } else { Err(error!(Aborted, "asked")) });
            }
        });
        thread::spawn(move || {
            for round in 0..ROUNDS {
                let (fence, outcomes) = (pending(), outcomes.clone());
                fences.send(fence.clone()).unwrap();
                (0..round % 101).for_each(|_| hint::spin_loop());
                on_ready(&fence, move |it| {
                    outcomes.send((round, it.map_err(|it| it.code()))).unwrap()
                });
            }
        });
        let next = || reported.recv_timeout(Duration::from_secs(60)).ok();
        let mut found = Vec::from_iter(std::iter::from_fn(next));
        found.sort_by_key(|it| it.0);
        assert_eq!(found.len(), ROUNDS);
        for (round, outcome) in found {
            assert_eq!(outcome, if round % 2 == 0 { Ok(()) } else { Err(Code::Aborted) });
        }
    }
}
