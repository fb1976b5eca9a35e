//! Threads, of which the scheduler runs one at a time.

use std::time::Duration;

pub use shuttle::thread::*;

pub use crate::local::LocalKey;
use crate::model;

pub fn yield_now() {
    sleep(model::tick());
}

pub fn sleep(duration: Duration) {
    model::advance(duration);
    shuttle::thread::yield_now();
}

/// It may end early, as the real one may. So a wait with a time-out can hide a lost wake-up, and
/// the checks wait without one.
pub fn park_timeout(duration: Duration) {
    sleep(duration / (1 + model::pick(2) as u32));
}
