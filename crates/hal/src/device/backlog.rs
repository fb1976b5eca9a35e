//! Back-pressure: a thread that queues work faster than it runs waits for the device to catch up.
//!
//! The backlog is the work that is *guaranteed*: each of its waits is met, or will be by such work.
//! What waits for a signal of the host isn't in it, so nobody is ever held up by that. A host call,
//! a waker or a kernel can still wait for the queueing thread in some way that the host can't see.
//! So a backlog that has stopped moving gets an allowance, and the thread may add some more.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::QueueState;
use crate::sync::{Executor, Semaphore};
use crate::worklist;

/// The weight of a full backlog: many of a GPU's batches, in about a megabyte of records.
const FULL: usize = 1024;
/// An operation weighs 1, and 1 more for each this many bytes that it holds.
const BYTES_PER_WEIGHT: u64 = 64 << 10;
/// Four operations fit however large they are, so the device always has its next.
const HEAVIEST: usize = FULL / 4;
/// How often a waiting thread looks whether it should stop.
const SLICE: Duration = Duration::from_millis(10);
/// The most that a slow operation adds to the patience with those after it.
const MOST_PATIENCE: Duration = Duration::from_secs(10);

/// How long a backlog may stand still, and the weight that may then be added to it.
struct Stall {
    patience: Duration,
    grant: usize,
}

/// The driver has work, which is far more likely to be long than stuck.
const IN_DRIVER: Stall = Stall { patience: Duration::from_secs(1), grant: FULL };
/// Only host calls or other devices have.
const ELSEWHERE: Stall = Stall { patience: Duration::from_millis(250), grant: 8 * FULL };

type GoesOn = *const dyn Fn() -> bool;

thread_local! {
    /// What the innermost [`interruptible`] on this thread's stack was given.
    static GOES_ON: Cell<Option<GoesOn>> = const { Cell::new(None) };
    /// How many more times this thread skips the wait.
    static EXEMPTIONS: Cell<usize> = const { Cell::new(0) };
}

/// The weight of an operation that keeps `bytes` of memory from being freed.
pub(crate) fn weight(bytes: u64) -> usize {
    (1 + bytes / BYTES_PER_WEIGHT).min(HEAVIEST as u64) as usize
}

#[derive(Default)]
pub(super) struct Backlog {
    weight: usize,
    /// What it may weigh beyond [`FULL`], because it stood still.
    allowance: usize,
    /// How many operations have left it.
    finished: u64,
    /// What waiting threads wait for to reach 1.
    room: Option<Semaphore>,
    /// When it last moved, if it has had an allowance since.
    stalled_since: Option<Instant>,
    /// Twice the length of the last stall: work that was only slow gets no second allowance.
    patience: Duration,
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        self.weight > FULL + self.allowance
    }

    pub(super) fn add(&mut self, weight: usize) {
        self.weight += weight;
    }

    /// Gives the semaphore to signal, if waiting threads may now go on.
    pub(super) fn remove(&mut self, weight: usize) -> Option<Semaphore> {
        self.weight -= weight;
        self.allowance = self.allowance.saturating_sub(weight);
        self.finished += 1;
        if let Some(since) = self.stalled_since.take() {
            self.patience = (2 * since.elapsed()).min(MOST_PATIENCE);
        }
        self.room.take_if(|_| self.weight <= FULL / 2 + self.allowance)
    }

    fn allow(&mut self, since: Instant, grant: usize) -> Option<Semaphore> {
        self.stalled_since.get_or_insert(since);
        self.patience = Duration::ZERO;
        self.allowance = self.weight + grant - FULL;
        self.room.take()
    }
}

/// Runs `work`. While it waits for a device to catch up it asks `goes_on` now and then, and stops
/// waiting at a `false`. Its operation is queued all the same.
pub fn interruptible<T>(goes_on: &dyn Fn() -> bool, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<GoesOn>);
    impl Drop for Restore {
        fn drop(&mut self) {
            GOES_ON.set(self.0);
        }
    }

    // SAFETY: only the lifetime changes, and the pointer is withdrawn before this returns.
    let goes_on = unsafe { std::mem::transmute::<&dyn Fn() -> bool, GoesOn>(goes_on) };
    let _restore = Restore(GOES_ON.replace(Some(goes_on)));
    work()
}

/// A host call is itself part of a backlog, so only one that queues without end is held up.
pub(crate) fn begin_host_call() {
    EXEMPTIONS.set(FULL);
}

/// Waits until the device's backlog, which is full, is down to half.
#[cold]
pub(crate) fn wait_for_room(queue: &QueueState, device: &Arc<Executor>) {
    // A waker, or the owner of imported memory, is on a thread that the backlog may need.
    if worklist::is_running() || EXEMPTIONS.replace(EXEMPTIONS.get().saturating_sub(1)) > 0 {
        return;
    }
    let joined = queue.with_backlog(|backlog| {
        let is_full = backlog.is_full();
        let room = is_full.then(|| backlog.room.get_or_insert_with(|| Semaphore::new(0)));
        Some((room?.clone(), backlog.finished))
    });
    let Some((room, mut finished)) = joined else { return };
    room.set_signaller(device);
    // SAFETY: it points at a closure that is further up this thread's stack.
    let goes_on = || GOES_ON.get().is_none_or(|goes_on| unsafe { (*goes_on)() });
    let mut since = Instant::now();
    while queue.check_alive().is_ok() && goes_on() {
        let [running, on_host] =
            [&device.running, &device.on_host].map(|it| it.load(Ordering::Acquire));
        let is_stuck = running > 0 && device.host_threads.awaiting_the_host() >= running;
        let stall = if running > on_host { IN_DRIVER } else { ELSEWHERE };
        let released = queue.with_backlog(|backlog| {
            if std::mem::replace(&mut finished, backlog.finished) != backlog.finished {
                since = Instant::now();
            }
            let gives_up = is_stuck || since.elapsed() >= stall.patience.max(backlog.patience);
            gives_up.then(|| backlog.allow(since, stall.grant)).flatten()
        });
        released.into_iter().for_each(|room| room.advance(1));
        if room.wait(1, SLICE).is_ok() {
            return;
        }
    }
}
