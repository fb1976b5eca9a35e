//! What the example's "accelerator" offers every library in the process: memory that has addresses,
//! and streams that can wait for each other. A real driver gets both from its device's own API.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;

use halvik_driver_api::{Host, Result, error};

static EXPORTED: Mutex<BTreeMap<u64, Weak<Memory>>> = Mutex::new(BTreeMap::new());
static STREAMS: Mutex<BTreeMap<u64, Sender<Job>>> = Mutex::new(BTreeMap::new());

type Job = Box<dyn FnOnce() + Send>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An allocation. Each buffer over it holds it, so it outlives any library's work.
pub struct Memory {
    address: u64,
    bytes: Mutex<Vec<u8>>,
}

impl Memory {
    pub fn new(bytes: Vec<u8>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 32);
        let room = (bytes.len() as u64 + 1).next_multiple_of(256);
        Arc::new(Self { address: NEXT.fetch_add(room, Ordering::Relaxed), bytes: bytes.into() })
    }

    pub fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        lock(&self.bytes)
    }

    pub fn export(self: &Arc<Self>) -> u64 {
        let mut exported = lock(&EXPORTED);
        exported.retain(|_, it| it.strong_count() > 0);
        exported.insert(self.address, Arc::downgrade(self));
        self.address
    }

    /// The allocation that has `size` bytes at `address`, and their offset in it.
    pub fn find(address: u64, size: u64) -> Result<(Arc<Self>, u64)> {
        let below = lock(&EXPORTED).range(..=address).next_back().and_then(|it| it.1.upgrade());
        let found = below.map(|it| (it.clone(), address - it.address));
        found
            .filter(|(it, offset)| offset + size <= it.bytes().len() as u64)
            .ok_or_else(|| error!(InvalidArgument, "there are no {size} bytes at {address:#x}"))
    }
}

/// A thread that runs jobs in order.
pub struct Stream {
    pub handle: u64,
    thread: Option<JoinHandle<()>>,
}

impl Stream {
    pub fn start(host: Host) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (handle, (sender, jobs)) = (NEXT.fetch_add(1, Ordering::Relaxed), channel::<Job>());
        let thread = std::thread::Builder::new().spawn(move || {
            // The guard turns a panic into a lost device, which is all that there is to report.
            let _ = host.guard(|| jobs.into_iter().for_each(|job| job()));
        })?;
        lock(&STREAMS).insert(handle, sender);
        Ok(Self { handle, thread: Some(thread) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&STREAMS).remove(&self.handle);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// If the stream's thread has died, the job is dropped.
pub fn enqueue(stream: u64, job: impl FnOnce() + Send + 'static) -> Result<()> {
    let sender = lock(&STREAMS).get(&stream).cloned();
    let sender = sender.ok_or_else(|| error!(InvalidArgument, "there is no stream {stream}"))?;
    sender.send(Box::new(job)).map_err(|_| error!(Unavailable, "stream {stream} has ended"))
}

/// Has later jobs of `second` start after those that `first` has now.
pub fn order(first: u64, second: u64) -> Result<()> {
    let (reached, wait) = channel::<()>();
    enqueue(first, move || drop(reached))?;
    enqueue(second, move || _ = wait.recv())
}
