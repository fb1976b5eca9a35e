//! Decides which thread drives the engine, and when.
//!
//! `submit` only adds to a list, so that consecutive submissions share a batch. A thread that waits
//! or flushes drives the engine itself, which saves two hops between threads. The device's own
//! thread, the poller, takes over whatever has been left for [`LINGER`], and sleeps when idle. One
//! thread drives at a time, so submissions are completed in order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use halvik_driver_api::{Error, Host, Wait};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::adapters::Api;
use crate::device::Submission;
use crate::engine::Engine;
use crate::gpu::{Gated, SharedGpu};

/// How long a submission waits for others to join it, when no thread asks for its result.
const LINGER: Duration = Duration::from_micros(500);
/// How long a waiting thread drives. Beyond this the hop to the poller costs under 1%, and the
/// thread sleeps in the host, where anything that ends its wait wakes it at once.
const HELP: Duration = Duration::from_millis(4);
/// A wait for the GPU ends the moment that it finishes. These bound how long it can keep new
/// submissions from being recorded; longer work is interrupted less often.
const PATIENCE: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(50)];

#[derive(Default)]
struct State {
    /// Submissions that the engine hasn't seen.
    pending: Vec<Submission>,
    /// When the poller is to step in; `None` if there is nothing to do.
    due: Option<Instant>,
    driver: Option<ThreadId>,
    /// Whether there was a submission since the poller last looked. It then looks again instead of
    /// sleeping, which spares the next `submit` a system call.
    active: bool,
    asleep: bool,
    closing: bool,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    wake: Condvar,
    engine: Gated<Mutex<Engine>>,
    gpu: SharedGpu,
    host: Host,
}

impl Queue {
    pub(crate) fn new(gpu: SharedGpu, host: Host) -> Self {
        let engine = gpu.gated(Mutex::new(Engine::new(gpu.clone())));
        Self { state: Mutex::default(), wake: Condvar::new(), engine, gpu, host }
    }

    pub(crate) fn submit(&self, submission: Submission) {
        let mut state = self.state.lock();
        state.pending.push(submission);
        state.due.get_or_insert_with(|| Instant::now() + LINGER);
        state.active = true;
        if std::mem::take(&mut state.asleep) {
            self.wake.notify_one();
        }
    }

    pub(crate) fn flush(&self) {
        self.lend(LINGER, |engine| engine.can_record().then_some(Duration::ZERO));
    }

    pub(crate) fn wait(&self, wait: &Wait<'_>) {
        let patience = || PATIENCE[0].min(wait.remaining().unwrap_or(Duration::MAX));
        if self.state.lock().driver == Some(thread::current().id()) {
            // The host waits inside one of our completions, so no other thread can take over.
            self.drive(|_| (!wait.is_over()).then(patience));
            return;
        }
        let end = Instant::now() + HELP;
        self.lend(Duration::ZERO, |_| (!wait.is_over() && Instant::now() < end).then(patience));
    }

    pub(crate) fn trim(&self) {
        let _turn = self.gpu.gate.enter();
        self.engine.lock().trim();
    }

    /// Has [`poll`](Self::poll) return.
    pub(crate) fn close(&self) {
        self.state.lock().closing = true;
        self.wake.notify_one();
    }

    /// The body of the poller.
    pub(crate) fn poll(&self) {
        let mut state = self.state.lock();
        while !state.closing {
            match state.due.filter(|_| state.driver.is_none()) {
                Some(due) if due <= Instant::now() => {
                    let start = Instant::now();
                    let [least, most] = PATIENCE;
                    let patience = |_: &Engine| Some((start.elapsed() / 16).clamp(least, most));
                    self.take_turn(&mut state, Duration::ZERO, patience);
                }
                Some(due) => _ = self.wake.wait_until(&mut state, due),
                None if std::mem::take(&mut state.active) => {
                    self.wake.wait_for(&mut state, LINGER);
                }
                None => {
                    state.asleep = true;
                    self.wake.wait(&mut state);
                    state.asleep = false;
                }
            }
        }
    }

    /// Drives on a thread of the host, if there is work and nobody else does. What is left goes to
    /// the poller after `grace`.
    fn lend(&self, grace: Duration, patience: impl Fn(&Engine) -> Option<Duration>) {
        let mut state = self.state.lock();
        if state.due.is_none() {
            return;
        }
        // OpenGL may run a kernel inside the call that submits it, far past the caller's deadline.
        if state.driver.is_some() || self.gpu.adapter.api == Api::Gl {
            state.due = Some(Instant::now());
        } else {
            self.take_turn(&mut state, grace, patience);
        }
        let wanted = |due| state.asleep || due <= Instant::now();
        if state.driver.is_none() && state.due.is_some_and(wanted) {
            self.wake.notify_one();
        }
    }

    fn take_turn(
        &self,
        state: &mut MutexGuard<'_, State>,
        grace: Duration,
        patience: impl Fn(&Engine) -> Option<Duration>,
    ) {
        state.driver = Some(thread::current().id());
        let idle = MutexGuard::unlocked(state, || self.drive(patience));
        state.driver = None;
        if !idle {
            let due = Instant::now() + grace;
            state.due = Some(state.due.map_or(due, |earlier| earlier.min(due)));
        }
    }

    /// Advances the engine until it is idle, which it reports, or `patience` gives `None`.
    fn drive(&self, patience: impl Fn(&Engine) -> Option<Duration>) -> bool {
        loop {
            let turn = self.gpu.gate.enter();
            let mut engine = self.engine.lock();
            {
                let mut state = self.state.lock();
                engine.accept(state.pending.drain(..));
                state.due = None;
            }
            if engine.is_idle() {
                return true;
            }
            let Some(patience) = patience(&engine) else { return false };
            let step = catch_unwind(AssertUnwindSafe(|| {
                self.gpu.check_alive()?;
                match engine.can_record() {
                    true => engine.record(),
                    false => engine.retire(patience)?,
                }
                self.gpu.check_alive()
            }));
            let step = step.unwrap_or_else(|panic| Err(Error::from_panic("wgpu", &*panic)));
            let loss = step.err().map(|cause| self.gpu.lose(cause));
            loss.iter().for_each(|cause| engine.abandon(cause));
            drop((engine, turn));

            loss.into_iter().for_each(|cause| self.host.lose_device(cause));
            while let Some((submission, outcome)) = self.take_finished() {
                submission.complete(outcome);
            }
        }
    }

    /// A function of its own, so that the lock is released before the host is called.
    fn take_finished(&self) -> Option<(Submission, halvik_driver_api::Result<()>)> {
        self.engine.lock().take_finished()
    }
}
