//! The Python process that does the work: `python/halvik/_compiler/__main__.py`.
//!
//! It cleans up and exits when its input closes, so nothing is left however this process ends.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use halvik_base::{Code, Error, Result, error};
use serde_json::{Value, json};

use crate::diagnostics::cut;
use crate::progress::{PERIOD, Progress};
use crate::toolchain::Python;

/// A library may keep Python from noticing for a while that its input has closed.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Worker {
    python: Python,
    running: Option<Running>,
}

struct Running {
    child: Child,
    answers: Receiver<String>,
    /// What it has printed.
    log: File,
}

/// A path in a request.
pub(crate) fn path(path: &Path) -> Value {
    json!({"path": path.as_os_str().as_encoded_bytes()})
}

/// A list of strings in an answer.
pub(crate) fn strings(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Worker {
    /// It starts at the first request, and again after a crash.
    pub(crate) fn new(python: Python) -> Self {
        Self { python, running: None }
    }

    fn start(&self) -> Result<Running> {
        let (log, mut command) = (tempfile::tempfile()?, self.python.command());
        command.args(["-m", "halvik._compiler"]).env_remove("HALVIK_LOG");
        // ONNX Runtime, the check's reference, would otherwise report on the model to its makers.
        command.env("ORT_DISABLE_TELEMETRY", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        // It loads the module that it checks, and is no rank of the host's job.
        command.env("HALVIK_MPI", "off");
        // Ctrl-C is for the host, which may choose to go on.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x200);
        let mut child = command.spawn()?;
        let (sender, answers) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().expect("it was asked for"));
        let forward =
            move || output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it));
        std::thread::Builder::new().name("halvik-compile".into()).spawn(forward)?;
        Ok(Running { child, answers, log })
    }

    /// The result of a step. If the process dies, the error's code is `Internal`. If the host
    /// stops the step, the process has ended when this returns.
    pub(crate) fn ask(&mut self, request: &Value, progress: &mut Progress) -> Result<Value> {
        let mut running = self.running.take().map_or_else(|| self.start(), Ok)?;
        // If it has died, the end of its output says so.
        let input = running.child.stdin.as_mut().expect("only a drop closes it");
        let _ = input.write_all(format!("{request}\n").as_bytes());
        let line = loop {
            progress.tick()?;
            match running.answers.recv_timeout(PERIOD) {
                Ok(line) => break line,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(running.death(&request["step"])),
            }
        };
        self.running = Some(running);
        let mut answer: Value = serde_json::from_str(&line).unwrap_or_default();
        let Some(message) = answer["message"].as_str() else { return Ok(answer["result"].take()) };
        let code = (1..=18).map(Code::from_number).find(|it| answer["code"] == it.name());
        Err(Error::new(code.unwrap_or(Code::Unknown), message))
    }
}

impl Running {
    fn death(&mut self, step: &Value) -> Error {
        let status = self.child.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
        let mut log = Vec::new();
        let _ = self.log.rewind().and_then(|()| self.log.read_to_end(&mut log));
        let log = String::from_utf8_lossy(&log);
        tracing::debug!(%log, "the worker died");
        let last = log.lines().rfind(|it| !it.trim().is_empty()).map(|it| format!(": {}", cut(it)));
        error!(
            Internal,
            "the process for the step {step} ended with {status}{}",
            last.unwrap_or_default()
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.stdin = None;
        let deadline = Instant::now() + PATIENCE;
        while self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok()
        {
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
