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

/// The name of each of this process's threads; empty for one that is ending.
pub fn thread_names() -> Vec<String> {
    let name =
        |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).unwrap_or_default();
    let tasks = fs::read_dir("/proc/self/task").expect("/proc").flatten();
    tasks.map(|task| name(task).trim_end().to_owned()).collect()
}

/// This process's threads, once those that end when they are idle have ended. The pools' trimmers
/// take seconds to, and are left out.
pub fn settled_threads() -> u64 {
    let mut names = Vec::new();
    wait_until(|| {
        names = thread_names();
        !names.iter().any(|name| matches!(name.as_str(), "" | "halvik-host" | "halvik-close"))
    });
    names.iter().filter(|name| *name != "halvik-trim").count() as u64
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
