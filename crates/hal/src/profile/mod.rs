//! Records when a device's operations and dispatches ran.

mod trace;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use halvik_base::fork::Mutex;
use halvik_base::{Error, Replacement, Result, ensure, error};

use crate::affinity::QueueAffinity;

use trace::{Event, Track};
pub use trace::{KernelTime, Profile};

/// What a profile records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileMode {
    /// Each queue operation, from its release to its end, by the host's clock.
    Queue,
    /// That, and each dispatch by the device's clock, on a device with
    /// [`Features::TIMESTAMPS`](crate::Features::TIMESTAMPS).
    Dispatch,
}

/// A queue operation that has just ended.
pub(crate) struct Span {
    pub(crate) name: &'static str,
    pub(crate) affinity: QueueAffinity,
    pub(crate) started: Instant,
    pub(crate) failed: bool,
}

struct Session {
    began: Instant,
    path: Option<PathBuf>,
    profile: Profile,
}

impl Session {
    fn write(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let write = |new: Replacement| {
            new.file().write_all(self.profile.to_json().as_bytes()).and_then(|()| new.commit())
        };
        Replacement::new(path).and_then(write).map_err(|cause| unwritable(path, cause))
    }
}

#[derive(Default)]
pub(crate) struct Profiler {
    /// Copies of the session's state that cost nothing to read.
    recording: AtomicBool,
    timing_dispatches: AtomicBool,
    session: Mutex<Option<Session>>,
}

impl Profiler {
    pub(crate) fn is_recording(&self) -> bool {
        self.recording.load(Ordering::Relaxed)
    }

    pub(crate) fn times_dispatches(&self) -> bool {
        self.timing_dispatches.load(Ordering::Relaxed)
    }

    pub(crate) fn begin(&self, mode: ProfileMode, path: Option<&Path>, name: String) -> Result<()> {
        let mut slot = self.session.lock();
        ensure!(slot.is_none(), FailedPrecondition, "the device is being profiled already");
        if let Some(path) = path {
            // A bad path is better found before the work than after it.
            Replacement::new(path).map_err(|cause| unwritable(path, cause))?;
        }
        let profile = Profile { device: name, events: Vec::new(), dropped: 0 };
        *slot = Some(Session { began: Instant::now(), path: path.map(Path::to_owned), profile });
        self.timing_dispatches.store(mode == ProfileMode::Dispatch, Ordering::Relaxed);
        self.recording.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.session.lock().as_ref().ok_or_else(not_begun)?.write()
    }

    pub(crate) fn end(&self) -> Result<Profile> {
        let mut slot = self.session.lock();
        let session = slot.take().ok_or_else(not_begun)?;
        self.recording.store(false, Ordering::Relaxed);
        self.timing_dispatches.store(false, Ordering::Relaxed);
        session.write().map(|()| session.profile)
    }

    /// `timestamps` are the start and end of each of its commands, if those were timed. `names`
    /// gives the kernel and the debug group of a command that is a dispatch.
    pub(crate) fn record<'a>(
        &self,
        span: Span,
        timestamps: &[[u64; 2]],
        names: impl Fn(usize) -> Option<(&'a str, Option<&'a str>)>,
    ) {
        let mut slot = self.session.lock();
        let Some(Session { began, profile, .. }) = slot.as_mut() else { return };
        let (start, end) = (span.started.saturating_duration_since(*began), began.elapsed());
        let track = Track::Queue { affinity: span.affinity, failed: span.failed };
        profile.push(Event { name: span.name.to_owned(), start, end, track });

        // The device's clock has an origin of its own: its last dispatch is taken to end now.
        let last = timestamps.iter().map(|times| times[1]).max().unwrap_or(0);
        let on_host_clock = |time: u64| end.saturating_sub(Duration::from_nanos(last - time));
        for (index, &[from, to]) in timestamps.iter().enumerate() {
            if let Some((name, group)) = names(index).filter(|_| to != 0 && from <= to) {
                let start = on_host_clock(from);
                let end = start + Duration::from_nanos(to - from);
                let track = Track::Dispatch { group: group.map(str::to_owned) };
                profile.push(Event { name: name.to_owned(), start, end, track });
            }
        }
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::from(cause).context(format_args!("can't write the trace to {}", path.display()))
}

fn not_begun() -> Error {
    error!(FailedPrecondition, "the device is not being profiled; begin profiling first")
}
