//! Sets of semaphore values.

use std::sync::atomic::Ordering;

use halvik_base::{Error, Result};
use smallvec::SmallVec;

use super::wait::{Goal, block_on};
use super::{FenceFuture, Semaphore, Timeout};
use crate::worklist;

/// A moment on one or more timelines: a value for each of some semaphores. An empty fence has
/// always been reached, and signalling it does nothing.
///
/// It can be awaited, on any executor. The thread that reaches it calls the waker, which may use any
/// device, but holds that thread up meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fence {
    /// One for each semaphore, in the order in which the semaphores were made.
    pub(super) points: SmallVec<[(Semaphore, u64); 1]>,
}

impl Fence {
    /// An empty fence.
    pub fn new() -> Self {
        Self::default()
    }

    /// The fence that is reached when all of `fences` are.
    pub fn join<'a>(fences: impl IntoIterator<Item = &'a Self>) -> Self {
        fences.into_iter().flat_map(|fence| fence.points.iter().cloned()).collect()
    }

    /// Adds a semaphore's value. If the semaphore is in the fence already, the greater value stays.
    pub fn insert(&mut self, semaphore: &Semaphore, value: u64) {
        match self.find(semaphore) {
            Ok(at) => self.points[at].1 = self.points[at].1.max(value),
            Err(at) => self.points.insert(at, (semaphore.clone(), value)),
        }
    }

    /// Adds all of `other`.
    pub fn extend(&mut self, other: &Self) {
        other.iter().for_each(|(semaphore, value)| self.insert(semaphore, value));
    }

    /// The number of semaphores.
    pub fn len(&self) -> usize {
        self.points.len()
    }

    /// Whether it has no semaphore.
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    /// Each semaphore, the oldest first, with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Semaphore, u64)> {
        self.points.iter().map(|(semaphore, value)| (semaphore, *value))
    }

    /// The value that it has for a semaphore.
    pub fn value_of(&self, semaphore: &Semaphore) -> Option<u64> {
        self.find(semaphore).ok().map(|at| self.points[at].1)
    }

    /// Whether every semaphore has reached its value, or the cause if one has failed.
    pub fn is_reached(&self) -> Result<bool> {
        self.iter()
            .try_fold(true, |all, (semaphore, value)| Ok(semaphore.has_reached(value)? && all))
    }

    /// Whether it is neither reached nor failed, and a device that is to signal it has work running.
    /// If not, it may be waiting for something that never comes.
    #[doc(hidden)]
    pub fn is_under_way(&self) -> bool {
        let mut signallers = self.iter().filter_map(|it| it.0.signaller());
        matches!(self.is_reached(), Ok(false))
            && signallers.any(|it| it.running.load(Ordering::Acquire) > 0)
    }

    /// Whether it will be reached with no signal of the host, or has been.
    pub(crate) fn is_guaranteed(&self) -> bool {
        self.iter().all(|(semaphore, value)| semaphore.is_guaranteed(value))
    }

    /// Signals every semaphore. If one can't be, the rest still are, and the first error returns.
    pub fn signal(&self) -> Result<()> {
        let outcomes = self.iter().map(|(semaphore, value)| semaphore.signal(value));
        worklist::run(|| outcomes.fold(Ok(()), Result::and))
    }

    /// Fails every semaphore.
    pub fn fail(&self, cause: Error) {
        worklist::run(|| self.iter().for_each(|(semaphore, _)| semaphore.fail(cause.clone())));
    }

    /// Blocks until every semaphore has reached its value, or one has failed, which gives its
    /// cause. Running out of time gives [`DeadlineExceeded`](crate::Code::DeadlineExceeded).
    ///
    /// Meanwhile the thread helps the devices that it waits for, so it can return later than the
    /// time-out by the length of a piece of their work.
    pub fn wait(&self, timeout: impl Into<Timeout>) -> Result<()> {
        block_on(self, Goal::All, timeout.into())
    }

    /// Blocks, as [`wait`](Self::wait) does, until one semaphore has reached its value.
    pub fn wait_any(&self, timeout: impl Into<Timeout>) -> Result<()> {
        block_on(self, Goal::Any, timeout.into())
    }

    /// Waits for commands that are ready to run, and so need no host call to end.
    pub(crate) fn wait_for_driver(&self) -> Result<()> {
        block_on(self, Goal::Driver, Timeout::Never)
    }

    fn find(&self, semaphore: &Semaphore) -> Result<usize, usize> {
        self.points.binary_search_by_key(&semaphore.id(), |(it, _)| it.id())
    }
}

impl FromIterator<(Semaphore, u64)> for Fence {
    fn from_iter<I: IntoIterator<Item = (Semaphore, u64)>>(points: I) -> Self {
        let mut points: SmallVec<[_; 1]> = points.into_iter().collect();
        points.sort_unstable_by_key(|(semaphore, value)| (semaphore.id(), u64::MAX - value));
        points.dedup_by_key(|(semaphore, _)| semaphore.id());
        Self { points }
    }
}

impl IntoFuture for Fence {
    type Output = Result<()>;
    type IntoFuture = FenceFuture;

    fn into_future(self) -> FenceFuture {
        FenceFuture { fence: self, subscription: None }
    }
}

impl IntoFuture for &Fence {
    type Output = Result<()>;
    type IntoFuture = FenceFuture;

    fn into_future(self) -> FenceFuture {
        self.clone().into_future()
    }
}
