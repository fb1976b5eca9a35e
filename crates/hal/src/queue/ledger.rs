//! The record of a device's unfinished operations, which is also what its driver calls back to.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Error, Result, error};
use slab::Slab;

use super::backlog::Backlog;
use super::{HostThreads, Operation, worklist};

/// Room for more operations than this is freed when the last of them ends.
const MOST_KEPT: usize = 1 << 14;

/// Tells one device's queue from every other, past or present.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(u64);

pub(crate) struct Ledger {
    pub(crate) queue: QueueId,
    /// A forked child starts with none: its parent's operations end only in the parent.
    entries: PerProcess<Entries>,
    /// Whether the backlog is full, to be read without the lock.
    is_full: AtomicBool,
    /// Operations that have been released and haven't finished.
    pub(super) running: AtomicUsize,
    /// Those of them that are host calls.
    pub(super) on_host: AtomicUsize,
    /// Each operation holds a clone until it has dropped everything else.
    presence: Arc<()>,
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
    operation: Arc<Operation>,
    /// Whether its weight is in the backlog.
    is_assured: bool,
}

impl Entries {
    fn get(&mut self, ticket: u64) -> Option<&mut Entry> {
        self.operations.get_mut(ticket as u32 as usize).filter(|it| it.operation.ticket == ticket)
    }
}

impl Ledger {
    pub(crate) fn new() -> Self {
        static NEXT_QUEUE: AtomicU64 = AtomicU64::new(0);
        let queue = QueueId(NEXT_QUEUE.fetch_add(1, Ordering::Relaxed));
        let (entries, is_full, running, on_host, presence, lost) = Default::default();
        let generation = fork::watch();
        Self { queue, entries, is_full, running, on_host, presence, lost, generation }
    }

    /// Enters the operation that `make` builds from its ticket and its token of presence. A ticket
    /// is a slot and a serial number, so a stale one is noticed and can't end another's work.
    pub(super) fn enter(
        &self,
        is_assured: bool,
        make: impl FnOnce(u64, Arc<()>) -> Operation,
    ) -> Arc<Operation> {
        let mut entries = self.entries.lock();
        entries.serial = entries.serial.wrapping_add(1);
        let ticket = u64::from(entries.serial) << 32 | entries.operations.vacant_key() as u64;
        let operation = Arc::new(make(ticket, self.presence.clone()));
        entries.operations.insert(Entry { operation: operation.clone(), is_assured });
        if is_assured {
            self.change(&mut entries.backlog, |backlog| backlog.add(operation.weight));
        }
        operation
    }

    /// Adds an operation to the backlog, unless it has finished already.
    pub(super) fn assure(&self, operation: &Operation) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get(operation.ticket) else { return };
        entry.is_assured = true;
        self.change(&mut entries.backlog, |backlog| backlog.add(operation.weight));
    }

    /// If it was the last of very many, gives about how many those were.
    pub(super) fn remove(&self, operation: &Operation) -> Option<usize> {
        let mut entries = self.entries.lock();
        entries.get(operation.ticket)?;
        let entry = entries.operations.remove(operation.ticket as u32 as usize);
        let weight = if entry.is_assured { operation.weight } else { 0 };
        let relief = self.change(&mut entries.backlog, |backlog| backlog.remove(weight));
        let is_spent = entries.operations.is_empty() && entries.operations.capacity() > MOST_KEPT;
        let spent = is_spent.then(|| std::mem::take(&mut entries.operations));
        drop(entries);
        relief.into_iter().for_each(|relief| relief.advance(1));
        spent.map(|it| it.capacity())
    }

    pub(super) fn is_full(&self) -> bool {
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

    /// The driver has ended a submission: inside a call of `submit`, or else on its own thread.
    pub(crate) fn complete(&self, ticket: u64, outcome: Result<()>, in_submit: bool) {
        let found = self.entries.lock().get(ticket).map(|entry| entry.operation.clone());
        match found.filter(|operation| operation.claim_completion()) {
            Some(operation) => operation.completed(self.check_alive().and(outcome), in_submit),
            None => self.lose(&error!(
                Internal,
                "the driver completed a submission twice, or one that it was never given"
            )),
        }
    }

    pub(crate) fn lose(&self, cause: &Error) {
        let lost = error!(Unavailable, "the device was lost: {cause}");
        let lost = self.lost.get_or_init(|| lost);
        self.snapshot().iter().for_each(|operation| operation.abort(lost));
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.running.load(Ordering::Acquire) > 0
    }

    /// How many operations are running, and how many of those are host calls.
    pub(super) fn running_and_on_host(&self) -> (usize, usize) {
        (self.running.load(Ordering::Acquire), self.on_host.load(Ordering::Acquire))
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    /// Lets running work, and what it releases, finish, and cancels the rest. Afterwards no other
    /// thread holds the device, so it closes before the caller can go on to end the process.
    pub(crate) fn drain(&self, host_threads: &HostThreads) {
        // Host calls that wait for the device's work while none runs are waiting for blocked work.
        let running = || self.running.load(Ordering::Acquire);
        self.sleep_until(|| match running() {
            0 => true,
            count => host_threads.awaiting_own_work() == count && running() == count,
        });
        worklist::run(|| {
            for operation in self.snapshot() {
                operation.cancel(&error!(
                    Cancelled,
                    "the device was dropped while this work was waiting for a semaphore"
                ));
            }
        });
        self.sleep_until(|| Arc::strong_count(&self.presence) == 1);
    }

    /// Polls, so that finishing an operation need not check for a sleeper. A lost device's driver
    /// may never finish its work, and a forked child lacks the threads to, so neither waits.
    fn sleep_until(&self, done: impl Fn() -> bool) {
        let mut pause = Duration::from_micros(10);
        while !done() && self.lost.get().is_none() && !self.is_inherited() {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(2));
        }
    }

    fn snapshot(&self) -> Vec<Arc<Operation>> {
        self.entries.lock().operations.iter().map(|(_, it)| it.operation.clone()).collect()
    }
}
