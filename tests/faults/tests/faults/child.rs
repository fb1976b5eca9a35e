//! Runs a test in other processes, under a time limit and a memory cap.

use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use halvik_soak::process::{resident, tick};
use halvik_soak::{DEVICES, Files};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const MEMORY_CAP: u64 = 2 << 30;
/// The variable that makes a process a child, and holds its device.
const VARIABLE: &str = "HALVIK_FAULTS_DEVICE";

/// Only the parent compiles.
pub static FILES: LazyLock<Files> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults");
    if env::var_os(VARIABLE).is_some() {
        return Files(folder);
    }
    fs::create_dir_all(&folder).unwrap();
    Files::make(&folder).unwrap()
});

/// Runs the calling test again in a child for each device.
pub fn on_each_device(test: impl FnOnce(&str)) {
    on_devices(&DEVICES, test);
}

pub fn on_devices(devices: &[&str], test: impl FnOnce(&str)) {
    if let Ok(uri) = env::var(VARIABLE) {
        return test(&uri);
    }
    LazyLock::force(&FILES);
    for uri in devices {
        let mut log = tempfile::tempfile().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
        #[expect(clippy::zombie_processes, reason = "`supervise` waits for it")]
        let child = command.env(VARIABLE, uri).spawn().unwrap();
        let (outcome, mut text) = (supervise(child.id(), TIME_LIMIT), String::new());
        log.rewind().and_then(|()| log.read_to_string(&mut text)).unwrap();
        print!("{text}");
        assert!(text.contains("running 1 test"));
        assert!(outcome.is_ok_and(|status| status.success()), "on {uri}: {outcome:?}");
    }
}

/// Runs `work` as the main thread of a forked child, which then exits. Only for a test's own child,
/// in which no other test runs.
pub fn in_a_fork(work: impl FnOnce()) -> ExitStatus {
    // SAFETY: the test's other threads are the runtime's, which must allow for this.
    match unsafe { libc::fork() } {
        -1 => panic!("can't fork"),
        0 => process::exit(catch_unwind(AssertUnwindSafe(work)).is_err().into()),
        child => supervise(child as u32, TIME_LIMIT / 5).unwrap(),
    }
}

/// Waits for a child of this process, and ends it if it passes a limit.
fn supervise(child: u32, limit: Duration) -> Result<ExitStatus, &'static str> {
    let wait = |options| {
        let mut status = 0;
        // SAFETY: it only writes `status`.
        let ended = unsafe { libc::waitpid(child as i32, &mut status, options) };
        (ended > 0).then(|| ExitStatus::from_raw(status))
    };
    let mut time = Duration::ZERO;
    let excess = loop {
        time += tick();
        match wait(libc::WNOHANG) {
            Some(status) => return Ok(status),
            None if time > limit => break "it hung",
            None if resident(child) > MEMORY_CAP => break "it took too much memory",
            None => {}
        }
    };
    // SAFETY: the child hasn't been waited for, so the id is still its own.
    unsafe { libc::kill(child as i32, libc::SIGKILL) };
    wait(0);
    Err(excess)
}

/// Sets one of this process's soft limits.
pub fn limit(resource: impl TryInto<u32>, value: u64) {
    let resource = resource.try_into().ok().unwrap() as _;
    let mut limits = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both only touch `limits`.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limits), 0);
        limits.rlim_cur = limits.rlim_max.min(value as _);
        assert_eq!(libc::setrlimit(resource, &limits), 0);
    }
}
