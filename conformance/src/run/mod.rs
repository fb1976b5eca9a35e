//! Runs the suite: starts a worker, collects its verdicts, and replaces it after each failure.

mod link;
mod message;
mod worker;

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use halvik_base::{Result, bail, ensure};
use halvik_loader::{DeviceUri, Registry};
use link::Link;
use message::{Event, Request};
pub use worker::serve_if_worker;

use crate::{CaseReport, Report, Verdict};

/// After this many cases have hung the run has failed anyway, and later ones get less time.
const HANGS_BEFORE_HASTE: usize = 3;

/// Where cases run.
///
/// A child process runs the same code again as far as the first [`Suite::run`] or
/// [`serve_if_worker`], which runs cases with the drivers of its own registry and ends the process.
/// So what comes before that call must be harmless to repeat, and one program or test keeps to one
/// set of drivers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// In children that run this program with the same arguments.
    #[default]
    ThisProgram,
    /// In children that run only the `#[test]` function whose thread this is.
    ThisTest,
    /// On a thread of this process, which suits a debugger. A hang fails its case and leaves the
    /// thread behind; a crash ends the process.
    Thread,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The name of the case that is starting.
    pub case: &'a str,
    /// The cases that have ended.
    pub done: &'a [CaseReport],
    /// How many cases the run has.
    pub total: usize,
}

/// A run of the suite on one device.
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite<'a> {
    registry: &'a Registry,
    request: Request,
    time_limit: Duration,
    isolation: Isolation,
    command: Vec<OsString>,
}

impl<'a> Suite<'a> {
    /// The seed of the random cases, unless another is given.
    pub const DEFAULT_SEED: u64 = 1;
    /// How long a case may take, unless another limit is given.
    pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);
    /// How many bytes a child process may have resident, unless another limit is given.
    pub const DEFAULT_MEMORY_LIMIT: u64 = 8 << 30;

    /// Every case, on the device that a URI such as `my-driver://1?option=value` names.
    pub fn new(registry: &'a Registry, device: &str) -> Self {
        let (device, filter) = (device.to_owned(), String::new());
        let (seed, memory_limit) = (Self::DEFAULT_SEED, Self::DEFAULT_MEMORY_LIMIT);
        let request = Request { device, filter, seed, first: 0, memory_limit, kernels: None };
        let (time_limit, isolation) = (Self::DEFAULT_TIME_LIMIT, Isolation::default());
        Self { registry, request, time_limit, isolation, command: Vec::new() }
    }

    /// Only the cases that have `text` in their names, in any case of letter.
    pub fn filter(mut self, text: &str) -> Self {
        text.clone_into(&mut self.request.filter);
        self
    }

    /// Runs the cases of kernels in a format that the suite lacks, too. `folder` has the suite's own
    /// kernels compiled to that format, as `kernels.FORMAT.bin` and `constants.FORMAT.bin`.
    pub fn kernels(mut self, folder: impl AsRef<Path>) -> Self {
        self.request.kernels = Some(folder.as_ref().into());
        self
    }

    /// What the random cases are made from.
    pub fn seed(mut self, seed: u64) -> Self {
        self.request.seed = seed;
        self
    }

    /// How long a case may take before it counts as hung. After three have, the rest get a sixth.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// How many bytes a child process may have resident before its case fails. Address space isn't
    /// limited, since a GPU's libraries reserve a great deal of it.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.request.memory_limit = bytes;
        self
    }

    /// Where the cases run.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// The program and arguments that start a child under [`Isolation::ThisProgram`], for a program
    /// that its executable and arguments wouldn't start again, such as one inside an interpreter.
    pub fn child_command(self, command: impl IntoIterator<Item = OsString>) -> Self {
        Self { command: command.into_iter().collect(), ..self }
    }

    /// Runs the cases. An error means that none could run: the device can't be opened, or the
    /// filter matches nothing.
    pub fn run(&self) -> Result<Report> {
        self.run_with_progress(|_| {})
    }

    /// The same, calling `progress` as each case starts.
    pub fn run_with_progress(&self, mut progress: impl FnMut(Progress<'_>)) -> Result<Report> {
        serve_if_worker(self.registry);
        let device = self.request.device.parse::<DeviceUri>()?.to_string();
        let (first_link, device_name, names) = self.start(0)?;
        let (total, filter) = (names.len(), &self.request.filter);
        ensure!(total > 0, NotFound, "no case for {device} has {filter:?} in its name");

        let mut report = Report { device, device_name, seed: self.request.seed, cases: Vec::new() };
        let (mut link, mut hangs) = (Some(Ok(first_link)), 0);
        for (index, name) in names.iter().enumerate() {
            progress(Progress { case: name, done: &report.cases, total });
            let limit = self.time_limit / if hangs < HANGS_BEFORE_HASTE { 1 } else { 6 };
            let began = Instant::now();
            let (verdict, time) = match link.get_or_insert_with(|| self.resume(index, &names)) {
                Ok(link) => link.verdict(limit, index + 1 == total).unwrap_or_else(|silence| {
                    hangs += usize::from(silence.hung);
                    (Verdict::Failed(silence.to_string()), began.elapsed())
                }),
                Err(cause) => (Verdict::Failed(cause.to_string()), began.elapsed()),
            };
            // A failure can leave work blocked or memory damaged. A device that can't be opened
            // again fails the remaining cases at once.
            if matches!((&verdict, &link), (Verdict::Failed(_), Some(Ok(_)))) {
                link = None;
            }
            report.cases.push(CaseReport { name: name.clone(), verdict, time });
        }
        Ok(report)
    }

    /// A worker that has opened the device, with the device's name and those of all chosen cases.
    fn start(&self, first: usize) -> Result<(Link, String, Vec<String>)> {
        let request = Request { first, ..self.request.clone() };
        let mut link = Link::start(self, request)?;
        // Starting a GPU's stack is slow, however short the cases are.
        match link.next(self.time_limit.max(Self::DEFAULT_TIME_LIMIT)) {
            Ok(Event::Opened { device_name, cases }) => Ok((link, device_name, cases)),
            Ok(Event::Refused(cause)) => Err(cause),
            Ok(Event::Ended(Verdict::Failed(why), _)) => {
                bail!(Unavailable, "can't open {}: {why}", self.request.device)
            }
            Ok(Event::Ended(..)) => bail!(Internal, "a case ended before the device was opened"),
            Err(silence) => bail!(Unavailable, "can't open {}: {silence}", self.request.device),
        }
    }

    fn resume(&self, first: usize, names: &[String]) -> Result<Link> {
        let (link, _, again) = self.start(first).map_err(|it| it.context("after a failure"))?;
        ensure!(again == names, Internal, "the device has other formats each time it is opened");
        Ok(link)
    }
}
