//! Work that is queued faster than it runs is bounded, and the wait for that never deadlocks.

use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake};
use std::thread;
use std::time::Duration;

use halvik::hal::{Fence, Queue, Semaphore, Timeout};
use halvik::{Device, Result};
use halvik_soak::work::point;

use crate::child::on_each_device;
use crate::open;

/// More operations than a backlog holds.
const MANY: u64 = 3_000;

/// Queues a chain on `steps`, and gives the most that the device was ever behind.
fn chain(steps: &Semaphore, count: u64, each: impl Fn(&Fence, &Fence) -> Result<()>) -> u64 {
    let lag = |step: u64| {
        each(&steps.at(step), &steps.at(step + 1)).unwrap();
        step + 1 - steps.query().unwrap()
    };
    (1..=count).map(lag).max().unwrap()
}

fn barriers(queue: &Queue, steps: &Semaphore, count: u64) {
    chain(steps, count, |wait, done| queue.barrier(wait, done));
}

/// Runs `each` for a chain in which every 256th operation is slow, and gives the longest lag.
fn lag_of(device: &Device, count: u64, each: impl Fn(&Fence, &Fence) -> Result<()>) -> u64 {
    let (queue, steps) = (device.queue(), Semaphore::new(1));
    let lag = chain(&steps, count, |wait, done| match done.value_of(&steps).unwrap() % 256 {
        2 => queue.host_call(wait, done, || {
            thread::sleep(Duration::from_millis(20));
            Ok(())
        }),
        _ => each(wait, done),
    });
    steps.wait(count + 1, Timeout::Never).map(|()| lag).unwrap()
}

#[test]
fn a_device_is_never_far_behind() {
    // On a machine that stands still for a moment, a backlog is excused about 8,000 operations.
    const COUNT: u64 = 16_000;
    on_each_device(|uri| {
        let device = open(uri);
        let (queue, buffer) = (device.queue(), device.allocator().allocate(<_>::default(), 4));
        let buffer = buffer.unwrap();
        let lag = lag_of(&device, COUNT, |wait, done| {
            // Each is held at first, so that it joins the backlog only after it was queued.
            let gate = point();
            let wait = &Fence::join([wait, &gate]);
            match done.iter().next().unwrap().1 % 4 {
                0 => queue.barrier(wait, done),
                1 => queue.alloca(wait, done, <_>::default(), 64).map(drop),
                2 => queue.dealloca(wait, done, &buffer),
                _ => queue.fill(wait, done, &buffer, &[1]),
            }?;
            gate.signal()
        });
        assert!(lag < 10_000, "{lag}");
    });
}

#[test]
fn fewer_operations_are_queued_when_each_holds_much_memory() {
    on_each_device(|uri| {
        let device = open(uri);
        let lag = lag_of(&device, 100, |wait, done| {
            let buffer = device.allocator().allocate(<_>::default(), 16 << 20)?;
            device.queue().fill(wait, done, buffer.range(0, 4), &[1])
        });
        assert!(lag < 50, "{lag}");
    });
}

#[test]
fn any_amount_of_work_can_wait_for_the_callers_own_signal() {
    on_each_device(|uri| {
        let (queue, other) = (open(uri).queue(), open("local-sync").queue());
        let run = |hold: &dyn Fn(&Fence), release: &dyn Fn()| {
            let steps = Semaphore::new(0);
            hold(&steps.at(1));
            barriers(&queue, &steps, MANY);
            release();
            steps.wait(MANY + 1, Timeout::Never).unwrap();
        };

        let gate = point();
        run(&|first| queue.barrier(&gate, first).unwrap(), &|| gate.signal().unwrap());
        for holder in [&queue, &other] {
            let gate = point();
            let waits = |first: &Fence| {
                let gate = gate.clone();
                holder.host_call(&Fence::new(), first, move || gate.wait(Timeout::Never)).unwrap();
            };
            run(&waits, &|| gate.signal().unwrap());
        }
        // The host can't see what this call is waiting for.
        let sender = Mutex::new(None);
        let receives = |first: &Fence| {
            let (new, receiver) = mpsc::channel::<()>();
            *sender.lock().unwrap() = Some(new);
            queue.host_call(&Fence::new(), first, move || receiver.recv().or(Ok(()))).unwrap();
        };
        run(&receives, &|| drop(sender.lock().unwrap().take()));
    });
}

#[test]
fn a_host_call_or_a_waker_can_queue_any_amount_behind_itself() {
    struct Queues(Queue, Semaphore);
    impl Wake for Queues {
        fn wake(self: Arc<Self>) {
            self.0.barrier(&Fence::new(), &self.1.at(1)).unwrap();
            barriers(&self.0, &self.1, MANY);
        }
    }

    on_each_device(|uri| {
        let (queue, steps) = (open(uri).queue(), Semaphore::new(0));
        let (inner, behind) = (queue.clone(), steps.clone());
        let call = move || {
            barriers(&inner, &behind, MANY);
            Ok(())
        };
        queue.host_call(&Fence::new(), &steps.at(1), call).unwrap();
        steps.wait(MANY + 1, Timeout::Never).unwrap();

        let (gate, filled, steps) = (point(), point(), Semaphore::new(0));
        let buffer = queue.device().allocator().allocate(<_>::default(), 1 << 20).unwrap();
        queue.fill(&gate, &filled, &buffer, &[1]).unwrap();
        let waker = Arc::new(Queues(queue.clone(), steps.clone())).into();
        let mut future = filled.into_future();
        assert!(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)).is_pending());
        gate.signal().unwrap();
        steps.wait(MANY + 1, Timeout::Never).unwrap();
    });
}
