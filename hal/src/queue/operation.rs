//! One queued operation, from being held, through running, to signalling.
//!
//! It *starts* when each wait is met, or on an in-order queue is promised: its signal has been
//! submitted to that same queue. It *finishes* when it has run and each wait is really met, so a
//! failure upstream reaches its signals even if it started early.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use halvik_driver_api::{Features, fork};
use halvik_status::{Error, Result, ensure, error};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::worklist::{self, Step};
use super::{Ledger, QueueAffinity};
use crate::commands::{Batch, Bound};
use crate::device::Core;
use crate::memory::Allocation;
use crate::profile::Span;
use crate::sync::{Waiter, WaiterKey, check_rises};
use crate::{Fence, Semaphore};

/// Running work holds a buffer's memory past an early dealloca, so the allocas behind it need new
/// memory. For larger buffers, a round trip costs less than a queue full of them.
const LARGEST_EARLY_DEALLOCA: u64 = 256 << 10;

pub(crate) enum Work {
    Barrier,
    Alloca {
        allocation: Arc<Allocation>,
        host_local: bool,
    },
    Dealloca(Arc<Allocation>),
    Commands(Batch),
    /// Something that may block, for a host thread.
    Host(Box<dyn FnOnce() -> Result<()> + Send>),
}

impl Work {
    /// Whether the order of the device's queue is all that it needs. The host's own reads and
    /// writes are outside that order.
    fn can_start_early(&self) -> bool {
        match self {
            Self::Barrier | Self::Alloca { .. } => true,
            Self::Dealloca(allocation) => allocation.size <= LARGEST_EARLY_DEALLOCA,
            Self::Commands(batch) => !batch.touches_host_memory(),
            Self::Host(_) => false,
        }
    }

    /// Does it, unless it needs the driver's queue or a host thread.
    fn run_if_instant(&self) -> Option<Result<()>> {
        match self {
            Self::Barrier => {}
            Self::Alloca { allocation, host_local } => return Some(allocation.bind(*host_local)),
            Self::Dealloca(allocation) => allocation.release(),
            Self::Commands(batch) if batch.is_empty() => {}
            Self::Commands(_) | Self::Host(_) => return None,
        }
        Some(Ok(()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Blocked,
    Running,
    /// Ended without running.
    Cancelled,
}

struct State {
    phase: Phase,
    /// Waits that are neither met nor promised, plus one until all have been subscribed.
    to_start: usize,
    /// Waits that aren't met, plus one until it has run.
    to_finish: usize,
    failure: Option<Error>,
    work: Option<Work>,
    /// What the driver is using.
    bound: Option<Bound>,
    subscriptions: SmallVec<[(Semaphore, WaiterKey); 1]>,
    /// When it started, if the device was being profiled.
    started: Option<Instant>,
    /// The [`fork::generation`] in which it began to run.
    generation: u32,
}

impl State {
    /// Counts `to_start` down. True if the caller must now start the operation.
    fn unblock(&mut self, ledger: &Ledger) -> bool {
        self.to_start -= 1;
        let is_released = self.to_start == 0 && self.phase == Phase::Blocked;
        if is_released {
            (self.phase, self.generation) = (Phase::Running, fork::generation());
            ledger.running.fetch_add(1, Ordering::AcqRel);
        }
        is_released
    }
}

pub(crate) struct Operation {
    state: Mutex<State>,
    name: &'static str,
    affinity: QueueAffinity,
    signal: Fence,
    ticket: u64,
    with_driver: AtomicBool,
    core: Arc<Core>,
    /// Last, so that it is dropped after `core`.
    _presence: Arc<()>,
}

/// Queues validated work. After `Ok`, `signal` will be signalled or failed.
pub(crate) fn enqueue(
    core: &Arc<Core>,
    name: &'static str,
    affinity: QueueAffinity,
    wait: &Fence,
    signal: &Fence,
    work: Work,
) -> Result<()> {
    check_signals(wait, signal).map_err(|error| error.context(name))?;
    let work = match work {
        Work::Commands(batch) => core.peers.work_for(core, batch),
        other => other,
    };
    let ledger = core.ledger();
    let is_ready = matches!(wait.is_reached(), Ok(true));
    if is_ready
        && !core.profiler.is_recording()
        && ledger.check_alive().is_ok()
        && let Some(outcome) = work.run_if_instant()
    {
        // It is over before anything could wait for it or cancel it, so it needs no record.
        drop(work);
        worklist::run(|| conclude(signal, outcome.err()));
        return Ok(());
    }
    let early = (core.has(Features::IN_ORDER) && work.can_start_early()).then_some(ledger.queue);
    let waits = if is_ready { 0 } else { wait.len() };
    let mut state = State {
        phase: Phase::Blocked,
        to_start: waits + 1,
        to_finish: waits + 1,
        failure: None,
        work: Some(work),
        bound: None,
        subscriptions: SmallVec::new(),
        started: None,
        generation: 0,
    };
    if is_ready {
        state.unblock(ledger);
    }
    signal.iter().for_each(|(semaphore, _)| semaphore.set_signaller(core));
    let (signal, core, with_driver) = (signal.clone(), core.clone(), AtomicBool::new(false));
    let operation = ledger.enter(|ticket, _presence| Operation {
        state: Mutex::new(state),
        name,
        affinity,
        signal,
        ticket,
        with_driver,
        core,
        _presence,
    });
    if is_ready {
        worklist::push(Step::Start(operation));
        return Ok(());
    }
    worklist::run(|| {
        if let Err(lost) = ledger.check_alive() {
            return operation.cancel(&lost);
        }
        for (semaphore, value) in wait.iter() {
            let waiter = Waiter::Operation { operation: operation.clone(), early, promised: false };
            let Some(key) = semaphore.subscribe(value, waiter) else { continue };
            let mut state = operation.state.lock();
            if state.phase == Phase::Cancelled {
                drop(state);
                return semaphore.unsubscribe(key);
            }
            state.subscriptions.push((semaphore.clone(), key));
        }
        operation.unblock();
    });
    Ok(())
}

fn conclude(signal: &Fence, failure: Option<Error>) {
    match failure {
        Some(cause) => signal.fail(cause),
        None => signal.iter().for_each(|(semaphore, value)| semaphore.advance(value)),
    }
}

/// Refuses a signal that would not mark the end of the work, because it can't raise its semaphore.
fn check_signals(wait: &Fence, signal: &Fence) -> Result<()> {
    for (semaphore, value) in signal.iter() {
        // A semaphore that has failed is no fault of this call, and stays as it is.
        if let Ok(now) = semaphore.query() {
            check_rises(now, value)?;
        }
        if let Some(awaited) = wait.value_of(semaphore) {
            ensure!(
                value > awaited,
                InvalidArgument,
                "it waits for {awaited} and signals {value} on one semaphore; the signal must be greater"
            );
        }
    }
    Ok(())
}

impl Operation {
    /// One wait no longer holds it back.
    pub(crate) fn unblock(self: &Arc<Self>) {
        let is_released = self.state.lock().unblock(self.core.ledger());
        if is_released {
            worklist::push(Step::Start(self.clone()));
        }
    }

    /// One wait is met or has failed. If it was `promised`, it has been unblocked for it already.
    pub(crate) fn wait_ended(self: &Arc<Self>, promised: bool, outcome: Result<(), &Error>) {
        if let Err(cause) = outcome {
            self.cancel(cause);
        }
        if !promised {
            self.unblock();
        }
        if self.count_down(outcome.err()) {
            worklist::push(Step::Finish(self.clone()));
        }
    }

    /// The driver has ended the work. What follows can reach the user's code, which may wait for
    /// the device, so it leaves a thread that the driver can't spare.
    pub(super) fn completed(self: Arc<Self>, outcome: Result<()>, in_submit: bool) {
        if !in_submit && !self.core.has(Features::REENTRANT_WAIT) {
            let (this, outcome) = (self.clone(), outcome.clone());
            if self.core.host_threads.run(Box::new(move || this.ran(outcome))).is_ok() {
                return;
            }
        }
        self.ran(outcome);
    }

    /// The work itself has ended.
    fn ran(self: Arc<Self>, outcome: Result<()>) {
        if self.count_down(outcome.as_ref().err()) {
            worklist::push(Step::Finish(self));
        }
    }

    /// True if the caller must now finish it.
    fn count_down(&self, failure: Option<&Error>) -> bool {
        let mut state = self.state.lock();
        if state.failure.is_none() {
            state.failure = failure.cloned();
        }
        state.to_finish -= 1;
        state.to_finish == 0
    }

    /// Fails it without running it, unless it has been released already.
    pub(super) fn cancel(self: &Arc<Self>, cause: &Error) {
        let mut state = self.state.lock();
        if state.phase == Phase::Blocked {
            (state.phase, state.failure) = (Phase::Cancelled, Some(cause.clone()));
            drop(state);
            worklist::push(Step::Finish(self.clone()));
        }
    }

    /// The device is lost. Its driver may never complete this, so those who wait are told now; what
    /// the driver may still be using stays alive.
    pub(super) fn abort(self: &Arc<Self>, cause: &Error) {
        self.cancel(cause);
        if self.with_driver.load(Ordering::SeqCst) {
            self.signal.fail(cause.clone());
        }
    }

    /// If a thread of this process's parent was running it, tells those who wait that it won't end.
    pub(super) fn disown_if_inherited(&self) {
        let state = self.state.lock();
        if state.phase == Phase::Running && state.generation != fork::generation() {
            drop(state);
            self.signal.fail(error!(
                Unavailable,
                "this {} was running when the process forked, and ends only in the parent; wait \
                 for work before a fork",
                self.name
            ));
        }
    }

    /// Whether `ticket` is this operation's, and the driver still had it.
    pub(super) fn claim_completion(&self, ticket: u64) -> bool {
        self.ticket == ticket && self.with_driver.swap(false, Ordering::SeqCst)
    }

    pub(super) fn start(self: Arc<Self>) {
        let mut state = self.state.lock();
        state.started = self.core.profiler.is_recording().then(Instant::now);
        let (work, failure) = (state.work.take(), state.failure.clone());
        drop(state);
        let runnable = failure.map_or_else(|| self.core.ledger().check_alive(), Err);
        let outcome = match (runnable, work.expect("an operation starts once")) {
            (Err(cause), work) => {
                self.state.lock().work = Some(work);
                Err(cause)
            }
            (_, Work::Commands(batch)) if !batch.is_empty() => match self.submit(batch) {
                Ok(()) => return self.promise_signals(),
                Err(error) => Err(error.context(self.name)),
            },
            (_, Work::Host(call)) => match self.run_on_host(call) {
                Ok(()) => return,
                Err(error) => Err(error),
            },
            (_, work) => work.run_if_instant().expect("the other kinds of work are instant"),
        };
        if outcome.is_ok() {
            self.promise_signals();
        }
        self.ran(outcome);
    }

    /// After `Ok`, the driver ends the work.
    fn submit(&self, batch: Batch) -> Result<()> {
        let core = &self.core;
        let mut bound =
            batch.bind(core.has(Features::TIMESTAMPS) && core.profiler.times_dispatches())?;
        let submission = bound.submission(self.ticket);
        self.state.lock().bound = Some(bound);
        self.with_driver.store(true, Ordering::SeqCst);
        // SAFETY: a batch is validated, and `bound` stays in the state until `finish`, which comes
        // after the driver's completion.
        unsafe { core.raw.submit(&submission) };
        // A loss that came just before the driver had this operation didn't fail its signals.
        if let Err(lost) = core.ledger().check_alive()
            && self.with_driver.load(Ordering::SeqCst)
        {
            self.signal.fail(lost);
        }
        Ok(())
    }

    /// After `Ok`, a host thread ends the work.
    fn run_on_host(self: &Arc<Self>, call: Box<dyn FnOnce() -> Result<()> + Send>) -> Result<()> {
        let this = self.clone();
        self.core.host_threads.run(Box::new(move || {
            let outcome = catch_unwind(AssertUnwindSafe(call))
                .unwrap_or_else(|payload| Err(Error::from_panic("a host call", &*payload)));
            this.ran(outcome);
        }))
    }

    fn promise_signals(&self) {
        if self.core.has(Features::IN_ORDER) {
            let queue = self.core.ledger().queue;
            self.signal.iter().for_each(|(semaphore, value)| semaphore.promise(queue, value));
        }
    }

    pub(super) fn finish(self: Arc<Self>) {
        // What a call that never ran has captured may block as it is dropped, as a mapping does.
        let mut state = self.state.lock();
        if let Some(uncalled) = state.work.take_if(|work| matches!(work, Work::Host(_))) {
            drop(state);
            let this = self.clone();
            let drop_and_finish = Box::new(move || {
                worklist::contain(|| drop(uncalled));
                worklist::push(Step::Finish(this));
            });
            if self.core.host_threads.run(drop_and_finish).is_ok() {
                return;
            }
            state = self.state.lock();
        }
        let (work, bound, failure) = (state.work.take(), state.bound.take(), state.failure.take());
        let subscriptions = std::mem::take(&mut state.subscriptions);
        let (phase, started) = (state.phase, state.started);
        drop(state);

        if phase == Phase::Cancelled {
            subscriptions.iter().for_each(|(semaphore, key)| semaphore.unsubscribe(*key));
        }
        if let Some(started) = started {
            let (name, affinity, failed) = (self.name, self.affinity, failure.is_some());
            self.core.profiler.record(Span { name, affinity, started, failed }, bound.as_ref());
        }
        // Memory goes back before the signal, so that whoever waited can have it next.
        worklist::contain(|| drop((work, bound)));
        let ledger = self.core.ledger();
        ledger.remove(self.ticket);
        conclude(&self.signal, failure);
        // Only now, when what it released counts as running.
        if phase == Phase::Running {
            ledger.running.fetch_sub(1, Ordering::AcqRel);
        }
    }
}
