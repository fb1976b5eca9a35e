//! Tells the host what a long compile is doing, and lets it stop one.

use std::time::{Duration, Instant};

use halvik_base::Result;

/// Nothing is said of a compile that is over sooner.
const QUIET: Duration = Duration::from_secs(3);
/// A stage that goes on is reported again this often.
const REMINDER: Duration = Duration::from_secs(20);
/// How often the host is asked whether to go on.
pub(crate) const PERIOD: Duration = Duration::from_millis(50);

/// The host of a compile.
pub trait Observer {
    /// An error, whose code must be `Cancelled`, ends the compile.
    fn poll(&mut self) -> Result<()> {
        Ok(())
    }

    /// Shows the user a line.
    fn report(&mut self, line: &str) {
        tracing::info!("{line}");
    }
}

impl Observer for () {}

pub(crate) struct Progress<'a> {
    observer: &'a mut dyn Observer,
    name: &'a str,
    stage: String,
    started: Instant,
    /// When the stage is next reported.
    due: Instant,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(observer: &'a mut dyn Observer, name: &'a str) -> Self {
        let started = Instant::now();
        Self { observer, name, stage: "reading".into(), started, due: started + QUIET }
    }

    pub(crate) fn enter(&mut self, stage: impl Into<String>) {
        self.stage = stage.into();
        self.due = Instant::now().max(self.started + QUIET);
        tracing::debug!(stage = self.stage, elapsed = ?self.started.elapsed());
    }

    /// To be called at least every [`PERIOD`].
    pub(crate) fn tick(&mut self) -> Result<()> {
        if Instant::now() >= self.due {
            self.due = Instant::now() + REMINDER;
            let (name, seconds) =
                (halvik_base::escape(self.name), self.started.elapsed().as_secs());
            self.observer.report(&format!("{name}: {} ({seconds} s)", self.stage));
        }
        self.observer.poll()
    }
}
