//! What a process holds, and time as it passes for one that may be paused. It needs Linux.

use std::time::{Duration, Instant};
use std::{fs, thread};

/// The bytes that a process has resident; 0 once it has ended.
pub fn resident(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok()).unwrap_or(0) << 10
}

fn entries(folder: &str) -> u64 {
    fs::read_dir(folder).unwrap_or_else(|cause| panic!("{folder}: {cause}")).count() as u64
}

/// This process's open files.
pub fn descriptors() -> u64 {
    entries("/proc/self/fd")
}

/// This process's threads, once those that end when they are idle have ended.
pub fn settled_threads() -> u64 {
    let is_passing = |task: fs::DirEntry| {
        let name = fs::read(task.path().join("comm")).unwrap_or_default();
        matches!(&name[..], b"" | b"halvik-host\n" | b"halvik-close\n")
    };
    wait_until(|| !fs::read_dir("/proc/self/task").expect("/proc").flatten().any(is_passing));
    entries("/proc/self/task")
}

/// Looks until something is so. It never gives up: a hang is for a watchdog to report.
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    while !is_so() {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Sleeps briefly, and gives the time that has passed, less any for which the process was stopped.
pub fn tick() -> Duration {
    const TICK: Duration = Duration::from_millis(20);
    let began = Instant::now();
    thread::sleep(TICK);
    began.elapsed().min(TICK * 10)
}
