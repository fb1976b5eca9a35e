//! Timeline semaphores. They live in the host, so any device can wait for any other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, OnceLock, Weak};

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Error, Result, ensure, error};
use smallvec::SmallVec;

use super::wait::Watch;
use super::{Fence, Timeout};
use crate::device::Core;
use crate::queue::{Operation, QueueId, worklist};

/// The value waited for, and a number that keeps waiters for one value in order.
pub(crate) type WaiterKey = (u64, u64);

/// Something that is told, once, when a semaphore reaches a value or fails.
pub(crate) enum Waiter {
    /// A queue operation. With `early`, it may start once that queue has promised the value. It
    /// is `assured` once it has been told that the value will come.
    Operation { operation: Arc<Operation>, early: Option<QueueId>, promised: bool, assured: bool },
    /// A thread or a future.
    Watch(Arc<Watch>),
}

impl Waiter {
    /// The operation to tell that its value will come, unless it knows.
    fn assure(&mut self) -> Option<Arc<Operation>> {
        let Self::Operation { operation, assured, .. } = self else { return None };
        (!std::mem::replace(assured, true)).then(|| operation.clone())
    }

    fn notify(self, outcome: Result<(), &Error>) {
        match self {
            Self::Operation { operation, promised, assured, .. } => {
                if !assured && outcome.is_ok() {
                    operation.wait_assured();
                }
                operation.wait_ended(promised, outcome);
            }
            Self::Watch(watch) => watch.notify(outcome.is_err()),
        }
    }
}

struct Shared {
    id: u64,
    /// These change only under the lock, and are read without it.
    value: AtomicU64,
    failure: OnceLock<Error>,
    /// The greatest value that queued work is to signal, and the greatest that it will with no
    /// signal of the host.
    expected: AtomicU64,
    assured: AtomicU64,
    /// The [`fork::generation`] whose work that is.
    generation: AtomicU32,
    state: PerProcess<State>,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<WaiterKey, Waiter>,
    /// The waiters that would start on a promise and haven't had one.
    early: BTreeSet<(QueueId, WaiterKey)>,
    /// The in-order queue that last took work which signals this, and the value that it will reach.
    promise: Option<(QueueId, u64)>,
    /// The device that last queued a signal: the one that a waiting thread helps.
    signaller: Weak<Core>,
    next_waiter: u64,
}

impl State {
    fn set_signaller(&mut self, core: &Arc<Core>) {
        if self.signaller.as_ptr() != Arc::as_ptr(core) {
            self.signaller = Arc::downgrade(core);
        }
    }

    fn remove(&mut self, key: WaiterKey) -> Option<Waiter> {
        let waiter = self.waiters.remove(&key)?;
        if let Waiter::Operation { early: Some(queue), promised: false, .. } = waiter {
            self.early.remove(&(queue, key));
        }
        Some(waiter)
    }
}

/// A 64-bit counter that only goes up, or fails for good. Clones are the same semaphore.
///
/// It belongs to no device. The thread that signals it starts the work that it releases, which on
/// a device with no threads of its own means running that work.
#[derive(Clone)]
pub struct Semaphore(Arc<Shared>);

impl Semaphore {
    /// A semaphore that starts at `value`.
    pub fn new(value: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Shared {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            value: AtomicU64::new(value),
            failure: OnceLock::new(),
            expected: AtomicU64::new(0),
            assured: AtomicU64::new(0),
            generation: AtomicU32::new(fork::watch()),
            state: PerProcess::default(),
        }))
    }

    /// Its value, or the cause of its failure.
    pub fn query(&self) -> Result<u64> {
        if self.is_inherited() {
            drop(self.state());
        }
        let value = self.0.value.load(Ordering::Acquire);
        self.0.failure.get().map_or(Ok(value), |cause| Err(cause.clone()))
    }

    /// Raises it to `value`, which must be above its present one.
    pub fn signal(&self, value: u64) -> Result<()> {
        worklist::run(|| {
            let state = self.state();
            check_rises(self.query()?, value)?;
            self.raise(state, value);
            Ok(())
        })
    }

    /// Fails it, and everything that waits for it now or later. The first cause stays.
    pub fn fail(&self, cause: Error) {
        worklist::run(|| {
            let mut state = self.state();
            let cause = self.0.failure.get_or_init(|| cause);
            state.early.clear();
            let waiters = std::mem::take(&mut state.waiters);
            drop(state);
            waiters.into_values().for_each(|waiter| waiter.notify(Err(cause)));
        });
    }

    /// Blocks until it has reached `value`. See [`Fence::wait`].
    pub fn wait(&self, value: u64, timeout: impl Into<Timeout>) -> Result<()> {
        self.at(value).wait(timeout)
    }

    /// The moment at which it reaches `value`, to wait for, signal or `.await`.
    pub fn at(&self, value: u64) -> Fence {
        Fence::from_iter([(self.clone(), value)])
    }

    pub(super) fn id(&self) -> u64 {
        self.0.id
    }

    fn is_inherited(&self) -> bool {
        self.0.generation.load(Ordering::Acquire) != fork::generation()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let state = self.0.state.lock();
        if self.is_inherited() {
            self.disown();
        }
        state
    }

    /// In a forked child, fails it if its parent's work was to signal it. Nothing waits for it yet.
    #[cold]
    fn disown(&self) {
        if self.0.expected.load(Ordering::Relaxed) > self.0.value.load(Ordering::Relaxed) {
            self.0.failure.get_or_init(|| {
                error!(
                    Unavailable,
                    "this work was unfinished when the process forked, and ends only in the \
                     parent; wait for work before a fork"
                )
            });
        }
        self.0.generation.store(fork::generation(), Ordering::Release);
    }

    /// Whether it will reach `value` with no signal of the host, or has.
    pub(super) fn is_assured(&self, value: u64) -> bool {
        self.0.assured.load(Ordering::Acquire).max(self.0.value.load(Ordering::Acquire)) >= value
    }

    /// Says that work on `core` is to signal `value`, and whether that [is assured](Self::assure).
    pub(crate) fn expect(&self, core: &Arc<Core>, value: u64, is_assured: bool) {
        let mut state = self.state();
        state.set_signaller(core);
        let expected = self.0.expected.load(Ordering::Relaxed);
        self.0.expected.store(expected.max(value), Ordering::Relaxed);
        if is_assured {
            self.raise_assured(state, value);
        }
    }

    /// Says that work which waits for no signal of the host is to signal `value`.
    pub(crate) fn assure(&self, value: u64) {
        self.raise_assured(self.state(), value);
    }

    fn raise_assured(&self, mut state: MutexGuard<'_, State>, value: u64) {
        let before = self.0.assured.load(Ordering::Relaxed);
        if value <= before {
            return;
        }
        self.0.assured.store(value, Ordering::Release);
        let range = (Bound::Excluded((before, u64::MAX)), Bound::Included((value, u64::MAX)));
        let newly = state.waiters.range_mut(range).filter_map(|(_, waiter)| waiter.assure());
        let newly: SmallVec<[_; 2]> = newly.collect();
        drop(state);
        newly.iter().for_each(Operation::wait_assured);
    }

    pub(crate) fn has_reached(&self, value: u64) -> Result<bool> {
        self.query().map(|now| now >= value)
    }

    /// A queue's signal. Unordered work may finish in any order, so a lower value is no error.
    pub(crate) fn advance(&self, value: u64) {
        let state = self.state();
        if self.query().is_ok_and(|now| now < value) {
            self.raise(state, value);
        }
    }

    fn raise(&self, mut state: MutexGuard<'_, State>, value: u64) {
        self.0.value.store(value, Ordering::Release);
        let mut met = SmallVec::<[Waiter; 2]>::new();
        while let Some((&key, _)) = state.waiters.first_key_value().filter(|(it, _)| it.0 <= value)
        {
            met.extend(state.remove(key));
        }
        drop(state);
        met.into_iter().for_each(|waiter| waiter.notify(Ok(())));
    }

    /// Says that work which signals `value` is in `queue`, ahead of whatever is put there next.
    pub(crate) fn promise(&self, queue: QueueId, value: u64) {
        let mut state = self.state();
        if !state.promise.is_some_and(|(by, promised)| by == queue && promised >= value) {
            state.promise = Some((queue, value));
        }
        let range = (queue, (0, 0))..=(queue, (value, u64::MAX));
        let keys: SmallVec<[_; 2]> = state.early.extract_if(range, |_| true).collect();
        let mut released = SmallVec::<[_; 2]>::new();
        for (_, key) in keys {
            if let Some(Waiter::Operation { operation, promised, .. }) = state.waiters.get_mut(&key)
            {
                *promised = true;
                released.push(operation.clone());
            }
        }
        drop(state);
        released.iter().for_each(Operation::unblock);
    }

    /// Whether `value` is reached, or `queue` has the work that will reach it.
    pub(crate) fn is_promised(&self, queue: QueueId, value: u64) -> bool {
        let promised = || self.state().promise.is_some_and(|it| it.0 == queue && it.1 >= value);
        self.has_reached(value).is_ok_and(|reached| reached || promised())
    }

    /// Has `waiter` told when `value` is reached. Returns its key, unless it was told at once.
    pub(crate) fn subscribe(&self, value: u64, mut waiter: Waiter) -> Option<WaiterKey> {
        let mut state = self.state();
        let reached = self.has_reached(value);
        if !matches!(reached, Ok(false)) {
            drop(state);
            waiter.notify(reached.as_ref().map(drop));
            return None;
        }
        state.next_waiter += 1;
        let key = (value, state.next_waiter);
        let mut released = None;
        if let Waiter::Operation { operation, early: Some(queue), promised, .. } = &mut waiter {
            *promised = state.promise.is_some_and(|(by, it)| by == *queue && it >= value);
            match promised {
                true => released = Some(operation.clone()),
                false => drop(state.early.insert((*queue, key))),
            }
        }
        let assured = self.is_assured(value).then(|| waiter.assure()).flatten();
        state.waiters.insert(key, waiter);
        drop(state);
        assured.iter().for_each(Operation::wait_assured);
        released.iter().for_each(Operation::unblock);
        Some(key)
    }

    pub(crate) fn unsubscribe(&self, key: WaiterKey) {
        // The waiter is dropped after the lock is released.
        let _waiter = self.state().remove(key);
    }

    pub(crate) fn set_signaller(&self, core: &Arc<Core>) {
        self.state().set_signaller(core);
    }

    pub(super) fn signaller(&self) -> Option<Arc<Core>> {
        self.state().signaller.upgrade()
    }
}

pub(crate) fn check_rises(now: u64, value: u64) -> Result<()> {
    ensure!(
        value > now,
        InvalidArgument,
        "can't signal {value} on a semaphore that is at {now}: its value must rise"
    );
    Ok(())
}

impl PartialEq for Semaphore {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Semaphore {}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Semaphore").field(&self.query()).finish()
    }
}
