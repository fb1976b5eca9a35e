//! What the host does for a device that a forked child inherits. This is a test of its own, and no
//! case of the suite, since a GPU's libraries can't be used after a fork.

#![cfg(unix)]

use halvik_hal::{Driver, Fence, Semaphore, Timeout};

#[test]
fn a_child_runs_host_calls_and_drops_the_device_without_its_parents_threads() {
    let drivers = Driver::from_plugin(halvik_driver_cpu::PLUGIN).unwrap();
    let driver = drivers.iter().find(|it| it.name() == "local-sync").unwrap();
    let (queue, steps) = (driver.open(0, &[]).unwrap().queue(), Semaphore::new(0));

    // At the fork, one host thread is in a call and another is idle.
    let inner = steps.clone();
    let blocks = move || inner.signal(1).and(inner.wait(3, Timeout::Never));
    queue.host_call(&Fence::new(), &steps.at(4), blocks).unwrap();
    queue.host_call(&steps.at(1), &steps.at(2), || Ok(())).unwrap();
    steps.wait(2, Timeout::Never).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));

    // SAFETY: the other threads are parked, so they hold no lock; the child never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: a hang ends with a signal, which the parent sees.
        unsafe { libc::alarm(20) };
        let done = Semaphore::new(0).at(1);
        let ran = queue.host_call(&Fence::new(), &done, || Ok(())).and(done.wait(Timeout::Never));
        let inherited =
            steps.wait(4, Timeout::Never).is_err_and(|it| it.message().contains("fork"));
        drop(queue);
        // SAFETY: it ends the child, without running the test harness again.
        unsafe { libc::_exit((ran.is_err() || !inherited).into()) }
    }
    steps.signal(3).unwrap();
    let mut status = -1;
    // SAFETY: the child is this test's own.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0);
}
