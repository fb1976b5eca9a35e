//! A device's link back to the host, and the guard that keeps panics inside the plugin.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Arc, RwLock};

use halvik_base::{Error, Result, error};

use crate::abi::{HalvikBytes, HalvikError, HalvikHost};

thread_local! {
    /// How many [`Host::guard`] calls are on this thread's stack.
    static GUARDS: Cell<u32> = const { Cell::new(0) };
    /// Submissions that were dropped by a panic on its way to a guard. The guard completes them,
    /// when the message is known and the unwinding has released the driver's locks.
    static ORPHANS: RefCell<Vec<(Ticket, u64)>> = const { RefCell::new(Vec::new()) };
}

fn dropped() -> Error {
    error!(Aborted, "the driver dropped a submission without completing it")
}

/// Completes this thread's orphans. A thread that is ending may have no list any more.
fn fail_orphans(cause: impl Fn() -> Error) {
    for (ticket, number) in ORPHANS.try_with(RefCell::take).unwrap_or_default() {
        // SAFETY: an orphan is an open submission that nothing else can complete.
        unsafe { ticket.complete(number, Err(cause())) }
    }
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
            false => dropped(),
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
    ///
    /// Guards nest. Use one in place of `catch_unwind` around code that owns a submission: one that
    /// a panic drops is only completed when a guard ends.
    pub fn guard<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let outer = GUARDS.replace(GUARDS.get() + 1);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        GUARDS.set(outer);
        if outer == 0 && outcome.is_ok() {
            // The panic that made these was the caller's, or the driver caught it.
            fail_orphans(dropped);
        }
        outcome.map_err(|payload| {
            let cause = Error::from_panic("the driver", &*payload);
            self.lose_device(cause.clone());
            fail_orphans(|| cause.clone());
            cause
        })
    }
}

#[cfg(test)]
mod tests {
    use std::panic::resume_unwind;

    use super::*;
    use crate::raw::size_field;

    /// What a host was told: a completion's ticket, or `None` for a loss.
    type Log = RefCell<Vec<Option<u64>>>;

    static TABLE: HalvikHost =
        HalvikHost { size: size_field::<HalvikHost>(), make_error, complete, lose_device };

    unsafe extern "C" fn make_error(_: u32, _: HalvikBytes) -> *mut HalvikError {
        ptr::dangling_mut()
    }

    unsafe extern "C" fn complete(owner: *mut c_void, ticket: u64, _: *mut HalvikError) {
        // SAFETY: the owner is the log of `told`.
        unsafe { &*owner.cast::<Log>() }.borrow_mut().push(Some(ticket));
    }

    unsafe extern "C" fn lose_device(owner: *mut c_void, _: *mut HalvikError) {
        // SAFETY: as above.
        unsafe { &*owner.cast::<Log>() }.borrow_mut().push(None);
    }

    /// Stands for submission 7.
    struct Open(Ticket);

    impl Drop for Open {
        fn drop(&mut self) {
            // SAFETY: this host takes any ticket.
            unsafe { self.0.abandon(7) }
        }
    }

    fn panic_with(_submission: Open) {
        resume_unwind(Box::new("on purpose"))
    }

    fn told(work: impl FnOnce(Open)) -> Vec<Option<u64>> {
        let log = Log::default();
        let host = Host::new(&TABLE, ptr::from_ref(&log).cast_mut().cast());
        let _ = host.guard(|| work(Open(host.ticket)));
        log.take()
    }

    #[test]
    fn a_panic_loses_the_device_and_then_completes_what_it_dropped() {
        assert_eq!(told(panic_with), [None, Some(7)]);
    }

    #[test]
    fn what_a_panic_dropped_is_completed_though_the_panic_never_reaches_the_guard() {
        let catches = |open| drop(catch_unwind(AssertUnwindSafe(|| panic_with(open))));
        assert_eq!(told(catches), [Some(7)]);
    }
}
