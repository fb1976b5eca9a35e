//! The record of a device's unfinished operations, which is also what its driver calls back to.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Error, Result, error};
use slab::Slab;

use super::backlog::Backlog;
use crate::sync::{Executor, QueueId};
use crate::table::Listener;
use crate::worklist;

/// Room for more operations than this is freed when the last of them ends.
const MOST_KEPT: usize = 1 << 14;

/// What the device's record asks of an unfinished operation.
pub(crate) trait Pending: Send + Sync + 'static {
    /// Whether the driver still had it.
    fn claim_completion(&self) -> bool;
    /// The driver has ended the work: inside a call of `submit`, or else on its own thread.
    fn completed(self: Arc<Self>, outcome: Result<()>, in_submit: bool);
    /// Fails it without running it, unless it has been released already.
    fn cancel(self: Arc<Self>, cause: &Error);
    /// The device is lost. Its driver may never complete this, so those who wait are told now; what
    /// the driver may still be using stays alive.
    fn abort(self: Arc<Self>, cause: &Error);
}

pub(crate) struct QueueState {
    pub(crate) id: QueueId,
    /// A forked child starts with none: its parent's operations end only in the parent.
    entries: PerProcess<Entries>,
    /// Whether the backlog is full, to be read without the lock.
    is_full: AtomicBool,
    /// Each operation holds a clone until it has dropped everything else.
    live: Arc<()>,
    lost: OnceLock<Error>,
    /// The [`fork::generation`] that opened the device.
    generation: u32,
}

#[derive(Default)]
struct Entries {
    operations: Slab<Entry>,
    serial: u32,
    backlog: Backlog,
}

struct Entry {
    operation: Arc<dyn Pending>,
    ticket: u64,
    /// Its part of the backlog: 0 until it is guaranteed.
    weight: usize,
}

impl Entries {
    fn get(&mut self, ticket: u64) -> Option<&mut Entry> {
        self.operations.get_mut(ticket as u32 as usize).filter(|it| it.ticket == ticket)
    }
}

impl QueueState {
    pub(crate) fn new() -> Self {
        static NEXT_QUEUE: AtomicU64 = AtomicU64::new(0);
        let id = QueueId(NEXT_QUEUE.fetch_add(1, Ordering::Relaxed));
        let (entries, is_full, live, lost) = Default::default();
        let generation = fork::watch();
        Self { id, entries, is_full, live, lost, generation }
    }

    /// Enters the operation that `make` builds from its ticket and a clone of `live`. A ticket is a
    /// slot and a serial number, so a stale one is noticed and can't end another's work.
    pub(crate) fn enter<T: Pending>(
        &self,
        weight: usize,
        make: impl FnOnce(u64, Arc<()>) -> T,
    ) -> Arc<T> {
        let mut entries = self.entries.lock();
        entries.serial = entries.serial.wrapping_add(1);
        let ticket = u64::from(entries.serial) << 32 | entries.operations.vacant_key() as u64;
        let operation = Arc::new(make(ticket, self.live.clone()));
        entries.operations.insert(Entry { operation: operation.clone(), ticket, weight });
        self.change(&mut entries.backlog, |backlog| backlog.add(weight));
        operation
    }

    /// Adds an operation that entered with no weight to the backlog, unless it has finished.
    pub(crate) fn set_weight(&self, ticket: u64, weight: usize) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get(ticket) else { return };
        entry.weight = weight;
        self.change(&mut entries.backlog, |backlog| backlog.add(weight));
    }

    /// If it was the last of very many, gives about how many those were.
    pub(crate) fn remove(&self, ticket: u64) -> Option<usize> {
        let mut entries = self.entries.lock();
        entries.get(ticket)?;
        let entry = entries.operations.remove(ticket as u32 as usize);
        let room = self.change(&mut entries.backlog, |backlog| backlog.remove(entry.weight));
        let is_spent = entries.operations.is_empty() && entries.operations.capacity() > MOST_KEPT;
        let spent = is_spent.then(|| std::mem::take(&mut entries.operations));
        drop(entries);
        room.into_iter().for_each(|room| room.advance(1));
        spent.map(|it| it.capacity())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full.load(Ordering::Relaxed)
    }

    pub(super) fn with_backlog<T>(&self, action: impl FnOnce(&mut Backlog) -> T) -> T {
        self.change(&mut self.entries.lock().backlog, action)
    }

    fn change<T>(&self, backlog: &mut Backlog, action: impl FnOnce(&mut Backlog) -> T) -> T {
        let result = action(backlog);
        self.is_full.store(backlog.is_full(), Ordering::Relaxed);
        result
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Lets running work, and what it releases, finish, and cancels the rest. Afterwards no other
    /// thread holds the device, so it closes before the caller can go on to end the process.
    pub(crate) fn drain(&self, executor: &Executor) {
        // Host calls that wait for the device's work while none runs are waiting for blocked work.
        let running = || executor.running.load(Ordering::Acquire);
        self.sleep_until(|| match running() {
            0 => true,
            count => executor.host_threads.awaiting_own_work() == count && running() == count,
        });
        worklist::run(|| {
            for operation in self.snapshot() {
                operation.cancel(&error!(
                    Cancelled,
                    "the device was dropped while this work was waiting for a semaphore"
                ));
            }
        });
        self.sleep_until(|| Arc::strong_count(&self.live) == 1);
    }

    /// Polls, so that finishing an operation need not check for a sleeper. A lost device's driver
    /// may never finish its work, and a forked child lacks the threads to, so neither waits.
    fn sleep_until(&self, done: impl Fn() -> bool) {
        let mut pause = Duration::from_micros(10);
        while !done() && self.lost.get().is_none() && self.generation == fork::generation() {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(2));
        }
    }

    fn snapshot(&self) -> Vec<Arc<dyn Pending>> {
        self.entries.lock().operations.iter().map(|(_, it)| it.operation.clone()).collect()
    }
}

impl Listener for QueueState {
    fn complete(&self, ticket: u64, outcome: Result<()>, in_submit: bool) {
        let found = self.entries.lock().get(ticket).map(|entry| entry.operation.clone());
        match found.filter(|operation| operation.claim_completion()) {
            Some(operation) => operation.completed(self.check_alive().and(outcome), in_submit),
            None => self.lose(&error!(
                Internal,
                "the driver completed a submission twice, or one that it was never given"
            )),
        }
    }

    fn lose(&self, cause: &Error) {
        let lost = error!(Unavailable, "the device was lost: {cause}");
        let lost = self.lost.get_or_init(|| lost);
        self.snapshot().into_iter().for_each(|operation| operation.abort(lost));
    }
}
