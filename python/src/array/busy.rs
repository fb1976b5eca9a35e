//! The tensors that kernels are being dispatched on.
//!
//! A dispatch locks its tensors, on `local-sync` until the kernel ends. Such a lock must not be
//! waited for with the GIL, and never comes free in the child of a fork.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use halvik::hal::Buffer;
use halvik::{Tensor, Value};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::Result;
use crate::interpreter::{blocking, forks, left_behind};

struct Use {
    buffer: Buffer,
    /// The address of its [`Dispatch`], which no other in that process has.
    dispatch: usize,
    forks: u32,
}

/// Locked only with the GIL, so that no fork finds it locked.
static USES: Mutex<Vec<Use>> = Mutex::new(Vec::new());
/// Their number, so that nothing is locked while there are none. The GIL orders it.
static COUNT: AtomicUsize = AtomicUsize::new(0);

struct Dispatch {
    forks: u32,
}

impl Dispatch {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Dispatch {
    fn drop(&mut self) {
        let mut uses = USES.lock();
        uses.retain(|it| (it.dispatch, it.forks) != (self.address(), self.forks));
        COUNT.store(uses.len(), Relaxed);
    }
}

/// Runs `work`, which locks `tensors`, without the GIL.
pub fn during<T: Send>(
    py: Python<'_>,
    tensors: &[&Tensor],
    work: impl FnOnce() -> halvik::Result<T> + Send,
) -> Result<T> {
    tensors.iter().try_for_each(|tensor| is_busy(py, tensor).map(drop))?;
    let own = Dispatch { forks: forks() };
    USES.lock().extend(tensors.iter().map(|tensor| Use {
        buffer: tensor.view().buffer().clone(),
        dispatch: own.address(),
        forks: own.forks,
    }));
    COUNT.fetch_add(tensors.len(), Relaxed);
    blocking(py, work)
}

/// Whether another thread may have `tensor` locked. It is an error if a fork left that behind.
pub fn is_busy(_: Python<'_>, tensor: &Tensor) -> Result<bool> {
    if COUNT.load(Relaxed) == 0 {
        return Ok(false);
    }
    // The oldest comes first, so a parent's comes before any of this process.
    let shares = |it: &&Use| it.buffer.shares_allocation(tensor.view().buffer());
    let user = USES.lock().iter().find(shares).map(|it| it.forks);
    match user {
        Some(process) if process != forks() => Err(left_behind("array").into()),
        _ => Ok(user.is_some()),
    }
}

/// Refuses arguments that a call would wait for without end.
pub fn check(py: Python<'_>, arguments: &[Value]) -> Result<()> {
    if COUNT.load(Relaxed) == 0 {
        return Ok(());
    }
    arguments.iter().try_for_each(|argument| match argument {
        Value::Tensor(tensor) => is_busy(py, tensor).map(drop),
        Value::List(items) => check(py, items),
        _ => Ok(()),
    })
}
