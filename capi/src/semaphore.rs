//! Semaphores, and waiting for them.

use std::ffi::c_char;
use std::time::Duration;

use halvik::hal::{Fence, Semaphore, Timeout};
use halvik_base::Result;

use crate::handles::{Object, get};
use crate::pointers::{create, items, place, read_optional, text};
use crate::status::{failure, guard, halvik_status_t};

/// A 64-bit value that only rises. It belongs to no device, so any device can wait for any other.
pub struct halvik_semaphore_t(Semaphore);

impl Object for halvik_semaphore_t {
    const KIND: &str = "semaphore";
}

/// As the time-out of a wait: none.
pub const HALVIK_FOREVER: u64 = 0xffff_ffff_ffff_ffff;

/// The moment at which a semaphore reaches a value.
#[repr(C)]
pub struct halvik_timepoint_t {
    /// Borrowed.
    pub semaphore: *mut halvik_semaphore_t,
    /// The value.
    pub value: u64,
}

/// Orders queued work, as nothing else does. If the work or one of its waits fails, its signals
/// fail with that cause. Work that is refused touches no semaphore.
#[repr(C)]
pub struct halvik_sync_t {
    /// Set by the caller.
    pub size: usize,
    /// The work starts when all of these are reached.
    pub wait: *const halvik_timepoint_t,
    /// How many there are.
    pub wait_count: usize,
    /// Its end signals all of these.
    pub signal: *const halvik_timepoint_t,
    /// How many there are.
    pub signal_count: usize,
}

unsafe fn points<T: FromIterator<(Semaphore, u64)>>(
    first: *const halvik_timepoint_t,
    count: usize,
    name: &str,
) -> Result<T> {
    let read = |(index, point): (usize, &halvik_timepoint_t)| {
        let semaphore =
            get(point.semaphore).map_err(|it| it.context(format_args!("{name}[{index}]")))?;
        Ok((semaphore.0.clone(), point.value))
    };
    items(first, count, name)?.iter().enumerate().map(read).collect()
}

/// What to wait for and what to signal; for null, nothing.
pub(crate) unsafe fn fences(sync: *const halvik_sync_t) -> Result<(Fence, Fence)> {
    let Some(sync) = read_optional(sync, "sync")? else { return Ok(Default::default()) };
    Ok((
        points(sync.wait, sync.wait_count, "wait")?,
        points(sync.signal, sync.signal_count, "signal")?,
    ))
}

fn timeout(nanoseconds: u64) -> Timeout {
    match nanoseconds {
        HALVIK_FOREVER => Timeout::Never,
        _ => Duration::from_nanos(nanoseconds).into(),
    }
}

/// Makes a semaphore. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_semaphore_create(
    value: u64,
    out: *mut *mut halvik_semaphore_t,
) -> halvik_status_t {
    guard(|| create(out, || Ok(halvik_semaphore_t(Semaphore::new(value)))))
}

/// Gets its value, or fails as the semaphore has. The semaphore is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_semaphore_query(
    semaphore: *const halvik_semaphore_t,
    value: *mut u64,
) -> halvik_status_t {
    guard(|| {
        let value = place(value, "value")?;
        get(semaphore)?.0.query().map(|found| *value = found)
    })
}

/// Raises it to a value above its present one. The semaphore is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_semaphore_signal(
    semaphore: *mut halvik_semaphore_t,
    value: u64,
) -> halvik_status_t {
    guard(|| get(semaphore)?.0.signal(value))
}

/// Fails it, and everything that waits for it now or later. The first cause stays. The semaphore is
/// borrowed, and the message is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_semaphore_fail(
    semaphore: *mut halvik_semaphore_t,
    code: halvik_status_t,
    message: *const c_char,
) -> halvik_status_t {
    guard(|| {
        get(semaphore)?.0.fail(failure(code, text(message, "message")?)?);
        Ok(())
    })
}

/// Blocks until it has reached a value, has failed, or the time-out has passed, which gives
/// HALVIK_CODE_DEADLINE_EXCEEDED. A time-out of 0 only looks. The semaphore is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_semaphore_wait(
    semaphore: *const halvik_semaphore_t,
    value: u64,
    timeout_ns: u64,
) -> halvik_status_t {
    guard(|| get(semaphore)?.0.wait(value, timeout(timeout_ns)))
}

/// The same, until all of the timepoints are reached. They are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_wait_all(
    timepoints: *const halvik_timepoint_t,
    count: usize,
    timeout_ns: u64,
) -> halvik_status_t {
    guard(|| points::<Fence>(timepoints, count, "timepoints")?.wait(timeout(timeout_ns)))
}

/// The same, until one of the semaphores has reached its value. They are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_wait_any(
    timepoints: *const halvik_timepoint_t,
    count: usize,
    timeout_ns: u64,
) -> halvik_status_t {
    guard(|| {
        // Of two values for one semaphore a fence keeps the greater, but the lesser ends this wait.
        let mut all: Vec<_> = points(timepoints, count, "timepoints")?;
        all.sort_unstable_by_key(|&(_, value)| value);
        let mut fence = Fence::new();
        for (semaphore, value) in &all {
            if fence.value_of(semaphore).is_none() {
                fence.insert(semaphore, *value);
            }
        }
        fence.wait_any(timeout(timeout_ns))
    })
}
