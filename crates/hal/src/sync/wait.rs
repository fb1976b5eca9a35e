//! Waiting for a fence, as a thread or as a future.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use halvik_base::fork::{self, Mutex};
use halvik_base::{Error, Result, error};
use smallvec::SmallVec;

use super::host_threads::HostWait;
use super::{Executor, Fence, Semaphore, Told, Waiter, WaiterKey};
use crate::worklist::{self, Step};

/// A few microseconds: less than parking and being woken costs.
const SPINS_BEFORE_PARKING: u32 = 128;
/// How often a wait on a thread that may be a driver's own lends it back to that driver.
const LEND_EVERY: Duration = Duration::from_millis(1);

/// When to give up waiting. A [`Duration`] or an [`Instant`] converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timeout {
    /// Never.
    Never,
    /// After this long. Zero only looks.
    After(Duration),
    /// At this deadline.
    At(Instant),
}

impl From<Duration> for Timeout {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl From<Instant> for Timeout {
    fn from(deadline: Instant) -> Self {
        Self::At(deadline)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    All,
    Any,
    /// All, of semaphores that only a driver holds up.
    Driver,
}

impl Goal {
    fn is_met(self, fence: &Fence) -> Result<bool> {
        match self {
            Self::All | Self::Driver => fence.is_reached(),
            Self::Any => fence.iter().try_fold(fence.is_empty(), |any, (semaphore, value)| {
                Ok(semaphore.has_reached(value)? || any)
            }),
        }
    }
}

enum Sleeper {
    Thread(Thread),
    Task(Mutex<Option<Waker>>),
}

/// Wakes its sleeper when enough semaphores have been reached, or one has failed.
pub(super) struct Wakeup {
    remaining: AtomicUsize,
    /// Not 0 once the wait is over. Drivers read it while they have the thread.
    over: AtomicU32,
    sleeper: Sleeper,
}

impl Waiter for Wakeup {
    fn on_ended(self: Arc<Self>, _: Told, outcome: Result<(), &Error>) {
        if outcome.is_err() || self.remaining.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.over.store(1, Ordering::Release);
            match &self.sleeper {
                Sleeper::Thread(thread) => thread.unpark(),
                Sleeper::Task(waker) => {
                    let waker = waker.lock().clone();
                    waker.map(Step::Wake).into_iter().for_each(worklist::push);
                }
            }
        }
    }
}

impl Wakeup {
    pub(super) fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire) != 0
    }
}

/// A wakeup's place among the waiters of a fence's semaphores, given up when this is dropped.
pub(super) struct Subscription {
    wakeup: Arc<Wakeup>,
    keys: SmallVec<[(Semaphore, WaiterKey); 1]>,
    /// The [`fork::generation`] in which it holds: a child's semaphores forget their waiters.
    generation: u32,
}

impl Subscription {
    fn new(fence: &Fence, goal: Goal, sleeper: Sleeper) -> Self {
        let remaining = AtomicUsize::new(if goal == Goal::Any { 1 } else { fence.len() });
        let wakeup = Arc::new(Wakeup { remaining, over: AtomicU32::new(0), sleeper });
        let subscribe = |(semaphore, value): (&Semaphore, u64)| {
            let key = semaphore.subscribe(value, wakeup.clone(), None, true)?;
            Some((semaphore.clone(), key))
        };
        let keys = fence.iter().filter_map(subscribe).collect();
        Self { keys, wakeup, generation: fork::generation() }
    }

    /// The devices that are expected to end the wait.
    fn signallers(&self) -> SmallVec<[Arc<Executor>; 1]> {
        let mut devices = SmallVec::<[Arc<Executor>; 1]>::new();
        for device in self.keys.iter().filter_map(|(semaphore, _)| semaphore.signaller()) {
            if !devices.iter().any(|known| Arc::ptr_eq(known, &device)) {
                devices.push(device);
            }
        }
        devices
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.keys.iter().for_each(|(semaphore, key)| semaphore.unsubscribe(*key));
        }
    }
}

pub(super) fn block_on(fence: &Fence, goal: Goal, timeout: Timeout) -> Result<()> {
    if goal.is_met(fence)? {
        return Ok(());
    }
    let deadline = match timeout {
        Timeout::Never => None,
        Timeout::After(duration) => Instant::now().checked_add(duration),
        Timeout::At(deadline) => Some(deadline),
    };
    if deadline.is_none_or(|deadline| Instant::now() < deadline) {
        worklist::suspend(|is_nested| sleep(fence, goal, deadline, is_nested));
    }
    if goal.is_met(fence)? {
        return Ok(());
    }
    let behind = fence.iter().find_map(|(semaphore, value)| {
        let now = semaphore.query().ok().filter(|&now| now < value)?;
        Some(format!(" for a semaphore to reach {value}; it is at {now}"))
    });
    Err(error!(DeadlineExceeded, "timed out waiting{}", behind.unwrap_or_default()))
}

/// Helps, then spins, then parks. A wait that `is_nested` in the work list may have the very thread
/// that the driver needs for work which comes later, so it keeps offering that thread.
fn sleep(fence: &Fence, goal: Goal, deadline: Option<Instant>, is_nested: bool) {
    let subscription = Subscription::new(fence, goal, Sleeper::Thread(thread::current()));
    let wakeup = &subscription.wakeup;
    let remaining = || deadline.map(|it| it.saturating_duration_since(Instant::now()));
    let goes_on = || !wakeup.is_over() && remaining() != Some(Duration::ZERO);
    let help = || {
        for device in subscription.signallers() {
            if goes_on() {
                device.raw.wait(&wakeup.over, remaining());
            }
        }
    };
    help();
    for _ in (0..SPINS_BEFORE_PARKING).take_while(|_| !wakeup.is_over()) {
        std::hint::spin_loop();
    }
    let may_need_host_calls = goal != Goal::Driver && goes_on();
    let _wait =
        may_need_host_calls.then(|| HostWait::begin(wakeup, fence, &subscription.signallers()));
    while goes_on() {
        if is_nested {
            thread::park_timeout(remaining().map_or(LEND_EVERY, |left| left.min(LEND_EVERY)));
            help();
        } else {
            remaining().map_or_else(thread::park, thread::park_timeout);
        }
    }
}

/// Resolves when a [`Fence`] is reached or fails. It needs nothing of its executor.
#[must_use = "futures do nothing unless they are awaited"]
pub struct FenceFuture {
    pub(super) fence: Fence,
    pub(super) subscription: Option<Subscription>,
}

impl Future for FenceFuture {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { fence, subscription } = self.get_mut();
        subscription.take_if(|it| it.generation != fork::generation());
        match subscription.as_ref().map(|it| &it.wakeup.sleeper) {
            Some(Sleeper::Task(waker)) => {
                // The old one's drop is the user's code, so it comes after the lock is released.
                let new = context.waker().clone();
                let _old = waker.lock().replace(new);
            }
            _ if fence.is_reached()? => {}
            _ => {
                let sleeper = Sleeper::Task(Mutex::new(Some(context.waker().clone())));
                let new = subscription.insert(Subscription::new(fence, Goal::All, sleeper));
                new.signallers().iter().for_each(|device| device.raw.flush());
            }
        }
        // Looking after the waker is in place means that no signal can slip between the two.
        if fence.is_reached()? { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}
