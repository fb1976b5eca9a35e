//! The soak's clock, which stands still while the process is stopped, and its watch for hangs.

use std::sync::Arc;
use std::time::Duration;
use std::{process, thread};

use halvik_soak::process::{resident, tick};
use parking_lot::Mutex;

/// The longest piece of work takes seconds, on a machine that is busy with other things.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_MEMORY: u64 = 4 << 30;

pub struct Watchdog(Arc<Mutex<State>>);

struct State {
    now: Duration,
    /// What each thread is doing, and since when.
    doing: Vec<Option<(&'static str, Duration)>>,
}

impl Watchdog {
    pub fn start(threads: usize) -> Self {
        let state = Arc::new(Mutex::new(State { now: Duration::ZERO, doing: vec![None; threads] }));
        let watched = state.clone();
        thread::spawn(move || {
            loop {
                let passed = tick();
                assert!(resident(process::id()) < MOST_MEMORY, "the process took over 4 GiB");
                let State { now, doing } = &mut *watched.lock();
                *now += passed;
                let has_hung = doing.iter().flatten().any(|(_, since)| *now - *since > PATIENCE);
                assert!(!has_hung, "a thread hung; at {now:.1?} they are in {doing:.1?}");
            }
        });
        Self(state)
    }

    /// How long the process has run.
    pub fn now(&self) -> Duration {
        self.0.lock().now
    }

    /// Runs `work`, and ends the process if that takes too long.
    pub fn watch<T>(&self, thread: usize, name: &'static str, work: impl FnOnce() -> T) -> T {
        let since = self.now();
        self.0.lock().doing[thread] = Some((name, since));
        let result = work();
        self.0.lock().doing[thread] = None;
        result
    }
}
