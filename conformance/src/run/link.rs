//! The runner's hold on one worker: a child process or a thread.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use halvik_base::{Error, Result, bail};

use super::message::{Event, MARK, Request, VARIABLE};
use super::{Isolation, Suite, worker};
use crate::Verdict;

/// Dropping it ends a child process.
pub(super) struct Link {
    events: Receiver<Event>,
    child: Option<Child>,
}

/// Why a worker said nothing.
pub(super) struct Silence {
    pub(super) hung: bool,
    limit: Duration,
    status: Option<ExitStatus>,
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            _ if self.hung => write!(f, "it hung: there was no result after {:?}", self.limit),
            Some(status) => write!(f, "it crashed: the process ended with {status}"),
            None => f.write_str("it crashed: the worker ended with no result"),
        }
    }
}

impl Link {
    pub(super) fn start(suite: &Suite<'_>, request: Request) -> Result<Self> {
        let Suite { isolation, registry, .. } = *suite;
        let (sender, events) = mpsc::channel();
        let thread = thread::Builder::new().name("halvik-conformance".into());
        if isolation == Isolation::Thread {
            let (registry, tell) = (registry.clone(), move |event| sender.send(event).is_ok());
            thread.stack_size(8 << 20).spawn(move || worker::serve(&registry, &request, tell))?;
            return Ok(Self { events, child: None });
        }
        let given = suite.command.split_first().filter(|_| isolation == Isolation::ThisProgram);
        let mut command = match given {
            Some((program, _)) => Command::new(program),
            None => Command::new(env::current_exe()?),
        };
        match (isolation, thread::current().name()) {
            (Isolation::ThisTest, Some(test)) if test != "main" => {
                command.args([test, "--exact", "--include-ignored", "--nocapture", "--quiet"])
            }
            (Isolation::ThisTest, _) => bail!(
                FailedPrecondition,
                "this is not the thread of a #[test] function; use Isolation::ThisProgram"
            ),
            _ if given.is_some() => command.args(&suite.command[1..]),
            _ => command.args(env::args_os().skip(1)),
        };
        command.env(VARIABLE, request.encode()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.spawn().map_err(|cause| Error::from(cause).context("can't start a worker"))?;
        let output = child.stdout.take().expect("it was piped");
        let link = Self { events, child: Some(child) };
        thread.spawn(move || listen(output, &sender))?;
        Ok(link)
    }

    pub(super) fn next(&mut self, limit: Duration) -> Result<Event, Silence> {
        self.events.recv_timeout(limit).map_err(|cause| match cause {
            RecvTimeoutError::Timeout => Silence { hung: true, limit, status: None },
            RecvTimeoutError::Disconnected => self.end(limit),
        })
    }

    /// How the running case ends. The last case also answers for how the process does.
    pub(super) fn verdict(
        &mut self,
        limit: Duration,
        is_last: bool,
    ) -> Result<(Verdict, Duration), Silence> {
        let Event::Ended(verdict, time) = self.next(limit)? else {
            return Ok((Verdict::Failed("the worker opened twice".into()), Duration::ZERO));
        };
        if is_last && self.child.is_some() && !matches!(verdict, Verdict::Failed(_)) {
            // Waiting for the end of its output passes on what it prints as it exits.
            let end = self.next(limit).err();
            if let Some(end) = end.filter(|it| !it.status.is_some_and(|status| status.success())) {
                return Ok((Verdict::Failed(format!("on leaving the process, {end}")), time));
            }
        }
        Ok((verdict, time))
    }

    /// Waits for a worker that has closed its output.
    fn end(&mut self, limit: Duration) -> Silence {
        let Some(child) = &mut self.child else {
            return Silence { hung: false, limit, status: None };
        };
        let began = Instant::now();
        loop {
            match child.try_wait() {
                Ok(None) if began.elapsed() < limit => thread::sleep(Duration::from_millis(1)),
                Ok(None) => return Silence { hung: true, limit, status: None },
                ended => return Silence { hung: false, limit, status: ended.ok().flatten() },
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            // It may have ended already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Sends on a worker's events. What else it prints goes to standard error, out of the report's way.
fn listen(output: ChildStdout, events: &Sender<Event>) {
    for line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let (printed, event) = line.split_once(MARK).unwrap_or((&line, ""));
        // The test harness announces itself in every child.
        if !matches!(printed.trim(), "" | "running 1 test") {
            let _ = writeln!(io::stderr(), "{printed}");
        }
        if Event::decode(event).is_some_and(|event| events.send(event).is_err()) {
            return;
        }
    }
}
