//! What `local-task` does to its process: threads, page protections and `fork`. It looks at the
//! whole process, so it is one test in a program of its own.
#![cfg(target_os = "linux")]

mod support;

use std::fs;
use std::time::Duration;

use support::compile::compile;
use support::{buffer, eventually, kernel, open, run, start, words};

/// The scheduler's state and context switch counts for each worker.
fn workers() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses = tasks.filter_map(|it| fs::read_to_string(it.ok()?.path().join("status")).ok());
    let is_wanted = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
    let workers = statuses.filter(|status| status.starts_with("Name:\thalvik-cpu-"));
    workers.map(|status| status.lines().filter(is_wanted).collect()).collect()
}

/// The permissions of the mappings that aren't of a file.
fn anonymous_mappings() -> Vec<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let fields = maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    fields.filter(|fields| fields.len() == 5).map(|fields| fields[1].to_owned()).collect()
}

#[test]
fn the_pool_is_a_good_guest() {
    let elf = compile("pool", None);
    let device = open("local-task?workers=4");
    let executable_mappings = || anonymous_mappings().into_iter().filter(|it| it.contains('x'));
    let meet = kernel(&device, &elf, "meet");
    assert!(executable_mappings().eq(["r-xp"]), "code is executable, and not writable");
    assert!(workers().is_empty(), "workers start when they are needed");

    let arrived = buffer(&device, &[0]);
    let done = start(&device, &meet, [4, 1, 1], 4, [&arrived, &arrived]);
    eventually("the workers have met", || done.is_reached().unwrap());
    assert_eq!(workers().len(), 4);
    eventually("the workers sleep, and stay asleep", || {
        let before = workers();
        std::thread::sleep(Duration::from_millis(200));
        before.iter().all(|worker| worker.contains("sleeping")) && workers() == before
    });

    // SAFETY: the other threads are asleep, so they hold no lock.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it only sets a timer, which ends a child that hangs.
        unsafe { libc::alarm(60) };
        let result = run(&device, &meet, [4, 1, 1], 8, [&arrived, &arrived]);
        let worked = result.is_ok() && words(&arrived) == [8];
        drop((done, meet, arrived, device));
        // SAFETY: it ends the child before it can return to the test harness.
        unsafe { libc::_exit(i32::from(!worked)) };
    }
    let mut status = -1;
    // SAFETY: it writes one integer.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0, "an inherited device works on all its threads, and closes");

    drop((done, meet, arrived, device));
    eventually("the joined workers have left the process", || workers().is_empty());
    assert_eq!(executable_mappings().count(), 0);
}
