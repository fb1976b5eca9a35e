//! The scenarios. Besides what each asserts, every thread must end, so a device can't leak either.

mod memory;
mod queue;
mod semaphores;
mod tasks;

use std::model::pick;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use halvik_hal::{Buffer, BufferParams, Code, Device, Driver, Error, Fence, Result};
use halvik_hal::{Semaphore, Timeout};

use crate::device::CpuDriver;
use crate::in_order::InOrder;

type Check = (&'static str, fn());

pub(crate) fn all() -> impl Iterator<Item = Check> {
    [semaphores::CHECKS, queue::CHECKS, memory::CHECKS, tasks::CHECKS].concat().into_iter()
}

fn open(driver: &str, options: &[(String, String)]) -> Device {
    static DRIVERS: LazyLock<Vec<Driver>> = LazyLock::new(|| {
        let plugin = halvik_driver_api::plugin!(CpuDriver::Task, CpuDriver::Sync, InOrder);
        Driver::from_plugin(plugin).unwrap()
    });
    DRIVERS.iter().find(|it| it.name() == driver).unwrap().open(0, options).unwrap()
}

/// One that runs work inside `submit`, or one that queues it in order.
fn any_device() -> Device {
    open(["local-sync", "in-order", "in-order"][pick(3)], &[])
}

fn bytes(device: &Device, contents: &[u8]) -> Buffer {
    device.allocator().allocate_with(BufferParams::default(), contents).unwrap()
}

fn now() -> Fence {
    Fence::new()
}

fn point() -> Fence {
    Semaphore::new(0).at(1)
}

fn wait(fence: &Fence) -> Result<()> {
    fence.wait(Timeout::Never)
}

fn cause(message: &str) -> Error {
    Error::new(Code::Aborted, message)
}

pub(crate) fn twice<T: Clone>(value: T) -> (T, T) {
    (value.clone(), value)
}

/// Runs each action on a thread of its own, and waits for all.
fn race<const N: usize>(actions: [&(dyn Fn() + Sync); N]) {
    thread::scope(|scope| actions.into_iter().for_each(|action| drop(scope.spawn(action))));
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Waits as an executor does, so this thread never helps a device. Its first waker is replaced.
fn awaited(fence: &Fence) -> Result<()> {
    let mut future = fence.into_future();
    let mut poll = |waker: &_| Pin::new(&mut future).poll(&mut Context::from_waker(waker));
    let waker = Arc::new(Unpark(thread::current())).into();
    let mut state = poll(std::task::Waker::noop());
    if state.is_pending() {
        state = poll(&waker);
    }
    loop {
        match state {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
        state = poll(&waker);
    }
}
