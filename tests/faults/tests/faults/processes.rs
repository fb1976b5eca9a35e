//! Forks and exits, with a device open.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{process, thread};

use fastrand::Rng;
use halvik::Result;
use halvik::hal::DeviceKind::SoftwareGpu;
use halvik::hal::{Buffer, Fence, Queue, Semaphore, Timeout};
use halvik_soak::work::{USES, point};
use halvik_soak::{DEVICES, Station};

use crate::child::{FILES, in_a_fork, on_devices, on_each_device};
use crate::{open, works};

/// Queues work that takes a while, and work that is blocked for good. The fence is the former's.
fn keep_busy(station: &Station) -> Fence {
    let (queue, steps) = (station.device.queue(), Semaphore::new(0));
    let buffer = station.device.allocator().allocate(<_>::default(), 16 << 20).unwrap();
    for step in 0..16 {
        queue.fill(&steps.at(step), &steps.at(step + 1), &buffer, &[1, 2]).unwrap();
    }
    queue.fill(&point(), &point(), &buffer, &[2]).unwrap();
    queue.flush().unwrap();
    steps.at(16)
}

#[test]
fn in_a_forked_child_a_new_device_works_and_an_old_one_works_or_says_why_not() {
    on_each_device(|uri| {
        let mut inherited = Some(Station::new(&open(uri), &FILES).unwrap());
        works(inherited.as_ref().unwrap());
        // Its threads come to rest, but those for host calls are still there.
        thread::sleep(Duration::from_millis(100));
        let status = in_a_fork(|| {
            let station = inherited.take().unwrap();
            for (name, workload) in USES {
                match workload([&station; 2], &mut Rng::with_seed(1)) {
                    Err(error) if uri == DEVICES[2] && error.message().contains("fork") => {}
                    outcome => outcome.expect(name),
                }
            }
            let is_hardware = uri == DEVICES[2] && station.device.info().kind != SoftwareGpu;
            drop(station);
            match halvik::drivers().open(uri) {
                Ok(device) => works(&Station::new(&device, &FILES).unwrap()),
                Err(error) => assert!(is_hardware && error.message().contains("forked"), "{error}"),
            }
        });
        assert!(status.success(), "{status}");
        works(&inherited.unwrap());
    });
}

#[test]
fn a_forked_child_does_not_wait_for_work_that_its_parent_was_running() {
    on_each_device(|uri| {
        let (station, [started, release, done]) =
            (Station::new(&open(uri), &FILES).unwrap(), [point(), point(), point()]);
        let (queue, called, began, released) =
            (station.device.queue(), point(), started.clone(), release.clone());
        let call = move || began.signal().and_then(|()| released.wait(Timeout::Never));
        queue.host_call(&Fence::new(), &called, call).unwrap();
        queue.barrier(&called, &done).unwrap();
        started.wait(Timeout::Never).unwrap();
        thread::sleep(Duration::from_millis(100));
        let status = in_a_fork(|| {
            assert!(done.wait(Timeout::Never).unwrap_err().message().contains("fork"));
        });
        assert!(status.success(), "{status}");
        release.signal().and_then(|()| done.wait(Timeout::Never)).unwrap();
    });
}

/// Takes every lock of a device and of `steps`, and starts threads.
fn churn(queue: &Queue, steps: &Semaphore, step: u64, buffer: &Buffer) -> Result<()> {
    let [allocated, filled, called] = [point(), point(), point()];
    let transient = queue.alloca(&steps.at(step), &allocated, <_>::default(), buffer.len())?;
    queue.fill(&allocated, &filled, &transient, &[step as u8])?;
    queue.host_call(&filled, &called, || Ok(()))?;
    queue.copy(&called, &steps.at(step + 1), &transient, buffer)?;
    steps.wait(step + 1, Timeout::Never)?;
    let mut byte = [0];
    buffer.read(buffer.len() - 1, &mut byte)?;
    assert_eq!(byte, [step as u8]);
    Ok(())
}

#[test]
fn no_child_hangs_whatever_its_parents_threads_were_doing() {
    on_devices(&DEVICES[..2], |uri| {
        let (shared, stop) = (open(uri).queue(), AtomicBool::new(false));
        let timelines = [(); 3].map(|()| Semaphore::new(0));
        let buffer = |queue: &Queue| queue.device().allocator().allocate(<_>::default(), 256 << 10);
        let once = |queue: &Queue| churn(queue, &Semaphore::new(0), 0, &buffer(queue)?);
        let child = || {
            once(&open(uri).queue()).unwrap();
            once(&shared).unwrap();
            for steps in &timelines {
                let used = |step| churn(&shared, steps, step, &buffer(&shared)?);
                if let Err(error) = steps.query().and_then(used) {
                    assert!(error.message().contains("fork"), "{error}");
                }
            }
        };
        thread::scope(|scope| {
            // A fork doesn't wait for the test's own threads to have started, so this does.
            let started = Semaphore::new(0);
            for (index, steps) in (1..).zip(&timelines) {
                let (shared, stop, signal) = (&shared, &stop, started.clone());
                scope.spawn(move || {
                    signal.signal(index).unwrap();
                    for step in (0..).take_while(|_| !stop.load(Relaxed)) {
                        churn(shared, steps, step, &buffer(shared).unwrap()).unwrap();
                        if index == 1 {
                            once(&open(uri).queue()).unwrap();
                        }
                    }
                });
                started.wait(index, Timeout::Never).unwrap();
            }
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                (0..150).map(|_| in_a_fork(child)).find(|status| !status.success())
            }));
            stop.store(true, Relaxed);
            assert_eq!(failed.unwrap(), None);
        });
    });
}

#[test]
fn work_that_is_held_at_a_fork_runs_only_in_the_parent() {
    on_each_device(|uri| {
        let (queue, gate, done) = (open(uri).queue(), point(), point());
        let parent = process::id();
        let call = move || {
            assert_eq!(process::id(), parent);
            Ok(())
        };
        queue.host_call(&gate, &done, call).unwrap();
        let status = in_a_fork(|| {
            gate.signal().unwrap();
            assert!(done.wait(Timeout::Never).unwrap_err().message().contains("fork"));
        });
        assert!(status.success(), "{status}");
        gate.signal().and_then(|()| done.wait(Timeout::Never)).unwrap();
    });
}

#[test]
fn the_process_can_end_with_work_running_and_blocked() {
    on_each_device(|uri| {
        let status = in_a_fork(|| {
            let station = Station::new(&open(uri), &FILES).unwrap();
            keep_busy(&station);
            let never = || point().wait(Timeout::Never);
            station.device.queue().host_call(&Fence::new(), &point(), never).unwrap();
            process::exit(7)
        });
        assert_eq!(status.code(), Some(7), "{status}");
    });
}

#[test]
fn dropping_a_context_and_its_device_drains_running_work() {
    on_each_device(|uri| {
        let running = keep_busy(&Station::new(&open(uri), &FILES).unwrap());
        assert!(running.is_reached().unwrap());
    });
}
