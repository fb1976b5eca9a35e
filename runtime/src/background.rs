//! Makes a future, for any executor, of work that blocks.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use halvik_base::fork::{self, Mutex};
use halvik_base::{Error, Result, error};
use halvik_hal::{HostThreads, Semaphore};

/// Runs `work` on one of `threads`. It owns all that it uses, so the future may be dropped or
/// leaked at any time.
pub(crate) async fn run<T: Send + 'static>(
    threads: &HostThreads,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (outcome, done) = (Arc::new(Mutex::new(None)), Semaphore::new(0));
    let (slot, signal) = (outcome.clone(), done.clone());
    let generation = fork::watch();
    threads.run(Box::new(move || {
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|payload| Err(Error::from_panic("the call", &*payload)));
        *slot.lock() = Some(result);
        signal.signal(1).expect("nothing else signals it");
    }))?;
    let mut ended = done.at(1).into_future();
    poll_fn(|context| match Pin::new(&mut ended).poll(context) {
        Poll::Pending if fork::generation() != generation => Poll::Ready(Err(error!(
            FailedPrecondition,
            "the call was running when the process forked, and ends only in the parent"
        ))),
        polled => polled,
    })
    .await?;
    outcome.lock().take().expect("it was stored before the signal")
}
