//! The task pool of `local-task`.

use std::time::Duration;

use halvik_hal::{CommandBuffer, CommandBufferMode, ExecutableSource, Kernel};

use super::*;

/// The nanoseconds of a workgroup that is run in place, shared, and kept from a helper.
const LENGTHS: [u32; 3] = [500, 20_000, 3_000_000];
const NONE_FAILS: u32 = u32::MAX;

/// A device with one, two or three slots.
struct Pool {
    device: Device,
    kernel: Kernel,
}

/// A submission of dispatches with barriers between them.
struct Job {
    counts: Buffer,
    stages: u8,
    done: Fence,
}

impl Pool {
    fn new() -> Self {
        let device = open("local-task", &[("workers".into(), (1 + pick(3)).to_string())]);
        let executable = device.load_executable(&ExecutableSource::new("model", &[])).unwrap();
        Self { kernel: executable.kernel_at(0).unwrap(), device }
    }

    fn submit(&self, after: &Fence, failing: u32) -> Job {
        let (workgroups, stages, done) = (1 + pick(4), 1 + pick(3) as u8, point());
        let counts = bytes(&self.device, &vec![0; workgroups]);
        let mut commands = CommandBuffer::new(&self.device, CommandBufferMode::OneShot, 0);
        commands.begin().unwrap();
        for _ in 0..stages {
            let (grid, constants) = ([workgroups as u32, 1, 1], [LENGTHS[pick(3)], failing]);
            commands.dispatch(&self.kernel, grid, &constants, &[(&counts).into()]).unwrap();
            commands.barrier().unwrap();
        }
        commands.end().unwrap();
        self.device.queue().execute(after, &done, &commands, &[]).unwrap();
        Job { counts, stages, done }
    }

    fn start(&self) -> Job {
        self.submit(&now(), NONE_FAILS)
    }
}

impl Job {
    /// Waits by helping, by not helping, or by helping for a while.
    fn finish(&self) {
        match pick(3) {
            0 => wait(&self.done),
            1 => awaited(&self.done),
            _ => self.done.wait(Duration::from_micros(30)).or_else(|_| awaited(&self.done)),
        }
        .unwrap();
        self.check();
    }

    fn check(&self) {
        assert_eq!(self.counts.to_vec().unwrap(), vec![self.stages; self.counts.len() as usize]);
    }
}

/// A waker that runs a job on the pool, and waits for it.
struct Reenter(Arc<Pool>, Fence);

impl Wake for Reenter {
    fn wake(self: Arc<Self>) {
        let job = self.0.start();
        wait(&job.done).map(|()| job.check()).and_then(|()| self.1.signal()).unwrap();
    }
}

pub(super) const CHECKS: &[Check] = &[
    ("tasks: jobs in a row run each workgroup once, as workers come and go", || {
        let pool = Pool::new();
        (0..3).for_each(|_| pool.start().finish());
    }),
    ("tasks: a job that comes as the only busy worker stands up is still run", || {
        let Pool { device, kernel } = Pool::new();
        let (counts, constants) = (bytes(&device, &[0]), [LENGTHS[1], NONE_FAILS]);
        for _ in 0..8 {
            let (done, bindings) = (point(), [(&counts).into()]);
            device.queue().dispatch(&now(), &done, &kernel, [1; 3], &constants, &bindings).unwrap();
            awaited(&done).unwrap();
        }
        assert_eq!(counts.to_vec().unwrap(), [8]);
    }),
    ("tasks: threads submit and wait at once", || {
        let pool = Pool::new();
        race([&|| pool.start().finish(), &|| pool.start().finish()]);
    }),
    ("tasks: a job that a helper leaves behind is run by a worker", || {
        let pool = Pool::new();
        let (first, other) = (pool.start(), pool.start());
        let released = pool.submit(&first.done, NONE_FAILS);
        wait(&first.done).unwrap();
        for job in [other, released] {
            awaited(&job.done).map(|()| job.check()).unwrap();
        }
    }),
    ("tasks: a kernel's error fails its own job and no other", || {
        let pool = Pool::new();
        let fails = || {
            let error = wait(&pool.submit(&now(), 0).done).unwrap_err();
            assert!(error.message().contains("the kernel gave up"), "{error}");
            pool.start().finish();
        };
        race([&fails, &|| pool.start().finish()]);
    }),
    ("tasks: dropping the device finishes its jobs, and ends its workers", || {
        let pool = Pool::new();
        let first = pool.start();
        let second = pool.submit(&first.done, NONE_FAILS);
        drop(pool);
        assert!(second.done.is_reached().unwrap());
        second.check();
    }),
    ("tasks: a waker on a thread with a slot can run a job and wait for it", || {
        let (pool, gate, done) = (Arc::new(Pool::new()), point(), point());
        let mut future = pool.submit(&gate, NONE_FAILS).done.into_future();
        let waker = Arc::new(Reenter(pool, done.clone())).into();
        assert!(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_pending());
        gate.signal().and_then(|()| wait(&done)).unwrap();
    }),
];
