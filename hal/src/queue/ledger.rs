//! The record of a device's unfinished operations, which is also what its driver calls back to.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use halvik_driver_api::fork;
use halvik_status::{Error, Result, error};
use parking_lot::Mutex;
use slab::Slab;

use super::{HostThreads, Operation, worklist};

/// Tells one device's queue from every other, past or present.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(u64);

pub(crate) struct Ledger {
    pub(crate) queue: QueueId,
    entries: Mutex<Entries>,
    /// Operations that have been released and haven't finished.
    pub(super) running: AtomicUsize,
    /// Each operation holds a clone until it has dropped everything else.
    presence: Arc<()>,
    lost: OnceLock<Error>,
    /// The [`fork::generation`] that opened the device.
    generation: u32,
}

#[derive(Default)]
struct Entries {
    operations: Slab<Arc<Operation>>,
    serial: u32,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        static NEXT_QUEUE: AtomicU64 = AtomicU64::new(0);
        let queue = QueueId(NEXT_QUEUE.fetch_add(1, Ordering::Relaxed));
        let (entries, running, presence, lost) = Default::default();
        Self { queue, entries, running, presence, lost, generation: fork::watch() }
    }

    /// Enters the operation that `make` builds from its ticket and its token of presence. A ticket
    /// is a slot and a serial number, so a stale one is noticed and can't end another's work.
    pub(super) fn enter(&self, make: impl FnOnce(u64, Arc<()>) -> Operation) -> Arc<Operation> {
        let mut entries = self.entries.lock();
        entries.serial = entries.serial.wrapping_add(1);
        let ticket = u64::from(entries.serial) << 32 | entries.operations.vacant_key() as u64;
        let operation = Arc::new(make(ticket, self.presence.clone()));
        entries.operations.insert(operation.clone());
        operation
    }

    pub(super) fn remove(&self, ticket: u64) {
        let _operation = self.entries.lock().operations.try_remove(ticket as u32 as usize);
    }

    /// The driver has ended a submission: inside a call of `submit`, or else on its own thread.
    pub(crate) fn complete(&self, ticket: u64, outcome: Result<()>, in_submit: bool) {
        let found = self.entries.lock().operations.get(ticket as u32 as usize).cloned();
        match found.filter(|operation| operation.claim_completion(ticket)) {
            Some(operation) => operation.completed(self.check_alive().and(outcome), in_submit),
            None => self.lose(&error!(
                Internal,
                "the driver completed a submission twice, or one that it was never given"
            )),
        }
    }

    pub(crate) fn lose(&self, cause: &Error) {
        let lost = self.lost.get_or_init(|| error!(Unavailable, "the device was lost: {cause}"));
        self.snapshot().iter().for_each(|operation| operation.abort(lost));
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.running.load(Ordering::Acquire) > 0
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// In a forked child, fails the work that was running at the fork, as its threads are gone.
    pub(crate) fn disown_inherited(&self) {
        if self.is_inherited() {
            worklist::run(|| self.snapshot().iter().for_each(|it| it.disown_if_inherited()));
        }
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
        self.entries.lock().operations.iter().map(|(_, operation)| operation.clone()).collect()
    }
}
