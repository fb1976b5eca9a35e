//! What every file of cases uses.

pub(super) use std::sync::Arc;
pub(super) use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
pub(super) use std::thread;
pub(super) use std::time::{Duration, Instant};

pub(super) use halvik_hal::*;

pub(super) use crate::rig::*;

pub(crate) struct Case {
    pub(crate) name: String,
    /// The kernels that it is for, or why it can't run.
    pub(crate) kernels: Outcome<Option<&'static Kernels>>,
    pub(crate) body: fn(&Rig) -> Outcome,
}

/// Collects the cases of one topic.
pub(super) struct Topic<'a> {
    pub(super) cases: &'a mut Vec<Case>,
    pub(super) name: String,
    pub(super) kernels: Outcome<Option<&'static Kernels>>,
}

impl Topic<'_> {
    pub(super) fn case(&mut self, statement: &str, body: fn(&Rig) -> Outcome) {
        let (name, kernels) = (format!("{}: {statement}", self.name), self.kernels.clone());
        self.cases.push(Case { name, kernels, body });
    }
}

/// Runs `body` on several threads at once, each with its number.
pub(super) fn on_threads(count: u8, body: impl Fn(u8) -> Outcome + Sync) -> Outcome {
    let (body, start) = (&body, &std::sync::Barrier::new(count.into()));
    std::thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                body(number)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
