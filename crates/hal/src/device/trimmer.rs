//! The thread that gives a pool's unused memory back to the system, even if the process is idle.
//!
//! It starts when the pool holds enough to matter, and ends when it no longer does.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use halvik_base::fork::{self, Lazy, PerProcess};
use halvik_driver_api::Features;

use super::Pool;
use crate::worklist;

/// A buffer is freed when it has been unused for two whole ticks. Beside so long a pause between
/// calls, making it again costs little.
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Trimmer {
    thread: PerProcess<Option<JoinHandle<()>>>,
    has_started: AtomicBool,
}

impl Trimmer {
    /// `time` is the present one, by the pool's clock.
    pub(super) fn start(&self, pool: &Arc<Pool>, time: u64) -> io::Result<()> {
        let on_host = pool.device.features.contains(Features::HOST_MEMORY);
        if !on_host && !self.has_started.swap(true, Ordering::Relaxed) {
            stop_at_exit();
        }
        let mut thread = self.thread.lock();
        join(thread.take());
        if !pool.is_closed() {
            let pool = pool.clone();
            let builder = thread::Builder::new().name("halvik-trim".into());
            *thread = Some(builder.spawn(fork::thread_body(move || run(&pool, time)))?);
        }
        Ok(())
    }

    /// Waits for the thread of a pool that has been closed.
    pub(super) fn join(&self) {
        let thread = self.thread.lock().take();
        join(thread);
    }
}

fn join(thread: Option<JoinHandle<()>>) {
    if let Some(thread) = thread {
        thread.thread().unpark();
        // The panic hook has reported a panic.
        let _ = thread.join();
    }
}

fn run(pool: &Pool, time: u64) {
    worklist::mark_host_thread();
    let (mut stale, mut recent) = (0, time);
    loop {
        let tick = Instant::now() + TICK;
        while Instant::now() < tick {
            if pool.is_closed() {
                return;
            }
            thread::park_timeout(tick.saturating_duration_since(Instant::now()));
        }
        let Some(_sweep) = Sweep::begin() else { return };
        let Some(now) = pool.sweep(stale) else { return };
        (stale, recent) = (recent, now);
    }
}

/// Has `malloc` give its free pages back. glibc's keeps all that lie below a block in use.
pub(super) fn trim_heap() {
    // SAFETY: it touches no block that is in use.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

#[derive(Default)]
struct Sweeps {
    under_way: usize,
    is_exiting: bool,
}

static SWEEPS: Lazy<PerProcess<Sweeps>> = Lazy::new(PerProcess::default);

/// Keeps `exit` from taking a GPU's driver apart while a trimmer is inside it.
struct Sweep;

impl Sweep {
    fn begin() -> Option<Self> {
        let mut sweeps = SWEEPS.lock();
        sweeps.under_way += usize::from(!sweeps.is_exiting);
        if sweeps.is_exiting { None } else { Some(Self) }
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        SWEEPS.lock().under_way -= 1;
    }
}

/// Exit handlers run last first, so this one comes before those of a driver that is open. Windows
/// ends the other threads before it runs any.
fn stop_at_exit() {
    #[cfg(unix)]
    {
        extern "C" fn stop() {
            // A sweep may be behind a kernel that never ends.
            let deadline = Instant::now() + Duration::from_secs(10);
            SWEEPS.lock().is_exiting = true;
            while SWEEPS.lock().under_way > 0 && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
        }
        // SAFETY: the handler is in this library, whose handlers run if it is unloaded.
        unsafe { libc::atexit(stop) };
    }
}
