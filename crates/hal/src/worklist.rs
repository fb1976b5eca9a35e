//! Runs released work on the thread that released it, in a loop.
//!
//! Finishing an operation signals semaphores, which starts others, which may finish at once. Each
//! step is pushed here instead of being called, so a chain of any length uses no stack and needs
//! no scheduler thread.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;

use halvik_base::fork;

/// The steps of a queued operation.
pub(crate) trait Task {
    /// All of its waits will be met with no signal of the host, and so its signals will be too.
    fn guarantee(&self);
    fn start(self: Arc<Self>);
    fn finish(self: Arc<Self>);
}

pub(crate) enum Step {
    Guarantee(Arc<dyn Task>),
    Start(Arc<dyn Task>),
    Finish(Arc<dyn Task>),
    /// Comes once the signal that is under way has told all else that it concerns.
    Wake(Waker),
}

/// The longest list whose memory a thread keeps.
const MOST_KEPT: usize = 1 << 14;

type Steps = RefCell<VecDeque<Step>>;

thread_local! {
    /// The list of the outermost [`run`] on this thread's stack. None of these needs a destructor
    /// but `SPARE`, so a device can be dropped while a thread's other locals are.
    static CURRENT: Cell<*const Steps> = const { Cell::new(std::ptr::null()) };
    /// The last list's memory, for the next.
    static SPARE: Cell<VecDeque<Step>> = const { Cell::new(VecDeque::new()) };
    /// Whether a device that is dropped may wait for this thread, though it has no current list:
    /// it runs host calls, or has [suspended](suspend) its list.
    static IS_AWAITED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `action`, and then whatever it releases, unless a caller further up will.
pub(crate) fn run<T>(action: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            CURRENT.set(std::ptr::null());
        }
    }

    if is_running() {
        return action();
    }
    let steps = RefCell::new(SPARE.try_with(Cell::take).unwrap_or_default());
    CURRENT.set(&steps);
    let reset = Reset;
    let result = action();
    drain(&steps);
    drop(reset);
    let steps = steps.into_inner();
    if steps.capacity() <= MOST_KEPT {
        let _ = SPARE.try_with(|spare| spare.set(steps));
    }
    result
}

/// Whether this thread is inside a [`run`].
pub(crate) fn is_running() -> bool {
    !CURRENT.get().is_null()
}

#[inline]
fn drain(steps: &Steps) {
    loop {
        let Some(step) = steps.borrow_mut().pop_front() else { break };
        catch_panic(|| match step {
            Step::Guarantee(operation) => operation.guarantee(),
            Step::Start(operation) => operation.start(),
            Step::Finish(operation) => operation.finish(),
            Step::Wake(waker) => waker.wake(),
        });
    }
}

/// Runs a blocking wait, and tells it whether it is inside a step, as a waker's would be. It may be
/// for a later step, so those run first, and what is released meanwhile gets a list of its own.
pub(crate) fn suspend(wait: impl FnOnce(bool)) {
    struct Resume(*const Steps, bool);
    impl Drop for Resume {
        fn drop(&mut self) {
            CURRENT.set(self.0);
            IS_AWAITED.set(self.1);
        }
    }

    // SAFETY: unless it is null, this points at a list that is further up this thread's stack.
    let steps = unsafe { CURRENT.get().as_ref() };
    let resume = steps.map(|steps| {
        drain(steps);
        Resume(CURRENT.replace(std::ptr::null()), IS_AWAITED.replace(true))
    });
    wait(resume.is_some());
}

pub(crate) fn push(step: Step) {
    run(|| {
        // SAFETY: inside `run` this points at a list that is further up this thread's stack.
        let mut steps = unsafe { &*CURRENT.get() }.borrow_mut();
        match step {
            // A start can run for long, and must not delay the news that other work is done.
            Step::Finish(_) | Step::Wake(_) => steps.push_front(step),
            Step::Guarantee(_) | Step::Start(_) => steps.push_back(step),
        }
    });
}

/// Runs code that can reach the user's (a waker, the drop of imported memory) on a thread that may
/// be a driver's, where unwinding would abort. The panic hook has reported the panic.
pub(crate) fn catch_panic(action: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(action));
}

pub(crate) fn mark_host_thread() {
    IS_AWAITED.set(true);
}

/// Runs something that waits for a device's work or threads: now, or on a new thread if this one
/// may be doing that very work. If no thread can be had, it doesn't run.
pub(crate) fn run_blocking(action: impl FnOnce() + Send + 'static) {
    if !is_running() && !IS_AWAITED.get() {
        action();
    } else {
        let builder = std::thread::Builder::new().name("halvik-close".into());
        let _ = builder.spawn(fork::thread_body(action));
    }
}
