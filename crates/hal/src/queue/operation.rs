//! One queued operation, from being held, through running, to signalling.
//!
//! It *starts* when each wait is met, or on an in-order queue is promised: its signal has been
//! submitted to that same queue. It *finishes* when it has run and each wait is really met, so a
//! failure upstream reaches its signals even if it started early.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use halvik_base::fork::Mutex;
use halvik_base::{Error, Result, ensure};
use halvik_driver_api::Features;
use smallvec::SmallVec;

use super::worklist::{self, Step};
use super::{Ledger, QueueAffinity, Work, backlog};
use crate::commands::{Batch, Bound};
use crate::device::Core;
use crate::memory::Mirrored;
use crate::profile::Span;
use crate::sync::{Waiter, WaiterKey, check_rises};
use crate::{Fence, Semaphore, Timeout};

/// About what the records of one queued operation take of the heap.
const RECORD_BYTES: u64 = 1 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Blocked,
    Running,
    /// Ended without running.
    Cancelled,
}

#[derive(Default)]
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
}

impl State {
    /// Counts `to_start` down. True if the caller must now start the operation.
    fn unblock(&mut self, ledger: &Ledger) -> bool {
        self.to_start -= 1;
        let is_released = self.to_start == 0 && self.phase == Phase::Blocked;
        if is_released {
            self.phase = Phase::Running;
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
    pub(super) ticket: u64,
    /// Its part of the [`backlog`], once it is assured.
    pub(super) weight: usize,
    /// Unless it was assured from the start: the waits that aren't, plus one until all have been
    /// subscribed.
    to_assure: AtomicUsize,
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
    let weight = backlog::weight(work.bytes_held());
    let work = match work {
        Work::Commands(batch) => match batch.expect_writes() {
            shared if shared.is_empty() => core.peers.work_for(core, batch),
            shared => {
                let core = core.clone();
                Work::Host(Box::new(move || {
                    shared.iter().try_for_each(|allocation| allocation.unshare())?;
                    run_to_end(&core, name, Work::Commands(batch))
                }))
            }
        },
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
    let mut state =
        State { to_start: waits + 1, to_finish: waits + 1, work: Some(work), ..State::default() };
    if is_ready {
        state.unblock(ledger);
    }
    let assured = is_ready || wait.is_assured();
    signal.iter().for_each(|(semaphore, value)| semaphore.expect(core, value, assured));
    let (signal, core, with_driver) = (signal.clone(), core.clone(), AtomicBool::new(false));
    let operation = ledger.enter(assured, |ticket, _presence| Operation {
        state: Mutex::new(state),
        name,
        affinity,
        signal,
        ticket,
        weight,
        to_assure: AtomicUsize::new(waits + 1),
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
            let waiter =
                Waiter::Operation { operation: operation.clone(), early, promised: false, assured };
            let Some(key) = semaphore.subscribe(value, waiter) else { continue };
            let mut state = operation.state.lock();
            if state.phase == Phase::Cancelled {
                drop(state);
                return semaphore.unsubscribe(key);
            }
            state.subscriptions.push((semaphore.clone(), key));
        }
        if !assured {
            operation.wait_assured();
        }
        operation.unblock();
    });
    Ok(())
}

/// Queues validated work that waits for nothing, and waits for it.
pub(crate) fn run_to_end(core: &Arc<Core>, name: &'static str, work: Work) -> Result<()> {
    let done = Semaphore::new(0).at(1);
    enqueue(core, name, QueueAffinity::ANY, &Fence::new(), &done, work)?;
    done.wait(Timeout::Never)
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

    /// One wait is sure to be met with no signal of the host.
    pub(crate) fn wait_assured(self: &Arc<Self>) {
        if self.to_assure.fetch_sub(1, Ordering::AcqRel) == 1 {
            worklist::push(Step::Assure(self.clone()));
        }
    }

    /// All of its waits are, and so its signals are too.
    pub(super) fn assure(&self) {
        self.core.ledger().assure(self);
        self.signal.iter().for_each(|(semaphore, value)| semaphore.assure(value));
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
        if outcome.is_ok()
            && self.core.mirrors.any()
            && let Some(mirrored) = self.mirrored().filter(Mirrored::is_written)
        {
            // A mapping shows the new bytes by the time that anyone learns of the work's end.
            return self.end_on_host(move || mirrored.refresh());
        }
        if !in_submit && !self.core.has(Features::REENTRANT_WAIT) {
            let (this, outcome) = (self.clone(), outcome.clone());
            if self.core.host_threads.run_first(Box::new(move || this.ran(outcome))).is_ok() {
                return;
            }
        }
        self.ran(outcome);
    }

    /// The mappings that hold a copy of what the driver is using.
    fn mirrored(&self) -> Option<Mirrored> {
        self.core.mirrors.of(self.state.lock().bound.as_ref()?)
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

    /// Whether the driver still had it.
    pub(super) fn claim_completion(&self) -> bool {
        self.with_driver.swap(false, Ordering::SeqCst)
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
                Ok(()) => return,
                Err(error) => Err(error.context(self.name)),
            },
            (_, Work::Host(call)) => return self.end_on_host(call),
            (_, work) => work.run_if_instant().expect("the other kinds of work are instant"),
        };
        if outcome.is_ok() {
            self.promise_signals();
        }
        self.ran(outcome);
    }

    /// After `Ok`, the driver or a host thread ends the work.
    fn submit(self: &Arc<Self>, batch: Batch) -> Result<()> {
        let core = &self.core;
        let mut bound =
            batch.bind(core.has(Features::TIMESTAMPS) && core.profiler.times_dispatches())?;
        let Some(mirrored) = core.mirrors.any().then(|| core.mirrors.of(&bound)).flatten() else {
            self.hand_over(bound);
            return Ok(());
        };
        // What was written to a mapping goes first, or it would later undo this work.
        let this = self.clone();
        core.host_threads.run(Box::new(move || {
            let flushed = mirrored.flush().map(|users| bound.mirror_users = users);
            worklist::run(|| match flushed {
                Ok(()) => this.hand_over(bound),
                Err(cause) => {
                    drop(bound);
                    this.ran(Err(cause));
                }
            });
        }))
    }

    fn hand_over(&self, mut bound: Bound) {
        let core = &self.core;
        let submission = bound.submission(self.ticket);
        self.state.lock().bound = Some(bound);
        self.with_driver.store(true, Ordering::SeqCst);
        // SAFETY: a batch is validated, and `bound` stays in the state until after the driver's
        // completion.
        unsafe { core.raw.submit(&submission) };
        // A loss that came just before the driver had this operation didn't fail its signals.
        if let Err(lost) = core.ledger().check_alive()
            && self.with_driver.load(Ordering::SeqCst)
        {
            self.signal.fail(lost);
        }
        self.promise_signals();
    }

    /// Has a host thread run `call`, and end the work with its outcome.
    fn end_on_host(self: Arc<Self>, call: impl FnOnce() -> Result<()> + Send + 'static) {
        let (this, on_host) = (self.clone(), &self.core.ledger().on_host);
        on_host.fetch_add(1, Ordering::AcqRel);
        let queued = self.core.host_threads.run(Box::new(move || {
            backlog::begin_host_call();
            let outcome = catch_unwind(AssertUnwindSafe(call))
                .unwrap_or_else(|payload| Err(Error::from_panic("a host call", &*payload)));
            this.core.ledger().on_host.fetch_sub(1, Ordering::AcqRel);
            this.ran(outcome);
        }));
        if queued.is_err() {
            on_host.fetch_sub(1, Ordering::AcqRel);
            self.ran(queued);
        }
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
        if let Some(count) = ledger.remove(&self) {
            self.core.pool.note_freed(&self.core, count as u64 * RECORD_BYTES);
        }
        conclude(&self.signal, failure);
        // Only now, when what it released counts as running.
        if phase == Phase::Running {
            ledger.running.fetch_sub(1, Ordering::AcqRel);
        }
    }
}
