//! Timeline semaphores. They live in the host, so any device can wait for any other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, MutexGuard, OnceLock, Weak};

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Error, Result, ensure, error};
use smallvec::SmallVec;

use super::{Executor, Fence, QueueId, Timeout, Told, Waiter};
use crate::worklist;

/// The value waited for, and a number that keeps waiters for one value in order.
pub(crate) type WaiterKey = (u64, u64);

struct Entry {
    waiter: Arc<dyn Waiter>,
    /// The in-order queue on which it may start as soon as the signal has been submitted there.
    early: Option<QueueId>,
    told: Told,
}

impl Entry {
    /// The waiter to tell that its value is guaranteed, unless it knows.
    fn guarantee(&mut self) -> Option<Arc<dyn Waiter>> {
        (!std::mem::replace(&mut self.told.guaranteed, true)).then(|| self.waiter.clone())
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
    guaranteed: AtomicU64,
    /// The [`fork::generation`] whose work that is.
    generation: AtomicU32,
    state: PerProcess<State>,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<WaiterKey, Entry>,
    /// The waiters that would start early, and whose signal hasn't been submitted.
    early: BTreeSet<(QueueId, WaiterKey)>,
    /// The in-order queue that last took work which signals this, and the value that it will reach.
    submitted: Option<(QueueId, u64)>,
    /// The device that last queued a signal: the one that a waiting thread helps.
    signaller: Weak<Executor>,
    next_waiter: u64,
}

impl State {
    fn has_submitted(&self, queue: QueueId, value: u64) -> bool {
        self.submitted.is_some_and(|it| it.0 == queue && it.1 >= value)
    }

    fn set_signaller(&mut self, device: &Arc<Executor>) {
        if self.signaller.as_ptr() != Arc::as_ptr(device) {
            self.signaller = Arc::downgrade(device);
        }
    }

    fn remove(&mut self, key: WaiterKey) -> Option<Entry> {
        let entry = self.waiters.remove(&key)?;
        if let Some(queue) = entry.early.filter(|_| !entry.told.submitted) {
            self.early.remove(&(queue, key));
        }
        Some(entry)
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
            guaranteed: AtomicU64::new(0),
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
            waiters.into_values().for_each(|it| it.waiter.on_ended(it.told, Err(cause)));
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
            self.adopt_after_fork();
        }
        state
    }

    /// In a forked child, fails it if its parent's work was to signal it. Nothing waits for it yet.
    #[cold]
    fn adopt_after_fork(&self) {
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
    pub(super) fn is_guaranteed(&self, value: u64) -> bool {
        self.0.guaranteed.load(Ordering::Acquire).max(self.0.value.load(Ordering::Acquire)) >= value
    }

    /// Says that work on `device` is to signal `value`, and maybe [guarantees](Self::guarantee) it.
    pub(crate) fn expect(&self, device: &Arc<Executor>, value: u64, is_guaranteed: bool) {
        let mut state = self.state();
        state.set_signaller(device);
        let expected = self.0.expected.load(Ordering::Relaxed);
        self.0.expected.store(expected.max(value), Ordering::Relaxed);
        if is_guaranteed {
            self.raise_guaranteed(state, value);
        }
    }

    /// Says that work which waits for no signal of the host is to signal `value`.
    pub(crate) fn guarantee(&self, value: u64) {
        self.raise_guaranteed(self.state(), value);
    }

    fn raise_guaranteed(&self, mut state: MutexGuard<'_, State>, value: u64) {
        let before = self.0.guaranteed.load(Ordering::Relaxed);
        if value <= before {
            return;
        }
        self.0.guaranteed.store(value, Ordering::Release);
        let range = (Bound::Excluded((before, u64::MAX)), Bound::Included((value, u64::MAX)));
        let newly = state.waiters.range_mut(range).filter_map(|(_, entry)| entry.guarantee());
        let newly: SmallVec<[_; 2]> = newly.collect();
        drop(state);
        newly.into_iter().for_each(Waiter::on_guaranteed);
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
        let mut met = SmallVec::<[Entry; 2]>::new();
        while let Some((&key, _)) = state.waiters.first_key_value().filter(|(it, _)| it.0 <= value)
        {
            met.extend(state.remove(key));
        }
        drop(state);
        met.into_iter().for_each(|it| it.waiter.on_ended(it.told, Ok(())));
    }

    /// Says that work which signals `value` is in `queue`, ahead of whatever is put there next.
    pub(crate) fn mark_submitted(&self, queue: QueueId, value: u64) {
        let mut state = self.state();
        if !state.has_submitted(queue, value) {
            state.submitted = Some((queue, value));
        }
        let State { early, waiters, .. } = &mut *state;
        let keys = early.extract_if((queue, (0, 0))..=(queue, (value, u64::MAX)), |_| true);
        let released = keys.filter_map(|(_, key)| {
            let entry = waiters.get_mut(&key)?;
            entry.told.submitted = true;
            Some(entry.waiter.clone())
        });
        let released: SmallVec<[_; 2]> = released.collect();
        drop(state);
        released.into_iter().for_each(Waiter::on_submitted);
    }

    /// Whether `value` is reached, or `queue` has the work that will reach it.
    pub(crate) fn is_submitted(&self, queue: QueueId, value: u64) -> bool {
        self.has_reached(value).is_ok_and(|done| done || self.state().has_submitted(queue, value))
    }

    /// Has `waiter` told when `value` is reached; before that, when it is submitted to the queue
    /// `early`, and unless it knows, when it is `guaranteed`. Gives a key, unless it is over.
    pub(crate) fn subscribe(
        &self,
        value: u64,
        waiter: Arc<dyn Waiter>,
        early: Option<QueueId>,
        guaranteed: bool,
    ) -> Option<WaiterKey> {
        let mut state = self.state();
        let reached = self.has_reached(value);
        if !matches!(reached, Ok(false)) {
            drop(state);
            waiter.on_ended(Told { submitted: false, guaranteed }, reached.as_ref().map(drop));
            return None;
        }
        state.next_waiter += 1;
        let key = (value, state.next_waiter);
        let submitted = early.is_some_and(|queue| state.has_submitted(queue, value));
        state.early.extend(early.filter(|_| !submitted).map(|queue| (queue, key)));
        let released = submitted.then(|| waiter.clone());
        let mut entry = Entry { waiter, early, told: Told { submitted, guaranteed } };
        let newly = self.is_guaranteed(value).then(|| entry.guarantee()).flatten();
        state.waiters.insert(key, entry);
        drop(state);
        newly.into_iter().for_each(Waiter::on_guaranteed);
        released.into_iter().for_each(Waiter::on_submitted);
        Some(key)
    }

    pub(crate) fn unsubscribe(&self, key: WaiterKey) {
        // The waiter is dropped after the lock is released.
        let _waiter = self.state().remove(key);
    }

    pub(crate) fn set_signaller(&self, device: &Arc<Executor>) {
        self.state().set_signaller(device);
    }

    pub(super) fn signaller(&self) -> Option<Arc<Executor>> {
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
