//! A device like a GPU: memory that the host can't reach, and a thread that runs submissions in
//! order. It panics if the host frees what it uses, or closes it with buffers left.
//!
//! The queries `("model", "lose")` and `("model", "fail")` lose it, and fail its next submission.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};

use halvik_driver_api::{
    Command, Device, DeviceInfo, DeviceKind, DeviceListing, Driver, Features, Host, OpenRequest,
    Range, Result, Submission, ensure, error,
};

pub(crate) struct InOrder;

impl Driver for InOrder {
    type Device = Gpu;

    fn name(&self) -> &str {
        "in-order"
    }

    fn description(&self) -> &str {
        "A device like a GPU"
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        Ok(vec![DeviceListing::new("in order", DeviceKind::SoftwareGpu)])
    }

    fn open(&self, request: &OpenRequest) -> Result<Gpu> {
        let (shared, served) = crate::checks::twice(Arc::<Shared>::default());
        let thread = Some(thread::spawn(move || served.serve()));
        Ok(Gpu { shared, thread, host: request.host.clone(), buffers: Arc::default() })
    }
}

pub(crate) struct Gpu {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    host: Host,
    buffers: Arc<()>,
}

/// A submission, with a claim on the bytes of each buffer that it uses.
type Job = (Submission<Gpu>, Vec<Bytes>);
type Bytes = Arc<halvik_base::fork::Mutex<Vec<u8>>>;

#[derive(Default)]
struct Shared {
    /// `None` ends the thread.
    jobs: Mutex<VecDeque<Option<Job>>>,
    wake: Condvar,
    fails_next: AtomicBool,
}

pub(crate) struct Buffer {
    bytes: Bytes,
    _counted: Arc<()>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        assert_eq!(Arc::strong_count(&self.bytes), 1, "a buffer was freed while work used it");
    }
}

impl Shared {
    fn push(&self, job: Option<Job>) {
        self.jobs.lock().unwrap().push_back(job);
        self.wake.notify_one();
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = self.wake.wait_while(self.jobs.lock().unwrap(), |it| it.is_empty()).unwrap();
        jobs.pop_front().flatten()
    }

    fn serve(&self) {
        while let Some((submission, claims)) = self.next() {
            let outcome = self.run(&submission);
            drop(claims);
            submission.complete(outcome);
        }
    }

    fn run(&self, submission: &Submission<Gpu>) -> Result<()> {
        ensure!(!self.fails_next.swap(false, Relaxed), Aborted, "the device gave up");
        let read = |range: Range<'_, Gpu>| range.buffer.bytes.lock()[range.span()].to_vec();
        let write = |range: Range<'_, Gpu>, bytes: &[u8]| {
            range.buffer.bytes.lock()[range.span()].copy_from_slice(bytes);
        };
        for command in submission.commands() {
            match command {
                Command::Fill { target, pattern } => {
                    write(target, &pattern.repeat(target.span().len() / pattern.len()));
                }
                Command::Upload { source, target } => write(target, source),
                Command::Download { source, target } => target.write(0, &read(source)),
                Command::Copy { source, target } => write(target, &read(source)),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Device for Gpu {
    type Buffer = Buffer;
    type Executable = ();

    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new("in order", DeviceKind::SoftwareGpu, 1 << 20);
        info.features = Features::IN_ORDER;
        info
    }

    fn allocate(&self, size: u64) -> Result<Buffer> {
        let bytes = Arc::new(halvik_base::fork::Mutex::new(vec![0; size as usize]));
        Ok(Buffer { bytes, _counted: self.buffers.clone() })
    }

    fn submit(&self, submission: Submission<Self>) {
        let ranges = submission.commands().flat_map(|command| match command {
            Command::Fill { target, .. } | Command::Upload { target, .. } => vec![target],
            Command::Download { source, .. } => vec![source],
            Command::Copy { source, target } => vec![source, target],
            _ => Vec::new(),
        });
        let claims = ranges.map(|range| range.buffer.bytes.clone()).collect();
        self.shared.push(Some((submission, claims)));
    }

    fn query(&self, _: &str, key: &str) -> Option<i64> {
        match key {
            "lose" => self.host.lose_device(error!(Aborted, "it was unplugged")),
            "fail" => self.shared.fails_next.store(true, Relaxed),
            _ => return None,
        }
        Some(1)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        assert_eq!(Arc::strong_count(&self.buffers), 1, "a device was closed before its buffers");
        self.shared.push(None);
        self.thread.take().into_iter().for_each(|thread| thread.join().unwrap());
    }
}
