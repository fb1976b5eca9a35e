//! A device's link back to the host, and the guard that keeps panics inside the plugin.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Arc, RwLock};

use halvik_status::{Error, Result, error};

use crate::abi::{HalvikBytes, HalvikError, HalvikHost};

thread_local! {
    /// How many [`Host::guard`] calls are on this thread's stack.
    static GUARDS: Cell<u32> = const { Cell::new(0) };
    /// Submissions that were dropped by a panic on its way to a guard. The guard completes them,
    /// when the message is known and the unwinding has released the driver's locks.
    static ORPHANS: RefCell<Vec<(Ticket, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Hands an outcome to the host.
pub(crate) fn export_result(table: &HalvikHost, result: Result<()>) -> *mut HalvikError {
    let Err(error) = result else { return ptr::null_mut() };
    // SAFETY: the host copies the message during the call.
    unsafe { (table.make_error)(error.code().number(), HalvikBytes::new(error.message())) }
}

/// The way to complete a submission. The host keeps `owner` alive while one is open.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) table: &'static HalvikHost,
    pub(crate) owner: *mut c_void,
}

// SAFETY: any thread may call the host with its `owner`.
unsafe impl Send for Ticket {}
// SAFETY: as above.
unsafe impl Sync for Ticket {}

impl Ticket {
    /// # Safety
    /// Submission `number` is open.
    pub(crate) unsafe fn complete(self, number: u64, result: Result<()>) {
        // SAFETY: an open submission keeps its device open.
        unsafe { (self.table.complete)(self.owner, number, export_result(self.table, result)) }
    }

    /// Ends a submission that was dropped without being completed.
    ///
    /// # Safety
    /// Submission `number` is open.
    pub(crate) unsafe fn abandon(self, number: u64) {
        let panicking = std::thread::panicking();
        if panicking && GUARDS.get() > 0 {
            return ORPHANS.with_borrow_mut(|orphans| orphans.push((self, number)));
        }
        let cause = match panicking {
            true => error!(Internal, "a thread of the driver panicked"),
            false => error!(Aborted, "the driver dropped a submission without completing it"),
        };
        // SAFETY: the caller's promise; the device is open until the submission is completed.
        unsafe {
            if panicking {
                self.lose(cause.clone());
            }
            self.complete(number, Err(cause));
        }
    }

    /// # Safety
    /// The device is open.
    unsafe fn lose(self, cause: Error) {
        // SAFETY: the caller's promise.
        unsafe { (self.table.lose_device)(self.owner, export_result(self.table, Err(cause))) }
    }
}

/// A device's link to the host. Clone it into the device's threads and callbacks; once the device
/// is closed, reports go nowhere.
#[derive(Clone)]
pub struct Host {
    pub(crate) ticket: Ticket,
    open: Arc<RwLock<bool>>,
}

impl Host {
    pub(crate) fn new(table: &'static HalvikHost, owner: *mut c_void) -> Self {
        Self { ticket: Ticket { table, owner }, open: Arc::new(RwLock::new(true)) }
    }

    /// Cuts the link, waiting for any report that is under way.
    pub(crate) fn close(&self) {
        *self.open.write().unwrap_or_else(|poisoned| poisoned.into_inner()) = false;
    }

    /// Reports that the device can do no more work. Everything that waits for it fails with
    /// `cause`. The host may call the device from inside this call, so hold no lock.
    pub fn lose_device(&self, cause: Error) {
        // Only `close` takes the lock to write, so failing to get it means the device is closed.
        if let Ok(open) = self.open.try_read()
            && *open
        {
            // SAFETY: `close` can't finish while the lock is held.
            unsafe { self.ticket.lose(cause) }
        }
    }

    /// Runs `work`; a panic in it loses the device, and comes back as the error. Put the body of
    /// each thread that the device starts inside one.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        GUARDS.set(GUARDS.get() + 1);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        GUARDS.set(GUARDS.get() - 1);
        outcome.map_err(|payload| {
            let cause = Error::from_panic("the driver", &*payload);
            self.lose_device(cause.clone());
            for (ticket, number) in ORPHANS.take() {
                // SAFETY: an orphan is an open submission that nothing else can complete.
                unsafe { ticket.complete(number, Err(cause.clone())) }
            }
            cause
        })
    }
}
