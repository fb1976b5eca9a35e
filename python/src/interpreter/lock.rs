//! A lock for what is worked on at length without the GIL.

use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::thread;
use std::time::Duration;

use halvik::{Code, Error};
use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;

use super::{blocking, poller};
use crate::error::Result;

/// Waiters sleep and don't queue, so that a fork leaves none behind to be handed the lock.
const NAP: Duration = Duration::from_micros(100);

/// Nobody waits for it with the GIL, past a Ctrl-C, or for a thread that a fork left behind.
pub struct Lock<T> {
    value: Mutex<T>,
    /// What an error calls the value.
    name: &'static str,
    /// The process whose threads take it.
    forks: AtomicU32,
}

impl<T: Send> Lock<T> {
    pub fn new(name: &'static str, value: T) -> Self {
        Self { value: value.into(), name, forks: halvik_base::fork::watch().into() }
    }

    /// Does brief `work` for a thread that has the GIL, which it releases only if it must wait.
    pub fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> R + Send,
    ) -> Result<R> {
        match self.try_lock()? {
            Some(mut value) => Ok(work(&mut value)),
            None => blocking(py, || Ok(work(&mut *self.lock()?))),
        }
    }

    /// For a thread that has released the GIL.
    pub fn lock(&self) -> halvik::Result<MutexGuard<'_, T>> {
        loop {
            if let Some(value) = self.try_lock()? {
                return Ok(value);
            }
            poller().map_or(Ok(()), |poll| poll())?;
            thread::sleep(NAP);
        }
    }

    fn try_lock(&self) -> halvik::Result<Option<MutexGuard<'_, T>>> {
        let now = halvik_base::fork::watch();
        if self.forks.load(Ordering::Acquire) != now {
            // A thread of this process names it before it locks, so this looks in the other order.
            let is_held = self.value.is_locked();
            fence(Ordering::SeqCst);
            if is_held && self.forks.load(Ordering::Relaxed) != now {
                return Err(left_behind(self.name));
            }
            self.forks.store(now, Ordering::Relaxed);
            fence(Ordering::SeqCst);
        }
        Ok(self.value.try_lock())
    }
}

/// The error for an object that one of the parent's other threads was using.
fn left_behind(name: &str) -> Error {
    let message = format!("the {name} was in use when the process forked; make a new one");
    Error::new(Code::FailedPrecondition, message)
}
